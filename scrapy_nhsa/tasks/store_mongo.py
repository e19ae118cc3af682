"""The task store in MongoDB. Every write names one `_id`, so it can be sharded on its hash."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import date, datetime

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.storage.errors import StorageError, StorageOutage
from scrapy_nhsa.storage.mongo import Mongo, MongoMigrations
from scrapy_nhsa.tasks import store_base
from scrapy_nhsa.tasks.model import StoredTask, instant
from scrapy_nhsa.tasks.store_base import Change, HourlyMetrics, Row, Slot, TaskStore

_DUPLICATE_KEY = 11000
_COUNTERS = ("total_tasks", "completed_tasks", "failed_tasks", "retried_tasks")
MIGRATIONS: MongoMigrations = {}


class MongoTaskStore(TaskStore):
    """A `TaskStore` in MongoDB."""

    def __init__(self, url: str) -> None:
        self._mongo = Mongo(url, store="tasks", version=store_base.FORMAT, migrations=MIGRATIONS)
        self._guard, self.address = self._mongo.guard, self._mongo.address
        self._locked_until = 0.0
        db = self._mongo.db
        self._tasks, self._metrics = db.crawl_tasks, db.task_metrics
        self._cookies = db.task_sessions
        from pymongo import IndexModel

        with self._guard():
            self._tasks.create_indexes([IndexModel(_keys(name)) for name in store_base.INDEXES])
            self._metrics.create_index("date")
            self._cookies.create_indexes([IndexModel("session_id"), IndexModel("updated_at")])

    def add(self, tasks: Sequence[StoredTask]) -> list[StoredTask]:
        from pymongo.errors import BulkWriteError

        known = set()
        with self._guard(), self._promptly(len(tasks)):
            try:
                self._tasks.insert_many(map(_encode, tasks), ordered=False)
            except BulkWriteError as error:
                refusals = error.details["writeErrors"]
                known = {each["index"] for each in refusals if each["code"] == _DUPLICATE_KEY}
                if len(known) < len(refusals) or error.details["writeConcernErrors"]:
                    raise
        new = [task for index, task in enumerate(tasks) if index not in known]
        # They are stored, and will run, even if they cannot be counted.
        with suppress(StorageError), self._guard(), self._promptly():
            for slot, number in Counter(map(store_base.slot, new)).items():
                self._count(slot, "total_tasks", number)
        return new

    def get(self, task_id: str) -> StoredTask | None:
        with self._guard():
            found = self._tasks.find_one({"_id": task_id})
        return _decode(found) if found else None

    def change(self, task_id: str, change: Change) -> tuple[StoredTask | None, bool]:
        while (old := self.get(task_id)) and (new := change(old)):
            # A caller waits for a cancel or a requeue. A worker's result may take long to send.
            is_awaited = new.status in ("cancelled", "pending")
            with self._guard(), self._promptly() if is_awaited else nullcontext():
                unchanged = {"_id": task_id, "revision": old.revision}
                if self._tasks.replace_one(unchanged, _encode(new)).matched_count:
                    if counted := store_base.tally(new):
                        self._count(store_base.slot(new), counted[0], 1, counted[1])
                    return new, True
        return old, False

    def mark_queued(self, task_ids: Sequence[str]) -> None:
        with self._guard(), self._promptly(len(task_ids)):
            pending = {"_id": {"$in": task_ids}, "status": "pending"}
            self._tasks.update_many(pending, {"$set": {"status": "queued"}})

    def find(
        self, filters: Mapping[str, str], skip: int, limit: int, *, newest: bool, until: str = ""
    ) -> list[StoredTask]:
        wanted = {**filters, "created_at": {"$lte": until or "9"}}
        index = _keys(store_base.index_for(filters))
        with self._guard():
            rows = self._tasks.find(wanted, skip=skip, limit=limit, hint=index)
            return [_decode(row) for row in rows.sort("created_at", -1 if newest else 1)]

    def expire(self, before: datetime, limit: int, drop_page: Callable[[str], None]) -> int:
        # A TTL index would leave the pages behind.
        due = {"completed_at": {"$lt": instant(before)}}
        with self._guard():
            rows = list(self._tasks.find(due, ["page_key"], limit=limit))
            for row in rows:
                if row["page_key"]:
                    drop_page(row["page_key"])
            self._tasks.delete_many({**due, "_id": {"$in": [row["_id"] for row in rows]}})
            self._cookies.delete_many({"updated_at": {"$lt": instant(before)}})
        return len(rows)

    def hourly(self, day: date) -> list[HourlyMetrics]:
        with self._guard():
            rows = self._metrics.find({"date": day.isoformat()}).sort(["hour", "platform"])
            return [HourlyMetrics(**row) for row in rows]

    def cookies(self, session_id: str) -> list[str]:
        with self._guard():
            return [row["cookie"] for row in self._cookies.find({"session_id": session_id})]

    def save_cookies(self, session_id: str, changes: Mapping[str, str | None]) -> None:
        with self._guard():
            for name, cookie in changes.items():
                if cookie:
                    row = {"session_id": session_id, "cookie": cookie, "updated_at": instant(now())}
                    self._cookies.replace_one({"_id": name}, row, upsert=True)
                else:
                    self._cookies.delete_one({"_id": name})

    def identity(self) -> str:
        with self._guard():
            found = self._mongo.db.list_collections(filter={"name": self._tasks.name})
            return " ".join(bytes(each["info"].get("uuid", b"")).hex() for each in found)

    def probe(self) -> None:
        with self._guard():  # It matches nothing, and asks every shard.
            self._tasks.update_many({"status": ""}, {"$set": {"status": ""}})

    def close(self) -> None:
        self._mongo.close()

    @contextmanager
    def _promptly(self, documents: int = 1) -> Iterator[None]:
        """Have the server drop a write that waits for a lock, as during `fsyncLock`.

        For a second after that, writes fail at once, so that none piles up behind it.
        """
        import pymongo

        locked = f"MongoDB at {self._mongo.address} takes no writes: it is locked or overloaded"
        if time.monotonic() < self._locked_until:
            raise StorageOutage(locked)
        _ = self._mongo.db.client.is_primary  # Waits out an election, which takes longer.
        try:
            with pymongo.timeout(store_base.LOCKED_SECONDS + documents / 100):
                yield
        except pymongo.errors.PyMongoError as error:
            if not error.timeout:
                raise
            self._locked_until = time.monotonic() + 1
            raise StorageOutage(locked) from error

    def _count(self, slot: Slot, counter: str, number: int, seconds: float | None = None) -> None:
        day, hour, platform = slot
        counts = {
            name: {"$add": [{"$ifNull": [f"${name}", 0]}, number * (name == counter)]}
            for name in _COUNTERS
        }
        mean = {"$ifNull": ["$avg_execution_time", seconds]}
        step = {"$divide": [{"$subtract": [seconds, mean]}, counts["completed_tasks"]]}
        row = {
            "date": day,
            "hour": hour,
            "platform": {"$literal": platform},
            **counts,
            "avg_execution_time": mean if seconds is None else {"$add": [mean, step]},
            "max_execution_time": {"$max": ["$max_execution_time", seconds]},
            "min_execution_time": {"$min": ["$min_execution_time", seconds]},
        }
        self._metrics.update_one({"_id": f"{day} {hour} {platform}"}, [{"$set": row}], upsert=True)


def _keys(index: str) -> list[tuple[str, int]]:
    return [(name.lstrip("-"), -1 if name[0] == "-" else 1) for name in store_base.INDEXES[index]]


def _encode(task: StoredTask) -> Row:
    row = store_base.to_row(task)
    return {"_id": row.pop("id"), **row}


def _decode(row: Row) -> StoredTask:
    return store_base.from_row({**row, "id": row["_id"]})
