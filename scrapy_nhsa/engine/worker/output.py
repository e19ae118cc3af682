"""Hands a callback's requests to the scheduler, and its items to the pipelines.

Scrapy starts `CONCURRENT_ITEMS` tasks for this on every response, which on a small page costs more
than the download. Here there is a task for each item, and one for requests that follow the last.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextvars import copy_context
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.lease import parent_lease
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.sync import SyncLoop, Watcher

logger = logging.getLogger(__name__)


def install(crawler: Crawler, sync: SyncLoop) -> None:
    """Have `PageOutput` handle the output of the crawler's callbacks and errbacks."""
    limit = max(crawler.settings.getint("CONCURRENT_ITEMS"), 1)

    async def handle(
        output: internals.Output, request: Request, response: Response | Failure
    ) -> None:
        # In a task of its own, as in Scrapy, so that the callback's context variables end with it.
        page = PageOutput(crawler, request, response, limit, sync.watcher)
        await asyncio.create_task(page.handle(output))

    if internals.allows(crawler, "output"):
        internals.replace_output_handling(crawler, handle)


class PageOutput:
    """Handles what one callback yields, in Scrapy's order and within Scrapy's limits.

    At most `limit` items are in the pipelines at once, and the callback runs ahead of them by up
    to twice as many values. Spiders rely on that when they fill in an item after yielding it.
    """

    def __init__(
        self,
        crawler: Crawler,
        request: Request,
        response: Response | Failure,
        limit: int,
        watcher: Watcher | None = None,
    ) -> None:
        self._crawler, self._request, self._response = crawler, request, response
        self._limit, self._watcher = limit, watcher
        self._has_run = False
        """Whether the callback has run since the watcher last looked."""
        self._context = copy_context()  # It names the `parent_lease`.
        self._waiting: deque[Any] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_spare_task = False
        """Whether a task that is about to begin has no item waiting for it."""
        self._progress = asyncio.Event()

    async def handle(self, output: internals.Output) -> None:
        """Return when each request is scheduled, and each item has left the pipelines."""
        values = output if isinstance(output, AsyncIterator) else as_async_generator(output)
        while True:
            try:
                value = await anext(values)
            except StopAsyncIteration:
                break
            except (Exception, asyncio.CancelledError) as error:
                if _is_own_cancellation(error):
                    raise
                internals.report_callback_error(self._crawler, self._request, self._response)
                continue  # A middleware may have more to give.
            finally:
                self._has_run = True
            while len(self._waiting) >= 2 * self._limit:
                await self._wait()
            self._waiting.append(value)
            self._add_task()
            if not isinstance(value, Request):
                self._has_spare_task = False  # The pipelines may keep that one waiting.
        self._look()
        while self._tasks or self._waiting:
            await self._wait()
        if self._watcher and not self._watcher.may_pass:
            await self._watcher.settle()

    def _look(self) -> None:
        if self._watcher and self._has_run:
            self._has_run = False
            self._watcher.look(self._request)

    async def _wait(self) -> None:
        self._add_task()
        self._progress.clear()
        await self._progress.wait()

    def _add_task(self) -> None:
        if self._waiting and not self._has_spare_task and len(self._tasks) < self._limit:
            self._has_spare_task = True
            self._tasks.add(asyncio.create_task(self._work(), context=self._context.copy()))

    async def _work(self) -> None:
        self._has_spare_task = False
        try:
            while self._waiting:
                if len(self._waiting) >= 2 * self._limit:
                    self._progress.set()
                await self._pass_on(self._waiting.popleft())
        finally:
            self._tasks.discard(asyncio.current_task())
            if not self._tasks:
                self._progress.set()

    async def _pass_on(self, value: Any) -> None:
        try:
            self._look()
            if self._watcher and not (self._watcher.may_pass or await self._watcher.settle()):
                return
            if isinstance(value, Request):
                self._crawler.engine.crawl(value)
            elif value is not None:
                await internals.process_item(self._crawler, value, self._response)
        except (Exception, asyncio.CancelledError) as error:
            if lease := parent_lease():
                lease.fail("spider_error", describe(error))
            if _is_own_cancellation(error):
                raise
            logger.exception("Some of the output of %s was not handled", self._request)


def _is_own_cancellation(error: BaseException) -> bool:
    """Whether the running task is being cancelled, rather than something that it awaited."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0
