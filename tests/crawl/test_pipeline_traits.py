"""Which pipelines run on every worker, and which are given their items again after a death."""

import asyncio
import heapq
import importlib
import io
import json
import logging
import math
import queue
import re
import sqlite3
import sys
from contextlib import closing
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest import mock
from xmlrpc.client import ServerProxy

import openpyxl
import pytest
from itemadapter import ItemAdapter
from scrapy import Spider
from scrapy.exceptions import DropItem
from scrapy.pipelines.files import FilesPipeline
from twisted.internet.task import LoopingCall

from scrapy_nhsa.archive.pipeline import ArchivePipeline
from scrapy_nhsa.engine.traits.handlers import may_keep, reads_the_response, stores_as_it_closes
from scrapy_nhsa.engine.traits.pipelines import Traits, traits_of
from scrapy_nhsa.engine.traits.script import filled_for_script
from scrapy_nhsa.pipelines import RedisPipeline
from tests.support import pipelines as kinds
from tests.support import tree_spider


class NamesItsFiles(FilesPipeline):
    def file_path(self, request, response=None, info=None, *, item=None):
        return item["name"]


class PushesInItsOwnWay(RedisPipeline):
    def _process_item(self, item, spider):
        self.server.lpush(self.item_key(item, spider), self.serialize(item))


class SavesItsWorkbookEachTime:
    def __init__(self):
        self.book = openpyxl.Workbook()

    def process_item(self, item):
        self.book.active.cell(self.book.active.max_row + 1, 1, item["path"])
        self.book.save("items.xlsx")


class CleansInSteps:
    def open_spider(self):
        self.pattern, self.cities = re.compile(r"\s"), json.loads(self.settings["CITIES"])

    def process_item(self, item, spider):
        with self.lock:
            self.trim(item)
        item["tags"].sort(key=str.lower if item else None)
        item["city"] = self.cities.get(item.pop("address"))
        logging.getLogger(__name__).info("%s", item.get("path") or spider.name)
        return item

    def trim(self, item):
        item["path"] = self.pattern.sub("", item["path"])


class Computes:
    def process_item(self, item):
        adapter = ItemAdapter(item)
        if not any(tag.strip() for tag in adapter["tags"]):
            raise DropItem(json.dumps(adapter.asdict()))
        adapter["price"] = round(float(re.search(r"\d+", adapter["price"]).group()), 2)
        adapter["words"] = [word.lower() for word in adapter["title"].split()]
        adapter["seen"] = datetime.now(UTC).isoformat()
        return item


class ComputesWithAnyLibrary:
    def process_item(self, item):
        item["price"] = Decimal(item["price"]).quantize(self.step)
        item["hours"] = math.floor(timedelta(days=item["days"]).total_seconds() / self.rates["h"])
        return deepcopy(item)


class KeepsAFuture:
    def process_item(self, item):
        future = self.client.submit_row(item)
        future.when_failed(print)
        return item


class KeepsAReceipt:
    def process_item(self, item):
        item["receipt"] = self.clients["rows"].submit_row(item["path"])
        return item


class ChecksAReceipt:
    def process_item(self, item):
        if not self.hand_over(item):
            raise DropItem
        return item

    def hand_over(self, item):
        client = self.client
        return client.submit_row(dict(item))


class Wrapper:
    def __init__(self):
        self.client = ServerProxy("http://127.0.0.1:9")

    def submit_row(self, item):
        return self.client.submit_row(item)


class CallsItThroughAWrapper(KeepsAFuture):
    def open_spider(self):
        self.client = Wrapper()


class AwaitsOnlyTheBuffer:
    async def process_item(self, item):
        await self.ready.wait()
        item["delivery"] = self.producer.send("items", item)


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
        NamesItsFiles,
        PushesInItsOwnWay,
        CleansInSteps,
        Computes,
        ComputesWithAnyLibrary,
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
        (kinds.SendsThroughALibrary, "calls `send`", True),
        (kinds.SendsAndNeverCloses, "calls `send`", True),
        (kinds.WritesToTheSpidersFile, "calls `write`", True),
        (kinds.LeavesItToATask, "starts with `create_task`", True),
        (kinds.LeavesItToAnExecutor, "starts with `submit`", True),
        (SavesItsWorkbookEachTime, "calls `cell`", True),
        (CallsAnUnknownClient, "calls `enqueue`", True),
        (KeepsAFuture, "calls `submit_row`", True),
        (KeepsAReceipt, "calls `submit_row`", True),
        (ChecksAReceipt, "calls `submit_row`", True),
        (CallsItThroughAWrapper, "calls `submit_row`", True),
        (AwaitsOnlyTheBuffer, "calls `send`", True),
        (CommitsAndTracks, "calls `track`", True),
        (CommitsAndSends, "calls `send`", True),
        (AwaitsOneWriteOfTwo, "calls `send`", True),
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


