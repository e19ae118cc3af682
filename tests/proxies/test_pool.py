from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from redis import Redis

from scrapy_nhsa.core.errors import FormatError
from scrapy_nhsa.proxies import PoolEmptyError, Proxy, ProxyPool
from scrapy_nhsa.proxies.rounds import Round
from scrapy_nhsa.redis.connection import Connection
from tests.support import wait_until
from tests.support.servers import RedisServer

KEY = "proxies:universal"


def made_up(count):
    return [Proxy("192.0.2.1", port) for port in range(1, count + 1)]


def test_scores(pool, redis):
    one, two = made_up(2)
    assert pool.add([one, two, one]) == (2, 0, 0)
    pool.mark_good(one)
    assert pool.add([one]) == (0, 0, 0)
    for _ in range(9):
        pool.mark_bad(two)
    assert redis.zrange(KEY, 0, -1, withscores=True) == [("192.0.2.1:2", 1), ("192.0.2.1:1", 100)]

    pool.mark_bad(two)
    pool.mark_good(two)
    pool.mark_bad(two)

    assert (pool.exists(one), pool.exists(two), pool.count()) == (True, False, 1)
    assert redis.hkeys("{proxies:universal}:facts") == [one.member]


def test_pick(pool, redis):
    with pytest.raises(PoolEmptyError):
        pool.pick()
    proxies = made_up(300)
    redis.zadd(KEY, {proxy.member: 50 if proxy.port <= 100 else 10 for proxy in proxies})
    assert {entry.proxy for entry in pool.sample(1000)} == set(proxies[:100])

    pool.mark((proxy, True) for proxy in proxies[-3:])
    picks = Counter(pool.pick() for _ in range(300))
    assert picks.keys() == set(proxies[-3:]) and min(picks.values()) > 40
    assert len({entry.proxy for entry in pool.sample(2, spares=120)}) == 242


def test_the_limit_holds_over_batches(pool):
    small = ProxyPool(pool.connection, limit=700)
    assert small.add(made_up(1200)) == (700, 500, 0)
    assert len(small.entries()) == 700


def test_an_existing_pool_opens_as_it_is(pool, redis):
    redis.zadd(KEY, {"ann:p@ss/@192.0.2.1:80": 7, "socks5://192.0.2.2:1": 100, "junk": 100})
    proxy = pool.pick()
    assert (proxy.password, str(proxy)) == ("p@ss/", "ann:***@192.0.2.1:80")
    pool.mark_bad(proxy)
    assert redis.zscore(KEY, "ann:p@ss/@192.0.2.1:80") == 6
    assert pool.remove_named("ann:***@192.0.2.1:80") == 1


def test_a_newer_format_or_another_type_is_refused_unchanged(pool, redis):
    redis.set(KEY, "text")
    with pytest.raises(FormatError, match="proxies:universal is not a sorted set"):
        pool.add(made_up(1))
    assert redis.keys() == [KEY]
    redis.delete(KEY)
    redis.hset("{proxies:universal}:state", "format", 2)
    with pytest.raises(FormatError, match="format 2"):
        pool.add(made_up(1))
    assert not redis.exists(KEY)


