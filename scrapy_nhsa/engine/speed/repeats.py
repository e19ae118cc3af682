"""Drops a request that is known to be a repeat as soon as its callback yields it.

Most links of a site lead to pages that are already known. Scrapy carries each through all spider
middlewares, works out its `Referer` and sends two signals, only for the scheduler to drop it.
"""

import re
from collections.abc import AsyncIterator, Callable
from copy import copy
from sys import getrefcount
from typing import Any
from urllib.parse import urlparse
from weakref import ref

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Headers, Response
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.spidermiddlewares.referer import RefererMiddleware
from scrapy.spidermiddlewares.urllength import UrlLengthMiddleware
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.python import global_object_name

from scrapy_nhsa.core.stock import is_stock_class
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.speed import urls

_WITHOUT_EFFECT = {
    "scrapy.spidermiddlewares.httperror.HttpErrorMiddleware",
    "scrapy.spidermiddlewares.referer.RefererMiddleware",
    "scrapy.spidermiddlewares.start.StartSpiderMiddleware",
}
"""Spider middlewares that leave no trace of a request that is dropped afterwards."""
_WITH_EFFECT = {
    "scrapy.spidermiddlewares.depth.DepthMiddleware",
    "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware",
    "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware",
}
"""Spider middlewares that count or log requests, and so are still shown each repeat."""
_FILTERED = "dupefilter/filtered"
_UNSHARED = next((lambda value: getrefcount(value))(new) for new in iter(object, None))
"""What `getrefcount` gives in `RepeatShortcut._drops` for a request that nothing else holds."""


class RepeatShortcut:
    """Spares known repeats the way to the scheduler, wherever nothing could tell the difference.

    It is not taken if the crawl has a spider middleware that is not listed above or is patched, or
    while anything of the project's listens to `request_scheduled` or `request_dropped`.
    """

    def __init__(
        self,
        crawler: Crawler,
        is_known: Callable[[str], bool],
        drop: Callable[[Request], object],
    ) -> None:
        self._crawler, self._is_known, self._drop = crawler, is_known, drop
        self._middlewares: list[Any] = []
        self._offsite = crawler.get_downloader_middleware(OffsiteMiddleware)
        self._spider = crawler.spider
        self._is_logged = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self._sites: object = None
        self._counter: RepeatCounter | None = None
        self._referers: Referers | None = None

    def install(self) -> None:
        if not internals.allows(self._crawler, "repeats"):
            return
        middlewares = internals.spider_middlewares(self._crawler)
        spared = [*middlewares, self._offsite, self._crawler.engine]
        if not all(is_stock_class(type(each)) for each in spared if each):
            return
        for middleware in reversed(middlewares):
            name = global_object_name(type(middleware))
            if name in _WITH_EFFECT:
                self._middlewares.append(middleware)
            elif name not in _WITHOUT_EFFECT:
                return
            elif isinstance(middleware, RefererMiddleware):
                self._referers = Referers(middleware)
        if type(self._crawler.stats) is MemoryStatsCollector and not self._is_logged:
            self._counter = RepeatCounter(self._crawler, self._middlewares)
        internals.around_callback(self._crawler, self._filter)

    def _filter(self, output: internals.Output, response: Response) -> internals.Output:
        if self._is_watched():
            return output
        if self._counter:
            self._counter.begin_page()
        if isinstance(output, AsyncIterator):
            return (value async for value in output if not self._drops(value, response))
        return (value for value in output if not self._drops(value, response))

    def _is_watched(self) -> bool:
        return any(
            getattr(receiver, "__self__", receiver) is not self._offsite
            and not str(getattr(receiver, "__module__", "")).startswith("scrapy_nhsa.")
            for signal in (signals.request_scheduled, signals.request_dropped)
            for receiver in internals.receivers(self._crawler, signal)
        )

    def _drops(self, value: Any, response: Response) -> bool:
        # This runs for every link, so it reads the slots behind the properties of a request.
        if type(value) is not Request or value.dont_filter or value.method != "GET" or value._body:
            return False
        if not self._is_known(value._url) or (value._meta and "verbatim_url" in value._meta):
            return False
        if getattr(self._spider, "allowed_domains", None) and self._is_offsite(value):
            return False
        is_counted = self._counter and self._counter.counts(value, response)
        if not is_counted:
            for middleware in self._middlewares:
                if middleware.get_processed_request(value, response) is None:
                    return True
        # Only the log, or a spider that still holds the request, can read its `Referer`.
        if (getrefcount(value) > _UNSHARED or self._is_logged) and self._referers:
            self._referers.give(value, response)
        if not is_counted:
            self._drop(value)
            if self._counter:
                self._counter.has_passed(value)
        return True

    def _is_offsite(self, request: Request) -> bool:
        spider, offsite = self._spider, self._offsite
        if not (offsite and spider):
            return False
        domains = spider.allowed_domains  # type: ignore[attr-defined]
        if (domains, offsite.host_regex) == self._sites:
            return not _has_host(request._url, offsite.host_regex)
        is_followed = offsite.should_follow(request, spider)  # It notices changed domains.
        self._sites = copy(domains), offsite.host_regex
        return not is_followed


