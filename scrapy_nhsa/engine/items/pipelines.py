"""Runs the pipelines that hold items on one worker, fed from the journal.

The first such pipeline and all after it are the *journaled* ones. Those before it run on every
worker, as in Scrapy. The extensions that collect items come last.
"""

import asyncio
import codecs
import gc
import io
import logging
import sqlite3
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.http import Response
from scrapy.pipelines import ItemPipelineManager
from scrapy.signalmanager import SignalManager
from scrapy.utils.misc import build_from_crawler
from scrapy.utils.python import global_object_name
from twisted.python.failure import Failure

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec import items as codec
from scrapy_nhsa.engine.items.collectors import Collectors
from scrapy_nhsa.engine.items.reader import JournalReader
from scrapy_nhsa.engine.items.threads import with_its_threads
from scrapy_nhsa.engine.state.stored import StoredItems
from scrapy_nhsa.engine.traits.pipelines import Traits
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.media import distrust_own_files, watch_media
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.journal import Claim, digest_of
from scrapy_nhsa.leases.ops import Items, Problem, SaveProgress

logger = logging.getLogger(__name__)

journaled_step: ContextVar[Callable[[Any], Awaitable[Any]] | None] = ContextVar(
    "nhsa_journaled_step", default=None
)
"""While an item of the journal is being processed: what passes it through the pipelines."""

_ITEMS_AT_ONCE = 16
_LIFE_CYCLE = (signals.spider_opened, signals.engine_started, signals.spider_closed)
_PASSED = "passed"
"""The cursor of the items that have left the pipelines, and were counted."""


def build_pipelines(classes: Sequence[Any], crawler: Crawler) -> Iterator[tuple[Any, Any]]:
    """Each class with its instance, but for those that are not configured."""
    for cls in classes:
        try:
            yield cls, build_from_crawler(cls, crawler)
        except NotConfigured as error:
            if error.args:
                logger.warning("Disabled %s: %s", global_object_name(cls), error.args[0])


@dataclass(slots=True)
class _Stage:
    """One journaled pipeline."""

    name: str
    traits: Traits
    manager: ItemPipelineManager
    cursor: int
    """How many of the journal's items it has stored for good."""
    reached: int = 0
    """The number of the latest item that it was given."""
    awaited: set[int] = field(default_factory=set)
    """The items now being processed that have not yet passed it or been dropped."""
    batch: dict[int, str] = field(default_factory=dict)
    """The items in its buffers, which are lost together if it raises."""
    has_buffered: bool = False
    digests: list[str] = field(default_factory=list)
    """Those of the items that it may not have stored yet, for `StoredItems`."""

    def holds_nothing(self) -> bool:
        """Whether there is proof that all it was given is stored. This flushes its files."""
        if not self.traits.delays:
            return True
        found = list(_attributes(self.manager.middlewares[0]))
        if any(
            _is_in_transaction(value) or (name in self.traits.buffers and _has_content(value))
            for name, value in found
        ):
            self.has_buffered = True
            return False
        if self.traits.appends:
            return sum(_flush(value) for _, value in found) > 0
        return self.has_buffered


