"""`scrapy nhsa add`: the scouting in this process, and the command as a real one."""

import json
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import HtmlResponse
from scrapy.settings import Settings

from scrapy_nhsa.commands.site.init import write_project
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.profiles import Column, Trs
from scrapy_nhsa.profiles.drafting import draft
from scrapy_nhsa.profiles.scouting import ScoutedList, ScoutedSite, scout, site_at
from scrapy_nhsa.sites.visitor import Visitor
from scrapy_nhsa.web.dashboard.sites import router
from scrapy_nhsa.web.errors import add_handlers
from tests.support import SHARED, needs_shared
from tests.support.checks import failure
from tests.support.processes import ROOT
from tests.support.systems import LIST, SYSTEMS, bureau, page, serve_bureau

BASE = "http://127.0.0.1"


def scouted(site, address=None):
    """With no network. Nothing in it waits, so one step of the coroutine ends it."""

    async def download(request):
        assert request.url.startswith(f"{BASE}/")
        fields = parse_qsl(urlsplit(request.url).query) + parse_qsl(request.body.decode())
        reply = site.respond(request.url.removeprefix(BASE), dict(fields))
        return HtmlResponse(request.url, reply.status, reply.headers, reply.body)

    with pytest.raises(StopIteration) as end:
        scout([BASE + (address or site.site.address)], Visitor(download, "test")).send(None)
    return end.value.value


def spider_in(text):
    exec(text, names := {})
    return names["ShengSite"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_each_system_is_confirmed_in_a_few_requests_and_written_whole(system):
    site = bureau(system)
    found = scouted(site)
    text, gaps = draft("sheng", found)
    assert not gaps and f", {SYSTEMS[system][1]})," in text and len(text.splitlines()) == 10
    assert len(found.lists[0].confirmed) == 2 - (system == "links")
    assert [row.title for row, _ in found.articles] == [x.title for x in site.site.rows[:2]]
    assert len(site.requests) <= 7
    assert spider_in(text).make_site(Options(Settings())).home == BASE


def test_an_address_that_forwards_to_the_list_is_written_as_the_list():
    site = bureau("trs")
    site.answer("/zwgk/", body=f"<html><script>location.href='{LIST}'</script></html>")
    assert scouted(site, "/zwgk/").lists[0].column == Column("政策文件", LIST, Trs())


ROWS = bureau("trs", 3).site._list(1)
HUB = "".join(
    f'<div><a href="/list{n}/">更多&gt;</a>{ROWS.replace("_", str(n))}</div>' for n in (1, 2)
)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, page(HUB), f"Add those lists instead:\n  {BASE}/list1/\n  {BASE}/list2/"),
        (
            200,
            page("<script>load()</script>").replace("/hot/2026", "/"),
            "a script that no profile",
        ),
        (412, "<html><script>$_ts=1</script></html>", "a challenge is never answered"),
        (200, "<html><script>document.cookie='a';location='/?x'</script>", "never answered"),
        (404, "", "HTTP 404"),
    ],
    ids=["hub", "script", "412", "challenge", "404"],
)
def test_what_is_no_list_gets_its_own_message(status, body, message):
    site = bureau("trs")
    site.answer(LIST, status, body)
    with pytest.raises(NhsaError) as caught:
        scouted(site)
    assert message in str(caught.value) and site.requests == ["/robots.txt", LIST]


@pytest.mark.parametrize(
    ("match", "body", "line", "message"),
    [
        (LIST, page(ROWS + '<a href="javascript:go(2)">下一页</a>'), 'Numbered("")', "a script"),
        (LIST, page(ROWS + "<script>draw({totalPage: 5})</script>"), 'Numbered("")', "a script"),
        (LIST, page(ROWS + "共30条"), 'Numbered("")', "the address of page 2 is not known"),
        (LIST, page(bureau("trs").site._list(1)), 'Numbered("")', "just 10 rows"),
        (LIST, page("<script>load()</script>"), "NextLink()", "a list that a script fills"),
        ("index_4", page(""), "Trs()", "the last page holds no rows"),
        ("/zcwj/20", page("<p>请登录</p>"), 'body = ""', "is not the article"),
    ],
    ids=["script", "plug-in", "count", "full page", "menu", "last page", "body"],
)
def test_what_cannot_be_worked_out_is_named_with_its_line(match, body, line, message):
    site = bureau("trs")
    site.answer(match, body=body)
    text, gaps = draft("sheng", scouted(site))
    number, problem = max(gaps.items())
    assert message in problem and line in text.splitlines()[number - 1]
    assert spider_in(text).name == "sheng"


