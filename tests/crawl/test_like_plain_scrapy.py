"""With no setting, a run has plain Scrapy's order, pace, stats and files."""

import json
from statistics import median

import pytest
from scrapy import Request, Spider
from scrapy.settings import Settings
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.test import get_crawler

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import Order
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.engine.state.stats import SharedStats
from scrapy_nhsa.engine.worker.gate import delay_as_rate
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import LeaseRequest, Push
from tests.support import wait_until

KEYS = Keys("spider:unit")
FIFO = "scrapy.squeues.FifoMemoryQueue"


def start_two(crawl, redis, first_page, *arguments, **settings):
    page = crawl.site.hold(first_page)
    workers = [crawl.start(*arguments, **settings) for _ in range(2)]
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == 2, "both workers")
    page.set()
    return workers


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, "urgent b a start1 start2"),
        ({"SCHEDULER_MEMORY_QUEUE": FIFO}, "urgent a b start1 start2"),
        ({"SCHEDULER_START_MEMORY_QUEUE": None}, "urgent b start2 a start1"),
        ({"NHSA_QUEUE_ORDER": "fifo"}, "urgent start1 a start2 b"),
    ],
)
def test_the_order_is_that_of_scrapys_queues(connection, settings, wanted):
    order, pushes = Order.read(Options(Settings(settings))), []
    for name in ("start1", "a", "urgent", "start2", "b"):
        request = Request(f"http://site.test/{name}", meta={"is_start_request": "start" in name})
        pushes.append(push := Push(request.url, priority=int(name == "urgent")))
        order.place(request, push)
    client = QueueClient(connection, KEYS, 60, lifo=order.lifo)
    client.join()

    leases = client.exchange(pushes, want=LeaseRequest(9, 0, default_room=9)).leases

    assert " ".join(each.member.decode().rpartition("/")[2] for each in leases) == wanted


@pytest.mark.parametrize("workers", [1, 2])
def test_a_link_is_followed_before_it_expires(crawl, tree, redis, workers):
    spider = """
        async def start(self):
            yield scrapy.Request(f"{self.site}/first")
            for number in range(200):
                yield scrapy.Request(f"{self.site}/page{number}")
    """
    tree.answers = {f"/page{number}": [f"/link{number}"] for number in range(200)}
    tree.held = dict.fromkeys(tree.answers, tree.hold("/first"))
    crawls = [crawl.start(spider) for _ in range(workers)]
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == workers, "the workers")
    tree.held["/page0"].set()
    for worker in crawls:
        worker.succeed()

    turn = {hit.path: number for number, hit in enumerate(tree.hits)}
    waits = [turn[f"/link{number}"] - turn[f"/page{number}"] for number in range(200)]
    # On a busy machine, one of two workers may stand still while the other goes on.
    assert (max(waits) if workers == 1 else median(waits)) <= 50


def test_no_start_request_is_leased_ahead_until_the_first_pages_have_given_no_links():
    spider = Spider("wide")
    spider.settings = Settings({"CONCURRENT_REQUESTS": 4})
    held = HeldRequests(spider, Outbox())
    assert held.lease_request().start_room == 4

    for number in range(4):
        held.add(request := Request(f"http://site.test/{number}"), Lease(request))
        held.end(request)

    assert held.lease_request().start_room is None


def test_download_delay_holds_for_all_workers_together(crawl, tree, redis):
    tree.pages = 41

    for worker in start_two(crawl, redis, "/0", DOWNLOAD_DELAY=0.1):
        worker.succeed()

    times = [hit.time for hit in tree.hits[1:]]
    assert len({hit.worker for hit in tree.hits}) == 2
    assert (len(times) - 1) / (times[-1] - times[0]) <= 11


def test_each_download_slot_has_the_rate_of_its_own_delay():
    spider = Spider("slots")
    spider.settings = Settings()
    assert delay_as_rate(spider) is None

    slots = {"slow": {"delay": 2}, "free": {"delay": 0}, "wide": {"concurrency": 9}}
    spider.settings = Settings({"DOWNLOAD_DELAY": 0.25, "DOWNLOAD_SLOTS": slots})
    assert list(map(delay_as_rate(spider), [*slots, "other"])) == [0.5, 0, 4, 4]


