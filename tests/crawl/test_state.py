"""A spider that keeps state runs on one worker, and starts over if that one dies."""

import json

import pytest
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.test import get_crawler

from scrapy_nhsa.engine.state.stats import SharedStats
from tests.support import wait_until

RANKED = """
    count = 0

    def parse(self, response):
        yield from response.follow_all(response.json())
        self.count += 1
        yield {"path": response.url.removeprefix(self.site), "rank": self.count}

    def closed(self, reason):
        with open(os.environ["ITEMS"] + ".count", "a") as file:
            print(self.count, reason, file=file)
"""
PAGER = """
    page = 0

    def parse(self, response):
        yield {"path": f"/{self.page}", "on": time.strftime("%F %T"), "at": time.time()}
        self.page += 1
        if self.page < 30:
            yield response.follow(f"/{self.page}")
"""
PARTS = """
    def parse(self, response):
        for number in range(10):
            item = {"path": f"/item{number}", "parts": []}
            for part in "abc":
                yield self.ask(response, f"/{part}{number}", item)

    def part(self, response, item):
        item["parts"].append(1)
        if len(item["parts"]) == 3:
            yield item

    def ask(self, response, url, item):
        return response.follow(url, %s)
"""
CUT_OFF = """
    async def cut_off(self, *, by_a_peer):
        # Redis takes the worker for dead. It joins again only when the event given is set.
        import contextlib, dataclasses, threading
        from scrapy_nhsa.engine import run_of
        from scrapy_nhsa.leases import ops, scripts

        os.environ["WAS_CUT_OFF"] = "1"
        client, may_join, has_heard = run_of(self.crawler).worker.client, threading.Event(), []
        peer, join = dataclasses.replace(client), client.join
        client.join = lambda: (has_heard.append(1), may_join.wait(), join())
        with client.connection.client.pipeline() as both:
            both.hdel(client.keys["workers"], client.id).zrem(client.keys["heartbeats"], client.id)
            both.execute()
        if by_a_peer:
            peer.join()
            with contextlib.suppress(scripts.StaleError):  # It starts the run over.
                peer.exchange(want=ops.LeaseRequest(0, 0), solo=ops.SoloTerms(True, True))
        while not has_heard:
            await asyncio.sleep(0.01)
        return may_join
"""


@pytest.fixture(autouse=True)
def small(tree):
    tree.pages = 30


def feed(crawl):
    return json.dumps({str(crawl.folder / "items.json"): {"format": "json", "overwrite": True}})


def fed(crawl):
    return json.loads((crawl.folder / "items.json").read_text())


def wait_for_standby(worker):
    wait_until(lambda: "Standing by" in worker.log or not worker.running, "the standby")


def assert_ranked_once(crawl):
    assert sorted(item["rank"] for item in fed(crawl)) == list(range(1, 31))
    assert {item["path"] for item in fed(crawl)} == crawl.site.paths
    assert (crawl.folder / "items.count").read_text().splitlines()[-1] == "30 finished"


def test_of_two_workers_that_change_state_at_once_one_goes_on_and_the_other_stands_by(crawl, tree):
    body = RANKED.replace("self.count += 1", "if response.url[-2:] != '/0': self.count += 1")
    tree.fanout, tree.delay = 29, 0.3  # On a faster site, one worker would lease all pages.
    held = [tree.hold(f"/{number}") for number in range(1, 30)]
    workers = [crawl.start(body, FEEDS=feed(crawl), CONCURRENT_REQUESTS=2) for _ in range(2)]
    wait_until(lambda: len({hit.worker for hit in tree.hits[1:]}) == 2, "pages of both")
    tree.delay = 0
    for page in held:
        page.set()

    logs = [worker.succeed().log for worker in workers]

    assert sorted(item["rank"] for item in fed(crawl)) == list(range(30))
    assert crawl.items == dict.fromkeys(tree.paths, 1)
    assert (crawl.folder / "items.count").read_text() == "29 finished\n"
    assert sorted("Standing by" in log for log in logs) == [False, True]
    why = "because `parse` changes `self.count`"
    assert all(why in log and "WARNING" not in log for log in logs)
    status = " ".join(crawl.command("status").succeed().stdout.split())
    assert why in status and "NHSA_STATELESS" in status


