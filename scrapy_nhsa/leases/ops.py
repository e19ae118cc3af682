"""What a worker tells Redis. `lua/exchange.lua` applies the operations, in order."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum, auto
from itertools import pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from scrapy_nhsa.core.archive_id import ArchiveId
from scrapy_nhsa.core.redact import redact

MAX_MESSAGE = 1000
_LOGIN = re.compile(r"\w+://[^:/]*(:[^/]*@)")

LeaseId: TypeAlias = int | str
"""Redis numbers the leases that it grants. A worker names those of its local requests."""
JournalName: TypeAlias = Literal["feed", "pipeline"]
MergeRule: TypeAlias = Literal["add", "max", "min", "set"]
StartOrder: TypeAlias = Literal["fifo", "lifo"]
Effect: TypeAlias = tuple[str, Mapping[str, Any]]
"""A change that is written together with the end of a lease: the name of a function among an
`Extension`'s effects, and its argument."""


@dataclass(slots=True)
class Problem:
    """An entry for `errors`, with its secrets masked. A fault makes the run end as `error`."""

    type: str
    url: str
    message: str
    fault: bool = False

    def __post_init__(self) -> None:
        if login := _LOGIN.match(self.url):  # Some errors quote it without the URL around it.
            self.message = self.message.replace(login[1], ":***@")
        self.url, self.message = (
            redact(text[: 10 * MAX_MESSAGE])[:MAX_MESSAGE] for text in (self.url, self.message)
        )


class Items(NamedTuple):
    """Items for the end of a journal: see `lua/lib/journal.lua`."""

    journal: JournalName
    size: int
    text: str
    are_all: bool = False
    """Whether their page has no others, so that they replace those of an earlier try."""

    @classmethod
    def of(
        cls, journal: JournalName, lines: Sequence[str], *, are_all: bool = False
    ) -> Self | None:
        return cls(journal, len(lines), "\n".join(lines), are_all) if lines else None


class Requeue(StrEnum):
    """When a failed entry is queued again."""

    NEXT_RUN = auto()
    BY_HAND = auto()
    """Only by `scrapy nhsa retry`."""
    NEVER = auto()
    """It is reported, and not kept."""


@dataclass(slots=True)
class Push:
    """Queue a request, unless it has been seen."""

    member: str
    payload: str = "{}"
    priority: int = 0
    seen: str | None = None
    """Its member of `visited_urls`. None if it is not to be filtered."""
    alias: str | None = None
    """Another name under which it may have been seen, in a migrated crawl."""
    parent: LeaseId | None = None
    """The lease that caused it, which cannot end as done unless this is queued."""
    child: tuple[LeaseId, str] | None = None
    """For one that is not to be filtered: the lease of the stored page that it stems from, and the
    digest to record with that. See `lua/lib/children.lua`."""
    local: str | None = None
    """For a request that stays in its worker: the id of the lease to give it in place of a place
    in the queue. `Reply.local` says whether it got one."""
    unfiltered: str | None = None
    """Why its filter gave no answer. It is then kept as a dead letter, and not queued."""
    start_order: StartOrder | None = None
    """For a start request that is to come after the other requests of its priority."""
    starter: str | None = None
    start_cursor: str | None = None
    """For a start request: how far the worker `starter` has got with them."""


@dataclass(slots=True)
class Redirect:
    """Where a request was redirected to. See `lua/lib/redirects.lua`."""

    target: str
    name: str
    """The request's own member of `visited_urls`."""
    problem: Problem
    """What to report if many requests are redirected there."""
    needs_session: bool = False
    """Whether this one alone shows a lost session, in a run that has logged in."""


@dataclass(slots=True)
class Ack:
    """End a lease as done. Without a `lease`, it is of a request that another scheduler gave."""

    lease: LeaseId | None
    crawled: str | None = None
    """The member to add to `crawled_urls`."""
    effects: Sequence[Effect] | None = None
    gave_item: bool | None = None
    name: str | None = None
    """Its member of `visited_urls`, if that is not `crawled`."""
    redirect: Redirect | None = None
    logged_in: bool | None = None
    """Whether it has sent a form to a log-in page."""
    items: Items | None = None


@dataclass(slots=True)
class Fail:
    """End a lease as failed: report it, and keep its entry as a dead letter."""

    lease: LeaseId | None
    problem: Problem
    requeue: Requeue = Requeue.NEXT_RUN
    effects: Sequence[Effect] | None = None
    field: str | None = None
    """A name for the dead letter, under which it replaces an earlier one."""
    payload: str | None = None
    """What to keep in place of the entry's own."""
    name: str | None = None
    """Its member of `visited_urls`, by which a later run tells that it has queued the page anew."""
    items: Items | None = None
    """Those that the page gave before it failed."""


@dataclass(slots=True)
class Release:
    """End a lease by handing its entry back, after `delay` seconds."""

    lease: LeaseId | None
    delay: float = 0
    member: str | None = None
    """The message to hand back in place of the entry's own."""


