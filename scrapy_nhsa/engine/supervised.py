"""A worker's side of `scrapy nhsa run`, whose processes take part in one run and no other.

Left alone, a process that is slow to start, or is restarted, could find the run over and begin
the next, or flush the keys again. So each but the first is given the run's id.
"""

import json
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Self, TypeVar

from scrapy import signals
from scrapy.utils.asyncio import create_looping_call

from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.replies import RunSnapshot
from scrapy_nhsa.leases.scripts import RunOverError

SUPERVISOR_VARIABLE = "SCRAPY_NHSA_SUPERVISOR"
"""In a worker's environment: the descriptor of its socket to the supervisor."""

BREAKDOWNS = ("memusage_exceeded", "stalled")
"""Reasons to close that a new process may not have."""

_STATUS_SECONDS = 0.25
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    """What a worker tells its supervisor, as a line of JSON."""

    snapshot: RunSnapshot = field(default_factory=RunSnapshot)
    problem: str | None = None
    reason: str | None = None
    """Why its spider closed. None until the worker has left the run."""

    @classmethod
    def read(cls, line: bytes) -> Self:
        fields = json.loads(line)
        return cls(RunSnapshot(**fields.pop("snapshot")), **fields)


class SupervisorLink:
    """Keeps a worker to its supervisor's run, sends its status, and stops it when told to.

    The supervisor sends one line: the run's id, or nothing to the worker that is to find it.
    It says stop by closing its end, which also happens if it is killed.
    """

    def __init__(self, descriptor: int, problem: Callable[[], str | None]) -> None:
        self._socket, self._problem = socket.socket(fileno=descriptor), problem
        self._socket.set_inheritable(False)
        self._worker: Worker | None = None
        self._reason: str | None = None
        self._ticks = create_looping_call(self._tick)

    @classmethod
    def claim(cls, problem: Callable[[], str | None]) -> Self | None:
        """The link of a supervised process, for its first crawler alone. None for any other."""
        descriptor = os.environ.pop(SUPERVISOR_VARIABLE, None)
        return cls(int(descriptor), problem) if descriptor else None

    def join(self, join: Callable[..., _T]) -> _T:
        """Wait for the run's id, and call `join` with it. This blocks.

        If the run is over, the process ends here, before any feed or pipeline opens.
        """
        line = self._socket.makefile().readline()
        if line and not self._is_told_to_stop:
            with suppress(RunOverError):
                return join(only_run=line.strip() or None)
        os._exit(0)

    def attend(self, worker: Worker) -> None:
        """Send the status of `worker`, which has joined, until its engine stops."""
        self._worker = worker
        self._ticks.start(_STATUS_SECONDS)
        worker.crawler.signals.connect(self._stopped, signals.engine_stopped)

    def send_status(self) -> None:
        snapshot = self._worker.snapshot if self._worker else RunSnapshot()
        status = WorkerStatus(snapshot, self._problem(), self._reason)
        with suppress(ConnectionError):
            self._socket.sendall(json.dumps(asdict(status)).encode() + b"\n")

    @property
    def _is_told_to_stop(self) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def _tick(self) -> None:
        self.send_status()
        if self._worker and self._is_told_to_stop:
            self._worker.stop("shutdown")

    def _stopped(self) -> None:
        assert self._worker
        self._ticks.stop()
        self._reason = self._worker.close_reason
        self.send_status()
