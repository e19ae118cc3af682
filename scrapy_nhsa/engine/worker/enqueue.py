"""Takes a new request from the Scheduler to the outbox."""

import logging
from collections.abc import Callable
from typing import Literal, TypeAlias

from redis import RedisError
from scrapy import Request

from scrapy_nhsa.engine.codec.requests import bare_push
from scrapy_nhsa.engine.codec.values import CodecError
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease, parent_is_revoked, parent_lease
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.order import Order
from scrapy_nhsa.leases.ops import Problem, Push

logger = logging.getLogger(__name__)

Place: TypeAlias = Literal["redis", "memory"]
"""Where a request waits, as Scrapy's stats name it. A local request waits in memory."""
Filter: TypeAlias = Callable[[Request, Push], bool]
"""Says that a request is a repeat, or else may set `Push.seen`, so that Redis decides."""


class Enqueuer:
    """Encodes a request, has it filtered, and sends it under the lease of its parent."""

    def __init__(self, held: HeldRequests, order: Order) -> None:
        self.filter_keeps_marks = False
        """Whether the filter marks requests in a store of its own, from which none is removed."""
        self.listeners: list[Callable[[Request, Push, Lease | None], None]] = []
        """Each sees every push before it is sent, with the lease of a local request."""
        self._held, self._order = held, order

    def enqueue(self, request: Request, is_repeat: Filter) -> Place | None:
        held = self._held
        try:
            push, is_local = held.codec.push(request), False
        except CodecError as why:
            if parent_is_revoked():  # Whoever has the page now makes this request too.
                return None
            held.local.admit(request, why)
            push, is_local = bare_push(request), True
        self._order.place(request, push)
        try:
            if not request.dont_filter and is_repeat(request, push):
                return None
        except (RedisError, OSError):
            # The filter's own store may have marked it, and would then drop it when it comes again.
            push.unfiltered = "its duplicate filter could not be reached"
            if not is_local:
                held.send_push(push)
            raise
        if parent := parent_lease():
            push.parent = parent.id
            if self._order.start and not (held.limits_start or push.start_order):
                held.limits_start = bool(
                    parent.request and "is_start_request" in parent.request.meta
                )
        local = held.local.add(request, push, parent) if is_local else None
        if local and self.filter_keeps_marks and not (request.dont_filter or push.seen):
            held.local.stays_seen(local, request.url)
        for listener in self.listeners:
            listener(request, push, local)
        if parent_is_revoked() and request.dont_filter:
            return None
        if request.dont_filter and parent and not local:
            held.send_unfiltered(push, parent)
        else:
            held.send_push(push)
        return "memory" if local else "redis"


def fail_parent(request: Request, error: Exception) -> Problem:
    """Fail the page that made `request`, which cannot be queued, and give the entry to report."""
    parent, is_expected = parent_lease(), isinstance(error, CodecError)
    message = f"The request cannot be queued: {error if is_expected else describe(error)}"
    problem = Problem("bad_request", request.url, message, fault=parent is None)
    logger.error("%s: %s", problem.message, problem.url, exc_info=not is_expected)
    if parent:
        parent.child_failed(f"{problem.message}: {problem.url}")
    return problem