@dataclass(slots=True)
class ResetCrashCount:
    """Keep a lease, but do not count a crash of its worker against it: it has made progress."""

    lease: LeaseId


@dataclass(slots=True)
class Report:
    """Add to `errors`."""

    problem: Problem


@dataclass(slots=True)
class Abort:
    """End the run as `error`, on every worker."""

    problem: Problem


@dataclass(slots=True)
class MergeStats:
    """Merge this worker's changed stats into the run's: name, rule, and value as JSON."""

    changes: Sequence[tuple[str, MergeRule, str]]


@dataclass(slots=True)
class EndStart:
    """Record that the worker `starter` has pushed all the start requests."""

    starter: str


@dataclass(slots=True)
class AddItems:
    """Add items that no page gave. Those of `start()` move its cursor, as a `Push` does."""

    items: Items | None
    starter: str | None = None
    start_cursor: str | None = None


@dataclass(slots=True)
class SaveProgress:
    """Record how far the `worker` that runs the journaled pipelines has got, and their output."""

    worker: str
    cursors: Mapping[str, int]
    needed_from: int
    """How many of the journal's first items may be dropped."""
    items: Items | None
    failed: Mapping[int, str]
    """The items for which a pipeline raised, by their numbers."""
    sources: Sequence[str]
    """Once a page has failed: for each of `items`, the digest of the item that it was made of."""


Ending: TypeAlias = Ack | Fail | Release
Op: TypeAlias = (
    Push
    | Ending
    | ResetCrashCount
    | Report
    | Abort
    | MergeStats
    | EndStart
    | AddItems
    | SaveProgress
)


@dataclass(slots=True)
class Texts:
    """A list of texts that is sent beside a call's JSON, as decoding them would be slow."""

    values: Sequence[str]


_GROUP = 1000  # A script can unpack a few thousand values.
_PUSH_FIELDS = ("priority", "alias", "child", "local", "unfiltered", "start_order")


def to_wire(ops: Sequence[Op]) -> Iterator[dict[str, Any]]:
    """The operations as the script reads them.

    A stretch of pushes and plain acks becomes two groups, each with a list of values for each
    field. A push so passes only the acks of other pages, which it does not depend on. No ack
    passes a push.
    """
    pushes: list[Push] = []
    acks: list[Ack] = []
    ended: set[LeaseId] = set()  # The leases and the names of `acks`.
    for op in ops:
        is_plain = isinstance(op, Ack) and _is_plain(op) and op.lease not in ended
        fits = is_plain or (isinstance(op, Push) and ended.isdisjoint((op.seen, op.parent)))
        if not fits or len(pushes) + len(acks) == _GROUP:
            yield from _groups(pushes, acks)
            pushes, acks, ended = [], [], set()
        if isinstance(op, Push):
            pushes.append(op)
        elif isinstance(op, Ack) and is_plain:
            acks.append(op)
            ended.update(filter(None, (op.lease, op.crawled, op.name)))
        else:
            yield {"op": type(op).__name__, **given(op)}
    yield from _groups(pushes, acks)


def given(record: Any) -> dict[str, Any]:
    """A dataclass's fields, without those that are None: in Lua, JSON's null is true."""
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    return {name: value for name, value in values if value is not None}


def _is_plain(ack: Ack) -> bool:
    return isinstance(ack.lease, int) and not (ack.effects or ack.redirect or ack.logged_in)


def _groups(pushes: Sequence[Push], acks: Sequence[Ack]) -> Iterator[dict[str, Any]]:
    if pushes:
        payloads = pairwise(["", *(push.payload or "{}" for push in pushes)])
        yield {name: _column(pushes, name) for name in _PUSH_FIELDS} | {
            "op": "Pushes",
            "parents": Texts([json.dumps(_column(pushes, "parent"))]),
            "member": Texts([push.member for push in pushes]),
            "seen": [push.seen == push.member or push.seen or False for push in pushes],
            "payload": Texts(["" if each == above else each for above, each in payloads]),
        }
    for push in [push for push in pushes if push.start_cursor is not None][-1:]:
        yield from to_wire([AddItems(None, push.starter, push.start_cursor)])
    alike = defaultdict(list)
    for ack in acks:
        alike[ack.items and ack.items.journal, ack.crawled is None].append(ack)
    for (journal, _), group in alike.items():
        pages = [ack.items for ack in group if ack.items]
        parts = [(page.size, page.are_all) for page in pages]
        yield {
            "op": "Acks",
            "lease": Texts([str(ack.lease) for ack in group]),
            "crawled": Texts([ack.crawled for ack in group if ack.crawled is not None]),
            "items": bool(pages) and (journal, sum(page.size for page in pages)),
            "texts": Texts(["\n".join(page.text for page in pages), json.dumps(parts)]),
            **{name: _column(group, name) for name in ("gave_item", "name")},
        }


