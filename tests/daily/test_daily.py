"""`scrapy nhsa daily` and `serve --daily`, as real processes."""

import re
import threading

from scrapy_nhsa.daily.state import DailyState
from tests.support import wait_until


def hold_articles(site):
    """Make the site wait before each article. Return the events `asked` and `release`."""
    asked, release = threading.Event(), threading.Event()

    def before(target):
        if "/art/" in target:
            asked.set()
            release.wait(120)

    site.before = before
    return asked, release


def test_daily_crawls_rereads_recent_pages_and_sends_the_digest_also_after_a_failure(
    nhsa_project, small_site
):
    def daily():
        typed = ("-s", f"NHSA_BASE_URL={small_site.url}", "-s", "RETRY_TIMES=0")
        return nhsa_project.scrapy("nhsa", "daily", "-a", "columns=105,109", *typed)

    (recent,) = small_site.publish(109)
    assert "The index holds 3 document" in daily().succeed().stdout

    small_site.revise(recent["id"])
    small_site.answer("/col/col105/", 500)
    failed = daily()
    assert failed.wait() == 1 and re.search(r"Error: the crawl failed .*HTTP 500", failed.log)
    digest = failed.stdout.partition("The index holds")[2]
    assert recent["title"] in digest and "HTTP 500" in digest
    with nhsa_project.store() as store:
        assert store.get(recent["id"]).change == "revised"
    assert DailyState(nhsa_project.data).last().status == "error"


def test_a_killed_daily_is_not_overlapped_and_the_service_makes_it_up(
    nhsa_project, small_site, serve
):
    asked, release = hold_articles(small_site)
    nhsa_project.env["NHSA_BASE_URL"] = small_site.url
    state = DailyState(nhsa_project.data)
    try:
        first = nhsa_project.scrapy("nhsa", "daily")
        assert asked.wait(120), first.log
        first.kill()  # Its crawl lives on.
        second = nhsa_project.scrapy("nhsa", "daily")
        assert second.wait() == 1 and "already in progress" in second.log
    finally:
        release.set()
    wait_until(lambda: state.last().status == "interrupted", "the crawl's end")

    service = serve("--daily", "06:30", cwd=nhsa_project.path, **nhsa_project.env)
    service.wait_for_log("The daily run has ended")
    shown = service.client.get("/api/v1/daily").json()
    assert shown["last"]["status"] == "completed", state.log.read_text()
    assert shown["next_at"].endswith("T06:30:00+08:00")
    assert "The index holds 9 document" in state.log.read_text()


def test_daily_waits_for_another_crawl_and_a_refused_start_is_no_run(nhsa_project, small_site):
    asked, release = hold_articles(small_site)
    try:
        crawl = nhsa_project.crawl(small_site)
        assert asked.wait(120), crawl.log
        assert nhsa_project.crawl(small_site, "-a", "columns=104").wait() == 1
        daily = nhsa_project.scrapy("nhsa", "daily", NHSA_BASE_URL=small_site.url)
        daily.wait_for_log("The daily run waits")
    finally:
        release.set()
    crawl.succeed()
    assert "抓取失败" not in daily.succeed().stdout
    with nhsa_project.store() as store:
        assert [run.status for run in store.runs()] == ["completed"] * 2


def test_daily_finishes_a_killed_crawl_and_finds_what_came_since(nhsa_project, small_site):
    asked, release = hold_articles(small_site)
    crawl = nhsa_project.crawl(small_site)
    assert asked.wait(120), crawl.log
    crawl.kill()
    release.set()
    small_site.publish(104)
    nhsa_project.scrapy("nhsa", "daily", NHSA_BASE_URL=small_site.url).succeed()
    assert len(nhsa_project.documents()) == 10
