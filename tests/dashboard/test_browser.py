"""The dashboard in headless Chromium."""

import re
from datetime import timedelta

import openpyxl
import pytest
from playwright.sync_api import Error, expect

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.daily.state import DailyResult, DailyState
from scrapy_nhsa.proxies import ProxyPool
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.redis.connection import connect
from tests.support import wait_until
from tests.support.browser import button, card, download, in_browser, link, search
from tests.support.dashboard import AWKWARD, MARKUP, READ_TOKEN, REVISED, WITHDRAWN
from tests.support.servers import free_port
from tests.support.sites import serve_demo
from tests.support.storage import options_of


@pytest.fixture
def proxy(board):
    """The masked name of a proxy in the pool. Nothing listens there, and nothing uses it."""
    options = options_of(REDIS_URL=board.redis_server.url)
    entry = Proxy.parse(f"user:hunter2@127.0.0.1:{free_port()}")
    with connect(options) as connection:
        pool = ProxyPool.from_options(connection, options)
        pool.add([entry], "made-up")
        yield str(entry)
        pool.remove(entry)


@in_browser
def test_the_searchable_share_opens_to_the_files_that_are_unread(visit):
    page = visit()
    coverage = page.locator(".coverage")
    expect(coverage).to_contain_text(re.compile(r"% of the documents are searchable .* of 30\)"))
    coverage.locator("summary").click()
    expect(coverage.locator(".news")).to_contain_text("Not downloaded 1")
    expect(coverage.locator("li", has_text="旧格式.dwg")).to_contain_text("not searchable")
    assert page.evaluate("window.ran") is None


@in_browser
def test_search_filter_page_and_download_in_excel(visit, tmp_path):
    page = visit()
    heading, entries = page.locator("h1"), page.locator(".entries > li")
    expect(heading).to_have_text("30 documents")
    link(page, "Next").click()
    expect(entries).to_have_count(10)

    search(page, "阿莫西林")
    expect(heading).to_have_text("1 document")
    expect(entries.locator("mark")).to_have_text("阿莫西林")
    expect(entries.locator(".source")).to_contain_text("药品清单")
    expect(page.get_by_role("searchbox")).to_be_focused()
    book = download(page, link(page, "Download Excel"), tmp_path)
    assert re.fullmatch(r"阿莫西林-\d{8}\.xlsx", book.name)
    assert [row[0] for row in openpyxl.load_workbook(book).active.values] == ["编号", REVISED]

    page.get_by_label("Column").select_option(label="政策解读")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.go_back()
    expect(heading).to_have_text("1 document")

    page.get_by_label("Published from").fill("2026-02-01")
    page.get_by_label("to", exact=True).fill("2026-01-01")
    button(page, "Search").click()
    expect(page.get_by_role("alert")).to_contain_text("is after the last")
    expect(page.get_by_role("searchbox")).to_have_value("阿莫西林")


@in_browser
def test_a_document_with_its_files_versions_and_related_documents(visit, tmp_path):
    page = visit("/?q=阿莫西林")
    page.locator(".entries a").click()
    body, files = page.locator("article"), card(page, "Files")
    expect(body).to_contain_text("61%")
    expect(body.get_by_role("cell", name="800元")).to_be_visible()
    expect(files.locator("mark")).to_have_text("阿莫西林")
    files.get_by_text("Show the text").click()
    expect(files).to_contain_text("本文为演示而虚构")
    assert download(page, link(files, "药品清单"), tmp_path).name == "药品清单.docx"

    versions = card(page, "Versions")
    expect(versions.locator("del").first).to_contain_text("60%")
    expect(versions.locator("ins b").first).to_have_text("61")
    link(versions, "Version 1").click()
    expect(page.get_by_text("This is version 1")).to_be_visible()
    expect(body).to_contain_text("60%")

    card(page, "Related documents").get_by_role("link", name="政策解读").first.click()
    expect(card(page, "Related documents").locator("h3").first).to_have_text("Explains")

    page.goto("/?view=document&id=104_5")  # Its page is a picture.
    card(page, "Pictures").scroll_into_view_if_needed()
    expect(card(page, "Pictures").locator("img")).to_have_js_property("naturalWidth", 128)
    page.goto(f"/?view=document&id={WITHDRAWN}")
    expect(page.get_by_text("The site has withdrawn this document")).to_be_visible()


