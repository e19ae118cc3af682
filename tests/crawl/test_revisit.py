"""`NHSA_REVISIT`: what the next day's run fetches."""

import json
import subprocess
import sys
from itertools import count

import pytest
from scrapy import Request, Spider
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import Reply
from scrapy_nhsa.engine.codec.requests import RequestCodec
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.worker.revisit import read_revisit
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import (
    Ack,
    EndStart,
    Fail,
    JoinOptions,
    LeaseRequest,
    Leave,
    Problem,
    Push,
    Redirect,
    Requeue,
)
from scrapy_nhsa.leases.replies import Delivery
from tests.support import wait_until

KEYS = Keys("spider:days")
WANT = LeaseRequest(99, 0, default_room=99, start=True)
SITE = "http://site.test/"
DAY = 86_400_000

RULES = """
    async def start(self):
        yield scrapy.Request(f"{self.site}/list")

    def parse(self, response):
        yield from response.follow_all(response.json())
        if "list" not in response.url:
            yield {"path": response.url.removeprefix(self.site)}
"""


def rule(text):
    return read_revisit(Options(Settings({"NHSA_REVISIT": text})))


class Days:
    """Runs on the scripts alone, a day apart. Pages whose name has `item` give one."""

    def __init__(self, connection, **terms):
        self.connection, self.terms = connection, terms
        self.days = count(1_800_000_000_000, DAY)

    def join(self, revisit):
        clock = count(next(self.days)).__next__
        self.client = QueueClient(self.connection, KEYS, 60, clock=clock)
        self.client.join(JoinOptions(revisit=rule(revisit), **self.terms))

    def fetch(self, *names, redirect=False):
        pushes = [Push(SITE + name, seen=SITE + name) for name in names]
        leases = self.client.exchange(pushes, want=WANT).leases
        urls = {each.id: each.member.decode() for each in leases}
        self.client.exchange(
            [
                Ack(id, redirect=Redirect("login", url, Problem("redirected", url, "Many")))
                if redirect
                else Ack(id, url, gave_item="item" in url)
                for id, url in urls.items()
            ]
        )
        return {url.removeprefix(SITE) for url in urls.values()}

    def finish(self):
        """Returns what was left to fetch."""
        self.client.exchange([EndStart(self.client.id)])
        rest = self.fetch()
        assert self.client.exchange(leave=Leave(finished=True)).snapshot.status == "completed"
        return rest

    def run(self, revisit, *names):
        self.join(revisit)
        fetched = self.fetch(*names)
        assert not self.fetch(*names)  # Once a run, so that a pager cannot loop.
        return fetched | self.finish()


@pytest.fixture(params=[False, True], ids=["urls", "compact"])
def days(connection, request):
    return Days(connection, compact=request.param)


@pytest.mark.parametrize("before", ["never", "lists", "7d", "all"])
@pytest.mark.parametrize(
    ("revisit", "again"), [("never", set()), ("lists", {"list"}), ("all", {"list", "item"})]
)
def test_a_new_run_fetches_what_its_rule_says(days, before, revisit, again):
    days.run(before, "list", "item")

    assert days.run(revisit, "list", "item", "new item") == again | {"new item"}


def test_a_page_with_items_is_fetched_again_once_it_has_the_age(days):
    fetched = [days.run("36h", "list", "item") for _ in range(4)]

    assert fetched == [{"list", "item"}, {"list"}] * 2


def test_a_page_that_begins_to_give_items_is_no_list_any_more(days):
    days.run("lists", "page")
    days.join("lists")
    [lease] = days.client.exchange([Push(SITE + "page", seen=SITE + "page")], want=WANT).leases
    days.client.exchange([Ack(lease.id, SITE + "page", gave_item=True)])
    days.finish()

    assert days.run("lists", "page") == set()


def test_pages_of_keys_that_noted_nothing_are_all_fetched_once(days, redis):
    for part in ("visited_urls", "crawled_urls"):
        redis.sadd(KEYS[part], SITE + "list", SITE + "item")

    assert days.run("lists", "list", "item") == {"list", "item"}
    assert days.run("lists", "list", "item") == {"list"}


@pytest.mark.parametrize("revisit", ["lists", "1s", "all"])
def test_an_unfinished_run_resumes(days, revisit):
    days.join(revisit)
    days.fetch("list", "item")
    days.client.exchange(leave=Leave())

    assert days.run(revisit, "list", "item", "other") == {"other"}


def test_the_filter_follows_the_rule_under_another_scheduler(days, connection):
    days.days = count(1_000_000, DAY)  # The filter's own script reads Redis's clock.
    days.run("lists", "list", "item")
    days.join("lists")
    admin = RunAdmin(connection, KEYS)

    answers = [admin.is_new(SITE + name, None, mark=True) for name in ("list", "list", "item")]

    assert answers == [True, False, False]


