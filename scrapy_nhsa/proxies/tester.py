"""Tests the pool's proxies by fetching one page through each."""

import asyncio
import random
import re
import resource
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Container
from dataclasses import dataclass, field
from typing import Protocol, Self
from urllib.parse import urlsplit

import aiohttp

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.core.tls import client_context
from scrapy_nhsa.leases.ratelimit import HostRateLimiter
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.own_pages import fetch, is_made_up
from scrapy_nhsa.proxies.pool import ProxyPool, read_member
from scrapy_nhsa.proxies.rounds import Round
from scrapy_nhsa.proxies.settings import ProxySettings

WRONG_PAGE = "page without the expected text"
OWN_PAGE = "page of its own"

_CLAIM = 16
_REPORT_SECONDS = 0.1


class Listener(Protocol):
    """Is told the result of each test, as it ends."""

    def tested(self, proxy: Proxy, failure: str | None, seconds: float) -> None:
        """Take the result of one test. `failure` says why it failed, and is None for a pass."""

    def url_down(self) -> None:
        """Note that the test URL is down, so the round's failures were not the proxies'."""


@dataclass(frozen=True)
class ProbePage:
    """What the tester fetches, and what it must get."""

    url: str
    text: str = ""
    statuses: Container[int] = (200, 206)

    @classmethod
    def from_settings(cls, settings: ProxySettings, crawled: str | None = None) -> Self:
        """Choose the test page. `crawled` is the origin of the site that a crawl is fetching."""
        text = settings.test_text
        if settings.test_url:
            return cls(settings.test_url, text)
        if page := settings.site_page:
            site = settings.base_url or "https://www.nhsa.gov.cn"
            return cls(site + page["path"], text or page["text"])
        if not (site := crawled or settings.base_url):
            raise SettingError("set NHSA_PROXY_TEST_URL to a page that the tester may fetch")
        if text:
            return cls(f"{site}/", text)
        # Nothing is known of this site, not even that it has the file.
        return cls(f"{site}/robots.txt", statuses=(200, 301, 302, 303, 307, 308, 404))

    def shown_in(self, body: bytes) -> bool:
        """Whether the page has the text, written in UTF-8 or in GBK."""
        return any(self.text.encode(name) in body for name in ("utf-8", "gb18030"))


@dataclass
class RoundResult:
    """The counts of the proxies that one tester tested in a round."""

    passed: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    url_down: bool = False
    excused: int = 0
    """Proxies that lost no point for a wrong answer, as no proxy got the right one."""
    age: float = 0

    def __str__(self) -> str:
        failed = self.failures.total()
        text = f"{self.passed + failed} tested, {self.passed} passed, {failed} failed"
        if failed:
            text += f" ({', '.join(f'{n} {why}' for why, n in self.failures.most_common(8))})"
        if self.url_down:
            text += "; every good proxy failed, so the test URL seems down and no score fell"
        elif self.excused:
            text += (
                f"; no proxy got the test page, so the answer that {self.excused} got is taken "
                "for the site's and cost no point (see NHSA_PROXY_TEST_URL)"
            )
        return text


