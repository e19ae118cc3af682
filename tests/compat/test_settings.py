import pytest
from scrapy.settings import Settings

from scrapy_nhsa.compat.settings import advice
from scrapy_nhsa.compat.start_key import StartKey
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.queue import FifoQueue
from scrapy_nhsa.scheduler import check_proxies
from scrapy_nhsa.spiders import RedisSpider

RENAMED = {
    "DUPEFILTER_CLASS": "scrapy_nhsa.dupefilter.RFPDupeFilter",
    "SCHEDULER_PERSIST": False,
    "REDIS_HOST": "redis.test",
}


class OwnQueue(FifoQueue):
    pass


def test_each_setting_that_cannot_apply_gets_advice():
    settings = {
        "SCHEDULER_QUEUE_KEY": "q",
        "SCHEDULER_SERIALIZER": "msgpack",
        "SCHEDULER_QUEUE_CLASS": OwnQueue,
        "REDIS_PARAMS": {"redis_cls": "redis.RedisCluster"},
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
    }

    assert advice(Options(Settings(settings))).keys() == {
        *settings,
        "REDIS_URL",
    }


def test_settings_that_apply_get_none():
    settings = RENAMED | {
        "SCHEDULER_QUEUE_KEY": "%(spider)s:requests",
        "SCHEDULER_IDLE_BEFORE_CLOSE": 0,
        "SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.SpiderStack",
    }

    assert advice(Options(Settings(settings))) == {}


def test_migrate_prints_the_advice_even_without_an_old_crawl(project):
    command = project.run("nhsa", "migrate", "plain", SCHEDULER_IDLE_BEFORE_CLOSE=10)

    assert command.wait() == 1
    assert "SCHEDULER_IDLE_BEFORE_CLOSE  A worker waits" in command.log


def test_proxies_that_no_middleware_would_use_are_refused():
    settings = {"NHSA_PROXY_ENABLED": True}
    with pytest.raises(SettingError, match="would go direct"):
        check_proxies(Settings(settings))

    middlewares = {"middlewares.proxy.ProxyMiddleware": 1}
    check_proxies(Settings(settings | {"DOWNLOADER_MIDDLEWARES": middlewares}))


@pytest.mark.parametrize(
    ("attributes", "settings", "name"),
    [
        ({"redis_key": " "}, {}, "redis_key"),
        ({}, {"REDIS_START_URLS_KEY": "%(spider)s:urls"}, "REDIS_START_URLS_KEY"),
        ({"redis_batch_size": "many"}, {}, "redis_batch_size"),
        ({"max_idle_time": -1}, {}, "max_idle_time"),
        ({}, {"MAX_IDLE_TIME_BEFORE_CLOSE": "1m"}, "MAX_IDLE_TIME_BEFORE_CLOSE"),
        ({}, {"REDIS_ENCODING": "klingon"}, "REDIS_ENCODING"),
    ],
)
def test_a_bad_value_for_a_spider_is_named(attributes, settings, name):
    with pytest.raises(SettingError, match=name):
        StartKey.read(RedisSpider("name", **attributes), Options(Settings(settings)))


@pytest.mark.parametrize(("queue", "order"), [("FifoQueue", "abc"), ("LifoQueue", "cba")])
def test_list_queues_keep_their_order_whatever_the_priority(project, tree, queue, order):
    project.add(
        "spiders",
        "def parse(self, response):\n"
        "    for name, priority in zip('abc', (0, 5, -5)):\n"
        "        yield response.follow(f'/{name}', self.leaf, priority=priority)\n"
        "from scrapy_nhsa.engine import RunSpec\n"
        "Plain.run_spec = RunSpec(max_leases=lambda: 1)\n"
        "Plain.parse, Plain.leaf = parse, lambda *_: None",
    )

    project.crawl("plain", SCHEDULER_QUEUE_CLASS=f"scrapy_nhsa.queue.{queue}")

    assert "".join(hit.path[1:] for hit in tree.hits[1:]) == order


def test_the_database_the_stats_class_and_the_schedulers_attributes(project, redis_server):
    project.add(
        "spiders",
        "def closed(self, reason):\n"
        "    scheduler = self.crawler.engine.scheduler\n"
        "    scheduler.server.set('seen', f'{scheduler.persist} {scheduler.df.key}')\n"
        "Plain.closed = closed",
    )

    project.crawl("plain", REDIS_DB=2, STATS_CLASS="scrapy_nhsa.stats.RedisStatsCollector")

    redis = redis_server.client
    assert redis.keys() == []
    redis.select(2)
    assert redis.get("seen") == "True spider:plain:visited_urls"
    assert redis.hget("spider:plain:stats", "item_scraped_count") == "60"
    assert redis.llen("plain:items") == 60
    assert redis.hget("plain:stats", "item_scraped_count") == "60"
