"""Limits the rate of requests to each host, over all workers."""

import asyncio
import json
import random
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.leases.keys import rate_limit_key
from scrapy_nhsa.leases.scripts import script
from scrapy_nhsa.redis.connection import REDIS_ERRORS, Connection

_RETRY_MS = 500
_IDLE_SECONDS = 0.0001
_GATHER_SECONDS = 0.02  # Well within the time for which a turn keeps its place.


class HostRateLimiter:
    """Lets `rate` requests a second go to each host. One round trip asks for many hosts' turns.

    `rate` may be a function of the host. With a rate of 0, only this process's back-offs apply.
    While Redis is away no turn is given. Limiters of different `scope` do not count each other.
    """

    def __init__(
        self, connection: Connection, rate: float | Callable[[str], float], scope: str = ""
    ) -> None:
        self._connection, self._scope = connection, scope
        self._is_on = bool(rate)
        self._rate = rate if callable(rate) else lambda host: rate
        self._thread = Background("nhsa-rate-limit")
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._due: list[str] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._back_offs: dict[str, float] = {}
        self._closed = False

    @property
    def free(self) -> bool:
        """Whether `wait` would return at once for every host."""
        return not self._is_on and not self._back_offs

    def wait(self, host: str) -> asyncio.Future[None]:
        """A turn, to await or to cancel. Callers get theirs in order."""
        if host not in self._waiting:
            self._waiting[host] = deque()
            self._ask_soon(host)
        self._waiting[host].append(turn := asyncio.get_running_loop().create_future())
        return turn

    async def back_off(self, host: str, seconds: float) -> None:
        """Send nothing to `host` for `seconds`."""
        self._back_offs[host] = max(self._back_offs.get(host, 0), time.monotonic() + seconds)
        if self._rate(host):
            with suppress(*REDIS_ERRORS):  # Then no other worker gets a turn either.
                await self._thread.run(self._ask, {host: 0}, seconds)

    def close(self) -> None:
        self._closed = True
        if self._dispatcher:
            self._dispatcher.cancel()
        self._thread.close()

    def _ask_soon(self, host: str) -> None:
        self._due.append(host)
        if not self._closed and (not self._dispatcher or self._dispatcher.done()):
            self._dispatcher = asyncio.create_task(self._dispatch())

    async def _dispatch(self) -> None:
        while self._due:
            await _until_idle()
            due, self._due = self._due, []
            wanted = {
                host: sum(not turn.done() for turn in self._waiting[host])
                for host in due
                if not self._held_for(host)
            }
            answers = await self._turns(wanted)
            for host in due:
                turns, wait_ms = answers.get(host, (0, 0))
                held = self._held_for(host)  # It may have asked for that during the round trip.
                self._give(host, 0 if held else turns, held or wait_ms / 1000)

    def _give(self, host: str, turns: int, next_in: float) -> None:
        line = self._waiting[host]
        while line and (turns or line[0].done()):
            if not (turn := line.popleft()).done():
                turn.set_result(None)
                turns -= 1
        if line:  # The jitter keeps one worker from winning every turn.
            delay = min(next_in, 1) + random.random() / 500
            asyncio.get_running_loop().call_later(delay, self._ask_soon, host)
        else:
            del self._waiting[host]

    def _held_for(self, host: str) -> float:
        """The seconds that are left of the host's back-off."""
        if (seconds := self._back_offs.get(host, 0) - time.monotonic()) > 0:
            return seconds
        self._back_offs.pop(host, None)
        return 0

    async def _turns(self, wanted: Mapping[str, int]) -> dict[str, tuple[int, int]]:
        """For each host, the turns granted and the milliseconds until its next."""
        free = {host: (count, 0) for host, count in wanted.items()}
        limited = {host: count for host, count in wanted.items() if self._rate(host)}
        try:
            return free | await self._thread.run(self._ask, limited, 0) if limited else free
        except REDIS_ERRORS:
            return free | dict.fromkeys(limited, (0, _RETRY_MS))

    def _ask(self, wanted: Mapping[str, int], hold: float) -> dict[str, tuple[int, int]]:
        # On a cluster each host's key has a slot of its own.
        groups = [[host] for host in wanted] if self._connection.cluster else [list(wanted)]
        answers: dict[str, tuple[int, int]] = {}
        for hosts in groups:
            keys = [rate_limit_key(self._scope + host) for host in hosts]
            args = [
                round(hold * 1000),
                *(x for h in hosts for x in (1000 / self._rate(h), wanted[h])),
            ]
            reply = script("rate_limit")(self._connection.client, keys, args)
            answers.update(zip(hosts, json.loads(reply), strict=True))
        return answers


async def _until_idle() -> None:
    """Let a busy event loop go on for a moment, so that one round trip serves more requests."""
    began = before = time.perf_counter()
    while before - began < _GATHER_SECONDS:
        await asyncio.sleep(0)
        if (now := time.perf_counter()) - before < _IDLE_SECONDS:  # Nothing else has run.
            return
        before = now
