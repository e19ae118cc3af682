from tests.support.servers import free_port
from tests.support.topologies import Cluster

ALONE = {
    "SCHEDULER": "scrapy.core.scheduler.Scheduler",
    "DUPEFILTER_CLASS": "scrapy.dupefilters.RFPDupeFilter",
}


def test_alone_and_with_no_reactor_it_takes_a_key_and_a_serializer(project, tree, redis):
    project.add("spiders", "def path_of(item):\n    return item['path']")
    own = {"REDIS_ITEMS_KEY": "out:%(spider)s", "REDIS_ITEMS_SERIALIZER": "shop.spiders.path_of"}

    project.crawl("plain", TWISTED_REACTOR_ENABLED=False, **own, **ALONE)

    assert redis.keys() == ["out:plain"]
    assert sorted(redis.lrange("out:plain", 0, -1)) == sorted(tree.paths)


def test_a_cluster_behind_one_address_takes_the_items_and_the_spiders_own_calls(project, tmp_path):
    project.add(
        "spiders",
        "class Noter(RedisSpider):\n"
        "    name = 'noter'\n"
        "    async def start(self):\n"
        "        yield {'notes': self.server.rpush('{noter:items}:notes', 1)}",
    )
    with Cluster(tmp_path, "noter:items") as cluster:
        url = f"redis://127.0.0.1:{cluster.replica.port}"
        keys = {"NHSA_KEY_PREFIX": "spider:{noter:start_urls}", "MAX_IDLE_TIME_BEFORE_CLOSE": 1}

        project.crawl("noter", REDIS_URL=url, **keys)

        assert cluster.primary.client.lrange("noter:items", 0, -1) == ['{"notes": 1}']


def test_a_subclass_written_for_scrapy_redis_works(project, redis):
    project.add(
        "spiders",
        "from scrapy_nhsa.pipelines import RedisPipeline\n"
        "class Sorter(RedisPipeline):\n"
        "    def process_item(self, item, spider):\n"
        "        return super().process_item({'path': item['path']}, spider)\n"
        "    def item_key(self, item, spider):\n"
        "        return f'{spider.name}:{len(item[\"path\"])}'\n"
        "class Copier(RedisPipeline):\n"
        "    def process_item(self, item, spider):\n"
        "        super().process_item(item, spider)\n"
        "        return item",
    )

    project.crawl("plain", ITEM_PIPELINES='{"shop.spiders.Copier": 1, "shop.spiders.Sorter": 2}')

    assert (redis.llen("plain:2"), redis.llen("plain:3")) == (10, 50)
    assert redis.llen("plain:items") == 60


def test_a_subclass_that_could_store_no_item_stops_the_crawl_at_once(project, tree):
    project.add(
        "spiders",
        "from scrapy_nhsa.pipelines import RedisPipeline\n"
        "class Own(RedisPipeline):\n"
        "    from_crawler = classmethod(lambda cls, crawler: cls.from_settings(crawler.settings))",
    )

    worker = project.run("crawl", "plain", ITEM_PIPELINES='{"shop.spiders.Own": 1}')

    assert worker.wait() == 1
    assert "Own.from_crawler must set the pipeline's `crawler`" in worker.log
    assert not tree.hits


def test_an_item_that_redis_refuses_keeps_its_page_unfinished(project, tree, redis):
    tree.pages = 1
    redis.set("plain:items", "not a list")

    project.run("crawl", "plain").fail()

    assert redis.hget("spider:plain:state", "status") == "error"
    assert redis.hlen("spider:plain:failed") == 1


def test_it_does_not_start_without_redis(project, tree):
    worker = project.run("crawl", "plain", REDIS_PORT=(port := free_port()), **ALONE)

    assert worker.wait() == 1
    assert f"Redis at 127.0.0.1:{port} is unavailable" in worker.log
    assert not tree.hits