def _column(records: Sequence[object], name: str) -> list[Any]:
    """Each record's field `name`, with False for None. Empty if they are all None or 0."""
    values = [False if value is None else value for value in map(attrgetter(name), records)]
    return values if values.count(False) < len(values) else []


@dataclass(frozen=True, slots=True)
class Lane:
    """A key of messages that workers lease, beside `url_queue` and `links_queue`.

    A list is taken from the left, and a sorted set from its highest score.
    """

    name: str
    key: str
    kind: Literal["list", "set", "zset"] = "list"
    most: int | None = None
    """The most to take in the next round trip."""


@dataclass(frozen=True, slots=True)
class LeaseRequest:
    """How much work a worker asks for."""

    requests: int
    """How many to take from the hosts' queues, and of those that dead workers have left."""
    messages: int
    """How many to take from the other lanes, less the requests that were granted."""
    default_room: int = 0
    room: Mapping[str, int] = field(default_factory=dict)
    """How many requests of each host it can use; `default_room` is for hosts not named."""
    load: Mapping[str, int] = field(default_factory=dict)
    """How far its hold of each host is above that host's pace. The least is served first."""
    unused_turns: Sequence[str] = ()
    """Hosts with a leased request that was never sent. The rate limit does not hold them back."""
    start_room: int | None = None
    """The most start requests to take, of those that were pushed with a `start_order`."""
    holding: bool = False
    """Whether it holds a lease. If so, it is given no suspect."""
    start: bool = False
    """Whether it offers to issue the start requests."""
    in_step: bool = False
    """Whether to keep Scrapy's order across hosts too, and leave the rate limit to the worker."""
    after_host: str | None = None
    """In step: serve the host whose name follows this one. Without it, the lowest score wins."""


@dataclass(frozen=True, slots=True)
class Sharing:
    """A worker's changes to the run's shared values, and which of the others' it asks for."""

    changes: Mapping[str, str]
    since: int | None = None
    """The `Shared.version` that it has read up to. None to read nothing."""


@dataclass(frozen=True, slots=True)
class SoloTerms:
    """What a worker says of the times when only one may work: see `lua/lib/solo.lua`."""

    watches: bool = False
    """Whether it looks for state in its spider. If not, it takes the run from a dead owner."""
    forgets: bool = False
    """Whether its duplicate filter lets the run start over."""
    claim: Literal["whole", "late"] | None = None
    """Set once its state has changed: `late` if requests may have gone without the change."""
    why: str = ""
    is_ready: bool = False
    """Whether its spider is as it was at first, so that it can take a run that has started over."""
    has_logged_in: bool = False
    closing: bool = False


@dataclass(frozen=True, slots=True)
class JoinOptions:
    """What a worker says of itself, and asks for, as it joins a run."""

    arguments: str = "{}"
    """The spider's, as text. They must equal those of the live workers."""
    binds_arguments: bool = False
    """Whether the requests that this worker leaves are only for a worker with its arguments."""
    identity: str = "url"
    """A name for the way in which requests are told apart."""
    schedules: bool = True
    """Whether the worker issues start requests."""
    batch: str | None = None
    flush: bool = False
    retry_failed: bool = True
    """Whether a run that this worker begins tries the dead letters of earlier runs again."""
    compact: bool = False
    """Whether the crawl keeps digests in place of its URL sets, from now until it is flushed."""
    revisit: str | None = None
    """What a run that this worker begins fetches again: `never`, `lists`, `all`, or an age in
    milliseconds. None if the spider decides that for itself."""
    archive: ArchiveId | None = None
    """The archive that the worker writes to, which must be the run's."""
    endless: bool = False
    """Whether the worker waits for work for ever, and so may go on in a later run than its own."""
    journals: Sequence[JournalName] = ()
    """The journals that the run must keep for this worker's feeds and pipelines."""
    only_run: str | None = None
    """The id of the run to join or resume. If that has ended or was stopped, no other is begun."""
    solo: SoloTerms | None = None
    alone: bool = False
    """Whether the worker may join only a run that has no live worker."""
    reads_peers: bool = True
    """Whether to read the other workers' records, which takes time for each of them."""


@dataclass(frozen=True, slots=True)
class Leave:
    """How a worker leaves its run. What it still holds goes back to the queue."""

    finished: bool = False
    """Whether it leaves because it found nothing more to do."""
    closed: str | None = None
    """The reason for which its spider has closed itself, if that ends the run on all workers."""
    broke_down: bool = False
    """Whether another process may take its place: see `JoinOptions.only_run`."""
    own_queue: bool = False
    """Whether each worker has a scheduler of its own, so that only the last can end the run."""
    persist: bool = True
    """Whether the keys stay when the last worker leaves."""
    since: int = 0
    """Redis's time when it decided to leave: a peer heard since then is alive."""


@dataclass(frozen=True, slots=True)
class Stall:
    """A worker's notice that it holds requests and moves none."""

    problem: Problem
    give_up: bool
    """Whether its leases are to be taken back, as from a dead worker."""
