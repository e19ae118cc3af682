"""Pushes and acks that are sent in groups, against the same sent one by one."""

import json
import math
from collections import Counter, defaultdict
from urllib.parse import urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scrapy_nhsa.leases import ops
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.journal import Journal
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Ack, Fail, Items, JoinOptions, LeaseRequest, Problem, Push

KEYS = Keys("spider:groups")
URLS = [f"http://{host}.test/{number}" for number in range(4) for host in "aab"[: number + 1]]
URLS = list(dict.fromkeys([*URLS, 'http://a.test/"\\页 \n', "http://a.test", "http://a.test.b/"]))
HELD = 5
"""The worker holds the first of `URLS`. The last of those is in another worker's hands."""
ALL = LeaseRequest(10_000, 0, default_room=10_000)

held = st.integers(0, HELD - 1)
pushes = st.tuples(
    st.just("push"),
    st.sampled_from(URLS),
    st.sampled_from(["{}", "{\n}", '{"meta":{"broken":"\\""}}']),
    st.sampled_from([0, 0, 0, 1, -1, "raises"]),
    st.sampled_from(["url", "url", "name", None]),
    st.none() | held,
)
endings = st.tuples(
    st.sampled_from(["ack", "ack", "ack", "fail"]),
    held,
    st.sampled_from(["feed", "pipeline", None]),
)
options = st.builds(
    JoinOptions,
    revisit=st.sampled_from([None, "all", "lists"]),
    compact=st.booleans(),
    journals=st.just(["feed", "pipeline"]),
)


def join(connection, options=None, **fields):
    client = QueueClient(connection, KEYS, 3600, clock=lambda: 1_800_000_000_000, **fields)
    client.join(options)
    return client


def take(client, urls):
    """The ids of the leases of `urls`, which are not marked as seen."""
    leases = client.exchange([Push(url) for url in urls], want=ALL).leases
    ids = {lease.member.decode(): lease.id for lease in leases}
    return [ids[url] for url in urls]


def operation(step, ids):
    if step[0] == "push":
        _, url, payload, priority, known_by, parent = step
        seen = known_by and (url if known_by == "url" else f"name of {url}")
        return Push(url, payload, priority, seen, parent=None if parent is None else ids[parent])
    kind, number, journal = step
    items = journal and Items.of(journal, [f'{{"page":{number}}}', "{}"])
    if kind == "fail":
        return Fail(ids[number], Problem("test", URLS[number], "no", fault=True), items=items)
    return Ack(ids[number], URLS[number], gave_item=bool(items) or None, items=items)


def outcome(connection, redis, options, lifo, batches):
    redis.flushall()
    client = join(connection, options, lifo=lifo)
    ids = take(client, URLS[: HELD - 1]) + take(join(connection), URLS[HELD - 1 : HELD])
    redis.sadd(KEYS["visited_urls"], *URLS[:2])  # As from an earlier run.
    repeats = [client.exchange([operation(x, ids) for x in batch]).repeats for batch in batches]
    run, admin, queues = client.exchange().snapshot, RunAdmin(connection, KEYS), defaultdict(list)
    record = json.loads(redis.hget(KEYS["workers"], client.id))
    for lease in client.exchange(want=ALL).leases:
        url = lease.member.decode().partition("#")[0]
        queues[urlsplit(url).netloc].append((url, lease.payload))
    return {
        "repeats": repeats,
        "queues": queues,
        "counts": (run.waiting, run.leased, record["leases"], run.pages, run.journals),
        "failed": Counter(json.loads(text)["member"] for text in redis.hvals(KEYS["failed"])),
        "payloads left": redis.hlen(KEYS["requests"]),
        "crawled": [admin.count_seen([url], "crawled_urls") for url in URLS],
        "visited": [admin.count_seen([url, f"name of {url}"]) for url in URLS],
        "histories": redis.hgetall(KEYS["histories"]),
        "items": [
            [item for _, items in Journal(client, name).read(0) for item in items]
            for name in options.journals
        ],
    }


