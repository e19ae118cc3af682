"""The operator's screens agree with the site's hits and the store, also after a restart."""

import re
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support import wait_until
from tests.support.browser import button, card, in_browser, link
from tests.support.systems import SYSTEMS, serve_bureau
from tests.support.tasks import TASKS

PICTURED = """<html><head><meta charset="utf-8"><title>示例通知</title></head><body>
<div>视力保护色： 字号：[ 大 中 小 ]</div><div id="zoom"><p><img src="/1.png"></p>
<p>文件下载链接：<a href="/1.txt">编造的通知.txt</a></p></div></body></html>"""


@pytest.fixture(scope="module")
def board():
    """Each test has a service of its own."""
    return SimpleNamespace(url="", api=SimpleNamespace(token=""))


class Desk:
    """The project, its service, and a browser on that."""

    def __init__(self, project, site, serve, visit):
        self.project, self._serve, self._visit = project, serve, visit
        project.env |= {"NHSA_BASE_URL": site.url, "NHSA_TASK_ALLOW_HOSTS": "127.0.0.1"}
        self.service = serve(cwd=project.path, **project.env)
        self.asked, self.release = threading.Event(), threading.Event()
        self.release.set()
        site.before = self._hold

    def _hold(self, target):
        if "/art/" in target:
            self.asked.set()
            self.release.wait(120)

    def open(self, view):
        self.page = self._visit(f"/?view={view}", self.service.token, url=self.service.url)
        self.state, self.daily = self.page.locator(".state .badge"), self.page.locator(".daily")
        return self.page

    def restart(self, *arguments):
        old = self.service
        old.signal()
        old.wait()
        self.service = self._serve(*arguments, cwd=self.project.path, port=old.port, **old.env)
        self.page.reload()

    def runs(self):
        with self.project.store() as store:
            return [run.status for run in store.runs()]

    def figure(self, label):
        return self.page.locator(".figures > div", has_text=label).locator("dd")

    def run_daily(self, control, outcome="Completed"):
        """Press a button that starts a daily run, and wait for its end."""
        self.release.clear()
        control.click()
        expect(self.daily.locator(".badge")).to_have_text("Running")
        self.release.set()
        expect(self.daily.locator(".badge")).to_have_text(outcome)


@pytest.fixture
def desk(nhsa_project, small_site, serve, visit):
    desk = Desk(nhsa_project, small_site, serve, visit)
    yield desk
    desk.release.set()


@in_browser
def test_a_removed_proxy_stays_out_until_it_is_put_back(desk, small_site, network):
    kept, removed = network.proxy(), network.proxy()
    source = {"NHSA_PROXY_SOURCES": network.write_list([kept, removed])}
    desk.project.scrapy("nhsa", "proxies", "add", **source).succeed()
    page = desk.open("proxies")
    button(page.get_by_role("row").filter(has_text=removed.address), "Remove").click()
    expect(card(page, "Kept out")).to_contain_text(removed.address)

    desk.project.crawl(small_site, **source).succeed()
    assert kept.seen and not removed.seen
    desk.restart()
    expect(card(page, "Proxies").locator(".address")).to_have_text([kept.address])
    button(card(page, "Kept out"), "Put back").click()
    expect(card(page, "Proxies")).to_contain_text(removed.address)
    expect(card(page, "Kept out")).to_have_count(0)


@in_browser
def test_the_daily_run_waits_for_another_crawl_and_each_run_shows_its_own_counts(desk, small_site):
    small_site.site.lists[104].append(small_site.site.lists[104][0])  # Listed twice.
    desk.release.clear()
    crawl = desk.project.crawl(small_site)
    assert desk.asked.wait(120), crawl.log
    page = desk.open("crawl")
    expect(desk.daily).to_contain_text("Another crawl is running")
    expect(button(page, "Crawl now")).to_have_count(0)
    assert desk.service.client.post("/api/v1/daily").status_code == 409

    desk.restart("--daily", "06:30")
    expect(desk.daily).to_contain_text("Next: as soon as the crawl in progress has ended")
    outcomes = card(page, "Runs").locator(".badge")
    expect(outcomes).to_have_text(["Running"])
    desk.release.set()
    expect(desk.daily.locator(".badge")).to_have_text("Completed")
    assert desk.runs() == ["completed"] * 2

    small_site.publish(109, count=3)
    desk.run_daily(button(page, "Crawl now"))
    desk.restart()
    expect(desk.figure("New in this run")).to_have_text(re.compile(r"^3New"))
    expect(desk.figure("Read in this run")).to_contain_text("12 of 12 in all")
    found = card(page, "Runs").locator(".changes")
    expect(found).to_have_text(["New 3", "No changes", "First import 9"])
    archived = page.locator(".column", has_text="政策法规").locator(".meter").last
    expect(archived).to_have_text(re.compile(r"Archived(\d+) / \1$"))
    link(desk.daily, "New 3").click()
    expect(page.locator(".entries > li")).to_have_count(3)


