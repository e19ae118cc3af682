"""Sends a spider's requests through the proxy pool."""

import inspect
import logging
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.exceptions import DownloadTimeoutError, IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.httpobj import urlparse_cached

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import HandedBack, run_of
from scrapy_nhsa.proxies import faults, request_meta
from scrapy_nhsa.proxies.errors import PoolEmptyError, ProxyError
from scrapy_nhsa.proxies.request_meta import ProxyHistory
from scrapy_nhsa.proxies.settings import is_pool_on

if TYPE_CHECKING:
    from scrapy_nhsa.proxies.rotation import ProxyAttempt

__all__ = ["ProxyMiddleware"]

logger = logging.getLogger(__name__)

_HELD_BACK = {"dont_cache": HttpCacheMiddleware, "dont_redirect": RedirectMiddleware}
"""The middlewares that must not act on a proxy's own page, by the `meta` key that stops each."""
_REFUSALS = (403, 429)
"""What a site answers to a banned address, but also to everyone for a closed page."""


class ProxyMiddleware:
    """Gives each request a proxy. Set it at priority 585, where it sees bodies unzipped.

    Override `response_is_ban` and `exception_is_ban` to say what is a proxy's fault.
    """

    def __init__(self, crawler: Crawler) -> None:
        # Slow to import, and the add-on loads this module for crawls with no proxies too.
        from scrapy_nhsa.proxies.bans import BanHandler
        from scrapy_nhsa.proxies.own_pages import OwnPageDetector
        from scrapy_nhsa.proxies.provider import ProxyProvider

        self.crawler = crawler
        self._attempts: WeakKeyDictionary[Request, ProxyAttempt] = WeakKeyDictionary()
        self._warned: set[str] = set()
        self._run = run_of(crawler)
        self._provider = ProxyProvider(Options(crawler.settings))
        self._bans = BanHandler(self._provider, self._count)
        self._own_pages = OwnPageDetector(self._provider.timeout)
        crawler.signals.connect(self._start, signals.engine_started)
        crawler.signals.connect(self._provider.close, signals.spider_closed)
        crawler.signals.connect(self._forget_attempt, signals.request_scheduled)
        crawler.signals.connect(self._intercept, signals.response_downloaded)
        crawler.signals.connect(self._finish_attempt, signals.request_left_downloader)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not is_pool_on(Options(crawler.settings)):
            raise NotConfigured
        if not is_asyncio_available():
            raise SettingError("the proxy pool needs the asyncio reactor; unset TWISTED_REACTOR")
        return cls(crawler)

    # What a subclass may override or call

    def response_is_ban(self, request: Request, response: Response) -> bool | None:
        """True: the proxy's fault. False: the site's answer. None: ask another proxy."""
        if self.is_proxy_error(request, response):
            return response.status < 500 or None
        if response.status in _REFUSALS:
            return None
        if response.status in (500, 502, 503, 504) and not self.is_tunnelled(request):
            return False if "Retry-After" in response.headers else None
        return False

    def exception_is_ban(self, request: Request, exception: Exception) -> bool | None:
        """As `response_is_ban`. None for a bad certificate, or a site out of the proxy's reach."""
        if (status := faults.tunnel_status(exception)) is not None:
            return status < 500 or None
        if faults.is_bad_certificate(exception):
            return None
        return faults.is_connection_failure(exception)

    def is_tunnelled(self, request: Request) -> bool:
        """Whether the answer came over TLS from the far side of the proxy."""
        return urlparse_cached(request).scheme == "https"

    def is_proven(self, request: Request) -> bool:
        """Whether the request's proxy is at 100, or has delivered a page to this worker."""
        return self._provider.rotation.is_good(self._attempts[request].proxy)

    def is_proxy_error(self, request: Request, response: Response) -> bool:
        """Whether this is an error page that a proxy has signed as its own."""
        return not self.is_tunnelled(request) and faults.is_signed_error(response)

    # Scrapy's hooks

    async def process_request(self, request: Request) -> Request | None:
        self._forget_attempt(request)
        meta = request.meta
        scheme = urlparse_cached(request).scheme
        if "proxy" in meta or scheme not in ("http", "https", "ftp"):
            return None
        if scheme == "ftp" or meta.get("playwright"):
            raise ProxyError(
                "FTP and scrapy-playwright cannot use the proxy pool. To send this request past "
                'it, set meta["proxy"] to None'
            )
        session = meta.get("proxy_session")
        if session is not None:
            session = f"{self.crawler.spidercls.name}:{session}"
        try:
            attempt = await self._provider.acquire(
                request.url,
                ProxyHistory.of(request).avoid,
                session,
                partial(self._must_requeue, request),
            )
        except PoolEmptyError as error:
            self._out_of_proxies(request, error)
            request_meta.set_for_attempt(request, proxy=None)
            return None
        if attempt is None:
            return self._requeue(request)
        self._attempts[request] = attempt
        request_meta.use_proxy(request, attempt.proxy)
        if attempt.unproven:
            limit = min(
                meta.get("download_timeout") or self._provider.timeout, self._provider.timeout
            )
            request_meta.set_for_attempt(request, download_timeout=limit)
        self._count("requests")
        return None

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        if not (attempt := self._finish_attempt(request)):
            return response
        result = await self._judge(request, response, attempt)
        for key, middleware in _HELD_BACK.items():
            if isinstance(result, Response) and request_meta.is_set_for_attempt(request, key):
                request_meta.restore(request, key)
                result = await self._pass_to(middleware, request, result)
        return result

    async def _judge(
        self, request: Request, response: Response, attempt: "ProxyAttempt"
    ) -> Request | Response:
        """Return the response if it is the site's, and else the request for another proxy."""
        verdict = self.response_is_ban(request, response)
        checked = verdict is False and not self._is_verified(request)
        if checked and await self._own_pages.is_own(attempt.proxy, request, response):
            verdict = response.status < 400 or None  # Two bare error pages may be alike by chance.
        reason = f"HTTP {response.status}" if response.status != 200 else "a page of its own"
        refused = verdict is None and response.status in _REFUSALS
        if (verdict or refused) and "cached" in response.flags:
            return request.replace(dont_filter=True, meta=request.meta | {"dont_cache": True})
        if verdict:
            return self._bans.fail(request, attempt, reason, unreachable=response.status == 407)
        if refused:
            return self._bans.refuse(request, attempt, reason) or response
        held = request_meta.is_set_for_attempt(request, "dont_redirect")
        if verdict is None and (held or self._bans.needs_opinion(request, attempt)):
            return self._bans.second_opinion(request, attempt)
        if "cached" not in response.flags:
            self._provider.reached(attempt.host)
            if verdict is False and response.status < 400:
                self._bans.credit(request, attempt)
        self._bans.settle(request, attempt, doubted=verdict is None)
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if not (attempt := self._finish_attempt(request)):
            return None
        verdict = self.exception_is_ban(request, exception)
        unreachable = faults.is_unreachable(exception)
        faults.scrub(exception, attempt.proxy)
        if verdict:
            reason = faults.describe(exception)
            dropped = not isinstance(exception, DownloadTimeoutError)
            broken = faults.is_connection_failure(exception) and not unreachable
            return self._bans.fail(
                request, attempt, reason, unreachable=unreachable, dropped=dropped, broken=broken
            )
        if verdict is None:
            if self._bans.needs_opinion(request, attempt):
                return self._bans.second_opinion(request, attempt)
            self._provider.reached(attempt.host)  # The proxies work; the site does not.
        self._bans.settle(request, attempt, doubted=verdict is None)
        return None

    def _is_verified(self, request: Request) -> bool:
        """Whether a certificate vouches that the answer is the site's."""
        return self.is_tunnelled(request) and self._provider.settings.verify_certificates

    async def _pass_to(
        self, kind: type[Any], request: Request, response: Response
    ) -> Request | Response:
        """Give one of Scrapy's middlewares a response that `_intercept` has kept from it."""
        if not (middleware := self.crawler.get_downloader_middleware(kind)):
            return response
        hook = middleware.process_response
        spider = inspect.signature(hook).parameters.get("spider")  # A subclass may still want it.
        more = [self.crawler.spider] if spider and spider.default is spider.empty else []
        result: Request | Response = await ensure_awaitable(hook(request, response, *more))
        return result

    # Waiting

    def _start(self) -> None:
        self._provider.start()
        self._run.keep_rate_limit(self._provider.connection)

    def _out_of_proxies(self, request: Request, error: PoolEmptyError) -> None:
        if not self._provider.settings.direct_fallback:
            ProxyHistory().attach(request)
            self._count("gave_up")
            raise error from None
        if (host := urlparse_cached(request).hostname or "") not in self._warned:
            self._warned.add(host)
            logger.warning("Going direct, as NHSA_PROXY_DIRECT_FALLBACK allows: %s", error)

    def _must_requeue(self, request: Request) -> bool:
        paused = self._run.takes_work and self._run.snapshot.paused
        return self._run.stopping or (paused and request.callback is not NO_CALLBACK)

    def _requeue(self, request: Request) -> Request:
        """Back to the queue. A file or the like never came from there, but its page did."""
        queued = request.callback is not NO_CALLBACK
        if self._run.takes_work:
            if not queued:
                self._run.release_all()
            self._run.lease(request).was_held_back = True
            raise HandedBack("the worker is pausing or stopping")
        if not queued:
            raise IgnoreRequest("the crawl ended while the request waited for a proxy")
        return request.replace(dont_filter=True)

    # Signals

    def _forget_attempt(self, request: Request) -> None:
        self._attempts.pop(request, None)
        request_meta.restore(request)

    def _finish_attempt(self, request: Request) -> "ProxyAttempt | None":
        if attempt := self._attempts.get(request):
            attempt.finished = True
            request_meta.drop_login(request)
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
            if verdict is None:
                hold = self._bans.needs_opinion(request, attempt)
            else:
                unchecked = self._own_pages.is_new_redirect(attempt.proxy, response)
                hold = verdict or (unchecked and not self._is_verified(request))
            if hold:
                request_meta.set_for_attempt(request, dont_redirect=True)
            else:
                self._provider.reached(attempt.host)
                if verdict is None:
                    ProxyHistory().attach(request)
                return
        caches = self.crawler.settings.getbool("HTTPCACHE_ENABLED")
        if caches and "cached_response" not in request.meta:  # That one is being revalidated.
            request_meta.set_for_attempt(request, dont_cache=True)

    def _count(self, name: str) -> None:
        self.crawler.stats.inc_value(f"proxy/{name}")
