"""`scrapy nhsa run`: crawls with several processes on this machine."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.exceptions import UsageError
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.utils.conf import feed_process_params_from_cli
from scrapy.utils.misc import load_object

from scrapy_nhsa.commands.runs.steer import printable
from scrapy_nhsa.commands.runs.supervisor import Supervisor
from scrapy_nhsa.commands.terminal.progress import LOG_SECONDS, Phase, new_bars, phases
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import crawl_settings, load_spider, typed_settings
from scrapy_nhsa.leases.replies import RunSnapshot
from scrapy_nhsa.scheduler import Scheduler
from scrapy_nhsa.sites.spider import SiteSpider

MOST_PROCESSES = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", help="the spider's name")
    parser.add_argument(
        "--processes", type=int, metavar="N", help="how many workers (one for each core)"
    )
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("-a", metavar="NAME=VALUE", help="a spider argument", **many)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("-o", "--output", metavar="FILE", help="add the items to FILE", **many)
    output.add_argument("-O", "--overwrite-output", metavar="FILE", help="overwrite FILE", **many)


def run(args: argparse.Namespace, options: Options) -> int:
    count = _cores() if args.processes is None else args.processes
    if not 1 <= count <= MOST_PROCESSES:
        raise SettingError(f"--processes must be from 1 to {MOST_PROCESSES}, not {count}")
    for argument in args.a:
        if "=" not in argument:
            raise SettingError(f"-a takes NAME=VALUE, not {argument!r}")
    spider = load_spider(options, args.spider)
    settings = crawl_settings(options, spider)
    # Not issubclass, which any scheduler passes.
    if Scheduler not in load_object(settings["SCHEDULER"]).__mro__:
        raise SettingError(
            f"{args.spider} does not use scrapy-nhsa's scheduler, so each process would crawl "
            "everything. Set ADDONS = {'scrapy_nhsa.Addon': 500}, and no other SCHEDULER."
        )
    words = ["crawl", args.spider, *(word for each in args.a for word in ("-a", each))]
    words += typed_settings(options.settings) + _feed_options(args, settings)
    supervisor = Supervisor(count, words + _prepare_log(settings))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, lambda *_: supervisor.stop())
    _watch(supervisor, spider)
    return _conclude(supervisor, args.spider)


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(usable or 1, MOST_PROCESSES)


def _feed_options(args: argparse.Namespace, settings: Settings) -> list[str]:
    try:
        feed_process_params_from_cli(settings, args.output, overwrite_output=args.overwrite_output)
    except UsageError as error:
        raise SettingError(str(error)) from None
    appended = [f"--output={name}" for name in args.output]
    return appended + [f"--overwrite-output={name}" for name in args.overwrite_output]


def _prepare_log(settings: Settings) -> list[str]:
    """Empty a log file that is not to be added to, once for all. Gives the workers' options."""
    if settings["LOG_FILE"]:
        if not settings.getbool("LOG_FILE_APPEND") and Path(settings["LOG_FILE"]).is_file():
            os.truncate(settings["LOG_FILE"], 0)
        return ["--set=LOG_FILE_APPEND=True"]
    is_typed = settings.getpriority("LOG_LEVEL") == SETTINGS_PRIORITIES["cmdline"]
    if sys.stderr.isatty() and not is_typed and settings["LOG_LEVEL"] in ("DEBUG", "INFO"):
        return ["--set=LOG_LEVEL=WARNING"]  # The bar says the rest.
    return []


def _phase(snapshot: RunSnapshot, spider: type[Spider]) -> Phase:
    if issubclass(spider, SiteSpider):
        lists, documents = phases(snapshot)
        return lists if documents.total is None else documents
    done = snapshot.pages
    return Phase("Pages", done, done + snapshot.queued + snapshot.leased or None)


def _watch(supervisor: Supervisor, spider: type[Spider]) -> None:
    """Run the workers, and show their progress: as a bar on a terminal, and as lines elsewhere."""
    if not sys.stderr.isatty():
        due = time.monotonic() + LOG_SECONDS
        for _ in supervisor.run():
            name, done, total = _phase(supervisor.snapshot, spider)
            if total and time.monotonic() >= due:
                due = time.monotonic() + LOG_SECONDS
                _say(f"{name}: {done} of {total}. Errors: {supervisor.snapshot.errors}.")
        return
    with new_bars(redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Starting", total=None)
        for _ in supervisor.run():
            name, done, total = _phase(snapshot := supervisor.snapshot, spider)
            if supervisor.stops:
                name += " (stopping; Ctrl-C again to force it)"
            elif snapshot.paused:
                name += " (paused)"
            bar.update(task, description=name, completed=done, total=total)


def _conclude(supervisor: Supervisor, spider: str) -> int:
    """Say how the run ended, and give the exit code. Raises NhsaError if anything failed."""
    snapshot = supervisor.snapshot
    workers = [worker for worker in supervisor.ended if worker.died or worker.status.reason]
    if supervisor.stops > 1:
        _say("The workers were killed. The same command resumes the run.")
        return 130
    for worker in reversed(workers):
        if worker.status.problem and not (worker.died and snapshot.run):
            raise NhsaError(worker.status.problem)
    if snapshot.has_failed:
        failed = f"{snapshot.faults} request(s) failed, the last: {printable(snapshot.last_error)}"
        raise NhsaError(f"{failed}. See: scrapy nhsa errors {spider}")
    if snapshot.status == "completed":
        _say(f"The run is complete. Pages crawled: {snapshot.pages}.")
    elif not supervisor.stops and workers and (last := workers[-1]).died:
        if not snapshot.run:
            raise NhsaError(f"the run could not begin: a worker {last.ending}")
        raise NhsaError(f"worker {last.number} {last.ending}. The same command resumes the run.")
    else:
        _say(f"Stopped with {snapshot.queued} waiting. The same command resumes the run.")
    return 0


def _say(text: str) -> None:
    print(text, file=sys.stderr)
