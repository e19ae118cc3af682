"""`/health`: whether Redis and the store take writes."""

import asyncio
import time
from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel

from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.web.errors import is_browsing
from scrapy_nhsa.web.services import Services

PATIENCE_SECONDS = 5
REST_SECONDS = 0.1

State = Literal["ok", "down"]


class Health(BaseModel):
    """The reply of `/health`. It gives no address and no reason, as it needs no credential."""

    status: State
    redis: State
    store: State


class _Probe:
    """Runs one health probe for all who are waiting for it.

    It has its own thread, because an outage ties up the routes' thread pool.
    """

    def __init__(self, problem: Callable[[], str | None]) -> None:
        self._problem = problem
        self._thread = Background("health")
        self._asking: asyncio.Task[str | None] | None = None
        self._rested_at = 0.0

    async def state(self) -> State:
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        done, _ = await asyncio.wait([self._asking], timeout=PATIENCE_SECONDS)
        return "ok" if done and done.pop().result() is None else "down"

    async def _ask(self) -> str | None:
        """Run the probe sparingly: it writes, anyone may ask for it, and tasks need the store."""
        await asyncio.sleep(self._rested_at - time.monotonic())
        problem = await self._thread.run(self._problem)
        self._rested_at = time.monotonic() + REST_SECONDS
        return problem


def router(services: Services) -> APIRouter:
    routes = APIRouter(tags=["operations"])
    probes = _Probe(services.redis_problem), _Probe(services.store_problem)

    @routes.head("/health", include_in_schema=False)  # As some monitors ask.
    @routes.get("/health", responses={503: {"model": Health, "description": "A part is down"}})
    async def health(request: Request, response: Response) -> Health:
        """Whether Redis and the store take writes. It needs no credential."""
        redis, store = await asyncio.gather(*(probe.state() for probe in probes))
        well = redis == store == "ok"
        reply = Health(status="ok" if well else "down", redis=redis, store=store)
        if not well and is_browsing(request):
            raise HTTPException(503, reply.model_dump_json())
        response.status_code = 200 if well else 503
        return reply

    return routes