@pytest.mark.parametrize("system", ["trs", "ucap"])
def test_a_second_page_that_is_missing_is_not_confirmed(system):
    site = bureau(system, 15)
    site.answer({"trs": "index_1", "ucap": "index_2"}[system], 404)
    [found] = scouted(site).lists
    assert not found.confirmed and "page 2 answers HTTP 404" in found.problem


def with_link_back(site, target):
    link = f'<div class="pager"><a href="{target}">上一页</a>'.encode()
    site.after = lambda _, x: replace(x, body=x.body.replace(b'<div class="pager">', link))
    return site


@pytest.mark.parametrize("system", ["trs", "ucap", "nanfang", "links"])
def test_a_later_page_is_not_taken_for_the_list(system):
    site = with_link_back(bureau(system), "index.html")
    with pytest.raises(NhsaError, match="a later page of its list"):
        scouted(site, "/zcwj/index_2.html")


@pytest.mark.parametrize("target", ["index.html?page=1", "index_0.html", "index_4.html"])
def test_a_first_page_may_link_back_to_itself_to_nothing_or_to_the_end(target):
    [found] = scouted(with_link_back(bureau("links"), target)).lists
    assert found.confirmed and not found.problem


def test_a_host_that_a_page_names_is_not_asked_unless_it_is_a_governments():
    site = bureau("trs")
    site.after = lambda _, x: replace(x, body=x.body.replace(b'"./P', b'"http://files.test/P'))
    found = scouted(site)
    assert (found.site.hosts, found.other_hosts) == ((), {"files.test"})


@given(st.text())
def test_the_sites_text_stays_text(text):
    lists = [ScoutedList(Column(text, text, Trs()), problem=text)]
    spider = spider_in(draft("sheng", ScoutedSite(site_at(BASE), f"x{text}", lists))[0])
    assert spider.title[1:] == spider.lists[0].name == "".join(filter(str.isprintable, text))


def test_a_site_is_added_checked_and_crawled(nhsa_project):
    file = nhsa_project.path / "spiders/sheng.py"
    with serve_bureau("ucap", 23) as site:
        add = ("nhsa", "add", f" {site.url}{LIST}", "--name", "sheng")
        asked = nhsa_project.scrapy(*add)
        assert asked.wait() == 1 and "The site counts 23 rows" in asked.stdout and not file.exists()
        assert json.loads(nhsa_project.scrapy(*add, "--yes", "--json").succeed().stdout)["written"]
        assert "is taken" in failure(nhsa_project.scrapy(*add[:-1], "nhsa", "--yes"))
        twice = nhsa_project.scrapy(*add[:-1], "again", "--yes")
        assert "the site sheng follows this list already" in failure(twice)
        assert "No check failed" in nhsa_project.scrapy("nhsa", "check", "sheng").succeed().stdout
        site.answer("/tzgg/", body=page(ROWS))
        nhsa_project.scrapy("nhsa", "add", f"{site.url}/tzgg/", "--yes").succeed()
        assert [x.url for x in spider_in(file.read_text("utf-8")).lists] == [LIST, "/tzgg/"]
        assert "23 new" in nhsa_project.scrapy("crawl", "sheng").succeed().stdout