class JournaledPipelines:
    """The pipelines that the journal feeds, as one `Output`. They are built only where they run."""

    title = "the pipelines' items"
    names: Sequence[str] = ("pipelines",)
    can_start_again = False  # What they keep in a class or a module would stay.

    def __init__(
        self,
        worker: Worker,
        classes: dict[Any, Traits],
        collectors: Collectors | None,
        stored: StoredItems | None,
    ) -> None:
        assert worker.crawler.spider
        self._worker, self._crawler, self._spider = worker, worker.crawler, worker.crawler.spider
        self._classes, self._collectors, self._stored = classes, collectors, stored
        self._stages: list[_Stage] = []
        self._signals = SignalManager(object())
        self._passed = self._position = 0
        self._failed: dict[int, str] = {}
        self._has_failures = False
        self.reader = JournalReader(worker, "pipeline", self)

    @property
    def instances(self) -> list[Any]:
        return [stage.manager.middlewares[0] for stage in self._stages]

    async def open(self, claim: Claim) -> int:
        self._owner, self._passed = self._worker.client.id, claim.cursors.get(_PASSED, 0)
        self._has_failures = claim.is_retried
        for cls, pipeline in self._build():
            name, manager = (
                global_object_name(cls),
                ItemPipelineManager(pipeline, crawler=self._crawler),
            )
            self._stages.append(
                _Stage(name, self._classes[cls], manager, claim.cursors.get(name, 0))
            )
        watch_media(self.instances, self._worker.report)
        distrust_own_files(self.instances, self._worker.joined.snapshot.run)
        await asyncio.gather(*(stage.manager.open_spider_async() for stage in self._stages))
        await self._send(signals.spider_opened, spider=self._spider)
        await self._send(signals.engine_started)
        if self._collectors:
            await self._collectors.open()
        self._position = self._needed_from
        return self._position

    async def write(self, items: dict[int, str]) -> None:
        pairs = iter(items.items())
        while texts := dict(islice(pairs, _ITEMS_AT_ONCE)):
            for stage in self._stages:
                stage.awaited = set(texts)
            results = await asyncio.gather(*(self._process(*pair) for pair in texts.items()))
            self._position = max(self._position, *texts)
            self._passed = max(self._passed, self._position)
            for stage in self._stages:
                self._advance(stage, self._position)
            self._save([pair for pair in zip(texts.values(), results, strict=True) if pair[1]])
        if self._worker.outbox.refuses_pushes:
            await self.reader.flush()

    def may_postpone(self, number: int) -> bool:
        """Only if it has passed before, and leaving it out changes nothing that is kept.

        Otherwise a filter would let its heir pass too, or a count would give a number twice.
        """
        traits = [stage.traits for stage in self._stages]
        has_feed = "feed" in self._worker.snapshot.journals
        is_kept = any(each.stores or (has_feed and each.reason and each.alters) for each in traits)
        return number <= self._passed and not is_kept

    def take_back(self, items: list[str]) -> None:
        """They have begun afresh, without those items."""

    async def close(self, reason: str) -> None:
        await asyncio.gather(*(stage.manager.close_spider_async() for stage in self._stages[::-1]))
        await self._send(signals.spider_closed, spider=self._spider, reason=reason)
        for stage in self._stages:
            if stage.traits.stores:
                self._has_stored(stage, self._position)
        self._save([])
        if self._collectors:
            self._collectors.close()
        self._stages = []

    def abandon(self) -> None:
        self._stages, self._failed = [], {}
        gc.collect()  # Ends their transactions, which would lock out their successors.

    def _build(self) -> list[tuple[Any, Any]]:
        """Build them, and keep their handlers of opening and closing for `_send`."""
        connections, self._signals = self._crawler.signals, SignalManager(object())
        connect = connections.connect

        def connect_here(receiver: Any, signal: Any, **kwargs: Any) -> None:
            (self._signals.connect if signal in _LIFE_CYCLE else connect)(
                receiver, signal, **kwargs
            )

        vars(connections)["connect"] = connect_here
        try:
            return list(build_pipelines(list(self._classes), self._crawler))
        finally:
            del vars(connections)["connect"]

    async def _send(self, signal: object, **arguments: Any) -> None:
        for _, result in await self._signals.send_catch_log_async(signal, **arguments):
            if isinstance(
                error := result.value if isinstance(result, Failure) else result, Exception
            ):
                raise error

    @property
    def _needed_from(self) -> int:
        """How many of the journal's first items no successor would need."""
        needs = [stage.cursor if stage.traits.stores else 0 for stage in self._stages]
        return 0 if self._collectors else min([self._passed, *needs])

    async def _process(self, number: int, text: str) -> str:
        """Pass one item through. Gives it as the feeds are to get it, unless they have it."""
        url, item = codec.loads(text, self._spider)
        response = Response(url, request=Request(url)) if url else None
        results = []

        async def step(item: Any) -> Any:
            try:
                for stage in self._stages:
                    item = await self._enter(stage, number, text, item)
                    stage.awaited.discard(number)
            finally:
                for stage in self._stages:
                    stage.awaited.discard(number)
            if self._worker.snapshot.journals.get("feed") is not None and number > self._passed:
                results.append(codec.dumps(item, for_export=True))
            if self._collectors:
                await self._collectors.give(item, response)
            return item

        if number > self._passed:
            journaled_step.set(step)
            await internals.process_item(self._crawler, item, response)
        else:  # It was logged and counted before.
            try:
                await step(item)
            except DropItem:
                pass
            except Exception as error:
                logger.exception("Error replaying an item of %s", url)
                self._worker.report(Problem("item_error", url, describe(error), fault=True))
        return results[0] if results else ""

    async def _enter(self, stage: _Stage, number: int, text: str, item: Any) -> Any:
        if number <= stage.cursor and not self._must_repeat(stage, number):
            return item
        stage.reached = max(stage.reached, number)
        stored = self._stored if stage.traits.stores else None
        digest = stored.digest(stage.name, item) if stored else None
        if stored and stored.take(digest):
            return item
        if stage.traits.buffers and stage.traits.stores:
            stage.batch[number] = text
        try:
            item = await with_its_threads(stage.manager.process_item_async(item))
        except DropItem:
            raise
        except Exception:
            self._failed |= stage.batch | {number: text}
            stage.digests = []
            raise
        if stored and digest:
            is_used = stage is not self._stages[-1] or "feed" in self._worker.snapshot.journals
            is_used |= bool(self._collectors)
            stage.digests += stored.unless_altered(
                digest, stage.name, item, is_used and stage.traits.alters
            )
        if stage.reached == number == min(stage.awaited):
            self._advance(stage, number)
        return item

    def _must_repeat(self, stage: _Stage, number: int) -> bool:
        """Whether a later pipeline or a feed needs what `stage` makes of an item it has stored."""
        later = self._stages[self._stages.index(stage) + 1 :]
        is_needed = number > self._passed or any(number > each.cursor for each in later)
        return stage.traits.alters and (is_needed or bool(self._collectors))

    def _advance(self, stage: _Stage, number: int) -> None:
        if stage.traits.stores and stage.holds_nothing():
            self._has_stored(stage, number)

    def _has_stored(self, stage: _Stage, number: int) -> None:
        if self._stored:
            self._stored.add(stage.digests)
        stage.cursor, stage.batch, stage.digests = max(stage.cursor, number), {}, []

    def _save(self, results: list[tuple[str, str]]) -> None:
        """`results` has items of the journal, each with what the feeds are to get for it."""
        cursors = {stage.name: stage.cursor for stage in self._stages} | {_PASSED: self._passed}
        failed, self._failed = self._failed, {}
        items, run = Items.of("feed", [result for _, result in results]), self._worker.snapshot
        self._has_failures |= bool(run.failed)
        sources = [digest_of(text) for text, _ in results] if self._has_failures else []
        self._worker.outbox.send(
            SaveProgress(self._owner, cursors, self._needed_from, items, failed, sources)
        )
        if any(stage.traits.stores for stage in self._stages):
            self._worker.outbox.due.set()


