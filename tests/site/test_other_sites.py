"""Whole crawls of sites that are not NHSA's, into the same archive."""

import json
from dataclasses import replace

import pytest

from tests.support.checks import failure, last_changes, pass_days
from tests.support.systems import page, serve_bureau, write_spider


def crawl(project, *arguments):
    return project.scrapy("crawl", "sheng", *arguments)


def by_number(project):
    """The site's documents, by the number of their notice."""
    own = (x for id, x in project.documents().items() if id.startswith("sheng_"))
    return {int(x["url"].rpartition("_")[2].removesuffix(".html")): x for x in own}


def list_requests(site):
    return sum(n for path, n in site.hits().items() if not path.startswith(("/zcwj/20", "/robots")))


@pytest.mark.parametrize("system", ["trs", "jpaas"])
def test_a_site_is_archived_beside_nhsa_and_a_quiet_day_costs_little(
    nhsa_project, small_site, redis, system
):
    nhsa_project.crawl(small_site).succeed()
    with serve_bureau(system, 63) as site:
        write_spider(nhsa_project, "sheng", site)
        assert "63 new" in crawl(nhsa_project).succeed().stdout
        documents = by_number(nhsa_project)
        for notice in site.site.rows:
            document = documents[notice.number]
            assert document["content"].split("\n") == notice.lines
            assert (document["title"], document["publish_date"]) == (notice.title, str(notice.day))
            assert (document["issuer"], document["category"]) == ("示例省医疗保障局", "政策文件")
            assert document["attachments"][0]["size"]
        assert (
            len(nhsa_project.documents()) == 72 and redis.scard("spider:sheng:crawled_urls") == 63
        )

        site.hits()
        assert "0 new, 63 known" in crawl(nhsa_project).succeed().stdout
        assert list_requests(site) == 2

        # A row deep in the list changes its length, so every page is read.
        deep, gone = site.site.publish(position=45), site.site.rows[50]
        crawl(nhsa_project).succeed()
        assert last_changes(nhsa_project) == {by_number(nhsa_project)[deep.number]["id"]: "new"}
        site.site.withdraw(gone)
        crawl(nhsa_project).succeed()
        assert last_changes(nhsa_project) == {documents[gone.number]["id"]: "withdrawn"}

        site.site.notices[2].rate = 50  # On a page that is not read.
        site.hits()
        crawl(nhsa_project, "-a", "refresh=9999").succeed()
        assert list_requests(site) == 2
        assert last_changes(nhsa_project) == {documents[2]["id"]: "revised"}
    assert "0 amended" in nhsa_project.scrapy("nhsa", "reparse").succeed().stdout


@pytest.mark.parametrize(("system", "cap"), [("links", None), ("ucap", 20), ("ucap", 17)])
def test_nothing_is_withdrawn_from_a_list_without_proof_or_with_a_cap(nhsa_project, system, cap):
    with serve_bureau(system, 21) as site:
        site.site.cap = cap
        write_spider(nhsa_project, "sheng", site)
        crawl(nhsa_project).succeed()
        site.site.publish()
        if not cap:
            site.site.withdraw(site.site.rows[3])
        for changes in (["new"], []):
            pass_days(nhsa_project, 31)
            summary = crawl(nhsa_project).succeed().stdout
            assert list(last_changes(nhsa_project).values()) == changes
    assert "政策文件" in summary and "nothing is withdrawn" in summary
    status = nhsa_project.scrapy("nhsa", "status", "sheng", "--json").succeed()
    [column] = json.loads(status.stdout)["columns"]
    assert (column["proof"], column["capped"]) == (("rows", True) if cap else ("none", False))


def test_a_missing_page_fails_the_run_and_the_next_one_completes_it(nhsa_project):
    with serve_bureau("trs", 25) as site:
        write_spider(nhsa_project, "sheng", site)
        site.answer("index_2", 404)
        assert "政策文件 stops at 20 records: page 3 answers HTTP 404" in failure(
            crawl(nhsa_project)
        )
        site.answer("index_2", times=0)
        assert "5 new, 20 known" in crawl(nhsa_project).succeed().stdout


