"""What the spider tells the archive besides documents: its runs, and how they ended."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from scrapy import signals
from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from scrapy_nhsa.archive.listings import HeldBack, Listings
from scrapy_nhsa.archive.session import ArchiveSession
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.store.base import SITE_TITLE
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.storage.errors import StorageError

logger = logging.getLogger(__name__)


class RunRecorder:
    """Records a run in the archive, and ends the run if the archive fails, as on a full disk."""

    def __init__(self, crawler: Crawler, spider: str) -> None:
        self._crawler, self._spider = crawler, spider
        self._run = run_of(crawler)
        self.archive = ArchiveSession.of(crawler)
        self._last_fault = ""
        self.held_back: list[HeldBack] = []
        """The withdrawals and dead links that wait for the operator's word."""
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._item_error, signals.item_error)
        crawler.signals.connect(self._close, signals.engine_stopped)  # The snapshot is final then.

    @property
    def last_fault(self) -> str:
        """The run's `last_error` may be a missing file, which is not why the run failed."""
        return self._last_fault or self._run.snapshot.last_error

    def log(self, message: str, *, fault: bool = True) -> None:
        message = redact(message)
        logger.log(logging.ERROR if fault else logging.WARNING, "%s", message)
        if fault:
            self._last_fault = message

    @contextmanager
    def storing(self) -> Iterator[None]:
        """If a store fails in the block, leave it and end the run. All leases are revoked then."""
        try:
            yield
        except StorageError as error:
            self._run.abort("storage_error", "", str(error))

    async def _open(self) -> None:
        if self._run.problem:
            return
        if not self._run.snapshot.run:
            self._run.record_problem(f"{self._spider} needs the scheduler of scrapy_nhsa.Addon")
            logger.error("%s", self._run.problem)
            return
        if not self.archive.is_open:
            message = "ITEM_PIPELINES must hold scrapy_nhsa.archive.pipeline.ArchivePipeline"
            self._run.abort("setting_error", "", message)
            return
        archive = self.archive
        archive.run = self._run.snapshot.run
        with self.storing():
            await archive.call(archive.store.start_run, archive.run, spider=self._spider)
            if title := getattr(self._crawler.spider, "title", ""):
                await archive.call(archive.store.set_note, SITE_TITLE + self._spider, title)

    def _item_error(self, failure: Failure) -> None:
        if isinstance(failure.value, StorageError):
            self._run.abort("storage_error", "", str(failure.value))
        elif isinstance(failure.value, NhsaError):
            self.log(str(failure.value))

    async def _close(self) -> None:
        snapshot, problem = self._run.snapshot, self._run.problem
        status = "error" if problem else snapshot.status
        if self.archive.run and status in ("completed", "error", "stopped"):  # Else others go on.
            message = problem or (self.last_fault if status == "error" else "")
            try:
                await asyncio.to_thread(self._finish, status, message)
            except StorageError as error:
                self._run.record_problem(f"the run's outcome is not recorded: {error}")

    def _finish(self, status: str, message: str) -> None:
        with open_store(Options(self._crawler.settings)) as store:  # The pipeline's is closing.
            Listings(store, self._spider).set_held_back(self.held_back)
            store.finish_run(self.archive.run, status, message)
