"""`scrapy nhsa digest`: send what has changed since each destination's last digest."""

import argparse
import re
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock, Timeout

from scrapy_nhsa.archive.digest import Digest, Interest, Report
from scrapy_nhsa.archive.digest.news import troubles
from scrapy_nhsa.archive.digest.wording import DEFAULT_TITLE
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.commands.terminal.printout import print_json
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.notify import Channel, open_channels
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.folder import refuse_demo_folder
from scrapy_nhsa.storage.errors import disk_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeatable(name: str, metavar: str, text: str) -> None:
        parser.add_argument(name, action="append", default=[], metavar=metavar, help=text)

    repeatable("--to", "URL", "a bot's webhook or an smtp:// URL, in place of NHSA_DIGEST_TO")
    repeatable("--watch", "WORDS", "only documents with any of these, such as 集采,长期护理")
    repeatable("--site", "SITE", "only these sites, such as nhsa,shanxi")
    repeatable("--column", "COLUMN", "only these columns, by number or name")
    parser.add_argument("--always", action="store_true", help="send even if nothing is new")
    parser.add_argument("--dry-run", action="store_true", help="print it; send and note nothing")
    parser.add_argument("--json", action="store_true", help="print what each destination got")


def run(args: argparse.Namespace, options: Options) -> int:
    terminal = Terminal(sys.stderr if args.json else sys.stdout)
    urls = args.to or options.strings("NHSA_DIGEST_TO")
    if urls and not (args.to or args.dry_run):
        refuse_demo_folder(options.data_dir)
    channels = open_channels(urls, "--to" if args.to else "NHSA_DIGEST_TO") or [terminal]
    interest = Interest(_watched(args, options), Filter.parse(columns=args.column, sites=args.site))
    title = options.text("NHSA_DIGEST_TITLE", DEFAULT_TITLE)
    if not urls:
        print("No NHSA_DIGEST_TO or --to is given, so the digest is printed.", file=sys.stderr)
    reports = []
    with open_index(options) as index:
        index.store.check(interest.where)
        digest = Digest(index, interest, title, args.always)
        with nullcontext() if args.dry_run else _sending(options.data_dir / "digest.lock"):
            for channel in channels:
                reports.append(digest.send(channel, preview=terminal if args.dry_run else None))
                outcome = _outcome(reports[-1], index.store, interest.where, dry_run=args.dry_run)
                print(outcome, file=sys.stderr if reports[-1].error else terminal.stream)
    if args.json:
        print_json([asdict(report) for report in reports])
    return int(any(report.error for report in reports))


def _sending(path: Path) -> AbstractContextManager[object]:
    """Take the lock that lets one digest at a time be sent from a data folder."""
    try:
        return FileLock(path).acquire(timeout=0)
    except Timeout:
        raise NhsaError("another digest is being sent from this data folder") from None
    except OSError as error:
        raise disk_error(error, path) from None


class Terminal(Channel):
    """A digest's destination that prints the messages."""

    limit = 10_000_000

    def __init__(self, stream: TextIO) -> None:
        super().__init__("this terminal", "terminal")
        self.stream = stream

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        print(f"{title}\n\n{text}\n", file=self.stream, flush=True)


def _watched(args: argparse.Namespace, options: Options) -> tuple[str, ...]:
    given = args.watch or options.strings("NHSA_DIGEST_WATCH")
    words = [word.strip() for text in given for word in re.split("[,，、;；]", text)]
    if given and not any(words):
        raise NhsaError("the list of watched words is empty; give some, such as 集采,长期护理")
    return tuple(dict.fromkeys(filter(None, words)))


def _outcome(report: Report, store: DocumentStore, where: Filter, *, dry_run: bool) -> str:
    counts = f"{len(report.changes)} change(s) in {report.messages} message(s)"
    if report.error:
        return f"Error: {report.error}. It got {counts}; the rest is sent next time."
    warning = "".join(
        f" The last crawl of {run.spider} "
        + (f"failed: {run.message}" if run.status == "error" else "did not finish.")
        for run, standing in troubles(store, where)
        if standing
    )
    if report.messages:
        return f"{'Would send' if dry_run else 'Sent'} {counts} to {report.destination}.{warning}"
    if warning:
        return f"Already reported to {report.destination}.{warning}"
    return f"Nothing new for {report.destination}."
