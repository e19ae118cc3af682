"""The NHSA project's `scrapy crawl`, with progress, a summary, and an exit code for failure.

A project that names this module in `COMMANDS_MODULE` imports it on every run of `scrapy`, so the
rest is imported when it is needed.
"""

import argparse
import asyncio
import logging
import sys
from contextlib import suppress
from importlib import import_module

from scrapy.commands import crawl
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, UsageError
from scrapy.settings import SETTINGS_PRIORITIES

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.garbage import spare_imports
from scrapy_nhsa.core.options import Options


class Command(crawl.Command):
    """Scrapy's `crawl` command, with progress bars and a summary."""

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        import_module("scrapy_nhsa.engine")  # Now, so that it is among the spared imports.
        super().process_options(args, opts)
        settings = self.settings
        assert settings is not None
        spare_imports(Options(settings))
        is_default = settings["LOG_LEVEL"] == "INFO" and not settings["LOG_FILE"]
        is_typed = settings.getpriority("LOG_LEVEL") == SETTINGS_PRIORITIES["cmdline"]
        if sys.stderr.isatty() and is_default and not is_typed:  # The bars say the rest.
            settings.set("LOG_LEVEL", "WARNING", "cmdline")
        if not settings["LOG_FILE"]:  # `run` says why a worker could not start: once is enough.
            log = logging.getLogger("scrapy_nhsa.engine.run")
            log.addFilter(lambda record: not isinstance(record.msg, NhsaError))

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from scrapy_nhsa.commands.terminal import summary
        from scrapy_nhsa.engine import run_of

        if len(args) != 1:
            raise UsageError
        crawler = None
        try:
            crawler = self._crawler_named(args[0])
            self._crawl(crawler, opts.spargs)
            summary.close(crawler)
        except NhsaError as error:
            if crawler:
                summary.record_failed_start(crawler, error)
            if crawler and run_of(crawler).is_supervised:  # Its supervisor says it, once for all.
                run_of(crawler).record_problem(str(error))
            else:
                print(f"Error: {error}", file=sys.stderr)
            self.exitcode = 1

    def _crawler_named(self, name: str) -> Crawler:
        from scrapy_nhsa.engine import create_crawler

        assert self.crawler_process
        if name not in (names := self.crawler_process.spider_loader.list()):
            raise SettingError(f"there is no spider {name!r}; the project has: {', '.join(names)}")
        return create_crawler(self, name)

    def _crawl(self, crawler: Crawler, arguments: dict[str, str]) -> None:
        from scrapy_nhsa.commands.terminal.progress import watching

        assert self.crawler_process
        with watching(crawler):
            crawling = self.crawler_process.crawl(crawler, **arguments)
            self.crawler_process.start()
        if isinstance(crawling, asyncio.Task) and crawling.done() and not crawling.cancelled():
            with suppress(CloseSpider):  # Scrapy 2.16 passes it on. The summary says why.
                crawling.result()
        self.exitcode |= self.crawler_process.bootstrap_failed
