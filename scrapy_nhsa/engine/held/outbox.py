"""The operations that a worker has yet to send to Redis."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field

from scrapy_nhsa.leases.ops import (
    AddItems,
    Ending,
    EndStart,
    LeaseId,
    Op,
    Push,
    Release,
    ResetCrashCount,
)

# Together they keep one script from holding Redis for long.
BATCH_OPS = 500
BATCH_BYTES = 2**20
_MOST_WAITING = 2 * BATCH_OPS
_MOST_PARKED_PARENTS = 100
_HOLD_SECONDS = 1


@dataclass(frozen=True, slots=True)
class _Ask:
    """The moment at which Scrapy would have taken `total` requests since it began."""

    total: int


@dataclass(slots=True)
class _HeldBack:
    """The pushes that wait for the ending of one page."""

    since: float
    are_in_line: bool
    """Whether they have their places in the line, and so hold up all that is behind them."""
    pushes: list[Push] = field(default_factory=list)


class Outbox:
    """Hands out operations in batches, in order, so that no acknowledgement passes its pushes.

    While Redis is full, pushes and items are parked, with the endings of the leases that gave them.
    Other leases still end, which is what frees memory.
    """

    def __init__(self) -> None:
        self.due = asyncio.Event()
        """Set when the next round trip should not wait for its timer."""
        self.batch: list[Op] = []
        """The operations of the round trip being made."""
        self.in_step = False
        """Whether pushes and asks keep their exact order: see `in_step.py`."""
        self.asked_total = 0
        """The total of the last ask that was sent."""
        self.ask_is_current = False
        """Whether no push has been sent since that ask."""
        self.open_asks = 0
        """How many asks have had no reply yet."""
        self._asks_in_batch = 0
        self._waiting: deque[Op | _Ask] = deque()
        self._parked: list[Op] = []
        self._parked_parents: set[LeaseId] = set()
        self._parks_all_endings = False
        self._held_back: dict[LeaseId, _HeldBack] = {}

    def __len__(self) -> int:
        return len(self.batch) + len(self._waiting) + len(self._parked)

    @property
    def has_more(self) -> bool:
        """Whether operations wait for a later round trip than the one being made."""
        return bool(self._waiting or self._parked)

    @property
    def refuses_pages(self) -> bool:
        """Whether to begin no more pages for now. This bounds memory while Redis is away."""
        is_behind = len(self._waiting) > _MOST_WAITING and not self.in_step
        return is_behind or len(self._parked_parents) > _MOST_PARKED_PARENTS

    @property
    def refuses_pushes(self) -> bool:
        """Whether `start()` must wait."""
        return len(self._waiting) + len(self._parked) > _MOST_WAITING

    @property
    def last(self) -> object:
        """The operation that Redis will get last, unless more are parked."""
        return next((ops[-1] for ops in (self._waiting, self._parked, self.batch) if ops), None)

    def holds(self, op: object) -> bool:
        return any(each is op for ops in (self.batch, self._waiting, self._parked) for each in ops)

    def send_with_parent(self, push: Push) -> None:
        """Send `push` together with the ending of its parent, unless that takes long.

        It is for a request that no filter would drop if a crash made its parent yield it again.
        """
        assert push.parent is not None
        held = self._held_back.setdefault(push.parent, _HeldBack(time.monotonic(), self.in_step))
        held.pushes.append(push)
        if held.are_in_line:
            self._waiting.append(push)

    def send(self, op: Op) -> None:
        if self._held_back and isinstance(op, Ending) and op.lease in self._held_back:
            (self._drop_held_back if isinstance(op, Release) else self._let_go)(op.lease)
        self._waiting.append(op)
        if len(self._waiting) >= BATCH_OPS:
            self.due.set()

    def hand_back(self, lease: LeaseId) -> None:
        """Release a lease that was never used, in time for the next ask."""
        self._waiting.appendleft(Release(lease))

    def ask(self, total: int) -> None:
        """Have Redis lease up to `total` requests in all, between the pushes so far and the next.

        An ask that would only repeat the last one is left out.
        """
        earlier = (op for op in reversed(self._waiting) if isinstance(op, Push | _Ask))
        if next(earlier, _Ask(self.asked_total) if self.ask_is_current else None) != _Ask(total):
            self._waiting.append(_Ask(total))
            self.open_asks += 1
            self.due.set()

    def fill_batch(self, *, park_pushes: bool) -> None:
        """Move waiting operations into `batch`. `park_pushes` is for a Redis that is full."""
        if not park_pushes:
            self._unpark()
        for parent, held in list(self._held_back.items()):
            if time.monotonic() - held.since > _HOLD_SECONDS:
                self._let_go(parent)
        size = 0
        while self._waiting and (
            (len(self.batch) < BATCH_OPS and size < BATCH_BYTES) or self._next_ends_parent()
        ):
            if isinstance(op := self._waiting[0], Push):
                if self._held_back and self._waits_for_parent(op):
                    return
                if self._asks_in_batch and self.in_step:
                    break
                self.ask_is_current = False
            self._waiting.popleft()
            if isinstance(op, _Ask):
                self.asked_total, self.ask_is_current = op.total, True
                self._asks_in_batch += 1
            elif not (park_pushes and self._park(op)):
                self.batch.append(op)
                size += len(op.payload) if isinstance(op, Push) else _size_of_items(op)
        if self._waiting:
            self.due.set()

    def close_batch(self, *, applied: bool) -> None:
        """End the round trip. A batch that was not `applied` is sent again."""
        if not applied:
            self._waiting.extendleft(reversed(self.batch))
            self.due.set()
        self.batch = []
        self.open_asks -= self._asks_in_batch
        self._asks_in_batch = 0

    def forget_leases(self) -> None:
        """Drop all that names a lease: its id may be issued again after Redis has lost writes."""
        self._unpark()
        for parent in list(self._held_back):
            self._drop_held_back(parent)
        self.batch[:] = [op for op in self.batch if _lease_of(op) is None]
        self._waiting = deque(op for op in self._waiting if _lease_of(op) is None)
        for op in (*self.batch, *self._waiting):
            if isinstance(op, Push):
                op.parent = None

    def _next_ends_parent(self) -> bool:
        """Whether the batch may not end here: a retry must replace its request in one step."""
        last, op = self.batch[-1], self._waiting[0]
        return isinstance(last, Push) and isinstance(op, Ending) and op.lease == last.parent

    def _waits_for_parent(self, push: Push) -> bool:
        held = None if push.parent is None else self._held_back.get(push.parent)
        return held is not None and held.pushes[0] is push

    def _let_go(self, parent: LeaseId) -> None:
        if (held := self._held_back.pop(parent)).are_in_line:
            self.due.set()
        else:
            self._waiting += held.pushes

    def _drop_held_back(self, parent: LeaseId) -> None:
        if (held := self._held_back.pop(parent)).are_in_line:
            dropped = set(map(id, held.pushes))
            self._waiting = deque(op for op in self._waiting if id(op) not in dropped)

    def _park(self, op: Op) -> bool:
        if isinstance(op, Push):
            self._parked_parents.update(id for id in (op.parent, op.local) if id is not None)
        elif isinstance(op, Ending):
            if op.lease is not None and _size_of_items(op):
                self._parked_parents.add(op.lease)
            if not (self._parks_all_endings or op.lease in self._parked_parents):
                return False
            # Any later ending may be that of a local request's parent.
            self._parks_all_endings |= isinstance(op.lease, str)
        elif not (isinstance(op, AddItems) or (isinstance(op, EndStart) and self._parked)):
            return False
        self._parked.append(op)
        return True

    def _unpark(self) -> None:
        self._waiting.extendleft(reversed(self._parked))
        self._parked, self._parked_parents, self._parks_all_endings = [], set(), False


def _size_of_items(op: Op) -> int:
    return len(items.text) if (items := getattr(op, "items", None)) else 0


def _lease_of(op: Op | _Ask) -> LeaseId | None:
    """The lease that `op` is about."""
    if isinstance(op, Push):
        return op.child[0] if op.child else op.local
    return op.lease if isinstance(op, Ending | ResetCrashCount) else None
