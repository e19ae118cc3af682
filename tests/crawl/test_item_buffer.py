"""`NHSA_ITEM_BUFFER` makes a pipeline that writes in batches safe, and the run still ends."""

import json
import os
from pathlib import Path

import pytest

from tests.crawl.test_local_requests import LAMBDA_START, LAMBDAS
from tests.support import wait_until

BATCH = 10
BATCHED = """
    custom_settings = tree_spider.TreeSpider.custom_settings | {
        "ITEM_PIPELINES": {"tests.crawl.test_item_buffer.Batches": 100}
    }
"""


class Batches:
    """Writes every `BATCH` items, and when it closes. The write number `FAILING_WRITE` raises."""

    def __init__(self, failing):
        self.paths, self.writes, self.failing = [], 0, failing

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings.getint("FAILING_WRITE"))

    def process_item(self, item):
        self.paths.append(item["path"])
        if len(self.paths) == BATCH:
            self.close_spider()
        return item

    def close_spider(self):
        paths, self.paths = self.paths, []
        self.writes += 1
        if self.writes == self.failing:
            raise OSError("the database is away")
        with Path(os.environ["ITEMS"]).open("a") as file:
            file.write("".join(f"{path}\n" for path in paths))


def status(redis):
    return redis.hget("spider:tree:state", "status")


def test_a_killed_workers_unwritten_items_are_made_again(crawl, tree, redis):
    tree.pages = 37
    held = tree.hold("/36")
    options = {"NHSA_ITEM_BUFFER": BATCH, "NHSA_LEASE_SECONDS": 3, "CONCURRENT_REQUESTS": 3}
    first = crawl.start(BATCHED, **options)
    tree.wait_for(37)
    wait_until(lambda: len(crawl.items) == 30, "three batches")
    others = [crawl.start(BATCHED, **options) for _ in range(2)]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 3, "three workers")
    first.kill()
    held.set()

    for worker in others:
        worker.succeed()

    crawl.assert_whole()
    assert status(redis) == "completed" and len(tree.repeats) < 30


def test_workers_that_all_hold_items_close_in_turn(crawl, tree, redis):
    tree.pages, tree.fanout, tree.delay = 40, 40, 0.02
    held = tree.hold("/0")
    options = {"NHSA_ITEM_BUFFER": 1000, "CONCURRENT_REQUESTS": 2}
    workers = [crawl.start(BATCHED, **options) for _ in range(3)]
    wait_until(lambda: redis.hlen("spider:tree:workers") == 3, "three workers")
    held.set()

    for worker in workers:
        worker.succeed()

    crawl.assert_once()
    assert len({hit.worker for hit in tree.hits}) > 1
    assert status(redis) == "completed" and not redis.exists("spider:tree:leases")


def test_a_buffered_local_start_request_that_is_lost_is_a_fault(crawl, tree, redis):
    def last_call():
        reports = [json.loads(text) for text in redis.hvals("spider:tree:workers")]
        return next((each["call"] for each in reports if each.get("buffering") and each["done"]), 0)

    tree.pages = 1
    crawl.start(LAMBDA_START, NHSA_ITEM_BUFFER=BATCH, NHSA_KEEP_WAITING=True)
    call = wait_until(last_call, "the page to be buffered")
    wait_until(lambda: last_call() > call + 3, "start() to end")

    redis.delete("spider:tree:workers")

    wait_until(lambda: redis.llen("spider:tree:errors"), "the fault")
    assert "start_error" in redis.lindex("spider:tree:errors", 0)


def test_a_run_of_local_requests_ends_too(crawl, tree, redis):
    tree.pages = 15

    crawl.run(BATCHED + LAMBDAS + LAMBDA_START, NHSA_ITEM_BUFFER=BATCH)

    crawl.assert_once()
    assert status(redis) == "completed"


@pytest.mark.parametrize("write", [1, 2], ids=["a batch", "the last, on closing"])
def test_a_write_that_raises_fails_every_page_of_its_batch(crawl, tree, redis, write):
    tree.pages = 15
    crawl.fail(BATCHED, NHSA_ITEM_BUFFER=BATCH, FAILING_WRITE=write)
    assert status(redis) == "error" and len(crawl.items) < 15

    crawl.run(BATCHED, NHSA_ITEM_BUFFER=BATCH)

    crawl.assert_whole()
