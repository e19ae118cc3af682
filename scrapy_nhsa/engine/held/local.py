"""Local requests: those that cannot be stored, and so stay in the worker that made them.

Such a request is pushed like any other, without its payload. Redis filters it, and gives it a
lease in place of a place in the queue (`leases/lua/lib/local.lua`). The lease of its parent stays
open until its own has ended. So if the worker dies, the parent is fetched again and yields it
again, and Redis has by then forgotten that it was seen.
"""

import heapq
import logging
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, TypeAlias

from scrapy import Request

from scrapy_nhsa.engine.codec.classes import CodecError
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.leases.ops import (
    Ack,
    Ending,
    EndStart,
    Fail,
    Problem,
    Push,
    Release,
    Report,
    Requeue,
    ResetCrashCount,
)
from scrapy_nhsa.leases.replies import Delivery

logger = logging.getLogger(__name__)

ENOUGH_WAITING = 1000
"""How many waiting local requests keep a worker from leasing more, and hold up `start()`."""
MOST_WAITING = 100_000
_MOST_KINDS_LOGGED = 100

Place: TypeAlias = tuple[float, float]
"""Sorts requests: the negated priority, and then the place among equals."""


def place_of(score: float) -> Place:
    """The place that a score in the queue stands for: its whole part, and its fraction."""
    return divmod(score, 1)


@dataclass(slots=True)
class _Family:
    """What is known of a local request's lease, or of a lease that has local children."""

    parent: Lease | None = None
    root: Lease | None = None
    """For a local request: the stored request at the top, if there is one."""
    is_filtered: bool = False
    loss: Problem | None = None
    """What to report if it is handed back, because its filter will not let it pass again."""
    open_children: int = 0
    ending: Ending | None = None
    """What Scrapy made of it, once Scrapy is done with it."""
    has_progressed: bool = False
    overruled: Ending | None = None
    """The ending that a failed or released child forces on it."""


