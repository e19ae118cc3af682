"""Runs a few requests through Scrapy, with no Redis and no archive, for `check` and `add`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response
from scrapy.settings import Settings, default_settings

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import overruled
from scrapy_nhsa.sites.visitor import Visitor

T = TypeVar("T")

_MAX_TIMEOUT_SECONDS = 30
# A visit joins no run and opens no archive, so these go back to Scrapy's defaults.
_AS_PLAIN_SCRAPY = (
    *("ADDONS", "SCHEDULER", "DUPEFILTER_CLASS", "STATS_CLASS", "EXTENSIONS", "ITEM_PIPELINES"),
    *("SPIDER_MIDDLEWARES", "FEEDS", "HTTPCACHE_ENABLED"),
)


class _Client(Spider):
    """Downloads through Scrapy's engine, so that TLS and headers are those of the crawl."""

    name = "check"

    def __init__(self, work: Callable[[Visitor], Awaitable[Any]], agent: str | None) -> None:
        super().__init__()
        self._work, self._visitor = work, Visitor(self.download, agent)
        self.result: Any = None
        self.replies: list[Response] = []
        self.error: BaseException | None = NhsaError("it was stopped before its end")

    async def start(self) -> AsyncIterator[Any]:
        try:
            self.result = await self._work(self._visitor)
            self.error = None
        except Exception as error:  # Scrapy would only log it, and the command would seem to pass.
            self.error = error
        return
        yield

    async def download(self, request: Request) -> Response:
        self.replies.append(await self.crawler.engine.download_async(request))
        return self.replies[-1]


def visit(
    work: Callable[[Visitor], Awaitable[T]], options: Options, *, guarded: bool = False
) -> tuple[T, list[Response]]:
    """Run `work` with a visitor. Return its result, and all the replies that it got.

    If `guarded`, it connects only to the addresses that a task may fetch.
    """
    settings = options.settings
    agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"]
    process = AsyncCrawlerProcess(_settings(options, guarded))
    crawler = process.create_crawler(_Client)
    crawling = process.crawl(crawler, work, agent if settings.getbool("ROBOTSTXT_OBEY") else None)
    process.start()
    if crawling.done() and not crawling.cancelled():
        crawling.result()
    client = crawler.spider
    assert isinstance(client, _Client)
    if client.error:
        raise client.error
    return client.result, client.replies


def _settings(options: Options, guarded: bool) -> Settings:
    settings, rate = options.settings, options.number("NHSA_RATE_LIMIT", 2)
    own = {name: getattr(default_settings, name) for name in _AS_PLAIN_SCRAPY} | {
        "DOWNLOADER_MIDDLEWARES": {"scrapy_nhsa.middlewares.ProxyMiddleware": 585},
        "ROBOTSTXT_OBEY": False,  # The visitor does these, to say what stands in its way.
        "REDIRECT_ENABLED": False,
        "METAREFRESH_ENABLED": False,
        "RETRY_ENABLED": False,
        "DOWNLOAD_DELAY": 1 / rate if rate else 0,
        "DOWNLOAD_TIMEOUT": min(settings.getfloat("DOWNLOAD_TIMEOUT"), _MAX_TIMEOUT_SECONDS),
        "DOWNLOAD_MAXSIZE": round(options.number("NHSA_MAX_FILE_MB", 100) * 2**20),
        "LOG_LEVEL": "DEBUG" if settings["LOG_LEVEL"] == "DEBUG" else "ERROR",
    }
    if guarded:
        from scrapy_nhsa.tasks.download import GUARDED_SETTINGS  # It needs the `web` extra.

        own |= GUARDED_SETTINGS
    return overruled(settings, own)
