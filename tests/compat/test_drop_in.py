"""One project under the real scrapy-redis, and again after the renaming."""

import json
import re
from importlib import import_module

import pytest
from scrapy.settings import Settings

import scrapy_nhsa
from scrapy_nhsa.core.errors import NhsaError

NAMES = {
    "": "get_redis get_redis_from_settings",
    ".connection": "get_redis get_redis_from_settings from_settings",
    ".dupefilter": "RFPDupeFilter",
    ".picklecompat": "loads dumps",
    ".pipelines": "RedisPipeline default_serialize",
    ".queue": "Base PriorityQueue FifoQueue LifoQueue SpiderPriorityQueue SpiderQueue SpiderStack",
    ".scheduler": "Scheduler",
    ".spiders": "RedisMixin RedisSpider RedisCrawlSpider",
    ".stats": "RedisStatsCollector",
    ".utils": "bytes_to_str convert_bytes_to_str is_dict",
}


def messages(spider, url):
    if spider == "ruled":
        return "feed:ruled", ["0", "1,2"]
    return "fed:start_urls", [
        f"{url}/plain?x=1",
        json.dumps({"url": f"{url}/json", "meta": {"job": "七"}}),
        json.dumps({"url": f"{url}/get?old=1", "a": "b", "c": ["d", "e"]}),
        json.dumps({"url": f"{url}/post?kept=1", "method": "post", "a": "值"}),
    ]


@pytest.mark.parametrize(("spider", "count"), [("fed", 4), ("ruled", 57)])
def test_a_renamed_project_gives_the_same_items(old_project, tree, redis, spider, count):
    key, texts = messages(spider, tree.url)

    def items():
        redis.flushall()
        redis.rpush(key, *texts)
        worker = old_project.drain(spider)
        return sorted(redis.lrange(f"{spider}:items", 0, -1)), worker.log

    before, _ = items()
    old_project.rename()
    after, log = items()

    assert len(before) == count
    assert after == before
    assert not re.search("WARNING|ERROR|scrapy_redis", log)
    assert redis.hget(f"spider:{spider}:state", "status") == "completed"


def test_scrapy_rediss_names_are_all_there():
    for module, names in NAMES.items():
        for package in ("scrapy_redis", "scrapy_nhsa"):
            assert all(hasattr(import_module(package + module), name) for name in names.split())
    theirs, ours = (import_module(f"scrapy_{name}.defaults") for name in ("redis", "nhsa"))
    differing = {x for x in dir(theirs) if x.isupper() and getattr(ours, x) != getattr(theirs, x)}
    assert differing == {
        "REDIS_PARAMS",
        "SCHEDULER_DUPEFILTER_CLASS",
        "SCHEDULER_PERSIST",
        "SCHEDULER_QUEUE_CLASS",
    }


def test_clients_follow_the_settings(redis_server):
    settings = Settings({"REDIS_HOST": "127.0.0.1", "REDIS_PORT": str(redis_server.port)})
    settings.setdict({"REDIS_DB": 3, "REDIS_PARAMS": {"client_name": "mine"}})
    settings["REDIS_DECODE_RESPONSES"] = True

    with scrapy_nhsa.get_redis_from_settings(settings) as client:
        client.set("word", "医保")
        assert (client.get("word"), client.client_getname()) == ("医保", "mine")
    with scrapy_nhsa.get_redis(url=f"{redis_server.url}/3") as client:
        assert client.get("word") == "医保".encode()


def test_with_no_address_a_client_is_for_the_local_server():
    pool = scrapy_nhsa.get_redis_from_settings(Settings()).connection_pool  # It does not connect.

    assert (pool.connection_kwargs["host"], pool.connection_kwargs["port"]) == ("localhost", 6379)


def test_a_queue_class_refuses_to_be_used_as_a_queue():
    with pytest.raises(NhsaError, match="only names an order"):
        import_module("scrapy_nhsa.queue").FifoQueue(None, None, "key")
