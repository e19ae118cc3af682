"""Exceptions, stalls and a Redis that refuses writes: no run is `completed` with a page missing."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, wait_until
from tests.support.relay import Relay
from tests.support.servers import RedisServer

FAULTY = "tests.support.faulty"
HANG = """
    async def before_storing(self, item):
        if item["path"] == "/3":
            await asyncio.sleep(3600)
"""
BLOCK = """
    def on_page(self, path):
        time.sleep(3600 if path == "/3" else 0)
"""


def failed(redis, tree):
    """The type of each dead letter, by its path."""
    problems = (json.loads(text)["problem"] for text in redis.hvals("spider:tree:failed"))
    return {problem["url"].removeprefix(tree.url): problem["type"] for problem in problems}


def status(redis):
    return redis.hget("spider:tree:state", "status")


def test_a_priority_of_true_is_a_priority(crawl, tree, redis):
    tree.pages = 11
    spider = """
        def parse(self, response):
            for link in response.json():
                yield response.follow(link, priority=link == "/3")
            yield {"path": response.url.removeprefix(self.site)}
    """

    crawl.run(spider)

    crawl.assert_once()
    assert status(redis) == "completed"


@pytest.mark.parametrize(
    ("settings", "letters"),
    [
        ({"DUPEFILTER_CLASS": f"{FAULTY}.RaisingFilter"}, {"/1": "child_error"}),
        ({"SCHEDULER": f"{FAULTY}.RaisingScheduler"}, {"/1": "child_error"}),
        ({"DUPEFILTER_CLASS": f"{FAULTY}.SpoilingFilter"}, {"/1": "child_error"}),
        (
            {"DUPEFILTER_CLASS": f"{FAULTY}.FilterThatLosesAReply"},
            {"/1": "child_error", "/12": "bad_request"},
        ),
    ],
    ids=["filter", "scheduler", "in Redis", "marked and not queued"],
)
def test_a_child_that_cannot_be_queued_fails_its_parent_alone(
    crawl, tree, redis, settings, letters
):
    tree.pages = 30

    crawl.fail(**settings, FAULTY_PATH="/12")

    assert (status(redis), failed(redis, tree)) == ("error", letters)
    assert set(crawl.items) == tree.paths - {"/12"}

    crawl.run(**settings, NHSA_REVISIT="never")

    crawl.assert_whole()
    assert (status(redis), tree.repeats) == ("completed", {"/1"})


def test_a_retry_or_a_redirect_that_cannot_be_queued_fails_its_request(crawl, tree, redis):
    tree.pages = 5
    tree.answers |= {"/1": 302, "/2": 503}

    crawl.fail(SCHEDULER=f"{FAULTY}.SchedulerWithoutSecondTries")

    assert (status(redis), failed(redis, tree)) == (
        "error",
        {"/1": "child_error", "/2": "child_error"},
    )


def test_a_subclassed_filter_loses_nothing_while_redis_times_out(crawl, tree, redis):
    tree.pages = 11
    pausing = """
        def on_page(self, path):
            if path == "/0":
                self.crawler.engine.scheduler.server.client_pause(1700)
    """

    crawl.run(pausing, DUPEFILTER_CLASS=f"{FAULTY}.RaisingFilter", NHSA_REDIS_TIMEOUT=0.5)

    crawl.assert_once()
    assert status(redis) == "completed"


def test_a_request_that_could_not_be_read_is_tried_by_the_next_run(crawl, tree, redis):
    redis.zadd("spider:tree:url_queue", {f"{tree.url}/a": 0})
    redis.hset("spider:tree:requests", f"{tree.url}/a", '{"callback": "other"}')
    tree.pages = 1
    crawl.fail()
    crawl.fail(NHSA_REVISIT="never")
    assert (status(redis), failed(redis, tree)) == ("error", {"/a": "bad_entry"})

    crawl.run("other = tree_spider.TreeSpider.parse", NHSA_REVISIT="never")

    assert (status(redis), set(crawl.items)) == ("completed", {"/0", "/a"})


@pytest.mark.parametrize("spider", [HANG, BLOCK], ids=["awaiting", "blocking"])
def test_a_stall_is_shown_and_its_work_is_taken_back(crawl, tree, redis, spider):
    tree.pages = 5
    stalled = crawl.start(spider, NHSA_LEASE_SECONDS=3, NHSA_STALL_SECONDS=4)
    tree.wait_for("/3")

    peer = crawl.run()

    crawl.assert_whole()
    assert stalled.wait() == 1
    assert "loses them (NHSA_STALL_SECONDS)" in stalled.log
    assert "stalled" in redis.lindex("spider:tree:errors", 0)
    assert "Traceback" not in peer.log


def test_a_stalled_worker_is_named_to_its_peers_and_to_a_worker_that_comes_after_a_stop(
    crawl, tree, redis
):
    tree.pages = 5
    hung = crawl.start(HANG, NHSA_LEASE_SECONDS=3)
    tree.wait_for("/3")
    peer, name = crawl.start(), f"pid {hung.process.pid} has moved none of its 1 request(s)"
    peer.wait_for_log(name)
    shown = crawl.command("status", "--json").json()
    [worker] = [worker for worker in shown["workers"] if worker["stalled"]]
    assert (worker["pid"], worker["rate"]) == (hung.process.pid, 0)
    assert f"{tree.url}/3" in shown["last_error"]

    crawl.command("stop").succeed()
    peer.succeed()
    late = crawl.start()

    assert late.wait() == 1
    assert "is being stopped" in late.log
    assert name in late.log


def test_a_worker_left_on_a_demoted_primary_reconnects(crawl, tree, redis_server, tmp_path):
    tree.pages, page = 30, tree.hold("/1")
    old = redis_server.client
    old.config_set("repl-diskless-sync-delay", 0)
    follow = f"replicaof 127.0.0.1 {redis_server.port}"
    with Relay(redis_server.port) as address, RedisServer(tmp_path / "new", follow) as new:
        worker = crawl.start(REDIS_URL=address.url)
        tree.wait_for("/1")
        wait_until(lambda: new.client.exists("spider:tree:leases"), "the replica")

        new.client.replicaof("no", "one")
        address.lead_to(new.port)
        old.replicaof("127.0.0.1", new.port)
        page.set()

        worker.succeed()
        assert status(new.client) == "completed"
    crawl.assert_whole()


def test_a_crawl_that_frees_memory_goes_on_in_a_full_redis(crawl, tree, redis):
    tree.pages = 0
    heavy = """
        async def start(self):
            for number in range(300):
                yield scrapy.Request(f"{self.site}/p{number}", meta={"ballast": "x" * 50_000})
    """
    first = crawl.start(heavy + "    run_spec = RunSpec(max_leases=lambda: -1)")
    wait_until(lambda: redis.hget("spider:tree:meta", "started"), "the start")
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] - 5_000_000)
    assert crawl.command("stop", "--json").json() == {"workers": 1}
    first.succeed()
    assert status(redis) == "stopped"
    tree.answers["/p0"] = ["/child"]

    crawl.run(heavy)

    assert (status(redis), len(crawl.items), tree.repeats) == ("completed", 301, set())


def test_a_stop_passes_a_full_redis_with_requests_still_unsent(crawl, tree, redis):
    page = tree.hold("/0")
    worker = crawl.start()
    tree.wait_for("/0")
    redis.config_set("maxmemory", 1)
    page.set()
    worker.wait_for_log("is full")

    crawl.command("stop").succeed()

    worker.succeed()
    assert (status(redis), redis.zcard("spider:tree:url_queue")) == ("stopped", 10)


def test_scrapy_fetch_leaves_a_crawl_alone_when_the_components_are_set_one_by_one(
    scrapy, tree, redis_server, redis
):
    redis.zadd("spider:default:url_queue", {f"{tree.url}/waiting": 0})
    components = [
        "-sSCHEDULER=scrapy_nhsa.scheduler.Scheduler",
        "-sDUPEFILTER_CLASS=scrapy_nhsa.dupefilter.DupeFilter",
        '-sEXTENSIONS={"scrapy_nhsa.extensions.StatsExtension": 500}',
    ]

    fetch = scrapy("fetch", f"{tree.url}/1", *components, REDIS_URL=redis_server.url).succeed()

    assert "/11" in fetch.stdout
    assert (set(tree.counts), redis.keys()) == ({"/1"}, ["spider:default:url_queue"])


SCRIPT = """
import sys, time, scrapy, scrapy.crawler
class Shop(scrapy.Spider):
    name = "shop"
    def __init__(self, size=10, **kwargs):
        super().__init__(**kwargs)
        self.size, self.began = size, time.time()
settings = {"SCHEDULER": "scrapy_nhsa.scheduler.Scheduler", "REDIS_URL": sys.argv[2]}
process = getattr(scrapy.crawler, sys.argv[1])(
    settings | {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
)
process.crawl(Shop, region="north", size=3)
process.start()
"""


@pytest.mark.slow
@pytest.mark.parametrize("process", ["CrawlerProcess", "AsyncCrawlerProcess"])
def test_a_scripts_arguments_are_known_and_its_own_attributes_are_not(redis_server, redis, process):
    subprocess.run([sys.executable, "-c", SCRIPT, process, redis_server.url], cwd=ROOT, check=True)

    assert json.loads(redis.hget("spider:shop:meta", "arguments")).keys() == {"region", "size"}
