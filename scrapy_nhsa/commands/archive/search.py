"""`scrapy nhsa search`: find documents by their words, or by what they are related to."""

import argparse
from pathlib import Path

from scrapy_nhsa.archive.filters import (
    Filter,
    add_filter_arguments,
    add_validity_arguments,
    parse_date,
)
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.search.index import FILE_NAME
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.commands.terminal.search_results import (
    DEFAULT_LIMIT,
    describe_index,
    list_hits,
    list_related,
    list_unread,
    search_rows,
)
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.readonly import is_read_only


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORDS", help="all must be in the document")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"0 for all (default: {DEFAULT_LIMIT}; all in JSON)"
    )
    parser.add_argument("--newest", action="store_true", help="newest first, not best first")
    parser.add_argument(
        "--near",
        action=argparse.BooleanOptionalAction,
        help="add other names of the words, and partial matches (default: yes; no in JSON)",
    )
    add_validity_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the results as a JSON array")
    parser.add_argument("--rows", action="store_true", help="table rows that hold all the words")
    parser.add_argument("--output", type=Path, metavar="FILE.xlsx", help="write --rows to Excel")
    other = parser.add_argument_group("in place of words").add_mutually_exclusive_group()
    other.add_argument("--related", metavar="ID", help="the documents related to this one")
    other.add_argument("--unread", action="store_true", help="what search cannot see, and why")
    other.add_argument("--update", action="store_true", help="bring the index up to date, with OCR")
    parser.add_argument("--rebuild", action="store_true", help="first make the index anew")
    add_filter_arguments(parser)


def run(args: argparse.Namespace, options: Options) -> None:
    where, words = Filter.from_arguments(args), " ".join(args.words)
    _check(args)
    if (args.update or args.rebuild) and is_read_only(path := options.data_dir / FILE_NAME):
        raise NhsaError(f"cannot update {path}: it or its folder is read-only")
    day = parse_date(args.on) if args.on is not None else None
    with open_index(options, rebuild=args.rebuild) as opened:
        index = opened.on(day)
        update_index(index, ocr=args.update)
        if args.rows:
            return search_rows(index, words, where, args)
        if args.words:
            listing = list_hits(index, words, where, args)
        elif args.related is not None:
            listing = list_related(index, args.related, where, args.limit or None)
        elif args.unread:
            listing = list_unread(index, where, args.limit or None)
        else:
            listing = describe_index(index)
    listing.print(as_json=args.json)


def _check(args: argparse.Namespace) -> None:
    """Refuse options that do not go together, before a first indexing, which takes a while."""
    other = args.related is not None or args.unread or args.update
    if args.words and other:
        raise NhsaError("--related, --unread and --update take no search words")
    if (args.near or args.in_force) and not args.words:
        raise NhsaError("--near and --in-force need search words")
    if args.rows and not args.words:
        raise NhsaError("--rows needs search words")
    if args.output and not args.rows:
        raise NhsaError("--output needs --rows; `scrapy nhsa export` writes whole documents")
    if (args.limit or 0) < 0:
        raise NhsaError(f"--limit cannot be negative, as {args.limit} is; 0 shows all")
    if args.words or not (other or args.rebuild):
        Query.parse(" ".join(args.words))
