"""The Lua transitions, driven in any order by several workers."""

import json
from collections import Counter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import (
    Ack,
    Fail,
    JoinOptions,
    LeaseRequest,
    Leave,
    Problem,
    Push,
    Release,
)
from scrapy_nhsa.leases.scripts import StaleError
from tests.support.checks import entry_in

KEYS = Keys("spider:model")
workers = st.integers(0, 2)
urls = st.builds("http://{}.test/{}".format, st.sampled_from("abc"), st.integers(0, 5))
verdicts = st.sampled_from(["done", "done", "failed", "released", "delayed", "raising"])


def url_of(member):
    return json.loads(member)["url"] if member.startswith("{") else member


def parked(text):
    """The host and the URL in a member of `host_queues`."""
    host, ordered_url, _ = text.split(" ", 2)
    return host, ordered_url[16:]


class Transitions(RuleBasedStateMachine):
    connection = redis = reached = None

    def __init__(self):
        super().__init__()
        self.redis.flushall()
        self.members = [QueueClient(self.connection, KEYS, 3600, rate=x) for x in (0, 0, 0.001)]
        self.admin, self.by_hand = RunAdmin(self.connection, KEYS), set()
        for member in self.members:
            member.join()
        self.held = [[], [], []]
        self.accepted, self.done, self.links = set(), set(), count()

    def exchange(self, worker, ops=(), take=0, lose_reply=False):
        """Whether the operations took effect."""
        member = self.members[worker]
        want = LeaseRequest(take, take, default_room=take, holding=bool(self.held[worker]))
        try:
            if lose_reply:
                answered = member.answered
                member.exchange(ops, want=want)
                member.answered = answered
            self.held[worker] += member.exchange(ops, want=want).leases
        except StaleError:
            self.reached["stale"] += 1
            self.held[worker] = []
            member.join()
            return False
        return True

    @initialize(compact=st.booleans())
    def begin_with_work_in_hand(self, compact):
        self.leave_and_come_back(0, JoinOptions(compact=compact))
        self.push(0, [f"http://{host}.test/first/{n}" for host in "abcd" for n in range(4)], False)
        self.lease(0, 4, False)
        self.lease(1, 4, False)
        self.lease(2, 1, False)

    @rule(worker=workers, batch=st.lists(urls, min_size=1, max_size=4), lose_reply=st.booleans())
    def push(self, worker, batch, lose_reply):
        ops = [Push(u, priority=int(u[-1]) % 3 - 1, seen=u) for u in batch]
        if self.exchange(worker, ops, lose_reply=lose_reply):
            self.accepted.update(batch)

    @rule()
    def add_a_link_by_hand(self):
        url = f"http://site.test/document/{next(self.links)}"
        self.redis.lpush(KEYS["links_queue"], json.dumps({"url": url}))
        self.accepted.add(url)

    @rule(host=st.sampled_from("abc"), score=st.integers(-2, 2))
    def add_a_url_by_hand(self, host, score):
        url = f"http://{host}.test/by-hand/{next(self.links)}"
        self.redis.zadd(KEYS["url_queue"], {url: score})
        self.accepted.add(url)
        self.by_hand.add(url)

    @rule(worker=workers)
    def turn_compact(self, worker):
        self.leave_and_come_back(worker, JoinOptions(compact=True))

    @rule()
    def turns_come(self):
        for host in self.redis.zrange(KEYS["turns"], 0, -1):
            self.redis.zadd(KEYS["turns"], {host: 0})

    @rule(worker=workers, take=st.integers(1, 5), lose_reply=st.booleans())
    def lease(self, worker, take, lose_reply):
        self.exchange(worker, take=take, lose_reply=lose_reply)

    @precondition(lambda self: any(self.held))
    @rule(data=st.data(), lose_reply=st.booleans())
    def settle_several(self, data, lose_reply):
        for _ in range(3):
            if any(self.held):
                self.settle(data, data.draw(verdicts), lose_reply)

    def settle(self, data, verdict, lose_reply):
        worker = data.draw(st.sampled_from([n for n, held in enumerate(self.held) if held]))
        entry = self.held[worker].pop(0)
        url = url_of(entry.member.decode())
        op = {
            "done": Ack(entry.id, url),
            "failed": Fail(entry.id, Problem("test", url, "no", fault=True)),
            "released": Release(entry.id),
            "delayed": Release(entry.id, 3600),
            "raising": Ack(entry.id, url, [("no such effect", {})]),
        }[verdict]
        if self.exchange(worker, [op], lose_reply=lose_reply):
            self.reached[verdict] += 1
            if verdict == "done":
                self.done.add(url)

    @precondition(lambda self: any(self.held))
    @rule(data=st.data(), children=st.lists(urls, max_size=3), lose_reply=st.booleans())
    def yield_a_request_that_raises_in_redis(self, data, children, lose_reply):
        worker = data.draw(st.sampled_from([n for n, held in enumerate(self.held) if held]))
        parent, bad = self.held[worker].pop(0), "http://site.test/bad"
        ops = [Push(url, seen=url, parent=parent.id) for url in children]
        ops.insert(
            data.draw(st.integers(0, len(ops))), Push(bad, "{}", "high", bad, parent=parent.id)
        )
        ops.append(Ack(parent.id, url_of(parent.member.decode())))
        if self.exchange(worker, ops, lose_reply=lose_reply):
            self.reached["broken"] += 1
            self.accepted.update(children)
            assert self.redis.hexists(KEYS["failed"], parent.id)
            assert not self.admin.count_seen([bad])

    @precondition(lambda self: any(self.held))
    @rule(data=st.data(), lose_reply=st.booleans(), is_full=st.booleans())
    def finish_pages_with_their_links(self, data, lose_reply, is_full):
        worker = data.draw(st.sampled_from([n for n, held in enumerate(self.held) if held]))
        pages = {entry.id: url_of(entry.member.decode()) for entry in self.held[worker][:3]}
        del self.held[worker][:3]
        ops = []
        for lease, page in pages.items():
            links = data.draw(st.lists(urls, max_size=3))
            ops += [Push(url, seen=url, parent=lease) for url in links * 2]
            ops += [Ack(lease, page)] * data.draw(st.integers(1, 2))
        links = [op.member for op in ops if isinstance(op, Push)]
        if is_full and links:  # Redis postpones the batch, and the worker sends it again.
            self.redis.config_set("maxmemory", 1)
            is_member = self.exchange(worker, ops)
            self.redis.config_set("maxmemory", 0)
            if not is_member:
                return
        if self.exchange(worker, ops, lose_reply=lose_reply):
            self.reached["postponed"] += is_full and bool(links)
            self.accepted.update(links)
            self.done.update(pages.values())

    @rule(worker=workers)
    def settle_a_lease_of_another(self, worker):
        for entry in self.held[worker - 1]:
            op = Ack(entry.id, url_of(entry.member.decode()))
            if entry.id not in {own.id for own in self.held[worker]}:
                self.exchange(worker, [op])

    @rule(worker=workers)
    def fall_silent(self, worker):
        self.redis.zadd(KEYS["heartbeats"], {self.members[worker].id: 0}, xx=True)
        self.exchange(worker - 1)

    @rule(worker=workers)
    def leave_and_come_back(self, worker, terms=None):
        if self.exchange(worker):
            self.members[worker].exchange(leave=Leave())
            self.held[worker] = []
            self.members[worker].join(terms)

    @rule()
    def delays_run_out(self):
        for text in self.redis.zrange(KEYS["delayed"], 0, -1):
            self.redis.zadd(KEYS["delayed"], {text: 0})

    @rule()
    def retry(self):
        RunAdmin(self.connection, KEYS).retry()

    @invariant()
    def each_request_is_in_exactly_one_place(self):
        redis = self.redis
        queue = redis.zrange(KEYS["url_queue"], 0, -1)
        recovered = redis.zrange(KEYS["recovered"], 0, -1)
        records = recovered + redis.zrange(KEYS["delayed"], 0, -1)
        records += redis.hvals(KEYS["leases"]) + redis.hvals(KEYS["failed"])
        members = queue + redis.lrange(KEYS["links_queue"], 0, -1)
        members += [entry_in(record)["member"] for record in records]
        members += [parked(text)[1] for text in redis.zrange(KEYS["host_queues"], 0, -1)]
        done, status = self.done, self.admin.status()
        self.reached["compact"] += bool(done) and not redis.exists(KEYS["crawled_urls"])
        self.reached["recovered"] += bool(recovered)

        assert Counter(map(url_of, members)) + Counter(done) == Counter(self.accepted)
        assert self.admin.count_seen(list(done), "crawled_urls") == len(done)
        assert status["details_crawled"] == len(done)
        assert set(queue) - self.by_hand <= set(redis.hkeys(KEYS["requests"])) <= set(queue)

    @invariant()
    def each_host_with_a_queue_is_ready_or_waits_for_its_turn(self):
        redis = self.redis
        waiting = {parked(text)[0] for text in redis.zrange(KEYS["host_queues"], 0, -1)}
        ready = dict(redis.zrange(KEYS["hosts"], 0, -1, withscores=True))
        resting = set(redis.zrange(KEYS["turns"], 0, -1))
        self.reached["hosts"] += len(ready) > 1
        self.reached["resting"] += bool(resting & waiting)

        assert ready.keys() == waiting - resting
        assert redis.hget(KEYS["meta"], "home_host") not in waiting

    @invariant()
    def a_live_worker_knows_of_each_of_its_leases(self):
        leases = [entry_in(text) for text in self.redis.hvals(KEYS["leases"])]
        known = {
            (m.id, entry.id)
            for m, held in zip(self.members, self.held, strict=True)
            for entry in held
        }
        assert {(lease["worker"], lease["id"]) for lease in leases} <= known

    @invariant()
    def each_workers_record_counts_its_leases(self):
        counts = Counter(entry_in(text)["worker"] for text in self.redis.hvals(KEYS["leases"]))
        for worker, text in self.redis.hgetall(KEYS["workers"]).items():
            assert json.loads(text)["leases"] == counts[worker]


def test_each_accepted_request_is_waiting_leased_done_or_failed(connection, redis):
    Transitions.connection, Transitions.redis, Transitions.reached = connection, redis, Counter()

    run_state_machine_as_test(
        Transitions, settings=settings(max_examples=40, stateful_step_count=40)
    )

    cases = {"done", "failed", "released", "delayed", "raising", "broken", "stale", "recovered"}
    cases |= {"hosts", "resting", "compact", "postponed"}
    assert set(+Transitions.reached) == cases
