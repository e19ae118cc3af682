"""Sends a spider's requests through the proxy pool."""

import logging
import re
from functools import partial
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadTimeoutError, IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.httpobj import urlparse_cached

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.crawl.gate import HandedBack
from scrapy_nhsa.crawl.internals import Transfer, around_transfer
from scrapy_nhsa.crawl.worker import Worker
from scrapy_nhsa.proxies import carried, faults
from scrapy_nhsa.proxies.carried import Trail
from scrapy_nhsa.proxies.errors import PoolEmptyError, ProxyError

if TYPE_CHECKING:
    from scrapy_nhsa.proxies.rotation import Attempt

__all__ = ["ProxyMiddleware"]

logger = logging.getLogger(__name__)


class ProxyMiddleware:
    """A downloader middleware for priority 585, where it sees bodies unzipped.

    Override `response_is_ban` and `exception_is_ban` to say what is a proxy's fault.
    """

    def __init__(self, crawler: Crawler) -> None:
        from scrapy_nhsa.proxies.supply import Supply  # Not for crawls that use no proxies.

        options = Options(crawler.settings)
        self.crawler = crawler
        self._retry_times = options.integer("NHSA_PROXY_RETRY_TIMES", 5)
        self._go_direct = options.flag("NHSA_PROXY_DIRECT_FALLBACK")
        self._attempts: WeakKeyDictionary[Request, Attempt] = WeakKeyDictionary()
        self._warned: set[str] = set()
        self._worker = Worker.of(crawler)
        self._supply = Supply(options)
        self._rotation = self._supply.rotation
        crawler.signals.connect(self._start, signals.engine_started)
        crawler.signals.connect(self._supply.close, signals.spider_closed)
        crawler.signals.connect(self._take_back, signals.request_scheduled)
        crawler.signals.connect(self._intercept, signals.response_downloaded)
        crawler.signals.connect(self._land, signals.request_left_downloader)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not Options(crawler.settings).flag("NHSA_PROXY_ENABLED"):
            raise NotConfigured
        if not is_asyncio_available():
            raise SettingError(
                "NHSA_PROXY_ENABLED needs the asyncio reactor; unset TWISTED_REACTOR"
            )
        return cls(crawler)

    # What a subclass may override or call

    def response_is_ban(self, request: Request, response: Response) -> bool | None:
        """True: the proxy's fault. False: the site's answer. None: ask another proxy."""
        if response.status in (403, 407, 429) or self.is_proxy_error(request, response):
            return response.status < 500 or None
        if response.status in (500, 502, 503, 504) and not self.is_tunnelled(request):
            return False if "Retry-After" in response.headers else None
        return False

    def exception_is_ban(self, request: Request, exception: Exception) -> bool | None:
        """As `response_is_ban`. None, for a proxy that says it cannot reach the site."""
        if (status := faults.tunnel_status(exception)) is not None:
            return status < 500 or None
        return faults.is_connection_failure(exception)

    def is_tunnelled(self, request: Request) -> bool:
        """Whether the answer came over TLS from the far side of the proxy."""
        return urlparse_cached(request).scheme == "https"

    def is_proven(self, request: Request) -> bool:
        """Whether the request's proxy is at 100, or has delivered a page to this worker."""
        return self._rotation.is_good(self._attempts[request].proxy)

    def is_proxy_error(self, request: Request, response: Response) -> bool:
        """Whether this is an error page that a proxy has signed as its own."""
        headers = response.headers
        return (
            response.status >= 400
            and not self.is_tunnelled(request)
            and bool(
                response.status == 407
                or "Proxy-Authenticate" in headers
                or "X-Squid-Error" in headers
                or b"error=" in (headers.get("Proxy-Status") or b"")
                or re.search(rb"(?i)tinyproxy|privoxy|3proxy", headers.get("Server") or b"")
            )
        )

    # Scrapy's hooks

    async def process_request(self, request: Request) -> Request | None:
        self._take_back(request)
        meta = request.meta
        if "proxy" in meta or urlparse_cached(request).scheme not in ("http", "https"):
            return None
        session = meta.get("proxy_session")
        if session is not None:
            session = f"{self.crawler.spidercls.name}:{session}"
        try:
            attempt = await self._supply.acquire(
                request.url, Trail.of(request).avoid, session, partial(self._must_let_go, request)
            )
        except PoolEmptyError as error:
            self._out_of_proxies(request, error)
            carried.lend(request, proxy=None)
            return None
        if attempt is None:
            return self._let_go(request)
        self._attempts[request] = attempt
        carried.lend_proxy(request, attempt.proxy)
        if attempt.trial:
            limit = min(meta.get("download_timeout") or self._supply.timeout, self._supply.timeout)
            carried.lend(request, download_timeout=limit)
        self._count("requests")
        return None

    def process_response(self, request: Request, response: Response) -> Request | Response:
        if not (attempt := self._land(request)):
            return response
        verdict = self.response_is_ban(request, response)
        reason = f"HTTP {response.status}" if response.status != 200 else "a page of its own"
        if verdict and "cached" in response.flags:
            return request.replace(dont_filter=True, meta=request.meta | {"dont_cache": True})
        if verdict:
            return self._fail(request, attempt, reason, unreachable=response.status == 407)
        held = carried.is_lent(request, "dont_redirect")
        if verdict is None and (held or self._needs_opinion(request, attempt)):
            return self._second_opinion(request, attempt)
        trail = Trail.of(request)
        if "cached" not in response.flags:
            self._supply.reached(attempt.host)
            if verdict is False and response.status < 400:
                self._rotation.succeed(attempt, request.meta.get("download_latency"))
                for suspect in self._rotation.find(set(trail.suspects) - {attempt.proxy.id}):
                    self._rotation.convict(suspect, attempt.host)
        self._settle(request, attempt, doubted=verdict is None)
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if not (attempt := self._land(request)):
            return None
        verdict = self.exception_is_ban(request, exception)
        unreachable = faults.is_unreachable(exception)
        faults.scrub(exception, attempt.proxy)
        if verdict:
            reason = faults.describe(exception)
            dropped = not isinstance(exception, DownloadTimeoutError)
            return self._fail(request, attempt, reason, unreachable=unreachable, dropped=dropped)
        if verdict is None:
            if self._needs_opinion(request, attempt):
                return self._second_opinion(request, attempt)
            self._supply.reached(attempt.host)  # The proxies work; the site does not.
        self._settle(request, attempt, doubted=verdict is None)
        return None

    # Verdicts

    def _fail(
        self,
        request: Request,
        attempt: "Attempt",
        reason: str,
        *,
        unreachable: bool,
        dropped: bool = False,
    ) -> Request:
        """Blame the proxy and return the request for another, or give up on the page."""
        self._count("failures")
        if self._rotation.blame(attempt.proxy, attempt.host, attempt.started):
            logger.debug("Proxy %s rests for %s: %s", attempt.proxy, attempt.host, reason)
        dry = self._supply.missed(attempt.host)
        trail = Trail.of(request)
        trail.failed.append(attempt.proxy.id)
        if not unreachable:
            # Weeding out untested proxies, or a pool that has died, says little of the page.
            trail.spend(cheap=attempt.trial or (dropped and dry))
        if trail.exceeds(self._cap(request)):
            self._settle(request, attempt)
            self._count("gave_up")
            raise ProxyError(
                f"no proxy delivered the page within NHSA_PROXY_RETRY_TIMES; the last, "
                f"{attempt.proxy}, gave {reason}"
            ) from None
        return self._again(request, trail)

    def _needs_opinion(self, request: Request, attempt: "Attempt") -> bool:
        """Whether a doubtful answer goes to another proxy, or counts as the site's own."""
        trail = Trail.of(request)
        confirmed = trail.suspects or trail.settled or "proxy_session" in request.meta
        trail.suspects.append(attempt.proxy.id)
        trail.spend(cheap=True)
        return bool(
            (attempt.trial or not confirmed)
            and not trail.exceeds(self._cap(request))
            and self._rotation.others(attempt.host, trail.avoid)
        )

    def _second_opinion(self, request: Request, attempt: "Attempt") -> Request:
        self._rotation.doubt(attempt)
        trail = Trail.of(request)
        trail.suspects.append(attempt.proxy.id)
        trail.spend(cheap=True)
        return self._again(request, trail)

    def _settle(self, request: Request, attempt: "Attempt", *, doubted: bool = False) -> None:
        """The page's own retries start afresh, and after a doubt through another proxy."""
        if doubted:
            self._rotation.site_failed(attempt.host)
        again = doubted and "proxy_session" not in request.meta
        Trail(failed=[attempt.proxy.id] if again else [], settled=doubted).attach(request)

    def _again(self, request: Request, trail: Trail) -> Request:
        again = request.replace(dont_filter=True)
        self._take_back(again)
        trail.attach(again)
        self._count("retries")
        return again

    def _out_of_proxies(self, request: Request, error: PoolEmptyError) -> None:
        if not self._go_direct:
            Trail().attach(request)
            self._count("gave_up")
            raise error from None
        if (host := urlparse_cached(request).hostname or "") not in self._warned:
            self._warned.add(host)
            logger.warning("Going direct, as NHSA_PROXY_DIRECT_FALLBACK allows: %s", error)

    def _cap(self, request: Request) -> int:
        return int(request.meta.get("proxy_retry_times", self._retry_times))

    # Waiting

    def _start(self) -> None:
        self._supply.start()
        if not hasattr(self._worker, "pace") and not self._supply.pace.free:
            around_transfer(self.crawler, self._paced)  # Otherwise the worker keeps the pace.

    async def _paced(self, send: Transfer, request: Request) -> Response:
        await self._supply.pace.wait(urlparse_cached(request).hostname or "")
        return await send(request)

    def _must_let_go(self, request: Request) -> bool:
        paused = self._worker.schedules and self._worker.view.paused
        return self._worker.stopping or (paused and request.callback is not NO_CALLBACK)

    def _let_go(self, request: Request) -> Request:
        """Back to the queue. A file or the like never came from there, but its page did."""
        queued = request.callback is not NO_CALLBACK
        if self._worker.schedules:
            if not queued:
                self._worker.frontier.abandon(hand_back=True)
            raise HandedBack("the worker is pausing or stopping")
        if not queued:
            raise IgnoreRequest("the crawl ended while the request waited for a proxy")
        return request.replace(dont_filter=True)

    # Signals

    def _take_back(self, request: Request) -> None:
        self._attempts.pop(request, None)
        carried.take_back(request)

    def _land(self, request: Request) -> "Attempt | None":
        if attempt := self._attempts.get(request):
            attempt.landed = True
            carried.drop_login(request)
        return attempt

    def _intercept(self, request: Request, response: Response) -> None:
        """Keep a proxy's own answer from the middlewares that run before `process_response`."""
        if not (attempt := self._attempts.get(request)):
            return
        zipped = response.headers.get("Content-Encoding") == b"gzip"
        if zipped and response.body and not response.body.startswith(b"\x1f\x8b"):
            del response.headers["Content-Encoding"]  # The site's header over the proxy's page.
        if response.status in (301, 302, 303, 307, 308):
            verdict = self.response_is_ban(request, response)
            if verdict or (verdict is None and self._needs_opinion(request, attempt)):
                carried.lend(request, dont_redirect=True)
            else:
                self._supply.reached(attempt.host)
                if verdict is None:
                    Trail().attach(request)

    def _count(self, name: str) -> None:
        self.crawler.stats.inc_value(f"proxy/{name}")
