"""Decides how many requests a worker leases ahead."""

import re
import time
from collections import Counter

from scrapy import Request

from scrapy_nhsa.leases.ops import LeaseRequest

_HOST = re.compile(r"[A-Za-z]+://([^/?# ]*)")  # As `lua/lib/hosts.lua` reads it.
_WINDOW = 0.25
_BASE = 2


def host_of(url: str) -> str:
    return host[1] if (host := _HOST.match(url)) else ""


class Prefetch:
    """Keeps as many requests of each host in hand as that host has lately taken in 0.25 s.

    So a fast crawl leases in large batches, a slow one leaves its work to the other workers, and
    a host that makes its requests wait does not fill the downloader.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._held: dict[Request, str] = {}
        self._backlog: dict[Request, str] = {}
        """Those of `_held` whose download has not begun. Both give the host of each request."""
        self._unused_turns: set[str] = set()
        self._now: Counter[str] = Counter()
        self._before: Counter[str] = Counter()
        self._turned = time.monotonic()
        self._low_water = 0

    @property
    def is_low(self) -> bool:
        """Whether so few requests are in hand that it is time to ask for more."""
        return len(self._backlog) <= self._low_water

    @property
    def has_room_for_messages(self) -> bool:
        """Whether a batch of messages would fit. Unlike a request, each counts until it ends."""
        return len(self._held) <= self._concurrency + self._low_water

    def leased(self, request: Request) -> None:
        self._held[request] = self._backlog[request] = host_of(request.url)

    def started(self, request: Request, *, sent: bool) -> None:
        """Stop counting `request` as in hand. Only the first call for a request counts.

        It is not `sent` if a middleware has answered or refused it, as the HTTP cache does.
        """
        if (host := self._backlog.pop(request, None)) is not None:
            self._now[host] += 1
            if not sent:
                self._unused_turns.add(host)

    def dropped(self, request: Request) -> None:
        self._backlog.pop(request, None)
        self._held.pop(request, None)

    def lease_request(self, held: int, limit: int | None) -> LeaseRequest:
        """What to ask for, for a worker that has `held` leases and may have at most `limit`."""
        recent = self._recent()
        lately = recent.total()
        self._low_water = lately // 2
        backlog, holding = Counter(self._backlog.values()), Counter(self._held.values())
        hosts = recent.keys() | holding.keys()
        unused_turns, self._unused_turns = self._unused_turns, set()
        spare = (limit or self._concurrency + lately) - held
        return LeaseRequest(
            requests=spare if limit else self._concurrency + lately - len(self._backlog),
            messages=spare,
            default_room=_BASE,
            room={host: _BASE + recent.get(host, 0) - backlog.get(host, 0) for host in hosts},
            load={host: holding.get(host, 0) - recent.get(host, 0) for host in hosts},
            unused_turns=list(unused_turns),
            holding=held > 0,
            start=True,
        )

    def _recent(self) -> Counter[str]:
        if (age := time.monotonic() - self._turned) > _WINDOW:
            self._turned += age
            self._before, self._now = self._now if age < 4 * _WINDOW else Counter(), Counter()
        return self._now | self._before
