"""Removes a crawl's keys."""

import argparse
import sys

from scrapy_nhsa.commands.runs.steer import Target, add_spider, agrees, answer
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spider(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--force", action="store_true", help="even with live workers, which stop")


def run(args: argparse.Namespace, options: Options) -> None:
    target = Target.of(args, options)
    with target.open(RunAdmin) as crawl:
        pattern = f"{crawl.keys.prefix}:*"
        question = f"Delete {pattern} at {crawl.connection.address}?"
        if not (args.yes or (sys.stdin.isatty() and agrees(question))):
            raise NhsaError("Nothing was flushed. To flush without being asked, add --yes.")
        keys = crawl.flush(force=args.force)
    answer(args, {"keys": keys}, f"Flushed {keys} keys of {pattern}. The archive is untouched.")
