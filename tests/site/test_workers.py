"""Workers that are killed, stopped, or share the site."""

import json

from tests.support import wait_until
from tests.support.checks import assert_complete, key
from tests.support.crawls import crawl_through, crawl_together, plan, server_is_gone


def test_kills_in_both_phases_lose_nothing_and_leave_no_server(nhsa_project, demo_site):
    nhsa_project.env["REDIS_URL"] = ""
    crawl_through(plan(1, lists=(1, 5), details=(2, 40)), nhsa_project, demo_site)
    assert_complete(nhsa_project, demo_site)
    with nhsa_project.store() as store:
        assert [record.change for record in store.records()] == ["new"] * 90
        assert [run.status for run in store.runs()] == ["completed"]
    wait_until(lambda: server_is_gone(nhsa_project), "the private server to stop")


def test_a_stopped_crawl_says_how_to_go_on(nhsa_project, demo_site, redis):
    crawl = nhsa_project.crawl(demo_site, NHSA_RATE_LIMIT=5)
    wait_until(lambda: sum("/art/" in target for target in demo_site.requests) > 2)
    crawl.signal()
    assert "can resume" in crawl.succeed().stdout and "crawl nhsa" in crawl.stdout
    with nhsa_project.store() as store:
        assert store.last_run().status == "stopped"
    entry = redis.lindex(key("links_queue"), 0)
    fields = {"url", "title", "category", "index", "document_number", "publish_date"}
    assert json.loads(entry).keys() == {*fields, "collected_at"} and "虚构" in entry


def test_three_workers_fill_mongodb_and_s3(nhsa_project, demo_site, redis, mongo_url, s3_url):
    nhsa_project.env |= {"NHSA_STORE_URL": mongo_url, "NHSA_FILES_URL": s3_url}
    assert all(crawl_together(nhsa_project, demo_site, redis))
    assert not nhsa_project.data.exists()
