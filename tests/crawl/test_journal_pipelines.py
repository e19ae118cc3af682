"""Pipelines that hold items get what they would get from one undisturbed process."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import pipelines as kinds
from tests.support import wait_until
from tests.support.pipelines import rows

TWICE = """
    def parse(self, response):
        yield from super().parse(response)
        yield {"path": "/0"}
"""


def using(*classes):
    listed = {f"{cls.__module__}.{cls.__name__}": order for order, cls in enumerate(classes)}
    return {"ITEM_PIPELINES": json.dumps(listed)}


def paths_in(file):
    text = file.read_text()
    items = json.loads(text) if file.suffix == ".json" else map(json.loads, text.splitlines())
    return sorted(item["path"] for item in items)


@pytest.fixture
def held(tree):
    """Of 40 pages, 27 can be crawled before this is set."""
    tree.pages, tree.fanout = 40, 3
    return tree.hold("/3")


def wait_for_pipelines(redis, count):
    def passed():
        return json.loads(redis.hget("spider:tree:outputs", "cursors") or "{}").get("passed")

    wait_until(lambda: passed() == count, f"{count} items to pass the pipelines")


ALL = using(
    kinds.DropsRepeats,
    kinds.Numbers,
    kinds.WritesLines,
    kinds.OpensAsItIsBuilt,
    kinds.AppendsAndNeverCloses,
    kinds.DumpsAtClose,
    kinds.CommitsEach,
    kinds.EmptiesItsTable,
    kinds.CommitsAtClose,
    kinds.CommitsByTheRowsNumber,
    kinds.Batches,
    kinds.BatchesInAHelper,
) | {"FEEDS": '{"feed.json": {"format": "json"}}', "NHSA_LEASE_SECONDS": 3}


@pytest.mark.parametrize("how", ["kill and resume", "stop and resume", "kill beside two others"])
def test_each_kind_stores_each_item_once(crawl, tree, redis, held, tmp_path, how):
    first = crawl.start(TWICE, **ALL)
    wait_for_pipelines(redis, 2 * 27)
    others = [crawl.start(TWICE, **ALL) for _ in range(2 * ("others" in how))]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 1 + len(others), "the workers")
    if "kill" in how:
        first.kill()
    else:
        first.signal(signal.SIGTERM)
        wait_until(lambda: "SIGTERM" in first.log, "the signal")
    held.set()
    first.wait()

    for worker in others or [crawl.start(TWICE, **ALL)]:
        worker.succeed()

    expected = sorted(tree.paths)
    for name in ("lines.jsonl", "built.json", "dumped.json", "feed.json"):
        assert paths_in(tmp_path / name) == expected, name
    for table in ("each", "emptied", "at_close", "numbered", "batches", "helper"):
        assert sorted(rows(tmp_path, table)) == expected, table
    assert sorted((tmp_path / "appended.csv").read_text().split()) == expected
    numbers = [item["number"] for item in json.loads((tmp_path / "feed.json").read_text())]
    assert numbers == list(range(1, 41))
    assert redis.hget("spider:tree:state", "status") == "completed"
    assert not redis.keys("*journal") and not redis.exists("spider:tree:outputs")


BURST = """
    def parse(self, response):
        yield from response.follow_all(response.json())
        if response.url.endswith("/0"):
            yield from ({"path": str(number)} for number in range(15))
