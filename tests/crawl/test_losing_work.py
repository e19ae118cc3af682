"""Workers die, stall and stop, and no page is lost."""

import os
import signal
import time

import pytest

from scrapy_nhsa.leases.replies import Delivery
from tests.support import wait_until
from tests.support.servers import program

# As if on another machine, so that only the lease can tell that it is dead.
ELSEWHERE = """
    def __init__(self):
        from scrapy_nhsa.leases import machine
        machine._machine = lambda: str(os.getpid())
"""
STUCK_IN_PIPELINE = """
    async def before_storing(self, item):
        if item["path"] == "/3":
            self.logger.info("In the pipeline")
            await asyncio.sleep(300)
"""


def leased_paths(redis, site):
    leases = (Delivery.read(text.encode()) for text in redis.hvals("spider:tree:leases"))
    return {lease.member.decode().removeprefix(site.url) for lease in leases}


def test_a_survivor_finishes_the_pages_of_a_worker_killed_in_a_download(crawl, tree, redis):
    page = tree.hold("/3")
    victim = crawl.start(ELSEWHERE, NHSA_LEASE_SECONDS=3)
    tree.wait_for("/3")
    victim.kill()
    held = leased_paths(redis, tree)
    page.set()

    crawl.run(ELSEWHERE, NHSA_LEASE_SECONDS=3)

    crawl.assert_whole()
    assert "/3" in tree.repeats
    assert tree.repeats <= held


def test_a_restart_takes_over_at_once_from_a_worker_killed_in_a_pipeline(crawl, tree, redis):
    victim = crawl.start(STUCK_IN_PIPELINE, NHSA_LEASE_SECONDS=3600)
    victim.wait_for_log("In the pipeline")
    victim.kill()
    held = leased_paths(redis, tree)
    assert crawl.command("status", "--json").json()["status"] == "interrupted"

    crawl.run(NHSA_LEASE_SECONDS=3600)

    crawl.assert_whole()
    assert "/3" in tree.repeats
    assert tree.repeats <= held


def test_slow_is_not_dead(crawl, tree):
    tree.pages = 12
    tree.answers["/1"] = lambda: time.sleep(9)
    blocking = """
        def on_page(self, path):
            time.sleep(7 if path == "/2" else 0)
    """

    workers = [crawl.start(blocking, NHSA_LEASE_SECONDS=3, DOWNLOAD_DELAY=2) for _ in range(3)]

    for worker in workers:
        worker.succeed()
    crawl.assert_once()


def test_a_frozen_worker_loses_its_lease_and_cannot_acknowledge(crawl, tree, redis):
    page = tree.hold("/3")
    frozen = crawl.start(NHSA_LEASE_SECONDS=2)
    tree.wait_for("/3")
    frozen.signal(signal.SIGSTOP)
    page.set()
    again = tree.hold("/3")
    other = crawl.start(NHSA_LEASE_SECONDS=2)
    wait_until(lambda: tree.counts["/3"] == 2, "the second delivery")

    frozen.signal(signal.SIGCONT)
    frozen.wait_for_log("joining again")
    wait_until(lambda: crawl.items["/3"] and leased_paths(redis, tree) == {"/3"}, "all the rest")

    assert not redis.sismember("spider:tree:crawled_urls", f"{tree.url}/3")
    again.set()
    frozen.succeed()
    other.succeed()
    crawl.assert_whole()
    assert redis.scard("spider:tree:crawled_urls") == 200


def test_failed_is_not_done(crawl, tree, redis):
    tree.pages = 20
    tree.answers["/1"] = 503
    crawl.fail()
    [failed] = crawl.command("errors", "--failed", "--json").json()
    assert (failed["url"], failed["message"]) == (f"{tree.url}/1", "HTTP 503")
    assert redis.hget("spider:tree:state", "status") == "error"
    assert not redis.sismember("spider:tree:crawled_urls", failed["url"])
    statuses = [503, 503]  # It has all its retries again.
    tree.answers["/1"] = lambda: statuses.pop() if statuses else None

    assert crawl.command("retry", "--url", failed["url"], "--json").json() == {"queued": 1}
    crawl.run()

    crawl.assert_whole()
    assert tree.repeats == {"/1"}
    assert redis.hget("spider:tree:state", "status") == "completed"


