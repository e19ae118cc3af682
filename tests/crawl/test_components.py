"""The components in a real crawl, together and each without the others."""

import json
import re

import pytest

from scrapy_nhsa.leases.keys import PUBLIC

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
SCHEDULER = "scrapy_nhsa.scheduler.Scheduler"
WITHOUT_ADDON = "custom_settings = tree_spider.TreeSpider.custom_settings | {'ADDONS': {}}"


@pytest.mark.parametrize("reactor", [True, False])
def test_a_crawl_fetches_each_page_once_and_fills_the_keys(crawl, tree, redis, reactor):
    worker = crawl.run(TWISTED_REACTOR_ENABLED=reactor)

    crawl.assert_once()
    assert not re.search(r"ERROR|Warning|scrapy_nhsa\S* WARNING", worker.log)
    urls = {tree.url + path for path in tree.paths}
    assert redis.smembers("spider:tree:visited_urls") == urls
    assert redis.smembers("spider:tree:crawled_urls") == urls
    state = redis.hgetall("spider:tree:state")
    times = {name: state.pop(name) for name in list(state) if name.endswith("_at")}
    assert state == {
        "status": "completed",
        "phase": "completed",
        "pid": str(worker.process.pid),
        "current_category": "",
        "links_collected": "200",
        "details_crawled": "200",
        "error_count": "0",
        "last_error": "",
    }
    assert len(times) == 5
    assert all(TIME.fullmatch(time) for time in times.values())
    assert redis.hgetall("spider:tree:progress") == {
        "crawled": "200",
        "total": "200",
        "category": "",
        "errors": "0",
        "updated_at": times["updated_at"],
    }
    assert json.loads(redis.get("spider:tree:checkpoint")) == {
        "phase": "completed",
        "last_column_id": None,
        "last_page": None,
        "links_collected": 200,
        "details_crawled": 200,
        "saved_at": times["updated_at"],
    }
    private = {key.split(":")[2] for key in redis.scan_iter()} - set(PUBLIC)
    assert private == {"meta", "runs", "stats"}


def test_the_scheduler_alone_shares_the_filter_and_says_so(crawl, redis):
    worker = crawl.run(WITHOUT_ADDON, SCHEDULER=SCHEDULER)

    crawl.assert_once()
    assert "using scrapy_nhsa.dupefilter.DupeFilter" in worker.log
    assert redis.scard("spider:tree:visited_urls") == 200


def test_a_filter_that_is_local_to_the_worker_keeps_the_spider_on_one(crawl, redis):
    worker = crawl.run(DUPEFILTER_CLASS="scrapy.dupefilters.RFPDupeFilter")

    crawl.assert_once()
    assert "changes `RFPDupeFilter." in worker.log
    assert not redis.exists("spider:tree:visited_urls")


def test_a_patch_of_scrapys_filter_is_followed_without_the_add_on(crawl, tree):
    tree.pages = 5
    body = """
        from scrapy.dupefilters import RFPDupeFilter as Filter
        Filter.request_seen = lambda self, new, plain=Filter.request_seen: (
            new.url.endswith("/3") or plain(self, new)
        )
        custom_settings = tree_spider.TreeSpider.custom_settings | {"ADDONS": {}}
    """

    worker = crawl.run(body, SCHEDULER="scrapy_nhsa.scheduler.Scheduler")

    assert tree.counts == {"/0": 1, "/1": 1, "/2": 1, "/4": 1}
    assert "runs on one worker" in worker.log


def test_the_no_op_filter_lets_repeats_through(crawl, tree):
    tree.answers["/0"] = ["/a", "/a", "/a"]

    crawl.run(DUPEFILTER_CLASS="scrapy.dupefilters.BaseDupeFilter")

    assert tree.counts == {"/0": 1, "/a": 3}


def test_the_filter_alone_works_under_scrapys_scheduler(crawl, tree, redis):
    redis.sadd("spider:tree:visited_urls", f"{tree.url}/199")

    crawl.run(
        WITHOUT_ADDON, DUPEFILTER_CLASS="scrapy_nhsa.dupefilter.DupeFilter", NHSA_REVISIT="never"
    )

    assert set(tree.counts) == tree.paths - {"/199"}
    assert not tree.repeats


def test_the_extension_alone_reports_under_scrapys_scheduler(crawl, tree, redis):
    tree.answers["/199"] = 500

    crawl.fail(WITHOUT_ADDON, EXTENSIONS='{"scrapy_nhsa.extensions.StatsExtension": 500}')

    assert redis.hmget("spider:tree:state", "status", "details_crawled") == ["error", "199"]
    [error] = map(json.loads, redis.lrange("spider:tree:errors", 0, -1))
    assert (error["url"], error["message"]) == (f"{tree.url}/199", "HTTP 500")
    assert redis.hget("spider:tree:stats", "item_scraped_count") == "199"


def test_the_projects_own_scheduler_wins_with_a_warning_and_needs_no_redis(crawl, redis_server):
    redis_server.stop()

    worker = crawl.run(SCHEDULER="scrapy.core.scheduler.Scheduler")

    crawl.assert_once()
    assert "overrides the scrapy-nhsa add-on" in worker.log


def test_scrapy_fetch_leaves_the_queue_alone(scrapy, tree, redis_server, redis):
    addons = '{"scrapy_nhsa.Addon": 500}'

    fetch = scrapy("fetch", f"{tree.url}/a", f"-sADDONS={addons}", REDIS_URL=redis_server.url)

    assert fetch.json() == []
    assert redis.keys() == []


@pytest.mark.parametrize("order", ["fifo", "lifo"])
def test_priority_comes_first_and_then_the_order_of_arrival(crawl, tree, redis, order):
    spider = """
        def parse(self, response):
            for name, priority in [("a", 0), ("b", 5), ("c", 0), ("d", -1), ("e", 5)]:
                yield scrapy.Request(f"{self.site}/{name}", self.leaf, priority=priority)
        def leaf(self, response):
            pass
        run_spec = RunSpec(max_leases=lambda: 1)
    """

    crawl.run(spider, NHSA_QUEUE_ORDER=order)

    fetched = "".join(hit.path[1:] for hit in tree.hits)
    assert fetched == {"fifo": "0beacd", "lifo": "0ebcad"}[order]


def test_a_redirect_is_followed_and_a_missing_page_is_reported_without_failing(crawl, tree, redis):
    tree.answers |= {"/0": ["/old", "/gone"], "/old": 302, "/gone": 404}

    crawl.run()

    assert set(crawl.items) == {"/0", "/old/moved"}
    assert redis.hget("spider:tree:state", "status") == "completed"
    assert [error["type"] for error in crawl.command("errors", "--json").json()] == ["gone"]


@pytest.mark.parametrize(
    "setting", ["NHSA_LEASE_SECONDS=soon", "NHSA_RATE_LIMIT=-1", "NHSA_KEY_PREFIX=%(name)s"]
)
def test_a_bad_setting_is_named_in_one_line(crawl, redis, setting):
    name, value = setting.split("=")

    worker = crawl.start(**{name: value})

    assert worker.wait() == 1
    assert worker.log.count(f"{name} must be") == 1
    assert "Traceback" not in worker.log
    assert redis.keys() == []
