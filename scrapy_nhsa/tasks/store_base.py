"""What a task store does, whichever database is behind it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Self

from pydantic import BaseModel

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.tasks.model import StoredTask

FORMAT = 1
LOCKED_SECONDS = 3
"""How long a write waits for a locked store. It must give up before its caller does."""

INDEXES = {
    "by_status": ("status", "-created_at"),
    "by_session": ("session_id", "-created_at"),
    "by_platform": ("platform", "-created_at"),
    "by_platform_and_status": ("platform", "status", "-created_at"),
    "by_creation": ("-created_at",),
    "by_completion": ("completed_at",),
    "platform_status": ("platform", "status"),
    "status_retries": ("status", "retry_count", "max_retries"),
}
"""Of `crawl_tasks`. A `-` means descending. The last two serve operators' own counts."""

Row = dict[str, Any]
Change = Callable[[StoredTask], StoredTask | None]
Slot = tuple[str, int, str]
"""Date, hour and platform: one row of `task_metrics`."""


class HourlyMetrics(BaseModel):
    """One platform's task figures for one hour.

    Tasks count in the hour, in Beijing, in which they were submitted, ended or put off.
    """

    date: str
    hour: int
    platform: str
    total_tasks: int
    completed_tasks: int
    failed_tasks: int
    retried_tasks: int
    avg_execution_time: float | None
    max_execution_time: float | None
    min_execution_time: float | None


class TaskStore(ABC):
    """The stored tasks. It blocks, is safe for threads and processes, and writes durably."""

    address: str
    """Where it is, fit to show."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def add(self, tasks: Sequence[StoredTask]) -> list[StoredTask]:
        """Store the tasks whose id is new, and return those."""

    @abstractmethod
    def get(self, task_id: str) -> StoredTask | None: ...

    @abstractmethod
    def change(self, task_id: str, change: Change) -> tuple[StoredTask | None, bool]:
        """Apply `change` atomically. Return the task as it now is, and whether it changed."""

    @abstractmethod
    def mark_queued(self, task_ids: Sequence[str]) -> None:
        """`pending` becomes `queued`. A task that a worker has already taken is left alone."""

    @abstractmethod
    def find(
        self, filters: Mapping[str, str], skip: int, limit: int, *, newest: bool, until: str = ""
    ) -> list[StoredTask]:
        """Those created up to `until`, oldest or `newest` first. Ties keep their order."""

    def oldest(self, status: str, skip: int, limit: int) -> list[StoredTask]:
        return self.find({"status": status}, skip, limit, newest=False)

    @abstractmethod
    def expire(self, before: datetime, limit: int, drop_page: Callable[[str], None]) -> int:
        """Delete up to `limit` tasks that ended before then, each after its page; and cookies."""

    @abstractmethod
    def hourly(self, day: date) -> list[HourlyMetrics]: ...

    @abstractmethod
    def cookies(self, session_id: str) -> list[str]:
        """A session's sealed cookies."""

    @abstractmethod
    def save_cookies(self, session_id: str, changes: Mapping[str, str | None]) -> None:
        """Set cookies, or with None delete them, by a name that is unique among all sessions.

        Each is a row of its own, so tasks that run side by side keep each other's cookies.
        """

    @abstractmethod
    def identity(self) -> str:
        """What tells the store from any other, even from its copy, by whichever address."""

    @abstractmethod
    def probe(self) -> None:
        """Raise StorageError unless the store takes a write. No data changes."""

    @abstractmethod
    def close(self) -> None: ...


def index_for(filters: Mapping[str, str]) -> str:
    """The index that gives a listing in order. Planners guess badly while a store is young."""
    if "session_id" in filters:
        return "by_session"
    if "platform" in filters:
        return "by_platform_and_status" if "status" in filters else "by_platform"
    return "by_status" if filters else "by_creation"


def to_row(task: StoredTask) -> Row:
    """A task as a row. Callers' own data is JSON text, as MongoDB refuses some names."""
    row = task.model_dump(mode="json")
    row["metadata"] = json.dumps(task.metadata, ensure_ascii=False)
    if task.result:
        row["result"]["extra"] = json.dumps(task.result.extra, ensure_ascii=False)
    return row


def from_row(row: Row) -> StoredTask:
    result = row["result"] and {**row["result"], "extra": json.loads(row["result"]["extra"])}
    return StoredTask.model_validate(
        {**row, "metadata": json.loads(row["metadata"]), "result": result}
    )


def slot(task: StoredTask) -> Slot:
    moment = task.updated_at.astimezone(BEIJING)
    return moment.date().isoformat(), moment.hour, task.platform


def tally(task: StoredTask) -> tuple[str, float | None] | None:
    """The counter that a task's latest change raises, and the time that it adds to the mean."""
    if task.status == "completed":
        return "completed_tasks", task.execution_time
    counter = {"failed": "failed_tasks", "retrying": "retried_tasks"}.get(task.status)
    return (counter, None) if counter else None
