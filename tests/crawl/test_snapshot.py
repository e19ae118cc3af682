"""Changes to a spider's data are noticed wherever it is kept, and can be undone."""

import itertools
import logging
import queue
import re
import sqlite3
import sys
from collections import Counter, UserList, deque
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from xml.etree import ElementTree

import openpyxl
import pytest
import scrapy
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scrapy.loader import ItemLoader

from scrapy_nhsa.engine.state.snapshot import Snapshot, packages_of

TABLE, PAGE = {}, 0


class Helper:
    instances = 0

    def __init__(self):
        self.rows = [{"page": 1}]

    def add(self, row):
        self.rows.append(row)


@dataclass(slots=True)
class Slotted:
    page: int = 1


class Product(scrapy.Item):
    name = scrapy.Field()


def counter():
    count = 0

    def step():
        nonlocal count
        count += 1

    return step


def remember(key, seen=set()):  # noqa: B006
    seen.add(key)


class Shop(scrapy.Spider):
    name = "shop"
    shared = []

    def __init__(self):
        self.page, self.helper, self.slotted, self.step = 1, Helper(), Slotted(), counter()
        self.item, self.loader, self.space = Product(), ItemLoader(Product()), SimpleNamespace()
        self.counts, self.backlog, self.jobs = Counter(), deque([1]), queue.Queue()
        self.numbers, self.urls, self.ids = itertools.count(), iter(["ab"]), (n for n in "ab")
        self.agents, self.database = itertools.cycle("ab"), sqlite3.connect(":memory:")
        self.give, self.report = [].append, Helper().add

    @cached_property
    def pattern(self):
        return re.compile("a")

    def turn_page(self):
        global PAGE
        PAGE += 1

    def fill_table(self):
        TABLE["a"] = 1

    def call_function(self):
        remember("a")


def snapshot_of(spider):
    return Snapshot({"self": spider}, packages_of(spider))


CHANGES = {
    "self.page": lambda spider: setattr(spider, "page", 2),
    "self.token": lambda spider: setattr(spider, "token", "secret"),
    "self.helper.rows": lambda spider: spider.helper.rows[0].update(page=2),
    "self.slotted.page": lambda spider: setattr(spider.slotted, "page", 2),
    "self.item": lambda spider: spider.item.update(name="a"),
    "self.loader._local_values": lambda spider: spider.loader.add_value("name", "a"),
    "self.space.token": lambda spider: setattr(spider.space, "token", 1),
    "self.counts": lambda spider: spider.counts.update("a"),
    "self.backlog": lambda spider: spider.backlog.pop(),
    "self.jobs.unfinished_tasks": lambda spider: spider.jobs.put(1),
    "self.give": lambda spider: spider.give(1),
    "self.report.rows": lambda spider: spider.report(1),
    "Shop.shared": lambda spider: spider.shared.append(1),
    "Helper.instances": lambda spider: setattr(Helper, "instances", 1),
    f"{__name__}.PAGE": Shop.turn_page,
    f"{__name__}.TABLE": Shop.fill_table,
    "the defaults of remember": Shop.call_function,
    "count": lambda spider: spider.step(),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_and_undone(name):
    spider = Shop()
    snapshot = snapshot_of(spider)

    CHANGES[name](spider)

    assert snapshot.quick_changes()[0] == name
    assert snapshot.restore() == []
    assert snapshot.changes() == []


@pytest.mark.parametrize("name", ["numbers", "urls", "ids", "file"])
def test_an_iterator_or_a_file_that_has_moved_cannot_be_set_back(name, tmp_path):
    spider = Shop()
    with (tmp_path / "rows.csv").open("w") as spider.file:
        snapshot = snapshot_of(spider)

        spider.file.write("a") if name == "file" else next(getattr(spider, name))

        assert snapshot.quick_changes() == snapshot.restore() == [f"self.{name}"]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (UserList, lambda rows: rows.append(1)),
        (lambda: bytearray(3), lambda bits: bits.__setitem__(1, 1)),
        (queue.SimpleQueue, lambda jobs: jobs.put(1)),
        (openpyxl.Workbook, lambda book: book.active.append([1])),
        (lambda: openpyxl.Workbook().active, lambda sheet: sheet.append([1])),
        (lambda: ElementTree.Element("a"), lambda root: ElementTree.SubElement(root, "b")),
    ],
)
def test_a_change_inside_a_librarys_collection_is_seen(make, change):
    snapshot = Snapshot({"data": [data := make()]}, frozenset())
    assert snapshot.quick_changes() == []

    change(data)

    assert snapshot.quick_changes()[0].startswith("data")


@pytest.mark.parametrize("is_in_memory", [True, False])
def test_rows_are_state_until_they_are_committed_to_a_file(tmp_path, is_in_memory):
    with closing(sqlite3.connect(":memory:" if is_in_memory else tmp_path / "rows")) as database:
        database.execute("create table rows (a)")
        snapshot = Snapshot({"cursor": database.cursor()}, frozenset())

        database.execute("insert into rows values (1)")
        assert snapshot.quick_changes() == ["cursor"]
        database.commit()
        assert bool(snapshot.quick_changes()) == is_in_memory


def test_what_a_spider_without_state_does_is_no_change(monkeypatch):
    spider = Shop()
    spider.log_to = logging.getLogger("shop")
    snapshot = snapshot_of(spider)

    assert spider.pattern and next(spider.agents) and spider.database.execute("select 1")
    spider.log_to.debug("a")
    spider.page = 1
    monkeypatch.setattr(sys.modules[__name__], "__warningregistry__", {}, raising=False)

    assert snapshot.quick_changes() == snapshot.changes() == []


def test_a_large_table_is_compared_by_its_size_after_each_page_and_else_in_full():
    spider = Shop()
    spider.table = dict.fromkeys(range(100_000))
    snapshot = snapshot_of(spider)

    spider.table[99_999] = "changed"
    assert (snapshot.is_small, snapshot.quick_changes()) == (False, [])
    assert snapshot.changes() == ["self.table"]

    spider.table["added"] = 1
    assert snapshot.quick_changes() == ["self.table"]


NESTED = st.recursive(
    st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(), inner, max_size=3),
)


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(NESTED, max_size=3), st.randoms(use_true_random=False))
def test_a_change_at_any_depth_is_undone(data, chance):
    before, snapshot, containers = repr(data), Snapshot({"data": data}, frozenset()), [data]
    for each in containers:
        parts = each.values() if isinstance(each, dict) else each
        containers += [part for part in parts if isinstance(part, dict | list)]

    chosen = chance.choice(containers)
    chosen.update(new=1) if isinstance(chosen, dict) else chosen.insert(0, "new")

    assert snapshot.quick_changes() == ["data"]
    assert (snapshot.restore(), repr(data)) == ([], before)
