"""How workers start, share, flush and finish a run."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support import wait_until


def test_a_second_worker_waits_shares_the_links_and_both_end(crawl, tree, redis):
    tree.pages, tree.fanout, tree.delay = 51, 50, 0.5
    start = """
        async def start(self):
            yield scrapy.Request(f"{self.site}/list", dont_filter=True)
    """
    tree.answers["/list"] = [f"/{number}" for number in range(1, 51)]
    page = tree.hold("/list")
    workers = [crawl.start(start), crawl.start(start)]
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == 2, "both workers")
    tree.wait_for("/list")
    page.set()

    for worker in workers:
        worker.succeed()

    crawl.assert_once()
    assert {hit.worker for hit in tree.hits[1:]} == {"worker1", "worker2"}
    assert redis.hget("spider:tree:state", "status") == "completed"


def test_a_waiting_worker_fetches_a_seed_that_comes_late(crawl, tree, redis):
    idle = """
        async def start(self):
            return
            yield
    """
    worker = crawl.start(idle, cold=True, NHSA_KEEP_WAITING=True)  # Imports may warn too.
    wait_until(lambda: redis.hget("spider:tree:state", "phase") == "detail_crawling", "the start")
    time.sleep(6)  # Past the engine's heartbeat, at which it would close.

    redis.zadd("spider:tree:url_queue", {f"{tree.url}/late": 0})

    wait_until(lambda: crawl.items["/late"], "the seed")
    assert worker.running
    assert "Warning" not in worker.log


def test_tomorrows_run_reads_the_list_again_and_only_new_pages(crawl, tree):
    start = "start_urls = [os.environ['SITE'] + '/list']\nstart = scrapy.Spider.start"
    tree.answers["/list"] = ["/a", "/b"]
    crawl.run(start)
    tree.hits.clear()
    tree.answers["/list"] = ["/c", "/d", "/a", "/b"]

    crawl.run(start, NHSA_REVISIT="never")

    assert tree.counts == {"/list": 1, "/c": 1, "/d": 1}


# Scrapy logs its first count before its engine runs, and until then a signal closes no spider.
SAYS_WHEN_RUNNING = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.idles, scrapy.signals.scheduler_empty)
        return spider

    def idles(self):
        if self.crawler.engine.running:
            self.logger.info("The engine runs")
"""


def test_joining_and_leaving_never_erase_a_live_crawl(crawl, tree, redis):
    page = tree.hold("/3")
    busy = crawl.start(SCHEDULER_PERSIST=False, SCHEDULER_FLUSH_ON_START=True)
    tree.wait_for("/3")
    late = crawl.start(SAYS_WHEN_RUNNING, SCHEDULER_PERSIST=False, SCHEDULER_FLUSH_ON_START=True)
    late.wait_for_log("no flush, because other workers are alive")
    late.wait_for_log("Crawled 0 pages")
    late.wait_for_log("The engine runs")
    late.signal()
    assert "no flush: other workers are alive" in late.succeed().log
    assert redis.exists("spider:tree:visited_urls")
    page.set()

    assert "flushed the crawl's keys, dropping 0 waiting" in busy.succeed().log

    crawl.assert_once()
    assert redis.keys() == []


def test_a_worker_with_other_arguments_is_another_job_and_does_not_show_them(crawl, tree):
    tree.hold("/0")
    crawl.start(arguments=["password=hunter2", "_job=1"])
    tree.wait_for("/0")

    other = crawl.start(arguments=["password=hunter3"])
    same = crawl.start(arguments=["password=hunter2", "_job=2"])
    named = crawl.start(arguments=["password=hunter3"], NHSA_KEEP_WAITING=True)

    other.wait_for_log("with keys of its own")
    other.wait_for_log("Beginning a new run: spider:tree@")
    assert 'run with the arguments {"password"' in named.fail().log
    assert "hunter" not in other.log + named.log
    same.wait_for_log("Joining the run")


def test_flush_on_start_crawls_everything_again(crawl, tree):
    tree.pages = 20
    crawl.run()

    crawl.run(SCHEDULER_FLUSH_ON_START=True)

    assert set(tree.counts.values()) == {2}


def test_a_batch_label_flushes_once_and_an_old_one_is_refused(crawl, tree):
    tree.pages = 20
    for label in ("monday", "monday", "tuesday"):
        crawl.run(NHSA_BATCH=label)

    old = crawl.start(NHSA_BATCH="monday")

    assert old.wait() == 1
    assert "the current one is 'tuesday'" in old.log
    assert set(tree.counts.values()) == {2}


def test_the_flush_command_asks_refuses_and_can_be_forced(crawl, tree, redis):
    page = tree.hold("/3")
    worker = crawl.start()
    tree.wait_for("/3")
    unasked, refused = crawl.command("flush"), crawl.command("flush", "--yes")
    assert (unasked.wait(), refused.wait()) == (1, 1)
    assert "--yes" in unasked.log
    assert "1 live worker" in refused.log

    crawl.command("flush", "--yes", "--force").succeed()
    page.set()

    worker.wait()
    assert "were flushed" in worker.log
    assert redis.keys() == []


