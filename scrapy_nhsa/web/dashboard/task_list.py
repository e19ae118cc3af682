"""The task list as the page polls it: without the results, which can have megabytes each."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from scrapy_nhsa.tasks.model import Result, Task, TaskPage
from scrapy_nhsa.tasks.service import MAX_PAGE
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.tasks import TaskQuery


class QueueSummary(BaseModel):
    """The task queue's figures."""

    waiting: int
    retrying: int
    dead_letters: int
    workers: int
    blocked_by: str | None = Field(description="Why Redis takes no writes, so that no task moves.")


class HeadingQuery(TaskQuery):
    ids: str | None = Field(None, max_length=10_000, description="Just these, between commas.")


def router(services: Services) -> APIRouter:
    routes = APIRouter(prefix="/api/v1/dashboard", tags=["dashboard"])

    @routes.get("/tasks")
    def list_task_headings(listing: Annotated[HeadingQuery, Query()]) -> TaskPage:
        """As `/api/v1/crawl/tasks`, with no metadata, and of each result only the title."""
        if listing.ids:
            found = map(services.tasks.store.get, listing.ids.split(",")[:MAX_PAGE])
            return TaskPage(tasks=[_heading(task.shown({})) for task in found if task], next=None)
        page = services.tasks.list(**listing.model_dump(exclude={"ids"}))
        return TaskPage(tasks=[*map(_heading, page.tasks)], next=page.next)

    @routes.get("/queue")
    def read_queue() -> QueueSummary:
        """The tasks in Redis, and the live workers."""
        seen = services.tasks.queue.figures()
        return QueueSummary(
            waiting=seen.waiting,
            retrying=seen.retrying,
            dead_letters=seen.dead_letters,
            workers=len(seen.workers),
            blocked_by=services.redis_problem(),
        )

    return routes


def _heading(task: Task) -> Task:
    result = task.result and Result(title=task.result.title[:200])
    return task.model_copy(update={"metadata": {}, "result": result})
