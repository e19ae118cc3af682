"""Shows a run."""

import argparse
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer, printable
from scrapy_nhsa.core.errors import SettingError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import read_stats
from scrapy_nhsa.sites.progress import CrawlAdmin

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spider(parser)
    parser.add_argument("--watch", action="store_true", help="show it every second, until Ctrl-C")
    parser.add_argument("--stats", action="store_true", help="add Scrapy's stats over all workers")


def run(args: argparse.Namespace, options: Options) -> None:
    if args.watch and args.json:
        raise SettingError("--json prints one value, so it cannot go with --watch")
    target = Target.of(args, options)
    with target.open(CrawlAdmin) as crawl:
        if not args.watch:
            answer(args, *_look(crawl, target, args))
        while args.watch:
            try:
                _, text = _look(crawl, target, args)
            except UnavailableError as error:
                text = str(error)
            print(_CLEAR_SCREEN * sys.stdout.isatty(), text, "\n", sep="", flush=True)
            time.sleep(1)


def _look(
    crawl: CrawlAdmin, target: Target, args: argparse.Namespace
) -> tuple[dict[str, Any], str]:
    status = crawl.status()
    if args.stats:
        status["stats"] = read_stats(crawl.stats())
    if not status["started_at"] and (jobs := target.jobs(crawl)):
        status["jobs"] = jobs
    lines = [f"{label:11}{printable(text)}" for label, text in _rows(status, target)]
    return status, "\n".join([f"{crawl.keys.prefix} at {crawl.connection.address}", *lines])


def _rows(status: dict[str, Any], target: Target) -> Iterator[tuple[str, str]]:
    yield "Status", "{status}, phase {phase}".format(**status)
    if status["blocked_by"]:
        yield "Blocked", status["blocked_by"]
    if status["waits_until"]:
        yield "Waits", "until {waits_until}, as the site asks".format(**status)
    if "jobs" in status:
        yield "Jobs", f"{', '.join(status['jobs'])}. To see one, add --job LABEL."
    elif not status["started_at"]:
        advice = "Check the name, REDIS_URL and NHSA_KEY_PREFIX."
        yield "", f"No run has begun under this prefix. {advice}"
    else:
        yield "Started", "{started_at}, last heard {updated_at} (Beijing time)".format(**status)
    yield "This run", "{items:,} items, {pages:,} pages".format(**status)
    yield "Pages", "{details_crawled:,} crawled, {links_collected:,} collected".format(**status)
    for sentence in status["decisions"].values():
        yield "Decided", sentence
    yield "Queues", ", ".join(f"{name} {size:,}" for name, size in status["queues"].items())
    for column in status["columns"]:
        total = "?" if column["total"] is None else column["total"]
        state = ", complete" if column["complete"] else ", failed" * ("error" in column)
        state += ", but the site states no count" * (column["proof"] == "none")
        state += ", but it looks capped" * column["capped"]
        yield "Column", "{column} {category}: {read} of ".format(**column) + f"{total}{state}"
    for worker in status["workers"]:
        yield "Worker", "{host} pid {pid}: {held} held, {done:,} done, {rate}/s".format(**worker)
        if worker["stalled"]:
            yield "Stalled", worker["stalled"]
    if status["workers"]:
        left = status["seconds_left"]
        estimate = "" if left is None else f", about {timedelta(seconds=left)} left of the queue"
        yield "Rate", f"{status['rate']} pages/s{estimate}"
    if status["error_count"]:
        yield "Errors", "{error_count:,}; the last: {last_error}".format(**status)
    for past in status["runs"]:
        counts = "{started_at}  {items:,} items, {pages:,} pages: {outcome}".format(**past)
        failed = f", {past['failed']:,} failed" if past["failed"] else ""
        yield "Run", counts + failed + (f" ({past['reason']})" if past["reason"] else "")
    for name, value in status.get("stats", {}).items():
        yield "Stat", f"{name}: {value}"
    if status["paused"]:
        yield "Next", f"scrapy nhsa resume {target}"
    elif status["status"] == "error":
        yield "Next", f"scrapy nhsa errors {target}"
    elif status["status"] in ("idle", "interrupted", "stopped"):
        yield "Next", target.crawl_command
