"""A proxy's own page never becomes an item, though the spider knows nothing of its wording."""

import pytest

from scrapy_nhsa.proxies.own_pages import NOWHERE, Answer
from tests.support.proxies import reply

EXPIRED = reply(200, "<html><body>Your plan has expired</body></html>")
ADDON = {"ADDONS": {"scrapy_nhsa.Addon": 500}}


def texts(process):
    return {path: result.get("text") for path, result in process.results().items()}


def test_a_notice_is_known_whatever_address_time_and_id_it_quotes():
    def gist(url, stamp):
        page = f"<p>No access to {url} ({url.split('/')[2]}) at {stamp}</p>"
        return Answer(url, 200, "", page.encode()).gist

    notice = gist(f"http://{NOWHERE}/nothing", "09:15:02, ray a81f-c3")
    assert notice == gist("http://site.test:8000/a?b=c", "09:15:03, ray 7be0-ff")
    assert notice != Answer("http://site.test/", 200, "", b"<p>An article</p>").gist


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize(
    ("page", "is_notice"),
    [
        ("<h1>Your plan has <b>expired</b></h1>", True),
        ('{"code": 402, "msg": "Insufficient balance"}', True),
        ("Bandwidth limit reached. Please upgrade.", True),
        ("IP 10.0.0.1 is not in the whitelist", True),
        ("Your account is suspended", True),
        ("<p>您的套餐已过期</p>", True),
        ("流量已用完", True),
        ("请先添加白名单", True),
        ("<title>Billing</title><script>say('plan expired')</script>", False),
        ("<title>代理记账</title>", False),
        ("An article on what to do when a plan has expired. " * 40, False),
    ],
)
def test_a_notice_is_known_by_its_words(page, encoding, is_notice):
    assert Answer("http://site.test/", 200, "", page.encode(encoding)).is_notice == is_notice


def test_the_name_that_is_asked_for_cannot_be_looked_up():
    with pytest.raises(UnicodeError, match="too long"):
        NOWHERE.encode("idna")


def test_notices_and_redirects_to_them_go_to_another_proxy(network, crawl, put, scores):
    site, billing = network.site(), network.site(lambda _: EXPIRED)
    modes = [EXPIRED, reply(200, "请联系客服"), reply(302, Location=billing.url), reply(404, "No")]
    bad = [network.proxy(mode) for mode in modes]
    for mode in (EXPIRED, reply(302, Location=f"{billing.url}/plan-expired")):
        bad.append(network.proxy(mode, looks_up_first=True))
    put(100, *bad)
    put(10, good := network.proxy())

    found = texts(crawl(*(f"{site.url}/{n}" for n in range(12))))

    assert found == {f"/{n}": f"the site's page /{n}" for n in range(12)}
    assert billing.seen == []
    assert max(scores(*bad)) < 100 and scores(good) == [100]


@pytest.mark.parametrize("notice", [EXPIRED, reply(200, "Call us", Server="gateway")])
def test_a_plan_that_expires_in_the_middle_of_a_crawl(network, crawl, put, scores, notice):
    def respond(seen):
        if len(site.seen) == 3:
            gateway.mode = notice
        return reply(200, "an article")

    site = network.site(respond)
    put(100, gateway := network.proxy(delay=0.05))
    settings = {"CONCURRENT_REQUESTS": 1, "NHSA_PROXY_RETRY_TIMES": 0, "NHSA_PROXY_REST_SECONDS": 1}

    found = texts(crawl(*(f"{site.url}/{n}" for n in range(5)), **settings))

    assert sorted(map(str, found.values())) == ["None"] * 2 + ["an article"] * 3
    assert scores(gateway) < [100]


def test_the_http_cache_keeps_the_sites_page_and_never_the_notice(network, crawl, put, tmp_path):
    site, cache = network.site(), {"HTTPCACHE_ENABLED": 1, "HTTPCACHE_DIR": tmp_path / "cache"}
    put(100, gateway := network.proxy(EXPIRED))
    assert texts(crawl(f"{site.url}/a", NHSA_PROXY_RETRY_TIMES=0, **cache)) == {"/a": None}
    gateway.mode = "good"
    for _ in range(2):
        assert texts(crawl(f"{site.url}/a", **cache)) == {"/a": "the site's page /a"}
    assert site.hits() == ["/a"]


def test_the_sites_pages_and_redirects_pass_and_are_fetched_once(network, crawl, put, scores):
    """Even where all its pages are alike, and in a vendor's words."""
    pages = {"/robots.txt": reply(200, "User-agent: *")}
    other, site = (network.site(lambda seen: pages.get(seen.target, EXPIRED)) for _ in range(2))
    pages["/a"] = reply(302, Location=f"{other.url}/b")
    put(100, proxy := network.tinyproxy())

    found = texts(crawl(f"{site.url}/a", f"{site.url}/c", f"{site.url}/d"))

    assert ["has expired" in text for text in found.values()] == [True] * 3
    hits = [path for path in site.hits() + other.hits() if path != "/robots.txt"]
    assert sorted(hits) == ["/a", "/b", "/c", "/d"]
    assert scores(proxy) == [100]


@pytest.mark.parametrize(
    "settings", [ADDON, ADDON | {"TWISTED_REACTOR_ENABLED": False}, {}], ids=str
)
def test_a_proxy_that_ends_the_tunnel_itself(network, crawl, put, scores, settings):
    site = network.site(https=True)
    vendor = network.site(lambda _: EXPIRED, https=True, name="vendor.test")
    put(100, impostor := network.proxy(poses_as=vendor.address))
    put(10, good := network.proxy())

    process = crawl(f"{site.url}/a", env={"SSL_CERT_FILE": network.folder / "ca.pem"}, **settings)

    assert texts(process) == {"/a": "the site's page /a"}
    assert scores(impostor, good) == [99, 100]
    assert vendor.hits("/a") == ([] if settings else ["/a"])


def test_a_site_whose_certificate_is_bad_costs_the_proxies_nothing(network, crawl, put, scores):
    site = network.site(https=True)
    put(100, *(proxies := [network.proxy(), network.proxy()]))
    [result] = crawl(f"{site.url}/a", NHSA_TRUST_ERRBACKS=1, **ADDON).results().values()
    assert "certificate verify failed" in result["error"]
    assert scores(*proxies) == [100, 100]
