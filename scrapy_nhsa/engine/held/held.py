"""The requests that one worker holds, from their delivery to the end of their leases."""

import json
import logging
import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from hashlib import blake2b

from scrapy import Request, Spider

from scrapy_nhsa.engine.codec.requests import RequestCodec, bare_push
from scrapy_nhsa.engine.held.aliases import Aliases
from scrapy_nhsa.engine.held.in_step import NO_LIMIT, InStep
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.held.local import ENOUGH_WAITING, LocalRequests, Place, place_of
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.engine.held.prefetch import Prefetch, host_of
from scrapy_nhsa.engine.spec import RunSpec, Source
from scrapy_nhsa.leases.ops import Ending, Fail, LeaseRequest, Push, Release
from scrapy_nhsa.leases.replies import Delivery, Reply

logger = logging.getLogger(__name__)


class HeldRequests:
    """Turns deliveries into requests for Scrapy, and ends their leases through the outbox."""

    def __init__(self, spider: Spider, outbox: Outbox, step: InStep | None = None) -> None:
        self.codec = RequestCodec(spider)
        self.leases: dict[Request, Lease] = {}
        """The lease of each request, until Scrapy has finished with it, even if it is revoked."""
        self.local = LocalRequests(outbox)
        self.finished = 0
        """How many leases have ended as done or failed."""
        self.pushed = 0
        self.limits_start = False
        """Whether to lease no start request ahead, so that none passes another's links."""
        self._spec = RunSpec.of(spider)
        self._outbox, self._step = outbox, step
        self._concurrency = spider.settings.getint("CONCURRENT_REQUESTS") or NO_LIMIT
        self._prefetch = Prefetch(self._concurrency)
        self.ready: deque[Request] = deque()
        """The leased requests that Scrapy has yet to take."""
        self._queue_has_work = self._has_peers = self._takes_links = False

    @property
    def has_ready(self) -> bool:
        return bool(self.ready) or self.local.has_ready

    @property
    def is_busy(self) -> bool:
        """Whether Scrapy has a request to begin or to finish."""
        return bool(self.leases or self.local.waiting)

    @property
    def _in_step(self) -> InStep | None:
        return self._step if self._outbox.in_step else None

    def send_push(self, push: Push, *, with_parent: bool = False) -> None:
        """Put a new request's push into the outbox. See `Outbox.send_with_parent`."""
        (self._outbox.send_with_parent if with_parent else self._outbox.send)(push)
        self.pushed += 1
        self._queue_has_work = True
        if push.local:
            self._outbox.due.set()
        self._refill()

    def send_unfiltered(self, push: Push, parent: Lease) -> None:
        """Send the push of a stored `dont_filter` request, which no filter would drop as a repeat.

        If a later try of its page queued it again, a pager would give all later pages twice. So it
        goes to Redis with its page's ending. If that takes long, or the page fails, its digest lets
        the later try leave it out. One that differs then is queued: a repeat is better than a loss.
        """
        page = self.local.root_of(parent)
        if page and page.id is not None:
            maker = bare_push(parent.request).member if parent.request and parent.is_local else ""
            text = f"{maker} {push.member} {push.payload}".encode(errors="replace")
            push.child = page.id, (digest := blake2b(text, digest_size=12).hexdigest())
            if page.queued_before and page.queued_before[digest] > 0:
                page.queued_before[digest] -= 1
                self.pushed += 1
                return
        self.send_push(push, with_parent=push.parent is not None)

    def pop(self) -> Request | None:
        """The next request for Scrapy to download, if any."""
        if self._outbox.refuses_pages:
            return None
        if not (step := self._in_step):
            rival = (-self.ready[0].priority, math.inf) if self.ready else None
            return self._pop_local(rival) or (self.ready.popleft() if self.ready else None)
        if step.is_done or not self.ready:
            step.ask()
            return None
        step.count_taken()
        return self.ready.popleft()

    def add(self, request: Request, lease: Lease) -> None:
        self.leases[request] = lease
        self.ready.append(request)
        self._prefetch.leased(request)

    def pass_on(self, request: Request, successor: Request) -> None:
        """Make a retry or a redirect ready under the lease of `request`."""
        self._prefetch.dropped(request)
        self.add(successor, self.leases.pop(request))

    def started(self, request: Request, *, sent: bool = False) -> None:
        """Record that the download of `request` has begun, or was not needed. Safe to repeat."""
        self._prefetch.started(request, sent=sent)
        self._refill()

    def end(self, request: Request) -> None:
        """End the lease of `request` with its verdict."""
        lease = self.leases.pop(request)
        self._prefetch.dropped(request)
        self.finished += not (isinstance(self._send_ending(lease), Release) or lease.revoked)
        if not self.leases:
            self._outbox.due.set()  # It may have been the run's last.
        self._refill()

    def release_ready(self, *, local: bool = True) -> None:
        """Hand back the requests that Scrapy has not taken yet, the `local` ones too."""
        if local:
            self.local.end_waiting(release=True)
        ready, self.ready = self.ready, deque()
        for request in reversed(ready):
            if self.leases[request].is_local and not local:
                self.ready.appendleft(request)
            else:
                self.leases[request].release()
                self.end(request)

    def drop_local(self) -> None:
        """Drop the local requests that Scrapy has not taken, so that their parents' items stand."""
        self.local.end_waiting(release=False)
        for request in [request for request in self.ready if self.leases[request].is_local]:
            self.ready.remove(request)
            self.end(request)

    def revoke_all(self, *, release: bool) -> None:
        """Give up all leases, those of requests in progress too. `release` tells Redis."""
        leases = [*reversed(self.leases.values()), *self.local.leases]
        # A local request must be unseen before its parent can be fetched again.
        for lease in sorted(leases, key=lambda lease: not lease.is_local):
            if release and lease.delivery and not lease.revoked:
                self._outbox.send(Release(lease.id))
            lease.revoked = True
        self.release_ready()

    def lease_request(self) -> LeaseRequest | None:
        """How much more to lease now. None while it holds a suspect, which must stay alone."""
        leases = [*self.leases.values(), *self.local.parents] if self.is_busy else []
        if any(lease.delivery and lease.delivery.suspect for lease in leases):
            return None
        self._queue_has_work = False
        limit = self._spec.max_leases() if self._spec.max_leases else None
        want = self._prefetch.lease_request(len(self.leases), limit)
        if step := self._in_step:
            want = step.narrow(want, len(self.ready))
        elif self.limits_start or self.finished < self._concurrency:  # Or it is too soon to tell.
            held = sum("is_start_request" in request.meta for request in self.leases)
            most = -(-self._concurrency // 2) if self._has_peers else self._concurrency
            want = replace(want, start_room=most - held)
        if self.local.waiting >= ENOUGH_WAITING:
            return replace(want, requests=0, messages=0, holding=True)
        return replace(want, holding=True) if self.local.waiting else want

    def receive(self, reply: Reply, sources: Sequence[Source], aliases: Aliases | None) -> None:
        """Decode the requests that a reply has leased to this worker, and make them ready."""
        self._queue_has_work |= reply.snapshot.queued > 0
        self._has_peers = reply.snapshot.workers > 1
        self.local.receive(reply.local)
        step = self._in_step
        for delivery in self._answer(step, reply.leases) if step else reply.leases:
            self._accept(delivery, sources, aliases)
        if reply.leases:
            self._takes_links = reply.leases[-1].lane == "links_queue"
            self._refill()

    def _answer(self, step: InStep, deliveries: Sequence[Delivery]) -> Iterator[Delivery]:
        """Yield the deliveries that Scrapy is owed, and make local requests ready between them.

        A delivery whose turn has gone to a local request is handed back.
        """
        stored = deque(deliveries)
        for _ in range(step.owed(len(self.ready))):
            if request := self._pop_local(place_of(stored[0].score) if stored else None):
                self.ready.append(request)
            elif stored:
                step.last_host = host_of(stored[0].member.decode(errors="replace"))
                yield stored.popleft()
        for delivery in stored:
            self._outbox.hand_back(delivery.id)

    def _pop_local(self, rival: Place | None) -> Request | None:
        if not ((lease := self.local.pop(rival)) and lease.request):
            return None
        if lease.request in self.leases:  # The same object was yielded twice.
            lease.request = copy(lease.request)
        self.leases[lease.request] = lease
        return lease.request

    def _send_ending(self, lease: Lease) -> Ending:
        ending = lease.end()
        if self.local.has(lease):
            self.local.end(lease)
        elif not lease.revoked:
            self._outbox.send(lease.with_items(ending))
        return ending

    def _accept(
        self, delivery: Delivery, sources: Sequence[Source], aliases: Aliases | None
    ) -> None:
        lease = Lease(None, delivery)
        if delivery.children:
            lease.queued_before = Counter(delivery.children.split())
        try:
            if delivery.lane == "url_queue":
                stored = self.codec.read(delivery.member, delivery.payload)
                lease.request = aliases.delivered(stored, delivery.payload) if aliases else stored
            else:
                with lease.as_parent():
                    lease.request = self._read_message(delivery, sources)
        except Exception as error:
            # A stored request is a page that the run misses; a mistyped entry is not.
            fault = delivery.payload is not None or delivery.lane == "unknown"
            message = f"An entry of {delivery.lane} cannot be read, and is set aside: {error}"
            lease.fail("bad_entry", message, fault=fault)
        if lease.request is not None:
            self.add(lease.request, lease)
            return
        if isinstance(ending := self._send_ending(lease), Fail):
            logger.error("%s: %r", ending.problem.message, ending.problem.url)

    def _read_message(self, delivery: Delivery, sources: Sequence[Source]) -> Request | None:
        if delivery.lane == "links_queue":
            return self._read_link(json.loads(delivery.member))
        for source in sources:
            if source.lane.name == delivery.lane:
                return source.read(delivery.member)
        raise ValueError("this spider does not read that lane")

    def _read_link(self, link: object) -> Request:
        if not isinstance(link, dict) or not isinstance(link.get("url"), str):
            raise ValueError('it is not a JSON object with a "url"')
        if self._spec.request_for_link:
            return self._spec.request_for_link(link)
        return self.codec.read(link["url"].encode(), None).replace(meta={"link": link})

    def _refill(self) -> None:
        has_room = not self._takes_links or self._prefetch.has_room_for_messages
        if self._queue_has_work and self._prefetch.is_low and has_room and not self._in_step:
            self._outbox.due.set()
