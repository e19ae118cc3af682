"""Days on which the site, or the machine, lets the daily crawl down."""

import io
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest
from scrapy.http import Response
from twisted.internet.error import ConnectionDone
from twisted.python.failure import Failure
from twisted.web.client import ResponseNeverReceived

from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.demo.documents import DemoDocument
from scrapy_nhsa.sites.politeness import describe
from scrapy_nhsa.sites.replies import is_whole_file
from tests.support import wait_until
from tests.support.checks import (
    articles,
    assert_complete,
    errors,
    failure,
    key,
    last_changes,
    pass_days,
    paths,
)
from tests.support.crawls import kill_at
from tests.support.days import SIZES, Days, plan
from tests.support.sites import serve_demo


def test_forbidden_pictures_and_dropped_connections_fail_alone(nhsa_project, redis):
    with serve_demo({109: 24}) as site:
        path = paths(site)
        dropped = [path[f"109_{number}"] for number in range(14, 24)]
        pictures = "".join(f'<img src="/picture/0/locked{number}.png">' for number in range(10))
        site.answer("locked", 403)
        site.after = lambda target, reply: (
            replace(reply, body=reply.body.replace(b'"zoom">', f'"zoom">{pictures}'.encode()))
            if target == path["109_24"]
            else reply
        )

        def hang_up(target):
            if target in dropped:
                raise ConnectionAbortedError

        site.before = hang_up
        types = {"request_error", "file_error"}
        for said, more in (("11 requests failed", []), ("10 other request(s) failed", ["missing"])):
            [new] = site.publish(109)
            assert said in failure(nhsa_project.crawl(site))
            assert new["id"] in nhsa_project.documents()
            assert {entry["type"] for entry in errors(redis)} == types.union(more)
    assert len(nhsa_project.documents()) == 16


def test_many_withdrawals_wait_for_the_operator(nhsa_project, redis):
    with serve_demo({109: 18}) as site:
        nhsa_project.crawl(site).succeed()
        rows = site.site.lists[109]
        site.site.lists[109] = rows[:6]
        crawl = nhsa_project.crawl(site, "-a", "withdraw=11")
        assert "12 of the 18 documents of column 109 are gone" in failure(crawl)
        assert "crawl nhsa -a withdraw=12" in crawl.stdout
        assert redis.hget(key("state"), "status") == "error"

        site.site.lists[109] = rows
        site.answer("/art/", 404)
        assert "-a withdraw=18" in failure(nhsa_project.crawl(site, "-a", "refresh=all"))
        with nhsa_project.store() as store:
            assert store.last_seq() == 18

        site.answer("/art/", times=0)
        site.site.lists[109] = [rows[6], *rows[1:6]]  # As many, but others.
        confirm = failure(crawl).split()[-2:]
        assert "so nothing is withdrawn" in failure(nhsa_project.crawl(site, *confirm))
        site.site.lists[109] = rows[:6]
        nhsa_project.crawl(site, *confirm).succeed()
        assert last_changes(nhsa_project) == {row.id: "withdrawn" for row in rows[6:]}


def test_a_404_is_believed_only_on_a_second_day_and_of_a_site_that_serves_others(
    nhsa_project, small_site
):
    gone, slips = small_site.publish(104, 2)
    nhsa_project.crawl(small_site).succeed()
    small_site.answer("/art/", 404)
    assert "serves no other" in failure(nhsa_project.crawl(small_site, "-a", "refresh=1"))
    assert last_changes(nhsa_project) == {}

    pass_days(nhsa_project, 1)
    small_site.answer("/art/", times=0)
    small_site.answer(gone["path"], 404)
    small_site.answer(slips["path"], 404)
    assert "still listed" in nhsa_project.crawl(small_site).succeed().log
    assert last_changes(nhsa_project) == {}

    small_site.answer(slips["path"], times=0)
    nhsa_project.crawl(small_site).succeed()  # At once, as after a kill or another page's failure.
    assert last_changes(nhsa_project) == {}

    pass_days(nhsa_project, 1)
    small_site.answer(slips["path"], 404)  # It was served since its last 404.
    nhsa_project.crawl(small_site, "-a", "refresh=1").succeed()
    assert last_changes(nhsa_project) == {gone["id"]: "withdrawn"}


def test_a_listed_page_that_was_never_served_fails_each_run_until_confirmed(
    nhsa_project, small_site
):
    small_site.answer(paths(small_site)["104_2"], 404)
    for _ in range(2):
        message = failure(nhsa_project.crawl(small_site))
        assert "1 listed page(s) are missing" in message and "-a withdraw=1" in message

    for arguments in (("-a", "withdraw=1"), ()):
        assert ", 0 failed" in nhsa_project.crawl(small_site, *arguments).succeed().stdout
    assert "104_2" not in nhsa_project.documents()

    small_site.answer(paths(small_site)["104_2"], times=0)
    nhsa_project.crawl(small_site).succeed()
    assert "104_2" in nhsa_project.documents()


def test_a_dropped_connection_is_told_in_plain_words():
    error = ResponseNeverReceived([Failure(ConnectionDone())])

    assert describe(error) == (
        "the connection ended before a whole reply came (Connection was closed cleanly)"
    )