@urls.remembering
def _has_host(url: str, hosts: re.Pattern[str]) -> bool:
    return bool(hosts.search(urlparse(url).hostname or ""))


class Referers:
    """Gives a repeat its `Referer`, and works that out once for each site that a page links to."""

    def __init__(self, middleware: RefererMiddleware) -> None:
        self._middleware = middleware
        policies = middleware.default_policy, *middleware.policies.values()
        self._goes_by_site = all(map(is_stock_class, policies))
        self._page: Callable[[], Response | None] = lambda: None
        self._known: dict[str, bytes | None] = {}

    def give(self, request: Request, response: Response) -> None:
        if self._page() is not response:
            self._page, self._known = ref(response), {}
        url, meta = request._url, request._meta
        site = url[: url.find("/", len("https://")) + 1]
        is_ordinary = request._headers is None and not (meta and "referrer_policy" in meta)
        if not (is_ordinary and site in self._known):
            self._middleware.get_processed_request(request, response)
            if is_ordinary and site and self._goes_by_site:
                self._known[site] = request.headers.get("Referer")
        elif (referer := self._known[site]) is not None:
            request._headers = headers = dict.__new__(Headers)  # Its constructor is slow.
            headers.encoding = request._encoding
            dict.__setitem__(headers, b"Referer", [referer])


class RepeatCounter:
    """Counts an ordinary repeat and gives it its depth, as the middlewares and the filter would."""

    def __init__(self, crawler: Crawler, middlewares: list[Any]) -> None:
        by_class = {type(middleware): middleware for middleware in middlewares}
        self._depth: DepthMiddleware | None = by_class.get(DepthMiddleware)
        self._length: UrlLengthMiddleware | None = by_class.get(UrlLengthMiddleware)
        self._stats = crawler.stats
        self._values: dict[str, Any] = {}
        self._keys: set[str] = set()
        """Keys of `meta` that the middlewares have been shown, and will not warn of again."""

    def has_passed(self, request: Request) -> None:
        """Note a repeat that went through the middlewares, and that the filter has logged."""
        self._values, self._keys = self._stats.get_stats(), set(request.meta) - {"depth_reset"}

    def begin_page(self) -> None:
        self._values = {}  # The collector may have been given new ones.

    def counts(self, request: Request, response: Any) -> bool:
        """Whether it was an ordinary one. If not, nothing was done."""
        values, meta, depths = self._values, request._meta, self._depth
        if _FILTERED not in values or (meta and not self._keys.issuperset(meta)):
            return False
        if self._length and len(request._url) > self._length.maxlength:
            return False
        if depths:
            depth = response.request._meta["depth"] + 1
            is_cut_off = depths.maxdepth and depth > depths.maxdepth
            if is_cut_off or depths.verbose_stats or depth > values.get("request_depth_max", -1):
                return False
            if meta is None:
                request._meta = {"depth": depth}
            else:
                meta["depth"] = depth
            request.priority -= depth * depths.prio
        values[_FILTERED] += 1
        return True
