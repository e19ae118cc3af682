"""What a run must not miss, and what it must not announce."""

from dataclasses import replace

import pytest
from scrapy import Spider
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from scrapy_nhsa.archive.listings import Inventory, Listing
from scrapy_nhsa.archive.model import Known
from scrapy_nhsa.engine.codec.classes import loaded_class
from scrapy_nhsa.jcms.spider import JcmsSpider
from scrapy_nhsa.sites.known import REFRESH_DAYS
from scrapy_nhsa.sites.links import Link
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
from tests.support.sites import serve_demo


def rewrite(site, old, new):
    site.after = lambda _, reply: replace(
        reply, body=reply.body.replace(old.encode(), new.encode())
    )


def test_a_row_without_a_link_fails_each_run_until_it_is_confirmed(nhsa_project, small_site):
    rewrite(small_site, f'href="{paths(small_site)["104_2"]}"', 'href="javascript:show(2)"')
    for _ in range(2):
        line = failure(nhsa_project.crawl(small_site))
        assert "1 row(s) have no link" in line and "-a withdraw=1" in line
    assert len(nhsa_project.documents()) == 8
    nhsa_project.crawl(small_site, "-a", "withdraw=1").succeed()
    nhsa_project.crawl(small_site).succeed()


def test_a_stale_list_withdraws_nothing_and_announces_nothing_twice(nhsa_project, small_site):
    nhsa_project.crawl(small_site).succeed()
    lists = small_site.site.lists
    rows = lists[104]
    for shown in (rows[2:], rows, rows[2:]):  # Each absence starts its own count.
        lists[104] = shown
        nhsa_project.crawl(small_site).succeed()
        assert last_changes(nhsa_project) == {}
        if shown is rows:
            pass_days(nhsa_project, 1)


def test_a_changed_row_is_fetched_at_once_and_all_else_within_a_month(nhsa_project):
    with serve_demo({109: 40}) as site:
        nhsa_project.crawl(site).succeed()
        retitled, silent = site.site.documents["109_3"], site.site.documents["109_4"]
        rewrite(site, f'{retitled.path}" title="', f'{retitled.path}" title="（已修订）')
        site.revise(retitled.id)
        site.revise(silent.id)
        site.hits()
        nhsa_project.crawl(site).succeed()
        assert articles(site.hits()) == {retitled.path: 1}
        assert last_changes(nhsa_project) == {retitled.id: "revised"}

        pass_days(nhsa_project, 10)
        nhsa_project.crawl(site).succeed()
        assert 5 < len(articles(site.hits())) < 25
        pass_days(nhsa_project, REFRESH_DAYS)
        nhsa_project.crawl(site).succeed()
        assert len(articles(site.hits())) == 40
        assert_complete(nhsa_project, site)


def test_a_page_that_forwards_elsewhere_is_a_link_and_one_that_moves_is_unchanged(
    nhsa_project, small_site, redis
):
    site, path = small_site, paths(small_site)
    with serve_demo({}) as other:
        target = f"{other.url}/s/1.html"
        site.answer(path["104_1"], 302, headers={"Location": target})
        site.answer(path["104_2"], body=f'<meta http-equiv="refresh" content="0;url={target}">')
        site.answer(path["104_3"], body=f"<html><script>location.href='{target}'</script></html>")
        site.answer(path["109_8"], 302, headers={"Location": "/files/a.pdf"})
        site.answer("a.pdf", body="%PDF-1.4 made up", headers={})
        nhsa_project.crawl(site).succeed()
        before = nhsa_project.documents()
        assert [before[f"104_{n}"]["markdown"] for n in (1, 2, 3)] == [f"<{target}>"] * 3
        assert before["109_8"]["attachments"][0]["size"] == 16

        page = site.site.reply(path["104_4"], {}).body
        site.answer(path["104_4"], body="<html><script>location='/moved.html'</script></html>")
        site.answer("/moved.html", body=page)
        site.answer(path["105_7"], 302, headers={"Location": target})
        site.answer(path["104_1"], times=0)
        nhsa_project.crawl(site, "-a", "refresh=all").succeed()
        assert not other.requests and not errors(redis)
    after = nhsa_project.documents()
    assert last_changes(nhsa_project) == {}
    assert after["105_7"] == before["105_7"] and after["104_1"]["content"]
    nhsa_project.scrapy("nhsa", "verify").succeed()


