"""A task's changes of state. Each gives the changed task, or None where it does not apply."""

from dataclasses import dataclass
from typing import Any

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.tasks.model import FINAL, Result, Status, StoredTask

MAX_RETRY_DELAY = 300
MAX_REASONS = 200
MAX_REASON_LENGTH = 1000


@dataclass(frozen=True)
class TryResult:
    """How one try ended: with a result, or with an error."""

    seconds: float | None
    """None for the time since the try began."""
    result: Result | None = None
    page_key: str | None = None
    error: str | None = None
    permanent: bool = False
    """Another try would end the same way."""


def retry_delay(first: float, retry_count: int) -> float:
    """Seconds before retry number `retry_count`, which counts from 1."""
    return min(first * 2.0 ** (retry_count - 1), MAX_RETRY_DELAY)


def start(task: StoredTask, worker_id: str, lease: str) -> StoredTask | None:
    """Begin a try. It takes over a `processing` task, whose earlier worker must be gone."""
    if task.status in FINAL:
        return None
    return _next(task, status="processing", worker_id=worker_id, lease=lease, started_at=now())


def finish(task: StoredTask, lease: str, outcome: TryResult) -> StoredTask | None:
    """End a try. Only the latest try counts, and none counts after a cancellation."""
    if task.status in FINAL or task.lease != lease:
        return None
    elapsed = max((now() - (task.started_at or task.updated_at)).total_seconds(), 0)
    seconds = elapsed if outcome.seconds is None else outcome.seconds
    task = task.model_copy(update={"execution_time": round(seconds, 4)})
    if outcome.error is None:
        found = {"result": outcome.result, "page_key": outcome.page_key, "error": None}
        return _end(task, status="completed", **found)
    if outcome.permanent or task.retry_count >= task.max_retries:
        return abandon(task, outcome.error)
    noted = _reason(task, outcome.error)
    return _next(task, status="retrying", retry_count=task.retry_count + 1, lease=None, **noted)


def abandon(task: StoredTask, reason: str) -> StoredTask | None:
    return None if task.status in FINAL else _end(task, status="failed", **_reason(task, reason))


def stall(task: StoredTask, lease: str | None) -> StoredTask | None:
    """Mark a task whose worker is gone as `queued`.

    A late result counts until another try starts.
    """
    if task.status != "processing" or task.lease != lease:
        return None
    return _next(task, status="queued", error=f"worker {task.worker_id} stopped answering")


def revive(task: StoredTask, lease: str) -> StoredTask | None:
    """Mark a stalled task as `processing` again, because its worker has been heard from."""
    if task.status != "queued" or task.lease != lease:
        return None
    return _next(task, status="processing", error=None)


def cancel(task: StoredTask) -> StoredTask | None:
    return None if task.status in FINAL else _end(task, status="cancelled")


def requeue(task: StoredTask, status: Status = "failed") -> StoredTask | None:
    """Give a task that has ended with this `status` all its retries again."""
    if task.status != status:
        return None
    return _next(task, status="pending", retry_count=0, completed_at=None, error=None)


def _reason(task: StoredTask, text: str) -> dict[str, Any]:
    reason = redact(text)[:MAX_REASON_LENGTH].encode(errors="replace").decode()
    reasons = [*task.metadata.get("retry_reasons", ()), reason][-MAX_REASONS:]
    return {"error": reason, "metadata": {**task.metadata, "retry_reasons": reasons}}


def _end(task: StoredTask, **changes: Any) -> StoredTask:
    return _next(task, completed_at=now(), lease=None, **changes)


def _next(task: StoredTask, **changes: Any) -> StoredTask:
    return task.model_copy(update={**changes, "updated_at": now(), "revision": task.revision + 1})
