"""What Redis tells a worker."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

SUSPECT_DEATHS = 2
"""An entry that this many workers have died with is delivered alone."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """A leased entry; see `lua/lib/queue.lua`."""

    id: int | str
    """The id of the lease."""
    lane: str
    member: bytes
    payload: bytes | None = None
    deaths: int = 0
    score: float = 0
    """Its place in its queue: see `lua/lib/push.lua`."""
    children: str = ""
    """The digests of the unfiltered requests that its earlier tries have queued."""

    @classmethod
    def read(cls, record: bytes) -> Self:
        """The lease in a record of `leases`, as `entry_in` reads it there."""
        head, is_short, rest = record.partition(b"\n")
        if is_short:
            _, _, id, score, url = head.split(b" ", 4)
            return cls(int(id), "url_queue", url, rest, 0, float(score))
        entry = json.loads(record.decode(errors="surrogateescape"))
        member, payload = (
            None if text is None else str(text).encode(errors="surrogateescape")
            for text in (entry["member"], entry.get("payload"))
        )
        more = entry["deaths"], float(entry.get("score", 0)), entry.get("children", "")
        return cls(entry["id"], entry["lane"], member or b"", payload, *more)

    @property
    def suspect(self) -> bool:
        """Whether it is delivered alone, to see if it is what kills workers."""
        return self.deaths >= SUSPECT_DEATHS


@dataclass(frozen=True, slots=True)
class RunSnapshot:
    """The run over all workers, at the moment `now` of Redis's clock (Unix milliseconds)."""

    now: int = 0
    run: str = ""
    """The run's id. Empty before a worker has joined."""
    status: str = "idle"
    phase: str = "idle"
    paused: bool = False
    aborted: str = ""
    """Why the run was ended for everyone, if it was."""
    closed: str = ""
    """The reason for which the spider has closed itself, if that has ended the run."""
    workers: int = 0
    stalled: dict[str, str] = field(default_factory=dict)
    """For each worker that holds requests and moves none, by its id: a sentence that says so."""
    stop_asked: bool = False
    """Whether `scrapy nhsa stop` was run. A run that closes itself is `stopping` too."""
    waiting: int = 0
    """How many requests are in the hosts' queues, delayed, or recovered from dead workers."""
    has_other_hosts: bool = False
    """Whether requests wait outside `url_queue`, which serves one host."""
    links_waiting: int = 0
    messages_waiting: int = 0
    leased: int = 0
    failed: int = 0
    links_collected: int = 0
    details_crawled: int = 0
    pages: int = 0
    """How many pages this run has crawled. `details_crawled` may count earlier runs' too."""
    errors: int = 0
    faults: int = 0
    last_error: str = ""
    started: bool = False
    """Whether all start requests are queued."""
    starter: str = ""
    start_cursor: str = ""
    owner: str = ""
    """The one worker that runs a spider that keeps state: see `lua/lib/solo.lua`."""
    why_solo: str = ""
    attempt: int = 0
    """How often the run has started over."""
    opener: str = ""
    """The worker that is logging the run in again."""
    drained: bool = False
    """Whether nothing at all is left."""
    forgotten: int = 0
    """Grows whenever URLs are taken out of `visited_urls`."""
    compact: bool = False
    """Whether the crawl keeps digests in place of its two URL sets."""
    converting: bool = False
    """Whether those sets still have members that are to become digests."""
    redirected: str = ""
    """A sentence that says so, once many pages have redirected to the same one."""
    flushed: bool = False
    """This worker, being the last to leave, removed the keys."""
    journals: dict[str, int] = field(default_factory=dict)
    """The number of items in each journal that the run keeps."""
    packed: dict[str, int] = field(default_factory=dict)
    """How many of those are compressed."""
    extra: dict[str, Any] = field(default_factory=dict)
    """What the run's `Extension` adds."""

    @property
    def queued(self) -> int:
        return self.waiting + self.links_waiting + self.messages_waiting

    @property
    def has_failed(self) -> bool:
        """Whether the run has ended as `error`, or will once its other workers have left."""
        return self.status == "error" or (self.faults > 0 and (self.drained or bool(self.closed)))


@dataclass(frozen=True, slots=True)
class Joined:
    """The answer to a worker that joins."""

    how: Literal["new", "resumed", "joined"]
    snapshot: RunSnapshot
    flushed: bool
    peers: list[dict[str, Any]]
    """What the other live workers last said of themselves: `host`, `pid`, `notes`."""
    identity: str | None
    """How the stored keys tell requests apart."""
    imported: bool
    """Whether `visited_urls` holds scrapy-redis's fingerprints too."""


@dataclass(frozen=True, slots=True)
class Shared:
    """The run's shared values that have changed, up to `version`."""

    changes: dict[str, str]
    version: int
    more: bool
    """Whether later changes are still to be read. If so, nothing was leased."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The answer to an exchange."""

    snapshot: RunSnapshot
    leases: list[Delivery]
    repeats: int
    """How many pushes were dropped as already seen."""
    full: bool
    """Whether Redis is at its `maxmemory`."""
    postponed: bool
    """Whether no operation was applied, because Redis is full and one of them adds to it."""
    tidying: bool = False
    """Whether each exchange does a step of some long work, so that the next should follow soon."""
    local: dict[str, str | Literal[False]] = field(default_factory=dict)
    """For each push of a local request, by `Push.local`: its score, if it is leased."""
    shared: Shared | None = None
    stats: dict[str, str] | None = None
    """The run's stats, each as JSON, if they were asked for."""
    left: bool = False


@dataclass(frozen=True, slots=True)
class Census:
    """Where a queue's unfinished entries are."""

    workers: dict[str, dict[str, Any]]
    """The record of each live worker, by its id. `held` is the number of its leases."""
    waiting: dict[str, int]
    """How many entries wait in each lane, with those of dead workers."""
    delayed: int


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """An entry of `failed`, and why it is there."""

    id: str
    timestamp: str
    type: str
    url: str
    message: str
    lane: str
    member: str