def test_groups_do_what_their_operations_do_one_by_one(connection, redis, monkeypatch):
    lists = JoinOptions(revisit="lists", journals=["feed"])
    push, bad = ("push", URLS[0], "{}", 0, "url", 1), ("push", URLS[7], "{}", "raises", "url", 1)
    new = ("push", URLS[6], "{}", 0, "url", 1)

    @settings(max_examples=100)
    @given(options, st.booleans(), st.lists(st.lists(pushes | endings, max_size=12), max_size=2))
    @example(lists, False, [[new, new, ("ack", 1, "feed"), ("ack", 1, "feed")]])
    @example(lists, False, [[("ack", 0, "feed"), push]])
    @example(lists, False, [[push, ("ack", 0, "feed")]])
    @example(lists, False, [[("ack", 1, "feed"), bad]])
    @example(lists, False, [[new, bad, new, ("ack", 0, "feed"), ("ack", 1, "feed")]])
    def check(options, lifo, batches):
        in_groups = outcome(connection, redis, options, lifo, batches)
        with monkeypatch.context() as patch:
            patch.setattr(ops, "_is_plain", lambda ack: False)
            patch.setattr(ops, "_GROUP", 1)
            assert in_groups == outcome(connection, redis, options, lifo, batches)

    check()


@pytest.mark.parametrize("command", ["sadd", "hsetnx"])
def test_a_page_whose_links_redis_refuses_is_not_done(connection, redis, command):
    client = join(connection)
    [parent] = take(client, URLS[:1])
    links = [Push(url, seen=url, parent=parent) for url in URLS[1:]]
    redis.execute_command("ACL SETUSER default", f"-{command}")
    try:
        run = client.exchange([*links, Ack(parent, URLS[0])]).snapshot
    finally:
        redis.execute_command("ACL SETUSER default +@all")

    assert (run.details_crawled, run.failed, run.leased) == (0, 1, 0)
    assert run.links_collected == run.waiting < len(links)
    assert client.exchange(links).snapshot.waiting == len(links)


def test_links_that_the_queue_refuses_at_the_last_step_are_not_seen(connection, redis):
    client = join(connection)
    [parent] = take(client, URLS[:1])
    links = [Push(url, priority=math.nan, seen=url, parent=parent) for url in URLS[1:3]]

    run = client.exchange([*links, Ack(parent, URLS[0])]).snapshot

    assert (run.details_crawled, run.failed, run.waiting, run.links_collected) == (0, 1, 0, 0)
    assert not redis.exists(KEYS["requests"])


def test_items_that_a_failed_try_gave_are_not_given_again(connection):
    client = join(connection, JoinOptions(journals=["feed"]))
    [lease] = take(client, URLS[:1])
    client.exchange([Fail(lease, Problem("test", "", "no"), items=Items.of("feed", ["1"]))])
    RunAdmin(connection, KEYS).retry()
    [again] = client.exchange(want=ALL).leases

    client.exchange([Ack(again.id, items=Items.of("feed", ["1", "2"]))])

    assert list(Journal(client, "feed").read(0)) == [(0, ["1"]), (1, ["2"])]


@pytest.mark.parametrize("hosts", [1, 3])
def test_a_group_may_be_longer_than_a_lua_call(connection, hosts):
    client, urls = join(connection), [f"http://{n % hosts}.test/{n}" for n in range(9000)]

    leases = client.exchange(list(map(Push, urls))).leases
    while more := client.exchange(want=ALL).leases:
        leases += more

    run = client.exchange([Ack(x.id, x.member.decode()) for x in leases]).snapshot

    assert (run.details_crawled, run.waiting, run.leased, run.errors) == (9000, 0, 0, 0)


def test_the_commands_of_an_exchange_grow_by_three_a_page(connection, redis):
    client = join(connection, JoinOptions(journals=["feed"]))

    def commands(pages):
        urls = [f"http://a.test/{pages}/{number}" for number in range(pages)]
        batch = []
        for lease, url in zip(take(client, urls), urls, strict=True):
            batch += [Push(f"{url}/link", seen=f"{url}/link", parent=lease)] * 2
            batch.append(Ack(lease, url, gave_item=True, items=Items.of("feed", ["{}"])))
        redis.config_resetstat()
        assert len(client.exchange(batch, want=ALL).leases) == pages
        return sum(figures["calls"] for figures in redis.info("commandstats").values())

    assert commands(110) - commands(10) == 3 * 100