def test_redirected_pages_are_kept_only_if_many_and_a_revisit_fetches_each_once(days, redis):
    names = [f"item{number}" for number in range(12)]
    days.join("lists")
    days.fetch(*names[:9], redirect=True)
    assert not redis.exists(KEYS["failed"])
    days.fetch(*names[9:], redirect=True)
    days.finish()
    assert redis.hlen(KEYS["failed"]) == 12

    days.join("lists")

    assert days.fetch(*names[:5]) == set(names[:5])
    assert days.finish() == set(names[5:])


@pytest.mark.parametrize("revisit", ["never", "lists"])
def test_a_failed_page_is_tried_once_a_run_whether_or_not_a_link_still_leads_to_it(days, revisit):
    days.join(revisit)
    pushes = [Push(SITE + name, seen=SITE + name) for name in ("linked item", "unlinked item")]
    for lease in days.client.exchange(pushes, want=WANT).leases:
        url = lease.member.decode()
        days.client.exchange([Fail(lease.id, Problem("http_error", url, "500"), name=url)])
    days.finish()

    days.join(revisit)
    fetched = [*days.fetch("linked item"), *days.finish()]

    assert sorted(fetched) == ["linked item", "unlinked item"]
    assert days.client.connection.client.hlen(KEYS["failed"]) == 0


def test_an_unfiltered_request_that_fails_each_day_keeps_one_dead_letter():
    def field(**meta):
        request = Request(SITE, meta=meta, dont_filter=True)
        payload = RequestCodec(Spider("days")).push(request).payload
        lease = Lease(request, Delivery(1, "url_queue", SITE.encode(), payload.encode()))
        lease.fail("http_error", "HTTP 500")
        return lease.end().field

    assert field(city=1) == field(city=1, retry_times=2, download_latency=0.3) != field(city=2)


@pytest.mark.parametrize("text", ["daily", "7", "-1d", "True", "7 days"])
def test_a_value_that_is_no_rule_is_refused(text):
    with pytest.raises(SettingError, match="NHSA_REVISIT must be never, lists, all, or an age"):
        rule(text)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, "all"),
        ({"SCHEDULER_PERSIST": False}, "all"),
        ({"SCHEDULER_PERSIST": True}, "never"),
        ({"NHSA_BATCH": "monday"}, "never"),
        ({"SCHEDULER_PERSIST": True, "NHSA_REVISIT": "all"}, "all"),
    ],
)
def test_a_new_run_fetches_everything_unless_the_project_asks_otherwise(settings, wanted):
    assert read_revisit(Options(Settings(settings))) == wanted


def test_the_next_day_fetches_everything_or_under_lists_the_pager(crawl, tree):
    tree.answers = {"/list": ["/a", "/list2"], "/list2": ["/b", "/list"]}
    crawl.run(RULES)
    crawl.run(RULES)
    assert crawl.items == {"/a": 2, "/b": 2}
    tree.hits.clear()
    tree.answers["/list2"].append("/c")

    assert "WARNING" not in crawl.run(RULES, NHSA_REVISIT="lists").log

    assert tree.counts == {"/list": 1, "/list2": 1, "/c": 1}


SCRIPT = """
import json, sys
from scrapy import signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

class Mapped(SitemapSpider):
    name = "mapped"
    def __init__(self, **kwargs):
        self.sitemap_urls = kwargs.pop("maps")
        super().__init__(**kwargs)
    def parse(self, response):
        yield {"url": response.url}

class Ruled(CrawlSpider):
    name = "ruled"
    rules = [Rule(LinkExtractor("page")), Rule(LinkExtractor("item"), "parse")]
    parse = Mapped.parse

def scraped(item):
    print(item["url"].removeprefix(site))

site, settings = sys.argv[1], json.loads(sys.argv[2])
process = AsyncCrawlerProcess({"ADDONS": {"scrapy_nhsa.Addon": 500}, **settings})
for spider, arguments in [
    (Mapped, {"maps": [f"{site}/a.xml"]}),
    (Mapped, {"maps": [f"{site}/b.xml"]}),
    (Ruled, {"start_urls": [f"{site}/page1"]}),
]:
    crawler = process.create_crawler(spider)
    crawler.signals.connect(scraped, signals.item_scraped)
    process.crawl(crawler, **arguments)
process.start()
"""


