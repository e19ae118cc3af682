"""The pool's storage: one sorted set of proxies by score, and a few private keys beside it."""

import hashlib
import hmac
import json
import random
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self, cast

from redis.exceptions import ResponseError

from scrapy_nhsa.core.clock import stamp
from scrapy_nhsa.core.errors import FormatError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.errors import AmbiguousNameError, PoolEmptyError, ProxyListError
from scrapy_nhsa.proxies.settings import DEFAULT_KEY, DEFAULT_LIMIT, ProxySettings
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.redis.scripts import Script

GOOD = 100
SESSION_SECONDS = 3600

_BATCH = 500
_PRIVATE = ("state", "facts", "testers", "claimed", "staged", "removed")
_ID_LENGTH = 12
_NAME_WITH_ID = re.compile(rf"(?:.*:\d+~)?([0-9a-f]{{{_ID_LENGTH}}})")


class Added(NamedTuple):
    """The counts of one addition to the pool."""

    new: int
    left_out: int
    """New proxies that did not fit under the pool's limit."""
    kept_out: int = 0
    """Those that the operator has removed."""


@dataclass(frozen=True)
class ScoredProxy:
    """A proxy of the pool, with its score."""

    proxy: Proxy
    score: float
    facts: dict[str, Any] = field(default_factory=dict)
    """Those known of: source, region, tests, failures (in a row), passed, tested_at, https."""

    def describe(self) -> dict[str, Any]:
        """The proxy as listings show it, without its password."""
        tested_at = self.facts.get("tested_at")
        return {
            "proxy": str(self.proxy),
            "score": self.score,
            "source": self.facts.get("source", ""),
            "region": self.facts.get("region", ""),
            "tested_at": tested_at and stamp(datetime.fromtimestamp(tested_at, UTC)),
        }


