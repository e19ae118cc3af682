"""Lists a run's latest errors, or its failed requests."""

import argparse

from scrapy_nhsa.commands.runs.steer import Target, add_spider, answer, printable
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

_FIELDS = ("timestamp", "type", "url", "message")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spider(parser)
    parser.add_argument("--failed", action="store_true", help="all requests that `retry` can queue")


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        if args.failed:
            rows = sorted(crawl.failed(), key=lambda row: row["timestamp"], reverse=True)
        else:
            rows = crawl.errors()
    lines = ["  ".join(printable(row.get(field, "")) for field in _FIELDS) for row in rows]
    nothing = "No failed requests." if args.failed else "No errors."
    answer(args, rows, "\n".join(lines) or nothing)
