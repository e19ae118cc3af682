"""The operations that a worker has yet to send to Redis."""

import asyncio
import time
from collections import deque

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
        self._waiting: deque[Op] = deque()
        self._parked: list[Op] = []
        self._parked_parents: set[LeaseId] = set()
        self._parks_all_endings = False
        self._held_back: dict[LeaseId, tuple[float, list[Push]]] = {}

    def __len__(self) -> int:
        return len(self.batch) + len(self._waiting) + len(self._parked)

    @property
    def has_more(self) -> bool:
        """Whether operations wait for a later round trip than the one being made."""
        return bool(self._waiting or self._parked)

    @property
    def refuses_pages(self) -> bool:
        """Whether to begin no more pages for now. This bounds memory while Redis is away."""
        return (
            len(self._waiting) > _MOST_WAITING or len(self._parked_parents) > _MOST_PARKED_PARENTS
        )

    @property
    def refuses_pushes(self) -> bool:
        """Whether `start()` must wait."""
        return len(self._waiting) + len(self._parked) > _MOST_WAITING

    @property
    def last(self) -> Op | None:
        """The operation that Redis will get last, unless more are parked."""
        return next((ops[-1] for ops in (self._waiting, self._parked, self.batch) if ops), None)

    def holds(self, op: Op) -> bool:
        return any(each is op for ops in (self.batch, self._waiting, self._parked) for each in ops)

    def send_with_parent(self, push: Push) -> None:
        """Send `push` together with the ending of its parent, unless that takes long.

        It is for a request that no filter would drop if a crash made its parent yield it again.
        """
        assert push.parent is not None
        self._held_back.setdefault(push.parent, (time.monotonic(), []))[1].append(push)

    def send(self, op: Op) -> None:
        if self._held_back and isinstance(op, Ending) and op.lease in self._held_back:
            pushes = self._held_back.pop(op.lease)[1]
            self._waiting += () if isinstance(op, Release) else pushes
        self._waiting.append(op)
        if len(self._waiting) >= BATCH_OPS:
            self.due.set()

    def fill_batch(self, *, park_pushes: bool) -> None:
        """Move waiting operations into `batch`. `park_pushes` is for a Redis that is full."""
        if not park_pushes:
            self._unpark()
        for parent, (since, _) in list(self._held_back.items()):
            if time.monotonic() - since > _HOLD_SECONDS:
                self._waiting += self._held_back.pop(parent)[1]
        size = 0
        while self._waiting and len(self.batch) < BATCH_OPS and size < BATCH_BYTES:
            op = self._waiting.popleft()
            if not (park_pushes and self._park(op)):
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

    def forget_leases(self) -> None:
        """Drop all that names a lease: its id may be issued again after Redis has lost writes."""
        self._unpark()
        self._held_back = {}
        for ops in (self.batch, self._waiting):
            kept = [op for op in ops if _lease_of(op) is None]
            ops.clear()
            ops.extend(kept)
            for op in kept:
                if isinstance(op, Push):
                    op.parent = None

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


def _lease_of(op: Op) -> LeaseId | None:
    """The lease that `op` is about."""
    if isinstance(op, Push):
        return op.local
    return op.lease if isinstance(op, Ending | ResetCrashCount) else None
