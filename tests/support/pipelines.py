"""Pipelines of the kinds that projects have. Each writes into the working directory."""

import asyncio
import codecs
import csv
import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.exceptions import DropItem
from scrapy.exporters import JsonItemExporter
from twisted.enterprise import adbapi

SEEN = set()


def rows(folder, table):
    """The paths in a table's database."""
    if not (path := folder / f"{table}.db").exists():
        return []
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS items (path, pid)")
        return [path for (path,) in db.execute("SELECT path FROM items")]


def connect(table):
    db = sqlite3.connect(f"{table}.db", timeout=60)
    db.execute("PRAGMA synchronous = OFF")
    db.execute("CREATE TABLE IF NOT EXISTS items (path, pid)")
    return db


class Cleans:
    names = {"/0": "home"}

    def process_item(self, item):
        item["name"] = self.names.get(item["path"], "")
        return item


class ReadsAFile:
    def open_spider(self):
        with open("words.txt") as file:  # noqa: PTH123
            self.words = file.read().split()

    def process_item(self, item):
        print(item["path"] in self.words)
        return item


class WritesLines:
    def open_spider(self):
        self.file = Path("lines.jsonl").open("w")  # noqa: SIM115

    def close_spider(self):
        self.file.close()

    def process_item(self, item):
        self.file.write(json.dumps(ItemAdapter(item).asdict()) + "\n")
        return item


class OpensAsItIsBuilt:
    def __init__(self):
        self.file = Path("built.json").open("wb")  # noqa: SIM115
        self.exporter = JsonItemExporter(self.file)

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        crawler.signals.connect(pipeline.spider_opened, signals.spider_opened)
        crawler.signals.connect(pipeline.spider_closed, signals.spider_closed)
        return pipeline

    def spider_opened(self, spider):
        self.exporter.start_exporting()

    def spider_closed(self, spider, reason):
        self.exporter.finish_exporting()
        self.file.close()

    def process_item(self, item):
        self.exporter.export_item(item)
        return item


class AppendsAndNeverCloses:
    def __init__(self):
        self.file = codecs.open("appended.csv", "a", "utf-8")  # noqa: SIM115
        self.writer = csv.writer(self.file)

    def process_item(self, item):
        self.writer.writerow([item["path"]])
        return item


class DumpsAtClose:
    def __init__(self):
        self.items = []

    def process_item(self, item):
        self.items.append(dict(item))
        return item

    def close_spider(self):
        Path("dumped.json").write_text(json.dumps(self.items))


class DropsRepeats:
    def __init__(self):
        self.seen = set()

    def process_item(self, item):
        if item["path"] in self.seen:
            raise DropItem(item["path"])
        self.seen.add(item["path"])
        return item


class DropsRepeatsByAGlobal:
    def process_item(self, item):
        if item["path"] in SEEN:
            raise DropItem(item["path"])
        SEEN.add(item["path"])
        return item


class Numbers:
    count = 0

    def process_item(self, item):
        self.count += 1
        item["number"] = self.count
        return item


class CommitsEach:
    def open_spider(self):
        self.options = {"table": "each"}
        self.db = connect(self.options["table"])

    def process_item(self, item):
        self.db.execute("INSERT INTO items VALUES (?, ?)", [item["path"], os.getpid()])
        self.db.commit()
        return item

    def close_spider(self):
        self.db.commit()
        self.db.close()


class CommitsEachAndCounts(CommitsEach):
    count = 0

    def process_item(self, item):
        self.count += 1
        return super().process_item(item)


class EmptiesItsTable(CommitsEach):
    def open_spider(self):
        self.db = connect("emptied")
        self.db.execute("DELETE FROM items")
        self.db.commit()


class CommitsAtClose:
    def open_spider(self):
        self.db = connect("at_close")

    def process_item(self, item):
        self.db.execute("INSERT INTO items VALUES (?, 0)", [item["path"]])
        return item

    def close_spider(self):
        self.db.commit()
        self.db.close()


class Batches:
    """The write number `FAILING_WRITE` raises."""

    size = 7

    def __init__(self, failing):
        self.db, self.batch, self.writes, self.failing = connect("batches"), [], 0, failing

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings.getint("FAILING_WRITE"))

    def process_item(self, item):
        self.batch.append([item["path"]])
        if len(self.batch) >= self.size:
            self.write()
        return item

    def write(self):
        batch, self.batch = self.batch, []
        self.writes += 1
        if self.writes == self.failing:
            raise RuntimeError("the database is away")
        self.db.executemany("INSERT INTO items VALUES (?, 0)", batch)
        self.db.commit()

    def close_spider(self):
        self.write()


