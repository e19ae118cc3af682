"""`scrapy nhsa search`: find documents by their words, or by what they are related to."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.archive.filters import Filter, add_filter_arguments
from scrapy_nhsa.archive.search import Hit, SearchIndex, open_index
from scrapy_nhsa.archive.search.coverage import cause_of
from scrapy_nhsa.archive.search.index import FILE_NAME
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.commands.archive.rows import search_rows
from scrapy_nhsa.commands.terminal.indexing import describe_coverage, update_index
from scrapy_nhsa.commands.terminal.lines import heading, marked, plain, validity_lines
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.readonly import is_read_only

DEFAULT_LIMIT = 20
RELATIONS = {
    "explains": "It explains",
    "explained_by": "It is explained by",
    "cites": "It cites",
    "cited_by": "It is cited by",
}
NEAR_HEADING = "Near matches (other names for your words, or only some of them)"


class SearchOutput(NamedTuple):
    data: object
    """For --json."""
    entries: list[list[Text]]
    summary: str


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
    parser.add_argument("--in-force", action="store_true", help="leave out repealed and expired")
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
        Query.parse(words)  # Before a first indexing, which takes a while.
    if (args.update or args.rebuild) and is_read_only(path := options.data_dir / FILE_NAME):
        raise NhsaError(f"cannot update {path}: it or its folder is read-only")
    with open_index(options, rebuild=args.rebuild) as index:
        update_index(index, ocr=args.update)
        if args.rows:
            return search_rows(index, words, where, args)
        if args.words:
            listing = _search(index, words, where, args)
        elif args.related is not None:
            listing = _related(index, args.related, where, args.limit or None)
        elif args.unread:
            listing = _unread(index, where, args.limit or None)
        else:
            listing = _state(index)
    if args.json:
        print(json.dumps(listing.data, ensure_ascii=False, indent=2))
    else:
        console = Console(soft_wrap=True)
        for lines in listing.entries:
            console.print(Text("\n  ").join(lines), end="\n\n")
        print(listing.summary)


def _state(index: SearchIndex) -> SearchOutput:
    coverage = index.coverage()
    unread = sum(coverage.unread.values())
    data = {"documents": coverage.documents, "unread": unread, "coverage": asdict(coverage)}
    summary = f"The index holds {coverage.documents} document(s)."
    summary += f" The text of {unread} file(s) cannot be had; see --unread." * (unread > 0)
    return SearchOutput(data, [], f"{summary}\n{describe_coverage(coverage)}")


def _summary(what: str, total: int, shown: int) -> str:
    more = f" These are the first {shown}; --limit 0 shows all."
    return f"{total} {what}.{more * (shown < total)}"


def _search(
    index: SearchIndex, words: str, where: Filter, args: argparse.Namespace
) -> SearchOutput:
    limit = DEFAULT_LIMIT if args.limit is None and not args.json else args.limit
    near = not args.json if args.near is None else args.near
    results = index.search(
        words, where, limit=limit or None, newest=args.newest, near=near, in_force=args.in_force
    )
    entries = [_hit(index, hit) for hit in results.hits]
    exact = results.total - results.near
    if len(entries) > exact:
        entries.insert(exact, [Text(NEAR_HEADING, "bold underline")])
    summary = f"{exact} document(s) found"
    summary += f", and {results.near} near match(es)." if results.near else "."
    if len(results.hits) < results.total:
        summary += f" These are the first {len(results.hits)}; --limit 0 shows all."
    return SearchOutput([asdict(hit) for hit in results.hits], entries, summary)


def _hit(index: SearchIndex, hit: Hit) -> list[Text]:
    lines = heading(hit, hit.title_highlights) + validity_lines(index, hit.id, hit.validity)
    return [*lines, *map(marked, hit.snippets)]


def _related(index: SearchIndex, id: str, where: Filter, limit: int | None) -> SearchOutput:
    if index.store.get(id) is None:
        raise NhsaError(f"the archive has no document {id!r}; an id looks like 104_21472")
    index.store.check(where)
    passing = {known.id for known in index.store.known(where)}
    found = [each for each in index.related(id) if each.id in passing]
    related = found[:limit]
    entries = [
        [Text(f"{RELATIONS[each.relation]} (by {', '.join(each.via)}):"), *heading(each)]
        for each in related
    ]
    summary = _summary("related document(s)", len(found), len(related))
    return SearchOutput([*map(asdict, related)], entries, summary)


def _unread(index: SearchIndex, where: Filter, limit: int | None) -> SearchOutput:
    found = index.unread(where)
    unread = found[:limit]
    data = [
        {**asdict(entry), "attachment": file.name, "status": file.status, "reason": file.reason}
        | {"cause": cause_of(file)}
        for entry, file in unread
    ]
    entries = [
        [*heading(entry), plain(f"{file.name}: {file.status} ({file.reason})", "yellow")]
        for entry, file in unread
    ]
    summary = _summary("file(s) whose text cannot be had in full", len(found), len(unread))
    return SearchOutput(data, entries, f"{summary}\n{describe_coverage(index.coverage(where))}")