"""


def test_a_commit_among_the_items_of_one_page_is_not_repeated(crawl, redis, held, tmp_path):
    options = using(kinds.CommitsByTheRowsNumber, kinds.CommitsASessionNowAndThen)
    worker = crawl.start(BURST, **options)
    wait_for_pipelines(redis, 15)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 27, "the first pages")
    worker.kill()
    held.set()

    crawl.run(BURST, **options)

    for table in ("numbered", "session"):
        assert sorted(map(int, rows(tmp_path, table))) == list(range(15)), table


def test_the_log_and_status_say_what_was_decided_and_the_stats_agree(crawl, tree, redis):
    tree.pages = 5

    log = crawl.run(TWICE, **using(kinds.Cleans, kinds.DropsRepeats)).log

    decision = (
        "DropsRepeats runs on one worker, fed from items kept in Redis, because it changes `seen`"
    )
    assert decision in log and "writes_through = True" in log
    assert decision in crawl.command("status", "--json").json()["decisions"]["pipelines"]
    assert redis.hmget("spider:tree:stats", "item_scraped_count", "item_dropped_count") == [
        "5",
        "5",
    ]


def test_pipelines_that_write_each_item_need_no_journal(crawl, tree, redis, held, tmp_path):
    worker = crawl.start(**using(kinds.Cleans, kinds.CommitsEach))
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 27, "the first pages")
    assert not redis.keys("*journal")
    worker.kill()
    held.set()

    crawl.run(**using(kinds.Cleans, kinds.CommitsEach))

    assert sorted(rows(tmp_path, "each")) == sorted(tree.paths)


@pytest.mark.parametrize("before", [kinds.Cleans, kinds.DropsRepeats], ids=["direct", "journaled"])
def test_a_write_that_is_not_waited_for_survives_a_kill(crawl, tree, redis, held, tmp_path, before):
    options = using(before, kinds.LeavesItToAdbapi)
    worker = crawl.start(**options)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 27, "the first pages")
    if before is kinds.DropsRepeats:
        wait_for_pipelines(redis, 27)
    worker.kill()
    held.set()

    crawl.run(**options)

    assert sorted(rows(tmp_path, "pool")) == sorted(tree.paths)


VENDOR = """
import atexit

class Client:
    def __init__(self, name):
        self.name, self.rows = name, []
        atexit.register(self.stop)

    def log(self, row):
        self.rows.append(row)
        return len(self.rows)

    async def send(self, row):
        self.log(row)

    def stop(self):
        with open(self.name, "a") as file:
            print(*self.rows, file=file)

    save = log

track = Client("tracked").log
"""
BUFFERED = """
    from tests.support import pipelines

    class Awaits:
        def open_spider(self):
            import vendor
            self.client = vendor.Client("sent")

        async def process_item(self, item):
            await self.client.send(item["path"])
            return item

    class Logs:
        def open_spider(self):
            import vendor
            self.client = vendor.Client("logged")

        def process_item(self, item):
            self.client.log(item["path"])
            return item

    class KeepsAReceipt:
        def process_item(self, item):
            from vendor import track
            return item | {"receipt": track(item["path"])}

    order = [Awaits, Logs, KeepsAReceipt, pipelines.CommitsEach]
    custom_settings = tree_spider.TreeSpider.custom_settings | {
        "ITEM_PIPELINES": {cls: number for number, cls in enumerate(order)}
    }
"""


def test_what_a_library_has_buffered_survives_a_kill(crawl, tree, redis, held, tmp_path):
    (libraries := tmp_path / "site-packages").mkdir()
    (libraries / "vendor.py").write_text(VENDOR)
    body = f"    import sys; sys.path.append({str(libraries)!r})" + BUFFERED
    worker = crawl.start(body, cold=True)
    wait_for_pipelines(redis, 27)
    worker.kill()
    held.set()

    crawl.run(body, cold=True)

    for name in ("sent", "logged", "tracked"):
        assert sorted((tmp_path / name).read_text().split()) == sorted(tree.paths), name
    assert sorted(rows(tmp_path, "each")) == sorted(tree.paths)


@pytest.mark.parametrize("survivors", [0, 2])
def test_extensions_that_collect_get_each_item_once(crawl, tree, redis, held, tmp_path, survivors):
    listed = {f"{kinds.__name__}.{name}": 1 for name in ("Collects", "CollectsInAFile")}
    options = {"EXTENSIONS": json.dumps(listed), "NHSA_LEASE_SECONDS": 3}
    first = crawl.start(**options)
    wait_for_pipelines(redis, 27)
    others = [crawl.start(**options) for _ in range(survivors)]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 1 + survivors, "the workers")
    first.kill()
    held.set()

    for worker in others or [crawl.start(**options)]:
        worker.succeed()

    assert "The extension Collects collects items" in first.log
    assert paths_in(tmp_path / "finished.json") == sorted(tree.paths)
    urls = (tmp_path / "urls.txt").read_text().split()
    assert sorted("/" + url.rpartition("/")[2] for url in urls) == sorted(tree.paths)


SCRIPT = """
import json, sys
from pathlib import Path
from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess
from tests.support.tree_spider import TreeSpider