@pytest.mark.slow
def test_all_its_keys_share_a_cluster_slot(tmp_path):
    with RedisServer(tmp_path, "cluster-enabled yes") as node:
        node.client.execute_command("CLUSTER ADDSLOTS", *range(16384))
        wait_until(lambda: node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        with Connection(Redis("127.0.0.1", node.port), node.url) as connection:
            pool, [proxy] = ProxyPool(connection), made_up(1)
            pool.add([proxy])
            assert pool.pin("session", proxy) == proxy


def test_a_source_is_fetched_by_one_getter_at_a_time(pool):
    assert [pool.take_turn(name, 3600) for name in "aab"] == [True, False, True]
    assert pool.take_turn("a", 0)


def test_a_dead_tester_does_not_hold_the_round_and_its_late_word_is_ignored(pool):
    [proxy] = made_up(1)
    pool.add([proxy])
    dead = Round(pool, interval=0, https=False, lease=0)
    assert dead.exchange(claim=[proxy.member])

    assert Round(pool, interval=0, https=False).exchange(claim=[proxy.member])
    dead.leave(failed=[proxy.member])

    assert dead.replaced and pool.score(proxy) == 10


def test_a_round_is_not_repeated_before_its_interval(pool):
    old, new = made_up(2)
    pool.add([old])
    first = Round(pool, interval=3600, https=False)
    first.exchange(claim=[old.member])
    first.leave(failed=[old.member])
    pool.add([new])
    second = Round(pool, interval=3600, https=False)
    assert second.exchange(claim=[old.member, new.member]) == [new.member.encode()]


def test_more_staged_failures_than_one_call_applies(pool):
    good, *bad = proxies = made_up(2500)
    pool.add(proxies)
    pool.mark_good(good)
    round_ = Round(pool, interval=0, https=False)
    round_.exchange(failed=[proxy.member for proxy in bad])
    round_.leave(passed=[good.member])
    assert Counter(entry.score for entry in pool.entries()) == {100: 1, 9: 2499}


@settings(max_examples=40)
@given(
    start=st.lists(st.sampled_from([1, 2, 10, 99, 100]), min_size=8, max_size=8),
    rounds=st.lists(
        st.lists(st.sampled_from(["fail", "pass", "removed"]), min_size=8, max_size=8),
        min_size=1,
        max_size=3,
    ),
    orders=st.lists(st.permutations(range(8)), min_size=2, max_size=4),
)
def test_score_rules_hold_under_concurrent_testers(pool, redis, start, rounds, orders):
    """Threads race for the same proxies; some proxies are removed while their test runs."""
    redis.flushall()
    members = [proxy.member for proxy in made_up(8)]
    redis.zadd(KEY, model := dict(zip(members, start, strict=True)))

    def tester(order, fates, joined):
        round_, mine = Round(pool, interval=0, https=False), []
        joined.wait()
        for member in (members[index] for index in order):
            if round_.exchange(claim=[member]):
                mine.append(member)
                if fates[member] == "removed":
                    pool.remove_named(member)
                round_.exchange(**{"failed" if fates[member] == "fail" else "passed": [member]})
        round_.leave()
        return mine

    for results in rounds:
        fates, joined = dict(zip(members, results, strict=True)), Barrier(len(orders))
        with ThreadPoolExecutor(len(orders)) as threads:
            shares = [threads.submit(tester, order, fates, joined) for order in orders]

        assert sorted(member for share in shares for member in share.result()) == sorted(model)
        url_down = 100 in model.values() and all(fates[member] == "fail" for member in model)
        for member, score in model.items():
            model[member] = {"pass": 100, "removed": 0, "fail": score - (not url_down)}[
                fates[member]
            ]
        model = {member: score for member, score in model.items() if score}
        assert dict(redis.zscan_iter(KEY)) == model


def test_concurrent_failures_each_count_once(pool):
    [proxy] = made_up(1)
    pool.add([proxy])
    pool.mark_good(proxy)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(pool.mark_bad, [proxy] * 99))
    assert pool.score(proxy) == 1


def logins(*passwords):
    return [Proxy("192.0.2.1", 1, "ann", password) for password in passwords]


def test_a_removed_proxy_stays_out_under_a_new_password_and_comes_back_with_it(pool):
    pool.add(logins("old"), "list")
    pool.remove_named("ann:***@192.0.2.1:1", keep_out=True)

    assert pool.add([*logins("new"), Proxy("192.0.2.1", 1, "bob", "x")], restore=False) == (1, 0, 1)

    (row,) = pool.listing(removed=True)
    assert row["source"] == "list"
    pool.restore(row["id"])
    assert [*map(pool.exists, logins("old", "new"))] == [False, True]


@pytest.mark.parametrize(
    ("before", "after", "counts"), [("ab", "c", (1, 0, 0)), ("a", "ac", (1, 0, 1))]
)
def test_sessions_that_differ_by_password_are_kept_out_singly(pool, before, after, counts):
    pool.add(logins(*before))
    pool.remove_named("ann:a@192.0.2.1:1", keep_out=True)

    assert pool.add(logins(*after), restore=False) == counts
    assert pool.add(logins("a"), restore=False) == (0, 0, 1)
    rows = pool.listing() + pool.listing(removed=True)
    assert all(row["proxy"].endswith(f"~{row['id']}") for row in rows)
