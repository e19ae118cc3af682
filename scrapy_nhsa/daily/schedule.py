"""Starts daily runs in the background of the web service: at a time of day, or on request."""

import logging
import re
import threading
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime, time, timedelta
from typing import IO

from scrapy_nhsa.core.clock import BEIJING, now
from scrapy_nhsa.core.errors import NhsaError, SettingError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.permissions import private_file
from scrapy_nhsa.daily.pauses import report_pauses
from scrapy_nhsa.daily.run import DailyRun
from scrapy_nhsa.daily.state import AlreadyRunningError, DailyState
from scrapy_nhsa.storage.errors import disk_errors

logger = logging.getLogger(__name__)

TICK_SECONDS = 20
_DAY = timedelta(days=1)
_STOP_SECONDS = 20


def parse_time(text: str) -> time:
    """Read a time of day in Beijing, such as `06:30`, `6:30` or `６：３０`."""
    if found := re.fullmatch(r"(\d{1,2}):(\d\d)", unicodedata.normalize("NFKC", text).strip()):
        with suppress(ValueError):
            return time(int(found[1]), int(found[2]), tzinfo=BEIJING)
    raise SettingError(f"--daily (NHSA_DAILY) must be a time of day, such as 06:30, not {text!r}")


class Schedule:
    """Runs the daily run at the time `NHSA_DAILY`, if that is set, and whenever `start` is called.

    A run is due when none has begun since that time last came round, or the last one was cut
    off. `tick` judges this by the wall clock, so a time that the machine slept through, or at
    which the service was down, is made up with one run.
    """

    def __init__(self, options: Options, clock: Callable[[], datetime] = now) -> None:
        text = options.text("NHSA_DAILY")
        self.at = None if text is None else parse_time(text)
        self.state = DailyState(options.data_dir)
        self._options, self._clock = options, clock
        self._tried: datetime | None = None
        self._pause_reported: datetime | None = None
        self._active: tuple[DailyRun, threading.Thread] | None = None
        self._starting = threading.Lock()
        self._closed = False
        if self.at:
            DailyRun(options)  # A missing spider or a bad setting is refused now, not at dawn.

    def next_time(self) -> datetime | None:
        """Return when the next scheduled run starts: now if one is due, None with no schedule."""
        if not self.at:
            return None
        return self._clock() if self.is_due() else self._latest_time() + _DAY

    def tick(self) -> None:
        """Start a run if one is due. Call this every `TICK_SECONDS`."""
        if not self.is_due():
            return
        latest = self._latest_time()
        if self._pause_reported != latest and report_pauses(
            DailyRun(self._options).sites, self._options
        ):
            self._pause_reported = latest
        if not self.state.is_running():
            with suppress(AlreadyRunningError):  # It stays due.
                self.start()

    def start(self, arguments: Sequence[str] = (), sites: Sequence[str] = ()) -> None:
        """Start a run now, or raise AlreadyRunningError. With `sites`, it is an extra one."""
        run = DailyRun(self._options, arguments, sites=sites, extra=bool(arguments or sites))
        with self._starting, ExitStack() as files:
            if self._closed:
                raise UnavailableError("The service is stopping.")
            lock = files.enter_context(self.state.lock())
            if run.must_wait():
                raise AlreadyRunningError("another crawl is running; try again when it has ended")
            with disk_errors(self.state.log):
                log = files.enter_context(private_file(self.state.log).open("a+b"))
                log.truncate(0)
            if self.at and not (arguments or sites):
                self._tried = self._latest_time()
            thread = threading.Thread(
                target=self._run, args=(run, lock, log, files.pop_all()), daemon=True
            )
            self._active = run, thread
            thread.start()

    def close(self) -> None:
        """Stop the run in progress. With a schedule, the next service resumes it."""
        with self._starting:
            self._closed = True
        if self._active:
            run, thread = self._active
            run.stop()
            thread.join(_STOP_SECONDS)

    def _run(self, run: DailyRun, lock: IO[str], log: IO[bytes], files: ExitStack) -> None:
        logger.info("The daily run begins. Its output goes to %s", self.state.log)
        try:
            with files:
                outcome = run.run(lock, log)
            status, message = outcome.status, outcome.message
        except (NhsaError, OSError) as error:
            status, message = "error", str(error)
        level = logging.INFO if status in ("completed", "stopped") else logging.ERROR
        facts = {"action": "daily", "status": status, "error": message or None}
        logger.log(level, "The daily run has ended", extra=facts)

    def _latest_time(self) -> datetime:
        """Return the last moment at which the time of day came round."""
        assert self.at
        moment = self._clock()
        today = datetime.combine(moment.date(), self.at)
        return today if today <= moment else today - _DAY

    def is_due(self) -> bool:
        """Whether a scheduled run starts as soon as no other crawl is in its way."""
        # A run that dies at once must not be started again and again.
        if not self.at or self._tried == (latest := self._latest_time()):
            return False
        covered = last.covers if (last := self.state.last()) else None
        return not (covered and latest <= covered <= self._clock())
