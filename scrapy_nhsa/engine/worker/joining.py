"""Joins a crawler to its run as its settings and spider say, and tells the user of it."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from scrapy import Spider

from scrapy_nhsa.core.archive_id import ArchiveId
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.worker.order import Order
from scrapy_nhsa.engine.worker.revisit import read_revisit
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import JoinOptions, JournalName, SoloTerms
from scrapy_nhsa.leases.replies import Joined, RunSnapshot
from scrapy_nhsa.redis.connection import Connection, connect

logger = logging.getLogger(__name__)

_CLOSING_STATS = {
    "CLOSESPIDER_ITEMCOUNT": "item_scraped_count",
    "CLOSESPIDER_PAGECOUNT": "response_received_count",
    "CLOSESPIDER_ERRORCOUNT": "spider_exceptions/count",
}


@dataclass(frozen=True, slots=True)
class WorkerSettings:
    """The settings by which a worker takes part in a run."""

    lease_seconds: float
    stall_seconds: float
    rate: float
    shares_delay: bool
    """Whether all workers together keep to `DOWNLOAD_DELAY`, as no rate is set."""
    order: Order
    compact: bool
    persist: bool
    flush: bool
    batch: str | None
    keep_waiting: bool
    trust_errbacks: bool
    shared_cookies: bool
    revisit: str | None
    """None for a spider that decides for itself what it fetches again."""
    limits: list[tuple[str, int, str]]
    """Each stat whose total ends the run, with its limit and the reason to close for."""
    endless: bool
    """Whether the worker waits for work for ever."""
    job: str

    @classmethod
    def read(cls, spider: Spider, job: str, role: "Role") -> Self:
        options, spec = Options(spider.settings), RunSpec.of(spider)
        endless = is_endless(spider)
        has_own_queue = not role.schedules and bool(spider.settings["JOBDIR"])
        revisit = read_revisit(options, remembers=endless or has_own_queue)
        # Unless it is written for scrapy-redis or for the lease queue, it is as under plain Scrapy.
        is_plain = role.schedules and not (role.order or spec.sources)
        keeps_fifo = endless or spec.manual_outcomes
        return cls(
            lease_seconds=options.number("NHSA_LEASE_SECONDS", 30, minimum=1),
            stall_seconds=options.number("NHSA_STALL_SECONDS", 0),
            rate=read_rate(options),
            shares_delay=is_plain and options.get("NHSA_RATE_LIMIT") is None,
            order=Order.read(options, role.order or (Order() if keeps_fifo else None)),
            compact=read_compact(options),
            persist=options.flag("SCHEDULER_PERSIST", True),
            flush=options.flag("SCHEDULER_FLUSH_ON_START"),
            batch=options.text("NHSA_BATCH"),
            keep_waiting=options.flag("NHSA_KEEP_WAITING"),
            trust_errbacks=options.flag("NHSA_TRUST_ERRBACKS"),
            shared_cookies=options.flag("NHSA_SHARED_COOKIES", True),
            revisit=None if spec.manual_outcomes else revisit,
            limits=[
                (stat, limit, name.lower())
                for name, stat in _CLOSING_STATS.items()
                if is_plain and revisit == "all" and not spec.manual_outcomes
                if (limit := spider.settings.getint(name))
            ],
            endless=endless,
            job=job,
        )

    def command_words(self, spider: str) -> str:
        """The words that name this crawl in a `scrapy nhsa` command."""
        return f"{spider} --job {self.job}" if self.job else spider


@dataclass(slots=True)
class Role:
    """What a crawler does in its run, as the components that it has turned on declare it."""

    schedules: bool = False
    """Whether its requests go through our Scheduler."""
    takes_work: bool = False
    """Whether it leases: for our Scheduler, or messages for a spider under another."""
    shares_stats: bool = False
    keys: Keys | None = None
    """The keys to use in place of those that the spider and the settings name."""
    order: Order | None = None
    """The order of the queue, unless `NHSA_QUEUE_ORDER` is set."""
    journals: Sequence[JournalName] = ()
    solo: SoloTerms | None = None
    """None for a spider that is written for a shared queue, and sees to its own state."""
    alone: bool = False
    """Whether it needs every item in its own process, and so cannot stand by."""
    notes: dict[str, Any] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)
    """See `RunHandle.explain`."""


def read_rate(options: Options) -> float:
    return options.number("NHSA_RATE_LIMIT", 0)


def is_endless(spider: Spider) -> bool:
    """Whether its workers wait for work for ever."""
    keeps_waiting = Options(spider.settings).flag("NHSA_KEEP_WAITING")
    return keeps_waiting or RunSpec.of(spider).sources is not None


def read_compact(options: Options) -> bool:
    return options.choice("NHSA_SEEN", "urls", ("urls", "compact")) == "compact"


def connect_spider(spider: Spider, job: str, role: Role) -> tuple[Connection, Keys]:
    spec, options = RunSpec.of(spider), Options(spider.settings)
    connection = connect(options, private=spec.private_redis)
    keys = spec.keys(connection) if spec.keys else Keys.of(spider.name, options, connection, job)
    return connection, replace(role.keys, prefix=keys.prefix) if role.keys else keys


def join(
    spider: Spider,
    settings: WorkerSettings,
    role: Role,
    arguments: Mapping[str, Any],
    identity: str,
    only_run: str | None = None,
) -> tuple[QueueClient, Joined]:
    """Connect and join. This blocks."""
    spec = RunSpec.of(spider)
    connection, keys = connect_spider(spider, settings.job, role)
    client = QueueClient(
        connection,
        keys,
        settings.lease_seconds,
        lanes=[source.lane for source in spec.sources()] if spec.sources else (),
        lifo=settings.order.lifo,
        rate=settings.rate,
        two_phase=spec.two_phase,
        extension=spec.extension,
        watch_keys=spec.retry_failed,  # Otherwise the spider has its own record of its work.
    )
    client.info |= {"notes": dict(role.notes), "decisions": dict(role.decisions)}
    options = JoinOptions(
        arguments=json.dumps(arguments, ensure_ascii=False, sort_keys=True),
        binds_arguments=spec.binds_arguments and role.schedules,
        identity=identity,
        solo=role.solo,
        alone=role.alone,
        journals=role.journals,
        schedules=role.takes_work,
        batch=settings.batch,
        flush=settings.flush,
        compact=settings.compact,
        retry_failed=spec.retry_failed,
        revisit=settings.revisit,
        archive=ArchiveId.of(spider.crawler),
        endless=settings.endless,
        only_run=only_run,
    )
    try:
        connection.refuse_eviction()
        joined = client.join(options)
    except NhsaError:
        connection.close()
        raise
    _announce(joined, client, options)
    return client, joined


def is_unfinished(spider: Spider, job: str, role: Role) -> bool:
    """Whether the keys of `job` hold a run that has not ended. This blocks."""
    connection, keys = connect_spider(spider, job, role)
    with connection, connection.explained():
        return connection.client.hget(keys["state"], "phase") not in (None, b"completed")


def announce_leaving(snapshot: RunSnapshot, spider: str, settings: WorkerSettings) -> None:
    spider = settings.command_words(spider)
    if snapshot.flushed:
        logger.info(
            "SCHEDULER_PERSIST is off: flushed the crawl's keys, dropping %d waiting requests.",
            snapshot.queued,
        )
    elif not settings.persist:
        logger.info("SCHEDULER_PERSIST is off, but no flush: other workers are alive.")
    elif failures := max(snapshot.faults, snapshot.failed):
        logger.info("The run has %d failure(s). See: scrapy nhsa errors %s", failures, spider)


def _announce(joined: Joined, client: QueueClient, options: JoinOptions) -> None:
    prefix = client.keys.prefix
    if joined.flushed:
        logger.info("Flushed %s:* before starting.", prefix)
    elif options.flush and not (options.batch or options.only_run):
        logger.info("SCHEDULER_FLUSH_ON_START: no flush, because other workers are alive.")
    action = {
        "new": "Beginning a new run",
        "resumed": f"Resuming the run, with {joined.snapshot.queued} waiting",
        "joined": f"Joining the run of {len(joined.peers)} other worker(s)",
    }[joined.how]
    logger.info("%s: %s:* at %s", action, prefix, client.connection.address)
    if joined.snapshot.converting:
        logger.info("NHSA_SEEN is compact: the stored URLs become digests while the crawl runs.")
    if joined.snapshot.compact and not options.compact:
        logger.warning(
            "NHSA_SEEN is urls, but this crawl has been made compact, and stays so until a flush."
        )
    if joined.identity not in (None, options.identity):
        logger.warning(
            "The stored keys tell requests apart by %s, and this worker by %s "
            "(REQUEST_FINGERPRINTER_CLASS), so pages already seen may be fetched again.",
            joined.identity,
            options.identity,
        )
