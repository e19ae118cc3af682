"""One worker's copy of the pool, and what it has learnt of each proxy at each host. No I/O."""

import math
import random
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from weakref import WeakSet

from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.pool import GOOD, ScoredProxy

LAST_RESORT = 0.1
"""When every proxy rests, one is tried again after this share of its rest."""

_MAX_DOUBLINGS = 5
_REMEMBERED = 100_000  # Pairs of proxy and host.
_COMPARED = 16
_SPEED_SECONDS = 300  # A slow proxy gets another chance after this.
_DOUBT_SECONDS = 10


@dataclass(eq=False)
class ProxyAttempt:
    """One request on its way through one proxy."""

    proxy: Proxy
    host: str
    started: float
    unproven: bool
    """Nothing speaks for this proxy yet, and this worker has not heard from it at this host."""
    finished: bool = False


@dataclass
class _Standing:
    """What this worker knows of one proxy at one host."""

    strikes: int = 0
    struck_at: float = -math.inf
    rest: float = 0
    probed_at: float = -math.inf
    doubted_at: float = -math.inf
    doubted_start: float = -math.inf
    """When the request began that last got a doubtful answer."""
    served: bool = False
    """It has delivered a page, and has not been blamed since."""
    delivered_at: float = -math.inf
    broken_at: float = -math.inf
    """When a request last hung or was cut off."""
    excused_at: float | None = None
    seconds: float | None = None
    measured_at: float = -math.inf


