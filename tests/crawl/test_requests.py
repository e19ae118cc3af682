"""Requests are stored as JSON, and come back whole."""

import json
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request, Spider
from scrapy.http import HtmlResponse, JsonRequest
from scrapy.spiders import CrawlSpider, Rule
from scrapy.utils.request import fingerprint

from scrapy_nhsa.dupefilter import scrapy_redis_fingerprint
from scrapy_nhsa.engine.codec.identity import url_identity
from scrapy_nhsa.engine.codec.requests import RequestCodec
from scrapy_nhsa.engine.codec.values import CodecError
from tests.support import wait_until
from tests.support.values import REFUSED, anatomy, any_values, values, with_attribute


class Methods(Spider):
    name = "methods"

    def page(self, response):
        pass


SPIDER = Methods()
CODEC = RequestCodec(SPIDER)
words = st.text("ab医 &=#%", max_size=4)
urls = st.builds("{}site.test/{}?{}".format, st.sampled_from(["http://", "ftp://"]), words, words)
requests = partial(
    st.builds,
    lambda cls, **fields: cls(**fields),
    cls=st.sampled_from([Request, JsonRequest]),
    url=urls,
    method=st.sampled_from(["GET", "POST"]),
    body=st.binary(max_size=8),
    headers=st.dictionaries(
        st.sampled_from(["A", "b"]), st.lists(st.binary(max_size=4), max_size=2)
    ),
    cookies=st.dictionaries(words, words, max_size=2),
    meta=st.dictionaries(words, values, max_size=2),
    cb_kwargs=st.dictionaries(words, values, max_size=1),
    encoding=st.sampled_from(["utf-8", "gb18030"]),
    priority=st.integers(-9, 9),
    dont_filter=st.booleans(),
    flags=st.lists(words, max_size=1),
    callback=st.sampled_from([None, SPIDER.page, SPIDER.parse]),
    errback=st.sampled_from([None, SPIDER.page]),
)