LIBRARIES = """
    vendor aiofiles aiokafka aiomysql asyncpg boto3 dateparser elasticsearch httpx jsonschema motor
    MySQLdb psycopg pymongo pymysql redis requests sqlalchemy
"""


METHODS = {
    "tidy": """
    def tidy(self, text):
        return vendor.clean(text)
""",
    "run": """
    def run(self, row, commit=True):
        self.db.execute("INSERT", row)
        if commit:
            self.db.commit()
""",
    "end": """
    def end(self):
        self.db.commit()
""",
}


def pipeline(work, opening="pass", closing="pass"):
    """A project's pipeline. Its libraries are empty, and of `vendor` nothing is known."""
    methods = "".join(text for name, text in METHODS.items() if f"self.{name}(" in work)
    module = ModuleType("shop")
    vars(module).update({name: ModuleType(name) for name in LIBRARIES.split()})
    for name, library in {"Product": "django.db.models", "Row": "peewee", "Sink": "vendor"}.items():
        base = type("Base", (), {"__module__": library})
        vars(module)[name] = type(name, (base,), {"__module__": "shop"})
    source = f"""
import asyncio, hashlib, html, json, math, queue, re, sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itemadapter import ItemAdapter
from scrapy.utils.misc import load_object
from twisted.enterprise import adbapi
from twisted.internet.threads import deferToThread
from w3lib.html import replace_entities

shared = type("Client", (), {{"__module__": "vendor"}})()
sinks, database = {{"rows": shared}}, sqlite3.Connection.__new__(sqlite3.Connection)

class Table:
    def save(self, row):
        self.db.execute("INSERT INTO items VALUES (?)", row)
        self.db.commit()

table = Table()

@dataclass
class Context:
    rows: object

class Cursor:
    def __enter__(self):
        return connect().cursor()

def connect():
    return pymysql.connect(autocommit=True)

def put_row(cursor, row):
    row["path"] = row.get("path").strip()
    cursor.execute("INSERT", row)

class Pipeline:
    def open_spider(self):
        {opening}

    {"async " * ("await " in work)}def process_item(self, item, spider):
        {work}
        return item

    def hand_over(self, row):
        return {"vendor.track(row)" if "hand_over" in work else None}

{methods}
    def close_spider(self):
        {closing}
"""
    exec(source, vars(module))
    return module.Pipeline


COMMIT = "self.cursor.execute('INSERT', item); self.db.commit()"
CONNECT = "self.db = sqlite3.connect('items.db'); self.cursor = self.db.cursor()"


@pytest.mark.parametrize("closing", ["pass", "self.client.close()"])
@pytest.mark.parametrize(
    "work",
    [
        *(
            f"{use}self.client.{name}({given})"
            for name in ("save", "create", "index", "set", "upsert", "insert", "post", "request")
            for use in ("", "item['id'] = ")
            for given in ("item", "item['path']")
        ),
        "item['id'] = self.client.query_insert(item['path'])",
        "item['id'] = self.client.get_receipt(item['path'])",
        "item['id'] = self.client.Append(item)",
        "item['id'] = shared.query(dict(item))",
        "item['id'] = vendor.track(ItemAdapter(item).asdict())",
        "item['id'] = self.hand_over(item)",
        "item['id'] = [sink.track(item) for sink in self.sinks]",
        "self.client.check_in(item)",
        "self.client[item['path']] = item",
        "client = self.client; client.put(item)",
        "spider.files[item['city']].write(item['path'])",
        "json.dump(item, spider.file)",
        "print(item, file=spider.file)",
        "vendor.save(item)",
        "vendor.Row(item).save()",
        f"{COMMIT}; self.client.save(item)",
        f"{COMMIT}; self.client.put(item)",
        f"{COMMIT}; self.count += 1; self.client.track(item['path'])",
        f"{COMMIT}; vendor.track(item)",
        f"{COMMIT}; item['id'] = vendor.track(item['path'])",
        "item['id'] = vendor.parse({'path': item['path']})",
        "item['id'] = vendor.parse(json.dumps(item.copy()))",
        "item['id'] = self.tidy(item)",
        "vendor.parse(item['path'])",
        "await vendor.parse(item['path'])",
        "item = vendor.Checked(**item)",
        "vendor.track({name: value for name, value in item.items() if value})",
        "vendor.track([1, *item.values()][1:] if self.is_on else f'{item!r:9}')",
        "vendor.later(lambda: item)",
        "await asyncio.to_thread(vendor.track, item)",
        "return deferToThread(partial(shared.log, item))",
        "item['id'] = sinks['rows'].get(item)",
        "Product(**item).save(); Sink().save(item)",
        "Product(**item).save(); spider.sink.save(item)",
    ],
)
def test_no_name_makes_an_unknown_clients_call_safe(work, closing):
    traits = traits_of(pipeline(work, CONNECT, closing))

    assert traits.reason and not traits.stores