def test_a_document_that_is_listed_at_a_new_address_keeps_its_id(nhsa_project, small_site):
    site, old = small_site, paths(small_site)["104_2"]
    nhsa_project.crawl(site).succeed()
    ids, new = nhsa_project.documents().keys(), "/art/2026/1/1/art_104_777.html"
    page = site.site.reply(old, {}).body
    site.answer(new, body=page)
    site.answer(old, 404)
    rewrite(site, old, new)
    for _ in range(2):
        site.hits()
        nhsa_project.crawl(site).succeed()
        assert last_changes(nhsa_project) == {}
    assert not articles(site.hits())
    documents = nhsa_project.documents()
    assert documents.keys() == ids and documents["104_2"]["url"].endswith(new)
    nhsa_project.scrapy("nhsa", "verify").succeed()

    site.answer(new, 410)
    nhsa_project.crawl(site, "-a", "refresh=all").succeed()
    assert last_changes(nhsa_project) == {"104_2": "withdrawn"}


def test_two_addresses_that_are_listed_at_once_are_two_documents():
    def inventory(*listed):
        known = {"1_1": Known("1_1", "/1", 1, "", False)}
        listing = Listing("r", frozenset(listed), frozenset({"1_1", "1_2"} - {*listed}))
        return Inventory(known, {1: listing}).with_moves({"1_2": "1_1"})

    assert [inventory(*x).key("1_2") for x in (["1_2"], ["1_1"], ["1_1", "1_2"])] == [
        "1_1",
        "1_1",
        "1_2",
    ]
    moved = inventory("1_2")
    assert moved.has_left("1_1") and not (moved.has_left("1_2") or moved.listings[1].left)


def test_a_file_that_redirects_to_itself_fails_the_run_and_is_asked_for_again(
    nhsa_project, small_site
):
    small_site.after = lambda target, reply: (
        replace(reply, status=302, headers={"Location": target})
        if target.endswith(".txt") and "downfile" in target
        else reply
    )
    assert "max redirections" in failure(nhsa_project.crawl(small_site))
    small_site.after = lambda target, reply: reply
    nhsa_project.crawl(small_site).succeed()
    assert_complete(nhsa_project, small_site)


def test_files_that_fail_for_good_are_confirmed_and_still_asked_for(
    nhsa_project, small_site, redis
):
    small_site.answer("/a.pdf", 302, headers={"Location": "/a.pdf"})
    small_site.answer("/b.pdf", 500)
    links = '<a href="/a.pdf">附件1</a><a href="/b.pdf">附件2</a>'
    small_site.answer(paths(small_site)["104_2"], body=f'<div id="zoom">虚构的通知{links}</div>')
    assert "withdraw" not in failure(nhsa_project.crawl(small_site))  # It may be a slip.
    line = failure(again := nhsa_project.crawl(small_site))
    assert "2 file(s) fail run after run" in line and f"{small_site.url}/b.pdf" in again.stdout

    for arguments in (line.split()[-2:], []):
        assert ", 0 failed" in nhsa_project.crawl(small_site, *arguments).succeed().stdout
        assert redis.scard(key("crawled_urls")) == 9
    small_site.answer("/a.pdf", body="%PDF-1.4 made up", headers={})
    nhsa_project.crawl(small_site).succeed()
    assert [x["size"] for x in nhsa_project.documents()["104_2"]["attachments"]] == [16, 0]


@pytest.mark.parametrize("status", [503, 429])
def test_nothing_is_fetched_while_robots_txt_fails(nhsa_project, small_site, status):
    small_site.answer("/robots.txt", status, times=5)
    assert f"robots.txt answers HTTP {status}" in failure(nhsa_project.crawl(small_site))
    assert small_site.hits() == {"/robots.txt": 3}
    nhsa_project.crawl(small_site).succeed()
    assert_complete(nhsa_project, small_site)


def test_a_long_table_does_not_hold_up_other_pages(nhsa_project):
    with serve_demo({109: 30}) as site:
        first = site.site.lists[109][0]
        table = "<tr><td>虚构药品</td><td>10元</td></tr>" * 10_000
        site.answer(first.path, body=f'<html><div id="zoom"><table>{table}</table></div></html>')
        nhsa_project.crawl(site, "-a", "columns=109").succeed()
    with nhsa_project.store() as store:
        assert store.get(first.id).seq > 20  # It was fetched first.


def test_the_spider_brings_its_middlewares_unless_the_project_names_them():
    def orders(spider, named):
        spider.update_settings(settings := Settings({"DOWNLOADER_MIDDLEWARES": named}))
        listed = settings.getdict("DOWNLOADER_MIDDLEWARES").items()
        return sorted((load_object(name).__name__, order) for name, order in listed)

    old = {
        "scrapy_nhsa.jcms.outdated.OutdatedListMiddleware": 90,
        "scrapy_nhsa.jcms.politeness.PolitenessMiddleware": 560,
    }
    assert orders(JcmsSpider, old) == orders(JcmsSpider, {}) != orders(Spider, {})
    assert ("PolitenessMiddleware", None) in orders(JcmsSpider, dict.fromkeys(old))


def test_a_link_in_a_request_that_an_earlier_release_stored_is_still_found():
    assert loaded_class("scrapy_nhsa.jcms.links:Link") is Link
