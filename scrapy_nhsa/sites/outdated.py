"""Drops requests that are pointless or lead off the site, before they are sent."""

from typing import TYPE_CHECKING, Self, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured

from scrapy_nhsa.sites.forwarding import refuse_to_leave

if TYPE_CHECKING:
    from scrapy_nhsa.sites.spider import SiteSpider


class Outdated(IgnoreRequest):
    """The request belongs to an earlier reading of the lists, or its page has left them."""


class OutdatedListMiddleware:
    """Drops outdated and off-site requests.

    Its place is below RobotsTxtMiddleware (100), so that such a host is asked for nothing.
    """

    def __init__(self, spider: "SiteSpider") -> None:
        self._spider = spider

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not hasattr(crawler.spider, "is_outdated"):
            raise NotConfigured
        return cls(cast("SiteSpider", crawler.spider))

    async def process_request(self, request: Request) -> None:
        if await self._spider.is_outdated(request):
            raise Outdated
        refuse_to_leave(request, self._spider.site)