def test_a_page_whose_callback_or_pipeline_raises_is_fetched_by_the_next_run(crawl, tree):
    tree.pages = 20
    broken = """
        def on_page(self, path):
            assert path != "/1"
        async def before_storing(self, item):
            assert item["path"] != "/2"
    """
    crawl.fail(broken)
    failed = crawl.command("errors", "--failed", "--json").json()
    assert sorted(row["type"] for row in failed) == ["item_error", "spider_error"]

    crawl.run(NHSA_REVISIT="never")

    crawl.assert_whole()
    assert tree.repeats == {"/1", "/2"}


@pytest.mark.parametrize("dont_filter", [False, True])
def test_a_failed_start_request_has_one_record_and_is_fetched_in_the_end(crawl, tree, dont_filter):
    seed = f"""
        async def start(self):
            yield scrapy.Request(self.site + "/a", dont_filter={dont_filter})
    """
    tree.answers["/a"] = 503
    crawl.fail(seed)
    crawl.fail(seed)
    assert len(crawl.command("errors", "--failed", "--json").json()) == 1
    del tree.answers["/a"]

    crawl.run(seed)

    assert set(crawl.items) == {"/a"}


def test_endless_redirects_are_a_failure(crawl, tree, redis):
    tree.answers |= {"/0" + "/moved" * hops: 302 for hops in range(30)}

    crawl.fail()

    state = redis.hmget("spider:tree:state", "status", "last_error")
    assert state == ["error", "IgnoreRequest: max redirections reached"]


def test_a_stop_does_not_wait_out_the_download_delay(crawl, tree, redis):
    # As a setting, it would hold the first page too on a machine that has just booted.
    slow_down = """
        def on_page(self, path):
            for slot in self.crawler.engine.downloader.slots.values():
                slot.delay, slot.lastseen = 3600, time.monotonic()
    """
    worker = crawl.start(slow_down)
    wait_until(lambda: crawl.items["/0"] and redis.hlen("spider:tree:leases") > 1, "waiting pages")

    redis.hset("spider:tree:state", "status", "stopping")

    worker.succeed(60)
    assert redis.zcard("spider:tree:url_queue") == 10
    assert "exception_count" not in worker.log and "'downloader/request_count': 1," in worker.log


