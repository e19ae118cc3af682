"""Each quicker function gives what Scrapy's own does, on odd links too."""

import asyncio
import gc
import inspect
import logging
import re
import weakref
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import unquote, urljoin

import parsel
import pytest
import scrapy.http.request
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydispatch import dispatcher
from scrapy import FormRequest, Request, Spider, signals
from scrapy.core.downloader import middleware
from scrapy.core.engine import ExecutionEngine
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.exceptions import ScrapyDeprecationWarning
from scrapy.http import Headers, HtmlResponse, Response, XmlResponse
from scrapy.linkextractors import LinkExtractor, lxmlhtml
from scrapy.signalmanager import SignalManager
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.spidermiddlewares.referer import RefererMiddleware
from scrapy.spidermiddlewares.urllength import UrlLengthMiddleware
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils import trackref
from scrapy.utils.misc import build_from_crawler

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.speed import chain, logs, replacements, selectors, urls
from scrapy_nhsa.engine.speed.pages import ParsedPages
from scrapy_nhsa.engine.speed.repeats import RepeatShortcut

BITS = [*"//..?#;:@ \t\n\\%&=[]a1", "../", "./", "//", "http:", "https://", "%2e", "医保", "é"]
BITS += ["a.example", "医保.example", "x.PDF", "javascript:", "?q=医 保", "\x00", "\u3000", ":80"]
BITS += ["x-y:", "b" * 500]
TAILS = st.lists(st.sampled_from(BITS), max_size=6).map("".join)
HOSTS = ["http://a.example", "http://a.example/", "https://a.example/b/", "http://医保.example/b/c"]
BASES = st.builds(str.__add__, st.sampled_from([*HOSTS, "HTTP://A.example/", "ftp://a/b/"]), TAILS)
ELEMENTS = st.builds(
    '<{0} href="{1}" src="/s" {2}>{3}</{0}>'.format,
    st.sampled_from(["a", "A", "area", "link", "img", "svg:a"]),
    TAILS,
    st.sampled_from(["", 'rel="nofollow"', 'rel="me, NoFollow"']),
    st.sampled_from(["", "下一页", "<b>more</b> text", "<!-- x -->"]),
)
EXTRACTORS = st.fixed_dictionaries(
    {},
    optional={
        "allow": st.sampled_from(["a", ["1", re.compile("B", re.IGNORECASE)]]),
        "deny": st.just(r"\?"),
        "allow_domains": st.just("a.example"),
        "deny_domains": st.just("医保.example"),
        "deny_extensions": st.sampled_from([[], ["example"]]),
        "tags": st.sampled_from([["img", "a"], ["*"], ["svg:a"], []]),
        "attrs": st.sampled_from([["src", "href"], ["*"]]),
        "canonicalize": st.booleans(),
        "unique": st.booleans(),
        "strip": st.booleans(),
        "restrict_css": st.sampled_from(["a", "a::text"]),
        "restrict_text": st.just("more"),
        "process_value": st.just(lambda url: None if "1" in url else url + "x"),
    },
)


@st.composite
def pages(draw):
    """What makes the same response each time it is called."""
    base = draw(st.just("") | (TAILS | BASES).map('<base href="{}">'.format))
    cls = draw(st.sampled_from([HtmlResponse, HtmlResponse, XmlResponse]))
    elements = "".join(draw(st.lists(ELEMENTS, max_size=5)))
    text = f'<html xmlns="http://www.w3.org/1999/xhtml">{base}{elements}</html>'
    url, encoding = draw(BASES), draw(st.sampled_from(["utf-8", "gb18030", "cp1252", "utf-16"]))
    stated = [{"encoding": encoding}, {"headers": {"Content-Type": f"a/b; charset={encoding}"}}]
    options = draw(st.sampled_from(stated))
    return lambda: cls(url, body=text.encode(encoding, "xmlcharrefreplace"), **options)


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error), str(error)


def assert_same(function):
    """Twice with the replacements, so that remembered results count too."""
    plain = outcome(function)
    with replacements.replace_all():
        assert [outcome(function), outcome(function)] == [plain, plain]
    return plain


