"""What a project's own middlewares and pipelines do cannot hide a missing page or item."""

import asyncio
import json

import pytest
from scrapy.exceptions import DropItem
from scrapy.http import TextResponse

from tests.support import wait_until
from tests.support.tree import long_delay


class Retrying:
    """Tries again after any error, and forgets `dont_filter`, as many proxy middlewares do."""

    def process_exception(self, request, exception):
        return request

    def process_response(self, request, response):
        return request if response.status == 403 else response


class Answering:
    def process_exception(self, request, exception):
        return TextResponse(request.url, body=b"[]")


class Raising:
    def process_item(self, item):
        if item["path"] == "of start":
            raise OSError("cannot store")
        return item

    def close_spider(self):
        raise OSError("cannot close")


class HangingAtClose:
    async def close_spider(self):
        await asyncio.sleep(3600)


class SlowlyDropping:
    async def process_item(self, item):
        await asyncio.sleep(0.1)
        raise DropItem("known", log_level="DEBUG")


def using(setting, cls):
    own = {setting: {f"{__name__}.{cls.__name__}": 560}}
    return f"custom_settings = tree_spider.TreeSpider.custom_settings | {own}\n"


def status(redis):
    return redis.hget("spider:tree:state", "status")


def errors(redis):
    return [json.loads(text) for text in redis.lrange("spider:tree:errors", 0, -1)]


@pytest.mark.parametrize("middleware", [Retrying, Answering])
def test_a_middleware_that_handles_every_error_loses_no_page_at_a_stop(
    crawl, tree, redis, middleware
):
    tree.pages, tree.fanout = 4, 3
    worker = crawl.start(using("DOWNLOADER_MIDDLEWARES", middleware), DOWNLOAD_DELAY=long_delay())

    def holds_children():
        reports = redis.hvals("spider:tree:workers")
        return any(json.loads(text).get("held", 0) > 1 for text in reports)

    wait_until(holds_children, "requests that wait for their delay")

    redis.hset("spider:tree:state", "status", "stopping")
    worker.succeed()

    assert (status(redis), redis.zcard("spider:tree:url_queue")) == ("stopped", 3)


def test_a_retry_that_the_filter_drops_is_a_failure(crawl, tree, redis):
    tree.pages, tree.answers["/2"] = 3, 403

    crawl.fail(using("DOWNLOADER_MIDDLEWARES", Retrying))

    assert status(redis) == "error"
    [error] = errors(redis)
    assert error["url"].endswith("/2") and "dont_filter" in error["message"]
    assert redis.hlen("spider:tree:failed") == 1


def test_a_pipelines_error_that_belongs_to_no_page_is_a_fault(crawl, redis):
    start = "async def start(self):\n    yield {'path': 'of start'}"

    crawl.fail(using("ITEM_PIPELINES", Raising) + start)

    assert status(redis) == "error"
    assert [error["message"].rpartition(": ")[2] for error in errors(redis)] == [
        "cannot close",
        "cannot store",
    ]


def test_a_pipeline_that_hangs_as_it_closes_is_given_up_and_its_items_stay(crawl, tree, redis):
    tree.pages = 1

    crawl.start(using("ITEM_PIPELINES", HangingAtClose), NHSA_STALL_SECONDS=2)

    wait_until(lambda: errors(redis), "the stall")
    assert errors(redis)[0]["type"] == "stalled"
    assert redis.zcard("spider:tree:pipeline_journal") == 1


def test_dropping_items_is_no_stall(crawl, redis):
    parse = "def parse(self, response):\n    return [{}] * 40"

    crawl.run(
        using("ITEM_PIPELINES", SlowlyDropping) + parse, CONCURRENT_ITEMS=1, NHSA_STALL_SECONDS=2
    )

    assert (status(redis), errors(redis)) == ("completed", [])
