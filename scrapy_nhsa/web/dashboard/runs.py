"""The routes that watch and steer a crawl."""

import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Path, Query

from scrapy_nhsa.core.errors import NhsaError, UnavailableError
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.web.dashboard.model import Paging
from scrapy_nhsa.web.services import Services

Spider = Annotated[str, Path(max_length=200, pattern=r"^[^\x00-\x1f{}]+$", examples=["nhsa"])]

_ERROR_FIELDS = ("timestamp", "type", "url", "message")


def router(services: Services) -> APIRouter:
    routes = APIRouter(
        prefix="/api/v1/runs/{spider}",
        tags=["crawls"],
        dependencies=[Depends(_refusals, scope="function")],
        responses={409: {"description": "There is no such crawl, or its keys cannot be used."}},
    )

    @routes.get("")
    def read_run(spider: Spider) -> dict[str, Any]:
        """What `scrapy nhsa status --json` prints, and `errors`: the latest 100, newest first.

        `failing` counts the failed requests and lists, and `cause` is what else is wrong.
        `status` is `waiting` while the site asks for that.
        """
        run = services.run(spider)
        status = run.status()
        failing = status["queues"]["failed"] + sum("error" in each for each in status["columns"])
        # A run can also fail with no request to retry, as when its disk is full.
        cause = status["last_error"] if status["status"] == "error" and not failing else ""
        failing += bool(cause) + bool(status["blocked_by"])
        if status["status"] == "running" and status["waits_until"]:
            status["status"] = "waiting"
        more = {"failing": failing, "cause": cause, "errors": [*map(_error, run.errors())]}
        return _encodable(status | more)

    @routes.get("/failed")
    def list_failed(spider: Spider, paging: Annotated[Paging, Query()]) -> dict[str, Any]:
        """The requests that are failed now, which `retry` would queue: `total`, and `failed`."""
        failed = [*services.run(spider).failed()]
        failed.sort(key=lambda each: (str(each["timestamp"]), each["id"]), reverse=True)
        return _encodable({"total": len(failed), "failed": [*map(_error, failed[paging.part])]})

    @routes.post("/retry")
    def retry_failed(spider: Spider) -> dict[str, int]:
        """Queue the failed requests again. `queued` is their number."""
        return {"queued": services.run(spider).retry()}

    @routes.post("/{action}")
    def steer_run(spider: Spider, action: Literal["pause", "resume", "stop"]) -> dict[str, int]:
        """Pause, resume or stop the crawl. `workers` is how many workers are alive to obey."""
        run = services.run(spider)
        return {"workers": {"pause": run.pause, "resume": run.resume, "stop": run.stop}[action]()}

    return routes


def _error(error: dict[str, Any]) -> dict[str, str]:
    return {name: redact(str(error.get(name) or "")) for name in _ERROR_FIELDS}


def _encodable(reply: dict[str, Any]) -> dict[str, Any]:
    """Other programs write a crawl's keys too, and what they write need not be UTF-8."""
    return dict(json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace")))


async def _refusals() -> AsyncIterator[None]:
    try:
        yield
    except UnavailableError:
        raise
    except NhsaError as error:
        raise HTTPException(409, str(error)) from None
