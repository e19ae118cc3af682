"""The middleware on its own, in real crawls with Scrapy's scheduler."""

import re
from collections import Counter

import pytest

from tests.support import wait_until
from tests.support.proxies import reply

BOTH_HANDLERS = pytest.mark.parametrize("reactor", [True, False], ids=["twisted", "aiohttp"])


def pages(site, count, prefix="page"):
    return [f"{site.url}/{prefix}/{number}" for number in range(count)]


def assert_delivered(results, count):
    assert len(results) == count
    for path, result in results.items():
        assert (result.get("text"), result["retries"]) == (f"the site's page {path}", 0), result


def queued(process):
    return "\n".join(re.findall(r"Queued .*", process.log))


@pytest.mark.parametrize(("enabled", "sources"), [("", ""), (0, "proxies.txt")])
def test_with_no_source_or_turned_off_it_needs_no_redis(network, crawl, enabled, sources):
    site = network.site()
    dead = f"redis://{network.proxy('dead').address}"
    process = crawl(
        *pages(site, 1), NHSA_PROXY_ENABLED=enabled, REDIS_URL=dead, NHSA_PROXY_SOURCES=sources
    )
    assert_delivered(process.results(), 1)
    assert site.direct == ["/page/0"]


@BOTH_HANDLERS
def test_retry_changes_proxy(network, crawl, put, scores, reactor):
    """Over HTTP and through a tunnel: each login goes only to its own proxy."""
    plain, secure = network.site(), network.site(https=True)
    first = network.proxy(reply(403), login="ann:s3cret-a")
    second = network.proxy(login="bob:s3cret:b@#密")
    put(100, first)
    put(10, second)

    process = crawl(f"{plain.url}/a", f"{secure.url}/b", TWISTED_REACTOR_ENABLED=reactor)

    assert_delivered(process.results(), 2)
    assert {seen.login for seen in first.seen} == {"ann:s3cret-a"}
    assert sorted((seen.method, seen.login) for seen in second.seen) == [
        ("CONNECT", "bob:s3cret:b@#密"),
        ("GET", "bob:s3cret:b@#密"),
    ]
    assert [seen.login for seen in plain.seen + secure.seen] == [None, None]
    assert scores(first, second) == [99, 100]
    assert queued(process).count("Queued") == 4
    assert not re.search(f"{first.port}|{second.port}|Authorization", queued(process))


@BOTH_HANDLERS
def test_every_kind_of_bad_proxy_costs_no_retry(network, crawl, put, scores, reactor):
    site = network.site()
    secure = network.site(https=True)
    modes = ["dead", "hang", "drop", "notice", "zipped notice", "gateway", b"not HTTP\r\n\r\n"]
    modes += [reply(302, Location=f"{site.url}/billing"), reply(200, "x" * 99)[:-50]]
    modes += [reply(200, "Your balance", Content_Encoding="gzip")]
    bad = [network.proxy(mode) for mode in modes]
    locked = network.tinyproxy("tiny:other")
    locked.member = f"tiny:s3cret-wrong@{locked.address}"
    good = network.tinyproxy("tiny:s3cret")
    put(100, *bad, locked)
    put(10, good)

    process = crawl(
        *pages(site, 12),
        *pages(secure, 4, "tls"),
        TWISTED_REACTOR_ENABLED=reactor,
        DOWNLOAD_TIMEOUT=3,
        NHSA_PROXY_RETRY_TIMES=20,
        RETRY_TIMES=0,
    )

    assert_delivered(process.results(), 16)
    assert site.direct == site.hits("/billing") == []
    assert all(score < 100 for score in scores(*bad, locked)), scores(*bad, locked)
    assert scores(good) == [100]


def test_a_proxys_own_page_is_not_delivered_even_on_the_last_retry(network, crawl, put):
    site, notice = network.site(), network.proxy("notice")
    put(100, notice)

    results = crawl(
        site.url + "/a", NHSA_PROXY_RETRY_TIMES=2, NHSA_PROXY_REST_SECONDS=0.1
    ).results()

    assert "text" not in results["/a"]
    assert f"the last, {notice.address}, gave a page of its own" in results["/a"]["error"]
    assert (len(notice.seen), site.seen) == (3, [])


