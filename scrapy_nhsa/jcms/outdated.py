"""Drops the list requests that a run left behind before it resumed with other arguments."""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest


class Outdated(IgnoreRequest):
    """The run's present start requests stand in for this one."""


class OutdatedListMiddleware:
    """Its place is below RobotsTxtMiddleware (100): a mistyped base URL is never asked again."""

    def __init__(self, crawler: Crawler) -> None:
        self._arguments = getattr(crawler.spider, "run_arguments", None)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        if request.meta.get("run_arguments", self._arguments) != self._arguments:
            raise Outdated
