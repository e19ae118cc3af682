"""The task service's side of Redis. Leases, delays and recovery are those of `leases`."""

import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.ops import Lane
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.redis.scripts import Script
from scrapy_nhsa.tasks import messages
from scrapy_nhsa.tasks.keys import LANES, TaskKeys
from scrapy_nhsa.tasks.model import FINAL, StoredTask, instant

PATIENCE = 10
"""A list has the next turn once so many tasks of higher priority have gone before it."""

REPEAT_SECONDS = 120
"""For so long, the same submission may be a repeat after a lost reply."""

_BATCH = 1000
_ANNOUNCED_SECONDS, _RENEWED_SECONDS = 10, 3
_OFFER, _NOTE, _WAITING, _RECENT = (
    Script(__package__, name) for name in ("offer", "note", "waiting", "recent")
)
_WITHDRAW, _REPEAT = Script(__package__, "withdraw"), Script(__package__, "repeat")


@dataclass(frozen=True)
class TaskWorker:
    """A live task worker, with how many of its `slots` are `held`."""

    id: str
    host: str
    pid: int
    held: int
    slots: int


@dataclass(frozen=True)
class TaskFigures:
    """The task queue now, and the tries that ended in the last `seconds`."""

    seconds: int
    queued: dict[str, int]
    retrying: int
    dead_letters: int
    workers: list[TaskWorker]
    """The live `scrapy nhsa worker` processes. Those that claim over HTTP are not among them."""
    completed: int
    failed: int
    retried: int
    seconds_spent: float
    """By the tries that the three numbers above count."""

    @property
    def waiting(self) -> int:
        return sum(self.queued.values())

    @property
    def ended(self) -> int:
        return self.completed + self.failed

    @property
    def tries(self) -> int:
        return self.ended + self.retried

    @property
    def busy_workers(self) -> int:
        """How many workers have no free slot."""
        return sum(worker.held >= worker.slots for worker in self.workers)


class PriorityRotation:
    """The order in which one process takes from the lists: by priority, but starving none."""

    def __init__(self) -> None:
        self._passed = dict.fromkeys(LANES, 0)

    def order(self) -> list[str]:
        return sorted(LANES, key=lambda lane: self._passed[lane] < PATIENCE)

    def took(self, lane: str) -> None:
        order = self.order()
        for had_its_turn in order[: order.index(lane) + 1]:
            self._passed[had_its_turn] = 0
        for lower in order[order.index(lane) + 1 :]:
            self._passed[lower] += LANES.index(lower) > LANES.index(lane)


def holder(lease: str) -> str:
    """A task's `lease` begins with the id of the member that holds it."""
    return lease.partition(":")[0]


def priority_of(lane: str) -> int:
    return LANES.index(lane) + 1 if lane in LANES else 2


