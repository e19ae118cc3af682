"""Carries a worker's outbox to Redis and its leases back, off the event loop."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

from scrapy import Request
from scrapy.crawler import Crawler

from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.engine.held.aliases import Aliases
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.engine.spec import RunSpec, Source
from scrapy_nhsa.engine.state.shared import SharedValues
from scrapy_nhsa.engine.state.stats import SharedStats
from scrapy_nhsa.engine.worker.gate import DownloadGate
from scrapy_nhsa.engine.worker.joining import Role
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import Leave, SoloTerms
from scrapy_nhsa.leases.replies import Reply, RunSnapshot
from scrapy_nhsa.leases.scripts import StaleError

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.04
_BUSY_SECONDS = 0.1
_TIDYING_SECONDS = 0.005
_PUBLISH_SECONDS = 0.5
_RETRY_SECONDS = 0.25
_WARN_SECONDS = 30
_RATE_SAMPLES = 20


class Watcher(Protocol):
    """The interface of `StateWatcher`, which watches the spider for state."""

    aliases: Aliases

    @property
    def may_pass(self) -> bool: ...

    def look(self, request: Request) -> None: ...

    async def settle(self) -> bool: ...

    def outgoing(self, terms: SoloTerms) -> SoloTerms: ...

    def receive(self, run: RunSnapshot) -> RunSnapshot: ...


class SyncLoop:
    """Makes one exchange with Redis after another. Operations take effect in order, once each."""

    def __init__(
        self,
        crawler: Crawler,
        client: QueueClient,
        role: Role,
        snapshot: RunSnapshot,
        outbox: Outbox,
        held: HeldRequests,
        gate: DownloadGate,
        stats: SharedStats,
    ) -> None:
        self.snapshot = snapshot
        """The run as of the last reply."""
        self.memory_epoch = 0
        """Grows whenever what was learnt of `visited_urls` may no longer hold."""
        self.last_reply = time.monotonic()
        self.is_winding_up = False
        """Whether the worker is closing, so that what it has is sent even if Redis is full."""
        self.shared = SharedValues()
        self.solo = role.solo
        self.watcher: Watcher | None = None
        """The `StateWatcher`, once that has installed itself."""
        self._crawler, self._client, self._role = crawler, client, role
        self._outbox, self._held, self._gate = outbox, held, gate
        self._spec = RunSpec.of(crawler.spider)
        self._sources: Sequence[Source] = ()
        self._stats = stats
        self._totals_are_due = True
        self._leave: Leave | None = None
        self._redis_is_full = False
        self._warned_at: float | None = None
        self._history: deque[tuple[float, int]] = deque([(time.monotonic(), 0)], _RATE_SAMPLES)

    @property
    def is_waiting_for_redis(self) -> bool:
        return self._warned_at is not None

    def leave(self, how: Leave) -> None:
        """Send all that is left in the outbox, and then leave the run."""
        self._send_stats(now=True)
        self._leave, self.is_winding_up = how, True
        self._outbox.due.set()

    async def replies(self) -> AsyncIterator[Reply]:
        """Yield each reply once its leases are held, until the worker begins to leave.

        Ends when it has left. Raises an `NhsaError` that waiting cannot mend.
        """
        thread, outbox = Background("nhsa-exchange"), self._outbox
        try:
            while True:
                outbox.due.clear()
                if not self._leave:  # With its last acks, so that the total is whole at the end.
                    self._send_stats(now=bool(outbox) and not self._held.is_busy)
                outbox.fill_batch(park_pushes=self._redis_is_full and not self.is_winding_up)
                has_sent_all = not outbox.has_more
                reply = await self._exchange(thread)
                if reply.stats and has_sent_all and not (reply.postponed or self._leave):
                    self._stats.receive(reply.stats)
                    self._totals_are_due = False
                self._receive(reply)
                if reply.left:
                    return
                if not self._leave:
                    yield reply
                is_busy = self._gate.transfers and reply.snapshot.queued
                seconds = _BUSY_SECONDS if is_busy else _IDLE_SECONDS
                seconds = _TIDYING_SECONDS if reply.tidying else seconds
                timer = asyncio.get_running_loop().call_later(seconds, outbox.due.set)
                await outbox.due.wait()
                timer.cancel()
        finally:
            thread.close()

    async def _exchange(self, thread: Background) -> Reply:
        """Send the outbox's batch to Redis on `thread`, and give the reply.

        This waits out an outage. If the leases were lost meanwhile, it forgets them and joins
        again.
        """
        stale = False
        while True:
            try:
                if stale:
                    await thread.run(self._client.join)
                    stale = False
                options = self._prepare_exchange()
                return await thread.run(self._client.exchange, self._outbox.batch, **options)
            except StaleError as error:
                logger.warning("%s Its requests are back in the queue; joining again.", error)
                stale = True
                self.memory_epoch += 1
                emptied = dict.fromkeys(self.snapshot.journals, 0)  # It may have started over.
                self.snapshot = replace(self.snapshot, starter="", drained=False, journals=emptied)
                self.shared.read_afresh()
                self._outbox.forget_leases()
                self._held.revoke_all(release=False)
            except UnavailableError as error:
                self._warn_of_outage(str(error))
                await asyncio.sleep(_RETRY_SECONDS)

    def _prepare_exchange(self) -> dict[str, Any]:
        """Bring the client's lanes and `info` up to date, and give the keywords of `exchange`."""
        held, gate, now = self._held, self._gate, time.monotonic()
        if publish := now - self._history[-1][0] > _PUBLISH_SECONDS:
            self._history.append((now, held.finished))
            self._totals_are_due = True
        (then, before), (latest, finished) = self._history[0], self._history[-1]
        self._sources = self._spec.sources() if self._spec.sources else ()
        self._client.lanes = [source.lane for source in self._sources]
        self._client.info = self._client.info | {
            "notes": dict(self._role.notes),
            "decisions": dict(self._role.decisions),
            "held": len(held.leases),
            "done": held.finished,
            "rate": round((finished - before) / (latest - then or 1), 2),
            "quiet": gate.paused and not gate.transfers,
        }
        taking = self._role.takes_work and self._crawler.engine.running and not gate.stopping
        sums = self._role.shares_stats and self._stats.wants_totals and self._crawler.engine.running
        sharing = self.shared.outgoing(read=self._crawler.engine.running)
        solo = self.solo and replace(self.solo, closing=gate.stopping)
        solo = self.watcher.outgoing(solo) if solo and self.watcher else solo
        return {
            "solo": solo,
            "totals": (self._totals_are_due or gate.stopping) if sums else None,
            "want": held.lease_request() if taking and not self._outbox.refuses_pages else None,
            "sharing": sharing,
            "leave": None if self._outbox.has_more else self._leave,
            "publish": publish,
            "force": self.is_winding_up,  # So that a full Redis cannot prevent a stop.
        }

    def _receive(self, reply: Reply) -> None:
        self._outbox.close_batch(applied=not reply.postponed)
        self.shared.receive(reply.shared)
        self.memory_epoch += reply.snapshot.forgotten != self.snapshot.forgotten
        self.snapshot = self.watcher.receive(reply.snapshot) if self.watcher else reply.snapshot
        self._redis_is_full = reply.full
        self.last_reply = time.monotonic()
        if reply.full and self._outbox.has_more:
            address = self._client.connection.address
            self._warn_of_outage(
                f"Redis at {address} is full, so new requests and items wait; raise its maxmemory."
            )
        elif self._warned_at is not None and not reply.full:
            self._warned_at = None
            logger.info("Redis is back.")
        if reply.repeats:
            self._count_repeats(reply)
        if not self._leave:
            self._held.receive(reply, self._sources, self.watcher.aliases if self.watcher else None)

    def _count_repeats(self, reply: Reply) -> None:
        """The Scheduler has counted them as enqueued, since only Redis knew of them."""
        stats = self._crawler.stats
        local = min(reply.repeats, sum(not is_leased for is_leased in reply.local.values()))
        stats.inc_value("dupefilter/filtered", reply.repeats)
        places = {"": reply.repeats, "/memory": local, "/redis": reply.repeats - local}
        for name, count in places.items():
            if count:
                stats.inc_value(f"scheduler/enqueued{name}", -count)

    def _send_stats(self, *, now: bool) -> None:
        has_ops = bool(self._outbox)
        if self._role.shares_stats and (op := self._stats.changes(has_ops=has_ops, now=now)):
            self._outbox.send(op)

    def _warn_of_outage(self, trouble: str) -> None:
        now = time.monotonic()
        if self._warned_at is None or now - self._warned_at > _WARN_SECONDS:
            self._warned_at = now
            logger.warning("Waiting for Redis; nothing is lost. %s", trouble)