@in_browser
def test_a_stop_ends_the_pause_and_a_narrow_crawl_is_finished_as_it_was(desk, small_site):
    small_site.publish(105, count=30)
    desk.release.clear()
    crawl = desk.project.crawl(small_site, "-a", "columns=105,109")
    assert desk.asked.wait(120), crawl.log
    page = desk.open("crawl")
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    button(page, "Stop").click()
    expect(desk.state).to_have_text("Stopping")
    desk.release.set()
    crawl.succeed()

    desk.restart()
    expect(desk.state).to_have_text("Stopped")
    expect(desk.daily).to_contain_text(re.compile("It crawls: 政策法规, 政策解读, .+, .+"))
    desk.run_daily(page.get_by_role("button", name=re.compile(r"Finish this crawl \(政策解读, ")))
    assert not [path for path in small_site.hits() if "104" in path]
    assert desk.project.documents().keys() == {
        each["id"] for each in small_site.expected() if each["column_id"] in (105, 109)
    }


@in_browser
def test_a_pause_that_holds_up_the_daily_run_is_reported_and_crawl_now_ends_it(
    desk, small_site, bot_server
):
    told = bot_server.texts["webhook"]
    desk.service.env["NHSA_DIGEST_TO"] = bot_server.url("webhook")
    small_site.publish(105, count=30)
    page = desk.open("crawl")
    desk.release.clear()
    button(page, "Crawl now").click()
    assert desk.asked.wait(120)
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    desk.release.set()
    expect(desk.daily.locator(".badge")).to_have_text("Paused")

    desk.restart("--daily", "06:30")
    wait_until(lambda: told, "the notice")
    assert "抓取已暂停" in told[0] and "scrapy nhsa resume nhsa" in told[0]
    expect(desk.daily.locator(".badge")).to_have_text("Paused")
    desk.restart()
    button(page, "Crawl now").click()
    expect(desk.daily.locator(".badge")).to_have_text("Completed")
    assert len(desk.project.documents()) == len(small_site.expected())


@in_browser
def test_the_operators_stop_is_no_failure_and_is_not_undone_by_the_schedule(desk, small_site):
    small_site.publish(105, count=30)
    page = desk.open("crawl")
    desk.release.clear()
    button(page, "Crawl now").click()
    assert desk.asked.wait(120)
    button(page, "Stop").click()
    expect(desk.state).to_have_text("Stopping")
    desk.release.set()
    expect(desk.daily.locator(".badge")).to_have_text("Stopped")
    desk.restart("--daily", "06:30")
    expect(desk.daily).to_contain_text(re.compile("Next: .{10} 06:30"))
    expect(page.locator(".bad")).to_have_count(0)
    assert desk.runs() == ["stopped"]


@in_browser
def test_a_wait_for_the_site_and_a_redis_that_takes_no_writes_are_named(
    desk, small_site, redis, network
):
    small_site.answer("/art/", 429, headers={"Retry-After": "600"})
    crawl = desk.project.crawl(small_site)
    page = desk.open("crawl")
    expect(desk.state).to_have_text("Waiting for the site")
    desk.restart()
    expect(page.locator(".notice.warn")).to_contain_text("Retry-After")
    expect(desk.figure("Time left")).to_have_text("–")
    crawl.kill()

    faults = {
        "good replicas": ("CONFIG SET min-replicas-to-write", "1", "0"),
        "is full": ("CONFIG SET maxmemory", "1", "0"),
        "read only replica": ("REPLICAOF", f"127.0.0.1 {network.proxy('dead').port}", "NO ONE"),
    }
    for cause, (command, begin, end) in faults.items():
        redis.execute_command(*command.split(), *begin.split())
        page.goto("/?view=crawl")
        expect(desk.state).to_have_text("Blocked")
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.get_by_text("Nothing is failing")).to_have_count(0)
        desk.restart()
        link(page, "Tasks").click()
        expect(page.locator(".floating")).to_contain_text(cause)
        redis.execute_command(*command.split(), *end.split())
    expect(page.get_by_role("alert")).to_have_count(0)


