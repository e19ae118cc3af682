"""Mends what a death or an outage left half done, and deletes what has expired.

Every step is safe to repeat, and to run in all API processes and workers at once.
"""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import count

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.tasks import states
from scrapy_nhsa.tasks.lifecycle import TaskLifecycle, log
from scrapy_nhsa.tasks.model import UNFINISHED
from scrapy_nhsa.tasks.queue import holder

logger = logging.getLogger(__name__)

_PAGE = 500
_PROBE = 20


class Reconciler:
    """Brings the task store and Redis back into agreement, by several periodic jobs."""

    def __init__(self, lifecycle: TaskLifecycle) -> None:
        self._lifecycle, self._store, self._queue = lifecycle, lifecycle.store, lifecycle.queue
        self._periods: dict[Callable[[], bool | None], float] = {
            self.show_stalled: 0,
            self.undo_false_endings: 30,
            self.queue_missing: 3,
            self.fail_set_aside: 3,
            self.expire: 60,
        }
        self._due = dict.fromkeys(self._periods, 0.0)

    def step(self) -> None:
        """Do the due jobs; one that has more to do stays due. One thread calls it each second."""
        for job, period in self._periods.items():
            if time.monotonic() >= self._due[job]:
                self._due[job] = time.monotonic() + period
                if job():
                    self._due[job] = 0

    def show_stalled(self) -> None:
        """Mark as `queued` the tasks whose worker is gone, even if no worker is left."""
        running = self._store.oldest("processing", 0, _PAGE)
        # Read second, as a worker joins before it starts a task.
        alive = self._queue.holders() if running else set()
        for task in running:
            if holder(task.lease or "") not in alive:
                waiting, changed = self._store.change(
                    task.id, partial(states.stall, lease=task.lease)
                )
                if waiting and changed:
                    log("stall", waiting)
                    self._queue.note(waiting)

    def undo_false_endings(self) -> None:
        """Forget the endings that Redis has and the store lacks, so that those tasks run again."""
        undone = 0
        for status in UNFINISHED:
            for skip in count(step=_PAGE):
                ids = [task.id for task in self._store.oldest(status, skip, _PAGE)]
                endings = self._queue.endings(ids) if ids else {}
                false = [each for each in endings if self._is_behind(each, endings[each])]
                for task_id in false:
                    self._queue.forget(task_id)
                undone += len(false)
                if not false:
                    break
        if undone:
            logger.error(
                "%d tasks have ended in Redis but not in this store, and are queued again. Unless "
                "the store was just restored, a worker is using another one: give every process "
                "the same NHSA_STORE_URL, or on one machine the same NHSA_DATA_DIR.",
                undone,
                extra={"action": "recover"},
            )

    def queue_missing(self) -> None:
        """Push the tasks that were stored but never queued, and those that Redis has lost.

        It looks at the oldest, and further only while it finds some missing. Every task gets to
        be among the oldest, so a long queue costs nothing and none is passed over for good.
        """
        emptied = False
        for status in UNFINISHED:
            skip, limit = 0, _PROBE
            while tasks := self._store.oldest(status, skip, limit):
                pushed, emptied = self._queue.offer(tasks, emptied=emptied)
                if pushed:
                    logger.info("Queued %d %s tasks", pushed, status, extra={"action": "recover"})
                if status == "pending":
                    self._store.mark_queued([task.id for task in tasks])
                elif pushed:
                    skip += limit
                else:
                    break
                limit = _PAGE

    def fail_set_aside(self) -> None:
        """Fail the tasks that the queue has dead-lettered for killing their workers."""
        for letter in self._queue.admin.dead_letters():
            self._lifecycle.abandon(self._lifecycle.read(letter.member.encode()), letter.message)
            self._queue.admin.discard([letter.id])

    def expire(self) -> bool:
        before = now() - timedelta(days=self._lifecycle.settings.keep_days)
        return self._store.expire(before, _PAGE, self._lifecycle.files.delete) == _PAGE

    def _is_behind(self, task_id: str, revision: int) -> bool:
        """Whether the store is older than the cache, which only a loss of its data can cause."""
        task = self._store.get(task_id)
        return task is not None and task.revision < revision