@pytest.mark.parametrize("use", ["", "await ", "item['id'] = ", "Product(**item).save(); "])
@pytest.mark.parametrize("name", ["get", "log", "info", "execute", "insert_one", "save", "send"])
def test_nor_does_awaiting_it_or_a_known_library_beside_it(use, name):
    work = f"{use}self.client.{name}(item['path'])"

    traits = traits_of(pipeline(work, "self.client = vendor.Client()"))

    assert f"calls `{name}`" in traits.reason and not traits.stores


@pytest.mark.parametrize(
    ("work", "opening"),
    [
        ("await self.out.send('items', item)", "self.out = aiokafka.AIOKafkaProducer()"),
        ("await self.out.put(item)", "self.out = asyncio.Queue()"),
        (f"{COMMIT}; self.out.put(item['path'])", f"{CONNECT}; self.out = queue.Queue()"),
        ("await self.out.write(item['path'])", "self.out = aiofiles.open(self.path, 'a')"),
        ("self.out.insert_one(item)", "self.out = motor.Client().shop.items"),
        ("self.out.put_item(Item=item)", "self.out = boto3.resource().Table().batch_writer()"),
        (
            "self.out.rpush('items', item); len(self.out) > 99 and self.out.execute()",
            "self.out = redis.Redis().pipeline()",
        ),
        ("self.out.get(item)", "self.out = load_object(self.name)()"),
        ("self.out.get(item)", "self.out = vendor.Client() if self.is_on else {'a': 1}"),
        ("self.out[item['kind']].get(item)", "self.out = {'rows': vendor.Client()}"),
        ("[each.get(item) for each in self.out]", "self.out = [vendor.Client(n) for n in 'ab']"),
        ("self.out(item)", "self.out = partial(vendor.Client().log, 'rows')"),
        ("put_row(row=item, cursor=self.out)", "self.out = vendor.Client()"),
    ],
)
def test_a_buffer_is_found_wherever_it_was_made(work, opening):
    traits = traits_of(pipeline(work, opening))

    assert traits.reason and not traits.stores


INSERT = "self.db.execute('INSERT', item)"