class Rotation:
    """Chooses a proxy for each request, and rests those that fail."""

    def __init__(self, rest_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rest_seconds, self._clock = rest_seconds, clock
        self._scores: dict[Proxy, float] = {}
        self._good: list[Proxy] = []
        self._worked: set[Proxy] = set()
        self._impostors: set[Proxy] = set()
        self._standings: OrderedDict[tuple[Proxy, str], _Standing] = OrderedDict()
        self._ailing: dict[str, float] = {}
        self._attempts: WeakSet[ProxyAttempt] = WeakSet()
        self._marks: deque[tuple[Proxy, bool]] = deque(maxlen=10_000)

    def __len__(self) -> int:
        return len(self._scores)

    @property
    def has_good(self) -> bool:
        return bool(self._good)

    def update(self, entries: Iterable[ScoredProxy]) -> None:
        ranked = sorted(entries, key=lambda entry: -entry.score)
        self._scores = {entry.proxy: entry.score for entry in ranked}
        self._worked &= self._scores.keys()
        self._good = [proxy for proxy in self._scores if self.is_good(proxy)]

    def take_marks(self) -> list[tuple[Proxy, bool]]:
        """The changes of score that the pool has yet to hear of."""
        marks = list(self._marks)
        self._marks.clear()
        return marks

    def is_good(self, proxy: Proxy) -> bool:
        """Whether a proxy has the top score, or has worked at any time in this crawl."""
        return self._scores.get(proxy, 0) >= GOOD or proxy in self._worked

    def is_served(self, proxy: Proxy, host: str) -> bool:
        """Whether a proxy has delivered a page of this host, and has not been blamed since."""
        return self._peek(proxy, host).served

    def find(self, ids: Collection[str], host: str) -> list[Proxy]:
        """The proxies with these ids. Of several with one id, only those in doubt at this host."""
        found = [proxy for proxy in self._scores if proxy.id in ids] if ids else []
        sharing = Counter(proxy.id for proxy in found)
        return [p for p in found if sharing[p.id] == 1 or self._peek(p, host).doubted_at > 0]

    # Choosing

    def choose(self, host: str, avoid: Collection[str] = ()) -> Proxy | None:
        """A proxy that does not rest; one whose id is in `avoid` only if there is no other."""
        found = self.others(host, avoid) or (self.others(host, ()) if avoid else [])
        if not found:
            return None
        # Comparable proxies share the load evenly; a much slower one is passed over.
        delays = self._delays(found, host)
        bar = min(delays.values()) * 4 + 0.25
        return random.choice([proxy for proxy, delay in delays.items() if delay <= bar])

    def others(self, host: str, avoid: Collection[str]) -> list[Proxy]:
        """A few of the good proxies or, if none is awake, of the best 100 that are."""

        def awake(proxies: Iterable[Proxy]) -> list[Proxy]:
            return [p for p in proxies if p.id not in avoid and not self.rests(p, host)]

        found = awake(_some(self._good)) or awake(self._good) or awake(self._scores)[:100]
        return _some(found)

    def last_resort(self, host: str) -> Proxy | None:
        """A resting proxy that is due for a probe, by this one request."""
        due = {}
        for proxy in self._scores.keys() - self._impostors:
            standing = self._peek(proxy, host)
            since = max(standing.struck_at, standing.probed_at)
            due[proxy] = since + standing.rest * LAST_RESORT
        if due and due[proxy := min(due, key=due.__getitem__)] <= self._clock():
            self._standing(proxy, host).probed_at = self._clock()
            return proxy
        return None

    def rests(self, proxy: Proxy, host: str) -> bool:
        standing = self._peek(proxy, host)
        return proxy in self._impostors or self._clock() < standing.struck_at + standing.rest

    def begin(self, proxy: Proxy, host: str) -> ProxyAttempt:
        unproven = not (self.is_good(proxy) or (proxy, host) in self._standings)
        attempt = ProxyAttempt(proxy, host, self._clock(), unproven)
        self._attempts.add(attempt)
        return attempt

    def _delays(self, proxies: list[Proxy], host: str) -> dict[Proxy, float]:
        """How long each proxy is likely to take. A request that hangs counts before it ends."""
        now, delays = self._clock(), {}
        waited: dict[Proxy, float] = {}
        for attempt in self._attempts:
            if not attempt.finished and attempt.host == host:
                waited[attempt.proxy] = max(waited.get(attempt.proxy, 0), now - attempt.started)
        for proxy in proxies:
            standing = self._peek(proxy, host)
            fresh = now < standing.measured_at + _SPEED_SECONDS
            if now < standing.doubted_at + _DOUBT_SECONDS or (proxy in waited and not fresh):
                delays[proxy] = math.inf  # An unknown quantity gets one request at a time.
            else:
                delays[proxy] = max((fresh and standing.seconds) or 0, waited.get(proxy, 0))
        return delays

    # Learning

    def succeed(self, attempt: ProxyAttempt, seconds: float | None) -> None:
        proxy, standing = attempt.proxy, self._standing(attempt.proxy, attempt.host)
        self._measure(standing, seconds)
        if attempt.started < standing.struck_at:  # Older news than its failure.
            return
        standing.strikes, standing.rest, standing.served = 0, 0, True
        standing.delivered_at = self._clock()
        standing.doubted_at, standing.excused_at = -math.inf, None
        if self._scores.get(proxy, 0) < GOOD:
            self._marks.append((proxy, True))
        if proxy in self._scores:
            if not self.is_good(proxy):
                self._good.append(proxy)
            self._scores[proxy] = GOOD
            self._worked.add(proxy)

    def blame(self, proxy: Proxy, host: str, started: float, *, scored: bool = True) -> bool:
        """Rest a proxy and lower its score. Requests that were under way together count once."""
        standing = self._standing(proxy, host)
        if started < standing.struck_at:
            return False
        standing.rest = self._rest_seconds * 2 ** min(standing.strikes, _MAX_DOUBLINGS)
        standing.strikes, standing.struck_at = standing.strikes + 1, self._clock()
        standing.served = False
        if scored:
            self._marks.append((proxy, False))
            if proxy in self._scores:
                self._scores[proxy] -= 1
        return True

    def excuse(self, attempt: ProxyAttempt) -> bool:
        """Note a request that hung or was cut off, and return whether its page may be the cause.

        It may if the proxy has delivered a page since its last such request, or during this one.
        """
        standing = self._standing(attempt.proxy, attempt.host)
        since, standing.broken_at = min(standing.broken_at, attempt.started), self._clock()
        return standing.served and standing.delivered_at > since

    def doubt(self, attempt: ProxyAttempt) -> None:
        standing = self._standing(attempt.proxy, attempt.host)
        standing.doubted_at, standing.doubted_start = self._clock(), attempt.started

    def ban(self, proxy: Proxy, host: str) -> None:
        """Blame a proxy that was refused a page which another proxy then got."""
        self.blame(proxy, host, self._peek(proxy, host).doubted_start)

    def site_failed(self, host: str) -> None:
        """Note that several proxies got one error: for a while, `convict` blames the site."""
        now = self._clock()
        self._ailing = {h: until for h, until in self._ailing.items() if until > now}
        self._ailing[host] = now + _DOUBT_SECONDS

    def convict(self, proxy: Proxy, host: str) -> None:
        """Blame a proxy that failed to get a page which another proxy then got.

        The site may have recovered in between, so a proxy that has worked is excused once.
        """
        if self._clock() < self._ailing.get(host, 0):
            return
        standing = self._standing(proxy, host)
        if proxy in self._worked and standing.excused_at is None:
            standing.excused_at = self._clock()
        elif standing.doubted_at >= (standing.excused_at or -math.inf):
            self.blame(proxy, host, standing.doubted_at)

    def tested(self, proxy: Proxy, host: str, *, impostor: bool, seconds: float | None) -> None:
        """Note the tester's result. An impostor sends a page of its own, and is not used at all."""
        if impostor:
            self._impostors.add(proxy)
        elif seconds is not None:
            self._impostors.discard(proxy)
            self._measure(self._standing(proxy, host), seconds)

    def pardon_impostors(self) -> None:
        self._impostors.clear()

    def _measure(self, standing: _Standing, seconds: float | None) -> None:
        if seconds is not None:
            standing.seconds = (seconds + (standing.seconds or seconds)) / 2
            standing.measured_at = self._clock()

    def _peek(self, proxy: Proxy, host: str) -> _Standing:
        return self._standings.get((proxy, host), _UNKNOWN)

    def _standing(self, proxy: Proxy, host: str) -> _Standing:
        standing = self._standings.setdefault((proxy, host), _Standing())
        self._standings.move_to_end((proxy, host))
        if len(self._standings) > _REMEMBERED:
            self._standings.popitem(last=False)
        return standing


_UNKNOWN = _Standing()


def _some(proxies: list[Proxy]) -> list[Proxy]:
    return random.sample(proxies, min(len(proxies), _COMPARED))
