import gzip
import json
import threading
from contextlib import closing
from pathlib import Path
from types import MappingProxyType

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.proxies import BaseCrawler, Proxy
from scrapy_nhsa.proxies.getter import Getter
from scrapy_nhsa.proxies.lists import MAX_BYTES
from scrapy_nhsa.proxies.settings import ProxySettings
from scrapy_nhsa.proxies.sources import configured_sources, source
from tests.support.proxies import reply


@pytest.fixture
def fetch(pool, network):
    def fetch(*entries, **settings):
        with closing(Background("test")) as redis:
            getter = Getter(pool, redis, ProxySettings(Options(Settings(settings))))
            return network.call(getter.fetch_all([source(entry) for entry in entries]))

    return fetch


def members(pool):
    return sorted(entry.proxy.member for entry in pool.entries())


@pytest.mark.slow
def test_a_bad_source_costs_only_itself(network, fetch, pool, tmp_path):
    answers = {
        "/list": reply(200, "192.0.2.1:1"),
        "/locked": reply(401),
        "/bomb": reply(200, gzip.compress(b" " * 2 * MAX_BYTES), Content_Encoding="gzip"),
        "/unpaid": reply(200, '{"code": 121, "msg": "unpaid"}'),
    }
    vendor = network.site(lambda seen: answers.get(seen.target.partition("?")[0]))
    release = threading.Event()

    class Stuck(BaseCrawler):
        urls = (f"{vendor.url}/list",)

        def parse(self, html):
            release.wait()

    class Broken(Stuck):
        def parse(self, html):
            raise KeyError("rows")

    class Endless(Stuck):
        def parse(self, html):
            while True:
                yield None

    urls = [f"{vendor.url}{path}?key=s3cret" for path in (*answers, "/silent")]
    dead = f"http://ann:s3cret@{network.proxy('dead').address}/s3cret"
    harvests = fetch(*urls, dead, Stuck, Broken, Endless, tmp_path, NHSA_PROXY_SOURCE_TIMEOUT=8)
    release.set()

    assert members(pool) == ["192.0.2.1:1"]
    causes = [
        "401",
        "16 MiB",
        "unpaid",
        "took over",
        "fetched",
        "took over",
        "rows",
        "",
        "cannot be read",
    ]
    for harvest, cause in zip(harvests[1:], causes, strict=True):
        assert cause in harvest.listing.failure
        assert "s3cret" not in f"{harvest.summary} {harvest.problems}"


def test_a_class_with_urls_and_parse_is_retried_and_isolated_by_page(network, fetch, pool):
    def respond(seen):
        if seen.target == "/gone" or len(site.hits("/flaky")) == 1:
            return reply(404 if seen.target == "/gone" else 503)
        return reply(200, "192.0.2.1 on 81")

    site = network.site(respond)

    class Vendor(BaseCrawler):
        urls = (f"{site.url}/gone", f"{site.url}/flaky")
        headers = {"Authorization": "Token made-up"}

        def parse(self, html):
            host, _, port = html.split()
            yield Proxy(host, port)
            yield "no proxy"
            yield f"{host}:82"

    [harvest] = fetch(Vendor)

    assert members(pool) == ["192.0.2.1:81", "192.0.2.1:82"]
    assert harvest.problems[0] == "Vendor failed: it answered HTTP 404"
    assert harvest.problems[1].startswith("Vendor, entry 2: ")
    assert site.seen[-1].headers["authorization"] == "Token made-up"


def test_an_error_in_parse_shows_its_place_and_not_the_list(network, fetch):
    site = network.site(lambda _: reply(200, "192.0.2.1:81:ann:s3cret"))

    class Vendor(BaseCrawler):
        urls = (site.url,)

        def parse(self, html):
            host, port = html.split(":", 1)
            yield Proxy(host, int(port))

    [harvest] = fetch(Vendor)

    assert harvest.problems[0].startswith("Vendor failed: ValueError (test_sources.py, line ")
    assert "invalid literal" in harvest.problems[0] and "s3cret" not in harvest.problems[0]


def test_paging_stays_with_the_vendor(network, fetch, pool):
    other = network.site()

    def respond(seen):
        page = int(seen.target[1:])
        after = f"{vendor.url}/{page + 1}" if page < 3 else other.url
        entry = {"proxy_address": "192.0.2.1", "port": page}
        return reply(200, json.dumps({"next": after, "results": [entry]}))

    vendor = network.site(respond)
    [harvest] = fetch(f"{vendor.url}/1")
    assert members(pool) == ["192.0.2.1:1", "192.0.2.1:2", "192.0.2.1:3"]
    assert "another server" in harvest.listing.failure and not other.seen


def test_a_url_is_named_without_its_secrets():
    urls = ["http://ann:s3cret@v.test:81/s3cret?key=s3cret", "http://ann:s3cret/x@v.test/"]
    assert [source(url).name for url in urls] == ["v.test:81", "a URL"]


def test_settings_name_the_sources():
    def sources(**settings):
        return [s.urls or s.name for s in configured_sources(Options(Settings(settings)))]

    assert sources() == []
    assert sources(
        NHSA_PROXY_SOURCES="http://v.test/?f=ip,port&n=2, a.TXT,scrapy_nhsa.proxies.BaseCrawler",
        ROTATING_PROXY_LIST=["192.0.2.1:1"],
        ROTATING_PROXY_LIST_PATH="lists/b.txt",
    ) == [["http://v.test/?f=ip,port&n=2"], "a.TXT", "BaseCrawler", "b.txt"]
    for entry, problem in [
        ("no.such.Vendor", "cannot be imported"),
        ("scrapy.Spider", "not a subclass of BaseCrawler"),
        ("ann:s3cret@192.0.2.1:80", "single proxies go into a file"),
        ("ann:s3cret@gateway.test", "single proxies go into a file"),
    ]:
        with pytest.raises(SettingError, match=problem):
            sources(NHSA_PROXY_SOURCES=[entry])


@pytest.mark.parametrize("kind", [str, Path])
def test_the_list_path_may_be_a_url(kind):
    url = "https://vendor.example/list?key=s3cret"
    [found] = configured_sources(Options(Settings({"ROTATING_PROXY_LIST_PATH": kind(url)})))
    assert (found.name, found.urls) == ("vendor.example", [url])


def test_no_error_shows_a_vendors_key(network, fetch):
    vendor = network.site(lambda _: reply(200, '{"code": 3, "msg": "s3cret-key is unknown"}'))

    class WithHeader(BaseCrawler):
        urls, headers = (vendor.url,), MappingProxyType({"Authorization": "Token s3cret-key"})

    echoed = fetch(f"{vendor.url}/get?order=s3cret-key", f"{vendor.url}/s3cret-key/", WithHeader)
    no_scheme = fetch("vendor.example/get?order=s3cret-key", "vendor.example/api/s3cret-key")

    assert all("*** is unknown" in result.problems[0] for result in echoed)
    assert all("does not begin with http" in result.problems[0] for result in no_scheme)
    assert "s3cret" not in str([(each.problems, each.summary) for each in echoed + no_scheme])