def result_of(coroutine):
    """For one that waits for nothing."""
    with pytest.raises(StopIteration) as end:
        for _ in range(10):
            coroutine.send(None)
    return end.value.value


def described(request):
    return type(request), {name: getattr(request, name) for name in request.attributes}


@settings(max_examples=1500)
@given(BASES | TAILS, TAILS | BASES)
@example("http://a.example/b/c?d", "//")
@example("http://a.example/b/c?d", "/\t/")
@example("http://a.example/b/c?d/e", "f")
@example("http://a.example/b/c?d", "http://")
def test_joining_is_urllibs(base, link):
    assert outcome(urls.urljoin, base, link) == outcome(urljoin, base, link)


@given(pages(), TAILS | BASES | st.none(), st.sampled_from([None, "gbk"]))
def test_requests_are_scrapys(page, link, encoding):
    more = {"meta": {"a": 1}, "priority": 2, "encoding": encoding}
    assert_same(lambda: described(page().follow(link)))
    every = (
        print,
        "post",
        {"A": "b"},
        "é",
        {"c": "d"},
        {"e": 1},
        encoding,
        2,
        True,
        len,
        {"f": 1},
        ["g"],
    )
    assert_same(lambda: described(page().follow(link, *every)))
    assert_same(lambda: described(XmlResponse(page().url).follow(link, *every)))
    assert_same(lambda: described(page().follow(link, callback=print, **more)))
    assert_same(lambda: described(Request(page().urljoin(link))))
    assert_same(lambda: [described(request) for request in page().follow_all(css="[href]")])
    assert_same(lambda: list(map(described, page().follow_all(css="::attr(href)", **more))))


ARGUMENTS = {
    "callback": [None, print, "parse"],
    "errback": [len, 0],
    "method": ["get", "POST"],
    "headers": [{}, {"a": "医"}],
    "body": ["", "医"],
    "cookies": [{"a": "b"}],
    "flags": [("a",)],
    "meta": [{}, {"a": 1}, {"verbatim_url": True}, [("a", 1)]],
    "cb_kwargs": [{}, {"a": 1}, 1],
    "encoding": ["gbk", "none such", None],
    "priority": [-3, True, 0.5],
    "dont_filter": [1],
    "none such": [1],
}
ARGUMENT = [{name: value} for name, values in ARGUMENTS.items() for value in values]


@settings(max_examples=30)
@given(BASES | TAILS | st.sampled_from([b"http://a", "data:,a"]), st.sampled_from(ARGUMENT))
@example("http://a.example/a b?医", {})
def test_a_request_is_made_or_refused_as_by_scrapy(url, more):
    def make(cls, given):
        request = cls(url, **given)
        is_shared = request.meta is given.get("meta") or request.cb_kwargs is given.get("cb_kwargs")
        return described(request), is_shared, request in set(trackref.iter_all(cls.__name__))

    cases = [(cls, more | argument) for cls in (Request, FormRequest) for argument in ARGUMENT]
    assert_same(lambda: [outcome(make, *case) for case in cases])


def test_a_request_keeps_its_signature_and_leaves_the_live_objects_when_it_goes():
    def make():
        request = Request("http://a.example/made")
        listed = [sum(x.url.endswith("/made") for x in trackref.iter_all("Request"))]
        del request
        listed += [sum(x.url.endswith("/made") for x in trackref.iter_all("Request"))]
        return listed, inspect.signature(Request.__init__)

    assert assert_same(make)[0] == [1, 0]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (Request, "_set_url", lambda self, url: setattr(self, "_url", url)),
        (scrapy.http.request, "safe_url_string", lambda url, encoding: url),
        (scrapy.http.response, "Request", lambda url, **_: SimpleNamespace(url=url)),
    ],
)
def test_what_a_spider_replaces_during_its_crawl_is_used(owner, name, value):
    page = HtmlResponse("http://a.example/")

    with replacements.replace_all(), pytest.MonkeyPatch.context() as patch:
        before = page.follow("a b").url
        patch.setattr(owner, name, value)

        assert (before, page.follow("a b").url) == (
            "http://a.example/a%20b",
            "http://a.example/a b",
        )


