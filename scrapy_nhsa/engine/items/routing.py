"""Decides where a crawler's items go: through which pipelines at once, and into which journal."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter
from scrapy.http import Response
from scrapy.pipelines import ItemPipelineManager
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec import items as codec
from scrapy_nhsa.engine.codec.classes import CodecError
from scrapy_nhsa.engine.held.lease import parent_is_revoked, parent_lease
from scrapy_nhsa.engine.items.collectors import Collectors, Gatherers
from scrapy_nhsa.engine.items.feeds import DirectFeeds, JournalFeeds
from scrapy_nhsa.engine.items.pipelines import JournaledPipelines, build_pipelines, journaled_step
from scrapy_nhsa.engine.items.threads import with_its_threads
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.state.stored import StoredItems
from scrapy_nhsa.engine.traits.pipelines import Traits, traits_of
from scrapy_nhsa.engine.traits.script import keeps_for_script
from scrapy_nhsa.engine.worker.joining import is_endless
from scrapy_nhsa.engine.worker.watcher import StateWatcher
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import AddItems, Items, JournalName, Problem

logger = logging.getLogger(__name__)


class _Journaled(BaseException):
    """The item is in the journal. It passes Scrapy's handlers, which would count it as scraped."""


class ItemProcessor:
    """The `ITEM_PROCESSOR`: Scrapy's own, but only for the pipelines that run on every worker."""

    def __init__(self, crawler: Crawler, direct: list[Any], journaled: dict[Any, Traits]) -> None:
        self.journaled = journaled
        pipelines = [pipeline for _, pipeline in build_pipelines(direct, crawler)]
        self._direct = ItemPipelineManager(*pipelines, crawler=crawler)
        self._stored: StoredItems | None = None
        self._rest: JournaledPipelines | None = None
        traits = [traits_of(type(each), crawler.spider) for each in pipelines]
        self._steps = [
            (global_object_name(type(each)), its, ItemPipelineManager(each, crawler=crawler))
            for each, its in zip(pipelines, traits, strict=True)
            if any(each.stores for each in traits)
        ]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        assert crawler.spider
        listed = crawler.settings.get_component_priority_dict_with_base("ITEM_PIPELINES")
        classes = [load_object(name) for name in build_component_list(listed)]
        logger.info("Enabled item pipelines: %s", list(map(global_object_name, classes)))
        first = 0
        with suppress(SettingError):  # Joining names the mistake, without a traceback.
            first = len(classes) if is_endless(crawler.spider) else 0
        if RunSpec.of(crawler.spider).manual_outcomes:  # Our own pipelines decide those outcomes.
            first = max([first, *(n + 1 for n, each in enumerate(classes) if _is_ours(each))])
        traits = {each: traits_of(each, crawler.spider) for each in classes[first:]}
        first = next((classes.index(each) for each in traits if traits[each].reason), len(classes))
        return cls(crawler, classes[:first], {each: traits[each] for each in classes[first:]})

    def join(self, stored: StoredItems | None, rest: JournaledPipelines | None) -> None:
        """Take the parts that need a run, as Scrapy builds this before there is one."""
        self._stored, self._rest = stored, rest

    @property
    def middlewares(self) -> tuple[Any, ...]:
        """The pipelines of this worker, for `Crawler.get_item_pipeline`."""
        return (*self._direct.middlewares, *(self._rest.instances if self._rest else ()))

    async def open_spider_async(self) -> None:
        await self._direct.open_spider_async()
        if self._rest:
            await self._rest.reader.start()

    async def process_item_async(self, item: Any) -> Any:
        if step := journaled_step.get():
            journaled_step.set(None)  # Or the tasks that a pipeline starts would inherit it.
            return await step(item)
        if self._steps and self._stored:
            item = await self._store_once(item, self._stored)
        else:
            item = await with_its_threads(self._direct.process_item_async(item))
        if self.journaled or self._rest:
            raise _Journaled(item)
        return item

    async def close_spider_async(self) -> None:
        await self._direct.close_spider_async()

    async def _store_once(self, item: Any, stored: StoredItems) -> Any:
        """Pass by each pipeline that stored the item before the run started over."""
        for name, traits, manager in self._steps:
            if stored.take(digest := stored.digest(name, item) if traits.stores else None):
                continue
            item = await with_its_threads(manager.process_item_async(item))
            if digest:
                is_used = bool(stored.run().journals) or manager is not self._steps[-1][2]
                stored.add(stored.unless_altered(digest, name, item, is_used and traits.alters))
        return item


