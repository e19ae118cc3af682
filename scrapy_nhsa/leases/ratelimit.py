"""Limits the rate of requests to each host, over all workers."""

import asyncio
import json
import random
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.leases.keys import rate_limit_key
from scrapy_nhsa.leases.scripts import script
from scrapy_nhsa.redis.connection import REDIS_ERRORS, Connection

_RETRY_MS = 500
_AHEAD_MS = 500
_LONGEST_DOWNLOAD = 86_400


class _Ask(NamedTuple):
    """What `lua/rate_limit.lua` is asked about one host. Times are in milliseconds."""

    interval: float
    wanted: int = 0
    """How many turns to give now."""
    booked: int = 0
    """A booking that the caller has not used, and gives up."""
    ahead: float = 0
    """To book one turn: the time within which it will be used."""
    hold: float = 0
    """The time for which the host has asked to be left alone."""


class _Booking(NamedTuple):
    id: int = 0
    """0 if it was refused."""
    good_until: float = 0
    forget_at: float = 0


class HostRateLimiter:
    """Lets `rate` requests a second go to each host. One round trip asks for many hosts' turns.

    `rate` may be a function of the host. With a rate of 0, only this process's back-offs apply.
    While Redis is away no turn is given. Limiters of different `scope` do not count each other.
    """

    def __init__(
        self, connection: Connection, rate: float | Callable[[str], float], scope: str = ""
    ) -> None:
        self._connection, self._scope = connection, scope
        self.upcoming: Callable[[], Iterable[str]] = list
        """Gives the hosts that will soon be waited for. A round trip books their turns too."""
        self.download_seconds: float = 0
        """For how long after a turn its answer may come, and with it a `back_off`."""
        self._name = secrets.token_hex(4)
        self._is_on = bool(rate)
        self._rate = rate if callable(rate) else lambda host: rate
        self._thread = Background("nhsa-rate-limit")
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._due: list[str] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._back_offs: dict[str, float] = {}
        self._bookings: dict[str, _Booking] = {}
        self._low_water = 0
        self._closed = False

    @property
    def free(self) -> bool:
        """Whether `wait` would return at once for every host."""
        return not self._is_on and not self._back_offs

    def wait(self, host: str) -> asyncio.Future[None]:
        """A turn, to await or to cancel. Callers get theirs in order."""
        turn = asyncio.get_running_loop().create_future()
        is_booked = self._bookings.get(host, _Booking()).good_until > time.monotonic()
        if host in self._waiting:
            self._waiting[host].append(turn)
        elif is_booked and not self._held_for(host):
            del self._bookings[host]
            turn.set_result(None)
            if len(self._bookings) <= self._low_water:  # Book more before any request has to wait.
                self._ask_soon()
        else:
            self._waiting[host] = deque([turn])
            self._ask_soon(host)
        return turn

    async def back_off(self, host: str, seconds: float) -> None:
        """Send nothing to `host` for `seconds`."""
        self._back_offs[host] = max(self._back_offs.get(host, 0), time.monotonic() + seconds)
        if rate := self._rate(host):  # If Redis is away, no other worker gets a turn either.
            await self._thread.run(self._ask, {host: _Ask(1000 / rate, hold=seconds * 1000)})

    def close(self) -> None:
        self._closed = True
        if self._dispatcher:
            self._dispatcher.cancel()
        self._thread.close()

    def _ask_soon(self, *hosts: str) -> None:
        self._due += hosts
        if not self._closed and (not self._dispatcher or self._dispatcher.done()):
            self._dispatcher = asyncio.create_task(self._dispatch())

    async def _dispatch(self) -> None:
        while True:
            due, self._due = self._due, []
            answers = await self._turns([host for host in due if not self._held_for(host)])
            for host in due:
                turns, wait_ms, _ = answers.get(host, (0, 0, 0))
                held = self._held_for(host)  # It may have asked for that during the round trip.
                self._give(host, 0 if held else turns, held or wait_ms / 1000)
            if not self._due:
                return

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

    async def _turns(self, hosts: Iterable[str]) -> dict[str, tuple[int, int, int]]:
        """For each host, the answer of `lua/rate_limit.lua`."""
        asks, free, now = {}, {}, time.monotonic()
        for host in hosts:
            wanted = sum(not turn.done() for turn in self._waiting[host])
            if rate := self._rate(host):
                asks[host] = _Ask(1000 / rate, wanted, self._bookings.pop(host, _Booking()).id)
            else:
                free[host] = wanted, 0, 0
        self._bookings = {host: x for host, x in self._bookings.items() if x.forget_at > now}
        for host in () if self._connection.cluster else self.upcoming():
            if not (host in asks or host in self._bookings) and (rate := self._rate(host)):
                asks[host] = _Ask(1000 / rate, ahead=min(_AHEAD_MS, 500 / rate))
        answers = await self._thread.run(self._ask, asks) if asks else {}
        for host, (_, wait_ms, booking) in answers.items():
            if booking:
                good_until = now + asks[host].ahead / 1000
                self._bookings[host] = _Booking(booking, good_until, now + wait_ms / 1000)
            elif asks[host].ahead:
                self._bookings[host] = _Booking(forget_at=now + _AHEAD_MS / 1000)
        self._low_water = len(self._bookings) // 2
        return free | answers

    def _ask(self, asks: Mapping[str, _Ask]) -> dict[str, tuple[int, int, int]]:
        answers = dict.fromkeys(asks, (0, _RETRY_MS, 0))
        lasts = min(self.download_seconds, _LONGEST_DOWNLOAD)
        # On a cluster each host's key has a slot of its own.
        groups = [[host] for host in asks] if self._connection.cluster else [list(asks)]
        with suppress(*REDIS_ERRORS):
            for hosts in groups:
                keys = [rate_limit_key(self._scope + host) for host in hosts]
                text = json.dumps([asks[host] for host in hosts])
                arguments = [text, self._name, str(round(lasts * 1000))]
                reply = script("rate_limit")(self._connection.client, keys, arguments)
                answers.update(zip(hosts, json.loads(reply), strict=True))
        return answers
