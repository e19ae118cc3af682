"""What the data folder knows of daily runs: the lock, the last outcome and the log."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO, Literal

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_errors

# `is_running` holds the lock for an instant, which must not turn away a run that is starting.
_LOCK_PATIENCE_SECONDS = 0.5

Status = Literal["running", "completed", "error", "stopped", "interrupted"]


class AlreadyRunningError(NhsaError):
    """Another daily run holds the data folder's lock, or another crawl is running."""


@dataclass(frozen=True, slots=True)
class DailyResult:
    """How one daily run went. An operator's Stop makes it `stopped`; a signal, `interrupted`."""

    started_at: datetime
    status: Status = "running"
    message: str = ""
    """What failed."""
    crawls: list[str] = field(default_factory=list)
    """The ids of its runs in the archive, once it has ended."""
    extra: bool = False
    """Whether it only finished an earlier crawl, and so is not the day's run."""
    day_run_at: datetime | None = None
    """For an `extra` one, when the last day's run began, unless that was cut off."""

    @property
    def covers(self) -> datetime | None:
        """When the last run began that the schedule need not make up."""
        if self.extra:
            return self.day_run_at
        return None if self.status == "interrupted" else self.started_at


class DailyState:
    """The files `daily.lock`, `daily.json` and `daily.log`, shared by all processes of a folder."""

    def __init__(self, folder: Path) -> None:
        self.log = folder / "daily.log"
        self._lock = folder / "daily.lock"
        self._outcome = folder / "daily.json"

    @contextmanager
    def lock(self) -> Iterator[IO[str]]:
        """Hold the lock, or raise AlreadyRunningError.

        It is a `flock`, which the kernel releases once every process that has the file open has
        ended. A child that inherits the file therefore keeps the lock if its parent is killed.
        """
        with disk_errors(self._lock):
            self._lock.parent.mkdir(parents=True, exist_ok=True)
            file = self._lock.open("a")
        with file:
            deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
            while not _try_lock(file, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise AlreadyRunningError(
                        f"a daily run is already in progress in {self._lock.parent}"
                    )
                time.sleep(0.05)
            yield file

    def is_running(self) -> bool:
        try:
            with self._lock.open() as file:
                return not _try_lock(file, fcntl.LOCK_SH)
        except OSError:
            return False

    def last(self) -> DailyResult | None:
        """Return the latest run's outcome. One that died without ending is `interrupted`."""
        outcome = self.recorded()
        if outcome and outcome.status == "running" and not self.is_running():
            outcome = self.recorded()  # It may have ended just now.
            if outcome and outcome.status == "running":
                return replace(outcome, status="interrupted")
        return outcome

    def recorded(self) -> DailyResult | None:
        """Return the outcome as it was saved. A damaged file counts as no run."""
        try:
            saved = json.loads(self._outcome.read_bytes())
            for name in ("started_at", "day_run_at"):
                if saved.get(name):
                    saved[name] = datetime.fromisoformat(saved[name]).astimezone(BEIJING)
            return DailyResult(**saved)
        except (OSError, ValueError, AttributeError, TypeError):
            return None

    def record(self, outcome: DailyResult) -> None:
        with disk_errors(self._outcome), atomic_write(self._outcome) as stream:
            stream.write(json.dumps(asdict(outcome), default=datetime.isoformat).encode())


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
