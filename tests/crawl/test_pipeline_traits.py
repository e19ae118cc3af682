"""Which pipelines run on every worker, and which are given their items again after a death."""

from functools import partial

import openpyxl
import pytest
from scrapy.pipelines.files import FilesPipeline

from scrapy_nhsa.archive.pipeline import ArchivePipeline
from scrapy_nhsa.engine.items.traits import collects, gathered_by, traits_of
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
