"""One daily run: each site's crawl, the index and the digest, as `scrapy` processes."""

import logging
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import IO, NamedTuple

from scrapy_nhsa.archive.model import DEFAULT_SPIDER, CrawlRun
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import refuse_shadowed, typed_settings
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.daily.sites import find_sites
from scrapy_nhsa.daily.state import DailyResult, DailyState
from scrapy_nhsa.demo.folder import refuse_demo_folder
from scrapy_nhsa.leases.admin import is_crawling

logger = logging.getLogger(__name__)

_LAST_STEPS = {"index": ["nhsa", "search", "--update"], "digest": ["nhsa", "digest"]}
_LOG_TAIL_BYTES = 8192
_WAIT_SECONDS = 1


class Crawled(NamedTuple):
    """How one site's crawl went. `run` is as the archive has recorded it."""

    run: CrawlRun | None
    problem: str = ""


class DailyRun:
    """Runs every step, also after one has failed, so that the digest can report a failed crawl.

    It crawls these `sites`, or all. `arguments` are the spiders', as `NAME=VALUE`, and win over the
    `NHSA_DAILY_` settings. Of several sites, only NHSA gets more of them than `refresh`. An `extra`
    run, such as one that finishes an earlier crawl, does not count as the day's.
    """

    def __init__(
        self,
        options: Options,
        arguments: Sequence[str] = (),
        *,
        sites: Sequence[str] = (),
        extra: bool = False,
    ) -> None:
        refuse_demo_folder(options.data_dir)
        refuse_shadowed(options)
        self._project = project = find_sites(options)
        known = [*dict.fromkeys([*project.spiders, *project.broken])]
        for site in sites:
            if site not in known:
                raise SettingError(f"the project has no site {site!r}; it has: {', '.join(known)}")
        self.sites = [*dict.fromkeys(sites)] or known
        self._options, self._extra, self._arguments = options, extra, arguments
        self._state = DailyState(options.data_dir)
        self._refresh = f"refresh={options.integer('NHSA_DAILY_REFRESH_DAYS', 30)}"
        self._at_once = max(options.integer("NHSA_DAILY_SITES_AT_ONCE", 4), 1)
        self._main = self.sites[0] if len(self.sites) == 1 else DEFAULT_SPIDER
        if self._main not in self.sites and not all(map(_is_for_all, arguments)):
            raise SettingError("only `refresh` is for all sites; name one with --site")
        self._processes: list[subprocess.Popen[bytes]] = []
        self._stopped, self._logging = threading.Event(), threading.Lock()

    @property
    def columns(self) -> list[str]:
        """What the settings have it crawl: a site's columns by name, or each of several sites."""
        spiders = self._project.spiders
        if len(self.sites) > 1:
            return [getattr(spiders.get(site), "title", "") or site for site in self.sites]
        given = self._columns_of(self._main)
        with suppress(SettingError, KeyError):  # The crawl reports that.
            names = (spider := spiders[self._main]).column_names()
            return [names.get(id, str(id)) for id in spider.choose_columns(",".join(given))]
        return given

    def must_wait(self) -> bool:
        """Whether every site is being crawled already, so that each crawl would be refused."""
        return all(is_crawling(site, self._options) for site in self.sites)

    def run(self, lock: IO[str], log: IO[bytes] | None = None) -> DailyResult:
        """Run the steps under the folder's `lock`. Their output goes to `log`, or to our own."""
        if not self._await_turn():
            return DailyResult(now(), "interrupted", "the daily run was stopped before it began")
        last = self._state.recorded()  # If that is still `running`, it was cut off.
        covered = last.covers if last and (last.extra or last.status != "running") else None
        covered = covered if self._extra else None
        outcome = DailyResult(now(), extra=self._extra, day_run_at=covered)
        with suppress(NhsaError):  # With a full disk, the steps still run and name the cause.
            self._state.record(outcome)
        crawls = self._crawl_all(lock, log)
        names = {
            site: f"the crawl of {site}" if len(crawls) > 1 else "the crawl" for site in crawls
        }
        problems = [
            f"{names[x]} failed ({each.problem})" for x, each in crawls.items() if each.problem
        ]
        for name, words in _LAST_STEPS.items():
            if not self._stopped.is_set() and (code := self._call(words, lock, log)):
                problems.append(f"the {name} failed ({_cause(code, log)})")
        runs = {site: each.run for site, each in crawls.items() if each.run}
        outcome = replace(outcome, status="completed", crawls=[run.id for run in runs.values()])
        if self._stopped.is_set():
            outcome = replace(outcome, status="interrupted", message="the daily run was stopped")
        elif problems:
            outcome = replace(outcome, status="error", message="; ".join(problems))
        elif stopped := [f"{names[x]} was stopped" for x in runs if runs[x].status == "stopped"]:
            outcome = replace(outcome, status="stopped", message="; ".join(stopped))
        self._state.record(outcome)
        return outcome

    def stop(self) -> None:
        """Ask the present steps to end, and skip the rest. Any thread may call this."""
        self._stopped.set()
        for process in self._processes:
            process.terminate()

    def _await_turn(self) -> bool:
        """Wait until a site is free to be crawled. False if this run is stopped first."""
        if self.must_wait():
            sites = ", ".join(self.sites)
            logger.warning("Another crawl of %s is running. The daily run waits for it.", sites)
            while not self._stopped.wait(_WAIT_SECONDS) and self.must_wait():
                pass
        return not self._stopped.is_set()

    def _crawl_all(self, lock: IO[str], log: IO[bytes] | None) -> dict[str, Crawled]:
        if len(self.sites) == 1:
            return {self._main: self._crawl(self._main, lock, log)}
        with ThreadPoolExecutor(self._at_once) as pool:
            crawls = pool.map(lambda site: self._crawl_apart(site, lock, log), self.sites)
            return dict(zip(self.sites, crawls, strict=True))

    def _crawl_apart(self, site: str, lock: IO[str], log: IO[bytes] | None) -> Crawled:
        """Crawl one of several sites. Its output is passed on whole, so that none are mixed."""
        if self._stopped.is_set():
            return Crawled(None)
        if is_crawling(site, self._options):  # To wait for it would hold up the others' digest.
            return Crawled(None, "another crawl of it is running or paused")
        logger.info("Crawling %s", site)
        try:
            with tempfile.TemporaryFile("a+b") as output:
                crawled = self._crawl(site, lock, output)
                output.seek(0)
                with self._logging, suppress(OSError):
                    (target := log or sys.stderr.buffer).write(f"\n== {site} ==\n".encode())
                    shutil.copyfileobj(output, target)
                    target.flush()
        except OSError as error:
            return Crawled(None, str(error))
        return crawled

    def _crawl(self, site: str, lock: IO[str], log: IO[bytes] | None) -> Crawled:
        if site not in self._project.spiders:
            return self._never_began(site, redact(self._project.broken[site]))
        while True:
            before = self._last_crawl(site)
            code = self._call(self._crawl_command(site), lock, log)
            # It is refused if another began in the same moment.
            was_refused = code > 0 and len(self.sites) == 1 and self.must_wait()
            if not (was_refused and self._await_turn()):
                break
        run = after if (after := self._last_crawl(site)) != before else None
        if code and not run and len(self.sites) > 1 and not self._stopped.is_set():
            return self._never_began(site, _cause(code, log))
        return Crawled(run, ((run and run.message) or _cause(code, log)) if code else "")

    def _crawl_command(self, site: str) -> list[str]:
        arguments = [self._refresh, f"columns={','.join(self._columns_of(site))}"]
        arguments += [each for each in self._arguments if site == self._main or _is_for_all(each)]
        words = ["crawl", site, *(word for each in arguments for word in ("-a", each))]
        if self._project.broken:
            words.append(f"--set=SPIDER_MODULES={self._project.spiders[site].__module__}")
        return words

    def _columns_of(self, site: str) -> list[str]:
        return self._options.strings("NHSA_DAILY_COLUMNS") if site == DEFAULT_SPIDER else []

    def _never_began(self, site: str, problem: str) -> Crawled:
        """Record it as a failed run, or the digest would read as if the site had no news."""
        with suppress(NhsaError), open_store(self._options) as store:
            is_site = site in self._project.spiders or store.last_run(spider=site)
            if is_site and not is_crawling(site, self._options):
                store.start_run(run := uuid.uuid4().hex, spider=site)
                store.finish_run(run, "error", problem)
        return Crawled(None, problem)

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
        ) as process:
            self._processes.append(process)
            if self._stopped.is_set():
                process.terminate()
            return process.wait()

    def _last_crawl(self, site: str) -> CrawlRun | None:
        with suppress(NhsaError), open_store(self._options, create=False) as store:
            return store.last_run(spider=site)
        return None  # The steps fail on the same store, and say why.


def _is_for_all(argument: str) -> bool:
    return argument.startswith("refresh=")


def _cause(code: int, log: IO[bytes] | None) -> str:
    """Say how a step ended that has recorded no reason, with the last line of its output."""
    if code < 0:
        return f"its process was ended by a signal: {signal.strsignal(-code)}"
    last = ""
    if log:
        log.seek(max(log.seek(0, 2) - _LOG_TAIL_BYTES, 0))
        last = redact(log.read().decode(errors="replace").rstrip().rpartition("\n")[2])
    return f"exit code {code}; {last}".removesuffix("; ")
