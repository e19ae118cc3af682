"""`RedisStatsCollector` keeps the hash that scrapy-redis's dashboards read."""

import time

import pytest

from tests.support import wait_until
from tests.support.topologies import Cluster

OWN_STATS = """
def closed(self, reason):
    self.crawler.stats.set_value("city", "北京")
    self.crawler.stats.set_value("share", 0.5)
Plain.closed = closed
"""


@pytest.fixture
def project(project):
    project.add("settings", 'STATS_CLASS = "scrapy_nhsa.stats.RedisStatsCollector"')
    project.add("spiders", OWN_STATS)
    return project


def test_it_has_the_sums_during_a_run_and_after_it(project, tree, redis):
    began, held = time.time(), tree.hold("/59")
    redis.hset("plain:stats", mapping={"item_scraped_count": 1000, "finish_reason": "shutdown"})
    workers = [project.run("crawl", "plain") for _ in range(2)]
    wait_until(lambda: redis.hlen("spider:plain:workers") == 2, "the workers")
    wait_until(lambda: redis.hget("plain:stats", "item_scraped_count") == "59", "the sum")
    assert not redis.hexists("plain:stats", "finish_reason")
    held.set()

    for worker in workers:
        assert "WARNING" not in worker.succeed().log

    stats = redis.hgetall("plain:stats")
    assert began < float(stats["start_time"]) < float(stats["finish_time"]) < time.time()
    expected = {"item_scraped_count": "60", "finish_reason": "finished"}
    assert stats.items() >= (expected | {"city": "北京", "share": "0.5"}).items()


@pytest.mark.parametrize("line", ["SCHEDULER_PERSIST = False", "del SCHEDULER_PERSIST"])
def test_it_is_removed_at_the_end_unless_it_is_to_persist(project, tree, redis, line):
    project.add("settings", line)
    held = tree.hold("/59")
    worker = project.run("crawl", "plain")
    wait_until(lambda: redis.exists("plain:stats"), "the hash")
    held.set()

    worker.succeed()

    assert not redis.exists("plain:stats")


def test_a_job_has_its_own_under_stats_key_also_on_a_cluster(project, tmp_path):
    with Cluster(tmp_path, "board:plain@a") as cluster:
        url = f"redis+cluster://127.0.0.1:{cluster.primary.port}"

        project.crawl("plain", REDIS_URL=url, STATS_KEY="board:%(spider)s", NHSA_JOB="a")

        assert cluster.primary.client.hget("board:plain@a", "item_scraped_count") == "60"


def test_the_crawls_own_hash_is_not_written_over(project, redis):
    project.crawl("plain", STATS_KEY="spider:%(spider)s:stats")

    assert redis.hget("spider:plain:stats", "finish_reason") == '"finished"'


def test_a_key_that_cannot_be_written_is_named(project, redis):
    redis.set("plain:stats", "taken")

    log = project.crawl("plain").log

    assert "The stats were not written to plain:stats" in log and "another kind of value" in log


def test_a_bad_stats_key_ends_the_crawl(project):
    worker = project.run("crawl", "plain", STATS_KEY="%(name)s")

    assert worker.wait() == 1
    assert "STATS_KEY must be a key" in worker.log and "Traceback" not in worker.log