class Tester:
    """Tests the proxies of a pool, sharing each round with the testers on other machines."""

    def __init__(
        self,
        pool: ProxyPool,
        redis: Background,
        settings: ProxySettings,
        listener: Listener | None = None,
    ) -> None:
        self._pool, self._redis, self._listener = pool, redis, listener
        self._timeout, self._rate = settings.timeout, settings.rate_limit
        self._concurrency = min(settings.test_concurrency, _spare_sockets())
        self._verify = settings.verify_certificates and client_context()
        self._agent = settings.user_agent

    async def run_round(self, target: ProbePage, *, interval: float = 0) -> RoundResult:
        """Test every proxy that no tester has had in this round.

        A new round begins if the last is over and `interval` seconds old.
        """
        https = target.url.lower().startswith("https:")
        round_ = await self._redis.run(Round, self._pool, interval=interval, https=https)
        result, unreported = RoundResult(), _Unreported()
        answered: list[str] = []  # Held back until it is known whether any proxy passes.
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True, ssl=self._verify),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": self._agent},
            timeout=aiohttp.ClientTimeout(),
        )
        slots = asyncio.Semaphore(self._concurrency)
        pace = HostRateLimiter(self._pool.connection, self._rate)

        async def test(member: bytes) -> None:
            proxy, started = read_member(member), time.monotonic()
            failure = await self._fetch(session, target, proxy) if proxy else "unusable entry"
            slots.release()
            if failure:
                result.failures[failure] += 1
            else:
                result.passed += 1
            if _may_be_the_sites(failure) and not (result.passed or round_.any_passed):
                answered.append(member.decode())
            else:
                (unreported.failed if failure else unreported.passed).append(member.decode())
            if proxy and self._listener:
                self._listener.tested(proxy, failure, time.monotonic() - started)

        async def report() -> None:
            while True:
                await asyncio.sleep(_REPORT_SECONDS)
                await asyncio.shield(self._redis.run(round_.exchange, *unreported.take()))

        try:
            async with session, asyncio.TaskGroup() as outer:
                reporter = outer.create_task(report())
                async with asyncio.TaskGroup() as tests:
                    async for member in self._walk(round_):
                        await slots.acquire()
                        if not pace.free:  # One turn at a time leaves a crawl its share.
                            await pace.wait(urlsplit(target.url).hostname or "")
                        tests.create_task(test(member))
                reporter.cancel()
        except ExceptionGroup as group:
            raise _first(group) from None
        finally:
            pace.close()
            await self._redis.run(round_.leave, *unreported.take(), answered)
        result.excused = 0 if round_.any_passed else len(answered)
        result.url_down, result.age = round_.url_down, round_.age
        if result.url_down and self._listener:
            self._listener.url_down()
        return result

    async def _walk(self, round_: Round) -> AsyncIterator[bytes]:
        cursor = None
        while cursor != 0 and not round_.replaced:
            cursor, batch = await self._redis.run(self._pool.scan, cursor or 0)
            members = [member.decode(errors="replace") for member in batch]
            random.shuffle(members)  # A dead network's proxies sort together.
            for start in range(0, len(members), _CLAIM):
                claim = members[start : start + _CLAIM]
                for member in await self._redis.run(round_.exchange, claim=claim):
                    yield member

    async def _fetch(
        self, session: aiohttp.ClientSession, target: ProbePage, proxy: Proxy
    ) -> str | None:
        """Why the proxy fails, or None."""
        try:
            async with asyncio.timeout(self._timeout):
                answer = await fetch(session, target.url, proxy)
        except TimeoutError:
            return "timed out"
        except aiohttp.ClientHttpProxyError as error:
            # With a 5xx, the proxy says that it cannot reach the site.
            return f"HTTP {error.status}" + " for CONNECT" * (error.status < 500)
        except aiohttp.ClientSSLError:
            return "TLS error"
        except aiohttp.ClientConnectorError:
            return "unreachable"
        except (aiohttp.ClientError, OSError, ValueError):
            return "broken answer"
        if answer.status not in target.statuses:
            return f"HTTP {answer.status}"
        if target.text:
            return None if target.shown_in(answer.body) else WRONG_PAGE
        if self._verify and target.url.lower().startswith("https:"):
            return None
        headers = {"User-Agent": self._agent}
        return OWN_PAGE if await is_made_up(answer, proxy, headers, self._timeout) else None


@dataclass
class _Unreported:
    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def take(self) -> tuple[list[str], list[str]]:
        taken, self.passed, self.failed = (self.passed, self.failed), [], []
        return taken


def _may_be_the_sites(failure: str | None) -> bool:
    """Whether a failed test is an answer that a healthy proxy could have passed on."""
    return failure == WRONG_PAGE or bool(re.fullmatch(r"HTTP (?!407)\d+", failure or ""))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _spare_sockets() -> int:
    """Half of the open files allowed: a test that finds no socket would blame its proxy."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit // 2 if limit > 0 else sys.maxsize
