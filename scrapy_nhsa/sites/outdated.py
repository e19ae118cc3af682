"""Drops requests that are pointless or lead off the site, before they are sent."""

from typing import Protocol, Self, runtime_checkable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured

from scrapy_nhsa.sites.forwarding import refuse_to_leave
from scrapy_nhsa.sites.urls import Site


class Outdated(IgnoreRequest):
    """The request belongs to an earlier reading of the lists, or its page has left them."""


@runtime_checkable
class KnowsOutdated(Protocol):
    """What `OutdatedListMiddleware` needs of a spider."""

    site: Site

    async def is_outdated(self, request: Request) -> bool: ...


class OutdatedListMiddleware:
    """Drops outdated and off-site requests.

    Its place is below RobotsTxtMiddleware (100), so that such a host is asked for nothing.
    """

    def __init__(self, spider: KnowsOutdated) -> None:
        self._spider = spider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not isinstance(crawler.spider, KnowsOutdated):
            raise NotConfigured
        return cls(crawler.spider)

    async def process_request(self, request: Request) -> None:
        if await self._spider.is_outdated(request):
            raise Outdated
        refuse_to_leave(request, self._spider.site)