@pytest.mark.parametrize("how", ["signal", "stop", "pause"])
def test_a_spider_that_closes_itself_can_still_be_cut_short(crawl, tree, how):
    closing = """
        def on_page(self, path):
            if path != "/0":
                raise scrapy.exceptions.CloseSpider("enough")

        def slow_down(self, request):
            if not request.url.endswith("/0"):
                self.crawler.engine.downloader.slots["127.0.0.1"].delay = 3600

        async def start(self):
            self.crawler.signals.connect(self.slow_down, scrapy.signals.response_downloaded)
            yield scrapy.Request(f"{self.site}/0")
    """
    settings = {"DOWNLOAD_DELAY": 0.001, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    worker = crawl.start(closing, NHSA_STATELESS=True, **settings)
    worker.wait_for_log("Closing spider (enough)")

    if how == "signal":
        worker.signal()
    else:
        crawl.command(how).succeed()

    worker.succeed(60)
    assert len(tree.hits) <= 3


def test_a_page_whose_callback_closes_the_spider_is_kept_for_a_retry(crawl, tree):
    tree.pages = 20
    banned = """
        def on_page(self, path):
            if path == "/1":
                raise scrapy.exceptions.CloseSpider("banned")
    """
    crawl.run(banned, NHSA_REVISIT="never")

    assert crawl.command("retry", "--json").json() == {"queued": 1}
    crawl.run()

    crawl.assert_whole()
    assert tree.repeats == {"/1"}


def test_a_request_that_kills_its_worker_is_set_aside(crawl, tree):
    tree.pages = 60
    deadly = """
        def on_page(self, path):
            if path == "/25":
                os._exit(9)
    """

    assert [crawl.start(deadly).wait() for _ in range(5)] == [9, 9, 9, 9, 1]

    assert set(crawl.items) == tree.paths - {"/25"}
    [failed] = crawl.command("errors", "--failed", "--json").json()
    assert (failed["type"], failed["url"]) == ("killed_worker", f"{tree.url}/25")


def test_workers_clocks_do_not_matter(crawl, tree, redis):
    def start(offset):
        shift = [program("faketime"), "--exclude-monotonic", "-m", "-f", offset]
        return crawl.start(ELSEWHERE, wrapper=shift, NHSA_LEASE_SECONDS=3)

    page = tree.hold("/3")
    slow = start("-10m")
    tree.wait_for("/3")
    fast = start("+10m")
    fast.wait_for_log("Joining the run")
    time.sleep(4)
    assert not tree.repeats

    workers = crawl.command("status", "--json").json()["workers"]
    [holder] = [worker["pid"] for worker in workers if worker["held"]]
    os.kill(holder, signal.SIGKILL)  # faketime runs it as its child.
    slow.wait()
    page.set()

    fast.succeed(60)
    crawl.assert_whole()
    assert tree.repeats == {"/3"}


@pytest.mark.parametrize("how", ["SIGTERM", "item limit"])
def test_a_clean_stop_hands_everything_back(crawl, tree, redis, how):
    limit = {"CLOSESPIDER_ITEMCOUNT": 30, "NHSA_REVISIT": "never"} if how == "item limit" else {}
    first = crawl.start(NHSA_RATE_LIMIT=20, **limit)
    if how == "SIGTERM":
        tree.wait_for(30)
        first.signal()
    first.succeed()
    assert len(crawl.items) < 200
    assert redis.hget("spider:tree:state", "status") == "stopped"
    assert not redis.exists("spider:tree:leases", "spider:tree:heartbeats")

    crawl.run()

    crawl.assert_once()


def test_a_forced_stop_loses_nothing(crawl, tree):
    page = tree.hold("/3")
    first = crawl.start()
    tree.wait_for("/3")
    first.signal(signal.SIGINT)
    first.wait_for_log("shutting down gracefully")
    first.signal(signal.SIGINT)
    first.wait()
    page.set()

    crawl.run()

    crawl.assert_whole()


START = """
    async def start(self):
        for name in NAMES:
            yield scrapy.Request(f"{self.site}/{name}", dont_filter=True)
            if name == "b" and DIES:
                await asyncio.sleep(300)
"""


@pytest.mark.parametrize(("again", "repeats"), [("abcd", set()), ("dcba", {"/a", "/b"})])
def test_another_worker_takes_over_the_start_requests(crawl, tree, redis, again, repeats):
    first = crawl.start(START.replace("NAMES", "'abcd'").replace("DIES", "True"))
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 2, "two pages")
    first.kill()

    crawl.run(START.replace("NAMES", repr(again)).replace("DIES", "False"))

    assert set(tree.counts) == {"/a", "/b", "/c", "/d"}
    assert tree.repeats == repeats


def test_a_start_that_raises_makes_the_run_an_error(crawl, tree, redis):
    failing = """
        async def start(self):
            yield scrapy.Request(f"{self.site}/a")
            raise OSError("no seeds")
    """

    crawl.fail(failing)

    assert set(crawl.items) == {"/a"}
    state = redis.hmget("spider:tree:state", "status", "last_error")
    assert state == ["error", "OSError: no seeds"]
