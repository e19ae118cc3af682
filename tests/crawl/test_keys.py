"""The rules of joining and flushing, on the scripts themselves."""

import json
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.clock import BEIJING, stamp
from scrapy_nhsa.core.errors import FormatError, NhsaError, SettingError
from scrapy_nhsa.leases import scripts
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import FORMAT, LAYOUT, PUBLIC, Keys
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
    Release,
    Report,
)
from scrapy_nhsa.leases.scripts import FlushedError
from scrapy_nhsa.sites.progress import COLUMNS_LUA, columns_of

KEYS = Keys("spider:nhsa")
WANT = LeaseRequest(requests=3, messages=0, default_room=9, start=True)
FAULT = Problem("test", "", "no", fault=True)


def pushes(count):
    urls = [f"http://site.test/{number}" for number in range(count)]
    return [Push(u, seen=u) for u in urls]


def leave(member, *, finished=False, persist=True):
    return member.exchange(leave=Leave(finished=finished, persist=persist))


def finish(member):
    while leases := member.exchange(want=replace(WANT, requests=500, default_room=500)).leases:
        member.exchange([Ack(x.id, x.member.decode()) for x in leases])
    member.exchange([EndStart(member.id)])
    return leave(member, finished=True)


@pytest.fixture
def join(connection):
    def join(keys=KEYS, **options):
        member = QueueClient(connection, keys, 3600, extension=COLUMNS_LUA)
        member.joined = member.join(JoinOptions(**options))
        return member

    return join


def fill_every_key(member, redis):
    leases = member.exchange(pushes(9), want=replace(WANT, requests=4)).leases
    page = {"column": 104, "links": [{"url": "u", "fields": {"url": "u"}}], "read": 1, "total": 2}
    member.exchange(
        [
            Ack(leases[0].id, "u", [("collect", page | {"category": "c"})]),
            Fail(leases[1].id, FAULT),
            Release(leases[2].id, 60),
            MergeStats([("n", "add", "1")]),
        ]
    )
    redis.zadd(member.keys["recovered"], {"{}": 1})
    for part, kind in LAYOUT.items():  # Those that only some settings or crawls make.
        if part != "batches" and not redis.exists(key := member.keys[part]):
            {"hash": redis.hset, "zset": redis.zincrby, "list": redis.rpush}[kind](key, 1, 1)
    assert redis.exists(*member.keys.all) == len(LAYOUT) - 1


def test_a_flush_is_complete_and_narrow(connection, redis, join):
    fill_every_key(join(Keys("spider:nhsa2")), redis)
    redis.zadd("proxies:universal", {"127.0.0.1:1": 10})
    redis.set("spider:nhsa", "unrelated")
    others = {key: redis.execute_command("TYPE", key) for key in redis.scan_iter()}
    fill_every_key(join(), redis)

    RunAdmin(connection, KEYS).flush(force=True)

    assert {key: redis.execute_command("TYPE", key) for key in redis.scan_iter()} == others


def test_fifty_restarts_leave_no_trail(redis, join):
    join().exchange(pushes(5))
    for _ in range(50):
        redis.zadd(KEYS["heartbeats"], dict.fromkeys(redis.hkeys(KEYS["workers"]), 0))
        member = join()

    assert set(redis.keys()) <= set(KEYS.all)
    assert redis.hkeys(KEYS["workers"]) == redis.zrange(KEYS["heartbeats"], 0, -1) == [member.id]


def test_a_hundred_batches_leave_memory_flat(redis, join):
    sizes = []
    for number in range(100):
        member = join(batch=f"batch-{number:03}")
        member.exchange(pushes(100))
        assert finish(member).snapshot.details_crawled == 100
        sizes.append(sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter()))

    assert max(sizes[50:]) <= 1.05 * max(sizes[35:50])
    assert redis.llen(KEYS["batches"]) == 32


def test_ten_workers_with_flush_on_start_make_one_flush(join):
    finish(join())

    joins = [join(flush=True).joined for _ in range(10)]

    assert [(x.how, x.flushed) for x in joins] == [("new", True)] + [("joined", False)] * 9


def test_a_worker_restarted_in_its_batch_resumes_and_a_new_batch_waits_for_it(join):
    first = join(batch="a")
    first.exchange(pushes(3))
    with pytest.raises(SettingError, match="still alive"):
        join(batch="b")
    leave(first)

    again = join(batch="a", flush=True).joined

    assert (again.how, again.snapshot.waiting) == ("resumed", 3)


def test_a_worker_from_before_a_flush_cannot_write_into_the_next_run(connection, redis, join):
    old = join()
    RunAdmin(connection, KEYS).flush(force=True)
    join()

    for write in (lambda: old.exchange(pushes(1)), old.join):
        with pytest.raises(FlushedError):
            write()

    assert not old.renew()
    assert not redis.exists(KEYS["url_queue"], KEYS["visited_urls"])