def test_pool_runs_dry(network, crawl, put, redis):
    dying = [network.proxy() for _ in range(3)]

    def respond(seen):
        if len(site.seen) >= 5:
            for proxy in dying:
                proxy.mode = "drop"
        return reply(200, f"the site's page {seen.target}")

    site = network.site(respond)
    put(100, *dying)
    process = crawl(*pages(site, 40), RETRY_TIMES=0, NHSA_PROXY_RETRY_TIMES=3)
    process.wait_for_log("No usable proxy")
    for proxy in dying:
        proxy.kill()
    wait_until(lambda: max(dict(redis.zscan_iter("proxies:universal")).values()) <= 98)
    assert len(site.seen) < 40

    put(10, fresh := network.proxy())

    assert_delivered(process.results(), 40)
    assert fresh.seen and not site.direct


def test_an_empty_pool_fails_clearly_and_never_goes_direct(network, crawl):
    site = network.site()
    results = crawl(*pages(site, 40), NHSA_PROXY_WAIT_SECONDS=0.5).results()
    assert len(results) == 40
    assert all("proxies:universal is empty" in result["error"] for result in results.values())
    assert site.seen == []


def test_a_dead_pool_goes_direct_only_if_told_to(network, crawl, put):
    site = network.site()
    put(100, network.proxy("dead"))
    process = crawl(*pages(site, 2), NHSA_PROXY_WAIT_SECONDS=0.5, NHSA_PROXY_DIRECT_FALLBACK=1)
    assert_delivered(process.results(), 2)
    assert process.log.count("Going direct") == 1
    assert len(site.direct) == 2


def test_a_crawl_that_waits_for_a_proxy_obeys_sigterm(network, crawl):
    process = crawl(*pages(network.site(), 2), NHSA_PROXY_WAIT_SECONDS=3600)
    process.wait_for_log("No usable proxy")
    process.signal()
    assert process.results() == {}
    assert queued(process).count("Queued") == 4


def test_the_sites_fault(network, crawl, put, scores):
    def respond(seen):
        if seen.target.startswith("/gone"):
            return reply(404)
        return reply(503 if seen.target.startswith("/down") else 200, "page")

    site, proxies = network.site(respond), [network.proxy() for _ in range(6)]
    put(100, *proxies)

    results = crawl(*pages(site, 30, "gone"), *pages(site, 20, "down"), *pages(site, 9)).results()

    assert Counter(result.get("status") for result in results.values()) == {
        404: 30,
        503: 20,
        None: 9,
    }
    assert set(Counter(site.hits("/gone")).values()) == {1}
    # The first try, a second opinion, and the page's own two retries.
    assert set(Counter(site.hits("/down")).values()) == {4}
    assert scores(*proxies) == [100] * 6


@pytest.mark.parametrize(("status", "https"), [(403, False), (429, True)])
def test_a_refusal_that_every_proxy_gets_is_the_sites(network, crawl, put, scores, status, https):
    def respond(seen):
        is_open = seen.target.startswith("/open")
        return reply(200, f"the site's page {seen.target}") if is_open else reply(status)

    site, proxies = network.site(respond, https=https), [network.proxy() for _ in range(3)]
    put(10, *proxies)

    process = crawl(*pages(site, 40, "closed"), *pages(site, 30, "open"), ROBOTSTXT_OBEY=True)

    results = process.results()
    assert Counter(result.get("status") for result in results.values()) == {status: 40, None: 30}
    assert_delivered({path: each for path, each in results.items() if "open" in path}, 30)
    assert max(Counter(site.hits("/closed")).values()) <= 5  # With Scrapy's two retries of a 429.
    assert min(scores(*proxies)) >= 10
    assert "No usable proxy" not in process.log and "proxy/failures" not in process.log