@in_browser
def test_what_changed_since_yesterday_in_chinese_and_then_in_english(visit):
    page = visit(locale="zh-CN", timezone_id="America/Los_Angeles")
    link(page, "修订 1").click()
    expect(page.locator(".entries > li")).to_have_count(1)
    expect(page.locator(".entries ins").first).to_contain_text("61%")
    link(page, "近 30 天").click()
    expect(page.locator(".entries > li")).to_have_count(2)

    button(page, "English").click()
    expect(link(page, "Revised 2")).to_have_attribute("aria-current", "true")
    page.reload()
    expect(page.locator("html")).to_have_attribute("lang", "en")
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


@in_browser
def test_an_empty_archive_and_a_failed_crawl_do_not_read_as_nothing_new(visit, service):
    page = visit("/", service.token, url=service.url)
    expect(page.get_by_text("The archive is empty")).to_be_visible()
    with open_store(options_of(NHSA_DATA_DIR=service.data_dir)) as store:
        store.start_run("made-up")
        store.finish_run("made-up", "error", "the site answered HTTP 503")

    link(page, "Changes").click()
    expect(page.get_by_text("The last crawl did not complete")).to_be_visible()
    link(page, "See the crawl").click()
    expect(card(page, "Runs")).to_contain_text("the site answered HTTP 503")
    expect(page.locator(".state .badge")).to_have_text("Idle")


@in_browser
def test_crawled_markup_stays_text(visit, tmp_path):
    def check():
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main script, main [onerror], a[href^='javascript']").count() == 0
        assert page.evaluate("window.ran") is None

    page = visit("/?q=示例标记")
    expect(page.locator(".entries h2 mark")).to_have_text("示例标记")  # After 𠮷 and an emoji.
    check()
    page.locator(".entries a").click()
    expect(card(page, "Files")).to_contain_text("Format not searchable")
    expect(card(page, "Files")).to_contain_text("Not downloaded")
    assert download(page, link(page, "页面.html"), tmp_path).read_text() == MARKUP
    check()
    page.goto("/?view=changes&days=all")
    check()
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>markup</b>'")


@in_browser
def test_pause_resume_and_stop_a_crawl(visit, board, tmp_path):
    with serve_demo({104: 2000}) as site:
        site.answer("art_104_2000.html", 404)
        env = {"REDIS_URL": board.redis_server.url, "NHSA_DATA_DIR": tmp_path}
        crawl = board.project.crawl(site, "-a", "columns=104", NHSA_RATE_LIMIT=10, **env)
        page = visit("/?view=crawl")
        status = page.locator(".state .badge")
        expect(card(page, "Progress by column")).to_contain_text("2,000 / 2,000")
        expect(card(page, "Workers")).to_contain_text(str(crawl.process.pid))
        expect(card(page, "Failing now")).to_contain_text("art_104_2000.html")
        expect(page.get_by_role("img", name=re.compile("at most [1-9]"))).to_be_visible()

        button(page, "Pause").click()
        expect(status).to_have_text("Paused")
        asked = len(site.requests)
        onlooker = visit("/?view=crawl", READ_TOKEN)
        expect(onlooker.locator(".state .badge")).to_have_text("Paused")
        expect(onlooker.locator(".controls button")).to_have_count(0)
        assert len(site.requests) == asked

        site.answer("art_104_2000.html", times=0)
        button(page, "Retry 1 failed").click()
        expect(button(page, "Retry 1 failed")).to_have_count(0)
        assert not board.redis.exists("spider:nhsa:failed")

        button(page, "Resume").click()
        expect(status).to_have_text("Running")
        wait_until(lambda: len(site.requests) > asked, "the crawl to go on")

        button(page, "Stop").click()
        expect(status).to_have_text("Stopped")
        expect(page.get_by_text("scrapy crawl nhsa")).to_be_visible()
        crawl.wait()


@in_browser
def test_remove_takes_one_of_two_proxies_that_differ_only_in_password(visit, board, proxy):
    with connect(options_of(REDIS_URL=board.redis_server.url)) as connection:
        pool = ProxyPool(connection)
        pool.add([Proxy.parse(proxy.replace("***", "other"))])
        first, second = pool.listing()
        page = visit("/?view=proxies")
        addresses = card(page, "Proxies").locator(".address")
        expect(addresses).to_have_text([first["proxy"], second["proxy"]])
        button(page, "Remove").first.click()
        expect(addresses).to_have_text([second["proxy"]])
        assert pool.remove_named(second["id"]) == 1