class ItemRouter:
    """Puts each item on the lease of its page, so that both reach Redis together or not at all."""

    def __init__(self, crawler: Crawler, *, is_supervised: bool) -> None:
        assert crawler.spider
        self._is_supervised = is_supervised
        self._crawler, self._is_endless = crawler, is_endless(crawler.spider)
        self._exporter = crawler.get_extension(FeedExporter)
        processor = internals.item_processor(crawler)
        self._processor = processor if isinstance(processor, ItemProcessor) else None
        self._journaled = self._processor.journaled if self._processor else {}
        collectors, self.gatherers = Collectors(crawler), Gatherers(crawler)
        self._collectors = collectors if self._processor and collectors.extensions else None
        self._holders = [
            *self._journaled,
            *map(type, collectors.extensions if self._processor else ()),
        ]
        self._feeds: JournalFeeds | DirectFeeds | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def journals(self) -> list[JournalName]:
        """The journals that this worker needs its run to keep."""
        needs: dict[JournalName, object] = {"feed": self._exporter, "pipeline": self._holders}
        return [name for name, need in needs.items() if need and not self._is_endless]

    @property
    def serves_a_script(self) -> bool:
        """Whether items may be used after the crawl, in this process."""
        pipelines = (cls for cls in self._journaled if isinstance(cls, type))
        return any(map(keeps_for_script, pipelines)) or self.gatherers.are_of_a_script()

    def install(
        self, worker: Worker, watcher: StateWatcher | None, explain: Callable[[str, str], None]
    ) -> None:
        self._worker, crawler = worker, self._crawler
        if self._is_endless:
            self._feeds = DirectFeeds(worker, self._exporter) if self._exporter else None
            return
        stored, pipelines = watcher.stored if watcher else None, None
        if self._holders:
            pipelines = JournaledPipelines(worker, self._journaled, self._collectors, stored)
            worker.backlog = pipelines.reader.backlog
            internals.around_item(crawler, self._process_item)
            close = partial(self._close, pipelines, crawler.engine.close_spider_async)
            vars(crawler.engine)["close_spider_async"] = close
        else:
            crawler.signals.connect(self._item_scraped, signals.item_scraped)
        if self._processor:
            self._processor.join(stored, pipelines)
        if self._journaled:
            explain("pipelines", _why_journaled(self._journaled))
        if self._collectors:
            self._collectors.install()
            explain("extensions", _why_collected(self._collectors.extensions))
        if self._exporter:
            self._feeds = JournalFeeds(
                worker, self._exporter, watcher, is_supervised=self._is_supervised
            )
            explain(
                "feeds",
                f"Items are kept in Redis until the run ends, so that one worker writes them all "
                f"to {self._feeds.title}, whichever dies.",
            )

    async def close_feeds(self, reason: str) -> None:
        """Call it once the pipelines have closed."""
        if isinstance(self._feeds, JournalFeeds):
            self._worker.wind_up()
            await self._feeds.reader.finish(reason)

    async def _close(
        self,
        pipelines: JournaledPipelines,
        close: Callable[..., Awaitable[None]],
        reason: str = "cancelled",
    ) -> None:
        """Finish the journaled pipelines before the engine closes, as they may download files."""

        async def close_all() -> None:
            self._worker.wind_up()
            while self._worker.held.leases:
                await asyncio.sleep(0.01)
                self._worker.wind_up()
            await pipelines.reader.finish(reason)
            await close(reason=reason)

        self._closing = self._closing or asyncio.create_task(close_all())
        await asyncio.shield(self._closing)

    async def _process_item(
        self, process: Callable[..., Awaitable[None]], item: Any, *, response: Any
    ) -> None:
        try:
            await process(item, response=response)
        except _Journaled as passed:
            url = response.url if isinstance(response, Response) else ""
            self._record("pipeline", [url, passed.args[0]])

    def _item_scraped(self, item: Any) -> None:
        if "feed" in self._worker.snapshot.journals:  # It may be another worker's feed.
            self._record("feed", item)

    def _record(self, journal: JournalName, value: Any) -> None:
        lease = parent_lease()
        try:
            text = codec.dumps(value, for_export=journal == "feed")
        except CodecError as error:
            message = f"An item cannot be kept in the journal: {error}."
            if journal == "pipeline":
                message += f" Remove it, or set {self._holders[0].__name__}.writes_through."
            logger.error(message)
            if lease and lease.delivery:
                lease.fail("item_error", message)
            else:
                self._worker.report(Problem("item_error", "", message, fault=True))
            return
        if lease:
            lease.add_item(journal, text)
        elif not parent_is_revoked():
            self._worker.outbox.send(AddItems(Items.of(journal, [text])))


def _is_ours(cls: Any) -> bool:
    return any(base.__module__.startswith("scrapy_nhsa.") for base in getattr(cls, "__mro__", ()))


def _why_collected(extensions: list[Any]) -> str:
    return " ".join(
        f"The extension {type(each).__name__} collects items, so one worker gives it all of them, "
        "kept in Redis, and closes it. To leave it to every worker, give it writes_through = True."
        for each in extensions
    )


def _why_journaled(pipelines: dict[Any, Traits]) -> str:
    (first, traits), *later = pipelines.items()
    others = f" So do those after it: {', '.join(c.__name__ for c, _ in later)}." if later else ""
    return (
        f"The pipeline {first.__name__} runs on one worker, fed from items kept in Redis, because "
        f"it {traits.reason}.{others} To run it on every worker, give it writes_through = True."
    )
