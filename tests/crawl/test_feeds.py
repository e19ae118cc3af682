"""Each feed is one whole file with each item once, on any number of workers and through a kill."""

import csv
import gzip
import json
import os
import signal
from operator import itemgetter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy.exporters import BaseItemExporter, CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import BlockingFeedStorage

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.engine.items.line_file import LineFile
from scrapy_nhsa.leases import scripts
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.journal import Journal, digest_of
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import (
    Ack,
    Fail,
    Items,
    JoinOptions,
    LeaseRequest,
    Leave,
    MergeStats,
    Problem,
    Push,
)
from tests.support import wait_until

GZIP = {"postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"]}
OWN = {
    "FEED_EXPORTERS": json.dumps({"txt": f"{__name__}.AtTheEnd"}),
    "FEED_STORAGES": json.dumps({"up": f"{__name__}.Upload"}),
    "NHSA_LEASE_SECONDS": 3,
}


class AtTheEnd(BaseItemExporter):
    def __init__(self, file, **options):
        super().__init__(dont_fail=True, **options)
        self.file, self.paths = file, []

    def export_item(self, item):
        self.paths.append(item["path"])

    def finish_exporting(self):
        self.file.write(" ".join(self.paths).encode())


class Upload(BlockingFeedStorage):
    """Stores `up://NAME` in the working directory. The files `die` and `refuse` disturb it once."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(uri.removeprefix("up://"))

    def _store_in_thread(self, file):
        for mark in filter(Path.exists, [Path("die"), Path("refuse")]):
            mark.unlink()
            os.kill(os.getpid(), signal.SIGKILL if mark.name == "die" else 0)
            raise OSError("the store refuses")
        file.seek(0)
        self.path.write_bytes(file.read())


def feeds(*names, overwrite=True, **more):
    def options(name):
        is_packed = name.endswith(".gz")
        form = name.removesuffix(".gz").rpartition(".")[2]
        return {"format": form, "overwrite": overwrite, **(GZIP if is_packed else {}), **more}

    return {name: options(name) for name in names}


def exporting(*parts):
    return OWN | {"FEEDS": json.dumps({name: part[name] for part in parts for name in part})}


def read(path, **options):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, **options))
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if ".xml" in path.suffixes:
        return [{"path": each.text} for each in ElementTree.fromstring(data).iter("path")]
    if ".txt" in path.suffixes:
        return [{"path": each} for each in data.decode().split()]
    return (
        json.loads(data) if ".json" in path.suffixes else list(map(json.loads, data.splitlines()))
    )


def paths_in(*files):
    return sorted(item["path"] for file in files for item in read(file))


@pytest.fixture
def held(tree):
    """Of 40 pages, 27 can be crawled before this is set."""
    tree.pages, tree.fanout = 40, 3
    return tree.hold("/3")


def wait_for_pages(redis, count=27):
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == count, f"{count} pages")


@pytest.mark.parametrize("how", ["kill and resume", "stop and resume", "kill beside two others"])
def test_each_kind_of_feed_has_each_item_once(crawl, tree, redis, held, tmp_path, how):
    replaced = ["a.json", "a.xml", "a.json.gz", "a.txt", "a.csv", "up://up.json", "moved.json"]
    added = ["b.json", "b.jsonl", "b.csv", "b.jsonl.gz", "moved.jsonl"]
    batches = feeds("%(batch_time)s.batch.json", overwrite=False, batch_item_count=6)
    options = exporting(feeds(*replaced, "%(time)s.xml"), feeds(*added, overwrite=False), batches)
    old = b'{"path": "old"}\n'
    olds = {"b.jsonl": old, "b.csv": b"path\r\nold\r\n", "b.jsonl.gz": gzip.compress(old)}
    for name, data in (olds | {"a.json": old}).items():
        (tmp_path / name).write_bytes(data)
    first = crawl.start(**options)
    wait_until(lambda: (tmp_path / "b.jsonl").read_text().count("\n") == 28, "the feed to grow")
    others = [crawl.start(**options) for _ in range(2 * ("others" in how))]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 1 + len(others), "the workers")
    first.signal(signal.SIGKILL if "kill" in how else signal.SIGTERM)
    wait_until(lambda: not first.running or "SIGTERM" in first.log, "the signal")
    if not others:
        held.set()
    first.wait()
    if "stop" in how:
        assert len(read(tmp_path / "a.json")) >= 27
    for name in ("moved.json", "moved.jsonl"):
        (tmp_path / name).rename(tmp_path / f"{name}.away")
    held.set()

    for worker in others or [crawl.start(**options)]:
        worker.succeed()

    for name in (*replaced, *added):
        expected = sorted([*tree.paths, "old"] if name in olds else tree.paths)
        assert paths_in(tmp_path / name.removeprefix("up://")) == expected, name
    assert paths_in(*tmp_path.glob("*.batch.json")) == sorted(tree.paths)
    assert paths_in(*tmp_path.glob("2*.xml")) == sorted(tree.paths)
    assert not redis.keys("*journal")


def test_each_workers_own_feed_has_the_items_of_all(crawl, tree, redis, tmp_path):
    tree.pages, tree.fanout, tree.delay = 60, 60, 0.02
    held = tree.hold("/0")
    options = [exporting(feeds("one.json")), exporting(feeds("two.json")), {}]
    workers = [crawl.start(CONCURRENT_REQUESTS=2, **each) for each in options]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 3, "three workers")
    held.set()

    for worker in workers:
        worker.succeed()

    assert len({hit.worker for hit in tree.hits}) == 3
    assert paths_in(tmp_path / "one.json") == paths_in(tmp_path / "two.json") == sorted(tree.paths)
    assert redis.hget("spider:tree:state", "status") == "completed"


@pytest.mark.parametrize("trouble", ["die", "refuse"])
def test_a_feed_that_was_not_stored_is_stored_by_the_same_command(crawl, tree, tmp_path, trouble):
    tree.pages = 5
    (tmp_path / trouble).touch()
    assert crawl.start(**exporting(feeds("up://up.json"))).wait() != 0

    crawl.run(**exporting(feeds("up://up.json")))

    assert paths_in(tmp_path / "up.json") == sorted(tree.paths) and not tree.repeats


def test_a_full_disk_is_an_error_and_the_feed_is_whole_after_a_resume(crawl, tree, redis, tmp_path):
    (feed := tmp_path / "items.json").symlink_to("/dev/full")
    log = crawl.fail(**exporting(feeds("items.json"))).log
    assert redis.hget("spider:tree:state", "status") == "error"
    assert "Could not write items.json" in log and "No space left" in log
    feed.unlink()

    crawl.run(**exporting(feeds("items.json")))

    assert paths_in(feed) == sorted(tree.paths)


def test_a_feed_does_not_fail_because_another_workers_did(crawl, tree, redis, tmp_path):
    tree.pages = 5
    failed = "feedexport/failed_count/S3FeedStorage"
    spider = f"""
        async def before_storing(self, item):
            while item["path"] == "/4" and not self.crawler.stats.get_value("{failed}"):
                await asyncio.sleep(0.01)
    """
    worker = crawl.start(spider, **exporting(feeds("items.json")))
    tree.wait_for("/4")

    redis.hset("spider:tree:stats", failed, 1)

    worker.succeed()
    assert paths_in(tmp_path / "items.json") == sorted(tree.paths)


def test_a_retry_adds_to_the_feed_of_its_run(crawl, tree, tmp_path):
    tree.pages = 5
    fails_after_its_item = """
        def parse(self, response):
            yield from super().parse(response)
            assert not response.url.endswith("/3")
    """
    settings = exporting(feeds("items.json") | {"added.jsonl": {"format": "jsonlines"}})
    crawl.fail(fails_after_its_item, **settings)
    assert len(read(tmp_path / "items.json")) == 5
    crawl.command("retry").succeed()

    crawl.run(**settings)

    assert paths_in(tmp_path / "items.json") == sorted(tree.paths) and tree.repeats == {"/3"}
    assert paths_in(tmp_path / "added.jsonl") == sorted(tree.paths)


def test_a_standby_writes_the_feeds_of_a_run_that_starts_over(crawl, tree, tmp_path):
    body = """
        page = 0

        def parse(self, response):
            yield {"path": f"/{self.page}", "at": time.time()}
            self.page += 1
            if self.page < 5:
                yield response.follow(f"/{self.page}")

        @classmethod
        def from_crawler(cls, crawler):
            crawler.signals.connect(cls.slow_down, scrapy.signals.engine_started)
            return super().from_crawler(crawler)

        @staticmethod
        def slow_down(sender):
            # Having joined again, it gets the feeds before its first reply.
            from scrapy_nhsa.engine import run_of
            from tests.support import wait_until

            client = run_of(sender).worker.client
            join, outputs = client.join, client.keys["outputs"]

            def has_feeds():
                return client.id in str(client.connection.client.hvals(outputs))

            client.join = lambda: (join(), wait_until(has_feeds, "the feeds"))
    """
    settings = exporting(feeds("items.json"), feeds("added.csv", overwrite=False))
    tree.pages, held = 5, tree.hold("/3")
    first = crawl.start(body, **settings)
    wait_until(lambda: (tmp_path / "added.csv").exists(), "the feed")
    wait_until(lambda: len(read(tmp_path / "added.csv")) == 3, "the first items")
    second = crawl.start(body, **settings)
    second.wait_for_log("Standing by")
    first.kill()
    held.set()

    second.succeed()

    expected = sorted(tree.paths)
    assert paths_in(tmp_path / "items.json") == paths_in(tmp_path / "added.csv") == expected


def test_an_item_that_lacked_its_file_is_replaced_by_its_retry(crawl, tree, tmp_path):
    spider = """
        def parse(self, response):
            yield from response.follow_all(response.json())
            path = response.url.removeprefix(self.site)
            yield {"path": path, "file_urls": [f"{self.site}/file{path}"]}
    """
    settings = exporting(feeds("items.json")) | {
        "ITEM_PIPELINES": '{"scrapy.pipelines.files.FilesPipeline": 1}',
        "FILES_STORE": tmp_path / "files",
    }
    tree.pages, tree.answers = 3, {"/file/1": 403, "/file/2": 403}

    def files():
        return sorted((item["path"], len(item["files"])) for item in read(tmp_path / "items.json"))

    crawl.fail(spider, **settings)
    del tree.answers["/file/1"]
    crawl.command("retry").succeed()
    crawl.fail(spider, **settings)

    assert files() == [("/0", 1), ("/1", 1), ("/2", 0)]


CHANGES = """
    def parse(self, response):
        yield from response.follow_all(response.json())
        path = response.url.removeprefix(self.site)
        is_broken = path == "/1" and not os.path.exists("mended")
        yield {"path": path, "text": "cut\\nshort" if is_broken else "whole"}
        assert not is_broken