class ProxyPool:
    """The proxy pool in Redis. Each method blocks, and each change of one proxy is atomic."""

    def __init__(
        self, connection: Connection, key: str = DEFAULT_KEY, limit: int = DEFAULT_LIMIT
    ) -> None:
        self.connection, self.key, self.limit = connection, key, limit
        # With the pool's name as their hash tag, its private keys share its slot on a cluster.
        self._prefix = key if re.search(r"\{.+\}", key) else f"{{{key}}}"
        self.keys = [key, *(f"{self._prefix}:{name}" for name in _PRIVATE)]

    @classmethod
    def from_options(cls, connection: Connection, options: Options) -> Self:
        settings = ProxySettings(options)
        return cls(connection, settings.key, settings.limit)

    def add(self, proxies: Iterable[Proxy], source: str = "", *, restore: bool = True) -> Added:
        """Add the new proxies. Those that the operator has removed come back only by `restore`."""
        arguments: list[str] = []
        offered = [*dict.fromkeys(proxies)]
        if not restore:
            self._follow_passwords(offered)
        for proxy in offered:
            arguments += proxy.member, json.dumps({"source": source, "region": proxy.region})
        counts = [self.call("add", self.limit, int(restore), *b) for b in _batches(arguments)]
        return Added(*map(sum, zip((0, 0, 0), *counts, strict=True)))

    def _follow_passwords(self, offered: Sequence[Proxy]) -> None:
        """Keep a removed proxy out when its list gives it a new password.

        Where one user has several passwords at one address, each is a session of its own.
        """
        entries = (each for each in self._removed() if not each.facts.get("is_session"))
        removed = {_account(each.proxy): each.proxy for each in entries}
        sharing = Counter(map(_account, offered))
        for proxy in offered:
            old = removed.get(_account(proxy))
            if old and old != proxy and sharing[_account(proxy)] == 1:
                self.call("new_password", old.member, proxy.member)

    def pick(self) -> Proxy:
        """A random proxy of those at 100, or else of the best 100. Raises `PoolEmptyError`."""
        if entries := self.draw(1):
            return entries[0].proxy
        raise PoolEmptyError(f"the proxy pool {self.key} is empty")

    def draw(self, count: int) -> list[ScoredProxy]:
        """Up to `count` distinct picks. It looks further if it meets only unusable members."""
        return self.sample(count) or self.sample(100, spares=100)[:count]

    def sample(self, count: int, *, spares: int = 0) -> list[ScoredProxy]:
        """Up to `count` distinct picks, and after them up to twice `spares` of the others."""
        reply = self.call("pick", random.getrandbits(31), count, spares)
        return _entries(zip(reply[::2], map(float, reply[1::2]), strict=True))

    def mark_good(self, proxy: Proxy) -> None:
        self.mark([(proxy, True)])

    def mark_bad(self, proxy: Proxy) -> None:
        self.mark([(proxy, False)])

    def mark(self, results: Iterable[tuple[Proxy, bool]]) -> None:
        arguments: list[str] = []
        for proxy, good in results:
            arguments += "good" if good else "bad", proxy.member
        for batch in _batches(arguments):
            self.call("mark", *batch)

    def remove(self, proxy: Proxy) -> bool:
        return bool(self.call("mark", "remove", proxy.member))

    def remove_named(self, name: str, *, keep_out: bool = False) -> int:
        """Remove one proxy: written in full, as listings show it, or by its id. Returns 1 or 0.

        With `keep_out`, no source adds it again. Raises AmbiguousNameError, and removes none, if a
        masked name fits several.
        """

        def remove(member: str) -> int:
            if keep_out and (proxy := read_member(member.encode())):
                alike = {x.proxy for x in self.entries() if _account(x.proxy) == _account(proxy)}
                listed = replace(proxy, stored_as="").member
                return int(self.call("keep_out", member, listed, int(len(alike) > 1)))
            return int(self.call("mark", "remove", member))

        if remove(name):
            return 1
        if with_id := _NAME_WITH_ID.fullmatch(name):
            found = [each for id_, each in self._by_id(self.entries()).items() if id_ == with_id[1]]
        elif "***@" in name:
            found = [entry for entry in self.entries() if str(entry.proxy) == name]
        else:
            return remove(Proxy.parse(name).member)
        if len(found) > 1:
            raise AmbiguousNameError(
                f"{len(found)} proxies are {name} and differ only in their passwords; "
                "give the id of one, as the listing shows it"
            )
        return sum(remove(entry.proxy.member) for entry in found)

    def restore(self, proxy_id: str) -> Added:
        """Add again a proxy of `listing(removed=True)`."""
        entry = self._by_id(self._removed()).get(proxy_id)
        if not entry:
            return Added(0, 0)
        proxy = replace(entry.proxy, region=entry.facts.get("region", ""))
        return self.add([proxy], entry.facts.get("source", ""))

    def _removed(self) -> list[ScoredProxy]:
        with self._explained():
            removed: Any = self.connection.client.hgetall(self.keys[6])
        return [
            ScoredProxy(proxy, 0, json.loads(facts))
            for member, facts in removed.items()
            if (proxy := read_member(member))
        ]

    def listing(self, *, removed: bool = False) -> list[dict[str, Any]]:
        """The pool, or the proxies kept out of it: best first, with ids and masked passwords.

        Where several proxies, in or out, have one masked name, each name ends in `~` and the id.
        """
        inside, outside = self.entries(), self._removed()
        entries = self._by_id(outside if removed else inside)
        rows = [{"id": id_, **entry.describe()} for id_, entry in entries.items()]
        sharing = Counter(str(each.proxy) for each in inside + outside)
        for row in rows:
            if sharing[row["proxy"]] > 1:
                row["proxy"] += f"~{row['id']}"
        return sorted(rows, key=lambda row: (-row["score"], row["proxy"]))

    def _by_id(self, entries: Sequence[ScoredProxy]) -> dict[str, ScoredProxy]:
        """The entries by id. An id is a salted digest, so it confirms no guess at a password."""
        if not entries:
            return {}
        client, state = self.connection.client, self.keys[1]
        with self._explained():
            while not (salt := cast("bytes", client.hget(state, "salt"))):
                client.hsetnx(state, "salt", secrets.token_hex())
        return {
            hmac.digest(salt, entry.proxy.member.encode(), "sha256").hex()[:_ID_LENGTH]: entry
            for entry in entries
        }

    def score(self, proxy: Proxy) -> float | None:
        with self._explained():
            return self.connection.client.zscore(self.key, proxy.member)

    def exists(self, proxy: Proxy) -> bool:
        return self.score(proxy) is not None

    def count(self) -> int:
        self.check()
        with self._explained():
            return self.connection.client.zcard(self.key)

    def entries(self) -> list[ScoredProxy]:
        """The whole pool with its facts, best first."""
        self.check()
        cursor, found = None, dict[str, ScoredProxy]()
        while cursor != 0:
            cursor, batch = self.scan(cursor or 0)
            found |= {e.proxy.member: e for e in self.with_facts(_entries(batch.items()))}
        return sorted(found.values(), key=lambda entry: (-entry.score, str(entry.proxy)))

    def with_facts(self, entries: Sequence[ScoredProxy]) -> list[ScoredProxy]:
        members = [entry.proxy.member for entry in entries]
        with self._explained():
            facts: Any = members and self.connection.client.hmget(self.keys[2], members)
        return [
            replace(entry, facts=json.loads(known or "{}"))
            for entry, known in zip(entries, facts, strict=True)
        ]

    def scan(self, cursor: int = 0, count: int = _BATCH) -> tuple[int, dict[bytes, float]]:
        """One step of `ZSCAN`: the next cursor, 0 at the end, and members with their scores."""
        with self._explained():
            reply: Any = self.connection.client.zscan(self.key, cursor, count=count)
        return reply[0], dict(reply[1])

    def pin(self, session: str, offer: Proxy, failed: Proxy | None = None) -> Proxy:
        """The session's proxy; `offer` if it has none in the pool, or has `failed`."""
        key = f"{self._prefix}:session:{_digest(session)}"
        given_up = failed.member if failed else ""
        member = self.call("pin", offer.member, given_up, SESSION_SECONDS, key=key)
        return read_member(member) or offer

    def take_turn(self, source: str, seconds: float) -> bool:
        """Whether no getter has fetched `source` within `seconds`; if so, this one now has."""
        return bool(self.call("turn", _digest(source), int(seconds * 1000)))

    def check(self) -> None:
        """Raise `FormatError` if this release cannot use the keys."""
        self.call("mark")

    def call(self, script: str, *arguments: str | float, key: str | None = None) -> Any:
        keys = [*self.keys, key] if key else self.keys
        with self._explained():
            return _script(script)(self.connection.client, keys, arguments)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with self.connection.explained():
            try:
                yield
            except ResponseError as error:
                if newer := re.match(r"FORMAT (\d+)", str(error)):
                    problem = f"has format {newer[1]}, which needs a newer scrapy-nhsa"
                elif "WRONGTYPE" in str(error):
                    problem = "is not a sorted set; delete it, or set NHSA_PROXY_KEY to another"
                else:
                    raise
                raise FormatError(f"the proxy pool {self.key} {problem}") from None


def best(ranked: Sequence[ScoredProxy]) -> list[ScoredProxy]:
    """Those that a pick chooses among, as `pick.lua` has it."""
    return [entry for entry in ranked if entry.score >= GOOD] or list(ranked[:100])


@lru_cache(maxsize=8192)
def read_member(member: bytes) -> Proxy | None:
    """None for what another program has put there and Scrapy cannot use."""
    try:
        return Proxy.from_member(member.decode())
    except (ProxyListError, UnicodeDecodeError):
        return None


def _account(proxy: Proxy) -> tuple[str, str]:
    return proxy.username, proxy.address


def _entries(scored: Iterable[tuple[bytes, float]]) -> list[ScoredProxy]:
    return [
        ScoredProxy(proxy, int(score) if score.is_integer() else min(score, GOOD))
        for member, score in scored
        if (proxy := read_member(member))
    ]


@cache
def _script(name: str) -> Script:
    return Script("scrapy_nhsa.proxies", name)


def _batches(pairs: Sequence[str]) -> Iterator[Sequence[str]]:
    return (pairs[start : start + 2 * _BATCH] for start in range(0, len(pairs), 2 * _BATCH))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
