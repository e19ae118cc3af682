import asyncio
import time
from contextlib import closing

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.proxies import tester
from scrapy_nhsa.proxies.settings import ProxySettings
from scrapy_nhsa.proxies.tester import ProbePage
from tests.support.proxies import reply


@pytest.fixture
def run_round(pool, network):
    def run(target, machines=1, **settings):
        async def together():
            with closing(Background("test")) as redis:
                options = Options(Settings(settings))
                testers = [
                    tester.Tester(pool, redis, ProxySettings(options)) for _ in range(machines)
                ]
                return await asyncio.gather(*(each.run_round(target) for each in testers))

        return network.call(together())

    return run


@pytest.mark.parametrize("https", [False, True])
def test_a_round_scores_every_kind(network, run_round, put, scores, redis, https):
    site = network.site(lambda _: reply(200, "医保局".encode("gbk")), https=https)
    good = [network.proxy(), network.proxy(login="a:p@ss"), network.tinyproxy("tiny:pw")]
    bad = [network.proxy(mode) for mode in ("dead", "hang", "drop", "zipped notice", "gateway")]
    bad.append(network.tinyproxy("tiny:pw"))
    bad[-1].member = bad[-1].address
    put(10, *good, *bad)
    redis.zadd("proxies:universal", {"junk": 1})

    [outcome] = run_round(ProbePage(site.url + "/", "医保局"), NHSA_PROXY_TIMEOUT=4)

    assert scores(*good, *bad) == [100] * 3 + [9] * 6
    assert redis.zscore("proxies:universal", "junk") is None
    assert str(outcome).startswith("10 tested, 3 passed, 7 failed")
    assert [seen.login for seen in site.seen] == [None] * 3


def test_nobody_loses_points_while_the_test_url_is_down(network, run_round, put, scores):
    site = network.site(lambda _: reply(503))
    good, new = [network.proxy() for _ in range(20)], [network.proxy("dead") for _ in range(20)]
    put(100, *good)
    put(1, *new)

    outcomes = run_round(ProbePage(site.url), machines=3)

    assert scores(*good, *new) == [100] * 20 + [1] * 20
    assert sum(outcome.url_down for outcome in outcomes) == 1

    site.respond = lambda _: reply(200)
    good[0].kill()
    run_round(ProbePage(site.url))
    assert scores(*good, *new) == [99] + [100] * 19 + [None] * 20


@pytest.mark.parametrize("answer", [reply(403), reply(503), reply(200, "other words")])
def test_an_answer_that_all_get_costs_new_proxies_nothing(network, run_round, put, scores, answer):
    site, healthy = network.site(lambda _: answer), [network.proxy() for _ in range(3)]
    dead, locked = network.proxy("dead"), network.proxy(reply(407))
    put(2, *healthy, dead, locked)

    for _ in range(3):
        [outcome] = run_round(ProbePage(site.url, "医保"))

    assert scores(*healthy, dead, locked) == [2, 2, 2, None, None]
    assert "the answer that 3 got is taken for the site's" in str(outcome)

    late = healthy[0]
    late.delay = 0.2
    site.respond = lambda seen: reply(200, "医保") if seen.headers["via"] == via else answer
    via = f"1.1 {late.port}"
    run_round(ProbePage(site.url, "医保"))
    assert scores(*healthy) == [100, 1, 1]


def test_several_machines_share_a_round(network, run_round, put, scores):
    proxies = [network.proxy("gateway" if n % 2 else "good") for n in range(150)]
    put(10, *proxies)
    outcomes = run_round(ProbePage(network.site().url), machines=3)
    assert [len(proxy.seen) for proxy in proxies] == [1] * 150
    assert scores(*proxies) == [100, 9] * 75
    assert sum(outcome.passed for outcome in outcomes) == 75


def test_the_cap_holds(network, run_round, put):
    proxies = [network.proxy(delay=0.3) for _ in range(6)]
    put(10, *proxies)
    run_round(ProbePage(network.site().url), NHSA_PROXY_TEST_CONCURRENCY=2)
    times = sorted(proxy.seen[0].at for proxy in proxies)
    assert all(later - earlier >= 0.3 for earlier, later in zip(times, times[2:], strict=False))


def test_tests_count_toward_the_rate_limit(network, run_round, put):
    site = network.site()
    put(10, *(network.proxy() for _ in range(9)))
    started = time.monotonic()
    run_round(ProbePage(site.url), machines=2, NHSA_RATE_LIMIT=4)
    assert len(site.seen) == 9
    assert all(seen.at - started > n / 4 - 0.1 for n, seen in enumerate(site.seen))


def test_what_is_fetched(monkeypatch):
    def target(crawled=None, **settings):
        found = ProbePage.from_settings(ProxySettings(Options(Settings(settings))), crawled)
        return found.url, found.text, 404 in found.statuses

    monkeypatch.delenv("NHSA_BASE_URL")
    site = {"NHSA_BASE_URL": "http://a.test/", "NHSA_PROXY_SITE_PAGE": {"path": "/p", "text": "t"}}
    assert target("http://b.test") == ("http://b.test/robots.txt", "", True)
    assert target("http://b.test", **site) == ("http://a.test/p", "t", False)
    assert target(**site, NHSA_PROXY_TEST_URL="http://c.test") == ("http://c.test", "", False)
    with pytest.raises(SettingError, match="set NHSA_PROXY_TEST_URL"):
        target()
