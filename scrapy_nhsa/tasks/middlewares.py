"""The downloader middlewares that only a task worker has."""

import asyncio
import time
from typing import Self
from urllib.parse import urljoin

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.robotstxt import RobotParser
from scrapy.utils.datatypes import LocalCache
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.tasks.attempt import TaskAttempt
from scrapy_nhsa.tasks.spider import TaskSpider
from scrapy_nhsa.tasks.urls import authorization, split_login

ROBOTS_SECONDS = 3600


class BeginMiddleware:
    """The first downloader middleware: it begins a task's try before the request waits."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        spider, attempt = self._crawler.spider, TaskAttempt.of(request)
        if isinstance(spider, TaskSpider) and attempt and not attempt.task:
            return await spider.begin(request, attempt)
        return _without_login(request)


def _without_login(request: Request) -> Request | None:
    """Take the login out of the URL of a redirect or a link. Scrapy would take it for the host."""
    url, login = split_login(request.url)
    if url == request.url:
        return None
    bare = request.replace(url=url)
    if login:
        bare.headers["Authorization"] = authorization(login)
    return bare


class RobotsMiddleware:
    """Obeys robots.txt as RFC 9309 has it: while a server fails to give it, no page is fetched.

    Scrapy's own middleware takes that for no rules, and never asks again.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._parser = load_object(crawler.settings["ROBOTSTXT_PARSER"])
        self._rules: LocalCache[str, tuple[float, asyncio.Task[RobotParser]]] = LocalCache(10_000)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not crawler.settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if request.meta.get("dont_obey_robotstxt") or request.url.startswith("data:"):
            return
        url, settings = urljoin(request.url, "/robots.txt"), self._crawler.settings
        until, rules = self._rules.get(url, (0, None))
        if not rules or until < time.monotonic() or (rules.done() and rules.exception()):
            rules = asyncio.create_task(self._read(url))
            self._rules[url] = time.monotonic() + ROBOTS_SECONDS, rules
        agent = settings["ROBOTSTXT_USER_AGENT"] or request.headers.get("User-Agent")
        if not (await asyncio.shield(rules)).allowed(request.url, agent or settings["USER_AGENT"]):
            raise IgnoreRequest("Forbidden by robots.txt")

    async def _read(self, url: str) -> RobotParser:
        meta = {"dont_obey_robotstxt": True, "dont_retry": True}
        try:
            response = await self._crawler.engine.download_async(
                Request(url, NO_CALLBACK, meta=meta)
            )
        except IgnoreRequest as error:
            if type(error) is not IgnoreRequest:  # The guard would refuse the page too.
                raise
            response = Response(url, 404)  # Its redirects lead nowhere.
        if response.status >= 500 or response.status == 429:
            raise NhsaError(
                f"robots.txt answers HTTP {response.status}, so its rules are not known"
            )
        body = response.body if response.status < 300 else b""
        rules: RobotParser = build_from_crawler(self._parser, self._crawler, body)
        return rules
