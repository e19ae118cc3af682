"""The scheduler: one queue for all workers, from which requests are leased, not popped."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Self, cast

from redis import Redis, RedisError
from scrapy import Request, Spider, dupefilters, signals
from scrapy.core import scheduler as plain
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.exceptions import DontCloseSpider
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.misc import load_object
from twisted.internet.defer import Deferred

from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.dupefilter import DupeFilter, RFPDupeFilter, build_filter
from scrapy_nhsa.engine import internals, run_of, scrapy_redis_settings
from scrapy_nhsa.engine.codec.requests import bare_push
from scrapy_nhsa.engine.codec.values import CodecError
from scrapy_nhsa.engine.held.lease import parent_is_revoked, parent_lease
from scrapy_nhsa.engine.items.feeds import Feeds
from scrapy_nhsa.engine.scrapy_redis_subclasses import (
    check_scheduler,
    is_built_from_server,
    overrides,
)
from scrapy_nhsa.engine.worker import garbage, output
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.repeats import RepeatShortcut
from scrapy_nhsa.engine.worker.start import SharedStart
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import Problem, Push

logger = logging.getLogger(__name__)


class Scheduler(plain.BaseScheduler):
    """Shares a crawl's requests through Redis. No method but `flush` waits for it.

    A request leaves Redis only when its callback has ended, its own requests are queued and its
    items have left the pipelines.
    """

    _worker: Worker
    _start: SharedStart

    def __init__(self, crawler: Crawler, dupefilter: BaseDupeFilter) -> None:
        self.df = dupefilter
        self.spider, self.stats = crawler.spider, crawler.stats
        self._crawler = crawler
        self._refusal: NhsaError | None = None
        self._opened: Deferred[None] | None = None
        self._early: list[Request] | None = []
        """What a subclass enqueues before the worker has joined. None afterwards."""
        self._options = Options(crawler.settings)
        self._run = run_of(crawler)
        self._run.schedule()
        # On the instance, so that what a subclass's own method raises is caught too.
        vars(self)["enqueue_request"] = partial(self._enqueue_or_fail_parent, self.enqueue_request)
        if overrides(type(self), "open"):
            vars(self)["open"] = partial(self._open_fully, self.open)
        crawler.signals.connect(self._idle, signals.spider_idle)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Under `scrapy fetch` and the like, gives Scrapy's own, which leaves the crawl alone."""
        if is_inspection_command():
            return cast("Self", plain.Scheduler.from_crawler(crawler))
        filter_class = load_object(crawler.settings["DUPEFILTER_CLASS"])
        if not crawler.settings.getpriority("DUPEFILTER_CLASS"):
            logger.info("DUPEFILTER_CLASS is not set: using scrapy_nhsa.dupefilter.DupeFilter.")
            filter_class = DupeFilter
        elif issubclass(filter_class, dupefilters.RFPDupeFilter):
            logger.warning(
                "DUPEFILTER_CLASS %s keeps what it has seen in this process, so each worker "
                "filters separately. To share it, use scrapy_nhsa.dupefilter.DupeFilter.",
                filter_class.__name__,
            )
        try:
            check_scheduler(cls)
            return cls(crawler, build_filter(filter_class, crawler))
        except NhsaError as error:  # Only `open` can end the crawl without a traceback.
            refusing = Scheduler(crawler, BaseDupeFilter())
            refusing._refusal = error
            return cast("Self", refusing)

    @cached_property
    def server(self) -> Redis:
        """The crawl's blocking client."""
        return self._run.connect()[0].client

    @cached_property
    def persist(self) -> bool:
        return self._options.flag("SCHEDULER_PERSIST", True)

    def open(self, spider: Spider) -> Deferred[None]:
        async def open_all() -> None:
            options = self._options
            if self._refusal:
                raise self._run.abort_startup(self._refusal)
            if isinstance(self.df, RFPDupeFilter):
                self.df.prepare(self._crawler)
            scrapy_redis_settings.warn_of_settings(options, spider)
            asked_at = time.time()
            self._worker = worker = await self._run.join(getattr(self.df, "identity", "url"))
            self._start = SharedStart(worker)
            Feeds(worker.joined, asked_at).install(self._crawler)
            if (
                scrapy_redis_settings.uses_scrapy_redis_names(options)
                and not worker.joined.imported
            ):
                warn = scrapy_redis_settings.warn_of_old_crawl
                await asyncio.to_thread(warn, options, spider, worker.client.connection)
            await ensure_awaitable(self.df.open())
            internals.around_start(self._crawler, self._start.output)
            self._install_shortcuts()
            if worker.joined.flushed:
                self._clear_own_filter()
            early, self._early = self._early, None
            for request in early or ():
                self._enqueue_or_fail_parent(partial(Scheduler.enqueue_request, self), request)

        self._opened = self._opened or deferred_from_coro(open_all())
        return self._opened

    def close(self, reason: str) -> Deferred[None] | None:
        if self._has_scrapy_redis_filter:  # Its `close` clears it, and scrapy-redis never calls it.
            self._crawler.signals.connect(self._stopped, signals.engine_stopped)
            return None
        return self.df.close(reason)

    def enqueue_request(self, request: Request) -> bool:
        """False for a repeat that this worker knows of; Redis drops the others without a signal."""
        if self._early is not None:
            self._early.append(request)
            return True
        worker, df = self._worker, self.df
        if not request.dont_filter and isinstance(df, DupeFilter) and df.is_known_repeat(request):
            return self._drop_repeat(request)
        try:
            push, is_local = worker.held.codec.push(request), False
        except CodecError as why:
            if parent_is_revoked():  # Whoever has the page now makes this request too.
                return False
            worker.held.local.admit(request, why)
            push, is_local = bare_push(request), True
        if not worker.settings.order.by_priority:
            push.priority = 0
        if not request.dont_filter and self._is_repeat(request, push, is_local):
            return self._drop_repeat(request)
        if parent := parent_lease():
            push.parent = parent.id
        local = worker.held.local.add(request, push, parent) if is_local else None
        if not is_local:
            worker.copies.watch(request)
        if local and not (request.dont_filter or push.seen) and self._has_scrapy_redis_filter:
            worker.held.local.stays_seen(local, request.url)
        self._start.add_cursor(request, push, local)
        worker.held.push(push)
        self._count("enqueued", is_local)
        return True

    def next_request(self) -> Request | None:
        if request := self._worker.held.pop():
            self._count("dequeued", self._run.lease(request).is_local)
        return request

    def has_pending_requests(self) -> bool:
        """True until no worker of the run has anything left, and whenever Redis is away."""
        return self._worker.has_work

    def __len__(self) -> int:
        """How many requests wait, as of the last round trip."""
        if self._opened and self._early is not None and not self._refusal:  # A subclass's `open`.
            with self._run.admin() as admin:
                queues = admin.status()["queues"]
            return int(queues["url_queue"] + queues["links_queue"])
        return self._run.snapshot.queued

    def flush(self) -> None:
        """Remove every key of the crawl. This blocks. Live workers, this one too, then stop."""
        with self._run.admin() as admin:
            admin.flush(force=True)
        self._clear_own_filter()

    def _open_fully(self, open: Callable[[Spider], object], spider: Spider) -> Deferred[None]:
        """Run a subclass's `open`, and then wait for ours. In scrapy-redis, none returns that."""

        async def open_both() -> None:
            try:
                await ensure_awaitable(open(spider))
            except NhsaError as error:
                self._refusal = error
            await ensure_awaitable(Scheduler.open(self, spider))

        return deferred_from_coro(open_both())

    @property
    def _has_scrapy_redis_filter(self) -> bool:
        is_ours = isinstance(self.df, RFPDupeFilter)
        is_built_as_there = is_ours or not overrides(type(self.df), "from_crawler")
        return is_built_as_there and is_built_from_server(type(self.df))

    def _clear_own_filter(self) -> None:
        """Clear a filter that keeps its marks outside the keys that a flush removes."""
        if self._has_scrapy_redis_filter and (clear := getattr(self.df, "clear", None)):
            visited = self._run.connect()[1]["visited_urls"]
            if getattr(self.df, "key", None) != visited:
                clear()

    def _stopped(self) -> None:
        if self._run.snapshot.flushed:
            self._clear_own_filter()

    def _install_shortcuts(self) -> None:
        output.install(self._crawler)
        garbage.spare_old_objects(self._crawler)
        df, is_ours = self.df, type(self).enqueue_request is Scheduler.enqueue_request
        # A project's own rule may read what the spider middlewares add to a request.
        if is_ours and isinstance(df, DupeFilter) and df.is_standard:
            RepeatShortcut(self._crawler, df.is_known_repeat, self._drop_repeat).install()

    def _enqueue_or_fail_parent(self, enqueue: Callable[[Request], bool], request: Request) -> bool:
        """Call `enqueue`, and fail the parent's lease if it raises: Scrapy would only log that."""
        try:
            return enqueue(request)
        except Exception as error:
            parent, is_expected = parent_lease(), isinstance(error, CodecError)
            message = f"The request cannot be queued: {error if is_expected else describe(error)}"
            problem = Problem("bad_request", request.url, message, fault=parent is None)
            logger.error("%s: %s", problem.message, problem.url, exc_info=not is_expected)
            self._run.worker.report(problem)
            if parent:
                parent.child_failed(f"{problem.message}: {problem.url}")
            return False

    def _is_repeat(self, request: Request, push: Push, is_local: bool) -> bool:
        try:
            if isinstance(self.df, DupeFilter):
                return self.df.screen(request, push)
            return self.df.request_seen(request)
        except (RedisError, OSError):
            # The filter's own store may have marked it, and would then drop it when it comes again.
            push.unfiltered = "its duplicate filter could not be reached"
            if not is_local:
                self._worker.held.push(push)
            raise

    def _drop_repeat(self, request: Request) -> bool:
        assert self._crawler.spider
        self.df.log(request, self._crawler.spider)
        return False

    def _count(self, event: str, is_local: bool) -> None:
        self._crawler.stats.inc_value(f"scheduler/{event}")
        self._crawler.stats.inc_value(f"scheduler/{event}/{'memory' if is_local else 'redis'}")

    def _idle(self) -> None:
        if self._worker.settings.keep_waiting:
            raise DontCloseSpider