def test_a_further_list_joins_the_file_as_it_was_edited():
    first = scouted(bureau("ucap"))
    text = draft("sheng", first)[0].replace("Ucap()),", "Ucap())")
    text += '    hosts = ["a.gov.cn"]\n    body = "div.x"\n'
    site = replace(first.site, hosts=("a.gov.cn", "b.gov.cn"))
    more = ScoutedSite(site, "", [ScoutedList(Column("通知", "/tz/", Trs()))], body_problem="?")
    both, gaps = draft("sheng", more, text)
    spider = spider_in(both)
    assert spider.lists == [first.lists[0].column, more.lists[0].column] and not gaps
    assert (sorted(spider.hosts), spider.body) == (["a.gov.cn", "b.gov.cn"], "div.x")
    with pytest.raises(NhsaError, match=r'Column\("通知", "/tz/", Trs\(\)\)'):
        draft("sheng", more, text.replace("lists = [", "lists = OTHERS + ["))


def test_the_dashboard_follows_no_redirect_to_an_address_that_is_not_allowed(
    nhsa_project, monkeypatch
):
    monkeypatch.chdir(nhsa_project.path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("SCRAPY_SETTINGS_MODULE", raising=False)
    with serve_bureau("trs") as allowed, serve_bureau("trs") as other:
        settings = {"NHSA_TASK_ALLOW_HOSTS": urlsplit(allowed.url).netloc, "NHSA_RATE_LIMIT": 0}
        add_handlers(app := FastAPI())
        app.include_router(router(SimpleNamespace(options=Options(Settings(settings, "cmdline")))))

        def look(url):
            return TestClient(app).post("/api/v1/sites/drafts", json={"url": url, "name": "sheng"})

        allowed.answer("/away", body=f"<html><script>location.href='{other.url}{LIST}'</script>")
        for url in (f"{allowed.url}/away", other.url + LIST):
            refused = look(url)
            assert refused.status_code == 422 and "NHSA_TASK_ALLOW_HOSTS" in refused.text
        assert not other.requests
        assert "Trs()" in look(allowed.url + LIST).json()["spider"]
        assert TestClient(app).post("/api/v1/sites", json={"name": "sheng"}).status_code == 201
        assert TestClient(app).post("/api/v1/sites", json={"name": "sheng"}).status_code == 409

        # Nor does a crawl of the site that it has added.
        allowed.answer("/P047", 302, headers={"Location": f"{other.url}/a.pdf"})
        allow = f"NHSA_TASK_ALLOW_HOSTS={settings['NHSA_TASK_ALLOW_HOSTS']}"
        nhsa_project.scrapy("crawl", "sheng", "-s", allow).wait()
        errors = [x["attachments"][0].get("error") for x in nhsa_project.documents().values()]
        assert not other.requests and errors.count(None) == 46
        assert "NHSA_TASK_ALLOW_HOSTS" in next(filter(None, errors))


def test_no_command_acts_on_a_project_that_pythonpath_puts_first(nhsa_project, tmp_path):
    write_project(other := tmp_path / "other")
    env = {"PYTHONPATH": f"{other}:{ROOT}", "PYTHONSAFEPATH": "1"}  # As the `scrapy` script runs.
    with serve_bureau("trs") as site:
        added = nhsa_project.scrapy("nhsa", "add", site.url + LIST, "--name=sheng", "--yes", **env)
        assert f"take {other} out of PYTHONPATH" in failure(added)
    assert not [*tmp_path.rglob("sheng.py")]
    (file := tmp_path / "虚构.txt").write_text("虚构的通知", encoding="utf-8")
    nhsa_project.scrapy("nhsa", "import", file).succeed()
    nhsa_project.scrapy("nhsa", "backup", "b.zip").succeed()
    for words in (["restore", "b.zip", "--settings"], ["backup"], ["daily"]):
        refused = nhsa_project.scrapy("nhsa", *words, **env)
        assert f"take {other} out of PYTHONPATH" in failure(refused)


@needs_shared
def test_a_saved_page_is_read_outside_a_project(scrapy):
    url, file = (
        "https://www.ndrc.gov.cn/xxgk/zcfb/fzggwl/",
        "sites/pages/www.ndrc.gov.cn/fzggwl.html",
    )
    read = json.loads(
        scrapy("nhsa", "add", url, "--page", SHARED / file, "--json").succeed().stdout
    )
    assert len(read.pop("rows")) == 25
    counts = {"total_rows": None, "total_pages": 9, "proof": "pages"}
    assert read == {"system": "Trs", "next": f"{url}index_1.html", **counts}
