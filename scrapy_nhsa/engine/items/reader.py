"""Feeds an output from a journal on one worker, while the others stand by to take over."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ParamSpec, Protocol, TypeVar

from scrapy_nhsa.core.errors import NhsaError, UnavailableError
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.journal import Claim, Journal, digest_of
from scrapy_nhsa.leases.ops import JournalName, Problem

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_READ_SECONDS = 0.1
_STANDBY_SECONDS = 0.5
_PATIENCE_SECONDS = 5
_ITEMS_TO_PACK = 128


class Output(Protocol):
    """A consumer of the journal, which holds items until it closes: feeds, or pipelines."""

    title: str
    """What to call it in an error."""
    names: Sequence[str]
    """The same on two workers if, and only if, they would write to the same place."""
    can_start_again: bool
    """Whether opening it again in this process undoes all that it has written."""

    async def open(self, claim: Claim) -> int:
        """Start afresh, and say how many of the journal's first items it does not need."""

    async def write(self, items: dict[int, str]) -> None:
        """Take items, each under its number in the journal."""

    def may_postpone(self, number: int) -> bool:
        """Whether an item may come after all the others, or never, if a retry replaces it."""

    def take_back(self, items: list[str]) -> None:
        """Remove what an earlier worker has written of postponed items, as they are replaced."""

    async def close(self, reason: str) -> None: ...

    def abandon(self) -> None:
        """Forget what was begun, and write no more: it has failed, or another has taken over."""


class _Unreachable(Exception):
    """The worker is closing, and has lost Redis."""


