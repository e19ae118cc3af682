"""Drops a request that is known to be a repeat as soon as its callback yields it.

Most links of a site lead to pages that are already known. Scrapy carries each through all spider
middlewares, works out its `Referer` and sends two signals, only for the scheduler to drop it.
"""

from collections.abc import AsyncIterator, Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from scrapy.utils.python import global_object_name

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec.identity import is_plain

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


class RepeatShortcut:
    """Spares known repeats the way to the scheduler, wherever nothing could tell the difference.

    It is not taken if the crawl has a spider middleware that is not listed above, or while
    anything of the project's listens to `request_scheduled` or `request_dropped`.
    """

    def __init__(
        self,
        crawler: Crawler,
        is_known: Callable[[Request], bool],
        drop: Callable[[Request], object],
    ) -> None:
        self._crawler, self._is_known, self._drop = crawler, is_known, drop
        self._middlewares: list[Any] = []
        self._offsite = crawler.get_downloader_middleware(OffsiteMiddleware)

    def install(self) -> None:
        if not internals.allows(self._crawler, "repeats"):
            return
        for middleware in reversed(internals.spider_middlewares(self._crawler)):
            name = global_object_name(type(middleware))
            if name in _WITH_EFFECT:
                self._middlewares.append(middleware)
            elif name not in _WITHOUT_EFFECT:
                return
        if self._offsite is None or type(self._offsite) is OffsiteMiddleware:
            internals.around_callback(self._crawler, self._filter)

    def _filter(self, output: internals.Output, response: Response) -> internals.Output:
        if self._is_watched():
            return output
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
        if not isinstance(value, Request) or value.dont_filter or not is_plain(value):
            return False
        if not self._is_known(value) or self._is_offsite(value):
            return False
        for middleware in self._middlewares:
            if middleware.get_processed_request(value, response) is None:
                return True
        self._drop(value)
        return True

    def _is_offsite(self, request: Request) -> bool:
        spider = self._crawler.spider
        if not (self._offsite and spider and getattr(spider, "allowed_domains", None)):
            return False
        return not self._offsite.should_follow(request, spider)
