"""Drops queued requests that later events have made pointless, before they are sent."""

from typing import Protocol, Self, runtime_checkable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest


class Outdated(IgnoreRequest):
    """The request belongs to an earlier reading of the lists, or its page has left them."""


@runtime_checkable
class KnowsOutdated(Protocol):
    async def is_outdated(self, request: Request) -> bool: ...


class OutdatedListMiddleware:
    """Its place is below RobotsTxtMiddleware (100): a mistyped base URL is never asked again."""

    def __init__(self, crawler: Crawler) -> None:
        self._spider = crawler.spider if isinstance(crawler.spider, KnowsOutdated) else None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if self._spider and await self._spider.is_outdated(request):
            raise Outdated
