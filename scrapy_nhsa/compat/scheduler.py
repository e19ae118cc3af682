"""What a subclass that was written for scrapy-redis's scheduler expects of ours."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn

from redis import Redis
from scrapy import Request, Spider, signals
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.python import global_object_name
from twisted.internet.defer import Deferred

from scrapy_nhsa.compat.dupefilter import RFPDupeFilter, is_scrapy_redis_filter
from scrapy_nhsa.compat.keys import old_key
from scrapy_nhsa.compat.settings import is_scrapy_redis_project
from scrapy_nhsa.compat.subclasses import overrides, takes_server
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.redis.connection import REDIS_ERRORS

logger = logging.getLogger(__name__)

_NO_QUEUE = (
    "there is no queue object, because requests are leased. Use len(self), self.flush() and "
    "self.enqueue_request()"
)
_KEYS = "the crawl's keys are named by NHSA_KEY_PREFIX, and a job's by NHSA_JOB"


class _Absent:
    """An attribute that only scrapy-redis's scheduler has. Reading it ends the crawl."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, scheduler: "ScrapyRedisScheduler | None", owner: type) -> Any:
        return self if scheduler is None else self._refuse(scheduler)

    def _refuse(self, scheduler: "ScrapyRedisScheduler") -> NoReturn:
        name = global_object_name(type(scheduler))
        message = f"{name} uses scrapy-redis's self.{self._name}, but {self._reason}."
        if scheduler.spider and (run := run_of(scheduler.spider.crawler)).joined:
            run.abort("bad_setting", "", message)
        raise SettingError(message)


class _Fixed(_Absent):
    """One that cannot be set either, because that would have no effect."""

    def __set__(self, scheduler: "ScrapyRedisScheduler", value: object) -> None:
        self._refuse(scheduler)


class ScrapyRedisScheduler(BaseScheduler):
    """The base of our `Scheduler`, with the members that it has only for such subclasses."""

    queue = _Absent(_NO_QUEUE)
    serializer = _Absent("requests are stored as JSON")
    flush_on_start = _Absent("SCHEDULER_FLUSH_ON_START is applied as the worker joins")
    idle_before_close = _Absent("a worker waits as long as any other has work")
    queue_cls = _Fixed(_NO_QUEUE)
    queue_key = _Fixed(_KEYS)
    dupefilter_key = _Fixed(_KEYS)
    dupefilter_cls = _Fixed("the filter is already built, as self.df")

    def __init__(self, crawler: Crawler, dupefilter: BaseDupeFilter) -> None:
        self.df = dupefilter
        self.spider, self.stats = crawler.spider, crawler.stats
        self._crawler, self._run = crawler, run_of(crawler)
        self._options = Options(crawler.settings)
        self._early: list[Request] | None = None
        """What a subclass's `open` has enqueued, until the worker has joined."""
        if overrides(type(self), "open"):
            vars(self)["open"] = partial(self._open_subclass, self.open)
        crawler.signals.connect(self._clear_filter_if_flushed, signals.engine_stopped)

    @cached_property
    def server(self) -> Redis:
        """The crawl's blocking client."""
        return self._run.connect()[0].client

    @cached_property
    def persist(self) -> bool:
        return self._options.flag("SCHEDULER_PERSIST", True)

    @classmethod
    def _check_constructor(cls) -> None:
        method = "from_settings" if overrides(cls, "from_settings") else "__init__"
        if not overrides(cls, "from_crawler") and (method != "__init__" or takes_server(cls)):
            raise SettingError(
                f"{global_object_name(cls)}.{method} cannot work: this scheduler is built by "
                "from_crawler(), as Scheduler(crawler, dupefilter). Move that code to "
                "from_crawler() or open()."
            )

    def _open_subclass(self, open: Callable[[Spider], object], spider: Spider) -> Deferred[None]:
        """Run a subclass's `open`, and then wait for ours. In scrapy-redis, none returns that."""

        async def open_both() -> None:
            early: list[Request] = []
            self._early = early
            try:
                await ensure_awaitable(open(spider))
            except NhsaError as error:
                raise self._run.abort_startup(error) from None
            await self._open_once()
            self._early = None
            for request in early:
                self._filter_and_push(request)

        return deferred_from_coro(open_both())

    def _open_once(self) -> asyncio.Task[None]:
        raise NotImplementedError

    def _filter_and_push(self, request: Request) -> bool:
        raise NotImplementedError

    def _prepare_filter(self) -> None:
        if isinstance(self.df, RFPDupeFilter):
            self.df.prepare(self._crawler)

    async def _tidy_after_joining(self) -> None:
        """Flush the project's filter with the crawl, and point to `migrate` if that is due."""
        joined = self._run.joined
        assert self.spider and joined
        if joined.flushed:
            self._clear_filter()
        if is_scrapy_redis_project(self._options) and not joined.imported:
            key = old_key("SCHEDULER_QUEUE_KEY", self.spider.name, self._options)
            with suppress(*REDIS_ERRORS):  # An ACL user may be denied the key.
                if await asyncio.to_thread(self._run.connect()[0].client.exists, key):
                    logger.warning(
                        "%s holds requests of scrapy-redis, which this crawl does not read. To "
                        "take them over, stop it and run: scrapy nhsa migrate %s",
                        key,
                        self.spider.name,
                    )

    def _clear_filter(self) -> None:
        """Clear a filter that keeps its marks outside the keys that a flush removes."""
        if is_scrapy_redis_filter(self.df) and (clear := getattr(self.df, "clear", None)):
            visited = self._run.connect()[1]["visited_urls"]
            if getattr(self.df, "key", None) != visited:
                clear()

    def _clear_filter_if_flushed(self) -> None:
        if self._run.snapshot.flushed:
            self._clear_filter()