@pytest.mark.parametrize("successor", ["standby", "resumed after a kill", "resumed after a stop"])
def test_the_successor_starts_over_from_the_kept_pages(crawl, tree, successor):
    last = tree.hold("/29")
    settings = {"FEEDS": feed(crawl), "NHSA_LEASE_SECONDS": 3, "NHSA_DATA_DIR": crawl.folder}
    first = crawl.start(RANKED, **settings)
    wait_until(lambda: len(list(crawl.folder.glob("responses/*/*/*"))) >= 20, "kept responses")
    if successor == "standby":
        wait_for_standby(second := crawl.start(RANKED, **settings))
    if "stop" in successor:
        first.signal()
        last.set()
        first.wait()
    else:
        first.kill()
    last.set()
    if successor != "standby":
        second = crawl.start(RANKED, **settings)

    log = second.succeed().log

    assert_ranked_once(crawl)
    assert "'item_scraped_count': 30" in log
    assert len(tree.repeats) <= 10 and "/0" in tree.repeats
    assert not (crawl.folder / "responses").exists()


@pytest.mark.parametrize(("page", "is_owner"), [("/1", True), ("/0", False)])
def test_a_callback_that_outlives_its_lease_does_no_harm(crawl, page, is_owner):
    body = RANKED.replace(
        """def parse(self, response):
        yield from response.follow_all(response.json())
""",
        f"""async def parse(self, response):
        is_late = response.url.endswith("{page}") and "WAS_CUT_OFF" not in os.environ
        may_join = is_late and await self.cut_off(by_a_peer={is_owner})
        for link in response.json():
            yield response.follow(link)
        if may_join:
            asyncio.get_running_loop().call_soon(may_join.set)
""",
    )

    assert "Starting over" in crawl.run(body + CUT_OFF, FEEDS=feed(crawl)).log
    assert_ranked_once(crawl)


def test_a_start_that_outlives_its_attempt_does_no_harm(crawl):
    body = """
    async def start(self):
        yield scrapy.Request(f"{self.site}/0")
        if "WAS_CUT_OFF" not in os.environ:
            from scrapy_nhsa.engine import run_of

            run = run_of(self.crawler)
            while not run.snapshot.owner:
                await run.worker.next_reply()
            (await self.cut_off(by_a_peer=True)).set()
            while not run.snapshot.attempt or run.worker.held.leases:
                await run.worker.next_reply()
            for _ in range(3):
                await run.worker.next_reply()
            self.count += 100
    """

    crawl.run(RANKED + body.rstrip() + CUT_OFF, FEEDS=feed(crawl))

    assert_ranked_once(crawl)


