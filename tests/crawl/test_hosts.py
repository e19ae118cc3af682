"""The queue of each host, on the scripts themselves."""

import asyncio
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.leases import ratelimit
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import FORMAT, Keys, rate_limit_key
from scrapy_nhsa.leases.ops import Ack, Fail, LeaseRequest, Leave, Problem, Push, Release

KEYS = Keys("spider:hosts")


def pushes(host, count, priority=0):
    return [Push(f"http://{host}/{number}", priority=priority) for number in range(count)]


def lease(client, count, default_room=1000, **fields):
    return client.exchange(want=LeaseRequest(count, 0, default_room, **fields)).leases


def urls(leases):
    return [entry.member.decode() for entry in leases]


def hosts(leases):
    return Counter(urlsplit(url).netloc for url in urls(leases))


@pytest.fixture
def join(connection, redis):
    def join(**options):
        client = QueueClient(connection, KEYS, 3600, **options)
        client.joined = client.join()
        return client

    return join


def test_one_host_waits_in_url_queue_even_after_a_redirect_to_it(join, redis):
    client = join()
    client.exchange(pushes("site", 1))
    lease(client, 1)
    client.exchange(pushes("www.site", 3))

    assert redis.zrange(KEYS["url_queue"], 0, -1) == [x.member for x in pushes("www.site", 3)]
    assert not redis.exists(KEYS["host_queues"], KEYS["hosts"])


def test_one_call_reaches_the_hosts_behind_those_without_room(join):
    client = join()
    client.exchange(pushes("home", 1500) + pushes("slow", 1500) + pushes("a", 3) + pushes("b", 3))

    assert hosts(lease(client, 16, room={"home": 0, "slow": 0})) == {"a": 3, "b": 3}
    assert client.exchange().snapshot.waiting == 3000


def test_the_least_loaded_host_goes_first_but_not_before_a_higher_priority(join):
    client = join()
    client.exchange(pushes("home", 9) + pushes("a", 9) + pushes("b", 9) + pushes("urgent", 2, 1))
    load = {"home": 2, "a": 9, "urgent": 50}

    leases = lease(client, 6, room=dict.fromkeys(load, 9), load=load)

    assert urls(leases)[:2] == ["http://urgent/0", "http://urgent/1"]
    assert hosts(leases[2:]) == {"b": 3, "home": 1}


def test_priorities_hold_among_hosts_and_arrival_within_each(join, redis):
    requests = st.tuples(st.sampled_from(["a", "a:81", "a.b", "b"]), st.integers(-3, 3))

    @settings(max_examples=30)
    @given(st.lists(requests, max_size=25), st.integers(1, 7), st.booleans(), st.text(max_size=5))
    def check(batch, step, lifo, text):
        redis.flushall()
        client = join(lifo=lifo)
        sent = [Push(f"http://{h}/{n}", f"{{{text}}}", p) for n, (h, p) in enumerate(batch)]
        client.exchange(sent)
        client.exchange([Release(entry.id) for entry in lease(client, step)])
        by_member, got = {push.member.encode(): push for push in sent}, []
        while leases := lease(client, step):
            got += [by_member[entry.member] for entry in leases]
            assert {entry.payload.decode() for entry in leases} == {f"{{{text}}}"}

        expected = sorted(sent[::-1] if lifo else sent, key=lambda push: -push.priority)
        assert [push.priority for push in got] == [push.priority for push in expected]
        host_of = lambda push: urlsplit(push.member).netloc  # noqa: E731
        assert sorted(got, key=host_of) == sorted(expected, key=host_of)

    check()


def test_what_is_added_by_hand_keeps_its_order_and_is_found_behind_a_slow_host(join, redis):
    client = join()
    client.exchange(pushes("slow", 1500, priority=2**20))
    scores = [-1e5, -0.5, 0, 0, 0.25, 1.7e12, math.inf]
    added = {f"http://other/{number} 页": score for number, score in enumerate(scores)}
    redis.zadd(KEYS["url_queue"], added | {"not a URL": 1})

    while client.exchange().tidying:
        pass
    leases = lease(client, 20, room={"slow": 0})

    assert [url for url in urls(leases) if url in added] == list(added)
    assert len(leases) == len(added) + 1 and not any(entry.payload for entry in leases)
    assert redis.zcard(KEYS["url_queue"]) == 1500