@pytest.mark.slow
def test_scrapys_own_spiders_as_three_jobs_of_one_script_give_each_days_items(
    redis_server, tmp_path
):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    numbers = [1]

    def respond(target, fields):
        if target.endswith(".xml"):
            urls = "".join(f"<url><loc>{url}{target[:2]}/item{n}</loc></url>" for n in numbers)
            return Reply(200, f"<urlset>{urls}</urlset>".encode(), {"Content-Type": "text/xml"})
        links = ["/page1", "/page2", *(f"/item{n}" for n in numbers if target == "/page2")]
        html = "".join(f'<a href="{link}">link</a>' for link in links)
        return Reply(200, html.encode(), {"Content-Type": "text/html"})

    def items():
        settings = {"REDIS_URL": redis_server.url, "NHSA_JOB": "auto", "NHSA_REVISIT": "lists"}
        settings |= {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
        command = [sys.executable, script, url, json.dumps(settings)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
        assert "ERROR" not in done.stderr, done.stderr[-5000:]
        return sorted(done.stdout.split())

    with serve(respond) as url:
        assert items() == ["/a/item1", "/b/item1", "/item1"]
        numbers.append(2)
        assert items() == ["/a/item2", "/b/item2", "/item2"]


def test_after_a_callback_closed_the_spider_the_lists_are_read_again(days):
    days.join("lists")
    days.fetch("list", "item")
    ops = [Push(SITE + name, seen=SITE + name) for name in ("old news", "waiting item")]
    old, _ = days.client.exchange([*ops, EndStart(days.client.id)], want=WANT).leases
    closed = Fail(old.id, Problem("closed_spider", "", "CloseSpider"), Requeue.BY_HAND)
    days.client.exchange([closed], leave=Leave())

    assert days.run("lists", "list", "item", "new item") == {"list", "waiting item", "new item"}


def fail_one(days):
    [lease] = days.client.exchange([Push(SITE + "item", seen=SITE + "item")], want=WANT).leases
    failure = Fail(lease.id, Problem("http_error", SITE + "item", "500", fault=True))
    days.client.exchange([failure, EndStart(days.client.id)])
    assert days.client.exchange(leave=Leave(finished=True)).snapshot.status == "error"


def test_under_all_a_run_owes_nothing_to_the_failures_of_the_last(days):
    days.join("all")
    fail_one(days)

    assert days.run("all", "list") == {"list"}


def test_under_all_only_a_retry_opens_a_finished_run_again(days, connection, redis):
    admin = RunAdmin(connection, KEYS)
    days.days = count(1_000_000, DAY)  # `retry` reads Redis's clock.
    days.join("all")
    days.fetch("list")
    fail_one(days)

    admin.retry()
    assert days.run("all", "list") == {"item"}
    redis.zadd(KEYS["url_queue"], {SITE + "by hand": 0})
    assert days.run("all", "list") == {"list", "by hand"}

    assert [(run["outcome"], run["pages"]) for run in admin.status()["runs"]] == [
        ("completed", 2),
        ("completed", 2),
    ]


def test_a_run_that_closed_itself_is_over_even_if_its_worker_then_dies(days):
    days.join("all")
    ops = [Push(SITE + name, seen=SITE + name) for name in ("old news", "left")]
    old, _ = days.client.exchange([*ops, EndStart(days.client.id)], want=WANT).leases
    closed = Fail(old.id, Problem("closed_spider", "", "CloseSpider: old"), Requeue.BY_HAND)
    assert days.client.exchange([closed]).snapshot.closed == "old"

    assert days.run("all", "old news") == {"old news"}


def test_a_spider_that_closes_itself_ends_the_run_on_every_worker(crawl, tree, redis):
    closing = """
        def on_page(self, path):
            if path == "/3":
                raise scrapy.exceptions.CloseSpider("enough")
    """
    tree.pages, page = 100_000, tree.hold("/3")
    workers = [crawl.start(closing, NHSA_QUEUE_ORDER="fifo", DOWNLOAD_DELAY=0.03) for _ in range(2)]
    wait_until(lambda: redis.zcard("spider:tree:heartbeats") == 2, "both workers")
    page.set()
    for worker in workers:
        assert "Spider closed (enough)" in worker.succeed().log
        assert "HandedBack" not in worker.log  # Each finishes those that wait for their turns.
    tree.pages = 20
    tree.hits.clear()

    crawl.run(arguments=["other=arguments"])

    assert tree.counts == dict.fromkeys(tree.paths, 1)
    shown = crawl.command("status").succeed().stdout
    assert "20 items, 20 pages: completed\n" in shown
    assert "pages: completed (enough)" in shown


def test_status_says_what_was_decided_for_this_run_alone(crawl, tree):
    tree.pages, sentence = 1, "Runs on one worker: a made-up reason."
    noting = f"""
        def on_page(self, path):
            from scrapy_nhsa.engine import run_of
            run_of(self.crawler).explain("workers", {sentence!r})
    """

    assert sentence in crawl.run(noting).log
    assert f"Decided    {sentence}" in crawl.command("status").succeed().stdout
    crawl.run()
    assert crawl.command("status", "--json").json()["decisions"] == {
        "workers": "Every worker takes pages, unless the spider turns out to keep state."
    }
