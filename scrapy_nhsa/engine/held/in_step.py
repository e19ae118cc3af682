"""Gives a lone worker plain Scrapy's order, wherever that is the same on every run."""

from typing import Any

from scrapy.crawler import Crawler

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.leases.ops import LeaseRequest
from scrapy_nhsa.leases.replies import RunSnapshot

NO_LIMIT = 100
"""What stands in for `CONCURRENT_REQUESTS = 0`."""
_SERIAL_DELAY = 0.1
"""The least download delay that is taken to keep a host's downloads apart."""


class InStep:
    """Has a worker lease only what Scrapy asks for, from the queue as it was at that moment.

    Scrapy asks for the next request when a download ends, before its callback runs. So its order
    is repeatable only while downloads run one at a time. The worker is then *in step*: each ask
    takes a place in the outbox, and is answered before any later push is sent. That costs a round
    trip for each page, so with a peer or with parallel downloads it leases ahead instead.

    An *ask* is for a total since the start, so repeating one adds nothing. Say that Scrapy has
    taken 10 requests, and 3 of its 4 downloads are free: it asks for 13. With 1 request ready, 2
    are *owed*, and the next round trip leases those. If the queue has only one, the other stays
    owed until a push is sent. Scrapy then asks anew, as it does after each request it schedules.
    """

    def __init__(self, crawler: Crawler, outbox: Outbox, *, rotates_hosts: bool) -> None:
        """With `rotates_hosts`, hosts are served in turn, by name, as by Scrapy's default queue."""
        self._crawler, self._outbox, self._rotates_hosts = crawler, outbox, rotates_hosts
        self._concurrency = crawler.settings.getint("CONCURRENT_REQUESTS")
        self._may_be_serial = self._concurrency == 1 or (
            self._concurrency > 1 and any(map(_is_serial, _configured_slots(crawler)))
        )
        self._taken = self._total = 0
        self._is_closing = False
        self.stays = False
        """Whether it is in step to the end, as the spider is about to close itself."""
        self.last_host = ""
        """The host of the request that was leased last."""

    def update(self, run: RunSnapshot) -> None:
        """Fall in or out of step. Once downloads could run in parallel, it stays out."""
        if self.stays:
            return
        if self._may_be_serial and self._concurrency > 1:
            slots = internals.busy_slots(self._crawler)
            is_serial = len(slots) <= 1 and all(map(_is_serial, slots))
            is_replayed = self._crawler.stats.get_value("httpcache/hit")
            self._may_be_serial = is_serial and not (run.has_other_hosts or is_replayed)
        self._outbox.in_step = self._may_be_serial and (run.workers <= 1 or bool(run.owner))

    @property
    def is_done(self) -> bool:
        """Whether Scrapy has taken all that it asked for before the spider began to close."""
        return self._is_closing and self._taken >= self._total

    def count_taken(self) -> None:
        self._taken += 1

    def ask(self) -> None:
        """Ask for as many requests as Scrapy would take now."""
        if not self._is_closing:
            room = (self._concurrency or NO_LIMIT) - internals.downloads(self._crawler)
            self._total = self._taken + room
            self._outbox.ask(self._total)

    def stay_in_step(self) -> None:
        """Be in step from now on. A worker that has leased ahead asks for the rest at once."""
        self.stays = True
        if not self._outbox.in_step:
            self._outbox.in_step = True
            self.ask()

    def ask_no_more(self) -> None:
        self._is_closing = True

    def owed(self, ready: int) -> int:
        """How many requests the current ask is short of, with `ready` in hand."""
        outbox = self._outbox
        return max(0, outbox.asked_total - self._taken - ready) if outbox.ask_is_current else 0

    def narrow(self, want: LeaseRequest, ready: int) -> LeaseRequest:
        """`want`, for only what is owed."""
        owed = self.owed(ready)
        after = self.last_host if self._rotates_hosts else None
        return LeaseRequest(
            owed, owed, owed, holding=want.holding, start=True, in_step=True, after_host=after
        )


def _configured_slots(crawler: Crawler) -> list[tuple[int, float]]:
    """The concurrency and the delay of each kind of download slot that the settings ask for."""
    settings = crawler.settings
    concurrency = settings.getint("CONCURRENT_REQUESTS_PER_DOMAIN")
    delay = getattr(crawler.spider, "download_delay", settings.getfloat("DOWNLOAD_DELAY"))
    if settings.getbool("AUTOTHROTTLE_ENABLED"):
        delay = max(float(delay), settings.getfloat("AUTOTHROTTLE_START_DELAY"))
    slots: list[dict[str, Any]] = [{}, *settings.getdict("DOWNLOAD_SLOTS").values()]
    return [
        (int(slot.get("concurrency", concurrency)), float(slot.get("delay", delay)))
        for slot in slots
    ]


def _is_serial(slot: tuple[int, float]) -> bool:
    """Without a delay, Scrapy begins all of a slot's downloads at once, whatever its limit."""
    concurrency, delay = slot
    return delay > 0 if concurrency == 1 else delay >= _SERIAL_DELAY