def page_of(*links):
    text = "".join(f'<a href="{link}">1</a>' for link in links)
    return lambda: HtmlResponse("http://a.example/b/c?d", body=text, encoding="utf-8")


@settings(max_examples=300)
@given(pages(), EXTRACTORS)
@example(page_of("/1", "http:", "http:?e", "//", "http:///f", "http://[", "/2"), {})
@example(lambda: page_of("e")().replace(body='<base href="x:y"><a href="e">1</a>'), {})
@example(lambda: page_of()().replace(body='<base href="https://b/"><a href="http:e">1</a>'), {})
def test_extracted_links_are_scrapys(page, options):
    assert_same(lambda: [(x, type(x.text)) for x in LinkExtractor(**options).extract_links(page())])


QUERIES = ["//@href", "//text()", "//*", "count(//*)", "1=1", "string(.)", "//comment()"]
QUERIES += ["//*[re:test(@href, 'a')]", "//[", "$x", "//n:a", None]


def test_an_extractor_uses_the_url_function_that_a_project_has_put_in(monkeypatch):
    monkeypatch.setattr(lxmlhtml, "safe_url_string", lambda url, encoding: url)
    page = HtmlResponse("http://a.example/", body=b'<a href="/a b">1</a>')

    found = assert_same(lambda: [link.url for link in LinkExtractor().extract_links(page)])

    assert found == ["http://a.example/a b"]


@given(pages(), st.sampled_from(QUERIES))
def test_selectors_are_scrapys(page, query):
    def select():
        found = page().xpath(query)
        slots = sorted({*parsel.Selector.__slots__} - {"__weakref__", "root"})
        return [(repr(x), x.extract(), [getattr(x, name, ...) for name in slots]) for x in found]

    assert_same(select)
    assert_same(lambda: [x.response for x in page().xpath(query)])
    assert_same(lambda: page().xpath(query).xpath(".").getall())


@given(pages(), st.sampled_from([*QUERIES, ""]), st.sampled_from([None, None, "a", "a[", ""]))
@example(page_of(" /1\x0c", "\x0c2 "), None, "a")
def test_the_links_of_a_query_are_scrapys(page, xpath, css):
    assert_same(lambda: list(map(described, page().follow_all(xpath=xpath, css=css))))
    assert_same(lambda: list(map(described, page().follow_all(["1"], print, xpath=xpath))))


def test_selectors_of_an_unknown_parsel_are_made_as_ever(monkeypatch):
    plain = parsel.Selector.xpath
    monkeypatch.setattr(parsel, "__version__", "1.99.0")

    with replacements.replace_all():
        assert parsel.Selector.xpath is plain


def test_selectors_pass_through_a_constructor_that_the_project_has_replaced(monkeypatch):
    plain, made = scrapy.Selector.__init__, []
    monkeypatch.setattr(scrapy.Selector, "__init__", lambda *a, **k: made.append(plain(*a, **k)))

    with replacements.replace_all():
        scrapy.Selector(text="<a></a><a></a>").css("a")

    assert len(made) == 3


def test_selectors_are_counted_among_the_live_objects_and_have_their_own_namespaces():
    def select():
        page = scrapy.Selector(text='<a xmlns:n="n"><n:b/><n:b/></a>', type="xml")
        page.register_namespace("n", "n")
        first, second = page.xpath("//n:b")
        first.register_namespace("m", "m")
        is_counted = {first, second} <= set(trackref.iter_all("Selector"))
        return is_counted, "m" in second.namespaces, len(page.xpath("//*[name()=$x]", x="a"))

    assert assert_same(select) == (True, False, 1)


def test_an_encoding_that_the_spider_corrects_is_used():
    def follow():
        page = HtmlResponse("http://a.example", headers={"Content-Type": "a/b; charset=utf-8"})
        before, page._encoding = page.follow("?医").url, "gbk"
        return before, page.follow("?医").url

    assert assert_same(follow) == ("http://a.example/?%E5%8C%BB", "http://a.example/?%D2%BD")


