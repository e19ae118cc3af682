from functools import partial

import pytest

from scrapy_nhsa.proxies import Proxy
from tests.support import wait_until


@pytest.fixture
def proxies(scrapy, redis_server):
    return partial(scrapy, "nhsa", "proxies", REDIS_URL=redis_server.url)


def test_add_test_list_remove(proxies, network, tmp_path):
    good, dead = network.proxy(login="ann:s3cret"), network.proxy("dead")
    lines = ["# 代理", good.member, "socks5://bob:s3cret@127.0.0.1:1", dead.member]
    (tmp_path / "list.txt").write_text("\r\n".join(lines), "utf-16")

    added = proxies("add", "list.txt").succeed()
    assert "list.txt: 2 added, 0 known, 1 unreadable" in added.stdout
    assert "list.txt, line 3: socks5 proxies are not supported" in added.log

    tested = proxies("test", NHSA_PROXY_TEST_URL=network.site().url).succeed()
    assert "2 tested, 1 passed, 1 failed (1 unreachable)" in tested.stdout

    listed = proxies("list", "--json")
    masked = f"ann:***@{good.address}"
    assert [(row["proxy"], row["score"]) for row in listed.json()] == [
        (masked, 100),
        (dead.member, 9),
    ]

    proxies("remove", masked).succeed()
    table = proxies("list").succeed()
    assert table.stdout == f"    9  {dead.member}\n  out  {masked}\n1 proxies, 0 good\n"
    assert "s3cret" not in "".join(run.stdout + run.log for run in (added, tested, listed))


def test_a_removed_proxy_stays_out_until_it_is_added_by_name(proxies, pool, redis, tmp_path):
    (tmp_path / "list.txt").write_text("192.0.2.1:1\n192.0.2.1:2\n")
    redis.zadd(pool.key, {"http://192.0.2.1:1": 100})  # As another program spells it.
    assert pool.remove_named(pool.listing()[0]["id"], keep_out=True) == 1

    again = proxies("add", NHSA_PROXY_SOURCES="list.txt").succeed()
    assert "1 added, 0 known, 0 unreadable, 1 kept out" in again.stdout
    assert [row["proxy"] for row in pool.listing(removed=True)] == ["192.0.2.1:1"]

    proxies("add", "list.txt").succeed()
    assert (pool.count(), pool.listing(removed=True)) == (2, [])


def test_a_failed_source_fails_the_command_but_not_the_others(proxies, tmp_path, pool):
    (tmp_path / "list.txt").write_text("192.0.2.1:1\n192.0.2.1:2\n")
    process = proxies("add", "missing.txt", "list.txt", NHSA_PROXY_MAX=1)
    assert process.wait() == 1
    assert "missing.txt failed: it cannot be read (No such file" in process.log
    assert "1 left out; NHSA_PROXY_MAX is reached" in process.log
    assert pool.count() == 1


def test_run_keeps_the_pool_fresh_through_an_outage(proxies, network, scores, redis_server):
    first, second = network.proxy(), network.proxy(login="ann:s3cret")
    process = proxies(
        "run",
        NHSA_PROXY_SOURCES=network.write_list([first]),
        NHSA_PROXY_TEST_URL=network.site().url,
        NHSA_PROXY_SOURCE_INTERVAL=0.2,
        NHSA_PROXY_TEST_INTERVAL=0.2,
    )
    wait_until(lambda: scores(first) == [100])
    redis_server.stop()
    process.wait_for_log("Proxy tests wait")
    network.write_list([second])
    first.kill()
    redis_server.start()
    wait_until(lambda: scores(second) == [100] and scores(first)[0] < 99)
    process.signal()
    assert "s3cret" not in process.succeed().log and "Traceback" not in process.log


def test_remove_takes_one_of_several_that_differ_only_in_password(proxies, pool):
    pool.add(Proxy("192.0.2.1", 1, "ann", password) for password in ("one", "two"))
    refused = proxies("remove", "ann:***@192.0.2.1:1")
    assert refused.wait() == 1 and "give the id of one" in refused.log
    name = proxies("list").succeed().stdout.split()[1]
    proxies("remove", name).succeed()
    assert pool.count() == 1
