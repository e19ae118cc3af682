"""Supplies a crawl with proxies: refreshes its copy of the pool, and makes requests wait."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from scrapy_nhsa.core.errors import NhsaError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.periodic import PeriodicJob
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.errors import PoolEmptyError
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.proxies.refresher import PoolRefresher
from scrapy_nhsa.proxies.rotation import ProxyAttempt, Rotation
from scrapy_nhsa.proxies.settings import ProxySettings
from scrapy_nhsa.proxies.sources import configured_sources
from scrapy_nhsa.proxies.tester import OWN_PAGE, WRONG_PAGE, ProbePage
from scrapy_nhsa.redis.connection import connect

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 1
_POLL_SECONDS = 0.1
_CLOSE_SECONDS = 5
_FORGET_SECONDS = 600
_HOSTS = 10_000
_COPY, _SPARES = 500, 200


@dataclass
class _HostOutage:
    """A time in which no proxy has reached a host."""

    since: float
    seen: float
    announced: bool = False


class ProxyProvider:
    """Hands out proxies from a local copy of the pool, and keeps that copy fresh."""

    def __init__(self, options: Options) -> None:
        """Connects to Redis, and blocks for that. Nothing else here does."""
        self.settings = settings = ProxySettings(options)
        self.rotation = Rotation(settings.rest_seconds)
        self.timeout, self._patience = settings.timeout, settings.wait_seconds
        sources = configured_sources(options)
        self._pool = ProxyPool(connect(options), settings.key, settings.limit)
        self._redis = Background("proxy-pool")
        try:
            self._refresher = PoolRefresher(
                self._pool, self._redis, settings, sources, listener=self
            )
            self.rotation.update(self._pool.sample(_COPY, spares=_SPARES))
        except NhsaError:
            self._release()
            raise
        self.connection = self._pool.connection
        self._tasks: list[asyncio.Task[None]] = []
        self._stale, self._used = asyncio.Event(), asyncio.Event()
        self._origin, self._test_host, self._first_use = "", "", 0.0
        self._found: set[Proxy] = set()  # Passed a test since the copy was last refreshed.
        self._outages: dict[str, _HostOutage] = {}

    def start(self) -> None:
        refresh = PeriodicJob("proxy refresh", 0)  # `_refresh` waits for its own time.
        self._tasks.append(asyncio.ensure_future(refresh.run(self._refresh)))
        if self._refresher.sources:
            self._tasks.append(asyncio.ensure_future(self._run_refresher()))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(NhsaError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._redis.run(self._pool.mark, self.rotation.take_marks())
                if self._tasks:
                    await asyncio.wait(self._tasks)
                await self._redis.run(self._release)

    def _release(self) -> None:
        self._pool.connection.close()
        self._redis.close()

    async def acquire(
        self, url: str, avoid: Collection[str], session: str | None, closing: Callable[[], bool]
    ) -> ProxyAttempt | None:
        """Wait for a proxy. None once `closing()`; `PoolEmptyError` when the wait is over."""
        parts = urlsplit(url)
        host = parts.hostname or ""
        if not self._origin:
            self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            self._first_use = time.monotonic()
        while True:
            self._used.set()
            proxy = self._choose(host, avoid)
            if proxy and session is not None:
                proxy = await self._pinned(session, proxy, host, avoid)
            if proxy:
                return self.rotation.begin(proxy, host)
            if closing():
                return None
            await asyncio.sleep(_POLL_SECONDS)

    def reached(self, host: str) -> None:
        """The site has answered through some proxy."""
        self._outages.pop(host, None)

    def missed(self, host: str) -> bool:
        """A proxy has failed. Returns whether none has worked since the failure before."""
        outage = self._outage(host)
        return outage.seen > outage.since

    def _exhausted(self, host: str) -> PoolEmptyError | None:
        """The error to raise, if no proxy has reached `host` for as long as requests may wait."""
        outage = self._outage(host)
        if outage.seen - outage.since < self._patience:
            return None
        state = "has no proxy that works" if self.rotation else "is empty"
        return PoolEmptyError(
            f"the proxy pool {self._pool.key} {state}: none has reached {host} for "
            f"{self._patience:g} s (NHSA_PROXY_WAIT_SECONDS). Add some with "
            "`scrapy nhsa proxies add FILE`, or set NHSA_PROXY_SOURCES"
        )

    def _choose(self, host: str, avoid: Collection[str]) -> Proxy | None:
        # While the first tests run, a short wait costs less than a request to a hanging proxy.
        early = time.monotonic() < self._first_use + 2 * self.timeout
        testing = self._refresher.sources and (self._refresher.busy or self._found)
        if early and testing and not self.rotation.has_good:
            return None
        if proxy := self.rotation.choose(host, avoid):
            return proxy
        self._refresher.hurry()
        if error := self._exhausted(host):
            raise error
        if proxy := self.rotation.last_resort(host):
            return proxy
        if not (outage := self._outages[host]).announced:
            outage.announced = True
            logger.warning(
                "No usable proxy for %s in %s; requests wait up to %g s",
                *(host, self._pool.key, self._patience),
            )
        return None

    def _outage(self, host: str) -> _HostOutage:
        now, outage = time.monotonic(), self._outages.get(host)
        # One that no request has felt for long is history, as for a worker that stood idle.
        if not outage or now - outage.seen > max(self._patience, _FORGET_SECONDS):
            if len(self._outages) >= _HOSTS:
                del self._outages[next(iter(self._outages))]
            outage = self._outages[host] = _HostOutage(now, now)
        outage.seen = now
        return outage

    async def _pinned(
        self, session: str, offer: Proxy, host: str, avoid: Collection[str]
    ) -> Proxy | None:
        try:
            proxy = await self._redis.run(self._pool.pin, session, offer)
            if proxy != offer and (proxy.id in avoid or self.rotation.rests(proxy, host)):
                proxy = await self._redis.run(self._pool.pin, session, offer, proxy)
        except UnavailableError:
            if self._exhausted(host):
                raise
            return None  # Any other proxy would break the session.
        return proxy

    async def _refresh(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                await self._stale.wait()
            await asyncio.sleep(0.15)  # The tester reports in batches.
        self._stale.clear()
        found = set(self._found)
        try:
            await asyncio.shield(self._redis.run(self._pool.mark, self.rotation.take_marks()))
            self.rotation.update(await self._redis.run(self._pool.sample, _COPY, spares=_SPARES))
        except NhsaError as error:
            raise NhsaError(f"Going on with the proxies known so far: {error}") from error
        finally:
            self._found -= found

    async def _run_refresher(self) -> None:
        try:
            await self._refresher.run(self._target)
        except Exception:
            logger.exception("This crawl no longer fills and tests the proxy pool")

    async def _target(self) -> ProbePage:
        await self._used.wait()  # A paused or idle crawl sends no tests to the site.
        self._used.clear()
        target = ProbePage.from_settings(self.settings, self._origin)
        self._test_host = urlsplit(target.url).hostname or ""
        return target

    def url_down(self) -> None:
        self.rotation.pardon_impostors()

    def tested(self, proxy: Proxy, failure: str | None, seconds: float) -> None:
        impostor, speed = failure in (WRONG_PAGE, OWN_PAGE), None if failure else seconds
        self.rotation.tested(proxy, self._test_host, impostor=impostor, seconds=speed)
        if not failure and not self.rotation.is_good(proxy):
            self._found.add(proxy)
            self._stale.set()
