"""`scrapy nhsa check`: find out whether the site is still as the crawl expects."""

import argparse
import platform
import zipfile
from collections.abc import AsyncIterator, Callable, Coroutine
from importlib.metadata import version
from pathlib import Path
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Headers, Response
from scrapy.settings import Settings, default_settings

from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import load_spider
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.sites.check import Finding, SiteCheck
from scrapy_nhsa.sites.spider import SiteSpider
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_error

_MAX_TIMEOUT_SECONDS = 30
# The check joins no run and opens no archive, so these go back to Scrapy's defaults.
_AS_PLAIN_SCRAPY = (
    *("ADDONS", "SCHEDULER", "DUPEFILTER_CLASS", "STATS_CLASS", "EXTENSIONS", "ITEM_PIPELINES"),
    *("SPIDER_MIDDLEWARES", "FEEDS", "HTTPCACHE_ENABLED"),
)
_SECRET_HEADERS = {b"authorization", b"cookie", b"proxy-authorization", b"set-cookie"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", nargs="?", default="nhsa", help="the site's; by default nhsa")
    parser.add_argument("--columns", default="", help="as for the crawl, such as 104,113")
    parser.add_argument("--save", metavar="FILE.zip", help="keep the replies, for a bug report")


def run(args: argparse.Namespace, options: Options) -> int:
    spider = load_spider(options, args.spider)
    if not issubclass(spider, SiteSpider):
        raise SettingError(f"the spider {args.spider} is not a site's (a SiteSpider)")
    if args.save is not None and not args.save.lower().endswith(".zip"):
        raise SettingError(f"--save takes a name that ends in .zip, not {args.save!r}")
    site = spider.make_site(options)
    cursors = [spider.column(n).cursor(n, site) for n in spider.choose_columns(args.columns)]
    settings, findings = options.settings, list[Finding]()
    agent = settings["ROBOTSTXT_USER_AGENT"] or settings["USER_AGENT"]

    def report(finding: Finding) -> None:
        findings.append(finding)
        print(redact(str(finding)), flush=True)

    async def check(client: _Client) -> None:
        await SiteCheck(
            site,
            spider.read_article,
            client.download,
            report,
            user_agent=agent if settings.getbool("ROBOTSTXT_OBEY") else None,
            verifies=settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES"),
        ).run(cursors)

    replies = _run_in_scrapy(check, options)
    failed = sum(finding.verdict == "FAILED" for finding in findings)
    print(f"\n{failed} check(s) failed." if failed else "\nNo check failed.")
    if args.save:
        _save(Path(args.save).expanduser(), findings, replies)
        print(f"Saved {len(replies)} replies to {args.save}")
    elif failed and replies:
        print("For a bug report, keep the site's replies with --save check.zip")
    return int(failed > 0)


class _Client(Spider):
    """Downloads through Scrapy's engine, so that TLS and headers are those of the crawl."""

    name = "check"

    def __init__(self, work: "Callable[[_Client], Coroutine[Any, Any, None]]") -> None:
        super().__init__()
        self._work = work
        self.replies: list[Response] = []
        self.error: BaseException | None = NhsaError("the check was stopped before its end")

    async def start(self) -> AsyncIterator[Any]:
        try:
            await self._work(self)
            self.error = None
        except Exception as error:  # Scrapy would only log it, and the check would seem to pass.
            self.error = error
        return
        yield

    async def download(self, request: Request) -> Response:
        self.replies.append(await self.crawler.engine.download_async(request))
        return self.replies[-1]


def _run_in_scrapy(
    work: Callable[[_Client], Coroutine[Any, Any, None]], options: Options
) -> list[Response]:
    """Run `work` with a client, and return the replies that it got."""
    process = AsyncCrawlerProcess(_settings(options))
    crawler = process.create_crawler(_Client)
    crawling = process.crawl(crawler, work)
    process.start()
    if crawling.done() and not crawling.cancelled():
        crawling.result()
    client = crawler.spider
    assert isinstance(client, _Client)
    if client.error:
        raise client.error
    return client.replies


def _settings(options: Options) -> Settings:
    settings, rate = Settings(options.settings), options.number("NHSA_RATE_LIMIT", 2)
    own = {name: getattr(default_settings, name) for name in _AS_PLAIN_SCRAPY} | {
        "DOWNLOADER_MIDDLEWARES": {"scrapy_nhsa.middlewares.ProxyMiddleware": 585},
        "ROBOTSTXT_OBEY": False,  # SiteCheck reads it, to say what it forbids.
        "RETRY_ENABLED": False,
        "DOWNLOAD_DELAY": 1 / rate if rate else 0,
        "DOWNLOAD_TIMEOUT": min(settings.getfloat("DOWNLOAD_TIMEOUT"), _MAX_TIMEOUT_SECONDS),
        "DOWNLOAD_MAXSIZE": round(options.number("NHSA_MAX_FILE_MB", 100) * 2**20),
        "LOG_LEVEL": "DEBUG" if settings["LOG_LEVEL"] == "DEBUG" else "ERROR",
    }
    for name, value in own.items():
        settings.pop(name, None)  # Or a dict would be merged with the project's.
        settings.set(name, value, "cmdline")
    return settings


def _save(path: Path, findings: list[Finding], replies: list[Response]) -> None:
    """Write the report, and for each reply its body and the headers of both sides."""
    versions = [f"{name} {version(name)}" for name in ("scrapy-nhsa", "scrapy")]
    versions += [f"Python {platform.python_version()}", platform.platform()]
    report = [f"{stamp()} in Beijing; {', '.join(versions)}", "", *map(str, findings), ""]
    try:
        with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
            bundle.writestr("report.txt", redact("\n".join(report)))
            for number, reply in enumerate(replies, 1):
                bundle.writestr(f"{number:02}.headers.txt", _exchange(reply))
                bundle.writestr(f"{number:02}.body", reply.body)
    except OSError as error:
        raise disk_error(error, path) from error


def _exchange(reply: Response) -> bytes:
    request = reply.request
    assert request
    sent = [f"{request.method} {request.url}".encode(), *_lines(request.headers), b"", request.body]
    return b"\n".join([*sent, b"", f"HTTP {reply.status}".encode(), *_lines(reply.headers), b""])


def _lines(headers: Headers) -> list[bytes]:
    return [
        name + b": " + (b"***" if name.lower() in _SECRET_HEADERS else value)
        for name in headers
        for value in headers.getlist(name)
    ]
