"""One try of one task inside a Scrapy worker."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, Self, TypeVar

from scrapy import Request
from scrapy.exceptions import DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response

from scrapy_nhsa.tasks.cookies import Jar
from scrapy_nhsa.tasks.messages import Message
from scrapy_nhsa.tasks.model import StoredTask
from scrapy_nhsa.tasks.service import TaskService
from scrapy_nhsa.tasks.urls import authorization, endpoint

T = TypeVar("T")

META_KEY = "nhsa_attempt"
_FRESH_SECONDS = 0.2


class Blocking(Protocol):
    """Runs a call off the event loop, and waits out an outage of Redis or a store."""

    async def __call__(self, function: Callable[..., T], /, *args: Any) -> T: ...


class Withdrawn(IgnoreRequest):
    """The task is cancelled, has ended, or is another worker's by now."""


class TaskAttempt:
    """One try of a task.

    It travels in the `meta` of its request, redirects and browser requests.
    """

    def __init__(
        self, message: Message, service: TaskService, blocking: Blocking, timeout: float
    ) -> None:
        self.message = message
        self.lease = ""
        self.task: StoredTask | None = None
        """Set once it is `processing`."""
        self.jar = Jar()
        self.rendering = False
        self._service, self._blocking, self._timeout = service, blocking, timeout
        self._login: str | None = None
        self._began = self._checked = self._spent = 0.0

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return request.meta.get(META_KEY)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    async def begin(self, worker_id: str, lease: str) -> StoredTask:
        """Mark the task as `processing` and return it.

        Raises Withdrawn if there is nothing to fetch.
        """
        lifecycle = self._service.lifecycle
        self.lease = lease
        self.task = task = await self._blocking(lifecycle.begin, self.message, worker_id, lease)
        self._began = self._checked = time.monotonic()
        if not task:
            raise Withdrawn
        if task.login:
            self._login = self._service.vault.open(task.login)
        if task.session_id:
            self.jar = Jar(await self._blocking(lifecycle.cookies, task))
        return task

    async def download(
        self, request: Request, send: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Send one request. Redirects share the task's time; a wait for a turn costs none."""
        await self._check()
        self._sign(request)
        # The browser has a limit of its own, and its requests overlap.
        left = self._timeout if self.rendering else self._timeout - self._spent
        started = time.monotonic()
        try:
            async with asyncio.timeout(left):
                response = await send(request)
        except TimeoutError:
            raise DownloadTimeoutError(f"no answer in {self._timeout:g} seconds") from None
        self._spent += time.monotonic() - started
        self.jar.receive(response, request)
        return response

    async def _check(self) -> None:
        """Raise Withdrawn if the task was cancelled.

        A first request that did not wait is not checked.
        """
        assert self.task
        fresh, self._checked = time.monotonic() - self._checked < _FRESH_SECONDS, 0
        if not fresh:
            current = await self._blocking(self._service.store.get, self.task.id)
            if not current or current.lease != self.lease:
                raise Withdrawn

    def _sign(self, request: Request) -> None:
        assert self.task
        self.jar.send(request)
        if self._login and endpoint(request.url) == endpoint(self.task.url):
            request.headers["Authorization"] = authorization(self._login)