@in_browser
def test_a_dead_link_and_a_mass_withdrawal_are_confirmed_on_the_page(desk, small_site):
    dead, *_ = [each for each in small_site.expected() if each["column_id"] == 105]
    small_site.answer(dead["path"], 404)
    many = small_site.publish(109, count=12)
    page = desk.open("crawl")
    desk.run_daily(button(page, "Crawl now"), "Failed")
    desk.restart()
    expect(page.locator(".to-confirm li")).to_contain_text([dead["path"]])
    desk.run_daily(page.get_by_role("button", name="Confirm 1 and crawl again"))
    expect(desk.figure("Failing")).to_have_text("0")

    for each in many:
        small_site.withdraw(each["id"])
    desk.run_daily(button(page, "Crawl now"), "Failed")
    expect(page.locator(".failing")).to_contain_text("The last error")
    expect(desk.figure("Failing")).to_have_text("1")
    desk.restart()
    titles = page.locator(".to-confirm li > a:first-child")
    expect(titles).to_have_count(12)
    assert sorted(titles.all_inner_texts()) == sorted(each["title"] for each in many)
    expect(page.get_by_text("-a withdraw")).to_have_count(0)
    desk.run_daily(page.get_by_role("button", name="Confirm 12 and crawl again"))
    expect(link(desk.daily, "Withdrawn 12")).to_be_visible()
    expect(page.get_by_role("button", name="Confirm")).to_have_count(0)


@in_browser
def test_old_documents_that_come_late_are_a_first_import_here_and_in_the_digest(
    desk, small_site, redis
):
    for each in small_site.expected()[:2]:
        small_site.answer(each["path"], 500, times=3)
    page = desk.open("crawl")
    desk.run_daily(button(page, "Crawl now"), "Failed")
    redis.flushall()
    expect(desk.state).to_have_text("Idle")
    expect(card(page, "Failing now")).to_be_hidden()  # It would say that nothing is.
    desk.run_daily(button(page, "Crawl now"))
    digest = (desk.project.data / "daily.log").read_text()
    assert "已归档 2 份" in digest and "【新增】" not in digest
    desk.restart()
    link(page, "Changes").click()
    expect(link(page, "New 0")).to_be_visible()
    expect(page.get_by_role("link", name="First import")).to_be_visible()


@in_browser
def test_cancel_hits_the_task_under_the_pointer_and_can_be_undone(desk, pages):
    page, client = desk.open("tasks"), desk.service.client
    first, second = pages.add(PICTURED, path="/a"), pages.add("<script>1</script>", path="/b")
    page.get_by_label("Addresses").fill(f"{first} {second}")
    button(page, "Submit").click()
    row = page.get_by_role("row").filter(has_text=first)
    button(row, "Cancel").hover()
    button(row, "Cancel").focus()

    client.post(TASKS, json={"url": pages.add()})
    expect(desk.figure("Waiting")).to_have_text("3")
    page.mouse.down()
    page.mouse.up()
    expect(row).to_contain_text("Cancelled")
    assert [t["url"] for t in client.get(f"{TASKS}?status=cancelled").json()["tasks"]] == [first]
    page.mouse.move(0, 0)
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(button(row, "Undo")).to_be_focused()

    desk.restart()
    button(row, "Undo").click()
    desk.project.scrapy("nhsa", "worker", **desk.service.env)
    expect(page.get_by_role("row").filter(has_text=second)).to_contain_text("“Load in a browser”")
    link(page, "示例通知").click()
    expect(page.locator("article .warn")).to_contain_text("pictures or attached files")
    expect(card(page, "Files")).to_contain_text("编造的通知.txt")
    expect(card(page, "Pictures")).to_contain_text("/1.png")
    assert "视力保护色" not in page.locator("article").inner_text()
    assert len(pages.asked(first)) == 1
    page.reload()
    expect(card(page, "Files")).to_be_visible()


@in_browser
def test_an_operator_adds_a_site_and_then_searches_it(desk, tmp_path):
    page = desk.open("sites")
    with serve_bureau("trs", 3) as site:
        page.get_by_label("Address of a list").fill(site.url + SYSTEMS["trs"][0])
        page.get_by_label("Name, such as").fill("sheng")
        button(page, "Look").click()
        expect(page.locator(".report")).to_contain_text(site.site.rows[0].title)
        assert not (desk.project.path / "spiders/sheng.py").exists()
        page.screenshot(path=tmp_path / "draft.png", full_page=True)
        button(page, "Add sheng").click()
        row = page.get_by_role("row").filter(has_text="sheng")
        button(row, "Crawl now").click()
        expect(row).to_contain_text("Completed")
    page.screenshot(path=tmp_path / "sites.png", full_page=True)
    row.get_by_role("link", name="3", exact=True).click()
    expect(page.get_by_role("heading", name="3 documents")).to_be_visible()
    expect(page.locator("select[name=site]")).to_have_value("sheng")
    page.screenshot(path=tmp_path / "search.png", full_page=True)