class JournalReader:
    """Claims an output, replays the journal into it, and then follows that as it grows."""

    def __init__(self, worker: Worker, name: JournalName, output: Output) -> None:
        self.journal = Journal(worker.client, name)
        self._worker, self._output = worker, output
        self._thread = Background(f"nhsa-{name}-journal")
        self._owner: str | None = None
        """While the output is open here: the id under which this worker claimed it."""
        self._position = 0
        self._known_doubts: Counter[str] = Counter()
        """The digests of the items to postpone, as the output opened."""
        self._doubtful: Counter[str] = Counter()
        """Those of them that have not come yet."""
        self._postponed: dict[int, str] = {}
        """The items that a retry of their page may replace. They are written last, if at all."""
        self._reason: str | None = None
        self._awake = asyncio.Event()
        self._first_answer = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def backlog(self) -> int | None:
        """While this worker has items to write, or is closing the output: how far it has got."""
        is_busy = self._owner and (self._reason or self._position < self._length)
        return self._position if is_busy else None

    async def start(self) -> None:
        """Return once the output is open, here or on another worker."""
        self._task = asyncio.create_task(self._run())
        await self._first_answer.wait()

    async def finish(self, reason: str) -> None:
        """Return once the items of this worker are in the closed output, or another sees to it."""
        if self._task:
            self._reason = reason
            self._awake.set()
            await self._task

    async def flush(self) -> None:
        """Wait until Redis has all that this worker has to send."""
        outbox = self._worker.outbox
        if last := outbox.last:
            outbox.due.set()
            await self._wait_until(lambda: not outbox.holds(last))

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make a blocking call to Redis, and wait out an outage."""
        began = time.monotonic()
        while True:
            call = asyncio.ensure_future(self._thread.run(function, *args, **kwargs))
            try:
                while not call.done():
                    self._check_link(began)
                    await asyncio.wait([call], timeout=_STANDBY_SECONDS)
                return call.result()
            except UnavailableError:
                await asyncio.sleep(_READ_SECONDS)
            finally:
                call.cancel()

    @property
    def _length(self) -> int:
        # No further than the last reply has told of: if Redis loses those writes, it says so.
        return self._worker.snapshot.journals.get(self.journal.name, 0)

    async def _run(self) -> None:
        worker, output = self._worker, self._output
        try:
            try:
                await self._follow()
            except _Unreachable:
                if not worker.problem:
                    worker.problem = f"Redis did not answer, so {output.title} may lack items."
                    logger.error("%s The same command adds them.", worker.problem)
                silence = time.monotonic() - worker.sync.last_reply
                is_alive = silence < worker.settings.lease_seconds and not worker.has_stalled
                if is_alive and self._owner == worker.client.id:
                    await self._close(self._reason or "shutdown", Claim())
                else:
                    output.abandon()
        except Exception as error:
            cause = str(error) if isinstance(error, NhsaError) else describe(error)
            if not isinstance(error, NhsaError | OSError):
                logger.exception("Error in %s", output.title)
            message = f"Could not write {output.title}, which the same command tries again: {cause}"
            worker.abort(Problem("item_error", "", message))
            output.abandon()
            with suppress(_Unreachable, NhsaError):  # Then the claim ends with the worker.
                await self.flush()
                await self.call(self.journal.release, output.names, done=None)
        finally:
            self._owner = None
            self._first_answer.set()
            self._thread.close()

    async def _follow(self) -> None:
        worker, output, journal = self._worker, self._output, self.journal
        while True:
            reason, worker_id = self._reason, worker.client.id
            if self._owner not in (None, worker_id):  # Redis has taken this worker for dead.
                self._owner = None
                output.abandon()
            if reason:
                await self.flush()
            length = self._length
            if reason or not (self._owner or worker.gate.stopping):
                claim = await self.call(journal.claim, output.names, closing=bool(reason))
                if claim.settled and not self._owner:
                    return
                if reason and not claim.granted:
                    await asyncio.sleep(_READ_SECONDS)
                    continue
                if self._owner and output.can_start_again and self._has_written_replaced(claim):
                    self._owner = None
                    output.abandon()
                if claim.granted and not self._owner:
                    self._doubtful = Counter(claim.doubtful) + Counter(claim.replaced)
                    self._known_doubts, self._postponed = self._doubtful.copy(), {}
                    self._position, self._owner = await output.open(claim), worker_id
                length = claim.length if reason else length
            self._first_answer.set()
            self._awake.clear()
            if self._owner and await self._read_up_to(length) and reason:
                await self._close(reason, claim)
                self._owner = None
                await self.flush()
                await self.call(journal.release, output.names, done=length)
                if worker.client.id == worker_id:
                    return
            elif not self._reason:
                await self._rest(_READ_SECONDS if self._owner else _STANDBY_SECONDS)

    async def _close(self, reason: str, claim: Claim) -> None:
        replaced = _take_out(self._postponed, Counter(claim.replaced), lambda _: True)
        await self._output.write(self._postponed)
        self._output.take_back(list(replaced.values()))
        await self._output.close(reason)

    def _has_written_replaced(self, claim: Claim) -> bool:
        """Whether a retry has come since the output opened, and has changed an item."""
        return bool(Counter(claim.replaced) - self._known_doubts)

    async def _rest(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._awake.set)
        await self._awake.wait()
        timer.cancel()

    async def _read_up_to(self, length: int) -> bool:
        """False if the claim was lost on the way."""
        while self._position < length:
            await self._pack()
            before = self._position
            for first, items in await self.call(self.journal.read, before):
                if not await self._is_still_owner():
                    return False
                position = max(first, self._position)
                if items := items[position - first : max(length - first, 0)]:
                    sure = dict(enumerate(items, position + 1))
                    self._postponed |= _take_out(sure, self._doubtful, self._output.may_postpone)
                    await self._output.write(sure)
                    self._position = position + len(items)
                if len(items) > 1:
                    await asyncio.sleep(0)  # A long replay must not hold up the crawl.
            if self._position == before:
                await self._next_reply()
                if self._owner != self._worker.client.id:
                    return False
                raise NhsaError("its journal has vanished from Redis")
        return True

    async def _pack(self) -> None:
        packed: int | None = self._worker.snapshot.packed.get(self.journal.name, 0)
        length = self._length
        while packed is not None and length - packed >= _ITEMS_TO_PACK:
            packed = await self.call(self.journal.pack, packed)

    async def _is_still_owner(self) -> bool:
        """A process that was suspended must not write before it has heard from Redis."""
        worker = self._worker
        if time.monotonic() - worker.sync.last_reply > worker.settings.lease_seconds / 2:
            await self._next_reply()
        return self._owner == worker.client.id

    async def _next_reply(self) -> None:
        """Wait for the reply to a call that is made from now on."""
        sync = self._worker.sync
        for _ in range(2):
            heard = sync.last_reply
            await self._wait_until(lambda: sync.last_reply != heard)  # noqa: B023

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        began = time.monotonic()
        while not condition():
            self._check_link(began)
            await asyncio.sleep(0.01)

    def _check_link(self, waiting_since: float) -> None:
        worker = self._worker
        silence = time.monotonic() - max(waiting_since, worker.sync.last_reply)
        if not worker.is_syncing or (worker.gate.stopping and silence > _PATIENCE_SECONDS):
            raise _Unreachable


def _take_out(
    items: dict[int, str], digests: Counter[str], may_go: Callable[[int], bool]
) -> dict[int, str]:
    """Remove and give those of `items` that `digests` counts, and count them off."""
    taken = {}
    for number in filter(may_go, list(items) if digests else ()):
        if digests[digest := digest_of(items[number])]:
            digests[digest] -= 1
            taken[number] = items.pop(number)
    return taken
