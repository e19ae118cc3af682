"""`scrapy nhsa export`: the archive, in the format of the file's suffix."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from scrapy_nhsa.archive.exports import export
from scrapy_nhsa.archive.exports.findings import with_findings
from scrapy_nhsa.archive.exports.ocr import with_ocr
from scrapy_nhsa.archive.filters import (
    Filter,
    add_filter_arguments,
    add_validity_arguments,
    parse_date,
)
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.search import SearchIndex, open_index
from scrapy_nhsa.archive.store import DocumentStore, open_store
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.errors import DamageError
from scrapy_nhsa.storage.files import open_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", help="NAME.xlsx, .csv, .jsonl, .json or .atom; or FOLDER/ for Markdown files"
    )
    parser.add_argument(
        "--search", metavar="WORDS", nargs="+", help="only what `scrapy nhsa search WORDS` finds"
    )
    parser.add_argument("--near", action="store_true", help="with --search, near matches too")
    add_validity_arguments(parser)
    parser.add_argument("--limit", metavar="N", type=int, help="only the newest N")
    add_filter_arguments(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    where = Filter.from_arguments(args)
    if args.limit is not None and not 1 <= args.limit < 2**31:
        raise SettingError(f"--limit must be from 1 to {2**31 - 1:,}, not {args.limit}")
    if args.file.strip() in ("", "-"):
        raise SettingError("name the file to write, such as documents.xlsx")
    if args.near and args.search is None:
        raise SettingError("--near needs --search WORDS")
    target, folder = Path(args.file).expanduser(), args.file.endswith("/")
    day = parse_date(args.on) if args.on is not None else None
    damaged: list[str] = []
    problems, exact = [], None
    with ExitStack() as stack:
        store = stack.enter_context(open_store(options, create=False))
        store.check(where)
        records = _readable(store.latest(where), damaged)
        try:
            index = _index(stack, options).on(day)
        except NhsaError as error:  # The documents themselves can still be got out.
            if args.in_force or args.search is not None:
                raise
            index = None
            problems.append(f"the export lacks validity and the attachments' text: {error}")
        if index and args.in_force:
            left_out = index.validities().out_of_force
            records = (record for record in records if record.id not in left_out)
        if index and args.search is not None:
            words = " ".join(args.search)
            found = {*index.ids(words, where, near=args.near, in_force=args.in_force)}
            records = (record for record in records if record.id in found)
            exact = {*index.ids(words, where)} if args.near else None
        source = _source(store, where, args.search)
        files = stack.enter_context(open_files(options))
        records = with_ocr(islice(records, args.limit), files)
        records = with_findings(records, index) if index else records
        count = export(records, target, folder=folder, source=source, exact=exact, files=files)
    print(f"Wrote {count:,} document{'s' * (count != 1)} to {target}")
    if damaged:
        problems.append(
            f"the export lacks {', '.join(damaged)}, which is damaged in the archive; "
            "`scrapy crawl nhsa` fetches it again"
        )
    if problems:
        raise NhsaError("; and ".join(problems))


def _index(stack: ExitStack, options: Options) -> SearchIndex:
    """The index, up to date. It holds nothing of its own, so a damaged one is made anew."""
    try:
        update_index(index := stack.enter_context(open_index(options)), ocr=False)
    except DamageError:
        update_index(index := stack.enter_context(open_index(options, rebuild=True)), ocr=False)
    return index


def _readable(records: Iterable[Record], damaged: list[str]) -> Iterator[Record]:
    """Leave out damaged records, and add to `damaged` the ids that a crawl can mend."""
    for record in records:
        if not record.damaged:
            yield record
        elif not record.withdrawn:
            damaged.append(record.id)


def _source(store: DocumentStore, where: Filter, words: list[str] | None) -> str:
    """Name the archive and the choice from it, alike on every day and after a restore.

    An archive is known by its first record. Dates are left out, since `--since yesterday` moves.
    """
    first = next(store.records(), None)
    archive = first and (first.id, first.at.timestamp())
    chosen = sorted([*map(str, where.columns), *(f"site {each}" for each in where.sites)])
    return repr((archive, chosen, " ".join(words or ()).split()))
