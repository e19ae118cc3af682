"""`scrapy nhsa worker`: a spider whose requests are the messages of the three task lists."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest, ResponseDataLossError
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from scrapy_nhsa.core.errors import NhsaError, SettingError, UnavailableError
from scrapy_nhsa.core.http import retry_after
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.periodic import PeriodicJob
from scrapy_nhsa.core.retry import Retry
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.engine import HandedBack, RunSpec, Source, run_of
from scrapy_nhsa.tasks import messages
from scrapy_nhsa.tasks.attempt import META_KEY, TaskAttempt, Withdrawn
from scrapy_nhsa.tasks.browser import Renderer
from scrapy_nhsa.tasks.download import Unresolved
from scrapy_nhsa.tasks.errors import UnfitError
from scrapy_nhsa.tasks.extract import (
    RENDERED,
    Extractors,
    by_its_bytes,
    page_suffix,
    signs_of_a_cut,
    with_unread,
)
from scrapy_nhsa.tasks.model import Result, StoredTask
from scrapy_nhsa.tasks.queue import priority_of
from scrapy_nhsa.tasks.service import TaskService
from scrapy_nhsa.tasks.states import MAX_RETRY_DELAY, TryResult

logger = logging.getLogger(__name__)

T = TypeVar("T")
Extracted = tuple[Response, Result]

_SMALL_PAGE_BYTES = 200_000
_UPKEEP_SECONDS = 2
_PASSING = (403, 407, 408, 409, 412, 423, 425, 429)
"""The 4xx answers that a later try, or another proxy, may not get."""


class TaskSpider(Spider):
    """Fetches each task that it leases, extracts its content, and stores the result."""

    name = "tasks"

    def __init__(self, service: TaskService, options: Options) -> None:
        super().__init__()
        self._slots = service.settings.concurrency
        self.worker_id = service.settings.worker_id
        self.run_arguments: dict[str, str] = {}  # As a claim over HTTP, which joins the same run.
        self.run_spec = RunSpec(
            keys=lambda _: service.queue.keys,
            sources=self._sources,
            max_leases=self._max_leases,
            manual_outcomes=True,  # `crawled_urls` would grow for ever.
            retry_failed=False,  # The Reconciler fails the task of each dead letter.
        )
        self._storing = 0
        self._service = service
        self._timeout = service.settings.timeout
        self._extract = Extractors(options)
        self._renderer = Renderer(service.settings)
        self._threads = ThreadPoolExecutor(2 * self._slots, "nhsa-task")
        self._retry = Retry("A task waits")
        self._upkeep: asyncio.Task[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        run_of(crawler).note("worker_id", spider.worker_id)
        run_of(crawler).note("slots", spider._slots)
        crawler.signals.connect(spider._opened, signals.engine_started)
        return spider

    async def start(self) -> AsyncIterator[Request]:
        return
        yield

    def _max_leases(self) -> int:
        """A task that only waits for the disk gives its slot to the next, up to a limit."""
        return self._slots + min(self._storing, self._slots)

    def _sources(self) -> list[Source]:
        lanes = self._service.queue.lanes()
        return [Source(lane, partial(self._decode, lane.name)) for lane in lanes]

    async def begin(self, request: Request, attempt: TaskAttempt) -> Request | None:
        """Make the task `processing`, before its request waits for a proxy or for its turn."""
        run = run_of(self.crawler)
        lease = run.lease(request)
        if not attempt.message.named and not attempt.message.problem:
            lease.release(message=messages.write(attempt.message.task))
            raise Withdrawn
        task = await attempt.begin(self.worker_id, run.lease_name(lease))
        # The store has the last word, should a pushed entry use an id again.
        return request.replace(url=task.url) if task.url != attempt.message.task.url else None

    async def closed(self, reason: str) -> None:
        if self._upkeep:
            self._upkeep.cancel()
        await self._renderer.close()
        self._threads.shutdown(wait=False)

    def _opened(self) -> None:
        upkeep = PeriodicJob("upkeep", _UPKEEP_SECONDS)
        self._upkeep = asyncio.create_task(upkeep.run(self._maintain))
        logger.info("Waiting for tasks", extra={"worker_id": self.worker_id, "action": "ready"})

    async def _maintain(self) -> None:
        try:
            await asyncio.to_thread(self._service.check_store)  # The API may start after us.
        except SettingError as error:
            run = run_of(self.crawler)
            run.record_problem(str(error))
            run.worker.stop("other_store")
        else:
            await asyncio.to_thread(self._service.reconciler.step)

    def _decode(self, lane: str, entry: bytes) -> Request:
        self._service.queue.rotation.took(lane)
        message = self._service.lifecycle.read(entry, priority_of(lane))
        attempt = TaskAttempt(message, self._service, self._blocking, self._timeout)
        return Request(
            message.task.url or "data:,",
            self._fetched,
            errback=self._failed,
            meta={META_KEY: attempt, "dont_retry": True},
            dont_filter=True,
        )

    async def _fetched(self, response: Response) -> None:
        attempt: TaskAttempt = response.meta[META_KEY]
        request, task = response.request, attempt.task
        assert request and task
        response = by_its_bytes(response)
        got: Extracted | Exception
        try:
            page, unread = await self._render(attempt, task, response)
            got = page, with_unread(await self._read(task, page), signs_of_a_cut(response) + unread)
        except Exception as error:
            got = error
        await self._end(request, attempt, got)

    async def _failed(self, failure: Failure) -> None:
        request: Request = failure.request  # type: ignore[attr-defined]
        assert isinstance(failure.value, Exception)
        await self._end(request, request.meta[META_KEY], failure.value)

    async def _render(
        self, attempt: TaskAttempt, task: StoredTask, response: Response
    ) -> tuple[Response, list[str]]:
        """The page in a browser, if the task asks for that, and what may be missing from it."""

        async def fetch(request: Request) -> Response:
            request.meta.update(
                {META_KEY: attempt, "dont_retry": True, "dont_obey_robotstxt": True}
            )
            return await self.crawler.engine.download_async(request)

        if not (task.render and isinstance(response, HtmlResponse)):
            return response, []
        attempt.rendering = True
        page, unread = await self._renderer.render(
            response, wait_for=task.wait_for, jar=attempt.jar, fetch=fetch
        )
        page.flags.append(RENDERED)
        return page, unread

    async def _end(
        self, request: Request, attempt: TaskAttempt, got: Extracted | Exception
    ) -> None:
        run = run_of(self.crawler)
        lease = run.lease(request)
        if not attempt.task and not isinstance(got, Withdrawn | HandedBack):
            lease.fail("task_error", _reason(got))  # Set aside, for upkeep to fail.
        lease.handled()
        if isinstance(got, HandedBack):
            return lease.release()
        if not attempt.task:
            return None
        self._storing += 1
        run.sync_soon()
        try:
            task = await self._blocking(self._record, attempt, attempt.task, got)
        except HandedBack:
            return lease.release()
        finally:
            self._storing -= 1
        if task:
            self.crawler.stats.inc_value(f"tasks/{task.status}")
        if task and task.status == "retrying":
            asked = retry_after(got.response) if isinstance(got, HttpError) else 0
            delay = max(self._service.lifecycle.delay(task), min(asked, MAX_RETRY_DELAY))
            lease.release(delay, messages.write(task))
        return None

    def _record(
        self, attempt: TaskAttempt, task: StoredTask, got: Extracted | Exception
    ) -> StoredTask | None:
        lifecycle = self._service.lifecycle
        lifecycle.keep_cookies(task, attempt.jar.changes())
        if isinstance(got, Exception):
            outcome = TryResult(attempt.seconds, error=_reason(got), permanent=_is_permanent(got))
        else:
            page, result = got
            key, address = lifecycle.keep_page(task, page.body, page_suffix(page))
            result = result.model_copy(update={"page": address, "url": result.url or page.url})
            outcome = TryResult(attempt.seconds, result, key)
        return lifecycle.end(task.id, attempt.lease, outcome)[0]

    async def _read(self, task: StoredTask, page: Response) -> Result:
        try:
            # A thread costs an ordinary page more than it saves, as both want the interpreter.
            if isinstance(page, TextResponse) and len(page.body) < _SMALL_PAGE_BYTES:
                return self._extract(task.platform, page)
            return await asyncio.to_thread(self._extract, task.platform, page)
        except NhsaError:
            raise
        except Exception:
            logger.exception("The extractor failed", extra={"task_id": task.id})
            raise

    async def _blocking(self, function: Callable[..., T], /, *args: Any) -> T:
        loop = asyncio.get_running_loop()
        try:
            return await self._retry.run(
                lambda: loop.run_in_executor(self._threads, function, *args),
                give_up=lambda: not self.crawler.crawling,
            )
        except UnavailableError:
            raise HandedBack("the worker is stopping") from None


def _reason(error: object) -> str:
    if isinstance(error, HttpError):
        return f"HTTP {error.response.status}"
    if isinstance(error, ResponseDataLossError):
        return "the connection closed before the whole page had arrived"
    assert isinstance(error, Exception)
    text = messages.describe(error) + certificate_advice(error)
    if isinstance(error, NhsaError | IgnoreRequest) and text:
        return text
    return f"{type(error).__name__}: {text}".removesuffix(": ")


def _is_permanent(error: Exception) -> bool:
    if isinstance(error, HttpError):
        return error.response.status < 500 and error.response.status not in _PASSING
    # A refused address, robots.txt, a redirect loop, or a page that is too large.
    refused = isinstance(error, IgnoreRequest | DownloadCancelledError | UnfitError)
    return refused and not isinstance(error, Unresolved)
