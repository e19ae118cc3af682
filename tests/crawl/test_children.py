"""A page that is tried again queues each of its `dont_filter` requests once."""

import pytest
from scrapy import Request, Spider
from scrapy.utils.test import get_crawler

from scrapy_nhsa.engine.held import outbox
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.outbox import BATCH_OPS, Outbox
from scrapy_nhsa.engine.worker.enqueue import Enqueuer
from scrapy_nhsa.engine.worker.order import Order
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Ack, LeaseRequest, Push, Requeue
from scrapy_nhsa.leases.scripts import StaleError

KEYS = Keys("spider:children")
SITE = "http://site.test"
PAGE = f"{SITE}/list?page=1"


@pytest.fixture(autouse=True)
def slow_pages(monkeypatch):
    """No page ends in time for its children to go with it."""
    monkeypatch.setattr(outbox, "_HOLD_SECONDS", -1)


class Try:
    """A new worker's try of `PAGE`, which has the highest priority."""

    def __init__(self, connection):
        self.outbox, self.client = Outbox(), QueueClient(connection, KEYS, 3600)
        self.held = HeldRequests(Spider.from_crawler(get_crawler(Spider), "unit"), self.outbox)
        self.client.join()
        self.outbox.send(Push(PAGE, priority=1, seen=PAGE))
        self.exchange(want=LeaseRequest(1, 0, 1))
        self.page = self.held.pop()
        self.lease = self.held.leases[self.page]
        assert self.page.url == PAGE

    def exchange(self, **options):
        self.outbox.fill_batch(park_pushes=False)
        reply = self.client.exchange(self.outbox.batch, **options)
        self.outbox.close_batch(applied=True)
        self.held.receive(reply, (), None)

    def yields(self, *children, parent=None):
        with self.held.leases[parent or self.page].as_parent():
            for child in children:
                request = Request(SITE + child) if isinstance(child, str) else child
                Enqueuer(self.held, Order()).enqueue(request.replace(dont_filter=True), None)
        return self

    def yields_local(self, path):
        self.yields(Request(SITE + path, lambda response: None)).exchange()
        return self.held.pop()

    def end(self):
        self.held.end(self.page)
        self.exchange()

    def die(self, redis):
        self.exchange()
        redis.zadd(KEYS["heartbeats"], {self.client.id: 0})


def queued(redis):
    members = redis.zrange(KEYS["url_queue"], 0, -1)
    return sorted(member.removeprefix(SITE).partition("#")[0] for member in members)


def form(token):
    return Request(f"{SITE}/list", method="POST", body=token)


def for_city(name):
    return Request(f"{SITE}/a", meta={"city": name})


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["/a", "/b"], ["/b", "/c", "/a"], ["/a", "/b", "/c"]),
        (["/a", "/a"], ["/a", "/a", "/a"], ["/a", "/a", "/a"]),
        (["/a"], ["/b"], ["/a", "/b"]),
        (["/a?id=1", "/a?id=2"], ["/a?id=2", "/a?id=3"], ["/a?id=1", "/a?id=2", "/a?id=3"]),
        ([form("1")], [form("1"), form("2")], ["/list", "/list"]),
        ([for_city("x")], [for_city("y")], ["/a", "/a"]),
        (["/a?n=1"], ["/a?n=2", "/a?n=1"], ["/a?n=1", "/a?n=2"]),
        (["/a?n=1"], ["/a?n=2", "/a?n=3"], ["/a?n=1", "/a?n=2", "/a?n=3"]),
        (["/list?page=2"], ["/list?page=1"], ["/list?page=1", "/list?page=2"]),
    ],
)
def test_a_later_try_queues_only_what_is_new(connection, redis, first, second, expected):
    Try(connection).yields(*first).die(redis)

    Try(connection).yields(*second).end()

    assert queued(redis) == expected
    assert not redis.exists(KEYS["children"], KEYS["leases"])


def test_children_are_remembered_through_every_kind_of_ending(connection, redis):
    released = Try(connection).yields("/1")
    released.lease.release()
    released.end()
    delayed = Try(connection).yields("/1", "/2")
    delayed.lease.release(3600)
    delayed.end()
    redis.zadd(KEYS["delayed"], dict.fromkeys(redis.zrange(KEYS["delayed"], 0, -1), 0))
    failed = Try(connection).yields("/1", "/2", "/3")
    failed.lease.fail("item_error", "no")
    failed.end()
    RunAdmin(connection, KEYS).retry()
    unheard = Try(connection).yields("/1", "/2", "/3", "/4")
    unheard.outbox.fill_batch(park_pushes=False)
    answered = unheard.client.answered
    unheard.client.exchange(unheard.outbox.batch)
    unheard.client.answered = answered
    unheard.die(redis)

    Try(connection).yields("/1", "/2", "/3", "/4", "/5").end()

    assert queued(redis) == ["/1", "/2", "/3", "/4", "/5"]
    assert not redis.exists(KEYS["children"])


def test_a_page_that_is_not_kept_leaves_no_record(connection, redis):
    only = Try(connection).yields("/a")
    only.lease.fail("gone", "HTTP 404", requeue=Requeue.NEVER)

    only.end()

    assert queued(redis) == ["/a"] and not redis.exists(KEYS["children"])


def test_a_child_that_redis_refused_is_queued_by_the_next_try(connection, redis):
    first = Try(connection).yields("/a", "/b")
    first.outbox.fill_batch(park_pushes=False)
    first.outbox.last.priority = "raises"
    first.end()
    RunAdmin(connection, KEYS).retry()

    Try(connection).yields("/a", "/b").end()

    assert queued(redis) == ["/a", "/b"]


def test_the_children_of_local_requests_are_recorded_with_the_stored_page(connection, redis):
    first = Try(connection)
    first.yields("/a?n=1", parent=first.yields_local("/x")).die(redis)

    second = Try(connection)
    for path, children in {"/y": ["/a?n=2", "/a?n=1"], "/x": ["/a?n=1"]}.items():
        second.yields(*children, parent=(local := second.yields_local(path)))
        second.held.end(local)
    second.end()

    assert queued(redis) == ["/a?n=1", "/a?n=1", "/a?n=2"]
    assert not redis.exists(KEYS["children"], KEYS["leases"])


def test_a_worker_that_was_taken_for_dead_drops_the_children_it_has_not_sent(connection, redis):
    slow = Try(connection)
    slow.die(redis)
    Try(connection).yields("/a").end()
    with pytest.raises(StaleError):
        slow.yields("/a").exchange()

    slow.outbox.forget_leases()

    assert not slow.outbox


def test_a_child_with_a_new_token_is_queued_once_if_its_page_is_quick(
    connection, redis, monkeypatch
):
    monkeypatch.setattr(outbox, "_HOLD_SECONDS", 3600)
    Try(connection).yields("/list/2/old-token").die(redis)

    Try(connection).yields("/list/2/new-token").end()

    assert queued(redis) == ["/list/2/new-token"]


def test_a_batch_does_not_end_between_a_retry_and_the_ack_of_its_request():
    box = Outbox()
    for op in [*[Push("a")] * (BATCH_OPS - 1), Push("retry", parent=7), Ack(7), Ack(8)]:
        box.send(op)

    box.fill_batch(park_pushes=False)

    assert box.batch[-1] == Ack(7)