class LocalRequests:
    """Keeps a worker's local requests, and holds back the endings of their parents."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._families: dict[Lease, _Family] = {}
        self.parents: set[Lease] = set()
        """The leases of stored requests that have local children."""
        self._unanswered: dict[str, tuple[Place, Lease]] = {}
        self._ready: list[tuple[Place, Lease]] = []
        self._numbers = count(1)
        self._name = secrets.token_hex(6)
        self._logged: set[str] = set()
        self._of_start: deque[Lease] = deque()
        self._starter: str | None = None

    @property
    def waiting(self) -> int:
        """How many local requests Scrapy has not taken yet."""
        return len(self._unanswered) + len(self._ready)

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    @property
    def leases(self) -> list[Lease]:
        """The open leases of the local requests and their parents."""
        return list(self._families)

    def admit(self, request: Request, why: CodecError) -> None:
        """Log once for each kind that `request` stays here. Raises `CodecError` past the limit."""
        if self.waiting >= MOST_WAITING:
            raise CodecError(f"{why}, and {MOST_WAITING} such requests wait in this worker already")
        if str(why) not in self._logged and len(self._logged) < _MOST_KINDS_LOGGED:
            self._logged.add(str(why))
            logger.warning(
                "Requests like %s stay in the worker that made them, because %s. A crash loses "
                "none of them, but other workers cannot help with them. To share them, use the "
                "spider's methods as callbacks, and plain data in meta and cb_kwargs.",
                request,
                why,
            )

    def add(self, request: Request, push: Push, parent: Lease | None) -> Lease:
        """Make `push` ask for a lease, and keep `request` until Redis has answered."""
        number = next(self._numbers)
        push.local = f"{self._name}-{number}"
        lease = Lease(request, Delivery(push.local, "local", b""))
        root = self.root_of(parent) if parent else None
        self._families[lease] = _Family(parent, root, is_filtered=push.seen is not None)
        if parent:
            self._families.setdefault(parent, _Family()).open_children += 1
            if not parent.is_local:
                self.parents.add(parent)
        # The newest goes first, as in Scrapy: parents then end soonest, and fewest wait.
        self._unanswered[push.local] = (-push.priority, -number), lease
        return lease

    def root_of(self, lease: Lease) -> Lease | None:
        """`lease` if its request is stored, and else the stored request at the top, if any."""
        return self._families[lease].root if lease.is_local else lease

    def stays_seen(self, lease: Lease, url: str) -> None:
        """Say that a filter has marked the request in a store from which we cannot remove it."""
        message = "It was handed back unfetched, and the project's duplicate filter has marked it"
        self._families[lease].loss = Problem("bad_request", url, message, fault=True)

    def receive(self, answers: Mapping[str, str | Literal[False]]) -> None:
        """Make ready the requests that Redis has leased, and drop those that are repeats."""
        for name, score in answers.items():
            if name not in self._unanswered:
                continue
            place, lease = self._unanswered.pop(name)
            if score:
                place = place_of(float(score)) if self._outbox.in_step else place
                heapq.heappush(self._ready, (place, lease))
            else:
                lease.delivery = None  # There is no lease to end.
                self.end(lease)

    def pop(self, rival: Place | None) -> Lease | None:
        """The next local request's lease, unless the stored request at `rival` comes first."""
        if self._ready and not (rival and rival < self._ready[0][0]):
            return heapq.heappop(self._ready)[1]
        return None

    def end_waiting(self, *, release: bool) -> None:
        """Give up the local requests that Scrapy has not taken. `release` hands parents back."""
        waiting = [*self._unanswered.values(), *self._ready]
        self._unanswered, self._ready = {}, []
        for _, lease in waiting:
            if release:
                lease.release()
            self.end(lease)

    def has(self, lease: Lease) -> bool:
        """Whether `lease` is a local request's, or has local children."""
        return lease in self._families

    def end(self, lease: Lease) -> None:
        """Send the ending of such a lease, once its children have ended."""
        family = self._families[lease]
        family.ending = lease.end()
        lease.request = None  # What it carries may be large, and its children may take long.
        while family.ending and not family.open_children:
            del self._families[lease]
            self.parents.discard(lease)
            ending = family.overruled or family.ending
            if isinstance(ending, Fail) and isinstance(family.ending, Fail):
                ending = family.ending if _is_kept(family.ending) else ending
            if lease.delivery and not lease.revoked:
                parent = family.parent
                if parent and parent.delivery and not family.is_filtered:
                    # If the parent is fetched again, no filter keeps this from being fetched too.
                    for text in lease.items:
                        parent.add_item(lease.journal, text)
                    parent.dropped_item |= lease.dropped_item
                    lease.items = []
                self._outbox.send(lease.with_items(ending))
                if isinstance(ending, Ack) and family.is_filtered and family.root:
                    self._reset_crash_count(family.root)
            lease.handed_back = lease.revoked or isinstance(ending, Release)
            if lease.handed_back and family.loss:
                logger.error("%s: %s", family.loss.message, family.loss.url)
                self._outbox.send(Report(family.loss))
            if family.parent is None:
                self._end_start_if_done()
                return
            lease, family = family.parent, self._families[family.parent]
            family.open_children -= 1
            if not isinstance(family.overruled, Release):
                family.overruled = _inherited(ending, lease) or family.overruled

    def _reset_crash_count(self, root: Lease) -> None:
        """Keep deaths from counting against `root`: this try has finished a child of it."""
        family = self._families[root]
        if root.id is not None and not (family.has_progressed or root.revoked):
            family.has_progressed = True
            self._outbox.send(ResetCrashCount(root.id))

    # The start is the parent of local start requests: it is not over until they have ended.

    def begin_start(self) -> None:
        self._of_start, self._starter = deque(), None

    def add_to_start(self, lease: Lease) -> None:
        self._of_start.append(lease)

    @property
    def undone_of_start(self) -> Lease | None:
        """The earliest local start request that is still open, or was handed back."""
        while self._of_start and self._of_start[0].handed_back is False:
            self._of_start.popleft()
        return self._of_start[0] if self._of_start else None

    @property
    def start_was_handed_back(self) -> bool:
        return bool((lease := self.undone_of_start) and lease.handed_back)

    def end_start(self, starter: str) -> None:
        """Tell Redis that the start is over, as soon as it is."""
        self._starter = starter
        self._end_start_if_done()

    def _end_start_if_done(self) -> None:
        if self._starter is not None and not self.undone_of_start:
            self._outbox.send(EndStart(self._starter))
            self._starter = None


def _is_kept(failure: Fail) -> bool:
    return failure.requeue is not Requeue.NEVER


def _inherited(ending: Ending, parent: Lease) -> Ending | None:
    """How `parent` must end for its child to be made again. Redis itself passes up a fault."""
    if isinstance(ending, Release):
        return Release(parent.id)
    if isinstance(ending, Fail) and _is_kept(ending) and not ending.problem.fault:
        return replace(ending, lease=parent.id, effects=None, field=None, payload=None, name=None)
    return None
