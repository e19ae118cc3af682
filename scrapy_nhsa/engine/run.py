"""A crawler's part in its run, as spiders, middlewares and commands see it."""

import asyncio
import logging
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import is_asyncio_available

from scrapy_nhsa.core.clock import now, stamp
from scrapy_nhsa.core.command_line import is_crawl_command
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.engine.items.routing import ItemRouter
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.state.arguments import Arguments
from scrapy_nhsa.engine.supervised import SupervisorLink
from scrapy_nhsa.engine.worker import joining
from scrapy_nhsa.engine.worker.enqueue import fail_parent
from scrapy_nhsa.engine.worker.exit_code import ExitCode
from scrapy_nhsa.engine.worker.gate import DownloadGate
from scrapy_nhsa.engine.worker.order import Order
from scrapy_nhsa.engine.worker.state import install_state
from scrapy_nhsa.engine.worker.watcher import solo_terms
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Problem
from scrapy_nhsa.leases.ratelimit import HostRateLimiter
from scrapy_nhsa.leases.replies import Joined, RunSnapshot
from scrapy_nhsa.leases.scripts import NotAloneError, OtherArgumentsError
from scrapy_nhsa.redis.connection import Connection

logger = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5


def run_of(crawler: Crawler) -> "RunHandle":
    """The crawler's `RunHandle`. It may be asked for at any time, even before the spider exists."""
    if "nhsa_run" not in vars(crawler):
        vars(crawler)["nhsa_run"] = RunHandle(crawler)
    run: RunHandle = vars(crawler)["nhsa_run"]
    return run


