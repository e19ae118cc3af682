"""Runs a spider that keeps state on one worker, while the others stand by.

Nothing is known beforehand: each worker watches its spider. The first to see a change *claims* the
run, and passes on no output until Redis has answered. Its state is then the only one that has
changed, and it goes on alone as the *owner*. A worker that claims too late hands its page back.
If the owner dies, the run starts over on another: see `leases/lua/lib/solo.lua`. Nothing of one
attempt may reach the next, so a worker takes it only once all that it had begun has ended.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal, Protocol

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.aliases import Aliases
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.state.arguments import assigned_names
from scrapy_nhsa.engine.state.snapshot import Snapshot, is_framework, is_own, packages_of
from scrapy_nhsa.engine.state.stored import StoredItems
from scrapy_nhsa.engine.worker.kept import KeptResponses
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import Push, SoloTerms
from scrapy_nhsa.leases.replies import RunSnapshot

logger = logging.getLogger(__name__)

_TOPIC = "workers"
_VACANT = "anybody"
_MOST_RENEWALS = 20
_TIME_FOR_EACH_FULL_LOOK = 100
"""How many times as long as a full comparison took to wait before the next."""
_IN_MEMORY = ("builtins", "collections", "logging", "scrapy", "scrapy_nhsa")


class Listeners(Protocol):
    """The signal handlers that keep items in this process: see `items/collectors.py`."""

    def why(self) -> str: ...

    def mute(self) -> None: ...


class StateWatcher:
    """Watches one worker's spider for state, and has the worker go on alone or stand by."""

    def __init__(
        self, worker: Worker, explain: Callable[[str, str], None], listeners: Listeners
    ) -> None:
        assert worker.crawler.spider
        self._worker, self._explain = worker, explain
        self._packages = packages_of(worker.crawler.spider)
        self.aliases = Aliases(lambda value: bool(self._now and self._now.holds(value)))
        self.stored = StoredItems(lambda: worker.snapshot, lambda: self.is_known)
        self._responses = KeptResponses(worker, lambda: self.is_known)
        self._first: Snapshot | None = None
        self._now: Snapshot | None = None
        """Like `_first`, but with the attributes that `start()` has given to all workers."""
        self._listeners = listeners
        self._renewals = 0
        self._of_pages: dict[Request, Snapshot] = {}
        self._claim: Literal["whole", "late"] | None = None
        self._sent_claim: object = None
        self._why = ""
        self._owner = ""
        self._has_changed = self._had_peers = self._is_ready = False
        self._has_worked = not worker.snapshot.owner
        self._next_full_look = 0.0
        self._first_id = worker.client.id
        self._of_opening: list[Request] = []
        """The requests made as the spider opened. Each attempt needs them."""
        self._sees_output = internals.is_output_handling_replaced(worker.crawler)
        """Whether `PageOutput` calls `look`, and holds output back until a claim is answered."""
        limits = ("CONCURRENT_REQUESTS", "CONCURRENT_REQUESTS_PER_DOMAIN")
        self._is_serial = 1 in map(worker.crawler.settings.getint, limits)

    def install(self) -> None:
        worker = self._worker
        self._responses.install()
        worker.sync.shared.parts["stored"] = self.stored
        worker.sync.watcher = self
        worker.enqueuer.listeners += [self.aliases.pushed, self._pushed]
        internals.around_handling(worker.crawler, self._handle)
        internals.before_closing(worker.crawler, self._closing)
        worker.crawler.signals.connect(self._opened, signals.engine_started)
        if worker.snapshot.owner:
            self._owner_is(worker.snapshot.owner, worker.snapshot.why_solo)
        else:
            self._explain(
                _TOPIC, "Every worker takes pages, unless the spider turns out to keep state."
            )

    @property
    def is_owner(self) -> bool:
        return self._owner == self._worker.client.id

    @property
    def is_known(self) -> bool:
        """Whether the spider has been found to keep state, here or on another worker."""
        return bool(self._owner or self._claim or self._worker.snapshot.owner)

    # Watching

    def look(self, request: Request | None = None, *, by: str = "") -> None:
        """Claim the run if state has changed, as after the callback of `request` has run."""
        if request and (of_page := self._of_pages.get(request)) and (found := of_page.changes()):
            del self._of_pages[request]
            aliased = self.aliases.of(request)
            why = f"{_name_of(request)} changes `{found[0]}`, which other requests hold too"
            self._changed(why, is_late=bool(aliased and aliased.are_copies))
        elif self._now and not self._has_changed and (found := self._now.quick_changes()):
            who = _name_of(request) if request else by or "it"
            # A spider that fetches one page at a time may count on each seeing the last one's work.
            is_late = self._had_peers and self._is_serial and self._now.can_restore()
            self._changed(f"{who} changes `{found[0]}`", is_late=is_late)

    @contextmanager
    def sharing(self, names: set[str]) -> Iterator[None]:
        """Allow the block to change those attributes of the spider that are then in `names`."""
        self.look()
        try:
            yield
        finally:
            if (
                names
                and self._now
                and not (self._has_changed or self._renewals >= _MOST_RENEWALS)
                and all(names.intersection(each.split(".")[1:2]) for each in self._now.changes())
            ):
                self._now, self._renewals = self._take_snapshot(), self._renewals + 1
            self.look(by="`start`")

    @contextmanager
    def exporting(self) -> Iterator[None]:
        """Allow the block any change: what an exporter notes in the spider is not for callbacks."""
        self.look()
        try:
            yield
        finally:
            may_renew = not self._has_changed and self._renewals < _MOST_RENEWALS
            if may_renew and self._now and self._now.quick_changes():
                self._now, self._renewals = self._take_snapshot(), self._renewals + 1

    def keep(self, name: str, *, is_here: bool) -> None:
        """Say that `start()` has set an attribute which no other worker can be given."""
        self._changed(f"`start` changes `self.{name}`", is_late=not is_here)

    @property
    def may_pass(self) -> bool:
        """Whether output may be passed on at once."""
        return not self._has_changed or (self.is_owner and not self._claim)

    async def settle(self) -> bool:
        """Wait for the answer to a claim. If it is lost, hand back the page, and give False."""
        worker = self._worker
        while self._claim and worker.is_syncing:
            if worker.gate.stopping and worker.sync.is_waiting_for_redis:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(worker.next_reply(), 0.1)
        if not self.may_pass and (lease := parent_lease()):
            lease.release()
        return self.may_pass

    def _opened(self) -> None:
        self._first = self._now = self._take_snapshot()
        if why := self._listeners.why():
            self._changed(why, is_late=bool(self._worker.snapshot.starter))
        self._worker.stats.note_opening()

    def _pushed(self, request: Request, push: Push, local: Lease | None) -> None:
        if not self._first:
            self._of_opening.append(request)

    def _take_snapshot(self) -> Snapshot:
        return Snapshot(_roots(self._worker.crawler, self._packages), self._packages)

    def _handle(
        self, handle: internals.Handle, result: internals.DownloadResult, request: Request
    ) -> Deferred[None] | None:
        self.look()  # A downloader middleware may have put the request in a backlog.
        if self.may_pass:
            return self._watch_aliased(handle, result, request)

        async def handle_later() -> None:
            if not await self.settle() and (lease := self._worker.held.leases.get(request)):
                lease.was_held_back = True
            if handling := self._watch_aliased(handle, result, request):
                await maybe_deferred_to_future(handling)

        return deferred_from_coro(handle_later())

    def _watch_aliased(
        self, handle: internals.Handle, result: internals.DownloadResult, request: Request
    ) -> Deferred[None] | None:
        aliased = self.aliases.of(request)
        if aliased and aliased.objects and (aliased.are_copies or not self.is_owner):
            self._of_pages[request] = Snapshot(aliased.by_name(), self._packages, code=False)
        elif self._sees_output:
            return handle(result, request)

        def forget(outcome: Any) -> Any:
            if not self._sees_output:
                self.look(request)
            self._of_pages.pop(request, None)
            return outcome

        handling = handle(result, request)
        return handling.addBoth(forget) if handling else forget(None)

    def _look_fully(self, *, now: bool) -> None:
        """Compare the data that is too large to be compared after each page."""
        began = time.monotonic()
        if not self._now or self._now.is_small or self._has_changed:
            return
        if now or began > self._next_full_look:
            if found := self._now.changes():
                self._changed(f"it changes `{found[0]}`", is_late=self._had_peers)
            self._next_full_look = began + (time.monotonic() - began) * _TIME_FOR_EACH_FULL_LOOK

    def _changed(self, why: str, *, is_late: bool = False) -> None:
        """With `is_late`, other requests may have gone without the change."""
        self._has_changed = self._worker.gate.keeps_state = True
        is_late |= self._had_peers and not (self._sees_output or self._owner)
        if not self._owner or (self.is_owner and is_late):
            self._claim = "late" if is_late else self._claim or "whole"
            self._why = self._why or (
                f"The spider runs on one worker, while any others stand by, because {why}. After "
                "a stop or a crash it starts over. If that change does not matter to its results, "
                "set NHSA_STATELESS = True."
            )
            self._explain(_TOPIC, self._why)
            self._worker.outbox.due.set()

    # The round trip

    def outgoing(self, terms: SoloTerms) -> SoloTerms:
        worker = self._worker
        if not worker.gate.stopping or worker.held.leases or worker.outbox:
            self.look()
            self._look_fully(now=False)
        self.aliases.batch += 1
        if self._has_changed and not self._owner and worker.client.id != self._first_id:
            self._claim = "late"  # The page that made the change may be back in the queue.
        self._sent_claim = self._claim
        is_idle = not (worker.held.is_busy or worker.outbox or worker.is_starting or self._claim)
        if self._owner == _VACANT and self._first and is_idle and not worker.gate.stopping:
            self._is_ready = self._is_ready or self._start_over()
        return replace(terms, claim=self._claim, why=self._why, is_ready=self._is_ready)

    def receive(self, run: RunSnapshot) -> RunSnapshot:
        if self._claim == self._sent_claim:
            self._claim = None
        self._had_peers |= run.workers > 1
        self._has_worked |= run.owner in ("", self._worker.client.id)
        if run.owner != self._owner:
            self._owner_is(run.owner, run.why_solo)
        if run.drained and not (run.owner or self._worker.snapshot.drained):
            self._look_fully(now=True)
        if run.drained:
            self._mute_standby()
        return replace(run, drained=False) if self._claim else run

    def _owner_is(self, owner: str, why: str) -> None:
        worker, was_ready = self._worker, self._is_ready
        self._owner, self._why, self._is_ready = owner, why or self._why, False
        self.aliases.keeps_all = self.is_owner
        self._has_changed = worker.gate.keeps_state = self._has_changed or self.is_owner
        if not owner:
            return
        self._explain(_TOPIC, why)
        for kind in ("attribute", "cookie", "login", "token"):  # Only the owner needs them.
            worker.sync.shared.parts.pop(kind, None)
        if self.is_owner and was_ready:
            logger.info("Starting over from start(), to bring back the spider's state.")
            for request in self._of_opening:
                worker.crawler.engine.crawl(request.copy())
        elif not self.is_owner:
            if owner != _VACANT:
                logger.info("Standing by, to take over if that worker ends.")
            for lease in worker.held.leases.values():
                lease.was_held_back = True  # Unless its callback has begun.
            worker.held.release_ready()

    def _closing(self) -> None:
        self._now = None  # No page is left to see what changes from here on.
        self._mute_standby()

    def _mute_standby(self) -> None:
        """Its spider has none of the state, and would save that over the owner's as it closes."""
        if self._owner and not self.is_owner:
            internals.mute_spider(self._worker.crawler)
            self._listeners.mute()

    def _start_over(self) -> bool:
        """Make the spider as it was when it opened. If that cannot be done, leave the run."""
        assert self._first
        lasting = self._first.restore() if self._has_worked else []
        if lasting or not self._worker.can_start:
            cause = f"`{lasting[0]}` cannot be set back" if lasting else "start() has ended"
            self._worker.give_up(
                f"The run must start over, which this worker cannot do, as {cause}. "
                "The same command goes on with it.",
                "stopped",
            )
            return False
        self.aliases.clear()
        self._worker.stats.start_over()
        self._responses.start_over()
        if self._worker.cookies:
            self._worker.cookies.take_out()
        return True