def test_an_extractor_may_be_changed_or_subclassed():
    class Picky(LinkExtractor):
        def _link_allowed(self, link):
            return link.text == "2"

    def extract():
        page = HtmlResponse("http://a.example", body=b'<a href="/1">1</a><a href="/2">2</a>')
        extractor = LinkExtractor()
        found = [extractor.extract_links(page), Picky().extract_links(page)]
        extractor.deny_res.append(re.compile("2"))
        found.append(extractor.extract_links(page))
        extractor.deny_res = None
        return [[link.text for link in links] for links in (*found, extractor.extract_links(page))]

    assert assert_same(extract) == [["1", "2"], ["2"], ["1"], ["1", "2"]]


def test_the_stats_collector_still_counts_and_warns():
    with replacements.replace_all():
        stats = MemoryStatsCollector(Crawler(Spider))
        stats.set_stats({"n": 1})
        stats.inc_value("n")
        with pytest.warns(ScrapyDeprecationWarning):
            stats.inc_value("n", spider=Spider("any"))
        assert stats.get_stats() == {"n": 3}


PARTS = st.sampled_from([b"content-type", b"", "x-医", 1, None, 0.5])


@given(PARTS, PARTS | st.lists(PARTS, max_size=2), st.sampled_from(["utf-8", "gbk"]))
def test_headers_are_scrapys(name, value, encoding):
    def use():
        headers = Headers({name: value}, encoding)
        return dict(headers), headers.getlist(name) is value, headers.get(b"other", value)

    assert_same(use)


@pytest.mark.parametrize("result", [None, Response("http://a.example"), 1])
def test_what_a_downloader_middleware_returns_is_passed_on(result):
    async def both():
        later = asyncio.sleep(0, result)
        return [await middleware.ensure_awaitable(x, _warn="a") for x in (result, later)]

    assert assert_same(lambda: result_of(both())) == [result, result]


@given(st.lists(st.tuples(st.sampled_from("ab*"), st.sampled_from("xy*"), st.integers(0, 1))))
def test_signals_reach_the_same_receivers(connections):
    def send():
        named = {"*": dispatcher.Any} | {name: object() for name in "abxy"}
        receivers = [lambda: 0, lambda: 1]
        for sender, signal, number in connections:
            dispatcher.connect(receivers[number], named[signal], named[sender])
        manager = SignalManager(named["a"])
        replies = [manager.send_catch_log(named["x"], **x) for x in ({}, {"sender": named["b"]})]
        for sender, signal, number in set(connections):
            dispatcher.disconnect(receivers[number], named[signal], named[sender])
        return [[result for _, result in reply] for reply in replies]

    assert isinstance(assert_same(send), list)


def test_a_debug_record_is_made_only_while_something_would_see_it(monkeypatch):
    logger, seen, made = logging.getLogger("scrapy.core.engine"), [], []
    handler, make = logging.Handler(logging.INFO), logger.makeRecord
    handler.emit = lambda record: seen.append(record.msg)
    monkeypatch.setattr(logger, "makeRecord", lambda *args: made.append(args[4]) or make(*args))
    monkeypatch.setattr(logging.getLogger(), "handlers", [handler])
    monkeypatch.setattr(logger, "filters", [])
    logger.setLevel(logging.DEBUG)

    with logs.only_wanted_records():
        logger.debug("unwanted")
        logger.info("info")
        handler.setLevel(logging.DEBUG)
        logger.debug("wanted")
        handler.setLevel(logging.INFO)
        logger.addFilter(lambda record: True)
        logger.debug("filtered")
    logger.setLevel(logging.NOTSET)

    assert (made, seen) == (["info", "wanted", "filtered"], ["info", "wanted"])
    assert "isEnabledFor" not in vars(logger)