class RunHandle:
    """One crawler's handle on the shared run. Until a component has joined, it is an empty run."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._arguments = Arguments(crawler)
        self._role = joining.Role()
        self._supervisor = SupervisorLink.claim(lambda: self.problem)
        self._joining: asyncio.Task[None] | None = None
        self._worker: Worker | None = None
        self._items: ItemRouter | None = None
        self._early: tuple[Connection, Keys] | None = None
        self._problem: str | None = None
        self._exit_code: ExitCode | None = None
        self._has_stopped = False

    # What is known

    @property
    def crawler(self) -> Crawler:
        return self._crawler

    @property
    def job(self) -> str:
        """The label that `NHSA_JOB` gives this job's keys, or "". It needs the spider."""
        return self._arguments.job

    @property
    def snapshot(self) -> RunSnapshot:
        """The run over all workers, as of the last round trip."""
        return self._worker.snapshot if self._worker else RunSnapshot()

    @property
    def joined(self) -> Joined | None:
        """What the worker found when it joined."""
        return self._worker.joined if self._worker else None

    @property
    def problem(self) -> str | None:
        """Why this worker could not start, or had to stop."""
        return (self._worker and self._worker.problem) or self._problem

    @property
    def has_failed(self) -> bool:
        """Once the crawl is over: whether it was cut off, had a `problem`, or ended as `error`."""
        was_cut_off = self._joining is not None and not self._has_stopped
        return was_cut_off or bool(self.problem) or self.snapshot.has_failed

    @property
    def schedules(self) -> bool:
        """Whether the crawler's scheduler is ours. (Any scheduler passes `isinstance`.)"""
        return self._role.schedules

    @property
    def takes_work(self) -> bool:
        """Whether the crawler leases from Redis, rather than only reporting to it."""
        return self._role.takes_work

    @property
    def is_supervised(self) -> bool:
        """Whether this is one of the processes of `scrapy nhsa run`."""
        return self._supervisor is not None

    @property
    def stopping(self) -> bool:
        return self._worker.gate.stopping if self._worker else internals.is_closing(self._crawler)

    def lease(self, request: Request) -> Lease:
        """The lease of a request in progress; for any other, a revoked one that nothing reads."""
        held = self._worker.held.leases.get(request) if self._worker else None
        return held or Lease(request, revoked=True)

    def lease_name(self, lease: Lease) -> str:
        """A name for `lease` that no other has: its worker's id, a colon, and its own id."""
        return f"{self.worker.client.id}:{lease.id}"

    # What may be done

    def note(self, name: str, value: object) -> None:
        """Put a JSON value under `notes` in this worker's record, for others to read."""
        self._role.notes[name] = value

    def explain(self, topic: str, sentence: str) -> None:
        """Say what was decided and why, and which setting overrules it: in the log and `status`.

        The run keeps the latest sentence of each topic.
        """
        if self._role.decisions.get(topic) != sentence:
            self._role.decisions[topic] = sentence
            logger.info("%s", sentence)

    def report(self, kind: str, url: str, message: str, *, fault: bool = False) -> None:
        """Add to `errors`. A fault makes the run end as `error`."""
        if self._worker:
            self._worker.report(Problem(kind, url, message, fault))

    def abort(self, kind: str, url: str, message: str) -> None:
        """End the run as `error` on every worker. All that they hold goes back to the queue."""
        self.worker.abort(Problem(kind, url, message))

    def record_problem(self, message: str) -> None:
        """Make this worker's command fail with `message`, unless it has a problem already."""
        self._problem = self._problem or message
        if self._exit_code:
            self._exit_code.set(failed=True)
        if self._supervisor:
            self._supervisor.send_status()

    async def back_off(self, host: str, seconds: float) -> None:
        """Send nothing to `host` for `seconds`: on all workers, if there is a rate limit."""
        until = stamp(now() + timedelta(seconds=seconds))
        self.note("waits_until", max(until, self._role.notes.get("waits_until", "")))
        await self.worker.limiter.back_off(host, seconds)

    def release_all(self) -> None:
        """Hand back every request that this worker holds, those in progress too."""
        self.worker.held.revoke_all(release=True)

    def sync_soon(self) -> None:
        """Make the next round trip at once, as when `RunSpec.max_leases` has grown."""
        self.worker.outbox.due.set()

    def wake_engine(self) -> None:
        """Have Scrapy check now whether the spider is idle."""
        internals.wake(self._crawler)

    def keep_rate_limit(self, connection: Connection) -> None:
        """Apply `NHSA_RATE_LIMIT` in a crawl that has joined no run. One that has, already does."""
        spider, options = self._crawler.spider, Options(self._crawler.settings)
        if spider and not self._worker and (rate := joining.read_rate(options)):
            limiter = HostRateLimiter(connection, rate)
            DownloadGate(self._crawler, HeldRequests(spider, Outbox()), limiter).install()
            self._crawler.signals.connect(limiter.close, signals.spider_closed)

    # For the components

    @property
    def worker(self) -> Worker:
        if not self._worker:
            raise NhsaError("The crawl has joined no run. Set ADDONS = {'scrapy_nhsa.Addon': 500}.")
        return self._worker

    def schedule(self, order: Order | None = None) -> None:
        """Say, before joining, that our Scheduler hands out the crawler's requests."""
        self._role.schedules = self._role.takes_work = True
        self._role.order = order

    def use_keys(self, keys: Keys) -> None:
        """Name, before joining, the keys to use in place of the spider's own."""
        self._role.keys = keys

    def enqueue_safely(self, enqueue: Callable[[Request], bool], request: Request) -> bool:
        """Call `enqueue`, and fail the request's parent if it raises: Scrapy would only log it."""
        try:
            return enqueue(request)
        except Exception as error:
            self.worker.report(fail_parent(request, error))
            return False

    def connect(self) -> tuple[Connection, Keys]:
        """The worker's connection and keys. Before it has joined, this blocks to make others."""
        if self._worker:
            return self._worker.client.connection, self._worker.client.keys
        if not self._early:
            assert self._crawler.spider
            self._early = joining.connect_spider(self._crawler.spider, self.job, self._role)
            weakref.finalize(self, self._early[0].close)
        return self._early

    def share_stats(self) -> None:
        self._role.shares_stats = True

    async def join(self, identity: str = "url") -> Worker:
        """Join the run, once. If that fails, the crawl ends with one message and exit code 1."""
        if not is_asyncio_available():
            error = SettingError("scrapy-nhsa needs the asyncio reactor: remove TWISTED_REACTOR")
            raise self.abort_startup(error)
        if not self._joining:
            self._exit_code = ExitCode()
            self._crawler.signals.connect(self._stopped, signals.engine_stopped)
            self._joining = asyncio.ensure_future(self._join(identity))
        await self._joining
        return self.worker

    async def close_feeds(self, reason: str) -> None:
        """Return once this worker's items are in its closed feeds, or another sees to that."""
        if self._items and self._worker:
            await self._items.close_feeds(reason)

    @contextmanager
    def admin(self) -> Iterator[RunAdmin]:
        """The run on a connection of its own, whether or not the crawl is under way. It blocks."""
        assert self._crawler.spider
        connection, keys = joining.connect_spider(self._crawler.spider, self.job, self._role)
        with connection:
            yield RunAdmin(connection, keys)

    def _stopped(self) -> None:
        assert self._exit_code
        self._has_stopped = True
        self._exit_code.set(failed=self.has_failed)

    async def _join(self, identity: str) -> None:
        crawler, spider = self._crawler, self._crawler.spider
        assert spider
        self._role.takes_work |= RunSpec.of(spider).sources is not None
        try:
            internals.check(crawler)
            if self.schedules:
                self._items = ItemRouter(crawler, is_supervised=self.is_supervised)
                self._role.journals = self._items.journals
            settings = joining.WorkerSettings.read(spider, self.job, self._role)
            if self.schedules and not (settings.endless or self._role.order):
                self._role.solo = solo_terms(crawler)
            solo = self._role.solo
            if self._items and solo and solo.watches and not is_crawl_command():
                self._role.alone = self._items.serves_a_script
            try:
                if self._may_use_own_job(settings) and await asyncio.to_thread(
                    joining.is_unfinished, spider, self._arguments.label, self._role
                ):
                    settings = self._use_own_job(settings)
                client, joined = await self._join_job(settings, identity)
            except OtherArgumentsError:
                if not self._may_use_own_job(settings):
                    raise
                settings = self._use_own_job(settings)
                client, joined = await self._join_job(settings, identity)
        except NhsaError as error:
            raise self.abort_startup(error) from None
        self._worker = Worker(crawler, client, joined, settings, self._role)
        if self._items:
            watcher = install_state(self._worker, self.explain, self._items.gatherers)
            self._items.install(self._worker, watcher, self.explain)
        internals.around_close(crawler, self._worker.closing.close)  # Outside the journal's.
        if self._supervisor:
            self._supervisor.attend(self._worker)

    async def _join_job(
        self, settings: joining.WorkerSettings, identity: str
    ) -> tuple[QueueClient, Joined]:
        assert self._crawler.spider
        spider, arguments = self._crawler.spider, self._arguments.public
        join = partial(joining.join, spider, settings, self._role, arguments, identity)
        join = partial(self._supervisor.join, join) if self._supervisor else join
        while True:
            try:
                return await asyncio.to_thread(join)
            except NotAloneError:
                if not self._crawler.crawling:
                    raise
                self.explain(
                    "script",
                    "This script collects the items itself, so it waits until the spider's other "
                    "workers have ended. To join them, set NHSA_STATELESS = True.",
                )
                await asyncio.sleep(_WAIT_SECONDS)

    def _may_use_own_job(self, settings: joining.WorkerSettings) -> bool:
        """Whether it may take keys of its own, if the spider's are busy with other arguments."""
        has_own_result = self._role.solo or (self._role.keys and not settings.endless)
        return bool(has_own_result) and not (settings.job or self._supervisor)

    def _use_own_job(self, settings: joining.WorkerSettings) -> joining.WorkerSettings:
        self._arguments.job = job = self._arguments.label
        self.explain(
            "job",
            f"This crawl is the job {job}, with keys of its own, because it began while the spider "
            "was running with other arguments. To name it yourself, set NHSA_JOB.",
        )
        return replace(settings, job=job)

    def abort_startup(self, error: NhsaError) -> CloseSpider:
        """Give the exception that ends an opening crawl with one message and exit code 1."""
        self.record_problem(str(error))
        logger.error(error)
        internals.abort_startup(self._crawler)
        return CloseSpider("cannot_start")
