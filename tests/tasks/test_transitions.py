"""The task store and Redis stay in agreement, in whatever order callers, deaths and upkeep come."""

import json
from collections import Counter
from contextlib import suppress
from itertools import count, product

from hypothesis import given, note, settings
from hypothesis import strategies as st

from scrapy_nhsa.tasks.errors import ConflictError
from scrapy_nhsa.tasks.model import FINAL, Result, Submission
from scrapy_nhsa.tasks.states import TryResult

SUCCESS, FAILURE = TryResult(1, Result(title="示例")), TryResult(1, error="HTTP 500")
JOBS = ["show_stalled", "undo_false_endings", "queue_missing", "fail_set_aside"]
BEATS = "task_queue:heartbeats"


class Callers:
    """What users and workers do to two tasks. The steps that take a task are given its number."""

    def __init__(self, tasks, redis, reached):
        redis.flushall()
        self.tasks, self.redis, self.reached = tasks, redis, reached
        self.claims, self.workers = {}, map(str, count())
        pages = [Submission(url="http://pages.test/", max_retries=most) for most in (0, 1)]
        self.ids = [task.id for task in tasks.submit_all(pages)]

    def messages(self):
        entries = self.tasks.queue.admin.members_outside_lanes()
        entries += self.redis.lrange("crawl_tasks:normal_priority", 0, -1)
        return Counter(json.loads(entry)["id"] for entry in entries)

    def unfinished(self):
        return [each for each in self.ids if self.tasks.get(each).status not in FINAL]

    def take(self):
        if claim := self.tasks.claims.take(next(self.workers)):
            self.claims[claim.id] = claim.worker_id
        return claim

    def report(self, number, outcome):
        if worker := self.claims.pop(self.ids[number], None):
            with suppress(ConflictError):
                self.reached.add(self.tasks.claims.report(self.ids[number], worker, outcome).status)

    def fall_silent(self):
        """The workers' leases run out. They may still report."""
        for worker in self.redis.zrange(BEATS, 0, -1):
            self.redis.zadd(BEATS, {worker: 1})

    def kill_every_worker(self):
        while self.take():
            self.fall_silent()
        self.reached.update(["set aside"] * self.redis.exists("task_queue:failed"))

    def operate(self, number, action):
        # A task that is queued again while its old try goes on has a message for each try.
        if action == "cancel" or self.ids[number] not in self.messages():
            with suppress(ConflictError):
                getattr(self.tasks, action)(self.ids[number])
                self.reached.add(action)

    def reconcile(self, job):
        getattr(self.tasks.reconciler, job)()

    def lose_redis(self):
        self.redis.flushall()

    def finish(self):
        self.fall_silent()
        for job in JOBS * 2:
            self.reconcile(job)
            while claim := self.take():
                self.tasks.claims.report(claim.id, claim.worker_id, SUCCESS)


STEPS = [
    *[("take",)] * 3,
    *[(name,) for name in ("fall_silent", "kill_every_worker", "lose_redis")],
    *product(["report"], (0, 1), (SUCCESS, FAILURE)),
    *product(["operate"], (0, 1), ("cancel", "undo_cancel", "requeue")),
    *product(["reconcile"], JOBS),
]


def test_each_task_is_queued_once_and_ends(open_tasks, redis):
    tasks, reached = open_tasks(NHSA_TASK_RETRY_DELAY=0), set()

    @settings(max_examples=60)
    @given(st.randoms(use_true_random=True))
    def check(random):
        callers = Callers(tasks, redis, reached)
        for name, *arguments in random.choices(STEPS, k=30):
            note(f"{name}{arguments}")
            getattr(callers, name)(*arguments)
            messages = callers.messages()
            assert all(messages[each] <= 1 for each in callers.unfinished())
        callers.finish()
        assert not callers.unfinished() and not callers.messages()

    check()

    statuses = {"completed", "retrying", "failed", "set aside"}
    assert reached == statuses | {"cancel", "undo_cancel", "requeue"}