class TaskQueue:
    """The task lists and the status cache. Calls block, and raise UnavailableError in an outage."""

    def __init__(self, options: Options, connection: Connection) -> None:
        self.connection = connection
        self.keys = keys = TaskKeys.from_options(options, connection)
        self.rotation = PriorityRotation()
        self._client = connection.client
        self._explained = connection.explained
        self.admin = RunAdmin(connection, keys)
        self._lists = [keys.lane(name) for name in LANES]

    def lanes(self) -> list[Lane]:
        return [Lane(name, self.keys.lane(name)) for name in self.rotation.order()]

    def ping(self) -> None:
        with self._explained():
            self._client.ping()

    def probe(self) -> None:
        """Raise unless Redis takes a write. A full or read-only server still answers `ping`."""
        with self._explained():
            self._client.zadd(self.keys["heartbeats"], {"": 0}, xx=True)  # It changes nothing.

    def announce_store(self, identity: str, address: str) -> None:
        """Tell workers which store the API uses. That lapses soon after the API has ended."""
        text = json.dumps({"identity": identity, "address": address})
        with self._explained():
            self._client.set(self.keys.store, text, ex=_ANNOUNCED_SECONDS)

    def announced_store(self) -> dict[str, Any]:
        """The `identity` and `address` of the API's store; nothing, if no API is running."""
        with self._explained():
            return _object(cast("bytes | None", self._client.get(self.keys.store)))

    def is_api_running(self) -> bool:
        """Whether an API renews its announcement. If there is one, this takes a few seconds."""
        with self._explained():
            if not self._client.exists(self.keys.store):
                return False
            time.sleep(_RENEWED_SECONDS)
            left = self._client.pttl(self.keys.store) / 1000
        return left > _ANNOUNCED_SECONDS - _RENEWED_SECONDS

    def key_for(self, request: str, connection: str) -> str:
        """An idempotency key for a submission that has none: a new one, unless it is a repeat."""
        args: list[Any] = [uuid.uuid4().hex, connection, REPEAT_SECONDS]
        with self._explained():
            return str(_REPEAT(self._client, [self.keys.unconfirmed(request)], args).decode())

    def confirm(self, requests: Sequence[str]) -> None:
        """Note that the replies to these submissions have arrived, so the same again is new."""
        with self._explained():
            self._client.delete(*map(self.keys.unconfirmed, requests))

    def offer(self, tasks: Sequence[StoredTask], *, emptied: bool = False) -> tuple[int, bool]:
        """Push the tasks that Redis does not have.

        Returns how many those were, and whether someone has deleted the lists but not the status
        cache. If so, the caller offers its other tasks again, with `emptied`.
        """
        keys = [*self._lists, *self.keys.outside_lanes]
        keys += [self.keys.status(task.id) for task in tasks]
        args: list[Any] = [int(emptied)]
        for task in tasks:
            waiting = task.model_copy(update={"status": "queued"})
            args += [
                _lane_of(task) + 1,
                task.revision,
                messages.write(waiting),
                _cache_entry(waiting),
            ]
        with self._explained():
            pushed, belied = _OFFER(self._client, keys, args)
        return pushed, emptied or bool(belied)

    def note(self, task: StoredTask) -> None:
        """Bring the status cache, the dead letters and the recent counts up to date."""
        keys = [self.keys.status(task.id), self.keys.dead_letters, self.keys.recent]
        letter = messages.write(task) if task.status == "failed" else ""
        with self._explained():
            _NOTE(self._client, keys, [_cache_entry(task), letter])

    def withdraw(self, task: StoredTask) -> None:
        """Take out the waiting message of a task, as it stood before it was cancelled."""
        keys = [self._lists[_lane_of(task)], self.keys["recovered"], self.keys["delayed"]]
        pushed = messages.write(task.model_copy(update={"status": "queued"}))
        with self._explained():
            _WITHDRAW(self._client, keys, [pushed, _start_of_message(task.id)])

    def endings(self, task_ids: Sequence[str]) -> dict[str, int]:
        """The revision of each of these tasks that the status cache shows as ended."""
        with self._explained():
            cached = cast("list[Any]", self._client.mget([*map(self.keys.status, task_ids)]))
        return {
            task_id: entry["revision"]
            for task_id, entry in zip(task_ids, map(_object, cached), strict=True)
            if entry.get("status") in FINAL and isinstance(entry.get("revision"), int)
        }

    def forget(self, task_id: str) -> None:
        with self._explained():
            self._client.delete(self.keys.status(task_id))

    def cache_waiting(self) -> None:
        """Enter in the status cache every task that has a message, lest it be pushed again."""
        client: Any = self._client
        entries: list[bytes | str] = [*self.admin.members_outside_lanes()]
        with self._explained():
            entries += [entry for key in self._lists for entry in client.lrange(key, 0, -1)]
            ids = [each for entry in entries if isinstance(each := _object(entry).get("id"), str)]
            for start in range(0, len(ids), _BATCH):
                batch = ids[start : start + _BATCH]
                _WAITING(client, [*map(self.keys.status, batch)], batch)

    def letters(self, offset: int, limit: int) -> list[bytes]:
        with self._explained():
            found = self._client.lrange(self.keys.dead_letters, offset, offset + limit - 1)
        return cast("list[bytes]", found)

    def find_letter(self, task_id: str) -> bytes | None:
        start, offset = _start_of_message(task_id), 0
        while letters := self.letters(offset, _BATCH):
            if letter := next((each for each in letters if each.startswith(start)), None):
                return letter
            offset += _BATCH
        return None

    def drop_letter(self, letter: bytes) -> None:
        with self._explained():
            self._client.lrem(self.keys.dead_letters, 1, cast("str", letter))

    def holders(self) -> set[str]:
        """The ids of all who hold leases, or could, and are alive."""
        return set(self.admin.census(()).workers)

    def figures(self, seconds: int = 1) -> TaskFigures:
        """The figures, from Redis alone. It keeps the tries of one hour."""
        census = self.admin.census(self.lanes())
        with self._explained():
            recent = _RECENT(self._client, [self.keys.recent], [seconds])
            dead_letters = self._client.llen(self.keys.dead_letters)
        workers = [
            TaskWorker(notes["worker_id"], info["host"], info["pid"], info["held"], notes["slots"])
            for info in census.workers.values()
            if "slots" in (notes := info.get("notes") or {})
        ]
        queued = {lane: census.waiting[lane] for lane in LANES}
        tries = json.loads(recent)
        return TaskFigures(seconds, queued, census.delayed, dead_letters, workers, **tries)


def _lane_of(task: StoredTask) -> int:
    """Its place in `LANES`."""
    return task.priority - 1 if task.priority in (1, 2) else 2


def _object(text: bytes | str | None) -> dict[str, Any]:
    """Parse a JSON object, or give an empty one: other programs write to these keys too."""
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(value := json.loads(text or ""), dict):
            return value
    return {}


def _start_of_message(task_id: str) -> bytes:
    return json.dumps({"id": task_id}, ensure_ascii=False, separators=(",", ":"))[:-1].encode()


def _cache_entry(task: StoredTask) -> str:
    fields = ("id", "status", "revision", "retry_count", "worker_id", "execution_time")
    entry = {name: getattr(task, name) for name in fields}
    return json.dumps({**entry, "updated_at": instant(task.updated_at)}, ensure_ascii=False)
