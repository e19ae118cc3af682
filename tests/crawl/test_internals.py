"""What `engine/internals.py` relies on in Scrapy, checked in a crawl within this process."""

import asyncio
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import pytest_twisted
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scrapy import Request, Spider, signals
from scrapy.crawler import CrawlerRunner
from scrapy.extensions.feedexport import FeedSlot
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.engine import internals


class SlowPipeline:
    async def process_item(self, item):
        await asyncio.sleep(0.05)
        item["events"].append("item stored")
        return item


class Probe(Spider):
    name = "probe"

    async def start(self):
        yield Request("data:,first")

    def parse(self, response):
        if response.text == "first":
            yield {"events": self.events}
            yield Request("data:,child")


@pytest_twisted.ensureDeferred
async def test_the_hooks_run_where_the_leases_need_them():
    settings = {"ITEM_PIPELINES": {SlowPipeline: 1}, "CONCURRENT_REQUESTS": 1}
    settings |= {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    crawler, events = CrawlerRunner(settings).create_crawler(Probe), []

    async def start(output):
        async for value in output:
            events.append("started")
            yield value

    async def transfer(send, request):
        events.append(f"sent {request.url[6:]}")
        return await send(request)

    def handle(proceed, outcome, request):
        return proceed(outcome, request).addBoth(
            lambda _: events.append(f"handled {request.url[6:]}")
        )

    def opened():
        internals.check(crawler)
        internals.around_start(crawler, start)
        internals.around_transfer(crawler, transfer)
        internals.around_handling(crawler, handle)
        internals.wake(crawler)
        events.append(f"closing {internals.is_closing(crawler)}")

    def closed():
        events.append(f"closing {internals.is_closing(crawler)}")

    def scheduled(request):
        events.append(f"queued {request.url[6:]}")

    crawler.signals.connect(opened, signals.spider_opened)
    crawler.signals.connect(closed, signals.spider_closed)
    crawler.signals.connect(scheduled, signals.request_scheduled)

    await crawler.crawl(events=events)

    assert [event for event in events if not event.endswith("child")] == [
        "closing False",
        "started",
        "queued first",
        "sent first",
        "item stored",
        "handled first",
        "closing True",
    ]
    assert events.index("queued child") < events.index("handled first")


def test_an_engine_without_a_member_that_we_need_is_refused_by_name():
    with pytest.raises(NhsaError, match="no `_handle_downloader_output`"):
        internals.check(SimpleNamespace(engine=object()))


def test_a_feed_export_without_a_member_that_we_need_is_refused_by_name(monkeypatch):
    crawler = Mock()
    internals.check(crawler)

    monkeypatch.delattr(FeedSlot, "start_exporting")
    with pytest.raises(NhsaError, match="no `start_exporting`"):
        internals.check(crawler)

    del crawler.get_extension.return_value.slots
    with pytest.raises(NhsaError, match="no `slots`"):
        internals.check(crawler)


@pytest.mark.parametrize("speed_up", internals.SPEED_UPS)
def test_a_speed_up_steps_aside_if_a_member_has_moved(speed_up):
    assert internals.allows(Mock(settings=Settings()), speed_up)
    assert not internals.allows(SimpleNamespace(engine=object(), settings=Settings()), speed_up)
    assert not internals.allows(Mock(settings=Settings({"NHSA_SPEED_UPS": False})), speed_up)


def test_a_crawl_goes_on_without_its_speed_ups_on_an_unknown_scrapy(crawl):
    body = """
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            scrapy.version_info = (2, 99, 0)
        def closed(self, reason):
            assert "handle_spider_output_async" not in vars(self.crawler.engine.scraper)
            assert "_process_callback_output" not in vars(self.crawler.engine.scraper.spidermw)
            assert "_enqueue_request" not in vars(self.crawler.engine.downloader)
    """

    log = crawl.run(body).log

    crawl.assert_once()
    assert log.count("Going without the") == 5 and "ERROR" not in log


def test_the_components_import_no_library_that_scrapy_and_redis_do_not_bring():
    code = "import sys, scrapy_nhsa.scheduler, scrapy_nhsa.extensions; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    owners = metadata.packages_distributions()
    used = {canonicalize_name(name) for module in modules for name in owners.get(module, ())}

    assert "redis" in used
    assert used & brought_by("scrapy-nhsa") <= brought_by("scrapy") | brought_by("redis")


def brought_by(name):
    """The names of all that installing `name` installs with it."""
    needs = [Requirement(text) for text in metadata.requires(name) or ()]
    names = [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return set(map(canonicalize_name, names)).union(*map(brought_by, names), {"scrapy", "redis"})