def test_proxies_that_the_site_has_banned_lose_no_page(network, crawl, put, scores):
    banned, good = [network.proxy() for _ in range(4)], network.proxy()

    def respond(seen):
        if seen.headers["via"] != f"1.1 {good.port}":
            return reply(403)
        return reply(200, f"the site's page {seen.target}")

    put(100, *banned)
    put(10, good)
    assert_delivered(crawl(*pages(network.site(respond), 20)).results(), 20)
    assert max(scores(*banned)) < 100 and scores(good) == [100]


def test_the_pool_is_intact_after_the_site_has_failed_everyone(network, crawl, put, scores):
    site = network.site(lambda _: reply(503 if len(site.seen) < 100 else 200))
    put(100, *(proxies := [network.proxy() for _ in range(6)]))
    results = crawl(*pages(site, 80), RETRY_TIMES=100).results()
    assert ["text" in result for result in results.values()] == [True] * 80
    assert scores(*proxies) == [100] * 6


@BOTH_HANDLERS
def test_a_site_that_is_down_costs_the_proxies_nothing(network, crawl, put, scores, reactor):
    down = network.proxy("dead").address
    proxies = [network.tinyproxy("tiny:s3cret"), network.proxy(login="ann:s3cret")]
    put(100, *proxies)
    process = crawl(f"http://{down}/a", f"https://{down}/b", TWISTED_REACTOR_ENABLED=reactor)
    assert [result["retries"] for result in process.results().values()] == [2, 2]
    assert scores(*proxies) == [100, 100]


def test_own_proxies_sessions_redirects_and_copied_meta(network, crawl, put):
    def respond(seen):
        return reply(302, Location="/moved") if seen.target == "/old" else reply(200)

    site, own = network.site(respond), network.proxy()
    put(100, *(network.proxy(login=f"u{n}:s3cret") for n in range(8)))
    kept = [{"url": url, "meta": {"proxy_session": "one"}} for url in pages(site, 10, "kept")]

    first = crawl(
        {"url": f"{site.url}/own", "meta": {"proxy": f"http://{own.address}"}},
        {"url": f"{site.url}/none", "meta": {"proxy": None}},
        {"url": f"{site.url}/parent", "meta": {"then": f"{site.url}/child"}},
        f"{site.url}/old",
        *kept,
        *pages(site, 40),
    )
    results = first.results()
    other_worker = crawl(kept[0]).results()

    def used(prefix):
        return {result["proxy"] for path, result in results.items() if path.startswith(prefix)}

    assert [(seen.target, seen.login) for seen in own.seen] == [(f"{site.url}/own", None)]
    assert site.direct == ["/none"]
    assert used("/kept") == {other_worker["/kept/0"]["proxy"]}
    assert len(used("/page")) > 2
    follow_ups = re.findall(r"Queued \S+/(?:child|moved) .*", first.log)
    assert len(follow_ups) == 2
    assert not re.search("(?i)proxy", "".join(follow_ups))


def test_a_session_moves_on_together_when_its_proxy_dies(network, crawl, put, pool):
    site, dead = network.site(), network.proxy("dead")
    put(100, dead)
    pool.pin("pages:one", pool.pick())
    put(100, *(network.proxy() for _ in range(4)))
    kept = [{"url": url, "meta": {"proxy_session": "one"}} for url in pages(site, 10)]
    results = crawl(*kept).results()
    assert_delivered(results, 10)
    assert len({result["proxy"] for result in results.values()}) == 1


@pytest.mark.parametrize("setting", ["ROTATING_PROXY_LIST", "ROTATING_PROXY_LIST_PATH"])
def test_a_crawl_fills_and_tests_the_pool_by_itself(network, crawl, scores, setting):
    site = network.site()
    good, dead = network.proxy(login="ann:s3cret"), network.proxy("dead")
    # The spider's middleware does not know this notice: only the tester can tell.
    impostor = network.proxy(reply(200, "Welcome to the hotel's network"))
    listed = f"http://{good.member},{dead.member},{impostor.member}"
    path = network.write_list([good, dead, impostor])

    process = crawl(
        *pages(site, 20),
        **{setting: path if "PATH" in setting else listed},
        NHSA_PROXY_SOURCES="missing.txt",
        NHSA_PROXY_TEST_TEXT="the site's page",
    )

    assert_delivered(process.results(), 20)
    assert scores(good, dead, impostor) == [100, 9, 9]
    assert [seen.target for seen in impostor.seen] == [f"{site.url}/"]
    assert "missing.txt failed: it cannot be read" in process.log