@pytest.mark.parametrize(
    ("call", "left"), [("flush()", set()), ("df.clear()", {"crawled_urls", "state"})]
)
def test_a_spider_can_flush_or_clear(crawl, tree, redis, call, left):
    tree.pages = 5

    worker = crawl.run(f"def closed(self, reason):\n    self.crawler.engine.scheduler.{call}")

    names = ("visited_urls", "crawled_urls", "state")
    assert {name for name in names if redis.exists(f"spider:tree:{name}")} == left
    assert "ERROR" not in worker.log


def test_stats_add_up_over_workers_in_different_zones(crawl, tree, redis, monkeypatch):
    recording = """
        def closed(self, reason):
            from datetime import datetime
            stats = self.crawler.stats
            stats.inc_value("weight", 1.5)
            stats.set_value("word", "医保")
            stats.set_value("moment", datetime.fromtimestamp(1_800_000_000))
    """
    page = tree.hold("/0")
    workers = []
    for zone in ("UTC", "CST-8"):
        monkeypatch.setenv("TZ", zone)
        workers.append(crawl.start(recording))
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == 2, "both workers")
    page.set()
    for worker in workers:
        assert "ERROR" not in worker.succeed().log

    stats = crawl.command("status", "--stats", "--json").json()["stats"]

    assert stats["item_scraped_count"] == 200
    assert (repr(stats["weight"]), stats["word"]) == ("3.0", "医保")
    assert datetime.fromisoformat(stats["moment"]) == datetime.fromtimestamp(1_800_000_000, UTC)
    assert stats["start_time"] < stats["finish_time"]


def test_pause_resume_and_stop_reach_all_workers(crawl, tree, redis):
    def status_is(wanted):
        wait_until(lambda: redis.hget("spider:tree:state", "status") == wanted, wanted)

    workers = [crawl.start(NHSA_RATE_LIMIT=5) for _ in range(2)]
    wait_until(lambda: len({hit.worker for hit in tree.hits}) == 2, "both workers")

    assert crawl.command("pause", "--json").json() == {"workers": 2}
    status_is("paused")
    paused_at = len(tree.hits)
    shown = crawl.command("status").succeed().stdout
    assert shown.count("Worker") == 2
    assert "scrapy nhsa resume tree" in shown
    assert len(tree.hits) == paused_at

    crawl.command("resume").succeed()
    tree.wait_for(paused_at + 2)
    redis.hset("spider:tree:state", "paused", 1)
    status_is("paused")
    crawl.command("stop").succeed()
    for worker in workers:
        worker.succeed()
    status_is("stopped")

    crawl.run()
    crawl.assert_once()


def test_entries_typed_by_hand_are_crawled_or_set_aside(crawl, tree, redis):
    tree.pages = 1
    redis.zadd("spider:tree:url_queue", {f"{tree.url}/a": 0, "junk": 0, "file:///etc/hostname": 0})
    redis.lpush("spider:tree:links_queue", json.dumps({"url": f"{tree.url}/b"}), b"\xff{", "[1]")

    crawl.run()

    assert set(crawl.items) == {"/0", "/a", "/b"}
    assert redis.hmget("spider:tree:state", "status", "error_count") == ["completed", "4"]
    failed = crawl.command("errors", "--failed", "--json").json()
    assert {row["entry"] for row in failed} == {"junk", "file:///etc/hostname", "\ufffd{", "[1]"}


def test_a_forgotten_url_is_followed_again(crawl, tree):
    tree.pages = 5
    crawl.run()

    crawl.command("retry", "--forget", f"{tree.url}/0").succeed()
    crawl.run(NHSA_REVISIT="never")

    assert tree.repeats == {"/0"}


def test_the_rate_limit_holds_over_four_workers_and_their_retries(crawl, tree, redis):
    tree.pages = 100
    tree.answers |= {f"/{number}": 503 for number in range(90, 100)}
    page = tree.hold("/0")
    workers = [crawl.start(NHSA_RATE_LIMIT=20) for _ in range(4)]
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == 4, "all workers")
    page.set()
    for worker in workers:
        worker.fail()

    times = [hit.time for hit in tree.hits[1:]]
    assert len(times) == 119
    assert len({hit.worker for hit in tree.hits}) > 1
    assert (len(times) - 1) / (times[-1] - times[0]) <= 21


def test_a_slow_host_does_not_hold_up_another(crawl, tree):
    slow = tree.url.replace("127.0.0.1", "localhost")
    tree.answers["/0"] = [f"{slow}/slow{n}" for n in range(700)] + [f"/quick{n}" for n in range(30)]
    stuck = tree.hold("/slow0")
    tree.held |= {f"/slow{n}": stuck for n in range(700)}

    crawl.start(CONCURRENT_REQUESTS_PER_DOMAIN=4)

    wait_until(lambda: sum(path.startswith("/quick") for path in crawl.items) == 30, "the quick")
    assert not any(path.startswith("/slow") for path in crawl.items)
