"""What each release stored still opens whole, and its crawls resume.

`make.py` made the data. If one of these tests fails, add a migration; the data stays as it is.
"""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest

from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.tasks.model import Submission
from scrapy_nhsa.web.services import Services
from tests.released import scenes
from tests.support.checks import articles, assert_complete
from tests.support.installations import Installation
from tests.support.servers import free_port, needs_redis_7
from tests.support.sites import serve_demo

HERE = Path(__file__).parent


@pytest.fixture(params=["format-1", "format-2"])
def data(request):
    return HERE / request.param


@pytest.fixture
def expected(data):
    return json.loads((data / "expected.json").read_text())


def load_keys(redis, path, site_url=None):
    """Write saved keys into Redis, moved to `site_url`. Returns the URL that the site had."""
    then = json.loads(path.read_text())["site"]
    text = path.read_text().replace(then[7:], (site_url or then)[7:])
    writers = {
        "string": redis.set,
        "hash": lambda key, fields: redis.hset(key, mapping=fields),
        "list": lambda key, values: redis.rpush(key, *values),
        "set": lambda key, members: redis.sadd(key, *members),
        "zset": redis.zadd,
    }
    for key, saved in json.loads(text)["keys"].items():
        [(kind, value)] = saved.items()
        if key.endswith(":digests"):
            value = {binary(name): binary(text) for name, text in value.items()}
        # The killed worker's leases have run out, whatever this machine's clock says.
        writers[kind](key, dict.fromkeys(value, 1) if key.endswith(":heartbeats") else value)
    return then


def binary(text):
    return text.encode(errors="surrogateescape")


@contextmanager
def mongodb(url):
    from pymongo import MongoClient

    with MongoClient(url) as client:
        yield client.get_database()


def load_collections(url, data):
    from bson import json_util

    with mongodb(url) as db:
        for name, rows in json_util.loads((data / "mongodb.json").read_text()).items():
            if rows:
                db[name].insert_many(rows)


def trimmed(value, like):
    """`value` without the fields that `like` does not have, which later formats have added."""
    if isinstance(like, dict):
        return {name: trimmed(value[name], like[name]) for name in like}
    if isinstance(like, list):
        return [trimmed(*pair) for pair in zip(value, like, strict=True)]
    return value


def assert_same(value, expected):
    assert trimmed(json.loads(json.dumps(value)), expected) == expected


def assert_whole(here, expected, capsys, *, tasks, proxies=True):
    with Services(here.options) as services:
        records = list(services.archive.records())
        assert_same([record.to_dict() for record in records], expected["records"])
        assert {run.id: run.status for run in services.archive.runs()} == expected["runs"]
        latest = {record.id: record for record in records}
        assert {record.id: record for record in services.archive.documents()} == latest
        files = [file for record in records for file in record.document.files]
        assert files and {services.files.condition(file) for file in files} == {"sound"}
        assert services.archive.put(records[-1].document) == "unchanged"

        listed = services.tasks.list().tasks
        assert_same([task.model_dump(mode="json") for task in listed], tasks)
        waits, *_, completed = listed
        assert services.tasks.page(completed.id) == b"<p>A made-up page</p>"
        again = Submission(url=waits.url, metadata={"token": "made-up"})
        assert services.tasks.submit(again, "key-1").id == waits.id
        services.tasks.reconciler.step()
        assert services.tasks.claims.take("worker").id == waits.id

        if proxies:
            entries = ProxyPool(services.connection).entries()
            assert_same([entry.describe() for entry in entries], expected["proxies"])
    with open_index(here.options) as index:
        assert {words: sorted(index.ids(words)) for words in expected["search"]} == expected[
            "search"
        ]
    capsys.readouterr()
    here.command("changes", "--all", "--json")
    assert_same(json.loads(capsys.readouterr().out), expected["changes"])