def solo_terms(crawler: Crawler) -> SoloTerms | None:
    """What a worker with this spider says as it joins."""
    if RunSpec.of(crawler.spider).manual_outcomes:
        return None
    # A duplicate filter that holds a connection has marks which a start over cannot undo.
    parts = getattr(getattr(internals.scheduler_of(crawler), "df", None), "__dict__", {}).values()
    return SoloTerms(
        watches=not Options(crawler.settings).flag("NHSA_STATELESS"),
        forgets=all(type(part).__module__.partition(".")[0] in _IN_MEMORY for part in parts),
    )


def _roots(crawler: Crawler, packages: frozenset[str]) -> dict[str, Any]:
    """The spider, and the components through which what one page did can reach another."""
    components = [
        *(each for each in internals.spider_middlewares(crawler) if not is_framework(type(each))),
        *(
            each
            for each in internals.downloader_middlewares(crawler)
            if is_own(type(each).__module__, packages)
        ),
    ]
    roots = {"self": crawler.spider} | {type(each).__name__: each for each in components}
    df = getattr(internals.scheduler_of(crawler), "df", None)
    return roots | {type(df).__name__: _own_part(df)}


def _own_part(df: object) -> object:
    """A duplicate filter, or only what it adds to ours, whose marks the run sees to."""
    if not (ours := [cls for cls in type(df).__mro__ if cls.__module__.startswith("scrapy_nhsa.")]):
        return df
    added = vars(df).keys() - set(assigned_names(ours))
    return SimpleNamespace(**{name: vars(df)[name] for name in added})


def _name_of(request: Request) -> str:
    callback = getattr(request.callback, "func", request.callback)
    name = getattr(callback, "__name__", "parse")
    return f"`{name}`" if name.isidentifier() and not name.startswith("_") else "a callback"