def test_a_source_alone_turns_the_pool_on_and_keeps_an_impostor_out(network, crawl, scores):
    site, good, expired = network.site(), network.proxy(), network.proxy(reply(200, "Welcome"))
    path = network.write_list([good, expired])

    process = crawl(*pages(site, 3), NHSA_PROXY_ENABLED="", NHSA_PROXY_SOURCES=path)

    assert_delivered(process.results(), 3)
    assert (site.direct, scores(good, expired)) == ([], [100, 9])
    assert not re.findall(r"scrapy_nhsa.* WARNING: .*", process.log)


def test_a_request_that_cannot_use_the_pool_does_not_go_direct(network, crawl, put):
    site = network.site()
    put(100, network.proxy())
    browser = {"url": f"{site.url}/a", "meta": {"playwright": True}}
    results = crawl(browser, f"ftp://{site.address}/b").results()
    assert ["cannot use the proxy pool" in each["error"] for each in results.values()] == [True] * 2
    assert site.seen == []


def test_a_crawl_goes_on_while_redis_is_away(network, crawl, put, redis_server):
    site, proxy = network.site(), network.proxy("hang")
    put(100, proxy)
    process = crawl(*pages(site, 5), DOWNLOAD_TIMEOUT=2, NHSA_PROXY_RETRY_TIMES=100)
    wait_until(lambda: proxy.seen)
    redis_server.kill()
    process.wait_for_log("Going on with the proxies known so far")
    proxy.mode = "good"
    assert_delivered(process.results(), 5)


def test_a_bad_setting_stops_the_crawl_by_name(network, crawl):
    site = network.site()
    process = crawl(*pages(site, 1), NHSA_PROXY_TEST_URL="example")
    assert process.wait() != 0
    assert "NHSA_PROXY_TEST_URL must be an http" in process.log
    assert site.seen == []


def test_the_rate_limit_holds_over_all_proxies(network, crawl, put):
    site = network.site()
    put(100, *(network.proxy() for _ in range(5)))
    assert_delivered(crawl(*pages(site, 16), NHSA_RATE_LIMIT=4).results(), 16)
    assert site.seen[-1].at - site.seen[0].at > 2.5  # 3.75, less any delay of the first.


def test_a_page_that_hangs_is_not_tried_through_every_proxy(network, crawl, put):
    site = network.site(lambda _: None)
    put(100, *(proxies := [network.proxy() for _ in range(8)]))
    results = crawl(site.url + "/a", DOWNLOAD_TIMEOUT=1, NHSA_PROXY_RETRY_TIMES=1).results()
    assert "DownloadTimeoutError" in results["/a"]["error"]
    assert sum(len(proxy.seen) for proxy in proxies) <= 2


@pytest.mark.parametrize("fault", ["hang", "drop"])
def test_a_page_that_breaks_for_every_proxy_costs_them_no_point(network, crawl, put, scores, fault):
    def respond(seen):
        if seen.target != "/broken":
            return reply(200, f"the site's page {seen.target}")
        if fault == "drop":
            raise ConnectionResetError
        return None

    site = network.site(respond)
    put(100, *(proxies := [network.proxy() for _ in range(2)]))
    results = crawl(
        *pages(site, 30),
        {"url": f"{site.url}/broken", "priority": -1, "meta": {"download_timeout": 1}},
        CONCURRENT_REQUESTS=1,
        NHSA_PROXY_RETRY_TIMES=2,
        NHSA_PROXY_REST_SECONDS=0.1,
    ).results()
    assert "no proxy delivered the page" in results.pop("/broken")["error"]
    assert_delivered(results, 30)
    assert all(any("/broken" in seen.target for seen in proxy.seen) for proxy in proxies)
    assert scores(*proxies) == [100, 100]
