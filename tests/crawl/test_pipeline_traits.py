"""Which pipelines run on every worker, and which are given their items again after a death."""

import asyncio
import logging
from functools import partial

import openpyxl
import pytest
from scrapy.pipelines.files import FilesPipeline
from twisted.internet.task import LoopingCall

from scrapy_nhsa.archive.pipeline import ArchivePipeline
from scrapy_nhsa.engine.items.traits import collects, gathered_by, stores_as_it_closes, traits_of
from scrapy_nhsa.pipelines import RedisPipeline
from tests.support import pipelines as kinds
from tests.support import tree_spider


class NamesItsFiles(FilesPipeline):
    def file_path(self, request, response=None, info=None, *, item=None):
        return item["name"]


class SavesItsWorkbookEachTime:
    def __init__(self):
        self.book = openpyxl.Workbook()

    def process_item(self, item):
        self.book.active.cell(self.book.active.max_row + 1, 1, item["path"])
        self.book.save("items.xlsx")


class CleansInSteps:
    def process_item(self, item, spider):
        with self.lock:
            self.trim(item)
        self.schema.validate(item)
        item["tags"].sort(key=str.lower if item else None)
        item["city"] = self.geocoder.lookup(item.pop("address"))
        logging.getLogger(__name__).info("%s", item.get("path") or spider.name)
        return item

    def trim(self, item):
        item["path"] = self.pattern.sub("", item["path"])


class CallsAnUnknownClient:
    def process_item(self, item):
        self.enqueue(item)
        return item

    def enqueue(self, item):
        client = self.client
        client.enqueue(dict(item) if item else None, topic=self.topic.lower())


class CommitsAndSends(kinds.CommitsEach):
    def process_item(self, item):
        self.producer.send("items", item)
        return super().process_item(item)


class CommitsAndTidies:
    def process_item(self, item):
        self.database.ping()
        self.database.items.insert_one(item)
        self.database.reindex()
        return item

    def close_spider(self):
        self.database.close()
        self.tracker.close()


class CommitsAndTracks(CommitsAndTidies):
    def process_item(self, item):
        self.tracker.track(item)
        return super().process_item(item)


class AwaitsOneWriteOfTwo:
    async def process_item(self, item):
        await self.collection.insert_one(item)
        self.producer.send("items", item)


class GathersItsTasks:
    async def process_item(self, item):
        await asyncio.gather(asyncio.create_task(self.collection.insert_one(item)))


class GathersSomethingElse:
    async def process_item(self, item):
        item["cities"] = await asyncio.gather(*map(self.lookup, item["places"]))
        asyncio.create_task(self.collection.insert_one(item))  # noqa: RUF006


class FlushesOnATimer:
    def open_spider(self):
        self.batch = []
        LoopingCall(self.write).start(5)

    def process_item(self, item):
        self.batch.append(item)

    def write(self):
        batch, self.batch = self.batch, []
        self.pool.runInteraction(lambda cursor: cursor.executemany(self.sql, batch))

    def close_spider(self):
        self.write()


@pytest.mark.parametrize(
    "cls",
    [
        kinds.Cleans,
        kinds.ReadsAFile,
        kinds.CommitsEach,
        kinds.CommitsEachAndReports,
        kinds.OnlyLogsAsItCloses,
        kinds.ReadsDisclosures,
        kinds.LeavesItToAdbapi,
        kinds.AwaitsAThread,
        tree_spider.Pipeline,
        NamesItsFiles,
        CleansInSteps,
        CommitsAndTidies,
        GathersItsTasks,
        RedisPipeline,
        ArchivePipeline,
    ],
)
def test_a_pipeline_that_holds_nothing_runs_on_every_worker(cls):
    assert traits_of(cls).reason is None