def crawl(way):
    results = []

    def collect(item, response):
        nonlocal results
        results = [*results, {**item, "depth": response.meta["depth"]}]

    class Pipeline:
        def process_item(self, item):
            results.append(item)
            return item

    class Tree(TreeSpider):
        name = "tree"

    class Filling(Tree):
        def __init__(self, into):
            self.found = into

        def on_page(self, path):
            self.found.append({"path": path})

    process = AsyncCrawlerProcess({"REDIS_URL": sys.argv[1], "LOG_FILE": "log"})
    if way == "pipeline":
        Tree.custom_settings["ITEM_PIPELINES"] = {Pipeline: 1}
    crawler = process.create_crawler(Filling if way == "spider" else Tree)
    if way == "function":
        crawler.signals.connect(collect, signals.item_scraped)
    process.crawl(crawler, into=results if way == "spider" else None)
    process.start()
    return results

paths = sorted(item["path"] for item in crawl(sys.argv[2]))
with open("saved.jsonl", "a") as file:
    print(json.dumps(paths), file=file)
"""


@pytest.mark.parametrize(
    ("way", "is_killed"),
    [("function", True), ("function", False), ("pipeline", False), ("spider", False)],
)
def test_a_script_collects_each_item_once(crawl, tree, redis, held, tmp_path, way, is_killed):
    """Over a kill and a resume, or as one of two scripts at once."""
    env = os.environ | {"SITE": tree.url, "ITEMS": str(crawl.item_file)}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", crawl.redis_url, way]

    with ExitStack() as stack:

        def start():
            script = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=env))
            stack.callback(script.kill)
            return script

        scripts = [start()]
        wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 27, "the first pages")
        if is_killed:
            scripts.pop().kill()
        scripts.append(start())
        if not is_killed:
            wait_until(lambda: "so it waits" in (tmp_path / "log").read_text(), "the second script")
        held.set()
        assert not any(script.wait(180) for script in scripts)

    saved = (tmp_path / "saved.jsonl").read_text().splitlines()
    assert list(map(json.loads, saved)) == [sorted(tree.paths)] * len(scripts)


def test_items_that_are_stored_for_good_leave_the_journal(crawl, redis, held):
    crawl.start(**using(kinds.Batches))
    wait_for_pipelines(redis, 27)

    assert redis.zcard("spider:tree:pipeline_journal") == 27 % kinds.Batches.size


@pytest.mark.parametrize("write", [1, 3], ids=["a batch", "the last, on closing"])
def test_a_write_that_raises_loses_no_item_of_its_batch(crawl, tree, tmp_path, write):
    tree.pages = 17
    options = using(kinds.Batches) | {"NHSA_REVISIT": "never"}
    crawl.fail(FAILING_WRITE=write, **options)
    assert len(rows(tmp_path, "batches")) < 17

    crawl.run(**options)

    assert Counter(rows(tmp_path, "batches")) == Counter(tree.paths)


def test_files_are_downloaded_behind_a_journaled_pipeline_when_the_spider_closes_itself(
    crawl, tree, tmp_path
):
    body = """
        def parse(self, response):
            for name in "abc":
                yield {"path": name, "file_urls": [f"{self.site}/{name}"]}
            raise scrapy.exceptions.CloseSpider
    """
    listed = {"tests.support.pipelines.DropsRepeats": 1, "scrapy.pipelines.files.FilesPipeline": 2}
    feeds = '{"feed.json": {"format": "json"}}'

    crawl.run(body, ITEM_PIPELINES=json.dumps(listed), FILES_STORE="files", FEEDS=feeds)

    items = json.loads((tmp_path / "feed.json").read_text())
    assert [(tmp_path / "files" / item["files"][0]["path"]).exists() for item in items] == [
        True
    ] * 3


def test_an_item_with_a_live_object_is_refused_with_the_way_out(crawl):
    body = """
        def parse(self, response):
            yield {"path": "/0", "response": response}
    """

    log = crawl.fail(body, **using(kinds.DropsRepeats)).log

    assert "Response cannot be stored" in log and "DropsRepeats.writes_through" in log


def test_a_run_with_no_end_keeps_its_pipelines_on_each_worker(crawl, tree, redis, tmp_path):
    tree.pages = 7
    crawl.start(NHSA_KEEP_WAITING=True, **using(kinds.Batches))

    wait_until(lambda: len(rows(tmp_path, "batches")) == 7, "a batch")

    assert not redis.exists("spider:tree:outputs")