def test_a_site_that_is_down_is_not_blamed_on_nhsas_setting(nhsa_project):
    with serve_bureau("trs", 1) as site:
        write_spider(nhsa_project, "sheng", site)
    line = failure(crawl(nhsa_project))
    assert f"cannot reach {site.url}" in line and "NHSA_BASE_URL" not in line


def test_a_further_host_that_wants_a_long_rest_does_not_stop_the_site(nhsa_project):
    with serve_bureau("trs", 2) as site, serve_bureau("trs", 1) as files:
        write_spider(nhsa_project, "sheng", site)
        with (nhsa_project.path / "spiders/sheng.py").open("a") as file:
            file.write(f"    hosts = [{files.url.removeprefix('http://')!r}]\n")
        link = f'"{files.url}/P'.encode()
        site.after = lambda _, x: replace(x, body=x.body.replace(b'"./P', link))
        files.answer("P01", 429, headers={"Retry-After": "86400"})
        crawl(nhsa_project).wait()
    sizes = {n: x["attachments"][0]["size"] for n, x in by_number(nhsa_project).items()}
    assert sizes[1] == 0 < sizes[2]


def test_a_file_on_a_host_that_is_not_asked_is_named_with_the_remedy(nhsa_project):
    with serve_bureau("trs", 1) as site, serve_bureau("trs", 1) as files:
        write_spider(nhsa_project, "sheng", site)
        link = f'"{files.url}/P'.encode()
        site.after = lambda _, x: replace(x, body=x.body.replace(b'"./P', link))
        assert "1 of their files not saved" in crawl(nhsa_project).succeed().stdout
        [file] = by_number(nhsa_project)[1]["attachments"]
        assert not files.requests and "`hosts`" in file["error"]
        with (nhsa_project.path / "spiders/sheng.py").open("a") as spider:
            spider.write(f"    hosts = [{files.url.removeprefix('http://')!r}]\n")
        assert "not saved" not in crawl(nhsa_project).succeed().stdout
    assert by_number(nhsa_project)[1]["attachments"][0]["size"]


def test_a_row_that_is_no_article_fails_until_the_spider_says_so(nhsa_project):
    with serve_bureau("trs", 3) as site:
        write_spider(nhsa_project, "sheng", site)
        site.answer("_2.html", body=page("<p>专题</p>"))
        assert "_2.html" in failure(crawl(nhsa_project))
        with (nhsa_project.path / "spiders/sheng.py").open("a") as file:
            file.write('    only_linked = ["_2.html"]\n')
        crawl(nhsa_project).succeed()
    assert [bool(x["content"]) for _, x in sorted(by_number(nhsa_project).items())] == [1, 0, 1]


def test_an_article_of_several_pages_is_one_document(nhsa_project):
    with serve_bureau("trs", 1) as site:
        write_spider(nhsa_project, "sheng", site)
        [notice] = site.site.rows
        more = notice.path.replace(".html", "_2.html")
        link = f'<div class="pager"><a href="{more}">下一页</a></div><div>【打印'.encode()
        site.after = lambda _, x: replace(x, body=x.body.replace("<div>【打印".encode(), link))
        assert "answers HTTP 404" in failure(crawl(nhsa_project))
        site.answer(more, body=page(f"<div><h1>{notice.title}</h1><p>第二页的正文。</p></div>"))
        crawl(nhsa_project).succeed()
    assert by_number(nhsa_project)[1]["content"].split("\n") == [*notice.lines, "第二页的正文。"]
    assert "0 amended" in nhsa_project.scrapy("nhsa", "reparse").succeed().stdout


def test_two_workers_share_a_site_after_a_kill(nhsa_project):
    with serve_bureau("ucap", 35) as site:
        write_spider(nhsa_project, "sheng", site)
        first = crawl(nhsa_project)
        site.before = lambda target: target.endswith("_30.html") and first.kill()
        first.wait()
        site.before = lambda target: None
        for worker in [crawl(nhsa_project) for _ in range(2)]:
            worker.succeed()
    with nhsa_project.store() as store:
        assert store.last_seq() == len(by_number(nhsa_project)) == 35