class Waiting(Request):
    """Has an argument that `attributes` does not list, as scrapy-selenium's request does."""

    def __init__(self, *args, wait=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.wait = wait


class Signing(Request):
    def __init__(self, url, *args, **kwargs):
        super().__init__(url + "&signed", *args, **kwargs)


def assert_comes_back(request):
    push = CODEC.push(request)
    back = CODEC.read(push.member.encode(), push.payload.encode())
    assert type(back) is type(request)
    for name in {*request.attributes, *getattr(request, "__dict__", ())} - {"_headers"}:
        assert anatomy(getattr(back, name)) == anatomy(getattr(request, name)), name


@given(requests())
def test_a_request_of_common_values_comes_back_equal(request_):
    assert_comes_back(request_)


@given(
    requests(
        cls=st.sampled_from([Request, JsonRequest, Waiting, partial(Waiting, wait=5), Signing]),
        callback=st.sampled_from([None, SPIDER.page, Methods().page, partial(SPIDER.page)]),
        meta=st.dictionaries(words, any_values, max_size=1),
        cb_kwargs=st.dictionaries(words, any_values, max_size=1),
    ),
    st.sampled_from(
        [
            ("priority", 1),
            ("priority", 0.5),
            ("method", "get"),
            ("dont_filter", 0),
            ("cookies", []),
            ("_url", "http://site.test/a b"),
            ("flags", ("a",)),
            ("headers", {"Accept": None}),
        ]
    ),
)
def test_any_request_comes_back_equal_or_stays_local(request_, change):
    try:
        CODEC.push(with_attribute(request_, *change))
    except CodecError:
        return
    assert_comes_back(request_)


@pytest.mark.parametrize(
    "request_",
    [
        Waiting("http://site.test/", wait=5),
        Signing("http://site.test/?a"),
        Request("http://site.test/", cb_kwargs={"loader": REFUSED[4]}),
        with_attribute(Request("http://site.test/"), "_url", "http://site.test/a b"),
    ],
)
def test_a_request_that_would_come_back_changed_is_refused(request_):
    with pytest.raises(CodecError):
        CODEC.push(request_)


def test_a_crawl_spiders_request_is_stored():
    spider = type("Rules", (CrawlSpider,), {"name": "rules", "rules": [Rule()]})()
    page = HtmlResponse("http://site.test/", body=b"<a href='/a'>text</a>")
    [request] = spider._requests_to_follow(page)

    assert '"link_text":"text"' in RequestCodec(spider).push(request).payload


def test_playwrights_page_methods_are_stored():
    methods = pytest.importorskip("scrapy_playwright.page")
    click = methods.PageMethod("click", "a.next", position={"x": 1, "y": 2})

    assert_comes_back(Request("http://site.test/", meta={"playwright_page_methods": [click]}))


short_requests = st.builds(
    Request,
    url=st.sampled_from(
        ["http://h/?a=1&b=2", "http://h/?b=2&a=1", "http://h?a=1&b=2#x", "http://h/"]
    ),
    method=st.sampled_from(["GET", "POST"]),
    body=st.sampled_from([b"", b"1", b"2"]),
)


@given(short_requests, short_requests)
def test_readable_identities_are_equal_exactly_when_scrapys_fingerprints_are(a, b):
    assert (url_identity(a) == url_identity(b)) == (fingerprint(a) == fingerprint(b))


@given(short_requests)
def test_the_alias_is_the_real_scrapy_redis_fingerprint(request_):
    from scrapy_redis.dupefilter import RFPDupeFilter

    assert scrapy_redis_fingerprint(request_) == RFPDupeFilter(None, "k").request_fingerprint(
        request_
    )


def test_a_plain_request_is_its_url_and_nothing_else():
    push = CODEC.push(Request("http://site.test/a?b=1"))

    assert (push.member, push.payload) == ("http://site.test/a?b=1", "{}")


@pytest.mark.parametrize(
    "payload",
    [
        {"class": "this:s"},
        {"class": "subprocess:Popen"},
        {"callback": "__init__"},
        {"callback": "from_crawler"},
        {"errback": "close"},
        {"meta": {"referrer_policy": "this.s"}},
        {"meta": {"referrer_policy": "os.abort"}},
        {"meta": {"x": {"$": "item", "v": ["subprocess:Popen", {"args": "true"}]}}},
        {"meta": {"x": {"$": "enum", "v": ["this:s", "A"]}}},
    ],
)
def test_stored_text_cannot_import_or_call_anything(payload):
    with pytest.raises(CodecError):
        CODEC.read(b"http://site.test/", json.dumps(payload).encode())

    assert "this" not in sys.modules


WHOLE = r"""
    async def start(self):
        yield scrapy.Request(
            f"{self.site}/form", self.got, "POST", errback=self.lost, priority=7,
            body="name=%E5%8C%BB%E4%BF%9D&note=医保", cookies={"sid": "1"},
            headers={"Accept": ["a/b", "c/d"]}, meta={"raw": b"\xff"},
            cb_kwargs={"pair": (1, "二")},
        )
    def got(self, response, pair):
        request = response.request
        print(ascii([pair, request.meta["raw"], request.priority, request.errback.__name__]))
    def lost(self, failure):
        pass
"""


def test_a_request_queued_by_one_worker_is_sent_whole_by_another(crawl, tree, redis):
    first = crawl.start(WHOLE + "    run_spec = RunSpec(max_leases=lambda: -1)")
    wait_until(lambda: redis.hget("spider:tree:meta", "started"), "the start")
    first.signal()
    first.succeed()

    second = crawl.run(WHOLE)

    [hit] = tree.hits
    assert (hit.worker, hit.body) == ("worker2", "name=%E5%8C%BB%E4%BF%9D&note=医保".encode())
    assert (hit.headers.get_all("Accept"), hit.headers["Cookie"]) == (["a/b", "c/d"], "sid=1")
    assert second.stdout.strip() == ascii([(1, "二"), b"\xff", 7, "lost"])


def test_what_cannot_be_read_gives_one_error_each(crawl, tree, redis):
    tree.pages = 5
    stored = {f"{tree.url}/cut": '{"meta": {"a"', f"{tree.url}/old": '{"callback": "renamed"}'}
    redis.zadd("spider:tree:url_queue", dict.fromkeys(stored, 0))
    redis.hset("spider:tree:requests", mapping=stored)

    worker = crawl.fail()

    assert set(tree.counts) == tree.paths
    assert worker.log.count("ERROR: ") == 2
    for cause in ("not readable JSON", "no callback named 'renamed'"):
        assert worker.log.count(cause) == 1
    kept = map(json.loads, redis.hvals("spider:tree:failed"))
    assert {record["member"]: record["payload"] for record in kept} == stored


class WithLanguage:
    def fingerprint(self, request):
        return fingerprint(request, include_headers=["Accept-Language"])


def test_the_projects_fingerprinter_decides(crawl, tree):
    variants = """
        async def start(self):
            for value in "1212":
                yield scrapy.Request(f"{self.site}/a", headers={"Accept-Language": value})
                yield scrapy.Request(f"{self.site}/list", method="POST", body=f"page={value}")
    """

    crawl.run(variants, REQUEST_FINGERPRINTER_CLASS="tests.crawl.test_requests.WithLanguage")

    assert tree.counts == {"/a": 2, "/list": 2}
    assert "tell requests apart by" in crawl.run(variants).log
