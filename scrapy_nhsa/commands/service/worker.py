"""`scrapy nhsa worker`: runs tasks until it is told to stop."""

import argparse
import asyncio
import logging
from typing import Any

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings, default_settings
from scrapy.utils.misc import load_object

from scrapy_nhsa.commands.service import logs
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import overruled
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.middlewares import ProxyMiddleware
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.tasks.compression import UnpackMiddleware
from scrapy_nhsa.tasks.download import GUARDED_SETTINGS
from scrapy_nhsa.tasks.middlewares import BeginMiddleware, RobotsMiddleware
from scrapy_nhsa.tasks.service import TaskService
from scrapy_nhsa.tasks.settings import TaskSettings
from scrapy_nhsa.tasks.spider import TaskSpider

_FIXED: dict[str, Any] = {
    "SCHEDULER": "scrapy_nhsa.scheduler.Scheduler",
    "DUPEFILTER_CLASS": "scrapy_nhsa.dupefilter.DupeFilter",
    # No flush of a crawl, and no end of one, applies to tasks.
    "NHSA_KEEP_WAITING": True,
    "SCHEDULER_PERSIST": True,
    "SCHEDULER_FLUSH_ON_START": False,
    "NHSA_BATCH": None,
    "CLOSESPIDER_TIMEOUT": 0,
    "CLOSESPIDER_TIMEOUT_NO_ITEM": 0,
    "CLOSESPIDER_PAGECOUNT": 0,
    "CLOSESPIDER_PAGECOUNT_NO_ITEM": 0,
    "CLOSESPIDER_ERRORCOUNT": 0,
    **GUARDED_SETTINGS,
    "COOKIES_ENABLED": False,  # Sessions are kept in the store, for all workers.
    # Or an error page that the project's spiders ask to see would be a task's result.
    "HTTPERROR_ALLOW_ALL": False,
    "HTTPERROR_ALLOWED_CODES": [],
    "ITEM_PIPELINES": {},
    "CONCURRENT_ITEMS": 1,  # Scrapy starts this many coroutines for every page.
    "FEEDS": {},
    "LOG_INSTALL_ROOT_HANDLER": False,
}
_DEFAULTS = {
    "DOWNLOAD_MAXSIZE": 50 * 2**20,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "METAREFRESH_MAXDELAY": 10,  # A page that stays longer is there to be read.
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}
_ROBOTS = "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"
_REJOIN = ("flushed", "stopped")
"""Reasons to close that say nothing about this worker: Redis lost its keys, or took it for gone."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add no argument: a worker is configured by settings alone."""


def run(args: argparse.Namespace, options: Options) -> None:
    settings = _settings(options)
    # Scrapy's own handler would log secrets. Before it had a setting for that, it had an argument.
    has_setting = hasattr(default_settings, "LOG_INSTALL_ROOT_HANDLER")
    no_handler: dict[str, Any] = {} if has_setting else {"install_root_handler": False}
    process = AsyncCrawlerProcess(settings, **no_handler)
    logs.configure(options)
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)  # A task's error says it better.
    with connect(options) as connection, TaskService(options, connection) as service:
        TaskSpider(service, options)  # A bad setting is one line here, and a traceback later.
        service.check_store()
        problems: list[str | BaseException] = []

        def crawl() -> None:
            crawler = process.create_crawler(TaskSpider)

            def ended(task: asyncio.Task[None]) -> None:
                if error := not task.cancelled() and task.exception():
                    problems.append(error)
                elif crawler.stats.get_value("finish_reason") in _REJOIN:
                    crawl()
                elif problem := run_of(crawler).problem:
                    problems.append(problem)

            process.crawl(crawler, service, options).add_done_callback(ended)

        crawl()
        process.start()
    if problems:
        raise problems[0] if isinstance(problems[0], BaseException) else NhsaError(problems[0])


def _settings(options: Options) -> Settings:
    """The worker's Scrapy settings: the project's, less those meant for the crawl of one site."""
    tasks = TaskSettings(options)
    middlewares: dict[Any, int | None] = options.settings.getdict("DOWNLOADER_MIDDLEWARES")
    if _ROBOTS not in middlewares:
        middlewares |= {_ROBOTS: None, RobotsMiddleware: 100}
    in_use = [load_object(name) for name, order in middlewares.items() if order]
    if not any(isinstance(each, type) and issubclass(each, ProxyMiddleware) for each in in_use):
        middlewares[ProxyMiddleware] = 585
    own = {
        "DOWNLOADER_MIDDLEWARES": {**middlewares, BeginMiddleware: 10, UnpackMiddleware: 591},
        "DOWNLOAD_TIMEOUT": tasks.timeout,
        # The leases are the limit. These leave room for the requests of rendered pages.
        "CONCURRENT_REQUESTS": tasks.concurrency + 100,
        "CONCURRENT_REQUESTS_PER_DOMAIN": tasks.concurrency + 6,
    }
    settings = overruled(options.settings, _FIXED | own)
    settings.setdict(_DEFAULTS, "command")
    return settings