"""
ADDED = ("added.jsonl", "added.csv")


def texts_in(file):
    return sorted((item["path"], item["text"]) for item in read(file))


@pytest.mark.parametrize("pipeline", ["Cleans", "WritesLines", "DropsRepeats"])
def test_a_changed_item_of_a_retry_is_there_once(crawl, tree, tmp_path, pipeline):
    tree.pages, names = 4, ["items.json", *ADDED]
    settings = exporting(feeds("items.json"), feeds(*ADDED, overwrite=False))
    settings["ITEM_PIPELINES"] = json.dumps({f"tests.support.pipelines.{pipeline}": 1})
    crawl.fail(CHANGES, **settings)
    (tmp_path / "mended").touch()
    crawl.command("retry").succeed()

    crawl.run(CHANGES, **settings)

    expected = dict.fromkeys(sorted(tree.paths), "whole")
    if pipeline == "DropsRepeats":  # It drops the new item, so the old one must stay.
        expected["/1"] = "cut\nshort"
    for name in names + ["lines.jsonl"] * (pipeline == "WritesLines"):
        assert texts_in(tmp_path / name) == list(expected.items()), name


def test_a_file_that_must_keep_a_replaced_item_fails_the_run(crawl, tree, redis, tmp_path):
    tree.pages, settings = 4, exporting(feeds("added.jsonl", overwrite=False))
    crawl.fail(CHANGES, **settings)
    with (tmp_path / "added.jsonl").open("a") as file:
        file.write('{"path": "/other", "text": "kept"}\n')
    (tmp_path / "mended").touch()
    crawl.command("retry").succeed()

    worker = crawl.start(CHANGES, **settings)

    assert worker.wait() == 1 and "added.jsonl still has 1 item(s)" in worker.log
    assert redis.hget("spider:tree:state", "status") == "error"
    assert {("/1", "whole"), ("/other", "kept")} < set(texts_in(tmp_path / "added.jsonl"))


def test_a_changed_item_of_a_retry_during_the_run_is_there_once(crawl, tree, tmp_path):
    tree.pages, held = 4, tree.hold("/2")
    settings = exporting(feeds("items.json", "items.jsonl.gz"), feeds(*ADDED, overwrite=False))
    settings["ITEM_PIPELINES"] = '{"tests.support.pipelines.CommitsAtClose": 1}'
    worker = crawl.start(CHANGES, **settings)
    added = tmp_path / "added.csv"
    wait_until(lambda: added.exists() and "short" in added.read_text(), "the first try's item")
    (tmp_path / "mended").touch()
    crawl.command("retry").succeed()
    held.set()

    worker.succeed()

    for name in ("items.json", "items.jsonl.gz", *ADDED):
        assert texts_in(tmp_path / name) == [(path, "whole") for path in sorted(tree.paths)], name


@pytest.mark.parametrize(("are_all", "replaced"), [(True, {digest_of("1"): 1}), (False, {})])
def test_only_a_try_with_all_its_items_replaces_any(connection, are_all, replaced):
    client, want = QueueClient(connection, Keys("spider:unit"), 60), LeaseRequest(1, 0, 1)
    client.join(JoinOptions(journals=["feed"]))
    [first] = client.exchange([Push("http://site.test/")], want=want).leases
    items = Items.of("feed", ["1", "2"])
    client.exchange([Fail(first.id, Problem("spider_error", "", "", fault=True), items=items)])
    scripts.call(connection, client.keys, "operate", action="retry", ids=[str(first.id)])
    [second] = client.exchange(want=want).leases

    client.exchange([Ack(second.id, items=Items.of("feed", ["2", "3"], are_all=are_all))])

    claim = Journal(client, "feed").claim(["items.json"], closing=True)
    assert (claim.length, claim.replaced, claim.doubtful) == (3, replaced, {})


@pytest.mark.parametrize("is_live", [True, False])
def test_a_feed_is_refused_if_the_run_has_not_kept_its_items(connection, is_live):
    first, second = (QueueClient(connection, Keys("spider:unit"), 60) for _ in range(2))
    first.join(JoinOptions(revisit="all"))
    scraped = MergeStats([("item_scraped_count", "add", "7")])
    first.exchange([Push("http://site.test/"), scraped], leave=None if is_live else Leave())

    with pytest.raises(SettingError, match="would lack its first 7 item"):
        second.join(JoinOptions(revisit="all", journals=["feed"]))


def test_a_feed_that_comes_before_the_first_item_has_the_pages_in_hand_fetched_again(connection):
    first, second = (QueueClient(connection, Keys("spider:unit"), 60) for _ in range(2))
    first.join(JoinOptions(revisit="all"))
    [lease] = first.exchange(
        [Push("http://a.test/")], want=LeaseRequest(1, 0, 1, start=True)
    ).leases

    assert second.join(JoinOptions(revisit="all", journals=["feed"])).snapshot.waiting == 1
    with pytest.raises(scripts.StaleError):
        first.exchange([Ack(lease.id)])


def test_an_unfiltered_pager_runs_ahead_of_its_items_and_survives_a_kill(crawl, tree, tmp_path):
    body = """
        def parse(self, response):
            number = int(response.url[-1])
            if number < 2:
                yield response.follow(f"/{number + 1}", dont_filter=True)
            yield {"path": f"/{number}"}
        async def before_storing(self, item):
            if self.settings.getbool("HANG") and item["path"] == "/0":
                await asyncio.sleep(600)
    """
    first = crawl.start(body, HANG=True, **exporting(feeds("items.json")))
    tree.wait_for("/2")
    first.kill()
    statuses = iter([503])
    tree.answers["/0"] = lambda: next(statuses, None)

    crawl.run(body, **exporting(feeds("items.json")))

    assert paths_in(tmp_path / "items.json") == ["/0", "/1", "/2"]


def test_the_items_of_start_come_once_through_a_kill(crawl, redis, tmp_path):
    body = """
        async def start(self):
            for number in range(6):
                yield {"path": f"/{number}"}
                if number == 3 and self.settings.getbool("HANG"):
                    await asyncio.sleep(120)
    """
    first = crawl.start(body, HANG=True, **exporting(feeds("items.json")))
    wait_until(lambda: redis.hget("spider:tree:meta", "journal:feed") == "4", "four items")
    first.kill()

    crawl.run(body, **exporting(feeds("items.json")))

    assert paths_in(tmp_path / "items.json") == [f"/{number}" for number in range(6)]
    assert set(crawl.items.values()) == {1}


def test_a_compressed_journal_is_replayed_whole(crawl, tree, redis, held, tmp_path):
    body = """
        def parse(self, response):
            yield from response.follow_all(response.json())
            yield from ({"path": f"{response.url}#{number}"} for number in range(50))
    """
    first = crawl.start(body, **exporting(feeds("items.json")))
    wait_until(lambda: int(redis.hget("spider:tree:meta", "packed:feed") or 0) > 1200, "packing")
    size = redis.memory_usage("spider:tree:feed_journal", samples=0)
    first.kill()
    held.set()

    crawl.run(body, **exporting(feeds("items.json")))

    assert len(set(paths := paths_in(tmp_path / "items.json"))) == len(paths) == 2000
    assert size < 0.6 * 27 / 40 * (tmp_path / "items.json").stat().st_size


def test_a_full_redis_makes_the_items_wait(crawl, tree, redis, tmp_path):
    tree.pages, tree.fanout = 30, 30
    pages = [tree.hold(f"/{number}") for number in range(1, 30)]
    tree.answers |= {f"/{number}": [] for number in range(1, 30)}
    worker = crawl.start(**exporting(feeds("items.json")))
    wait_for_pages(redis, 1)
    redis.config_set("maxmemory", 1)
    for page in pages:
        page.set()
    worker.wait_for_log("is full, so new requests and items wait")
    assert redis.hget("spider:tree:meta", "journal:feed") == "1"

    redis.config_set("maxmemory", 0)

    worker.succeed()
    assert paths_in(tmp_path / "items.json") == sorted(tree.paths)


def test_a_run_with_no_end_writes_each_line_before_its_page_is_done(crawl, redis, held, tmp_path):
    options = exporting(feeds("items.jsonl", "items.csv")) | {"NHSA_KEEP_WAITING": True}
    (tmp_path / "items.jsonl").write_text('{"path": "old"}\n')
    os.utime(tmp_path / "items.jsonl", (0, 0))
    first = crawl.start(**options)
    wait_for_pages(redis)
    first.kill()
    held.set()

    for _ in range(2):
        crawl.start(**options)

    wait_for_pages(redis, 40)
    expected = sorted(crawl.site.paths)
    assert paths_in(tmp_path / "items.jsonl") == paths_in(tmp_path / "items.csv") == expected
    assert not redis.keys("*journal")


def export(
    path, items, exporter=CsvItemExporter, replay_from=None, began=None, replaced=(), **options
):
    with LineFile(path, replay_from, began=began) as file:
        writer = exporter(file, **options)
        if items and exporter is CsvItemExporter:
            file.follow_header(writer, items[0])
        for item in items:
            writer.export_item(item)
        with file.removing():
            for item in replaced:
                writer.export_item(item)
        writer.finish_exporting()
    return file


texts = st.text('a医",\r\n', max_size=4)
some_items = st.lists(st.fixed_dictionaries({"a": texts, "b": texts}), min_size=1, max_size=3)


@given(some_items, some_items, st.sampled_from(["items.csv", "items.jsonl"]), st.data())
def test_a_replay_completes_a_file_that_was_cut_anywhere(tmp_path_factory, old, new, name, data):
    path = tmp_path_factory.mktemp("feed") / name
    exporter = CsvItemExporter if name.endswith("csv") else JsonLinesItemExporter
    export(path, old, exporter, encoding="utf-8-sig")
    before = path.stat().st_size
    export(path, new, exporter, encoding="utf-8-sig")
    os.truncate(path, data.draw(st.integers(before, path.stat().st_size)))

    export(path, new, exporter, replay_from=before, encoding="utf-8-sig")

    assert read(path) == old + new


@given(some_items, some_items, st.sampled_from(["items.csv", "items.jsonl"]), st.data())
def test_a_replay_in_another_order_adds_only_the_rest(tmp_path_factory, old, new, name, data):
    path = tmp_path_factory.mktemp("feed") / name
    exporter = CsvItemExporter if name.endswith("csv") else JsonLinesItemExporter
    export(path, old, exporter)
    before = path.stat().st_size
    export(path, new[: data.draw(st.integers(0, len(new)))], exporter)

    export(path, data.draw(st.permutations(new)), exporter, replay_from=before, began=0)

    values = itemgetter("a", "b")
    assert sorted(map(values, read(path))) == sorted(map(values, old + new))


@given(some_items, some_items, some_items, st.sampled_from(["items.csv", "items.jsonl"]), st.data())
def test_replaced_records_leave_a_file(tmp_path_factory, old, kept, replaced, name, data):
    path = tmp_path_factory.mktemp("feed") / name
    exporter = CsvItemExporter if name.endswith("csv") else JsonLinesItemExporter
    export(path, old, exporter, encoding="utf-8-sig")
    before = path.stat().st_size
    export(path, data.draw(st.permutations(kept + replaced)), exporter, encoding="utf-8-sig")

    for _ in ("a retry", "the next retry"):
        export(path, kept, exporter, before, began=0, replaced=replaced, encoding="utf-8-sig")

    values, found = itemgetter("a", "b"), read(path)
    assert found[: len(old)] == old
    assert sorted(map(values, found)) == sorted(map(values, old + kept))


def test_they_stay_if_another_program_has_added_to_it(tmp_path):
    path, items = tmp_path / "items.jsonl", [{"a": 1}, {"a": 2}, {"other": 1}]
    export(path, items, JsonLinesItemExporter)

    file = export(path, items[1:2], JsonLinesItemExporter, 0, began=0, replaced=items[:1])

    assert read(path) == items and file.kept_unwanted == 1


def test_a_replay_keeps_what_another_program_has_added(tmp_path):
    path, items = tmp_path / "items.jsonl", [{"a": 1}, {"a": 2}, {"a": 3}]
    export(path, [items[0], {"other": 1}, items[1], {"other": 2}], JsonLinesItemExporter)

    export(path, items, JsonLinesItemExporter, replay_from=0)

    assert read(path) == [items[0], {"other": 1}, items[1], {"other": 2}, items[2]]


def test_a_second_writer_follows_the_header(tmp_path):
    path, options = tmp_path / "items.csv", {"delimiter": ";", "encoding": "gb18030"}
    export(path, [{"名称": "甲", "price": 1}], **options)

    export(path, [{"price": 2, "名称": "乙"}, {"price": 3}], **options)

    assert path.read_text("gb18030") == "名称;price\n甲;1\n乙;2\n;3\n"
