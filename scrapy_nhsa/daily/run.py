"""One daily run: the crawl, the index and the digest, each as a `scrapy` process of its own."""

import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO

from scrapy_nhsa.archive.model import CrawlRun
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import load_spider, typed_settings
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.daily.state import DailyResult, DailyState
from scrapy_nhsa.leases.admin import is_crawling
from scrapy_nhsa.sites.spider import SiteSpider

logger = logging.getLogger(__name__)

SPIDER = "nhsa"
_LOG_TAIL_BYTES = 8192
_WAIT_SECONDS = 1


class DailyRun:
    """Runs every step, also after one has failed, so that the digest can report a failed crawl.

    `arguments` are the spider's, as `NAME=VALUE`. They win over the `NHSA_DAILY_` settings. An
    `extra` run, such as one that finishes an earlier crawl, does not count as the day's.
    """

    def __init__(
        self, options: Options, arguments: Sequence[str] = (), *, extra: bool = False
    ) -> None:
        self._spider = load_spider(options, SPIDER)
        self._options, self._extra = options, extra
        self._state = DailyState(options.data_dir)
        arguments = [
            f"refresh={options.integer('NHSA_DAILY_REFRESH_DAYS', 30)}",
            f"columns={','.join(options.strings('NHSA_DAILY_COLUMNS'))}",
            *arguments,
        ]
        self._steps = {
            "crawl": ["crawl", SPIDER, *(word for each in arguments for word in ("-a", each))],
            "index": ["nhsa", "search", "--update"],
            "digest": ["nhsa", "digest"],
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = threading.Event()

    @property
    def columns(self) -> list[str]:
        """What the settings have it crawl, by name where the spider knows one."""
        given, spider = self._options.strings("NHSA_DAILY_COLUMNS"), self._spider
        with suppress(SettingError):  # The crawl reports that.
            if issubclass(spider, SiteSpider):
                names = spider.column_names()
                return [names.get(id, str(id)) for id in spider.choose_columns(",".join(given))]
        return given

    def must_wait(self) -> bool:
        """Whether the spider is crawling already. Beside that crawl, this one would be refused."""
        return is_crawling(SPIDER, self._options)

    def run(self, lock: IO[str], log: IO[bytes] | None = None) -> DailyResult:
        """Run the steps under the folder's `lock`. Their output goes to `log`, or to our own."""
        if not self._await_turn():
            return DailyResult(now(), "interrupted", "the daily run was stopped before it began")
        last = self._state.recorded()  # If that is still `running`, it was cut off.
        covered = last.covers if last and (last.extra or last.status != "running") else None
        covered = covered if self._extra else None
        outcome, problems = DailyResult(now(), extra=self._extra, day_run_at=covered), []
        with suppress(NhsaError):  # With a full disk, the steps still run and name the cause.
            self._state.record(outcome)
        code, crawl = self._crawl(lock, log)
        if code:
            problems.append(f"the crawl failed ({(crawl and crawl.message) or _cause(code, log)})")
        for name in ("index", "digest"):
            if not self._stopped.is_set() and (code := self._call(self._steps[name], lock, log)):
                problems.append(f"the {name} failed ({_cause(code, log)})")
        outcome = replace(outcome, status="completed", crawl=crawl.id if crawl else "")
        if self._stopped.is_set():
            outcome = replace(outcome, status="interrupted", message="the daily run was stopped")
        elif problems:
            outcome = replace(outcome, status="error", message="; ".join(problems))
        elif crawl and crawl.status == "stopped":
            outcome = replace(outcome, status="stopped", message="the crawl was stopped")
        self._state.record(outcome)
        return outcome

    def stop(self) -> None:
        """Ask the present step to end, and skip the rest. Any thread may call this."""
        self._stopped.set()
        if self._process:
            self._process.terminate()

    def _await_turn(self) -> bool:
        """Wait for any other crawl of the spider to end. False if this run is stopped first."""
        if self.must_wait():
            logger.warning("Another crawl of %s is running. The daily run waits for it.", SPIDER)
            while not self._stopped.wait(_WAIT_SECONDS) and self.must_wait():
                pass
        return not self._stopped.is_set()

    def _crawl(self, lock: IO[str], log: IO[bytes] | None) -> tuple[int, CrawlRun | None]:
        """Crawl. Returns the exit code, and the run as the archive has recorded it."""
        while True:
            before = self._last_crawl()
            code = self._call(self._steps["crawl"], lock, log)
            was_refused = code > 0 and self.must_wait()  # Another began in the same moment.
            if not (was_refused and self._await_turn()):
                return code, after if (after := self._last_crawl()) != before else None

    def _call(self, words: list[str], lock: IO[str], log: IO[bytes] | None) -> int:
        typed = typed_settings(self._options.settings)
        # In a session of its own, a step gets Ctrl-C once, from `stop`. Twice would force it down.
        with subprocess.Popen(
            [sys.executable, "-m", "scrapy", *words, *typed],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        ) as self._process:
            if self._stopped.is_set():
                self._process.terminate()
            return self._process.wait()

    def _last_crawl(self) -> CrawlRun | None:
        with suppress(NhsaError), open_store(self._options, create=False) as store:
            return store.last_run(spider=SPIDER)
        return None  # The steps fail on the same store, and say why.


def _cause(code: int, log: IO[bytes] | None) -> str:
    """Say how a step ended that has recorded no reason, with the last line of its output."""
    if code < 0:
        return f"its process was ended by a signal: {signal.strsignal(-code)}"
    last = ""
    if log:
        log.seek(max(log.seek(0, 2) - _LOG_TAIL_BYTES, 0))
        last = redact(log.read().decode(errors="replace").rstrip().rpartition("\n")[2])
    return f"exit code {code}; {last}".removesuffix("; ")
