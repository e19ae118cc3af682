"""Issues a run's start requests once, on one worker, and on another if that one dies."""

import asyncio
import hashlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrapy import Request
from scrapy.exceptions import CloseSpider

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec import items
from scrapy_nhsa.engine.codec.classes import CodecError
from scrapy_nhsa.engine.codec.identity import suffix
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.local import ENOUGH_WAITING
from scrapy_nhsa.engine.state.attributes import StartAttributes
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.login import LogIn
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import AddItems, Items, Problem, Push

_ITEMS_AT_ONCE = 100


class SharedStart:
    """Wraps the output of `start()`, so that it is issued only by the worker that Redis chooses.

    With each start request or item goes a cursor: how many there have been, and a digest of them.
    A worker that takes over passes over that many. If its own digest then differs, `start()` does
    not repeat itself, and all its requests are issued, so that none is lost.

    No cursor passes a local request that has not ended.
    """

    def __init__(self, worker: Worker, attributes: StartAttributes, login: LogIn | None) -> None:
        self._worker, self._attributes, self._login = worker, attributes, login
        self._items: deque[asyncio.Task[None]] = deque()
        self._unread: AsyncIterator[Any] | None = None
        self._latest: tuple[Request | None, str, str] = (None, "", "")

    def install(self) -> None:
        self._worker.enqueuer.listeners.append(self._add_cursor)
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
        try:
            # It stands by to the end: a failover can undo even a finished start.
            while not worker.snapshot.drained:
                if worker.held.local.start_was_handed_back and not worker.gate.stopping:
                    served = ""
                if worker.snapshot.opener == worker.client.id:
                    await self._log_in_again()
                if worker.must_start and worker.snapshot.starter != served:
                    served, worker.is_starting = worker.snapshot.starter, True
                    async for value in self._issue(served, worker.snapshot.start_cursor):
                        yield value
                    await self._wait_for_items()
                    worker.is_starting = False
                await worker.next_reply()
            worker.start_was_drained = True
        except CloseSpider:
            raise
        except Exception as error:
            worker.report(Problem("start_error", "", describe(error), fault=True))
            raise
        finally:
            worker.start_is_over()

    async def _log_in_again(self) -> None:
        sync = self._worker.sync
        if sync.solo and not sync.solo.has_logged_in:
            if self._login:
                start = await internals.start_afresh(self._worker.crawler)
                await self._login.repeat(self._attributes.watch(start))
            sync.solo = replace(sync.solo, has_logged_in=True)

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
            count += 1
            digest.update(f"{_name_of(value)}\n".encode(errors="replace"))
            reached = f"{count}:{digest.hexdigest()[:16]}"
            if not caught_up:
                caught_up = reached == cursor
                if count >= skip and not caught_up:
                    break
                if count % 1000 == 0:
                    await worker.next_reply()  # Lets the crawl go on meanwhile.
            elif isinstance(value, Request):
                await self._wait_for_items()
                self._latest = value, starter, reached
                yield value
            else:
                await self._wait_for_items(leaving=_ITEMS_AT_ONCE)
                if worker.gate.stopping:
                    return
                before = self._items[-1] if self._items else None
                self._items.append(asyncio.create_task(self._give(value, before, starter, reached)))
        await self._wait_for_items()
        if caught_up:
            worker.end_start(starter)
        else:
            async for value in self._issue(starter, ""):
                yield value

    async def _wait_for_items(self, leaving: int = 0) -> None:
        while len(self._items) > leaving:
            await asyncio.shield(self._items.popleft())

    async def _give(
        self, item: Any, before: asyncio.Task[None] | None, starter: str, cursor: str | None
    ) -> None:
        """Pass an item through the pipelines, and then send it with its cursor, in its turn."""
        worker, lease = self._worker, Lease(None)
        with lease.as_parent():
            await internals.process_item(worker.crawler, item, None)
        lease.end()
        if before:
            await before
        cursor = None if worker.held.local.undone_of_start else cursor
        worker.outbox.send(AddItems(Items.of(lease.journal, lease.items), starter, cursor))


def _name_of(value: Any) -> str:
    if isinstance(value, Request):
        return value.url + suffix(value)
    with suppress(CodecError):
        return items.dumps(value, for_export=True)
    return ""
