"""The shortcuts that make a crawl fast change nothing that a project sees."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from w3lib.url import canonicalize_url

from scrapy_nhsa.engine.codec.identity import CANONICAL_URL
from tests.support import observed_spider

ADDON = '-sADDONS={"scrapy_nhsa.Addon": 500}'
STATELESS = "-sNHSA_STATELESS=1"  # What the spider observes is no state of its own.
MIDDLEWARE = '-sSPIDER_MIDDLEWARES={"observed_spider.Middleware": 543}'


@pytest.fixture
def both(scrapy, tree, redis_server, tmp_path):
    """What the spider observes under plain Scrapy, and with the add-on."""
    tree.pages, tree.fanout = 13, 3

    def run(*options, patch=""):
        reports = {tmp_path / "plain.json": [], tmp_path / "ours.json": [ADDON, STATELESS]}
        command = ["runspider", observed_spider.__file__, f"-asite={tree.url}", *options]
        for process in [
            scrapy(
                *command,
                f"-areport={report}",
                *more,
                REDIS_URL=redis_server.url,
                PATCH=patch,
            )
            for report, more in reports.items()
        ]:
            process.wait()
        return [json.loads(report.read_text()) for report in reports]

    return run


@pytest.mark.parametrize("depth_limit", [0, 2])
def test_repeats_take_the_shortcut_and_the_stats_and_pipelines_agree(both, depth_limit):
    plain, ours = both(f"-sDEPTH_LIMIT={depth_limit}")

    assert ours.pop("referrers") < plain.pop("referrers")
    assert ours == plain
    assert ours["most_inside"] == 5 and len(ours["pipeline"]) == 30
    assert ours["stats"]["dupefilter/filtered"] == (4 if depth_limit else 13)
    assert ours["stats"]["request_depth_max"] == (depth_limit or 3)  # Only repeats reach 3.
    assert ours["stats"]["offsite/filtered"] >= 4


def test_a_repeat_that_only_redis_knows_is_not_counted_as_enqueued(both):
    plain, ours = both("-arespell=forgotten")

    assert ours["stats"] == plain["stats"]
    assert ours["stats"]["dupefilter/filtered"] == 15


def test_a_repeat_in_another_spelling_sends_its_signal_and_a_verbatim_url_is_none(both):
    plain, ours = both("-arespell=1", "-averbatim=1", "-alisten=request_dropped")

    assert ours == plain
    assert ours["signal"]["/0 from /1 2"] == 3


def test_a_verbatim_url_does_not_take_the_shortcut(both):
    plain, ours = both("-averbatim=1")

    assert ours["stats"] == plain["stats"]


PATCHES = {
    "fragments count": """
import scrapy.utils.request as module
module.canonicalize_url = lambda url, plain=module.canonicalize_url, **_: plain(url, True, True)
""",
    "another rule for repeats": """
from scrapy.dupefilters import RFPDupeFilter
plain = RFPDupeFilter.request_seen
RFPDupeFilter.request_seen = lambda self, new: "#top" not in new.url and plain(self, new)
""",
    "a middleware": """
from scrapy.spidermiddlewares.depth import DepthMiddleware
def counted(self, *args, plain=DepthMiddleware.get_processed_request):
    self.stats.inc_value("depth/seen")
    return plain(self, *args)
DepthMiddleware.get_processed_request = counted
""",
    "w3lib, which Scrapy has imported by then": """
import w3lib.url
w3lib.url.safe_url_string = lambda url, *_, **__: url + "0"
""",
}


@pytest.mark.parametrize("patch", PATCHES)
def test_what_a_project_has_patched_in_scrapy_has_the_same_effect(both, patch):
    plain, ours = both("-arespell=1", patch=PATCHES[patch])

    assert (ours["stats"], ours["pages"].keys()) == (plain["stats"], plain["pages"].keys())


@pytest.mark.parametrize(
    ("option", "observer"),
    [
        (MIDDLEWARE, "middleware"),
        ("-alisten=request_scheduled", "signal"),
        ("-alisten=request_dropped", "signal"),
    ],
)
def test_a_projects_middleware_and_signal_handlers_still_see_each_repeat(both, option, observer):
    plain, ours = both(option)

    assert ours == plain
    assert ours[observer]["/0 from /12 3"] == 1


def test_output_that_is_cancelled_or_cannot_be_logged_fails_its_page(crawl, tree):
    tree.pages = 6
    body = """
        async def parse(self, response):
            for value in super().parse(response):
                yield value
            if response.url.endswith("/1"):
                raise asyncio.CancelledError

        async def before_storing(self, item):
            if item["path"] == "/2":
                raise asyncio.CancelledError
            if item["path"] == "/3":
                asyncio.current_task().cancel()
                await asyncio.sleep(60)

        async def start(self):
            self.crawler.logformatter.scraped = lambda item, *_: 1 / (item["path"] != "/4") and None
            yield scrapy.Request(f"{self.site}/0")
    """

    crawl.start(body).wait()

    failed = crawl.command("errors", "--failed", "--json").json()
    assert sorted(entry["url"][-2:] for entry in failed) == ["/1", "/2", "/3", "/4"]


@given(st.from_regex(CANONICAL_URL, fullmatch=True))
def test_a_url_that_skips_canonicalizing_is_canonical(url):
    assert canonicalize_url(url) == url