@pytest.mark.parametrize(
    ("work", "delays"),
    [
        ("self.db.add(item); len(self.db.new) >= 100 and self.db.commit()", True),
        (f"{INSERT}.lastrowid % 100 or (print(item), self.db.commit())", True),
        (f"item['price'] > 3 and ({INSERT}, self.db.commit())", False),
        (f"item['price'] > 3 and {INSERT}; self.db.commit()", False),
        (f"{INSERT}; self.db.commit(); item['price'] > 3 and print()", False),
        (f"{INSERT}; print('stored %s' % item); self.db.commit()", False),
        ("item['price'] > 3 and (put_row(self.db, item), self.db.commit())", False),
        (f"{INSERT}; self.db.total_changes % 25 == 0 and self.db.commit()", True),
        (f"{INSERT}; spider.crawler.stats.get_value('rows') % 25 or self.end()", True),
        (f"{INSERT}; self.end()", False),
        (f"{INSERT} if isinstance(item, dict) else ({INSERT}, self.db.commit())", True),
        (f"self.db.commit(); {INSERT}", True),
        (f"{INSERT} if isinstance(item, dict) else {INSERT}; self.db.commit()", False),
        (f"for row in item: {INSERT}\n        self.db.commit()", False),
        (f"{INSERT}; self.db.commit(); self.db.execute('SELECT', item)", False),
        ("self.run(item, commit=False)", True),
        ("self.run(item, item['id'] % 25 == 0)", True),
        ("self.run(item, commit=False); self.run(item)", False),
        ("self.run(item, commit=False); self.db.commit()", False),
        ("self.run(item, commit=True)", False),
        (f"{INSERT}; database.execute('INSERT', item); database.commit()", True),
        (f"{INSERT}; database.execute('INSERT', item); database.commit(); self.end()", False),
        ("self.db.execute('SELECT', item); database.execute('', item); database.commit()", False),
        ("rows = self.db.cursor(); rows.execute('INSERT', item); rows.connection.commit()", False),
        ("self.db.add(item); self.db.commit()", False),
        ("with self.db.begin(): self.db.add(item)", False),
    ],
)
def test_a_commit_with_a_condition_of_its_own_may_leave_rows_open(work, delays):
    traits = traits_of(pipeline(work, "self.db = sqlalchemy.Session()", "self.db.commit()"))

    assert (traits.stores, traits.delays, bool(traits.reason)) == (True, delays, delays)


def test_a_subclass_may_commit_what_its_base_writes():
    class Commits(kinds.CommitsAtClose):
        def process_item(self, item):
            super().process_item(item)
            self.db.commit()

    assert traits_of(Commits) == Traits(stores=True)


def test_what_the_spider_holds_is_judged_by_its_type():
    cls = pipeline("spider.out.execute('INSERT', item)")

    with closing(sqlite3.connect(":memory:")) as database:
        assert traits_of(cls, Spider("shop", out=database)) == Traits(stores=True)
    assert traits_of(cls, Spider("shop", out=ServerProxy("http://127.0.0.1:9"))).reason


@pytest.mark.parametrize(
    ("work", "opening"),
    [
        ("item.save()", "pass"),
        ("Product(**item).save()", "pass"),
        ("Product.objects.create(**item)", "pass"),
        ("from site_app.models import Row; Row(**item).save()", "pass"),
        ("table.save([item['path']])", "pass"),
        ("requests.post(self.url, json=item)", "pass"),
        ("self.server.set(item['path'], json.dumps(item))", "self.server = redis.Redis()"),
        ("self.es.index(document=item)", "import elasticsearch; self.es = elasticsearch.Client()"),
        ("self.cursor.callproc('add', item); self.db.commit()", CONNECT),
        (f"item['day'] = dateparser.parse(item['day']); {COMMIT}", CONNECT),
        (f"row = {{'city': spider.city}}; row.update(item); row['a'] = item; {COMMIT}", CONNECT),
        ("Row.create(**item)", "pass"),
        ("self.at.rows.execute('INSERT', item)", "self.at = Context(rows=connect().cursor())"),
        ("with Cursor() as cursor: cursor.execute('INSERT', item)", "pass"),
        (
            "rows = spider.db.cursor(); rows.execute(*item); rows.close(); spider.db.commit()",
            "pass",
        ),
        ("self.db.execute(*item.get_insert_sql(item['table']))", "self.db = connect()"),
        ("database.execute('INSERT', item)", "pass"),
        ("spider.cursor.execute('INSERT', item); spider.db.commit()", "pass"),
        (
            "self.db.cursor().execute('INSERT', item); self.db.commit()",
            "self.db = vendor.connect()",
        ),
        ("self.db.cursor().execute('INSERT', item)", "self.db = None; self.db = connect()"),
        ("with closing(connect().cursor()) as cursor: put_row(row=item, cursor=cursor)", "pass"),
        ("put_row(self.db.cursor(), dict(item))", "self.db = MySQLdb.connect(autocommit=True)"),
        ("self.db.execute('INSERT', item)", "self.db = psycopg.connect(autocommit=True)"),
        ("return self.db.runInteraction(put_row, item)", "self.db = adbapi.ConnectionPool()"),
        ("await self.db.execute('INSERT', item)", "self.db = asyncpg.create_pool()"),
        ("await (await self.db.cursor()).execute('INSERT', item)", "self.db = aiomysql.connect()"),
        ("self.db[spider.name].insert_one(item)", "self.db = pymongo.MongoClient()['shop']"),
        ("deferToThread(self.db.items.insert_one, item)", "self.db = pymongo.MongoClient().shop"),
        ("await self.db.items.insert_one(item)", "self.db = motor.Client().shop"),
        ("pipe = self.db.pipeline(); pipe.rpush('a', item); pipe.execute()", "self.db = redis.R()"),
        ("db = self.new(); db.merge(item); db.commit()", "self.new = sqlalchemy.sessionmaker()"),
        ("await self.web.post(self.url, json=item)", "self.web = httpx.AsyncClient()"),
        ("self.s3.put_object(Body=json.dumps(item))", "self.s3 = boto3.client('s3')"),
        ("await self.out.send_and_wait('items', item)", "self.out = aiokafka.AIOKafkaProducer()"),
    ],
)
def test_a_known_librarys_write_is_not_repeated(monkeypatch, work, opening):
    monkeypatch.setitem(sys.modules, "django", ModuleType("django"))

    traits = traits_of(pipeline(work, opening))

    assert (traits.reason, traits.stores) == (None, True)