@pytest.fixture
def empty(tmp_path, redis_server, store_url):
    """An installation with nothing in it, on each back end, that keeps old tasks."""
    settings = {"REDIS_URL": redis_server.url, "NHSA_STORE_URL": store_url}
    return Installation(tmp_path, NHSA_TASK_KEEP_DAYS=36_500, **settings)


@pytest.fixture
def released(empty, redis, store_url, data):
    shutil.copytree(data / "folder", empty.data)
    load_keys(redis, data / "redis-installation.json")
    if store_url:
        load_collections(store_url, data)
        redis.delete(*redis.keys("*task*"))  # They are those of the tasks in SQLite.
    return empty


def test_an_installation_opens_whole(released, store_url, capsys, expected):
    assert_whole(
        released, expected, capsys, tasks=expected["mongodb_tasks" if store_url else "tasks"]
    )


@needs_redis_7  # Redis cannot read the keys that a later version has dumped.
def test_a_backup_restores_whole(empty, store_url, capsys, data, expected):
    empty.command("restore", data / f"backup-{'mongodb' if store_url else 'sqlite'}.zip")
    tasks = expected["mongodb_tasks" if store_url else "tasks"]
    assert_whole(empty, expected, capsys, tasks=tasks, proxies=not store_url)


@needs_redis_7
def test_a_restored_crawl_keeps_nothing_of_a_later_format(tmp_path, redis_server, redis):
    redis.hset("spider:nhsa:digests", "buckets", 1)
    here = Installation(tmp_path, REDIS_URL=redis_server.url)
    here.command("restore", HERE / "format-1/backup-sqlite.zip")
    assert redis.exists("spider:nhsa:visited_urls") and not redis.exists("spider:nhsa:digests")


def layout(path):
    with closing(sqlite3.connect(path)) as db:
        names = db.execute("SELECT name FROM sqlite_master").fetchall()
        columns = "SELECT name, type FROM pragma_table_info(?)"
        return {name: db.execute(columns, name).fetchall() for name in names}


def test_migrated_files_have_the_tables_of_new_ones(tmp_path, redis_server, data):
    old, new = (Installation(tmp_path / name, REDIS_URL=redis_server.url) for name in "ab")
    shutil.copytree(data / "folder", old.data)
    for here in (old, new):
        with Services(here.options):
            pass
    for name in ("archive.sqlite3", "search.sqlite3", "tasks.sqlite3"):
        assert layout(old.data / name) == layout(new.data / name)


def test_an_old_index_gains_what_todays_readers_read(tmp_path, data, expected):
    here = Installation(tmp_path)
    shutil.copytree(data / "folder", here.data)
    with closing(sqlite3.connect(here.data / "search.sqlite3")) as db, db:
        ids = {id for (id,) in db.execute("SELECT id FROM files WHERE status = 'ok'")}
        db.execute("UPDATE files SET status = 'unsupported', text = ''")

    with open_index(here.options) as index:
        files = [file for id in ids for each in index.attachments(id).values() for file in each]
        assert ids and sum(bool(file.text) for file in files) >= len(ids)
        assert index.store.last_seq() == len(expected["records"])


def test_a_crawl_killed_among_its_articles_resumes(nhsa_project, redis, data, expected):
    shutil.copytree(data / "folder", nhsa_project.data)
    with serve_demo() as site:
        site.site = scenes.first_site()
        scenes.revise(site.site)
        scenes.grow(site.site)
        then = load_keys(redis, data / "redis-installation.json", site.url)
        with closing(sqlite3.connect(nhsa_project.data / "archive.sqlite3")) as db, db:
            db.execute("UPDATE records SET document = replace(document, ?, ?)", (then, site.url))
            db.execute("UPDATE documents SET url = replace(url, ?, ?)", (then, site.url))
        nhsa_project.crawl(site).succeed()

    held = {record["id"] for record in expected["records"]}
    missing = {each["id"]: each["path"] for each in site.expected() if each["id"] not in held}
    assert len(missing) == 10 and articles(site.hits()) == dict.fromkeys(missing.values(), 1)
    with open_store(nhsa_project.options) as store:
        changes = [(each.id, each.change) for each in store.changes(after=len(expected["records"]))]
        assert sorted(changes) == [(id, "new") for id in sorted(missing)]
        assert store.last_run().status == "completed"


