"""The last step before a download, where the rate limit, a pause and a stop take effect."""

import asyncio
import time
from collections.abc import Callable, Iterator
from itertools import islice
from types import SimpleNamespace
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.stats import DownloaderStats
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.leases.ratelimit import HostRateLimiter

_POLL_SECONDS = 0.1
_FINISH_SECONDS = 5
_FEW_UPCOMING = 8


class HandedBack(IgnoreRequest):
    """The request was not sent, and is left to a later worker. No errback sees this."""


class _Withheld(HandedBack):
    """Raised at the gate, where Scrapy's stats have already counted the request as sent."""


def delay_as_rate(spider: Spider) -> Callable[[str], float] | None:
    """How many requests a second one process may send to a download slot. None if unlimited."""
    delay = float(getattr(spider, "download_delay", spider.settings.getfloat("DOWNLOAD_DELAY")))
    slots = spider.settings.getdict("DOWNLOAD_SLOTS")
    delays = {name: float(slot.get("delay", delay)) for name, slot in slots.items()}

    def rate(slot: str) -> float:
        return 1 / seconds if (seconds := delays.get(slot, delay)) > 0 else 0

    return rate if delay or any(delays.values()) else None


class DownloadGate:
    """Lets downloads begin. During a pause or an interruption, it hands leased requests back.

    A local request waits out a pause, because only its parent could be handed back. So do those
    of a spider that keeps state, as a middleware might drop one that it is given twice.
    Others, such as a page's files, belong to a request in progress. They wait out a pause, and
    have a few seconds after an interruption; then the worker hands back all that is unfinished.
    """

    def __init__(
        self,
        crawler: Crawler,
        held: HeldRequests,
        limiter: HostRateLimiter,
        *,
        by_slot: bool = False,
    ) -> None:
        """With `by_slot`, a turn is for the request's download slot, and not for its host."""
        self._by_slot = by_slot
        self.paused = False
        self.interrupted = False
        """Whether a stop leaves what Scrapy has taken to a later worker: see `closing.py`."""
        self.is_cut_off: Callable[[], bool] = lambda: False
        """Whether Redis, which gives the turns, has been silent for too long to wait."""
        self.shut = False
        """Whether nothing more may be sent."""
        self.transfers = 0
        """How many requests are on the wire."""
        self.passed = 0
        self.keeps_state = False
        """Whether the spider's state has changed on this worker."""
        self._crawler, self._held, self._limiter = crawler, held, limiter
        self._waiting = 0
        self._stopped = False
        self._deadline: float | None = None

    @property
    def stopping(self) -> bool:
        return self._stopped or internals.is_closing(self._crawler)

    @property
    def hands_back(self) -> bool:
        """Whether it is stopping without finishing what Scrapy has taken."""
        if not self.stopping:
            return False
        is_signalled = not self._crawler.engine.running
        return self.interrupted or self.paused or is_signalled or self.is_cut_off()

    @property
    def is_busy(self) -> bool:
        """Whether a request is on the wire, or waits for its turn."""
        return bool(self.transfers or self._waiting)

    def install(self) -> None:
        internals.around_transfer(self._crawler, self._transfer)
        internals.around_exception_count(self._crawler, self._count_exception)
        self._limiter.upcoming = self._upcoming_hosts
        self._limiter.download_seconds = self._crawler.settings.getfloat("DOWNLOAD_TIMEOUT")

    def stop(self) -> None:
        self._stopped = True

    def check(self, request: Request, *, waited: bool = False) -> None:
        """Raise `HandedBack` if the request must not be sent."""
        lease, stopping = self._held.leases.get(request), self.hands_back
        pausing = self.paused and lease and not (lease.is_local or self.keeps_state)
        if lease and lease.delivery and (stopping or lease.revoked or pausing):
            lease.was_held_back = True
            raise _Withheld("the worker is pausing or stopping")
        if stopping and waited:
            self._deadline = self._deadline or time.monotonic() + _FINISH_SECONDS
            self.shut |= time.monotonic() > self._deadline
        if self.shut:
            self._held.revoke_all(release=True)
            raise _Withheld("the worker is stopping")

    def _count_exception(
        self, count: Callable[..., object], request: Request, exception: Exception
    ) -> None:
        """Keep a request that is handed back out of the downloader's stats."""
        if isinstance(exception, _Withheld):
            add = self._crawler.stats.inc_value
            negated: Any = SimpleNamespace(inc_value=lambda key, count=1: add(key, -count))
            DownloaderStats(negated).process_request(request)
        elif not isinstance(exception, HandedBack):
            count(request, exception)

    async def _transfer(self, send: internals.Transfer, request: Request) -> Response:
        self.check(request)
        if self.paused or not self._limiter.free:
            self._waiting += 1
            try:
                await self._wait(request)
            finally:
                self._waiting -= 1
        self._held.started(request, sent=True)
        self.transfers += 1
        self.passed += 1
        try:
            return await send(request)
        finally:
            self.transfers -= 1

    async def _wait(self, request: Request) -> None:
        """Return when the run is not paused and the request's host has given it a turn."""
        timeout = float(request.meta.get("download_timeout") or 0)
        self._limiter.download_seconds = max(self._limiter.download_seconds, timeout)
        while True:
            while self._is_closed:
                await asyncio.sleep(_POLL_SECONDS)
                self.check(request)
            turn = self._limiter.wait(self._host_of(request))
            try:
                while not turn.done() and not self._is_closed:
                    await asyncio.wait([turn], timeout=_POLL_SECONDS)
                    self.check(request, waited=not turn.done())
            finally:
                turn.cancel()
            if not self._is_closed:
                return

    def _upcoming_hosts(self) -> Iterator[str]:
        """The hosts of the next requests. A booking for a later one would run out unused."""
        ready = self._held.ready
        return map(self._host_of, islice(ready, _FEW_UPCOMING + len(ready) // 2))

    def _host_of(self, request: Request) -> str:
        slot = request.meta.get("download_slot") if self._by_slot else None
        return str(slot or urlparse_cached(request).hostname or "")

    @property
    def _is_closed(self) -> bool:
        return self.paused and not self.stopping
