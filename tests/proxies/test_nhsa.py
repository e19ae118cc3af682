"""The NHSA project's crawl through proxies."""

import json
import time

import pytest

from tests.support import needs_shared, wait_until
from tests.support.proxies import NOTICE, MockProxy, reply
from tests.support.sites import serve_demo

SCRIPT_ONLY = "<html><script>document.cookie = 'made=up'</script></html>"


@pytest.fixture
def project(nhsa_project):
    nhsa_project.env["NHSA_PROXY_ENABLED"] = "1"
    return nhsa_project


def assert_whole(project, site):
    documents, expected = project.documents(), site.expected()
    assert documents.keys() == {row["id"] for row in expected}
    assert [
        row["id"] for row in expected if row["phrase"] not in documents[row["id"]]["content"]
    ] == []
    files = [file for row in documents.values() for file in row["attachments"] + row["images"]]
    assert files
    assert not [f for f in files if b"Made-up vendor" in (project.data / f["path"]).read_bytes()]


def everything_in(redis):
    readers = {"hash": redis.hgetall, "list": lambda key: redis.lrange(key, 0, -1)}
    keys = redis.keys("spider:*")
    return str([readers[kind](key) for key in keys if (kind := redis.type(key)) in readers])


def test_check_goes_through_the_listed_proxies(nhsa_project, demo_site, network, scrapy):
    front, proxy = network.site(behind=demo_site.url), network.proxy()
    env = {"NHSA_BASE_URL": front.url, "NHSA_PROXY_SOURCES": network.write_list([proxy])}
    check = scrapy("nhsa", "check", cwd=nhsa_project.path, **nhsa_project.env | env).succeed()
    assert "No check failed" in check.stdout
    assert front.seen and not front.direct


@needs_shared
def test_the_replay_site_is_crawled_whole_with_40_of_50_proxies_bad(project, replay_site, network):
    front, (good, bad) = network.site(behind=replay_site.url), network.mostly_bad()
    crawl = project.crawl(front, NHSA_PROXY_SOURCES=network.write_list(bad + good)).succeed(900)
    assert_whole(project, replay_site)
    assert front.direct == []
    assert sum(len(proxy.seen) > 10 for proxy in good) >= 5
    assert "s3cret" not in crawl.log


def test_the_crawl_weeds_out_bad_proxies_with_no_tester(project, demo_site, network, put, redis):
    front, (good, bad) = network.site(behind=demo_site.url), network.mostly_bad(slow=1)
    bad += [network.proxy(reply(302, Location="http://localhost/pay")), network.proxy(reply(403))]
    put(10, *good, *bad)
    crawl = project.crawl(front, NHSA_PROXY_TIMEOUT=2).succeed()
    assert_whole(project, demo_site)
    assert front.direct == []
    assert "s3cret" not in crawl.log + everything_in(redis)


@pytest.mark.parametrize(
    "notice",
    ["zipped notice", reply(200, NOTICE[12:], Content_Type="text/plain")],
    ids=["html", "text"],
)
def test_200_from_the_proxy_itself(project, demo_site, network, put, scores, notice):
    """A proven proxy answers every request for a file with its notice; then every request."""

    class Turncoat(MockProxy):
        async def answer(self, seen, *stream):
            late = len(self.seen) > 60 or "/download/" in seen.target or "/picture/" in seen.target
            self.mode = notice if late else "good"
            return await super().answer(seen, *stream)

    turncoat, honest = Turncoat(network), network.proxy()
    put(100, turncoat)
    put(10, honest)
    project.crawl(demo_site, NHSA_PROXY_REST_SECONDS=0.1).succeed()
    turncoat.close()
    assert_whole(project, demo_site)
    assert scores(honest) == [100]


def test_with_only_notices_nothing_is_stored_and_the_run_can_resume(
    project, small_site, network, put, redis
):
    put(100, vendor := network.proxy("notice", login="ann:s3cret"))
    crawl = project.crawl(small_site, NHSA_PROXY_WAIT_SECONDS=1)
    assert crawl.wait() != 0
    assert (project.documents(), small_site.requests) == ({}, [])
    [error] = map(json.loads, redis.lrange("spider:nhsa:errors", 0, -1))
    assert error["type"] == "no_proxy" and "has no proxy that works" in error["message"]
    assert "s3cret" not in crawl.log + everything_in(redis) and "Traceback" not in crawl.log

    vendor.mode = "good"
    project.crawl(small_site).succeed()
    assert len(project.documents()) == 9


@pytest.mark.parametrize("answer", [(412, SCRIPT_ONLY), (403, "Forbidden")], ids=["412", "403"])
def test_a_refusal_by_the_site_stops_the_run_and_blames_no_proxy(
    project, demo_site, network, put, scores, redis, answer
):
    put(100, *(proxies := [network.proxy() for _ in range(10)]))
    demo_site.answer("/art/", *answer)
    assert project.crawl(demo_site).wait() != 0
    assert "refused" in redis.hget("spider:nhsa:state", "last_error")
    assert max(count for path, count in demo_site.hits().items() if "/art/" in path) <= 3
    assert (scores(*proxies), project.documents()) == ([100] * 10, {})


def test_workers_wait_for_a_proxy_and_hand_back_on_stop(project, demo_site, network, put, redis):
    put(100, first := network.proxy(login="ann:s3cret"))
    demo_site.before = lambda target: "/art/" in target and setattr(first, "mode", "drop")
    stopped = project.crawl(demo_site)
    stopped.wait_for_log("No usable proxy")
    assert "s3cret" not in everything_in(redis)
    stopped.signal()
    stopped.wait(60)

    first.kill()
    again = project.crawl(demo_site)
    again.wait_for_log("No usable proxy")
    put(10, network.proxy())
    again.succeed()
    assert_whole(project, demo_site)


def test_one_pace_for_the_site(project, network):
    """Four workers and five proxies; tests, retries and files are all within the one limit."""
    with serve_demo({104: 7}) as site:
        front = network.site(behind=site.url)
        site.answer("/art/", 503, times=1)
        listed = network.write_list([network.proxy() for _ in range(5)])

        def proxies_seen():
            return {seen.headers["via"] for seen in list(front.seen)}

        def hold_files(target):  # The tester draws its turns by chance, and may need more time.
            if "/module/download" in target:
                wait_until(lambda: len(proxies_seen()) == 5, "a test of each proxy")

        site.before = hold_files
        started = time.monotonic()
        workers = [
            project.crawl(front, "-acolumns=104", NHSA_RATE_LIMIT=1, NHSA_PROXY_SOURCES=listed)
            for _ in range(4)
        ]
        for worker in workers:
            worker.succeed()
        assert_whole(project, site)

    times = [seen.at for seen in front.seen]
    assert front.direct == [] and front.hits("/module/download") and len(times) > 15
    assert len(proxies_seen()) == 5
    # A busy machine may deliver one request late, but never a run of them early.
    assert all(at - started >= n - 0.1 for n, at in enumerate(times))
    assert all(later - earlier > 7 for earlier, later in zip(times, times[10:], strict=False))