@pytest.mark.parametrize(
    "work",
    [
        "item.day = dateparser.parse(item.day).astimezone(item.zone)",
        "item['seen'] = vendor.now()",
        "item['id'] = hashlib.blake2b(json.dumps(dict(item)).encode()).hexdigest()",
        "digest = hashlib.md5(); digest.update(item['path'].encode())",
        "item['text'] = replace_entities(html.unescape(item['text']))",
        "item['at'] = item['text'].index(item['word']); item['tags'].insert(0, 'new')",
        "item['tags'] = sorted(set(item['tags']) - self.stop_words)",
        "item.update((name, cast(item[name])) for name, cast in self.types.items())",
        "item['title'] = self.template.format(**item)",
        "item['limit'] = spider.settings.getint(item['kind'])",
        "self.schema.validate(item)",
        "requests.get(self.url, params=item)",
    ],
)
def test_cleaning_needs_no_journal(work):
    opening = "self.types, self.template = {'n': int}, '{path}'; self.schema = jsonschema.Check()"

    traits = traits_of(pipeline(work, opening))

    assert (traits.reason, traits.stores) == (None, False)


def test_a_store_in_another_module_of_the_project_is_read(tmp_path, monkeypatch):
    (tmp_path / "shop_store.py").write_text("def save(row):\n    DB.insert_one(row)\n")
    monkeypatch.syspath_prepend(tmp_path)
    cls = pipeline("vendor.save(item)")
    cls.process_item.__globals__["vendor"] = importlib.import_module("shop_store")

    assert traits_of(cls) == Traits(stores=True)


@pytest.mark.parametrize(
    "work",
    [
        "item['name'] = vendor.clean(item['name'])",
        "item['name'] = vendor.text.Name(item.get('name'), strict=True).first",
        "item.name = await vendor.translate(f'{item.name}!')",
        "item['tags'] = [vendor.clean(tag) for tag in ItemAdapter(item)['tags']]",
        "item['name'] = self.tidy(item['name'])",
        "item['city'] = self.places.nearest((item['lat'], item['lon']))",
        "item['name'] = spider.clean(item['name'])",
        "item['tags'] = list(map(vendor.clean, item['tags']))",
        "item['name'] = await asyncio.to_thread(vendor.clean, item['name'])",
        "vendor.validate(item); item.clean(); vendor.logger.info(vendor.dumps(item))",
    ],
)
def test_an_unknown_library_that_only_computes_checks_or_logs_repeats_nothing(work):
    cls = pipeline(f"{work}; {COMMIT}", f"{CONNECT}; self.places = vendor.Places()")

    assert (traits_of(cls).reason, traits_of(cls).stores) == (None, True)


def test_unless_its_object_must_be_closed():
    work = f"item['id'] = self.out.note(item['path']); {COMMIT}"

    assert not traits_of(pipeline(work, "self.out = vendor.Out()", "self.out.close()")).stores


def test_a_session_that_is_never_committed_is_no_store():
    traits = traits_of(pipeline("self.db.add(item)", "self.db = sqlalchemy.Session()"))

    assert traits.reason and not traits.stores


