"""The lease queue by itself, on a clock that the test sets."""

import json
from types import SimpleNamespace

import pytest

from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import (
    Ack,
    EndStart,
    Fail,
    JoinOptions,
    LeaseRequest,
    Leave,
    MergeStats,
    Problem,
    Push,
    Requeue,
    Sharing,
)
from scrapy_nhsa.redis.connection import ScriptError

KEYS = Keys("spider:unit")
ONE = LeaseRequest(requests=1, messages=0, default_room=1, start=True)
URL = "http://site.test/page"


@pytest.fixture
def clock():
    return SimpleNamespace(seconds=1_000_000)


@pytest.fixture
def join(connection, clock):
    def join(**terms):
        client = QueueClient(connection, KEYS, 30, clock=lambda: clock.seconds * 1000)
        client.joined = client.join(JoinOptions(**terms))
        return client

    return join


def take(client, url=URL):
    [delivery] = client.exchange([Push(url, seen=url)], want=ONE).leases
    return delivery


def finish(client, *ops):
    client.exchange(want=ONE)
    client.exchange([*ops, EndStart(client.id)])
    return client.exchange(leave=Leave(finished=True)).snapshot


def test_a_slow_renewer_does_not_keep_a_dead_workers_leases_alive(join, clock):
    slow, dead = join(), join()
    take(dead)

    for _ in range(3):
        clock.seconds += 20
        assert slow.renew()

    assert [delivery.member.decode() for delivery in slow.exchange(want=ONE).leases] == [URL]


def test_after_an_outage_every_worker_keeps_its_leases(join, clock):
    first, second = join(), join()
    delivery = take(second)

    for _ in range(3):
        clock.seconds += 600
        assert not first.exchange(want=ONE).leases
        assert second.renew()

    assert second.exchange([Ack(delivery.id, URL)]).snapshot.details_crawled == 1


def test_an_empty_poll_reads_no_lease_or_record_of_the_other_holders(join, redis):
    for number in range(5):
        take(join(), f"{URL}/{number}")

    with redis.monitor() as monitor:
        poller = join(reads_peers=False)
        assert not poller.exchange(want=ONE).leases
        assert poller.exchange(leave=Leave()).left
        redis.echo("end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO end"))

    read_whole = {command.split()[1] for command in commands if command.startswith("HGETALL")}
    assert read_whole == {KEYS["state"], KEYS["meta"]}


def test_an_operation_that_raises_is_reported_and_the_rest_of_its_batch_is_applied(join, redis):
    client = join()
    bad = [Push(f"{URL}/bad", priority="high"), MergeStats([("name", "add", None)])]

    snapshot = client.exchange([Push(f"{URL}/1"), *bad, Push(f"{URL}/2")]).snapshot

    assert (snapshot.waiting, snapshot.errors, snapshot.faults) == (2, 2, 1)
    types = [json.loads(text)["type"] for text in redis.lrange(KEYS["errors"], 0, -1)]
    assert types == ["script_error", "bad_request"]


def test_a_scripts_error_is_no_outage_and_names_its_file(join):
    with pytest.raises(ScriptError, match=r"lib/\w+\.lua:\d+"):
        join().exchange(want=LeaseRequest(requests="many", messages=0))


def test_a_request_that_killed_workers_gets_one_try_from_the_next_run(join, clock):
    take(join())
    for _ in range(4):
        clock.seconds += 31
        deliveries = (client := join()).exchange(want=ONE).leases
    assert not deliveries
    assert finish(client).status == "error"

    clock.seconds += 1
    [again] = join().exchange(want=ONE).leases
    clock.seconds += 31

    assert again.suspect
    assert finish(join()).status == "error"


def test_a_later_run_tells_of_what_waits_for_an_operator(join, clock, connection):
    client, problem = join(), Problem("closed_spider", URL, "banned")
    finish(client, Fail(take(client).id, problem, Requeue.BY_HAND))
    clock.seconds += 1

    snapshot = finish(join())

    assert (snapshot.failed, snapshot.errors) == (1, 1)
    assert snapshot.last_error == "still failed, until `scrapy nhsa retry`: banned"
    assert RunAdmin(connection, KEYS).retry() == 1


def test_work_added_after_a_run_has_ended_does_not_hide_its_failures(join, clock, redis):
    client = join()
    finish(client, Fail(take(client).id, Problem("http_error", URL, "HTTP 503", fault=True)))
    redis.zadd(KEYS["url_queue"], {f"{URL}/by-hand": 0})

    snapshot = join().exchange().snapshot

    assert (snapshot.waiting, snapshot.failed, snapshot.faults) == (2, 0, 0)


def test_pushes_that_a_full_redis_postponed_are_applied_after_a_lost_reply(join, redis):
    client = join()
    redis.config_set("maxmemory", 1)
    assert client.exchange([Push(URL)]).postponed
    client.answered -= 1
    redis.config_set("maxmemory", 0)

    reply = client.exchange([Push(URL)])

    assert (reply.postponed, reply.snapshot.waiting) == (False, 1)


def test_a_batch_is_not_skipped_after_an_error_that_came_before_it(join, redis):
    client = join()
    redis.hset(KEYS["meta"], "shared_version", "not a number")
    with pytest.raises(ScriptError):
        client.exchange([Push(URL)], sharing=Sharing({"name": "text"}))
    redis.hdel(KEYS["meta"], "shared_version")

    assert client.exchange([Push(URL)]).snapshot.waiting == 1
