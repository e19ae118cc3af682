"""A worker's side of `scrapy nhsa run`, whose processes take part in one run and no other.

Left alone, a process that is slow to start, or is restarted, could find the run over and begin
the next, or flush the keys again. So the processes record in a shared file how far the run is.
"""

import asyncio
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum
from typing import Self, TypeVar

from scrapy import signals
from scrapy.utils.asyncio import create_looping_call

from scrapy_nhsa.engine.worker.joining import WorkerSettings
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.replies import RunSnapshot

SUPERVISOR_VARIABLE = "SCRAPY_NHSA_SUPERVISOR"
"""In a worker's environment: the arguments of `SupervisorLink`, as a JSON array."""

BREAKDOWNS = ("memusage_exceeded", "stalled")
"""Reasons to close that a new process may not have."""

_STATUS_SECONDS = 0.25
_T = TypeVar("_T")


class Stage(IntEnum):
    WAITING = 0
    BEGUN = 1
    """A process has joined the run."""
    ENDING = 2
    """A process has left it in good order, so no more may join."""


class SharedStage:
    """The `Stage`, kept as the length of a file that the supervisor and its workers have open."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def read(self) -> Stage:
        return Stage(os.fstat(self.descriptor).st_size)

    def write(self, stage: Stage) -> None:
        os.ftruncate(self.descriptor, stage)

    @contextmanager
    def locked(self) -> Iterator[None]:
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)  # The kernel drops it if this process dies.
        try:
            yield
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """What a worker tells its supervisor, as a line of JSON."""

    snapshot: RunSnapshot = field(default_factory=RunSnapshot)
    problem: str | None = None
    reason: str | None = None
    """Why its spider closed. None until the worker has left the run."""

    def line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def read(cls, line: bytes) -> Self:
        fields = json.loads(line)
        return cls(RunSnapshot(**fields.pop("snapshot")), **fields)


class SupervisorLink:
    """Keeps a worker to its supervisor's run, sends its status, and stops it when told to.

    The supervisor tells it by closing the `lifeline`, a pipe, which also closes if it is killed.
    """

    def __init__(self, stage: int, statuses: int, lifeline: int) -> None:
        for descriptor in (stage, statuses, lifeline):
            os.set_inheritable(descriptor, False)
        self._stage, self._statuses, self._lifeline = SharedStage(stage), statuses, lifeline
        os.set_blocking(lifeline, False)
        self._reason: str | None = None

    @classmethod
    def claim(cls) -> Self | None:
        """The link of a supervised process, for its first crawler alone. None for any other."""
        arguments = os.environ.pop(SUPERVISOR_VARIABLE, None)
        return cls(*json.loads(arguments)) if arguments else None

    def join(self, join: Callable[[WorkerSettings], _T], settings: WorkerSettings) -> _T:
        """Call `join` while no other process can leave. Only the first may flush. This blocks.

        If the run is already ending, the process ends here, before any feed or pipeline opens.
        """
        with self._stage.locked():
            if (stage := self._stage.read()) is Stage.ENDING or self._is_told_to_stop:
                os._exit(0)
            joined = join(settings if stage is Stage.WAITING else replace(settings, flush=False))
            self._stage.write(Stage.BEGUN)
            return joined

    def could_not_join(self, problem: str) -> None:
        self._send(WorkerStatus(problem=problem))

    def attend(self, worker: Worker, problem: Callable[[], str | None]) -> None:
        """Send the status of `worker`, which has joined, until its engine stops."""
        self._worker, self._problem = worker, problem
        self._ticks = create_looping_call(self._tick)
        self._ticks.start(_STATUS_SECONDS)
        self._send_status()
        worker.before_leaving = self._admit_no_more
        worker.crawler.signals.connect(self._stopped, signals.engine_stopped)

    @property
    def _is_told_to_stop(self) -> bool:
        try:
            return not os.read(self._lifeline, 1)
        except BlockingIOError:
            return False

    def _tick(self) -> None:
        self._send_status()
        if self._is_told_to_stop:
            self._worker.stop("shutdown")

    async def _admit_no_more(self, reason: str) -> None:
        def write() -> None:
            with self._stage.locked():
                self._stage.write(Stage.ENDING)

        self._reason = reason
        if reason not in (*BREAKDOWNS, "shutdown"):  # A signal may be meant for this process alone.
            await asyncio.to_thread(write)

    def _stopped(self) -> None:
        self._ticks.stop()
        self._send_status(self._reason)

    def _send_status(self, reason: str | None = None) -> None:
        self._send(WorkerStatus(self._worker.snapshot, self._problem(), reason))

    def _send(self, status: WorkerStatus) -> None:
        line = status.line()
        with suppress(BrokenPipeError):
            while line:
                line = line[os.write(self._statuses, line) :]
