"""Keeps the pool fresh: runs the getter and the tester on their schedules."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.retry import Retry
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.proxies.getter import Getter, SourceResult
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.proxies.settings import ProxySettings
from scrapy_nhsa.proxies.sources import BaseCrawler, UrlSource
from scrapy_nhsa.proxies.tester import Listener, ProbePage, RoundResult, Tester
from scrapy_nhsa.redis.connection import REDIS_ERRORS

logger = logging.getLogger(__name__)

HURRY_SECONDS = 10
"""While requests wait for a proxy, the sources are read this often."""

_LOOK_SECONDS = 60  # How soon a proxy that another process added is tested.
_OUTAGES = (UnavailableError, *REDIS_ERRORS)
_OUTAGE_SECONDS = 2
_LOGGED_PROBLEMS = 20


class PoolRefresher:
    """Fills the pool from its sources and tests it, each at its interval."""

    def __init__(
        self,
        pool: ProxyPool,
        redis: Background,
        settings: ProxySettings,
        sources: Sequence[BaseCrawler],
        listener: Listener | None = None,
    ) -> None:
        self.sources = sources
        self._hurry_until = 0.0
        self._pool, self._redis = pool, redis
        self._getter = Getter(pool, redis, settings)
        self._tester = Tester(pool, redis, settings, listener)
        self._fill_interval = settings.source_interval
        self._test_interval = settings.test_interval
        self._unread = set(self.sources)
        self._added = asyncio.Event()
        self._testing = True
        self._retry = Retry("Proxy sources wait", seconds=_OUTAGE_SECONDS)

    @property
    def busy(self) -> bool:
        """Whether a good proxy may be found in a moment."""
        return bool(self._unread) or self._testing or self._added.is_set()

    def hurry(self) -> None:
        """Read the sources more often for the next moment. Call it while the pool has no proxy."""
        self._hurry_until = time.monotonic() + 2

    async def run(self, target: Callable[[], Awaitable[ProbePage]]) -> None:
        """Run until cancelled, through outages of Redis. `target` is awaited before each test."""
        tasks = [asyncio.create_task(self._fill(source)) for source in self.sources]
        tasks.append(asyncio.create_task(self._test(target)))
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            for source in self.sources:
                source.close()
            await asyncio.wait(tasks)

    async def _fill(self, source: BaseCrawler) -> None:
        problems: list[str] = []
        while True:
            if result := await self._retry.run(partial(self._fetch_if_due, source)):
                _log(result, repeated=result.problems == problems)
                problems = result.problems
                if result.added.new:
                    self._added.set()
            self._unread.discard(source)
            await self._pause()

    async def _fetch_if_due(self, source: BaseCrawler) -> SourceResult | None:
        is_due = await self._redis.run(self._is_due, source)
        return await self._getter.fetch(source) if is_due else None

    @property
    def _fill_seconds(self) -> float:
        hurried = time.monotonic() < self._hurry_until
        return min(self._fill_interval, HURRY_SECONDS if hurried else self._fill_interval)

    async def _pause(self) -> None:
        since = time.monotonic()
        while (left := since + self._fill_seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 1))

    def _is_due(self, source: BaseCrawler) -> bool:
        """Whether this process should read the source now.

        Every machine reads its own files. A URL may cost money, so after the start only one does.
        """
        if source in self._unread:
            return self._pool.take_turn(_identity(source), 0)
        if not source.urls:
            return True
        full = self._pool.count() >= self._pool.limit
        return not full and self._pool.take_turn(_identity(source), self._fill_seconds)

    async def _test(self, target: Callable[[], Awaitable[ProbePage]]) -> None:
        retry = Retry("Proxy tests wait", errors=_OUTAGES, seconds=_OUTAGE_SECONDS)
        while True:
            result = await retry.run(partial(self._test_round, target))
            if result.passed or result.failures:
                level = logging.WARNING if result.url_down or result.excused else logging.INFO
                logger.log(level, "Proxies: %s", result)
            pause = max(self._test_interval - result.age, min(self._test_interval, 1))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, _LOOK_SECONDS)):
                    await self._added.wait()

    async def _test_round(self, target: Callable[[], Awaitable[ProbePage]]) -> RoundResult:
        wanted = await target()
        self._added.clear()
        self._testing = True
        try:
            return await self._tester.run_round(wanted, interval=self._test_interval)
        finally:
            self._testing = False


def _identity(source: BaseCrawler) -> str:
    return source.urls[0] if isinstance(source, UrlSource) else source.name


def _log(result: SourceResult, *, repeated: bool) -> None:
    if result.added.new:
        logger.info("Proxy source %s", result.summary)
    if not repeated:
        for problem in result.problems[:_LOGGED_PROBLEMS]:
            logger.warning("Proxy source %s", problem)
        if (more := len(result.problems) - _LOGGED_PROBLEMS) > 0:
            logger.warning("Proxy source %s has %d more bad entries", result.source, more)
