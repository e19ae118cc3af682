"""`scrapy nhsa export`: the archive, in the format of the file's suffix."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from scrapy_nhsa.archive.exports import export
from scrapy_nhsa.archive.exports.ocr import with_ocr
from scrapy_nhsa.archive.exports.search_columns import match_column, validity_columns
from scrapy_nhsa.archive.filters import Filter, add_filter_arguments
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.search import SearchIndex, open_index
from scrapy_nhsa.archive.store import DocumentStore, open_store
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.files import open_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", help="NAME.xlsx, .csv, .jsonl, .json or .atom; or FOLDER/ for Markdown files"
    )
    parser.add_argument(
        "--search", metavar="WORDS", nargs="+", help="only what `scrapy nhsa search WORDS` finds"
    )
    parser.add_argument("--near", action="store_true", help="with --search, near matches too")
    parser.add_argument("--in-force", action="store_true", help="leave out repealed and expired")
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
    is_excel = target.suffix.lower() == ".xlsx" and not folder
    damaged: list[str] = []
    with ExitStack() as stack:
        store = stack.enter_context(open_store(options, create=False))
        store.check(where)
        records, extra = _readable(store.latest(where), damaged), []
        is_needed = args.in_force or args.search is not None
        if (is_excel or is_needed) and (index := _index(stack, options, is_needed=is_needed)):
            extra = validity_columns(index)
            if args.in_force:
                lapsed = index.validities().lapsed
                records = (record for record in records if record.id not in lapsed)
            if args.search is not None:
                words = " ".join(args.search)
                found = {*index.ids(words, where, near=args.near, in_force=args.in_force)}
                records = (record for record in records if record.id in found)
                extra += [match_column({*index.ids(words, where)})] if args.near else []
        source = _source(store, where, args.search)
        chosen = with_ocr(islice(records, args.limit), stack.enter_context(open_files(options)))
        count = export(chosen, target, folder=folder, source=source, extra=extra)
    print(f"Wrote {count:,} document{'s' * (count != 1)} to {target}")
    if damaged:
        raise NhsaError(
            f"the export lacks {', '.join(damaged)}, which is damaged in the archive; "
            "`scrapy crawl nhsa` fetches it again"
        )


def _index(stack: ExitStack, options: Options, *, is_needed: bool) -> SearchIndex | None:
    """The index, up to date. An export that only takes columns from it goes on if it fails."""
    try:
        index = stack.enter_context(open_index(options))
        update_index(index, ocr=False)
    except NhsaError as error:
        if is_needed:
            raise
        print(f"The export does not say which documents are in force: {error}", file=sys.stderr)
        return None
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
    return repr((archive, sorted(map(str, where.columns)), " ".join(words or ()).split()))
