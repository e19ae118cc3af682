"""Where plain Scrapy's order is the same on every run, a lone worker has that order."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest
from scrapy import Spider
from scrapy.core.downloader import Slot
from scrapy.utils.test import get_crawler

from scrapy_nhsa.engine.held.in_step import InStep
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.leases.ops import Ack, Push, Release
from scrapy_nhsa.leases.replies import RunSnapshot
from tests.support import wait_until

ONE = {"CONCURRENT_REQUESTS": 1}
TEMPLATE = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "DOWNLOAD_DELAY": 0.001}
"""As `scrapy startproject` writes it, with a shorter delay."""
FEW_SLOTS = TEMPLATE | {"CONCURRENT_REQUESTS": 4}
BREADTH_FIRST = {"SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue", "DEPTH_PRIORITY": 1}
BY_PRIORITY = {"SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue"}
FILES = {"ITEM_PIPELINES": '{"scrapy.pipelines.files.FilesPipeline": 1}'}
THROTTLED = {
    "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
    "AUTOTHROTTLE_ENABLED": True,
    "AUTOTHROTTLE_START_DELAY": 0.001,
    "AUTOTHROTTLE_MAX_DELAY": 0.001,
}


@pytest.fixture
def start_both(scrapy, tree, redis_server, tmp_path):
    """Starts `GraphSpider` as "plain" and as "ours", each with a feed of that name."""
    (spider := tmp_path / "graph.py").write_text(
        "from tests.support import graph_spider\nclass Spider(graph_spider.GraphSpider): pass"
    )

    def start(name, settings, *arguments):
        settings = settings | {"USER_AGENT": name, "FILES_STORE": tmp_path / name}
        options = [f"-s{key}={value}" for key, value in settings.items()]
        feed = f"-O{tmp_path / name}.jsonl"
        return scrapy("runspider", spider, feed, *options, *arguments, SITE=tree.url)

    ours = {"ADDONS": '{"scrapy_nhsa.Addon": 500}', "REDIS_URL": redis_server.url}
    return lambda settings, *arguments: (
        start("plain", settings, *arguments),
        start("ours", settings | ours, *arguments),
    )


def fetched(tree, name):
    hits = (hit for hit in tree.hits if hit.worker == name)
    return [(hit.headers["Host"], hit.path, hit.headers["Referer"]) for hit in hits]


@pytest.mark.parametrize(
    ("settings", "starts", "links"),
    [
        (ONE | {"DEPTH_LIMIT": 4}, 1, "unfiltered"),
        (ONE | BREADTH_FIRST, 3, "local"),
        (ONE, 3, "hosts priorities"),
        (ONE | BY_PRIORITY, 1, "hosts priorities"),
        (TEMPLATE, 18, "priorities local unfiltered"),
        (FEW_SLOTS | FILES, 1, ""),
        (THROTTLED, 1, ""),
    ],
)
def test_a_lone_worker_fetches_as_plain_scrapy_does(start_both, tree, settings, starts, links):
    chance = random.Random(1)
    tree.answers = {f"/{n}": [f"/{chance.randrange(30)}" for _ in range(4)] for n in range(30)}
    tree.answers |= {"/8": 302, "/24": 302, "/25": 503}

    plain, ours = start_both(settings, f"-astarts={starts}", f"-alinks={links}")
    plain.succeed()
    ours.fail()  # Only ours counts page 25 as a failure.

    assert fetched(tree, "ours") == fetched(tree, "plain")
    assert {"/8/moved", "/24/moved"} & tree.counts.keys() and tree.counts["/25"] >= 6


@pytest.mark.parametrize(
    ("settings", "links", "pages", "fanout"),
    [
        (TEMPLATE, "closes", 99, 6),
        (FEW_SLOTS, "closes local", 99, 10),
        (TEMPLATE | {"CLOSESPIDER_ITEMCOUNT": 2}, "", 99, 3),
        ({"CLOSESPIDER_PAGECOUNT": 2}, "", 14, 13),
    ],
)
def test_a_spider_that_closes_itself_finishes_what_plain_scrapy_has_taken(
    start_both, tree, tmp_path, settings, links, pages, fanout
):
    tree.pages, tree.fanout = pages, fanout

    workers = [each.succeed() for each in start_both(settings, f"-alinks=items {links}")]

    def items(name):
        return sorted((tmp_path / f"{name}.jsonl").read_text().splitlines())

    assert Counter(fetched(tree, "ours")) == Counter(fetched(tree, "plain"))
    assert items("ours") == items("plain") and len(items("plain")) >= 5
    assert not any("downloader/exception_count" in worker.log for worker in workers)


def test_a_worker_in_step_hands_back_at_a_pause_and_loses_nothing_to_a_kill(crawl, tree, redis):
    tree.pages, tree.fanout, page = 40, 39, tree.hold("/39")
    settings = {"DOWNLOAD_DELAY": 0.001, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    worker = crawl.start(**settings)

    def wait_for_leases(count):
        wait_until(lambda: redis.hlen("spider:tree:leases") == count, f"{count} leases")

    tree.wait_for("/39")
    wait_for_leases(16)
    crawl.command("pause").succeed()
    wait_for_leases(1)
    crawl.command("resume").succeed()
    wait_for_leases(16)
    worker.kill()
    page.set()
    crawl.run(**settings)

    crawl.assert_whole()
    assert tree.repeats == {"/39"}


def test_a_reply_that_comes_before_the_scraper_has_opened_does_not_wake_the_engine(crawl, tree):
    """As when other crawlers of the process hold up the opening."""
    opens_late = """
        @classmethod
        def from_crawler(cls, crawler):
            from scrapy.core.scraper import Scraper
            from scrapy_nhsa.engine import run_of

            async def open_late(scraper, open_now=Scraper.open_spider_async):
                for _ in range(3):
                    await run_of(crawler).worker.next_reply()
                await open_now(scraper)

            Scraper.open_spider_async = open_late
            return super().from_crawler(crawler)
    """
    tree.pages = 3

    assert "Traceback" not in crawl.run(opens_late, **ONE).log
    crawl.assert_once()


@pytest.mark.parametrize(
    ("settings", "slots", "run", "in_step"),
    [
        ({}, [], {}, False),
        ({"CONCURRENT_REQUESTS_PER_DOMAIN": 1}, [], {}, False),
        ({"DOWNLOAD_DELAY": 0.01}, [], {}, False),
        (THROTTLED, [(1, 0.001)], {}, True),
        ({"AUTOTHROTTLE_ENABLED": True}, [(8, 0.01)], {}, False),
        ({"DOWNLOAD_DELAY": 1}, [(8, 1)], {}, True),
        ({"DOWNLOAD_SLOTS": {"slow": {"delay": 1}}}, [(8, 1)], {}, True),
        ({"DOWNLOAD_SLOTS": {"slow": {"delay": 1}}}, [(8, 0)], {}, False),
        (TEMPLATE | {"CONCURRENT_REQUESTS": 0}, [], {}, False),
        (TEMPLATE, [(1, 1), (1, 1)], {}, False),
        (TEMPLATE, [], {"has_other_hosts": True}, False),
        (TEMPLATE, [], {"workers": 2}, False),
        (TEMPLATE, [], {"workers": 2, "owner": "this"}, True),
        (ONE, [], {"has_other_hosts": True}, True),
        (ONE, [], {"workers": 2}, False),
    ],
)
def test_a_worker_is_in_step_only_while_downloads_run_one_at_a_time(settings, slots, run, in_step):
    crawler, outbox = get_crawler(Spider, settings), Outbox()
    busy = {number: Slot(*slot, 0) for number, slot in enumerate(slots)}
    for slot in busy.values():
        slot.active.add("a request")
    crawler.engine = SimpleNamespace(downloader=SimpleNamespace(slots=busy))

    InStep(crawler, outbox, rotates_hosts=True).update(RunSnapshot(**run))

    assert outbox.in_step is in_step


def exchange(outbox):
    outbox.fill_batch(park_pushes=False)
    sent = outbox.batch, outbox.asked_total if outbox.ask_is_current else 0
    outbox.close_batch(applied=True)
    return sent


def test_an_ask_is_answered_before_a_later_push_however_slow_redis_is():
    outbox, (a, b, c) = Outbox(), map(Push, "abc")
    outbox.in_step = True
    outbox.send(a)
    outbox.ask(1)
    outbox.send(Ack(7))
    outbox.send(b)
    outbox.ask(2)
    outbox.ask(2)
    outbox.send(c)

    assert outbox.open_asks == 2
    assert [exchange(outbox) for _ in range(3)] == [([a, Ack(7)], 1), ([b], 2), ([c], 0)]
    assert not (outbox.open_asks or outbox)


@pytest.mark.parametrize("ending", [Ack(7), Release(7)])
def test_an_unfiltered_request_keeps_its_place_and_still_goes_with_its_parents_ending(ending):
    outbox, unfiltered, later = Outbox(), Push("a", parent=7), Push("b", parent=7)
    outbox.in_step = True
    outbox.send_with_parent(unfiltered)
    outbox.send(later)
    outbox.ask(1)
    assert exchange(outbox) == ([], 0)

    outbox.send(ending)

    kept = [unfiltered] if isinstance(ending, Ack) else []
    assert exchange(outbox) == ([*kept, later, ending], 1)
