"""The scheduler: one queue for all workers, from which requests are leased, not popped."""

import asyncio
import logging
from functools import partial
from typing import Self, cast

from scrapy import Request, Spider
from scrapy.core import scheduler as plain
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.settings import Settings
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.misc import load_object
from twisted.internet.defer import Deferred

from scrapy_nhsa.compat.dupefilter import build_filter, is_scrapy_redis_filter
from scrapy_nhsa.compat.scheduler import ScrapyRedisScheduler
from scrapy_nhsa.compat.settings import queue_order
from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.dupefilter import DupeFilter
from scrapy_nhsa.leases.ops import Push

logger = logging.getLogger(__name__)


class Scheduler(ScrapyRedisScheduler):
    """Shares a crawl's requests through Redis. No method but `flush` waits for it.

    A request leaves Redis only when its callback has ended, its own requests are queued and its
    items are safe.
    """

    def __init__(self, crawler: Crawler, dupefilter: BaseDupeFilter) -> None:
        super().__init__(crawler, dupefilter)
        self._refusal: NhsaError | None = None
        self._opening: asyncio.Task[None] | None = None
        self._run.schedule(queue_order(self._options))
        # On the instance, so that what a subclass's own method raises is caught too.
        vars(self)["enqueue_request"] = partial(self._run.enqueue_safely, self.enqueue_request)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Under `scrapy fetch` and the like, gives Scrapy's own, which leaves the crawl alone."""
        if is_inspection_command():
            return cast("Self", plain.Scheduler.from_crawler(crawler))
        try:
            cls._check_constructor()
            check_proxies(crawler.settings)
            return cls(crawler, build_filter(_filter_class(crawler), crawler))
        except NhsaError as error:  # Only `open` can end the crawl without a traceback.
            refusing = Scheduler(crawler, BaseDupeFilter())
            refusing._refusal = error
            return cast("Self", refusing)

    def open(self, spider: Spider) -> Deferred[None]:
        """Join the run."""
        return deferred_from_coro(self._open_once())

    def close(self, reason: str) -> Deferred[None]:
        async def close_all() -> None:
            await self._run.close_feeds(reason)
            if not is_scrapy_redis_filter(self.df):  # Its `close` clears it, and is never called.
                await ensure_awaitable(self.df.close(reason))

        return deferred_from_coro(close_all())

    def enqueue_request(self, request: Request) -> bool:
        """Queue a request, or return False for a repeat that this worker knows of.

        Redis drops the other repeats later, without a signal.
        """
        if self._early is not None:
            self._early.append(request)
            return True
        return self._filter_and_push(request)

    def next_request(self) -> Request | None:
        if request := self._run.worker.dequeue():
            self._count("dequeued", "memory" if self._run.lease(request).is_local else "redis")
        return request

    def has_pending_requests(self) -> bool:
        """True until no worker of the run has anything left, and whenever Redis is away."""
        return self._run.worker.has_work

    def __len__(self) -> int:
        """How many requests wait, as of the last round trip."""
        if self._early is None or self._run.joined:
            return self._run.snapshot.queued
        with self._run.admin() as admin:
            queues = admin.status()["queues"]
        return int(queues["url_queue"] + queues["links_queue"])

    def flush(self) -> None:
        """Remove every key of the crawl. This blocks. Live workers, this one too, then stop."""
        with self._run.admin() as admin:
            admin.flush(force=True)
        self._clear_filter()

    def _open_once(self) -> asyncio.Task[None]:
        self._opening = self._opening or asyncio.ensure_future(self._open())
        return self._opening

    async def _open(self) -> None:
        if self._refusal:
            raise self._run.abort_startup(self._refusal)
        self._prepare_filter()
        df = self.df
        worker = await self._run.join(getattr(df, "identity", "url"))
        await self._tidy_after_joining()
        await ensure_awaitable(df.open())
        worker.enqueuer.filter_keeps_marks = is_scrapy_redis_filter(df)
        # A project's own rule may read what the spider middlewares add to a request.
        is_ours = type(self).enqueue_request is Scheduler.enqueue_request
        if is_ours and isinstance(df, DupeFilter) and df.is_standard:
            worker.drop_repeats_early(df.has_lately_queued, self._log_repeat)

    def _filter_and_push(self, request: Request) -> bool:
        df = self.df
        if not request.dont_filter and isinstance(df, DupeFilter) and df.is_known_repeat(request):
            self._log_repeat(request)
            return False
        if place := self._run.worker.enqueue(request, self._is_repeat):
            self._count("enqueued", place)
        return place is not None

    def _is_repeat(self, request: Request, push: Push) -> bool:
        df = self.df
        seen = df.screen(request, push) if isinstance(df, DupeFilter) else df.request_seen(request)
        if seen:
            self._log_repeat(request)
        return seen

    def _log_repeat(self, request: Request) -> None:
        assert self.spider
        self.df.log(request, self.spider)

    def _count(self, event: str, place: str) -> None:
        self.stats.inc_value(f"scheduler/{event}")
        self.stats.inc_value(f"scheduler/{event}/{place}")


def _filter_class(crawler: Crawler) -> type:
    is_set = crawler.settings.getpriority("DUPEFILTER_CLASS")
    cls: type = load_object(crawler.settings["DUPEFILTER_CLASS"]) if is_set else DupeFilter
    rule = RFPDupeFilter.request_seen, RFPDupeFilter.request_fingerprint
    if cls is DupeFilter and not is_stock(*rule):
        return RFPDupeFilter  # The project has patched it. Its marks are then the spider's state.
    if not is_set:
        logger.info("DUPEFILTER_CLASS is not set: using scrapy_nhsa.dupefilter.DupeFilter.")
    return cls


def check_proxies(settings: Settings) -> None:
    """Refuse a crawl that asks for proxies and would go direct, as the Scheduler alone does."""
    options = Options(settings)
    if options.flag("NHSA_PROXY_ENABLED", bool(options.get("NHSA_PROXY_SOURCES"))) and not any(
        load_object("scrapy_nhsa.middlewares.ProxyMiddleware") in load_object(name).__mro__
        for name, order in settings.getdict("DOWNLOADER_MIDDLEWARES").items()
        if order is not None
    ):
        raise SettingError(
            "The proxy pool is on, but requests would go direct, as there is no "
            "ProxyMiddleware. Set ADDONS = {'scrapy_nhsa.Addon': 500}."
        )