def test_requests_made_as_the_spider_opens_are_made_again_when_it_starts_over(crawl, tree):
    body = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
        return spider

    def opened(self):
        self.crawler.engine.crawl(scrapy.Request(f"{self.site}/0"))

    start = scrapy.Spider.start
    """
    held, worker = tree.hold("/29"), crawl.start(RANKED + body, FEEDS=feed(crawl))
    tree.wait_for("/29")
    worker.kill()
    held.set()

    crawl.run(RANKED + body, FEEDS=feed(crawl))

    assert_ranked_once(crawl)


def test_a_worker_that_starts_over_forgets_the_counts_of_the_last_attempt():
    stats = MemoryStatsCollector(get_crawler())
    shared = SharedStats(stats, "1000")
    stats.inc_value("shops")
    shared.note_opening()
    shared.changes(now=True)
    shared.receive({"shops": "1", "item_scraped_count": "20"})

    shared.start_over()
    stats.inc_value("item_scraped_count")

    assert stats.get_stats() == {"shops": 1, "item_scraped_count": 1}
    assert [count for *_, count in shared.changes(now=True).changes] == ["1", "1"]


def test_a_pipeline_that_commits_each_item_is_not_given_it_again(crawl, tree):
    held = tree.hold("/20")
    worker = crawl.start(PAGER)
    tree.wait_for("/20")
    worker.kill()
    held.set()

    crawl.run(PAGER)

    assert set(crawl.items) == tree.paths and crawl.items.total() <= 31


@pytest.mark.parametrize(
    "how", ['self.part, cb_kwargs={"item": item}', "lambda page: self.part(page, item)"]
)
def test_one_item_that_three_requests_fill_is_whole_through_a_kill(crawl, tree, how):
    held = tree.hold("/b5")
    worker = crawl.start(PARTS % how, FEEDS=feed(crawl))
    wait_until(lambda: len(crawl.items) == 9, "all items but one")
    worker.kill()
    held.set()

    assert "which other requests hold too" in crawl.run(PARTS % how, FEEDS=feed(crawl)).log
    assert sorted(item["path"] for item in fed(crawl)) == [f"/item{n}" for n in range(10)]


@pytest.mark.parametrize("speed_ups", [True, False])
def test_an_item_whose_parts_come_to_another_process_is_whole(crawl, tree, speed_ups):
    body = PARTS % 'self.part, cb_kwargs={"item": item}'
    held = [tree.hold(f"/{part}{number}") for part in "abc" for number in range(10)]
    worker = crawl.start(body)
    tree.wait_for(2)
    worker.kill()
    for page in held:
        page.set()

    crawl.run(body, NHSA_SPEED_UPS=speed_ups)

    assert crawl.items == {f"/item{number}": 1 for number in range(10)}


def test_an_object_that_requests_only_read_or_pass_on_is_no_state(crawl):
    body = """
        LABELS = {"a": ["b"]}

        def parse(self, response, trail=()):
            common = {"parent": response.url}
            for link in response.json():
                meta = {"common": common, "labels": self.LABELS}
                yield response.follow(link, meta=meta, cb_kwargs={"trail": [*trail]})
            if isinstance(trail, list):
                trail.append(response.meta["labels"]["a"])
            yield {"path": response.url.removeprefix(self.site)}
    """

    assert "runs on one worker, while" not in crawl.run(body).log
    crawl.assert_whole()


def test_what_an_exporter_notes_in_the_spiders_class_is_no_state(crawl):
    body = """
        from scrapy.exporters import JsonItemExporter

        about = {}

        class Exporter(JsonItemExporter):
            def export_item(self, item):
                Spider.about["exported"] = True
                super().export_item(item)

        custom_settings = {
            **tree_spider.TreeSpider.custom_settings,
            "FEED_EXPORTERS": {"json": Exporter},
        }

        async def before_storing(self, item):
            while item["path"] == "/29" and not self.about:
                await asyncio.sleep(0.01)
    """

    assert "runs on one worker, while" not in crawl.run(body, FEEDS=feed(crawl)).log
    assert len(fed(crawl)) == 30


def test_a_spider_that_is_said_to_be_stateless_resumes_where_it_was(crawl, tree):
    held = tree.hold("/29")
    worker = crawl.start(RANKED)
    wait_until(lambda: len(crawl.items) == 29, "all items but one")
    worker.kill()
    held.set()

    log = crawl.run(RANKED, NHSA_STATELESS=True).log

    assert "as NHSA_STATELESS is set" in log and tree.counts["/0"] == 1
    crawl.assert_whole()


def test_what_start_cannot_share_keeps_the_spider_on_one_worker(crawl):
    body = """
        async def start(self):
            self.lock = asyncio.Lock()
            yield scrapy.Request(f"{self.site}/0")
    """

    assert "because `start` changes `self.lock`" in crawl.run(body).log
    crawl.assert_once()


def test_a_pause_gives_no_request_twice_to_a_middleware_that_drops_repeats(crawl, tree):
    body = """
        class Once:
            seen = set()

            def process_request(self, request):
                if request.url in self.seen:
                    raise scrapy.exceptions.IgnoreRequest
                self.seen.add(request.url)

        custom_settings = tree_spider.TreeSpider.custom_settings | {
            "DOWNLOADER_MIDDLEWARES": {Once: 50}
        }
    """
    held = tree.hold("/1"), tree.hold("/10")
    worker = crawl.start(body, CONCURRENT_REQUESTS_PER_DOMAIN=1)
    wait_until(lambda: tree.counts.keys() & {"/1", "/10"}, "a page that holds up the others")
    crawl.command("pause").succeed()
    worker.wait_for_log("Paused.")
    for page in held:
        page.set()
    crawl.command("resume").succeed()

    worker.succeed()

    crawl.assert_once()


def test_the_set_of_a_subclass_of_our_filter_is_state(crawl):
    body = """
        from scrapy_nhsa.dupefilter import DupeFilter

        class ByNumber(DupeFilter):
            def __init__(self, crawler):
                super().__init__(crawler)
                self.numbers = set()

            def request_seen(self, request):
                is_seen = (number := request.url.rpartition("/")[2]) in self.numbers
                self.numbers.add(number)
                return is_seen

        custom_settings = tree_spider.TreeSpider.custom_settings | {"DUPEFILTER_CLASS": ByNumber}
    """

    log = crawl.run(body).log

    assert "changes `ByNumber.numbers`" in log
    crawl.assert_whole()
