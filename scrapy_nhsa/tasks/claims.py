"""Leases for workers in other languages.

Each claim is a client of the lease queue that holds one task. All that is needed to act for
it is kept in the task, so any API process can renew or end it.
"""

from contextlib import suppress
from functools import partial

from pydantic import Field

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import Ack, Ending, JoinOptions, LeaseRequest, Leave, Release
from scrapy_nhsa.tasks import messages, states
from scrapy_nhsa.tasks.errors import ConflictError
from scrapy_nhsa.tasks.lifecycle import TaskLifecycle
from scrapy_nhsa.tasks.model import StoredTask, Task
from scrapy_nhsa.tasks.queue import priority_of
from scrapy_nhsa.tasks.states import TryResult

_ONE = LeaseRequest(requests=1, messages=1)
_JOIN = JoinOptions(schedules=False, retry_failed=False, reads_peers=False)


class ClaimedTask(Task):
    """A task that is leased to the caller."""

    lease_seconds: float
    login: str | None = Field(description="The `user:password` that the URL was submitted with.")


class Claims:
    """Leases tasks to workers that call over HTTP."""

    def __init__(self, lifecycle: TaskLifecycle) -> None:
        self._lifecycle, self._queue = lifecycle, lifecycle.queue
        self._seconds = lifecycle.settings.lease_seconds

    def take(self, worker_id: str) -> ClaimedTask | None:
        client = self._client()
        client.join(_JOIN)
        claim = None
        try:
            if task := self._next(client, worker_id):
                login = task.login and self._lifecycle.vault.open(task.login)
                shown = dict(self._lifecycle.shown(task))
                claim = ClaimedTask(**shown, lease_seconds=self._seconds, login=login)
            return claim
        finally:
            if not claim:
                self._leave(client)

    def renew(self, task_id: str, worker_id: str) -> Task:
        task = self._lifecycle.find(task_id)
        lease, client, _ = self._held(task, worker_id)
        if not client.renew():
            raise ConflictError(f"The lease on task {task_id} has run out.")
        if task.status != "processing":
            revive = partial(states.revive, lease=lease)
            task = self._lifecycle.store.change(task_id, revive)[0] or task
        return self._lifecycle.shown(task)

    def report(self, task_id: str, worker_id: str, outcome: TryResult) -> Task:
        """Record the result of a try. Sent twice, as after a lost reply, it counts once."""
        task = self._lifecycle.find(task_id)
        ends = ("completed",) if outcome.error is None else ("retrying", "failed")
        if task.worker_id == worker_id and task.status in ends:
            self._queue.note(task)
            return self._lifecycle.shown(task)
        lease, client, entry_id = self._held(task, worker_id)
        ended, counted = self._lifecycle.end(task_id, lease, outcome)
        if not (ended and counted):
            raise _not_yours(ended or task)
        ending: Ending = Ack(entry_id)
        if ended.status == "retrying":
            ending = Release(entry_id, self._lifecycle.delay(ended), messages.write(ended))
        self._leave(client, ending)
        return self._lifecycle.shown(ended)

    def _next(self, client: QueueClient, worker_id: str) -> StoredTask | None:
        ops: list[Ending] = []
        while leases := client.exchange(ops, want=_ONE).leases:
            entry = leases[0]
            ops = [Ack(entry.id)]
            message = self._lifecycle.read(entry.member, priority_of(entry.lane))
            if not message.named:
                ops = [Release(entry.id, member=messages.write(message.task))]
                continue
            if task := self._lifecycle.begin(message, worker_id, client.ticket(entry)):
                self._queue.rotation.took(entry.lane)
                return task
        return None

    def _held(self, task: StoredTask, worker_id: str) -> tuple[str, QueueClient, int]:
        if task.lease and task.worker_id == worker_id:
            with suppress(ValueError):  # A Scrapy worker's lease is no ticket.
                client = self._client()
                return task.lease, client, client.redeem(task.lease)
        raise _not_yours(task)

    def _client(self) -> QueueClient:
        queue = self._queue
        # Without a `machine`, the client does not die with this process.
        info = {"host": "http", "pid": 0, "quiet": True}
        return QueueClient(queue.connection, queue.keys, self._seconds, queue.lanes(), info)

    def _leave(self, client: QueueClient, *ops: Ending) -> None:
        with suppress(NhsaError):  # Then the lease runs out, which comes to the same.
            client.exchange(ops, leave=Leave())


def _not_yours(task: StoredTask) -> ConflictError:
    return ConflictError(f"Task {task.id} is {task.status}, and not leased to this worker.")
