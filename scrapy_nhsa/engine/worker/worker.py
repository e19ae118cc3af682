"""One crawler's membership of a run, from joining to leaving."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.exceptions import DontCloseSpider
from scrapy.http import Response

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.in_step import InStep
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.speed import chain, replacements
from scrapy_nhsa.engine.speed.repeats import RepeatShortcut
from scrapy_nhsa.engine.state.cookies import SharedCookies
from scrapy_nhsa.engine.state.stats import SharedStats
from scrapy_nhsa.engine.worker import output
from scrapy_nhsa.engine.worker.ack import Acknowledger
from scrapy_nhsa.engine.worker.closing import INTERRUPTIONS, Closing
from scrapy_nhsa.engine.worker.enqueue import Enqueuer, Filter, Place
from scrapy_nhsa.engine.worker.errbacks import watch_errbacks
from scrapy_nhsa.engine.worker.gate import DownloadGate, delay_as_rate
from scrapy_nhsa.engine.worker.heartbeat import Heartbeat
from scrapy_nhsa.engine.worker.joining import Role, WorkerSettings, announce_leaving
from scrapy_nhsa.engine.worker.media import distrust_own_files, watch_media
from scrapy_nhsa.engine.worker.sync import SyncLoop
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import Abort, Leave, Problem, Report
from scrapy_nhsa.leases.ratelimit import HostRateLimiter
from scrapy_nhsa.leases.replies import Joined, Reply, RunSnapshot
from scrapy_nhsa.leases.scripts import FlushedError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_LEAVE_SECONDS = 5
_ASK_SECONDS = 1


class Worker:
    """One crawler in a run. It sets up the parts below, and obeys a pause, stop or abort.

    A request goes by `enqueue` into the `outbox`, with `sync` to Redis and back, waits in
    `held`, passes the `gate` to the wire, and has its lease ended by the `Acknowledger`.
    """

    def __init__(
        self,
        crawler: Crawler,
        client: QueueClient,
        joined: Joined,
        settings: WorkerSettings,
        role: Role,
    ) -> None:
        assert crawler.spider
        self.crawler, self.client, self.joined, self.settings = crawler, client, joined, settings
        self.problem: str | None = None
        """Why this worker had to stop."""
        self.close_reason: str | None = None
        self.start_was_drained = False
        """Whether `start()` was let go because the run seemed drained, and not for an error."""
        self.is_starting = False
        """Whether `start()` is under way here."""
        self.has_stalled = False
        self.backlog: Callable[[], int | None] = lambda: None
        """How far the journaled pipelines have got, while they have work. `ItemRouter` sets it."""
        self.outbox = Outbox()
        spec = RunSpec.of(crawler.spider)
        self._step = None
        if role.schedules and not (spec.manual_outcomes or spec.sources or spec.max_leases):
            self._step = InStep(crawler, self.outbox, rotates_hosts=settings.order.rotates_hosts)
            self._step.update(joined.snapshot)
            internals.around_direct_download(crawler, self._download_after_asks)
        self.held = HeldRequests(crawler.spider, self.outbox, self._step)
        by_slot = delay_as_rate(crawler.spider) if settings.shares_delay else None
        scope = f"{client.keys.prefix}:" if by_slot else ""
        self.limiter = HostRateLimiter(client.connection, by_slot or settings.rate, scope)
        self.gate = DownloadGate(crawler, self.held, self.limiter, by_slot=bool(by_slot))
        self.gate.interrupted = spec.manual_outcomes  # Its run is resumed, however it closes.
        self.closing = Closing(crawler, self.gate, self._step, self._asks_answered)
        self.stats = SharedStats(crawler.stats, None if settings.endless else joined.snapshot.run)
        self.sync = SyncLoop(
            crawler, client, role, joined.snapshot, self.outbox, self.held, self.gate, self.stats
        )
        self.gate.is_cut_off = self._is_cut_off
        self.acknowledger = Acknowledger(crawler, self.held, self.report)
        self.enqueuer = Enqueuer(self.held, settings.order)
        self.cookies: SharedCookies | None = None
        self._role = role
        self._start_is_over = not role.schedules
        self._ended_start_as = ""
        self._progress: object = None
        self._known_stalls: set[str] = set()
        self._redirected = joined.snapshot.redirected
        self._was_idle = False
        self._may_be_flushed = False
        self._replied = asyncio.Event()
        self._stopping: asyncio.Task[None] | None = None
        self.gate.install()
        self.acknowledger.install()
        watch_media(internals.item_pipelines(crawler), self.report)
        if not settings.endless:
            distrust_own_files(internals.item_pipelines(crawler), joined.snapshot.run)
        if not spec.manual_outcomes:
            watch_errbacks(crawler, self.held, trust=settings.trust_errbacks)
        if settings.shared_cookies and role.schedules:
            self._share_cookies()
        if role.schedules:
            output.install(crawler, self.sync)
            chain.install(crawler)
            replacements.install(crawler)
            crawler.signals.connect(self._idle, signals.spider_idle)
        self._heartbeat = Heartbeat(
            client,
            held_urls=self._held_urls,
            stall_seconds=settings.stall_seconds,
            is_moving=self._is_moving,
            on_stall=self._stalled,
        )
        self._syncing = asyncio.create_task(self._sync())
        crawler.signals.connect(self._leave, signals.spider_closed)

    @property
    def snapshot(self) -> RunSnapshot:
        return self.sync.snapshot

    @property
    def has_work(self) -> bool:
        """Whether any worker of the run has anything left. True whenever Redis is away."""
        is_busy = self.held.is_busy or self.outbox or self.backlog() is not None
        return bool(is_busy or self.closing.is_asking or not self.snapshot.drained)

    @property
    def is_syncing(self) -> bool:
        """Whether it still makes exchanges with Redis."""
        return not self._syncing.done()

    @property
    def can_start(self) -> bool:
        """Whether `start()` can still be run here."""
        return not self._start_is_over

    @property
    def must_start(self) -> bool:
        """Whether Redis has chosen this worker to issue the start requests."""
        return self.snapshot.starter == self.client.id and not self.snapshot.started

    @property
    def memory_epoch(self) -> int:
        """Grows whenever what this worker has learnt of `visited_urls` may no longer hold."""
        return self.sync.memory_epoch

    def enqueue(self, request: Request, is_repeat: Filter) -> Place | None:
        """Queue `request`, and say where it waits. None if it is dropped."""
        return self.enqueuer.enqueue(request, is_repeat)

    def dequeue(self) -> Request | None:
        """The next of the requests that this worker has leased."""
        return self.held.pop()

    def use_filter(
        self, fingerprint: Callable[[Request], str] | None, *, drops_repeats: bool
    ) -> None:
        """Learn how the filter names requests, if not by URL, and whether it drops every repeat."""
        self.acknowledger.fingerprint = fingerprint
        self.acknowledger.drops_repeats = drops_repeats

    def drop_repeats_early(
        self, is_known: Callable[[str], bool], drop: Callable[[Request], None]
    ) -> None:
        """Have a known repeat dropped as soon as its callback yields it, to save time."""
        RepeatShortcut(self.crawler, is_known, drop).install()

    def end_start(self, starter: str) -> None:
        self._ended_start_as = starter
        self.held.local.end_start(starter)
        self.outbox.due.set()

    def start_is_over(self) -> None:
        """Say that `start()` will give no more here, whatever Redis asks for."""
        self._start_is_over, self.is_starting = True, False

    async def next_reply(self) -> None:
        await self._replied.wait()

    def report(self, problem: Problem) -> None:
        self.outbox.send(Report(problem))

    def abort(self, problem: Problem) -> None:
        if self.problem is None:
            self.outbox.send(Abort(problem))
            self.give_up(problem.message, "aborted")

    def wind_up(self) -> None:
        """Take no more requests, and send what is done even to a full Redis."""
        self.gate.stop()
        self._give_up_ready()
        self.sync.is_winding_up = True

    async def _download_after_asks(
        self, download: internals.Transfer, request: Request
    ) -> Response:
        """Keep a file's download behind the requests that Scrapy has asked for before it."""
        if self.outbox.open_asks:
            await self._asks_answered()
        return await download(request)

    async def _asks_answered(self) -> None:
        """Return once Scrapy has taken the requests that it has asked for, or Redis is slow."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ASK_SECONDS):
                while self.outbox.open_asks:
                    await self.next_reply()
                await internals.let_engine_ask(self.crawler)

    @property
    def _closing_ends_run(self) -> bool:
        """Whether the run is over if the spider closes itself, rather than left to be resumed."""
        return self._role.takes_work and self.settings.revisit == "all" and not self.problem

    def _is_cut_off(self) -> bool:
        silence = time.monotonic() - self.sync.last_reply
        return self.sync.is_waiting_for_redis and silence > _LEAVE_SECONDS

    def _give_up_ready(self) -> None:
        """Give up the requests that Scrapy has not taken."""
        gate = self.gate
        if gate.stopping and self._closing_ends_run and not gate.hands_back:
            self.held.drop_local()
        self.held.release_ready(local=gate.stopping)

    def _idle(self) -> None:
        if self.settings.keep_waiting:
            raise DontCloseSpider

    def _share_cookies(self) -> None:
        def is_opening() -> bool:
            return not self.crawler.engine.running and not self.gate.stopping

        if middleware := self.crawler.get_downloader_middleware(CookiesMiddleware):
            self.sync.shared.parts["cookie"] = self.cookies = SharedCookies(middleware, is_opening)

    async def _sync(self) -> None:
        try:
            async for reply in self.sync.replies():
                self._apply_snapshot(reply.snapshot)
                self._wake_engine(reply)
        except Exception as error:
            if not isinstance(error, NhsaError):
                logger.exception("The link to Redis has failed")
            flushed = isinstance(error, FlushedError)
            if not (flushed and self._may_be_flushed):
                self.give_up(str(error), "flushed" if flushed else "redis_error")

    def _apply_snapshot(self, snapshot: RunSnapshot) -> None:
        """Pause, resume, stop or abort as the run's latest state says."""
        gate = self.gate
        if self._step:
            self._step.update(snapshot)
        if snapshot.paused != gate.paused:
            gate.paused = snapshot.paused
            logger.info("Paused. To go on: scrapy nhsa resume" if gate.paused else "Resumed.")
        if snapshot.aborted and self.problem is None:
            self.give_up(snapshot.aborted, "aborted")
        elif snapshot.closed or snapshot.status in ("stopping", "stopped"):
            gate.interrupted |= snapshot.stop_asked
            self.stop(snapshot.closed or "stopped")
        elif reason := self._limit_reached():
            self.stop(reason)
        if gate.paused or gate.stopping:
            self._give_up_ready()
            internals.withdraw_queued(self.crawler, gate.check)
        if self.must_start and self._start_is_over and not gate.stopping:
            self._end_start_unissued(snapshot.starter)
        for worker in snapshot.stalled.keys() - self._known_stalls:
            logger.warning("A worker has stalled: %s", snapshot.stalled[worker])
        self._known_stalls = set(snapshot.stalled)
        if snapshot.redirected and not self._redirected:
            self._redirected = snapshot.redirected
            logger.warning(
                "%s. If the session was lost, those pages are unread. To log in and fetch them, "
                "run `scrapy nhsa retry %s` after this run, and crawl again.",
                snapshot.redirected,
                self.settings.command_words(self.crawler.spidercls.name),
            )

    def _limit_reached(self) -> str | None:
        """The reason to close for a `CLOSESPIDER_*` count that the whole run has reached."""
        for stat, limit, reason in self.settings.limits:
            if self.crawler.stats.get_value(stat, 0) >= limit:
                return reason
        return None

    def _end_start_unissued(self, starter: str) -> None:
        """End the start although `start()` cannot run here any more, so that the run can end."""
        local = self.held.local
        is_undone = local.start_was_handed_back or starter != self._ended_start_as
        if is_undone and self.start_was_drained:
            message = "Start requests came back after start() had ended. The next run issues them."
            logger.error(message)
            self.report(Problem("start_error", "", message, fault=True))
        if local.start_was_handed_back:
            local.begin_start()
        self.end_start(starter)

    def _wake_engine(self, reply: Reply) -> None:
        was_idle, self._was_idle = self._was_idle, not self.has_work
        must_ask = self.outbox.in_step and not self.outbox.ask_is_current
        if reply.leases or self.held.has_ready or must_ask or (self._was_idle and not was_idle):
            internals.wake(self.crawler)
        self._replied.set()
        self._replied.clear()

    def _held_urls(self) -> list[str]:
        """The URLs of the requests that should be moving. The heartbeat's thread calls this."""
        leases = list(self.held.leases.values())
        urls = [request.url for lease in leases if (request := lease.request)]
        return urls if self.backlog() is None else [*urls, "an item in the pipelines"]

    def _is_moving(self) -> bool:
        """Whether anything was done since the last call, or waits for a good reason."""
        held, gate = self.held, self.gate
        items = [self.stats.own(f"item_{end}_count") for end in ("scraped", "dropped")]
        items.append(self.backlog() or 0)
        before, self._progress = self._progress, (held.finished, held.pushed, gate.passed, items)
        return (
            before != self._progress
            or gate.is_busy
            or gate.paused
            or self.sync.is_waiting_for_redis
            or internals.has_queued_downloads(self.crawler)
        )

    def _stalled(self, message: str) -> None:
        self.has_stalled = True
        self._syncing.cancel()  # Redis has removed it, and it must not join again.
        self.give_up(message, "stalled")

    def give_up(self, message: str, reason: str) -> None:
        self.problem = message
        logger.error("Stopping: %s", message)
        self.gate.shut = self.gate.interrupted = True
        self.held.revoke_all(release=True)
        self.outbox.due.set()
        self.stop(reason)

    def stop(self, reason: str) -> None:
        """Close the spider, once the downloads that the gate lets through have finished."""

        async def close_spider() -> None:
            engine = self.crawler.engine
            while not engine.running and not internals.is_closing(self.crawler):
                await asyncio.sleep(_POLL_SECONDS)  # Still opening.
            if not internals.is_closing(self.crawler):
                await engine.close_spider_async(reason=reason)

        self.closing.stop(reason)
        self._stopping = self._stopping or asyncio.create_task(close_spider())

    async def _leave(self, reason: str) -> None:
        self.close_reason = reason
        self._give_up_ready()
        takes_work, snapshot = self._role.takes_work, self.snapshot
        ran_dry = takes_work and snapshot.drained and reason not in ("shutdown", "stopped")
        # The spider's `closed` may flush. But a run that is to be resumed needs its keys.
        self._may_be_flushed = reason not in ("shutdown", "stopped") or not self.settings.persist
        is_early = reason not in ("finished", *INTERRUPTIONS)
        closed = reason if is_early and self._closing_ends_run else None
        self.sync.leave(
            Leave(
                finished=reason == "finished" or ran_dry or bool(closed),
                closed=closed,
                broke_down=reason == "memusage_exceeded",
                own_queue=not takes_work,
                persist=self.settings.persist,
                since=snapshot.now,
            )
        )
        began = time.monotonic()
        while not self._syncing.done():
            await asyncio.wait([self._syncing], timeout=_POLL_SECONDS)
            if time.monotonic() - max(began, self.sync.last_reply) > _LEAVE_SECONDS:
                self.problem = "Redis did not answer. What this worker held returns to the queue."
                logger.error("Leaving without a word: %s", self.problem)
                self._syncing.cancel()
                break
        if self.problem is None:
            announce_leaving(self.snapshot, self.crawler.spidercls.name, self.settings)
        self._heartbeat.close()
        self.limiter.close()
        self.client.connection.close()
