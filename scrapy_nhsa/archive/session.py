"""The archive as one crawler uses it: its open stores, called off the event loop."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

from scrapy.crawler import Crawler

from scrapy_nhsa.archive.error_pages import refuse_error_message
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.store import DocumentStore, PutResult
from scrapy_nhsa.core.retry import Retry
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.storage.errors import StorageError, StorageOutage
from scrapy_nhsa.storage.files import FileStore

P = ParamSpec("P")
T = TypeVar("T")


class _Call(NamedTuple):
    """A blocking call, and the future on which its caller waits."""

    run: Callable[[], Any]
    is_put: bool
    answer: asyncio.Future[Any]


_Outcome = tuple[_Call, Callable[[], None]]
"""A call that has run, and what gives its caller the result or the error."""


class ArchiveSession:
    """The one object through which a crawler's spider and its ArchivePipeline reach the stores.

    It is open from before the spider starts until after the spider has closed.
    """

    store: DocumentStore
    files: FileStore

    def __init__(self) -> None:
        self.is_open = False
        self.run = ""
        """The run that changes are recorded under."""
        self._patience = 0.0
        self._waiting: list[_Call] = []
        self._serving: asyncio.Task[None] | None = None
        self._retry = Retry("The archive does not answer; trying again", errors=(StorageOutage,))

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        archive: Self = vars(crawler).setdefault("nhsa_archive", cls())
        return archive

    def open(self, store: DocumentStore, files: FileStore, *, patience: float) -> None:
        """Take the stores over. `patience` is how many seconds of an outage a call waits out."""
        self.store, self.files, self._patience = store, files, patience
        self._background = Background("archive")
        self.is_open = True

    async def close(self) -> None:
        await self._background.run(self.store.close)
        await self._background.run(self.files.close)
        self._background.close()

    async def put(self, document: Document, spider: str) -> PutResult:
        """Archive a document durably. Those that wait together share one commit."""

        def write() -> PutResult:
            refuse_error_message(document, self.store, self.files)
            return self.store.put(document, run=self.run, spider=spider)

        return await self._enqueue(write, is_put=True)

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a method of `store` or `files` off the event loop, riding out a short outage."""
        return await self._enqueue(partial(function, *args, **kwargs), is_put=False)

    def _enqueue(self, function: Callable[[], T], *, is_put: bool) -> asyncio.Future[T]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Call(function, is_put, answer))
        if not self._serving or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return answer

    async def _serve(self) -> None:
        """Run all waiting calls of one kind in each trip to the thread, the oldest call's first."""
        while waiting := [call for call in self._waiting if not call.answer.done()]:
            self._waiting = waiting
            batch = [call for call in waiting if call.is_put == waiting[0].is_put]
            try:
                done = await self._run_patiently(batch)
            except Exception as error:  # A store has failed, so those behind the batch fail too.
                done = [(call, partial(call.answer.set_exception, error)) for call in self._waiting]
            for call, settle in done:
                if not call.answer.done():
                    settle()
        self._waiting.clear()

    async def _run_patiently(self, batch: list[_Call]) -> list[_Outcome]:
        deadline = time.monotonic() + self._patience
        return await self._retry.run(
            lambda: self._background.run(self._run, batch),
            give_up=lambda: time.monotonic() >= deadline,
        )

    def _run(self, batch: list[_Call]) -> list[_Outcome]:
        """Run calls until an outage stops one. That is raised only if it stops the first."""
        done: list[_Outcome] = []
        with self.store.one_commit() if batch[0].is_put else self.files.one_commit():
            for call in batch:
                try:
                    done.append((call, partial(call.answer.set_result, call.run())))
                except StorageError as error:
                    if done and isinstance(error, StorageOutage):
                        break
                    raise
                except Exception as error:
                    done.append((call, partial(call.answer.set_exception, error)))
        return done