class _Table:
    def __init__(self):
        self.db, self.pending = connect("helper"), {}

    def put(self, path):
        self.pending[path] = 0
        if len(self.pending) > 5:
            self.send()

    def send(self):
        self.db.executemany("INSERT INTO items VALUES (?, ?)", self.pending.items())
        self.db.commit()
        self.pending.clear()


class BatchesInAHelper:
    def open_spider(self):
        self.table = _Table()

    def process_item(self, item):
        self.table.put(item["path"])
        return item

    def close_spider(self):
        self.table.send()


class SendsThroughALibrary:
    def process_item(self, item):
        self.producer.send("items", item)
        return item

    def close_spider(self):
        self.producer.close()


class CommitsOnASignal:
    def __init__(self, crawler):
        self.db = connect("signal")
        crawler.signals.connect(self.finish, signals.spider_closed)

    def process_item(self, item):
        self.db.execute("INSERT INTO items VALUES (?, 0)", [item["path"]])
        return item

    def finish(self):
        self.db.commit()


class ReadsDisclosures(CommitsEach):
    def disclosure_date(self, item):
        return item["path"].split("-")


class CommitsEachAndReports(CommitsEach):
    def close_spider(self):
        super().close_spider()
        print("closed at", os.times().elapsed)


class CommitsEveryTenth(CommitsAtClose):
    count = 0

    def process_item(self, item):
        self.count += 1
        if not self.count % 10:
            self.db.commit()
        return super().process_item(item)


class CommitsByTheRowsNumber(CommitsAtClose):
    def open_spider(self):
        self.db = connect("numbered")

    def process_item(self, item):
        cursor = self.db.execute("INSERT INTO items VALUES (?, 0)", [item["path"]])
        if cursor.lastrowid % 10 == 0:
            self.db.commit()
        return item


class _Session:
    """A stand-in for SQLAlchemy's."""

    __module__ = "sqlalchemy.orm.session"

    def __init__(self):
        self.new = []

    def add(self, path):
        self.new.append([path])

    def in_transaction(self):
        return bool(self.new)

    def commit(self):
        with closing(connect("session")) as db, db:
            db.executemany("INSERT INTO items VALUES (?, 0)", self.new)
        self.new = []


class CommitsASessionNowAndThen:
    def open_spider(self):
        self.session = _Session()

    def process_item(self, item):
        self.session.add(item["path"])
        if len(self.session.new) >= 10:
            self.session.commit()
        return item

    def close_spider(self):
        self.session.commit()


class OnlyLogsAsItCloses(Cleans):
    def close_spider(self):
        print("closed")


class LeavesItToAdbapi:
    """Its database is slower than the crawl."""

    def open_spider(self):
        connect("pool").close()
        self.pool = adbapi.ConnectionPool(
            "sqlite3", "pool.db", check_same_thread=False, cp_min=1, cp_max=1
        )

    def process_item(self, item):
        self.pool.runInteraction(self.store, item["path"]).addErrback(print)
        return item

    def store(self, cursor, path):
        time.sleep(0.05)
        cursor.execute("INSERT INTO items VALUES (?, 0)", [path])


class AwaitsAThread(CommitsEach):
    async def process_item(self, item):
        return await asyncio.get_running_loop().run_in_executor(None, super().process_item, item)


class LeavesItToATask:
    async def process_item(self, item):
        self.last = asyncio.create_task(self.collection.insert_one(item))
        return item


class LeavesItToAnExecutor:
    def process_item(self, item):
        self.executor.submit(self.collection.insert_one, item)
        return item


class SendsAndNeverCloses:
    def process_item(self, item):
        self.producer.send("items", item)
        return item


class WritesToTheSpidersFile:
    def process_item(self, item, spider):
        spider.file.write(json.dumps(item))
        return item


class Collects:
    """An extension, as is the next."""

    @classmethod
    def from_crawler(cls, crawler):
        extension = cls()
        extension.stats = crawler.stats
        crawler.signals.connect(extension.opened, signals.spider_opened)
        crawler.signals.connect(extension.scraped, signals.item_scraped)
        crawler.signals.connect(extension.closed, signals.spider_closed)
        return extension

    def opened(self):
        self.items = []

    def scraped(self, item):
        self.items.append(item)

    def closed(self):
        Path(self.stats.get_value("finish_reason") + ".json").write_text(json.dumps(self.items))


class CollectsInAFile(Collects):
    def opened(self):
        self.file = Path("urls.txt").open("w")  # noqa: SIM115

    def scraped(self, response):
        self.file.write(response.url + "\n")

    def closed(self):
        self.file.close()