STORE = """
import sqlite3
import vendor
from peewee import Model
from .tools import connect

raise RuntimeError("This must not run.")
shared = connect()
client = vendor.Client()
rows = []

class Row(Model):
    pass

class Base:
    def __init__(self):
        self.db = connect()

class Table(Base):
    def keep(self, row):
        self.db.execute("INSERT", row)
        self.db.commit()

def save(row):
    shared.execute("INSERT", row)

def sends(row):
    client.execute("INSERT", row)

def gathers(row):
    rows.append(row)
"""


@pytest.mark.parametrize(
    ("work", "opening", "stores"),
    [
        ("from late.store import save; save(item)", "pass", True),
        ("from late import store; store.save(item)", "pass", True),
        ("import late.store; late.store.save(item)", "pass", True),
        ("import late.store as db; db.save(item)", "pass", True),
        ("from .store import Row; Row(**item).save()", "pass", True),
        ("self.table.keep(item)", "from late.store import Table as T; self.table = T()", True),
        ("from late.store import sends; sends(item)", "pass", False),
        ("from late.store import gathers; gathers(item)", "pass", False),
        ("from late.missing import save; save(item)", "pass", False),
    ],
)
def test_a_module_that_a_method_imports_is_read_but_not_run(
    tmp_path, monkeypatch, work, opening, stores
):
    tools = "import sqlite3\ndef connect():\n    return sqlite3.connect('items.db')"
    (tmp_path / "late").mkdir()
    for name, text in {"__init__": "1 / 0", "store": STORE, "tools": tools}.items():
        (tmp_path / "late" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    cls = pipeline(work, opening)
    cls.process_item.__globals__["__package__"] = "late"

    traits = traits_of(cls)

    assert (traits.stores, bool(traits.reason)) == (stores, not stores), traits
    assert "late" not in sys.modules


@pytest.mark.parametrize("kind", ["attributes", "branches", "functions"])
def test_code_that_is_too_much_to_follow_means_a_repeat(kind):
    links = "; ".join(f"self.a{n % 30} = self.a{n // 30}.b{n}" for n in range(900))
    work, opening = {
        "attributes": ("self.a0.execute('INSERT', item)", f"self.a0 = connect(); {links}"),
        "branches": (f"db = connect(); {'db = db.left or db.right; ' * 60}db.keep(item)", "pass"),
        "functions": (f"step0(item); {COMMIT}", CONNECT),
    }[kind]
    cls = pipeline(work, opening)
    steps = [f"def step{n}(row): return step{n + 1}(row)" for n in range(3000)]
    exec("\n".join([*steps, "def step3000(row): pass"]), cls.process_item.__globals__)

    traits = traits_of(cls)

    assert traits.reason and not traits.stores


def test_a_copy_of_a_known_library_in_the_project_is_not_read():
    cls = pipeline(f"logger.info(item); {COMMIT}", CONNECT)
    library = {"__name__": "loguru"}
    exec("class Logger:\n    def info(self, text):\n        open('log', 'w')", library)
    cls.process_item.__globals__["logger"] = library["Logger"]()

    with mock.patch("scrapy_nhsa.engine.state.snapshot._is_local", "loguru".__eq__):
        assert traits_of(cls) == Traits(stores=True)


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

    for handler in (kinds.Collects().scraped, kinds.CollectsInAFile().scraped):
        assert may_keep(handler) and not reads_the_response(handler)
    assert not may_keep(Counts().scraped) and reads_the_response(ReadsMeta().scraped)
    assert not may_keep(type("E", (kinds.Collects,), {"writes_through": True})().scraped)


def test_a_handler_may_keep_items_in_any_way():
    results, by_path, text, count = [], {}, "", 0
    out, table, jobs, sink = io.StringIO(), SimpleNamespace(), queue.Queue(), results.append

    def indexes(item):
        by_path[item["path"]] = item

    def adds(item):
        nonlocal results
        results += [item]

    def copies(item):
        nonlocal results
        results = [*results, item]

    def joins(item):
        nonlocal text
        text += item["path"]

    def add_row(item):
        table.add_row(item)

    def inserts(item):
        table.execute("INSERT INTO items VALUES (?)", [item["path"]])

    def commits_now_and_then(item):
        nonlocal count
        inserts(item)
        if (count := count + 1) % 100 == 0:
            table.commit()

    def commits_and_appends(item):
        results.append(item)
        table.commit()

    async def sends(item):
        await table.asend(item)

    handlers = [
        *(indexes, adds, copies, joins, add_row, inserts, sends),
        *(commits_now_and_then, commits_and_appends),
        partial(lambda into, item: into.append(item), results),
        lambda item: results.append(item),
        lambda item: sink(item),
        lambda item: add_row(item),
        lambda item: jobs.put(item),
        lambda item: json.dump(item, out),
        lambda item: print(item, file=out),
        lambda item: heapq.heappush(results, item),
        lambda item: setattr(table, item["path"], item),
        lambda item: table.set(item["path"], item),
        lambda item: table.update(page=1, **item),
        lambda item: table.log(item),
        lambda response: sink(response.url),
        lambda **given: sink(given["item"]),
    ]
    assert [each for each in handlers if not may_keep(each)] == []


def test_a_handler_that_only_logs_or_counts_keeps_nothing():
    count, bar = 0, type("tqdm", (), {"__module__": "tqdm.std"})()

    def counts(item, response, spider):
        nonlocal count
        count += 1
        spider.logger.info("%d: %s from %s", count, item.get("path").strip(), response.url)
        spider.crawler.stats.inc_value(f"paths/{len(item)}")

    def shows_progress(item):
        bar.update(1)
        bar.set_description(item["path"])

    def declares(item):
        bar.submit_row(item)

    declares.writes_through = True
    handlers = [counts, shows_progress, declares, lambda item: print(item), lambda item: bar.tick()]
    assert not any(map(may_keep, handlers))


def appends_to(path):
    def append(item):
        with path.open("a") as file:
            file.write(item["path"])

    return append


def test_a_handler_that_adds_to_a_file_keeps_nothing(tmp_path):
    assert not may_keep(appends_to(tmp_path))


def test_unless_its_script_removes_the_file_first(tmp_path):
    (tmp_path / "items").unlink(missing_ok=True)

    assert may_keep(appends_to(tmp_path / "items"))


APPENDS = "with open(OUT, 'a') as file: file.write(item['path'])"
COMMITS = "db = sqlite3.connect('items.db'); db.execute('INSERT', item); db.commit()"


@pytest.mark.parametrize(
    ("work", "before", "after", "is_emptied"),
    [
        (APPENDS, "open(OUT, 'w').close()", "", True),
        (APPENDS, "Path('.', 'items.txt').write_text('')", "", True),
        (APPENDS, "empty('items.txt')", "", True),
        (APPENDS, "for name in ('items.txt', 'a.log'): open(name, 'w').close()", "", True),
        (APPENDS, "", "open(OUT, 'w').close(); empty(OUT)", False),
        (APPENDS, "with open('run.log', mode='w') as log: log.write(OUT)", "", False),
        (APPENDS, "Path('run.log').unlink(missing_ok=True)", "", False),
        (COMMITS, "Path('items.db').unlink(missing_ok=True)", "", True),
        (COMMITS, "query = 'DELETE FROM items'", "", True),
        (COMMITS, "empty('report'); [1].remove(1)", "", False),
        (COMMITS, "Path(OUT).unlink(missing_ok=True)", "query = 'DROP TABLE spare'", False),
    ],
)
def test_items_come_again_only_if_the_script_has_emptied_their_place(
    tmp_path, monkeypatch, work, before, after, is_emptied
):
    script = f"""
import sqlite3
from pathlib import Path

OUT = "items.txt"

def empty(name):
    open(name, "w").close()

def handler(item):
    {work}

class Pipeline:
    def process_item(self, item):
        {work}

{before}
crawl(handler, Pipeline)
{after}
"""
    found = []

    def crawl(handler, cls):
        found.extend([may_keep(handler), not traits_of(cls).stores])

    monkeypatch.chdir(tmp_path)
    exec(script, {"__name__": "__main__", "crawl": crawl})

    assert found == [is_emptied, is_emptied]


def test_a_pipeline_that_may_keep_items_for_its_script_gets_them_all_again():
    by_path, results, out, text = {"all": []}, [], io.StringIO(), ""

    class Indexes:
        def process_item(self, item):
            by_path[item["path"]] = item

    class Inserts:
        def process_item(self, item):
            results.insert(0, item)

    class Dumps:
        def process_item(self, item):
            json.dump(item, out)

    class CommitsAndJoins(kinds.CommitsEach):
        def process_item(self, item):
            nonlocal text
            text += item["path"]
            return super().process_item(item)

    class CommitsAndAppends(kinds.CommitsEach):
        found = []

        def process_item(self, item):
            self.found.append(item)
            return super().process_item(item)

    for cls in (Indexes, Inserts, Dumps, CommitsAndJoins, CommitsAndAppends):
        assert traits_of(cls) == Traits("may keep items for its script"), cls
    assert not CommitsAndAppends.found


def test_one_that_only_looks_things_up_in_its_script_runs_on_every_worker():
    stars = {"One": 1}

    class Rates:
        def process_item(self, item):
            item["stars"] = stars[item["word"].title()] if item["word"] in stars else stars.get("")
            return item

    assert (traits_of(Rates).reason, stars) == (None, {"One": 1})


def test_an_extension_that_notes_the_time_or_feeds_a_metric_keeps_nothing():
    class Watches:
        metric = type("Counter", (), {"__module__": "prometheus_client.metrics"})()

        def scraped(self, item, response):
            self.last = datetime.now(UTC)
            self.metric.labels(response.meta["depth"]).inc()

    assert not may_keep(Watches().scraped)


def test_a_pipeline_of_an_earlier_cell_of_a_notebook_may_keep_items(monkeypatch):
    cell = """
frame = {"columns": []}

class Pipeline:
    def process_item(self, item):
        frame[item["path"]] = item
"""
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    exec(cell, vars(notebook))

    assert traits_of(notebook.Pipeline) == Traits("may keep items for its script")


def test_one_that_commits_to_its_scripts_database_does_not(tmp_path):
    with closing(sqlite3.connect(tmp_path / "items")) as database:

        class LeavesTheCommit:
            def process_item(self, item):
                database.execute("INSERT INTO items VALUES (?)", [item["path"]])

        class Commits(LeavesTheCommit):
            def process_item(self, item):
                super().process_item(item)
                database.commit()

        assert traits_of(Commits) == Traits(stores=True)
        assert not traits_of(LeavesTheCommit).stores


def test_a_spider_may_call_what_its_script_gives_it():
    class Gives(tree_spider.TreeSpider):
        def on_page(self, path):
            self.sink(path)

    assert filled_for_script(Gives("gives", sink=[].append)) == "sink"
    assert filled_for_script(tree_spider.TreeSpider("tree")) is None


@pytest.mark.parametrize(
    ("work", "given", "after", "filled"),
    [
        ("self.bin.append(response)", "results", "", "bin"),
        ("self.bin[response.url] = 1", "box.results", "", "bin"),
        ("rows = self.bin; rows.append(response)", "results", "", "bin"),
        ("self.bin(response)", "lambda page: None", "", "bin"),
        ("self.bin(response)", "results.append", "", "bin"),
        ("self.bin += [response]", "[]", "print(made.bin)", "bin"),
        ("self.bin.append(response)", "[]", "print(made.report())", "bin"),
        ("self.bin.append(response)", "[]", "later = lambda: vars(crawler.spider)", "bin"),
        ("self.bin.append(response)", "[]", "print('done')", None),
        ("print(response.url in self.bin)", "results", "print(made.report())", None),
        ("self.crawler.engine.crawl(response)", "results", "crawler = None", None),
    ],
)
def test_a_script_may_reach_what_its_spider_fills_without_its_name(work, given, after, filled):
    script = f"""
class Shop(Spider):
    def __init__(self, into):
        self.bin = into

    def parse(self, response):
        {work}

    def report(self):
        return self.bin

results, box = [], SimpleNamespace(results={{}})
found = filled_for_script(made := Shop({given}))
{after}
"""
    variables = globals() | {"__name__": "__main__", "Spider": Spider}

    exec(script, variables)

    assert variables["found"] == filled


def test_a_spider_that_commits_only_as_it_closes_holds_its_rows():
    class AtTheEnd(tree_spider.TreeSpider):
        def closed(self, reason):
            self.database.commit()

    class OnEachPage(AtTheEnd):
        def on_page(self, path):
            self.database.commit()

    spiders = [AtTheEnd, OnEachPage, tree_spider.TreeSpider]
    assert list(map(stores_as_it_closes, spiders)) == ["commit", None, None]
