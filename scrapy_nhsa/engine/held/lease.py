"""One request's lease, and what is to be written when it ends."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from scrapy import Request

from scrapy_nhsa.engine.codec.identity import url_identity
from scrapy_nhsa.engine.codec.requests import reset_retries
from scrapy_nhsa.leases.ops import (
    Ack,
    Effect,
    Ending,
    Fail,
    Items,
    JournalName,
    LeaseId,
    Problem,
    Redirect,
    Release,
    Requeue,
)
from scrapy_nhsa.leases.replies import Delivery

_parent: ContextVar["Lease | None"] = ContextVar("nhsa_parent", default=None)


def parent_lease() -> "Lease | None":
    """The open lease whose callback, errback, retry or pipelines are running now, if any."""
    lease = _parent.get()
    return lease if lease and not (lease.ended or lease.revoked) else None


def parent_is_revoked() -> bool:
    """Whether the callback that is running belongs to a page that will be fetched again."""
    lease = _parent.get()
    return lease is not None and lease.revoked and not lease.ended


@dataclass(eq=False, slots=True)
class Lease:
    """A worker's hold on one request, on which its outcome, items and effects are gathered.

    They reach Redis in one step when the lease ends, or not at all. An *effect* is a change that a
    spider's own Lua extension makes in that step.
    """

    request: Request | None
    """The leased request. None for a message that needs none of its own."""
    delivery: Delivery | None = None
    """What Redis delivered. None for a request that another scheduler gave out."""
    revoked: bool = False
    """Whether its entry has gone back to the queue meanwhile, so that nothing is written."""
    ended: bool = False
    """Whether Scrapy is done with it. Redis may hear of that later."""
    was_held_back: bool = False
    """Whether a pause or a stop kept its request from being sent."""
    handed_back: bool | None = None
    """Whether a local request was given up undone. None until it and its local children end."""
    gave_item: bool = False
    dropped_item: bool = False
    fingerprint: str | None = None
    """Its member of `visited_urls`, if that is not its URL."""
    redirect: Redirect | None = None
    logged_in: bool = False
    items: list[str] = field(default_factory=list)
    """Its items, as the `journal` holds them."""
    journal: JournalName = "feed"
    queued_before: Counter[str] | None = None
    """The digests of the `dont_filter` requests that its earlier tries have queued, if any."""
    _crawled: str | None = None
    _effects: list[Effect] = field(default_factory=list)
    _verdict: Fail | Release | None = None
    _unhandled: Fail | None = None

    @property
    def id(self) -> LeaseId | None:
        return self.delivery.id if self.delivery else None

    @property
    def is_local(self) -> bool:
        """Whether its request could not be stored; see `local.py`."""
        return self.delivery is not None and self.delivery.lane == "local"

    @property
    def has_succeeded(self) -> bool:
        """Whether it has neither failed nor been released, so far."""
        return not (self._verdict or self._unhandled)

    @contextmanager
    def as_parent(self) -> Iterator[None]:
        """Make this the `parent_lease` of the block, and of the tasks that the block starts."""
        token = _parent.set(self)
        try:
            yield
        finally:
            _parent.reset(token)

    def crawled(self, url: str) -> None:
        """Add `url` to `crawled_urls`, unless the request fails or is handed back."""
        self._crawled = url

    def add_item(self, journal: JournalName, text: str) -> None:
        """Add an item to a journal, unless the request is handed back."""
        self.journal, self.gave_item = journal, True
        self.items.append(text)

    def apply(self, effect: str, argument: Mapping[str, Any]) -> None:
        """Have the `RunSpec.extension` apply `effect`, unless the request is handed back."""
        self._effects.append((effect, argument))

    def fail(
        self, kind: str, message: str, *, fault: bool = True, requeue: Requeue = Requeue.NEXT_RUN
    ) -> None:
        """End the lease as failed. Of several verdicts, the first stands."""
        self._verdict = self._verdict or self._failure(kind, message, fault, requeue)

    def release(self, delay: float = 0, message: str | bytes | None = None) -> None:
        """Hand the entry back to its lane after `delay` seconds, as `message` if that is given."""
        text = message.decode(errors="replace") if isinstance(message, bytes) else message
        self._verdict = self._verdict or Release(self.id, delay, text)

    def fail_unless_handled(
        self, kind: str, message: str, *, fault: bool = True, requeue: Requeue = Requeue.NEXT_RUN
    ) -> None:
        """Like `fail`, but the errback may overrule it with a verdict of its own, or `handled`."""
        self._unhandled = self._failure(kind, message, fault, requeue)

    def handled(self) -> None:
        """Say that the errback has dealt with the download error, so that it is no failure."""
        self._unhandled = None

    def child_failed(self, message: str) -> None:
        """Fail the lease, to be fetched again, because a request that it caused is not queued."""
        verdict = self._verdict
        if isinstance(verdict, Fail) and not (
            verdict.problem.fault and verdict.requeue is Requeue.NEXT_RUN
        ):
            self._verdict = None
        self.fail("child_error", message)

    def end(self) -> Ending:
        """Give the operation that ends the lease: an `Ack`, unless it failed or was released."""
        self.ended = True
        verdict, effects = self._verdict or self._unhandled, self._effects or None
        if isinstance(verdict, Fail):
            return replace(verdict, effects=effects)
        return verdict or Ack(
            self.id,
            self._crawled,
            effects,
            self.gave_item or None,
            self.fingerprint,
            self.redirect,
            self.logged_in or None,
        )

    def with_items(self, ending: Ending) -> Ending:
        """Move the items into `ending`, unless that hands the request back."""
        items, self.items = self.items, []
        if not items or isinstance(ending, Release):
            return ending
        was_read = not isinstance(ending, Fail) or ending.problem.type == "file_error"
        are_all = was_read and not self.dropped_item
        return replace(ending, items=Items.of(self.journal, items, are_all=are_all))

    def _failure(self, kind: str, message: str, fault: bool, requeue: Requeue) -> Fail:
        request, delivery = self.request, self.delivery
        if request is None:
            text = delivery.member[:200].decode(errors="replace") if delivery else ""
            return Fail(self.id, Problem(kind, text, message, fault), requeue)
        failure = Fail(self.id, Problem(kind, request.url, message, fault), requeue)
        identity = url_identity(request)
        failure.name = self.fingerprint or identity
        if delivery and delivery.payload:
            failure.payload = reset_retries(delivery.payload)
        # Each run may make these anew, and each failure must not add a record.
        if request.meta.get("is_start_request") and not request.meta.get("depth"):
            failure.field = hashlib.sha256(identity.encode()).hexdigest()
        elif request.dont_filter and failure.payload:
            failure.field = hashlib.sha256((identity + failure.payload).encode()).hexdigest()
        return failure