def test_only_a_bounded_number_of_short_urls_is_kept():
    calls = []
    remembering = urls.remembering(calls.append)
    long = "x" * (urls.LONGEST + 1)

    for url in ["first", "first", long, long, *map(str, range(urls.REMEMBERED)), "first"]:
        remembering(url)

    assert (calls.count("first"), calls.count(long)) == (2, 2)
    assert calls[:2] == ["first", long]


def test_all_are_replaced_until_the_last_crawl_of_the_process_stops(monkeypatch):
    def functions():
        return [vars(owner)[name] for owner, name, _ in replacements.REPLACEMENTS]

    monkeypatch.setattr(internals, "allows", lambda *_: True)
    plain, crawlers = functions(), [Crawler(Spider), Crawler(Spider)]
    unknown = set() if selectors.is_known() else {parsel.Selector.xpath, HtmlResponse.follow_all}
    for crawler in crawlers:
        replacements.install(crawler)
    for crawler in crawlers:
        assert set(functions()) & set(plain) == unknown
        crawler.signals.send_catch_log(signals.engine_stopped)

    assert functions() == plain


@pytest.mark.parametrize("function", [lambda url, encoding: url, unquote])
def test_what_a_project_has_replaced_is_left_alone(monkeypatch, function):
    monkeypatch.setattr(scrapy.http.request, "safe_url_string", function)

    assert assert_same(lambda: Request("http://a.example/a b").url) == "http://a.example/a b"


@pytest.mark.parametrize("holds", ["nothing", "the response", "the selector", "a result"])
def test_a_parsed_page_is_freed_at_once_unless_the_spider_holds_it(holds):
    parsed, page = ParsedPages(), HtmlResponse("http://a.example", body=b"<p>1</p><p>2</p>")
    page.css("p")[0].drop()
    parsed.add(page)
    alive = weakref.ref(page)
    parts = {"the response": page, "the selector": page.selector, "a result": page.css("p")}
    held = parts.get(holds)
    del page, parts

    gc.disable()
    try:
        for _ in range(3):
            parsed.add(Response("http://a.example/next"))
    finally:
        gc.enable()

    if holds.startswith("the"):
        assert (alive().selector.response, held.css("p::text").getall()) == (alive(), ["2"])
    else:
        assert alive() is None
        assert held is None or held.css("::text").getall() == ["2"]


STEPS = st.tuples(
    st.sampled_from(["http://a.example/", "http://b.example/", "http://a.example/" + "x" * 40]),
    st.sampled_from([{}, {"rule": 0}, {"depth": 9}, {"depth_reset": True}]),
    st.integers(0, 3),
    st.sampled_from([None, ["a.example"], ["b.example"]]),
)
LIMITS = st.fixed_dictionaries(
    {
        "DEPTH_LIMIT": st.sampled_from([0, 2]),
        "DEPTH_PRIORITY": st.sampled_from([0, 1]),
        "DEPTH_STATS_VERBOSE": st.booleans(),
        "URLLENGTH_LIMIT": st.sampled_from([30, 99]),
    }
)


@given(st.lists(STEPS, min_size=8, max_size=20), LIMITS)
def test_a_repeat_leaves_the_traces_that_scrapys_middlewares_would(steps, limits):
    def trace(is_quick):
        crawler = Crawler(Spider, limits)
        crawler.stats, crawler.spider = MemoryStatsCollector(crawler), Spider("any")
        offsite = build_from_crawler(OffsiteMiddleware, crawler)
        offsite.spider_opened(crawler.spider)
        chain = [build_from_crawler(cls, crawler) for cls in (DepthMiddleware, UrlLengthMiddleware)]
        crawler.get_downloader_middleware = lambda _: offsite
        crawler.engine = object.__new__(ExecutionEngine)

        def drop(_):
            crawler.stats.inc_value("dupefilter/filtered")

        shortcut, requests = RepeatShortcut(crawler, lambda _: is_quick, drop), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(internals, "allows", lambda *_: True)
            patch.setattr(internals, "spider_middlewares", lambda _: chain[::-1])
            patch.setattr(internals, "around_callback", lambda *_: None)
            shortcut.install()
        page = HtmlResponse("http://a.example/", request=Request("http://a.example/"))

        def callback():
            for url, meta, page.meta["depth"], crawler.spider.allowed_domains in steps:
                requests.append(Request(url, meta=meta))
                yield requests[-1]

        for request in shortcut._filter(callback(), page):
            is_passed = all(middleware.get_processed_request(request, page) for middleware in chain)
            if is_passed and offsite.should_follow(request, crawler.spider):
                drop(request)
        return crawler.stats.get_stats(), [described(request) for request in requests]

    assert trace(is_quick=True) == trace(is_quick=False)


