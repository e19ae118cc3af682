"""Runs the sources, each on its own, and adds what they bring to the pool."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from aiohttp import ClientSession, ClientTimeout, TCPConnector

from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.core.tls import client_context
from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists import ProxyList
from scrapy_nhsa.proxies.pool import Added, ProxyPool
from scrapy_nhsa.proxies.settings import ProxySettings
from scrapy_nhsa.proxies.sources import BaseCrawler


@dataclass(frozen=True)
class SourceResult:
    """What one source brought."""

    source: str
    listing: ProxyList
    added: Added

    @property
    def succeeded(self) -> bool:
        """Whether the source gave proxies and all fitted. A few bad lines are no failure."""
        return bool(self.listing.proxies) and not (self.listing.failure or self.added.left_out)

    @property
    def summary(self) -> str:
        known = len(self.listing.proxies) - sum(self.added)
        return (
            f"{self.source}: {self.added.new} added, {known} known, "
            f"{len(self.listing.problems)} unreadable"
        ) + f", {self.added.kept_out} kept out" * bool(self.added.kept_out)

    @property
    def problems(self) -> list[str]:
        problems = [f"{self.source}, {problem}" for problem in self.listing.problems]
        if self.listing.failure:
            problems.insert(0, f"{self.source} failed: {self.listing.failure}")
        elif not self.listing.proxies:
            problems.append(f"{self.source} holds no proxy")
        if left_out := self.added.left_out:
            problems.insert(0, f"{self.source}: {left_out} left out; NHSA_PROXY_MAX is reached")
        return problems


class Getter:
    """Fetches proxy sources, and adds their proxies to the pool. See there for `restore`."""

    def __init__(
        self, pool: ProxyPool, redis: Background, settings: ProxySettings, *, restore: bool = False
    ) -> None:
        self._add, self._redis = partial(pool.add, restore=restore), redis
        self._timeout = settings.source_timeout
        self._tls = client_context()

    async def fetch(self, source: BaseCrawler) -> SourceResult:
        """Read one source into the pool.

        Only a failure of Redis raises; the source's is returned.
        """
        listing = ProxyList()
        # A server that stays silent gets a third of the time, which leaves room to try again.
        patience = ClientTimeout(sock_connect=self._timeout / 3, sock_read=self._timeout / 3)
        session = ClientSession(timeout=patience, connector=TCPConnector(ssl=self._tls))
        try:
            async with session, asyncio.timeout(self._timeout):
                await source.collect(session, listing)
        except TimeoutError:
            problem = f"it took over {self._timeout:g} s (NHSA_PROXY_SOURCE_TIMEOUT)"
            listing.fail(ProxyListError(problem))
        except Exception as error:
            listing.fail(error)
        added = await self._redis.run(self._add, listing.proxies, source.name)
        return SourceResult(source.name, listing, added)

    async def fetch_all(self, sources: Sequence[BaseCrawler]) -> list[SourceResult]:
        return await asyncio.gather(*map(self.fetch, sources))
