"""Subclasses written for scrapy-redis work as they did there, or are refused by name."""

import pytest

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.scheduler import Scheduler

OWN = """
import scrapy
from scrapy_redis.connection import get_redis_from_settings
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.scheduler import Scheduler

from shop.settings import SITE


class PerJob(RFPDupeFilter):
    @classmethod
    def from_spider(cls, spider):
        return cls(get_redis_from_settings(spider.settings), key=f"seen:{spider.settings['JOB']}")


class FromSettings(RFPDupeFilter):
    @classmethod
    def from_settings(cls, settings):
        dupefilter = super().from_settings(settings)
        dupefilter.key = f"seen:{settings['JOB']}"
        return dupefilter


class Bits(RFPDupeFilter):
    def __init__(self, server, key, debug=False):
        super().__init__(server, key, debug)
        self.set_bit = lambda bit: server.setbit(key, bit, 1)

    def request_seen(self, request):
        return self.set_bit(int(self.request_fingerprint(request)[:6], 16))

    def close(self, reason=""):
        self.clear()


class WithoutQuery(RFPDupeFilter):
    def __init__(self, server, key):
        self.server, self.key, self.separator = server, key, "?"

    def request_fingerprint(self, request):
        return request.url.partition(self.separator)[0]


class Seeding(Scheduler):
    def open(self, spider):
        super().open(spider)
        self.server.set("opened", f"{self.spider.name} {len(self)} {self.persist}")
        self.enqueue_request(scrapy.Request(f"{SITE}/seed", spider.page, cb_kwargs={"parent": 1}))


class OwnKey(Scheduler):
    def open(self, spider):
        self.queue_key = "mine"
        super().open(spider)


class Pushing(Scheduler):
    def enqueue_request(self, request):
        self.queue.push(request)
"""


@pytest.fixture
def project(old_project, tree):
    tree.pages = 5
    old_project.add("own", OWN)
    return old_project.rename()


@pytest.mark.parametrize("name", ["PerJob", "FromSettings"])
def test_each_job_has_the_key_that_its_filter_chooses(project, redis, name):
    logs = [
        project.crawl("plain", DUPEFILTER_CLASS=f"shop.own.{name}", JOB=job).log for job in "aba"
    ]

    assert len(project.items("plain")) == 10
    assert redis.smembers("seen:a") == redis.smembers("seen:b")
    assert [len(member) for member in redis.smembers("seen:a")] == [40] * 5
    assert "a crash can lose" not in logs[0]


def test_a_filter_with_its_own_store_keeps_it_until_a_flush(project, redis):
    log = project.crawl("plain", DUPEFILTER_CLASS="shop.own.Bits").log
    assert redis.bitcount("plain:dupefilter") == len(project.items("plain")) == 5
    assert "a crash can lose" in log

    options = {"SCHEDULER_FLUSH_ON_START": True, "SCHEDULER_PERSIST": False}
    project.crawl("plain", DUPEFILTER_CLASS="shop.own.Bits", **options)

    assert len(project.items("plain")) == 10 and redis.keys() == ["plain:items"]


def test_a_constructor_of_server_and_key_and_an_open_that_returns_nothing(project, tree, redis):
    tree.answers["/1"] = ["/2?again"]

    project.crawl("plain", DUPEFILTER_CLASS="shop.own.WithoutQuery", SCHEDULER="shop.own.Seeding")

    assert sorted(project.paths("plain")) == [*sorted(tree.paths), "/seed"]
    assert redis.get("opened") == "plain 0 True"
    assert redis.scard("spider:plain:visited_urls") == 6


def test_what_cannot_work_ends_the_command_with_one_message(project, tree):
    worker = project.run("crawl", "plain", SCHEDULER="shop.own.OwnKey")

    assert worker.wait() == 1 and not tree.hits
    assert "shop.own.OwnKey uses scrapy-redis's self.queue_key" in worker.log
    assert "Traceback" not in worker.log


def test_using_the_queue_object_ends_the_crawl(project, tree, redis):
    worker = project.run("crawl", "plain", SCHEDULER="shop.own.Pushing")
    worker.wait()

    assert "Stopping: shop.own.Pushing uses scrapy-redis's self.queue," in worker.log
    assert redis.hget("spider:plain:state", "status") == "error" and not tree.hits


class WithServer(Scheduler):
    def __init__(self, server, persist=False):
        pass


class WithSettings(Scheduler):
    @classmethod
    def from_settings(cls, settings):
        pass


@pytest.mark.parametrize(
    ("cls", "name"), [(WithServer, "__init__"), (WithSettings, "from_settings")]
)
def test_a_constructor_that_cannot_work_is_named(cls, name):
    with pytest.raises(SettingError, match=name):
        cls._check_constructor()
