"""Runs the worker processes of `scrapy nhsa run`, and replaces those that die."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from scrapy_nhsa.engine import BREAKDOWNS, SUPERVISOR_VARIABLE, WorkerStatus
from scrapy_nhsa.leases.replies import RunSnapshot

MOST_VAIN_RESTARTS = 5
"""For each process: how many deaths are made good while the run finishes no page."""
_RESTART_SECONDS = 1
_TICK_SECONDS = 0.1
_LAST_LINES_SECONDS = 2


class WorkerProcess:
    """One `scrapy crawl`. A replacement is another, with the next `number`.

    Its log comes out on standard error, each line after that number, and its output by whole lines.
    """

    def __init__(self, number: int, command: Sequence[str]) -> None:
        self.number, self.status = number, WorkerStatus()
        self.died = self.may_join = False
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "scrapy", *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, SUPERVISOR_VARIABLE: str(theirs.fileno())},
                start_new_session=True,  # Ctrl-C is for the supervisor alone.
            )
        self._readers = [
            _read(self._socket.makefile("rb"), self._take_status),
            _read(self.process.stdout, _print),
            _read(self.process.stderr, self._log),
        ]

    @property
    def ending(self) -> str:
        """How it ended, in words that follow "Worker 1"."""
        if (code := self.process.returncode) < 0:
            return f"was ended by a signal ({signal.strsignal(-code)})"
        if self.status.reason in BREAKDOWNS:
            return f"closed ({self.status.reason})"
        return f"exited with code {code}" + (f" ({x})" if (x := self.status.problem) else "")

    def admit(self, run: str) -> None:
        """Let it join the run of this id or, with none, whichever it finds."""
        self.may_join = True
        with suppress(OSError):
            self._socket.sendall(f"{run}\n".encode())

    def stop(self) -> None:
        """Not by a signal: systemd sends one to each, and a second would force Scrapy down."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def reap(self) -> None:
        """Once it has ended, read the rest of what it has said."""
        if self.process.returncode:
            with suppress(OSError):  # What it left running, such as a browser.
                os.killpg(self.process.pid, signal.SIGKILL)
        for reader in self._readers:
            reader.join(_LAST_LINES_SECONDS)
        self._socket.close()
        reason = self.status.reason
        was_late = self.process.returncode == 0 and not self.status.snapshot.run
        self.died = reason in BREAKDOWNS or (reason is None and not was_late)

    def _take_status(self, line: bytes) -> None:
        if line.endswith(b"\n"):
            self.status = WorkerStatus.read(line)

    def _log(self, line: bytes) -> None:
        sys.stderr.write(f"[{self.number}] {line.decode(errors='replace').rstrip()}\n")


class Supervisor:
    """Keeps `count` workers running until their run ends, or until `stop`.

    `command` is the words after `scrapy`.
    """

    def __init__(self, count: int, command: Sequence[str]) -> None:
        self.ended: list[WorkerProcess] = []
        self.stops = 0
        self._count, self._command = count, command
        self._running: list[WorkerProcess] = []
        self._due = [0.0] * count
        """When to start each worker that is missing."""
        self._vain_restarts = self._most_done = 0
        self._starts_more = True

    @property
    def snapshot(self) -> RunSnapshot:
        """The latest that any worker has reported."""
        snapshots = [worker.status.snapshot for worker in self._running + self.ended]
        return max(snapshots, key=lambda snapshot: snapshot.now, default=RunSnapshot())

    def run(self) -> Iterator[None]:
        """Yields several times a second, and ends when all workers have."""
        try:
            while self._running or (self._due and self._starts_more):
                while self._starts_more and self._due and self._due[0] <= time.monotonic():
                    del self._due[0]
                    number = len(self._running) + len(self.ended) + 1
                    self._running.append(WorkerProcess(number, self._command))
                self._admit()
                time.sleep(_TICK_SECONDS)
                for worker in [x for x in self._running if x.process.poll() is not None]:
                    self._reap(worker)
                yield
        finally:
            for worker in self._running:
                worker.stop()

    def stop(self) -> None:
        """Ask the workers to stop; the second time, kill them. A signal handler may call it."""
        self.stops += 1
        self._starts_more = False

    def _admit(self) -> None:
        """One worker goes ahead to find the run. The others are then given its id."""
        run = self.snapshot.run
        for worker in self._running:
            if self.stops > 1:
                worker.process.kill()
            elif self.stops or not (self._starts_more or worker.may_join):
                worker.stop()
            elif not worker.may_join and (run or not any(x.may_join for x in self._running)):
                worker.admit(run)

    def _reap(self, worker: WorkerProcess) -> None:
        worker.reap()
        self._running.remove(worker)
        self.ended.append(worker)
        snapshot = self.snapshot
        if not snapshot.run and worker.process.returncode >= 0:
            self._starts_more = False  # It could not start, and nor could another.
        if not (worker.died and self._starts_more):
            return
        if (done := snapshot.details_crawled + snapshot.failed) > self._most_done:
            self._most_done, self._vain_restarts = done, 0
        self._vain_restarts += 1
        self._starts_more = self._vain_restarts <= MOST_VAIN_RESTARTS * self._count
        self._due.append(time.monotonic() + _RESTART_SECONDS)
        plan = "starting another" if self._starts_more else "giving up, as the run does not advance"
        print(f"Worker {worker.number} {worker.ending}; {plan}.", file=sys.stderr)


def _read(lines: Iterable[bytes] | None, take: Callable[[bytes], None]) -> threading.Thread:
    def read() -> None:
        with suppress(ConnectionError):
            for line in lines or ():
                with suppress(OSError):  # Unread, the worker would block.
                    take(line)

    (thread := threading.Thread(target=read, daemon=True)).start()
    return thread


def _print(line: bytes) -> None:
    if sys.stdout.isatty():  # As text, it goes above a progress bar.
        sys.stdout.write(line.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