def _attributes(pipeline: Any) -> Iterator[tuple[str, Any]]:
    """Those of its module, its class and itself, and those of the objects that it holds."""
    own = dict(getattr(pipeline, "__dict__", {}))
    yield from vars(sys.modules[type(pipeline).__module__]).items()
    for cls in type(pipeline).__mro__[:-1]:
        yield from vars(cls).items()
    yield from own.items()
    for value in own.values():
        if type(value).__module__.partition(".")[0] == type(pipeline).__module__.partition(".")[0]:
            yield from getattr(value, "__dict__", {}).items()


def _has_content(value: Any) -> bool:
    """Whether a buffer has items. A dict may keep an empty list for each table."""
    if isinstance(value, dict):
        return any(not isinstance(part, list | set) or part for part in value.values())
    return isinstance(value, list | set | deque) and bool(value)


def _is_in_transaction(value: Any) -> bool:
    if type(value).__module__ == "sqlalchemy.orm.session" and hasattr(value, "in_transaction"):
        return bool(value.in_transaction())
    return isinstance(value, sqlite3.Connection) and value.in_transaction


def _flush(value: Any) -> bool:
    """Flush `value` if it is an ordinary file that is open for writing."""
    file: Any = value.stream if isinstance(value, codecs.StreamReaderWriter) else value
    raw = file.buffer if isinstance(file, io.TextIOWrapper) else file
    if not isinstance(raw, io.BufferedWriter | io.BufferedRandom | io.FileIO) or raw.closed:
        return False
    file.flush()
    return True