def test_the_last_worker_flushes_and_counts_what_it_drops(redis, join):
    first, second = join(), join()
    second.exchange(pushes(5), want=WANT)

    assert not leave(first, persist=False).snapshot.flushed
    view = leave(second, persist=False).snapshot

    assert (view.flushed, view.queued, redis.keys()) == (True, 5, [])


def test_deleting_the_nine_keys_makes_the_next_run_clean(redis, join):
    fill_every_key(join(), redis)
    redis.delete(*(KEYS[name] for name in PUBLIC))

    joined = join().joined

    assert (joined.how, joined.snapshot.queued, joined.snapshot.leased, joined.snapshot.failed) == (
        "new",
        0,
        0,
        0,
    )


def test_a_finished_request_leaves_only_its_two_urls(redis, join):
    member = join()
    member.exchange(pushes(20))

    finish(member)

    names = {key.removeprefix("spider:nhsa:") for key in redis.scan_iter()}
    assert names == {
        "state",
        "progress",
        "checkpoint",
        "visited_urls",
        "crawled_urls",
        "meta",
        "runs",
    }


def test_a_run_ends_although_an_idle_peer_has_just_died(redis, join):
    member, ghost = join(), join()
    finish(member)  # It has heard the peer since the beginning of time, so it leaves.
    since = (member := join()).exchange().snapshot.now
    wish = Leave(finished=True, persist=False, since=since)
    assert not member.exchange(leave=wish).left

    redis.hset(KEYS["workers"], ghost.id, json.dumps({"call": 0, "heard": since - 3000}))

    assert member.exchange(leave=wish).snapshot.flushed


def test_other_arguments_than_the_live_workers_are_refused(join):
    join(arguments='{"columns": "104"}')

    with pytest.raises(SettingError, match=r'"104".*"105"'):
        join(arguments='{"columns": "105"}')


@pytest.mark.parametrize(("complete", "how"), [("0", "resumed"), ("1", "new")])
def test_another_programs_keys_resume_if_a_column_is_part_read(redis, join, complete, how):
    redis.hset(KEYS["pagination"], mapping={"104": 90, "104_complete": complete})

    joined = join().joined

    assert joined.how == how
    assert [x.read for x in columns_of(joined.snapshot)] == {"resumed": [90], "new": []}[how]


def test_a_newer_format_is_refused_and_left_alone(connection, redis, join):
    leave(join())
    redis.hset(KEYS["meta"], "format", FORMAT + 1)
    run = RunAdmin(connection, KEYS)

    for use in (lambda: join(flush=True), run.status, run.flush, run.pause):
        with pytest.raises(FormatError, match=f"format {FORMAT + 1}"):
            use()

    assert redis.hget(KEYS["meta"], "format") == str(FORMAT + 1)


@pytest.mark.parametrize("name", LAYOUT)
def test_any_key_of_a_wrong_type_is_named(redis, join, name):
    redis.xadd(KEYS[name], {"a": "b"})

    with pytest.raises(FormatError, match=f"{KEYS[name]} is a stream"):
        join()

    assert redis.keys() == [KEYS[name]]


def test_a_damaged_private_record_is_set_aside(connection, redis, join):
    member = join()
    redis.zadd(KEYS["recovered"], {'{"id": 1, "la': 1})

    reply = member.exchange(pushes(1), want=WANT)

    assert len(reply.leases) == 1
    assert [row["entry"] for row in RunAdmin(connection, KEYS).failed()] == ['{"id": 1, "la']


def test_errors_keep_the_last_hundred_readably_and_without_secrets(redis, join):
    reports = [
        Problem("t", f"http://u:pw@h/{n}?token=abc", "失败", fault=False) for n in range(130)
    ]

    join().exchange([Report(report) for report in reports])

    errors = redis.lrange(KEYS["errors"], 0, -1)
    assert (len(errors), redis.hget(KEYS["state"], "error_count")) == (100, "130")
    assert '"http://u:***@h/129?token=***"' in errors[0]
    assert "失败" in errors[0]
    assert json.loads(errors[0]).keys() == {"timestamp", "type", "url", "message"}


def test_a_urls_password_is_masked_wherever_the_message_quotes_it():
    reported = Problem("t", "http://u:hunter2@h/", "invalid hostname: u:hunter2@h", fault=True)

    assert (reported.url, reported.message) == (
        "http://u:***@h/",
        "invalid hostname: u:***@h",
    )


def test_steering_a_crawl_that_does_not_exist_creates_nothing(connection, redis):
    with pytest.raises(NhsaError, match="no crawl under spider:nhsa"):
        RunAdmin(connection, KEYS).pause()

    assert redis.keys() == []


def test_the_scripts_calendar_agrees_with_pythons(redis):
    source = scripts.script("lib/base").source + "return stamp(args.ms)"

    @given(st.integers(0, 2**42))
    def check(ms):
        expected = stamp(datetime.fromtimestamp(ms // 1000, BEIJING))
        assert redis.eval(source, 0, json.dumps({"ms": ms})) == expected

    check()
