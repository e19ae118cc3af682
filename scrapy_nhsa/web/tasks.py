"""The routes of the crawl-task service."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date as Date
from datetime import datetime
from pathlib import PurePath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, field_validator, model_validator

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.tasks.claims import ClaimedTask
from scrapy_nhsa.tasks.errors import CursorError
from scrapy_nhsa.tasks.guard import RefusedError
from scrapy_nhsa.tasks.model import Input, Name, Result, Status, Submission, Task, TaskPage
from scrapy_nhsa.tasks.service import MAX_BATCH, MAX_PAGE, Sender, TaskService
from scrapy_nhsa.tasks.states import TryResult
from scrapy_nhsa.tasks.store_base import HourlyMetrics
from scrapy_nhsa.tasks.vault import mask_named
from scrapy_nhsa.web import downloads
from scrapy_nhsa.web.auth import Authorized
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tokens import Caller

Id = Annotated[str, Path(max_length=200)]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
_Replies = dict[int | str, dict[str, Any]]
_UNKNOWN: _Replies = {404: {"description": "There is no such task."}}
_CONFLICT: _Replies = {409: {"description": "The task's state does not allow this."}}
_REUSED: _Replies = {409: {"description": "The Idempotency-Key was used for another request."}}
_NONE_WAITS: _Replies = {204: {"description": "None waits."}}
_Sent = tuple[str | None, Sender]
_MAX_AGENT = 500


class Batch(Input):
    tasks: list[Submission] = Field(min_length=1, max_length=MAX_BATCH)


class Tasks(BaseModel):
    tasks: list[Task]


class DeadLetters(Tasks):
    total: int


class TaskQuery(BaseModel, extra="forbid"):
    status: Status | None = None
    platform: Name | None = None
    session_id: Name | None = None
    limit: Limit = 10
    cursor: str | None = Field(None, max_length=200, description="The last page's `next`.")


class Range(BaseModel, extra="forbid"):
    """One page of a list, by its offset."""

    limit: Limit = 10
    offset: int = Field(0, ge=0, lt=2**31)


class Oldest(BaseModel, extra="forbid"):
    """How many of the oldest dead letters to queue again."""

    limit: Limit = MAX_PAGE


class Day(BaseModel, extra="forbid"):
    date: Date | None = None


class Claimant(Input):
    """The worker that claims a task over HTTP."""

    worker_id: Name | None = Field(None, description="By default, the name in the JWT.")


class LeaseRenewal(Claimant):
    """A worker's renewal of its lease on a task."""

    status: Literal["processing"] = "processing"
    updated_at: datetime | None = Field(None, strict=False, description="Not used.")


class TryReport(Claimant):
    """A worker's report of how its try ended."""

    status: Literal["completed", "failed"]
    result: Result | None = None
    error: str | None = Field(None, description="Why the try failed.")
    retry: bool = Field(True, description="False if another try would fail too.")
    execution_time: float | None = Field(None, ge=0, lt=10**9, description="In seconds.")

    @field_validator("result")
    @classmethod
    def _fits(cls, result: Result | None) -> Result | None:
        return result and result.checked()

    @model_validator(mode="after")
    def _complete(self) -> "TryReport":
        if self.status == "completed" and not self.result:
            raise ValueError("result is required when status is completed")
        return self

    def outcome(self) -> TryResult:
        if self.status == "completed":
            return TryResult(self.execution_time, self.result)
        error = self.error or "the worker gave no reason"
        return TryResult(self.execution_time, error=error, permanent=not self.retry)


def router(services: Services) -> APIRouter:
    routes = APIRouter()
    routes.include_router(_public(services.tasks), prefix="/api/v1/crawl", tags=["tasks"])
    routes.include_router(_internal(services.tasks), prefix="/internal/tasks", tags=["workers"])
    return routes