def test_workers_share_the_rate_at_which_a_host_is_leased(join):
    now, leased = 1_800_000_000_000, Counter()
    clients = [join(rate=2, clock=lambda: now) for _ in range(2)]
    clients[0].exchange(pushes("home", 50) + pushes("other", 50))

    for step in range(143):  # Ten seconds, in steps that miss the turns.
        leased += hosts(lease(clients[step % 2], 10))
        now += 70
    assert leased == {"home": 20, "other": 20}

    assert hosts(lease(clients[0], 10, unused_turns=["other"]))["other"] >= 9


def with_two_limiters(connection, check):
    """Await `check` with two workers' limiters. The first has tried to book a, b and c."""

    async def run():
        limiters = mine, other = [ratelimit.HostRateLimiter(connection, 0.001) for _ in range(2)]
        mine.upcoming = lambda: "abc"
        await other.wait("c")
        await mine.wait("first")
        await asyncio.wait_for(check(mine, other), 60)
        for limiter in limiters:
            limiter.close()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, run()).result()


def test_a_quiet_hosts_turn_is_booked_ahead_for_one_request(connection, redis, monkeypatch):
    monkeypatch.setattr(ratelimit, "_AHEAD_MS", 400_000)

    async def check(mine, other):
        assert [mine.wait(host).done() for host in "aac"] == [True, False, False]
        booked_by_another = other.wait("b")
        await other.wait("d")
        assert not booked_by_another.done() and mine.wait("b").done()
        assert redis.pttl(rate_limit_key("a")) > 1_300_000  # As if it were used at its last moment.

    with_two_limiters(connection, check)


def test_a_booking_that_has_run_out_costs_no_turn_but_yields_to_a_back_off(connection, monkeypatch):
    monkeypatch.setattr(ratelimit, "_AHEAD_MS", 1e-6)

    async def check(mine, other):
        await other.back_off("b", 100)
        late, held = mine.wait("a"), mine.wait("b")
        assert not late.done()
        await late
        assert not held.done()

    with_two_limiters(connection, check)


def test_no_turn_is_booked_while_another_worker_may_yet_be_told_to_back_off(
    connection, redis, monkeypatch
):
    monkeypatch.setattr(ratelimit, "_AHEAD_MS", 400_000)

    def make_quiet(*hosts):
        for key in map(rate_limit_key, hosts):
            redis.set(key, "1 " + redis.get(key).partition(" ")[2], keepttl=True)

    async def check(mine, other):
        other.download_seconds = 5000
        await asyncio.gather(mine.wait("own"), other.wait("theirs"), other.wait("both"))
        make_quiet("both")
        await mine.wait("both")
        make_quiet("own", "theirs", "both")
        hosts = ["own", "theirs", "both"]
        mine.upcoming = lambda: hosts
        await mine.wait("next")

        for host in hosts[1:]:
            assert redis.pttl(rate_limit_key(host)) > 5_000_000
            await other.back_off(host, 100)
        turns = [mine.wait(host) for host in hosts]
        await mine.wait("last")
        assert [turn.done() for turn in turns] == [True, False, False]

    with_two_limiters(connection, check)


def test_a_crawl_with_only_other_hosts_left_resumes_even_without_its_set_of_hosts(join, redis):
    client = join()
    client.exchange(pushes("home", 1) + pushes("a", 1) + pushes("b", 1))
    client.exchange([Ack(lease(client, 1)[0].id)], leave=Leave())
    redis.hset(KEYS["meta"], "started", 1)
    redis.delete(KEYS["hosts"])

    client = join()

    assert client.joined.how == "resumed"
    assert hosts(lease(client, 5) + lease(client, 5)) == {"a": 1, "b": 1}


def test_keys_of_format_1_stay_so_until_their_workers_have_left(connection, join, redis):
    old = join()
    redis.hset(KEYS["meta"], "format", 1)
    old.exchange(pushes("a", 1) + pushes("b", 1))
    old.exchange([Fail(entry.id, Problem("test", "", "no")) for entry in lease(old, 2)])
    RunAdmin(connection, KEYS).retry()
    assert redis.zcard(KEYS["url_queue"]) == 2  # An earlier release looks nowhere else.

    with pytest.raises(NhsaError, match=r"earlier release are alive.* pid "):
        join()
    assert redis.hget(KEYS["meta"], "format") == "1"

    old.exchange(leave=Leave())
    assert hosts(lease(join(), 2)) == {"a": 1, "b": 1}
    assert redis.hget(KEYS["meta"], "format") == str(FORMAT)