@pytest.mark.parametrize(
    ("cls", "reason", "is_replayed"),
    [
        (kinds.WritesLines, "writes a file afresh", True),
        (kinds.OpensAsItIsBuilt, "writes a file afresh", True),
        (kinds.DumpsAtClose, "only as it closes", True),
        (kinds.DropsRepeats, "changes `seen`", True),
        (kinds.DropsRepeatsByAGlobal, "changes `SEEN`", True),
        (kinds.Numbers, "changes `count`", True),
        (kinds.EmptiesItsTable, "erases its store", True),
        (kinds.SendsThroughALibrary, "may write only as it closes", True),
        (kinds.SendsAndNeverCloses, "in a buffer with `send`", True),
        (kinds.WritesToTheSpidersFile, "in a buffer with `write`", True),
        (kinds.LeavesItToATask, "starts with `create_task`", True),
        (kinds.LeavesItToAnExecutor, "starts with `submit`", True),
        (SavesItsWorkbookEachTime, "writes a file afresh", True),
        (CallsAnUnknownClient, "calls `enqueue`", True),
        (CommitsAndTracks, "calls `track`", True),
        (CommitsAndSends, "in a buffer with `send`", True),
        (AwaitsOneWriteOfTwo, "in a buffer with `send`", True),
        (GathersSomethingElse, "starts with `create_task`", True),
        (FlushesOnATimer, "in the background with `LoopingCall`", True),
        (kinds.AppendsAndNeverCloses, "keeps a file open", False),
        (kinds.CommitsEachAndCounts, "changes `count`", False),
        (kinds.CommitsAtClose, "uses `commit` only as it closes", False),
        (kinds.CommitsOnASignal, "uses `commit` only as it closes", False),
        (kinds.Batches, "changes `batch`", False),
        (kinds.BatchesInAHelper, "changes `table`", False),
    ],
)
def test_any_other_runs_on_one(cls, reason, is_replayed):
    traits = traits_of(cls)

    assert reason in traits.reason and traits.stores != is_replayed


def test_a_count_delays_the_writes_only_if_it_is_tested():
    assert traits_of(kinds.CommitsEveryTenth).delays
    assert not traits_of(kinds.CommitsEachAndCounts).delays


def test_writes_through_overrules_what_was_found():
    assert not traits_of(type("P", (kinds.Batches,), {"writes_through": True})).reason
    assert traits_of(type("P", (kinds.CommitsEach,), {"writes_through": False})).reason


def test_an_extension_is_fed_from_the_journal_only_if_it_holds_items_and_can_be():
    class Counts:
        def scraped(self, item):
            self.count += 1

    class ReadsMeta:
        def scraped(self, item, response):
            self.items.append((item, response.meta["depth"]))

    assert collects(kinds.Collects().scraped) and collects(kinds.CollectsInAFile().scraped)
    assert not collects(Counts().scraped) and not collects(ReadsMeta().scraped)
    assert not collects(type("E", (kinds.Collects,), {"writes_through": True})().scraped)


def test_a_function_gathers_items_unless_it_only_shows_or_stores_them(tmp_path):
    results, by_path = [], {}

    def indexes(item):
        by_path[item["path"]] = item

    def adds(item):
        nonlocal results
        results += [item]

    def stores(item):
        with (tmp_path / "items").open("a") as file:
            file.write(item["path"])

    appends = partial(lambda into, item: into.append(item), results)
    assert all(map(gathered_by, [lambda item: results.append(item), appends, indexes, adds]))
    assert not any(map(gathered_by, [lambda item: print(item["path"]), stores]))


def test_a_spider_that_commits_only_as_it_closes_holds_its_rows():
    class AtTheEnd(tree_spider.TreeSpider):
        def closed(self, reason):
            self.database.commit()

    class OnEachPage(AtTheEnd):
        def on_page(self, path):
            self.database.commit()

    spiders = [AtTheEnd, OnEachPage, tree_spider.TreeSpider]
    assert list(map(stores_as_it_closes, spiders)) == ["commit", None, None]


def test_a_progress_bar_holds_no_items():
    class Progress:
        def scraped(self, item):
            self.bar.update(1)
            self.bar.set_description(item["path"])

    bar = Progress()

    assert not (
        collects(bar.scraped) or gathered_by(bar.scraped) or gathered_by(lambda: bar.update())
    )
    assert gathered_by(lambda item: bar.update(page=1, **item))
