"""`scrapy nhsa mark`: correct a document's status by hand, or list such corrections."""

import argparse
import getpass
from contextlib import suppress
from typing import get_args

from scrapy_nhsa.archive.filters import parse_date
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.validity.marks import Marked, marks_in, set_mark
from scrapy_nhsa.commands.terminal.lines import plain
from scrapy_nhsa.commands.terminal.printout import Printout
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options

_OTHER_NAMES = {
    "in-force": "in_force",
    "unrepealed": "in_force",
    "有效": "in_force",
    "现行有效": "in_force",
    "废止": "repealed",
    "已废止": "repealed",
    "失效": "expired",
    "已过有效期": "expired",
    "已被替代": "superseded",
    "尚未施行": "pending",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="a document; leave it out to list all")
    parser.add_argument(
        "status",
        nargs="?",
        metavar="STATUS",
        type=lambda text: _OTHER_NAMES.get(text.lower(), text.lower()),
        choices=get_args(Marked),
        help="in_force, repealed, expired, superseded or pending; auto takes the mark back",
    )
    parser.add_argument("--reason", default="", metavar="TEXT", help="shown beside the status")
    parser.add_argument("--since", metavar="DATE", help="the day from which the status holds")
    parser.add_argument("--by", metavar="ID", help="the document that repeals or replaces it")
    parser.add_argument("--json", action="store_true", help="print the marks as a JSON array")


def run(args: argparse.Namespace, options: Options) -> None:
    if args.id and not args.status:
        raise NhsaError(f"give a status: scrapy nhsa mark {args.id} repealed --reason TEXT")
    if args.status not in (None, "auto") and not args.reason.strip():
        raise NhsaError("say why, with --reason TEXT; it is shown beside the status")
    since = parse_date(args.since) if args.since else None
    with open_store(options, create=False) as store:
        if args.id:
            set_mark(
                store, args.id, args.status, args.reason, since=since, by=args.by, user=_user()
            )
        marks = {
            id: mark
            for id, mark in sorted(marks_in(store.notes()).items())
            if mark.status != "auto" and args.id in (None, id)
        }
        entries = [
            [
                plain(record.document.title if (record := store.get(id)) else id, "bold"),
                plain(f"{id}  marked by {mark.user or 'hand'} on {mark.at[:10]}", "dim"),
                plain(
                    f"{mark.status}{f' from {mark.since}' * bool(mark.since)}: {mark.reason}", ""
                ),
            ]
            for id, mark in marks.items()
        ]
    summary = f"{len(marks)} document(s) are marked by hand."
    if args.id:
        summary = "Marked." if marks else f"The archive's sentences decide the status of {args.id}."
    data = [{"id": id, **mark._asdict()} for id, mark in marks.items()]
    Printout(data, entries, summary).print(as_json=args.json)


def _user() -> str:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