def test_a_crawl_killed_among_its_lists_resumes(nhsa_project, redis, data):
    with serve_demo() as site:
        site.site = scenes.long_site()
        load_keys(redis, data / "redis-lists.json", site.url)
        nhsa_project.crawl(site).succeed()
    assert set(articles(site.hits()).values()) == {1}
    assert_complete(nhsa_project, site)


def resume_shop(scrapy, redis_server, redis, keys, *arguments):
    with serve(scenes.shop, free_port()) as url:
        load_keys(redis, keys, url)
        spider = ("runspider", scenes.__file__, "-s", f"SHOP_URL={url}/")
        scrapy(*spider, *arguments, REDIS_URL=redis_server.url).succeed()
    assert redis.hget("spider:shop:state", "status") == "completed"


def assert_shop_items(items, *, first):
    assert sorted(items, key=lambda item: item["number"]) == [
        {
            "number": n,
            "name": f"第{n}页",
            "day": n + 1,
            "body": f"n={n}" * (n % 2),
            "header": f"{n}",
        }
        for n in range(first, scenes.PAGES)
    ]


def test_an_ordinary_spider_resumes_with_all_that_its_requests_held(
    scrapy, redis_server, redis, tmp_path, data
):
    resume_shop(scrapy, redis_server, redis, data / "redis-shop.json", "-o", "items.json")
    assert_shop_items(json.loads((tmp_path / "items.json").read_text()), first=4)


def test_a_compact_crawl_resumes_and_keeps_the_lines_of_its_feed(
    scrapy, redis_server, redis, tmp_path
):
    feed = Path(shutil.copy(HERE / "format-2/items.jsonl", tmp_path))
    resume_shop(scrapy, redis_server, redis, HERE / "format-2/redis-compact.json", "-O", feed.name)
    assert_shop_items(map(json.loads, feed.read_text().splitlines()), first=0)


@pytest.mark.parametrize("store", ["archive", "tasks", "search"])
def test_a_database_of_a_newer_format_is_refused(released, store_url, store):
    if store_url and store != "search":
        with mongodb(store_url) as db:
            db.formats.update_one({"_id": store}, {"$set": {"version": 99}})
    else:
        with closing(sqlite3.connect(released.data / f"{store}.sqlite3")) as db:
            db.execute("PRAGMA user_version = 99")
    with pytest.raises(NhsaError, match=rf"{store}.* has format version 99"):
        Services(released.options)


@pytest.mark.parametrize(
    ("key", "command"),
    [("spider:nhsa:meta", ["status"]), ("{proxies:universal}:state", ["proxies", "list"])],
)
def test_redis_keys_of_a_newer_format_are_refused(
    tmp_path, redis_server, redis, key, command, data
):
    load_keys(redis, data / "redis-installation.json")
    redis.hset(key, "format", 99)
    with pytest.raises(NhsaError, match=r"format.* 99"):
        Installation(tmp_path, REDIS_URL=redis_server.url).command(*command)


@pytest.mark.parametrize("part", [None, "archive", "tasks"])
def test_a_backup_of_a_newer_format_is_refused(tmp_path, redis_server, redis, part, data):
    path = tmp_path / "newer.zip"
    with ZipFile(data / "backup-sqlite.zip") as old, ZipFile(path, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        (manifest[part] if part else manifest)["format"] = 99
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    with pytest.raises(NhsaError, match="newer release"):
        Installation(tmp_path, REDIS_URL=redis_server.url).command("restore", path)
    assert not redis.keys()