POLICIES = st.sampled_from(["scrapy-default", "same-origin", "no-referrer", "origin"])
LINKS = st.tuples(
    st.sampled_from(["https://a.example/", "https://a.example/x", "http://a.example/", "http://b"]),
    st.sampled_from([None, None, {"Referer": "own"}, {"Accept": "own"}]),
    st.sampled_from([{}, {}, {"referrer_policy": "unsafe-url"}]),
)


@given(st.lists(st.tuples(POLICIES, st.lists(LINKS, min_size=4)), min_size=2, max_size=3))
def test_a_repeat_that_its_callback_still_holds_has_scrapys_referer(pages):
    crawler = Crawler(Spider)
    crawler.stats, crawler.spider = MemoryStatsCollector(crawler), Spider("any")
    crawler.get_downloader_middleware = lambda _: None
    crawler.engine = object.__new__(ExecutionEngine)
    middleware = build_from_crawler(RefererMiddleware, crawler)
    shortcut = RepeatShortcut(
        crawler, lambda _: True, lambda _: crawler.stats.inc_value("dupefilter/filtered")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(internals, "allows", lambda *_: True)
        patch.setattr(internals, "spider_middlewares", lambda _: [middleware])
        patch.setattr(internals, "around_callback", lambda *_: None)
        shortcut.install()

    def callback(page, links):
        for url, headers, meta in links:
            yield (request := Request(url, headers=headers, meta=meta))
            plain = Request(url, headers=headers, meta=meta)
            middleware.get_processed_request(plain, page)
            assert (request.headers, vars(request.headers)) == (plain.headers, vars(plain.headers))
            request.headers.appendlist("Referer", "only for this one")

    for number, (policy, links) in enumerate(pages):
        page = HtmlResponse(f"https://a.example/{number}", headers={"Referrer-Policy": policy})
        assert not list(shortcut._filter(callback(page, links), page))


class Marker:
    async def process_spider_output(self, response, result):
        async for value in result:
            yield "marked" if value is None else value


@given(
    st.lists(STEPS | st.sampled_from([None, "item", "error", "http error"]), max_size=6),
    LIMITS,
    st.sampled_from([{}, {}, {Marker: 950}]),
)
def test_a_callbacks_output_is_what_scrapys_middlewares_make_of_it(steps, limits, own):
    page_url = "http://a.example/"

    async def trace(is_quick):
        crawler = Crawler(Spider, limits | {"SPIDER_MIDDLEWARES": own})
        crawler.stats, crawler.spider = MemoryStatsCollector(crawler), Spider("any")
        manager = SpiderMiddlewareManager.from_crawler(crawler)
        if is_quick:
            chain.install(Mock(settings=crawler.settings, **{"engine.scraper.spidermw": manager}))
            assert ("_process_callback_output" in vars(manager)) == (not own)
        page, found = HtmlResponse(page_url, request=Request(page_url)), []

        async def callback(response, request):
            return map(value_of, steps)

        def value_of(step):
            if step in ("error", "http error"):
                raise KeyError(step) if step == "error" else HttpError(page, step)
            if not isinstance(step, tuple):
                return step
            url, meta, page.meta["depth"], _ = step
            return Request(url, meta=meta)

        try:
            async for value in await manager.scrape_response_async(callback, page, page.request):
                found.append(described(value) if isinstance(value, Request) else value)
        except KeyError as error:
            found.append(repr(error))
        return found, page.meta, crawler.stats.get_stats()

    assert result_of(trace(is_quick=True)) == result_of(trace(is_quick=False))