def _public(service: TaskService) -> APIRouter:
    routes = APIRouter()

    async def sender(
        request: Request,
        caller: Authorized,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> _Sent:
        host, port = request.client or ("", 0)
        agent = request.headers.get("user-agent", "")[:_MAX_AGENT]
        origin = {"user_agent": agent, "ip_address": host}
        key = idempotency_key and f"{caller.name} {idempotency_key}"
        return key, Sender(origin, caller.name, f"{host}:{port}" if port else "")

    Sent = Annotated[_Sent, Depends(sender)]

    @routes.post("/tasks", status_code=201, responses=_REUSED)
    def submit(submission: Submission, sent: Sent, response: Response) -> Task:
        """Submit a page. Once this answers 201, the task is stored and will be run."""
        with _field(RefusedError, "body", "url"):
            task = service.submit(submission, *sent)
        response.headers["Location"] = f"/api/v1/crawl/tasks/{task.id}"
        return task

    @routes.post("/tasks/batch", status_code=201, responses=_REUSED)
    def submit_many(batch: Batch, sent: Sent) -> Tasks:
        """Submit many pages. If one is refused, none is queued."""
        for number, submission in enumerate(batch.tasks):
            with _field(RefusedError, "body", "tasks", number, "url"):
                service.guard.check(submission.url)
        return Tasks(tasks=service.submit_all(batch.tasks, *sent))

    @routes.get("/tasks")
    def list_tasks(listing: Annotated[TaskQuery, Query()], caller: Authorized) -> TaskPage:
        """A page of tasks, newest first."""
        with _field(CursorError, "query", "cursor"):
            page = service.list(**dict(listing), reader=caller.name)
        return TaskPage(tasks=[_shown_to(caller, task) for task in page.tasks], next=page.next)

    @routes.get("/tasks/{id}", responses=_UNKNOWN)
    def read_task(id: Id, caller: Authorized) -> Task:
        return _shown_to(caller, service.get(id, caller.name))

    @routes.get(
        "/tasks/{id}/page",
        response_class=Response,
        responses={200: {"content": {downloads.BYTES: {}}}, **_UNKNOWN},
    )
    def read_page(id: Id) -> Response:
        """The stored page. It comes as a download, so that its scripts never run on this origin."""
        page, result = service.page(id), service.get(id).result or Result()
        suffix = PurePath(result.page or "").suffix or (
            ".pdf" if file_type(page) == "pdf" else ".bin"
        )
        return downloads.file(page, result.title.strip() or id, suffix)

    @routes.delete("/tasks/{id}", responses=_UNKNOWN | _CONFLICT)
    def cancel_task(id: Id, caller: Authorized) -> Task:
        """Cancel a task that has not ended. A late result does not undo this."""
        return service.cancel(id, caller.name)

    @routes.post("/tasks/{id}/undo-cancel", responses=_UNKNOWN | _CONFLICT)
    def undo_cancel(id: Id) -> Task:
        """Queue a cancelled task again, with all its retries."""
        return service.undo_cancel(id)

    @routes.get("/dead-letters")
    def list_dead_letters(part: Annotated[Range, Query()], caller: Authorized) -> DeadLetters:
        """Failed tasks, oldest first."""
        tasks = [_shown_to(caller, task) for task in service.dead_letters(part.limit, part.offset)]
        return DeadLetters(tasks=tasks, total=service.queue.figures().dead_letters)

    @routes.post("/dead-letters/requeue")
    def requeue_dead_letters(oldest: Annotated[Oldest, Query()]) -> Tasks:
        """Queue the oldest dead letters again."""
        return Tasks(tasks=service.requeue_oldest(oldest.limit))

    @routes.post("/dead-letters/{id}/requeue", responses=_UNKNOWN | _CONFLICT)
    def requeue_dead_letter(id: Id) -> Task:
        """Queue a failed task again, with all its retries."""
        return service.requeue(id)

    @routes.get("/hourly-metrics")
    def hourly_metrics(day: Annotated[Day, Query()]) -> list[HourlyMetrics]:
        """One row for each hour and platform of a day in Beijing, by default today."""
        return service.hourly(day.date or now().date())

    return routes


def _internal(service: TaskService) -> APIRouter:
    routes = APIRouter()

    @routes.post("/claim", response_model=ClaimedTask, responses=_NONE_WAITS)
    def claim_task(
        caller: Authorized, claimant: Annotated[Claimant | None, Body()] = None
    ) -> ClaimedTask | Response:
        """Lease the next task. Renew the lease or report the result within `lease_seconds`."""
        name = (claimant and claimant.worker_id) or caller.name
        return service.claims.take(name) or Response(status_code=204)

    @routes.put("/{id}/status", responses=_UNKNOWN | _CONFLICT)
    def renew_lease(id: Id, heartbeat: LeaseRenewal, caller: Authorized) -> Task:
        """Renew the lease. 409 means stop: the task is cancelled, or is no longer this worker's."""
        return service.claims.renew(id, heartbeat.worker_id or caller.name)

    @routes.put("/{id}/result", responses=_UNKNOWN | _CONFLICT)
    def report_result(id: Id, report: TryReport, caller: Authorized) -> Task:
        """End the try. A failed one is retried while the task has retries left."""
        return service.claims.report(id, report.worker_id or caller.name, report.outcome())

    return routes


def _shown_to(caller: Caller, task: Task) -> Task:
    """The task as this caller may see it: a read-only token gets none of its secrets."""
    if caller.role != "read":
        return task
    return task.model_copy(update={"metadata": mask_named(task.metadata)})


@contextmanager
def _field(kind: type[Exception], *place: str | int) -> Iterator[None]:
    """Turn an error of this kind into a 422 for one field, as the model's own checks would."""
    try:
        yield
    except kind as error:
        problem = {"loc": place, "msg": str(error), "type": "value_error"}
        raise RequestValidationError([problem]) from None
