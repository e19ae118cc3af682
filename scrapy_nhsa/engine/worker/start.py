"""Issues a run's start requests once, on one worker, and on another if that one dies."""

import hashlib
from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.exceptions import CloseSpider

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec.identity import suffix
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.local import ENOUGH_WAITING
from scrapy_nhsa.engine.state.attributes import StartAttributes
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import Problem, Push


class SharedStart:
    """Wraps the output of `start()`, so that it is issued only by the worker that Redis chooses.

    With each start request goes a cursor: how many there have been, and a digest of them.
    A worker that takes over passes over that many. If its own digest then differs, `start()` does
    not repeat itself, and all its requests are issued, so that none is lost.

    No cursor passes a local request that has not ended.
    """

    def __init__(self, worker: Worker) -> None:
        assert worker.crawler.spider
        self._worker = worker
        self._attributes = StartAttributes(worker.crawler.spider)
        worker.sync.shared.parts["attribute"] = self._attributes
        self._unread: AsyncIterator[Any] | None = None
        self._latest: tuple[Request | None, str, str] = (None, "", "")

    def install(self) -> None:
        self._worker.queue.listeners.append(self._add_cursor)
        internals.around_start(self._worker.crawler, self._output)

    def _add_cursor(self, request: Request, push: Push, local: Lease | None) -> None:
        """Add a start request's cursor to its push, so that the two are written together."""
        if request is not self._latest[0]:
            return
        if local:
            self._worker.held.local.add_to_start(local)
        if not self._worker.held.local.undone_of_start:
            _, push.starter, push.start_cursor = self._latest

    async def _output(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        worker, self._unread, served = self._worker, start, ""
        self._attributes.warn_of_callbacks()
        try:
            # It stands by to the end: a failover can undo even a finished start.
            while not worker.snapshot.drained:
                if worker.held.local.start_was_handed_back and not worker.gate.stopping:
                    served = ""
                if worker.must_start and worker.snapshot.starter != served:
                    served = worker.snapshot.starter
                    async for value in self._issue(served, worker.snapshot.start_cursor):
                        yield value
                await worker.next_reply()
                self._attributes.warn_of_callbacks()
            worker.start_was_drained = True
        except CloseSpider:
            raise
        except Exception as error:
            worker.report(Problem("start_error", "", describe(error), fault=True))
            raise
        finally:
            worker.start_is_over()

    async def _issue(self, starter: str, cursor: str) -> AsyncIterator[Any]:
        worker = self._worker
        start, self._unread = self._unread or await internals.start_afresh(worker.crawler), None
        skip, count, digest = int(cursor.partition(":")[0] or 0), 0, hashlib.sha256()
        caught_up = not cursor
        worker.held.local.begin_start()
        async for value in self._attributes.watch(start):
            while worker.outbox.refuses_pushes or worker.held.local.waiting >= ENOUGH_WAITING:
                await worker.next_reply()
            if worker.snapshot.starter != starter:
                return
            if isinstance(value, Request):
                count += 1
                digest.update(f"{value.url}{suffix(value)}\n".encode(errors="replace"))
                reached = f"{count}:{digest.hexdigest()[:16]}"
                if not caught_up:
                    caught_up = reached == cursor
                    if count >= skip and not caught_up:
                        break
                    if count % 1000 == 0:
                        await worker.next_reply()  # Lets the crawl go on meanwhile.
                    continue
                self._latest = value, starter, reached
            yield value
        if caught_up:
            worker.end_start(starter)
        else:
            async for value in self._issue(starter, ""):
                yield value
