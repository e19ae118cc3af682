"""Runs the worker processes of `scrapy nhsa run`, and replaces those that die."""

import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from scrapy_nhsa.engine import BREAKDOWNS, SUPERVISOR_VARIABLE, SharedStage, Stage, WorkerStatus
from scrapy_nhsa.leases.replies import RunSnapshot

MOST_VAIN_RESTARTS = 5
"""For each process: how many deaths are made good while the run finishes no page."""
_RESTART_SECONDS = 1
_TICK_SECONDS = 0.2


class Lines:
    """Reads a pipe without blocking, and hands on each whole line."""

    def __init__(self, descriptor: int, take: Callable[[bytes], None]) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor, self._take, self._unread = descriptor, take, b""

    def read(self) -> bool:
        """Read as much as a pipe holds. False once it is closed."""
        try:
            chunk = os.read(self.descriptor, 2**20)
        except BlockingIOError:
            return True
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            self._take(line)
        return bool(chunk)


@dataclass(eq=False)
class WorkerProcess:
    """One `scrapy crawl`. A replacement is another, with the next `number`."""

    number: int
    process: subprocess.Popen[bytes]
    pipes: list[Lines] = field(default_factory=list)
    status: WorkerStatus = field(default_factory=WorkerStatus)
    error: str | None = None
    """The rest of its last line, if that begins with `Error: `."""
    died: bool = False

    @property
    def ending(self) -> str:
        """How it ended, in words that follow "Worker 1"."""
        if (code := self.process.returncode) < 0:
            return f"was ended by a signal ({signal.strsignal(-code)})"
        if self.status.reason in BREAKDOWNS:
            return f"closed ({self.status.reason})"
        return f"exited with code {code}" + (f" ({self.error})" if code and self.error else "")


class Supervisor:
    """Keeps `count` workers running until their run ends, or until `stop`.

    `command` is the words after `scrapy`. The workers' logs come out on standard error, each line
    after its worker's number, and their standard output by whole lines.
    """

    def __init__(self, count: int, command: Sequence[str]) -> None:
        self.snapshot = RunSnapshot()
        """The latest that any worker has reported."""
        self.ended: list[WorkerProcess] = []
        self.stops = 0
        self._gave_up = False
        self._count, self._command = count, command
        self._running: list[WorkerProcess] = []
        self._due = [0.0] * count
        """When to start each worker that is missing."""
        self._vain_restarts = self._most_done = 0
        self._selector = selectors.DefaultSelector()
        self._lifeline, self._lifeline_end = os.pipe()

    def run(self) -> Iterator[None]:
        """Yields several times a second, and ends when all workers have."""
        with tempfile.TemporaryFile() as file, self._selector:
            stage = SharedStage(file.fileno())
            try:
                while self._running or self._due:
                    self._start_due(stage)
                    for key, _ in self._selector.select(_TICK_SECONDS):
                        if not key.data.read():
                            self._selector.unregister(key.fd)
                    for worker in [x for x in self._running if x.process.poll() is not None]:
                        self._reap(worker, stage.read())
                    yield
            finally:
                if self._running and not self.stops:
                    self.stop()

    def stop(self) -> None:
        """Ask the workers to stop; the second time, kill them. A signal handler may call it."""
        self.stops += 1
        if self.stops == 1:
            # Not by a signal: systemd sends one to each, and a second would force Scrapy down.
            os.close(self._lifeline_end)
        else:
            for worker in list(self._running):
                worker.process.kill()

    def _start_due(self, stage: SharedStage) -> None:
        if self.stops or self._gave_up or stage.read() is Stage.ENDING:
            self._due.clear()
        while self._due and self._due[0] <= time.monotonic() and not self.stops:
            del self._due[0]
            self._start(len(self._running) + len(self.ended) + 1, stage)

    def _start(self, number: int, stage: SharedStage) -> None:
        readers, (out, err, statuses) = zip(*(os.pipe() for _ in range(3)), strict=True)
        link = stage.descriptor, statuses, self._lifeline
        process = subprocess.Popen(
            [sys.executable, "-m", "scrapy", *self._command],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            pass_fds=link,
            env={**os.environ, SUPERVISOR_VARIABLE: json.dumps(link)},
            start_new_session=True,  # Ctrl-C is for the supervisor alone.
        )
        self._running.append(worker := WorkerProcess(number, process))
        for descriptor in (out, err, statuses):
            os.close(descriptor)
        worker.pipes = [
            Lines(readers[0], _print),
            Lines(readers[1], partial(self._take_log, worker)),
            Lines(readers[2], partial(self._take_status, worker)),
        ]
        for pipe in worker.pipes:
            self._selector.register(pipe.descriptor, selectors.EVENT_READ, pipe)

    def _take_log(self, worker: WorkerProcess, line: bytes) -> None:
        """Print the line. One that may be the command's error is kept, as each says the same."""
        if worker.error:
            print(f"[{worker.number}] Error: {worker.error}", file=sys.stderr)
        text, worker.error = line.decode(errors="replace"), None
        if text.startswith("Error: "):
            worker.error = text.removeprefix("Error: ")
        else:
            print(f"[{worker.number}] {text}", file=sys.stderr)

    def _take_status(self, worker: WorkerProcess, line: bytes) -> None:
        worker.status = WorkerStatus.read(line)
        if (snapshot := worker.status.snapshot).now >= self.snapshot.now:
            self.snapshot = snapshot
        if (done := snapshot.details_crawled + snapshot.failed) > self._most_done:
            self._most_done, self._vain_restarts = done, 0

    def _reap(self, worker: WorkerProcess, stage: Stage) -> None:
        for pipe in reversed(worker.pipes):
            pipe.read()
            with suppress(KeyError):
                self._selector.unregister(pipe.descriptor)
            os.close(pipe.descriptor)
        self._running.remove(worker)
        self.ended.append(worker)
        code, reason = worker.process.returncode, worker.status.reason
        is_over = self.stops > 0 or stage is Stage.ENDING
        was_late = is_over and code == 0 and not worker.status.snapshot.run
        worker.died = reason in BREAKDOWNS or (reason is None and not was_late)
        if not worker.died:
            return
        with suppress(OSError):  # What it left running, such as a browser.
            os.killpg(worker.process.pid, signal.SIGKILL)
        cannot_start = stage is Stage.WAITING and code >= 0
        if is_over or cannot_start:
            return
        self._vain_restarts += 1
        self._gave_up |= self._vain_restarts > MOST_VAIN_RESTARTS * self._count
        self._due.append(time.monotonic() + _RESTART_SECONDS)
        plan = "giving up, as the run does not advance" if self._gave_up else "starting another"
        print(f"Worker {worker.number} {worker.ending}; {plan}.", file=sys.stderr)


def _print(line: bytes) -> None:
    if sys.stdout.isatty():  # As text, it goes above a progress bar.
        print(line.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()
