"""Copies a stopped scrapy-redis crawl into one of ours. Every call blocks."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from scrapy import Spider

from scrapy_nhsa import picklecompat
from scrapy_nhsa.compat.old_crawl import OldCrawl
from scrapy_nhsa.compat.old_requests import push_of
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.engine import Order
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import JoinOptions, Leave, Problem, Push
from scrapy_nhsa.leases.replies import Joined
from scrapy_nhsa.redis.scripts import Script

_TAKE_OVER = Script(__package__, "take_over")
_LEASE_SECONDS = 600
_WATCH_SECONDS = 0.5


@dataclass
class MigrationSummary:
    """The counts and problems of one migration."""

    requests: int = 0
    requests_before: int = 0
    """Taken over by an earlier migration."""
    fingerprints: int = 0
    fingerprints_before: int = 0
    refused: list[dict[str, Any]] = field(default_factory=list)
    """Each has its `position` in the order of reading, its `url` if known, and a `reason`."""


@dataclass
class Migration:
    """Copies the requests and fingerprints of a scrapy-redis crawl, and is safe to repeat.

    Each request leaves a receipt in `visited_urls` as it is queued. So a second migration adds only
    what the first did not, however far that or the crawl has got, and a flush undoes both.
    """

    old: OldCrawl
    new: RunAdmin
    order: Order
    spider_class: type[Spider] | None = None
    dry_run: bool = False
    run_start: bool = False
    compact: bool = False

    def __post_init__(self) -> None:
        self._report = MigrationSummary()
        self._client = QueueClient(
            self.new.connection, self.new.keys, _LEASE_SECONDS, lifo=self.order.lifo
        )
        self._joined: Joined | None = None

    def run(self) -> MigrationSummary:
        self._check_no_workers(len(self.new.status()["workers"]))
        state = self.old.state()
        time.sleep(_WATCH_SECONDS)
        self._check_stopped(state)
        try:
            if self.run_start and not self.dry_run:
                self._join()
            for pushes in self._pushes():
                self._queue(pushes)
            for fingerprints in self.old.fingerprints():
                self._adopt(fingerprints)
        finally:
            if self._joined:
                self._client.exchange(leave=Leave())
        self._check_stopped(state)
        return self._report

    def _pushes(self) -> Iterator[list[Push]]:
        copies: Counter[bytes] = Counter()  # A list may hold one request many times, on purpose.
        position = 0
        for entries in self.old.entries():
            pushes = []
            for entry in entries:
                position += 1
                try:
                    push = push_of(self.old.loads(entry), self.spider_class)
                except Exception as error:
                    why = Problem("", picklecompat.url_in(entry), str(error))
                    refusal = {"position": position, "url": why.url, "reason": why.message}
                    self._report.refused.append(refusal)
                    continue
                copies[digest := hashlib.sha256(entry).digest()[:12]] += 1
                push.seen = f"migrated:{digest.hex()}:{copies[digest]}"
                push.priority *= self.order.by_priority
                pushes.append(push)
            if pushes:
                yield pushes

    def _queue(self, pushes: list[Push]) -> None:
        new = self._count_unseen([push.seen for push in pushes])
        self._report.requests += new
        self._report.requests_before += len(pushes) - new
        if new and not self.dry_run:
            self._join()
            if self._client.exchange(pushes).postponed:
                raise NhsaError(
                    f"Redis at {self.new.connection.address} is full. Raise its maxmemory, "
                    "then migrate again."
                )

    def _adopt(self, fingerprints: list[bytes]) -> None:
        names = [fingerprint.decode(errors="backslashreplace") for fingerprint in fingerprints]
        new = self._count_unseen(names)
        self._report.fingerprints += new
        self._report.fingerprints_before += len(fingerprints) - new
        if new and not self.dry_run:
            self._join()
            self.new.count_seen(names, add=True)

    def _count_unseen(self, members: list[Any]) -> int:
        return len(members) - self.new.count_seen(members)

    def _join(self) -> None:
        """Only once there is something to write, so that a needless migration changes nothing."""
        if self._joined:
            return
        self._joined = joined = self._client.join(
            JoinOptions(retry_failed=False, compact=self.compact)
        )
        self._check_no_workers(len(joined.peers))
        flags = [int(not self.run_start), int(joined.identity is None)]
        with self.new.connection.explained():
            _TAKE_OVER(self.new.connection.client, [self.new.keys["meta"]], flags)

    def _check_no_workers(self, count: int) -> None:
        if count:
            raise NhsaError(
                f"{self.new.keys.prefix} has {count} live worker(s), which would not see the old "
                f"fingerprints. Stop them first: scrapy nhsa stop {self.old.spider}"
            )

    def _check_stopped(self, state: object) -> None:
        if self.old.state() != state:
            raise NhsaError(
                f"{self.old.queue_key} is changing, so scrapy-redis is still running. "
                "Stop all its workers, then migrate again."
            )