def test_counts_add_up_and_other_stats_do_not(connection):
    collectors, workers = [MemoryStatsCollector(get_crawler()) for _ in range(2)], []
    for number, stats in enumerate(collectors, 1):
        client = QueueClient(connection, KEYS, 60)
        workers.append((client, SharedStats(stats, client.join().snapshot.run)))
        stats.set_value("shops", 0)
        stats.inc_value("shops", number)
        stats.set_value("listed", 60)
        stats.max_value("dearest", 10 / number)
        stats.min_value("cheapest", 10 / number)

    for client, shared in workers * 2:
        ops = filter(None, [shared.changes(now=True)])
        shared.receive(client.exchange(list(ops), totals=True).stats)

    for stats in collectors:
        assert stats.get_stats() == {"shops": 3, "listed": 60, "dearest": 10, "cheapest": 5}
    assert [shared.own("shops") for _, shared in workers] == [1, 2]


REPORTING = """
    def closed(self, reason):
        stats = self.crawler.stats
        print(stats.get_value("item_scraped_count"), stats.get_value("start_time").isoformat())
"""


def test_each_worker_closes_with_the_runs_total_and_start_time(crawl, tree, redis):
    tree.pages, page = 60, tree.hold("/4")
    killed = crawl.start(REPORTING)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 49, "all but the held branch")
    killed.kill()
    started = json.loads(crawl.command("status", "--stats", "--json").succeed().stdout)["stats"]
    workers = [crawl.start(REPORTING) for _ in range(2)]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 2, "both workers")
    page.set()

    for worker in workers:
        total, start_time = worker.succeed().stdout.split()
        assert (total, start_time[:26]) == ("60", started["start_time"].replace(" ", "T")[:26])


def test_a_file_that_runs_out_of_retries_is_a_failure_and_is_tried_again(crawl, tree, tmp_path):
    spider = """
        def parse(self, response):
            yield {"file_urls": [f"{self.site}/file", f"{self.site}/gone"]}
    """
    settings = {
        "ITEM_PIPELINES": '{"scrapy.pipelines.files.FilesPipeline": 1}',
        "FILES_STORE": tmp_path / "files",
    }
    tree.answers = {"/file": 503, "/gone": 404}
    crawl.fail(spider, **settings)
    [failed] = crawl.command("errors", "--failed", "--json").json()
    assert failed["message"] == f"its file {tree.url}/file is not saved: HTTP 503"
    del tree.answers["/file"]

    crawl.run(spider, NHSA_REVISIT="never", **settings)

    assert len(list((tmp_path / "files/full").iterdir())) == 1


def test_a_file_that_cannot_be_fetched_or_written_is_a_failure(crawl, tree, redis, tmp_path):
    spider = """
        def parse(self, response):
            yield from response.follow_all(response.json())
            site = "http://127.0.0.1:9" if response.url.endswith("/0") else self.site
            yield {"file_urls": [f"{site}/file"]}
    """
    tree.pages = 2
    (tmp_path / "files").mkdir()
    (tmp_path / "files/full").touch()

    pipelines = '{"scrapy.pipelines.files.FilesPipeline": 1}'
    crawl.fail(spider, ITEM_PIPELINES=pipelines, FILES_STORE=tmp_path / "files")

    problems = [json.loads(text)["problem"] for text in redis.hvals("spider:tree:failed")]
    assert [problem["type"] for problem in problems] == ["file_error"] * 2


def test_a_file_that_a_killed_worker_has_written_is_downloaded_again(crawl, tree, tmp_path):
    spider = """
        async def parse(self, response):
            yield {"file_urls": [f"{self.site}/file"]}
            await self.crawler.engine.download_async(scrapy.Request(f"{self.site}/held"))
    """
    settings = {
        "ITEM_PIPELINES": '{"scrapy.pipelines.files.FilesPipeline": 1}',
        "FILES_STORE": tmp_path / "files",
        "FEEDS": '{"items.json": {"format": "json", "overwrite": true}}',
    }
    held, killed = tree.hold("/held"), crawl.start(spider, **settings)
    [file] = wait_until(lambda: list(tmp_path.glob("files/full/*")), "the file")
    killed.kill()
    file.write_text("[")  # As if the kill had cut it short.
    held.set()

    def status_after_a_crawl():
        crawl.run(spider, **settings)
        [item] = json.loads((tmp_path / "items.json").read_text())
        return item["files"][0]["status"]

    assert (status_after_a_crawl(), file.read_text()) == ("downloaded", "[]")
    assert status_after_a_crawl() == "uptodate"


def test_a_closing_limit_counts_the_whole_run(crawl, tree, redis):
    tree.pages, tree.fanout, page = 100, 1, tree.hold("/30")
    killed = crawl.start(CLOSESPIDER_ITEMCOUNT=40)
    wait_until(lambda: redis.scard("spider:tree:crawled_urls") == 30, "the first pages")
    killed.kill()
    page.set()

    assert "closespider_itemcount" in crawl.run(CLOSESPIDER_ITEMCOUNT=40).log

    assert 40 <= len(crawl.items) <= 42