@in_browser
def test_proxies_are_masked_and_only_a_writer_changes_anything(visit, proxy):
    page = visit("/?view=proxies", READ_TOKEN)
    expect(card(page, "Proxies").get_by_text(proxy)).to_be_visible()
    expect(page.get_by_text("Read-only")).to_be_visible()
    assert "hunter2" not in page.content() and not button(page, "Remove").count()
    link(page, "Tasks").click()
    expect(page.get_by_label("Status")).to_be_visible()
    assert not button(page, "Submit").count()

    page = visit("/?view=proxies")
    button(page, "Remove").click()
    expect(page.get_by_text("The pool is empty")).to_be_visible()


@in_browser
def test_a_form_on_another_origin_cannot_pause_a_crawl(visit, board, pages):
    """Another port of the same host: the browser does send the cookie there."""
    board.redis.hset("spider:other:state", "status", "running")
    target = f"{board.url}/api/v1/runs/other/pause"
    elsewhere = visit().context.new_page()
    elsewhere.goto(pages.add(f'<form method="post" action="{target}"><button>Go</button></form>'))
    with elsewhere.expect_response(target) as reply:
        button(elsewhere, "Go").click()
    assert reply.value.status == 403
    assert not board.redis.hexists("spider:other:state", "paused")


@in_browser
def test_the_archive_works_while_redis_is_down_and_the_crawl_view_recovers(visit, board, tmp_path):
    board.redis_server.stop()
    try:
        page = visit("/?q=阿莫西林")
        assert download(page, link(page, "Download Excel"), tmp_path).stat().st_size
        page.locator(".entries a").click()
        expect(page.locator("article")).to_contain_text("61%")
        link(page, "Changes").click()
        expect(link(page, "Revised 1")).to_be_visible()
        link(page, "Crawl").click()
        expect(page.get_by_role("alert")).to_contain_text("unavailable")
    finally:
        board.redis_server.start()
    expect(page.locator(".state .badge")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


@in_browser
def test_no_view_is_wider_than_a_phone(visit, proxy):
    page = visit(viewport={"width": 360, "height": 740})
    views = {
        "q=示例标记": ".entries",
        "view=changes&days=all": ".entries",
        f"view=document&id={AWKWARD}": "article",
        "view=crawl": ".rows:visible",  # The error log may be there, folded.
        "view=tasks": ".figures dd",
        "view=proxies": ".rows",
    }
    for query, loaded in views.items():
        page.goto(f"/?{query}")
        expect(page.locator(loaded).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, query


@in_browser
def test_the_next_daily_run_and_crawl_now(visit, nhsa_project, small_site, serve):
    DailyState(nhsa_project.data).record(DailyResult(now(), "error", "a made-up failure"))
    env = {"NHSA_BASE_URL": small_site.url, "NHSA_API_READ_TOKEN": READ_TOKEN, **nhsa_project.env}
    at = f"{now() - timedelta(hours=1):%H:%M}"
    service = serve("--daily", at, cwd=nhsa_project.path, **env)

    onlooker = visit("/?view=crawl", READ_TOKEN, url=service.url)
    expect(onlooker.locator(".daily")).to_contain_text(re.compile(f"Next: .{{10}} {at}"))
    expect(onlooker.locator(".daily")).to_contain_text("a made-up failure")
    expect(button(onlooker, "Crawl now")).to_have_count(0)

    page = visit("/?view=crawl", service.token, url=service.url)
    expect(page.locator(".state .badge")).to_have_text("Idle")
    expect(button(page, "Crawl now")).to_be_visible()
    expect(page.get_by_text("scrapy crawl")).to_have_count(0)
    button(page, "Crawl now").click()
    expect(page.locator(".daily .badge")).to_have_text("Running")
    assert service.client.post("/api/v1/daily").status_code == 409
    expect(page.locator(".daily .badge")).to_have_text("Completed")
    expect(button(page, "Crawl now")).to_be_enabled()
    assert len(nhsa_project.documents()) == 9