def test_a_reply_without_a_length_counts_only_if_it_is_whole(nhsa_project, small_site, redis):
    site, path = small_site, paths(small_site)
    site.after = lambda target, reply: replace(reply, states_length=False)
    nhsa_project.crawl(site).succeed()
    assert_complete(nhsa_project, site)
    before = nhsa_project.documents()

    def cut(target, reply):
        is_cut = any(mark in target for mark in (path["104_1"], "downfile", "col110"))
        length = reply.body.find("各有关单位".encode()) + 30 if "/art/" in target else 120
        return replace(reply, states_length=False, body=reply.body[: length if is_cut else None])

    site.after = cut
    failure(nhsa_project.crawl(site, "-a", "refresh=all"))
    assert {entry["url"].removeprefix(site.url): entry["type"] for entry in errors(redis)} == {
        "/col/col110/index.html": "cut_off",
        path["104_1"]: "cut_off",
        path["104_5"]: "file_error",
        path["104_6"]: "file_error",
    }
    assert nhsa_project.documents() == before


def made_up_zip():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a.txt", "made up")
    return packed.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        b"%PDF-1.4 made up\nstartxref\n9\n%%EOF",
        b"\xff\xd8\xff\xe0 made up \xff\xd9",
        DemoDocument(104, 1, None).picture(8),
        made_up_zip(),
    ],
    ids=["pdf", "jpeg", "png", "zip"],
)
def test_a_file_cut_anywhere_is_not_taken_for_whole(body):
    def is_whole(length):
        return is_whole_file(Response("http://a.test", body=body[:length], flags=["partial"]))

    assert is_whole(len(body))
    assert not any(map(is_whole, range(len(body) - 2)))


def test_a_page_of_too_many_tags_fails_alone(nhsa_project, small_site, redis):
    small_site.answer("art_104_1.", body=f'<html><div id="zoom">{"<b>字</b>" * 900_000}</div>')
    assert "more than 200,000 tags" in failure(nhsa_project.crawl(small_site))
    assert [entry["type"] for entry in errors(redis)] == ["too_large"]
    assert len(nhsa_project.documents()) == 8


def test_a_lost_archive_or_record_comes_back_whatever_redis_remembers(nhsa_project, small_site):
    nhsa_project.crawl(small_site).succeed()
    shutil.rmtree(nhsa_project.data)
    assert "9 new, 0 known" in nhsa_project.crawl(small_site).succeed().stdout
    assert_complete(nhsa_project, small_site)

    with closing(sqlite3.connect(nhsa_project.data / "archive.sqlite3")) as db, db:
        db.execute("UPDATE records SET document = substr(document, 40) WHERE id = '104_1'")
    nhsa_project.crawl(small_site).succeed()
    assert_complete(nhsa_project, small_site)
    assert last_changes(nhsa_project) == {}


@pytest.mark.parametrize("phase", ["lists", "details"])
def test_the_run_after_a_kill_reads_the_lists_and_fetches_nothing_twice(nhsa_project, phase):
    with serve_demo({109: 47}) as site:
        kill_at(phase, 2, nhsa_project, site, "-a", "columns=109")
        site.before = lambda target: None
        site.publish(109)
        site.hits()
        nhsa_project.crawl(site, "-a", "columns=109").succeed()
        hits = site.hits()
        assert hits["/module/web/jpage/dataproxy.jsp"] == 1
        assert set(articles(hits).values()) == {1}
        assert_complete(nhsa_project, site)


def test_a_page_that_keeps_failing_can_be_forgotten_and_is_dropped_once_unlisted(
    nhsa_project, small_site, redis
):
    site, path = small_site, paths(small_site)
    forgotten, unlisted = site.url + path["104_1"], site.url + path["104_2"]
    site.answer(path["104_1"], 500)
    site.answer(path["104_2"], 500)
    first = nhsa_project.crawl(site)
    assert "2 requests failed" in failure(first) and "--forget" not in first.stdout

    ended = stamp()
    nhsa_project.scrapy("nhsa", "retry").succeed()
    wait_until(lambda: stamp() > ended, "the next second")
    [new] = site.publish(109)
    second = nhsa_project.crawl(site)
    assert "2 requests failed" in failure(second)
    assert f"nhsa retry --forget {forgotten}" in second.stdout
    assert new["id"] in nhsa_project.documents()

    nhsa_project.scrapy("nhsa", "retry", "--forget", forgotten).succeed()
    assert redis.hlen(key("failed")) == 1
    site.withdraw("104_1")
    site.withdraw("104_2")
    site.hits()
    assert "0 failed" in nhsa_project.crawl(site).succeed().stdout
    assert not articles(site.hits()) and not redis.sismember(key("visited_urls"), unlisted)
    nhsa_project.scrapy("nhsa", "verify").succeed()


def test_a_few_days_with_random_faults(nhsa_project):
    with serve_demo(SIZES) as site:
        days = Days(nhsa_project, site, seed=1)
        for fault in (None, *plan(seed=1, days=4)):
            days.day(fault)
        days.finish()
