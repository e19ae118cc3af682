"""`scrapy nhsa search WORDS`: the documents that hold the words."""

import argparse
from dataclasses import asdict

from rich.text import Text

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search import Hit, SearchIndex
from scrapy_nhsa.commands.terminal.lines import heading, marked, plain, validity_lines
from scrapy_nhsa.commands.terminal.listing import Listing, cut_note

DEFAULT_LIMIT = 20
NEAR_HEADING = "Near matches (other names for your words, or only some of them)"


def list_hits(index: SearchIndex, words: str, where: Filter, args: argparse.Namespace) -> Listing:
    limit = DEFAULT_LIMIT if args.limit is None and not args.json else args.limit
    near = not args.json if args.near is None else args.near
    results = index.search(
        words, where, limit=limit or None, newest=args.newest, near=near, in_force=args.in_force
    )
    entries = [_lines(index, hit) for hit in results.hits]
    exact = results.total - results.near
    if len(entries) > exact:
        entries.insert(exact, [Text(NEAR_HEADING, "bold underline")])
    summary = f"{exact} document(s) found"
    summary += f", and {results.near} near match(es)." if results.near else "."
    summary += cut_note(len(results.hits), results.total)
    if not exact and (unread := sum(index.coverage(where).unread.values())):
        summary += f" {unread} file(s) could not be searched in full; see --unread."
    return Listing([asdict(hit) for hit in results.hits], entries, summary)


def _lines(index: SearchIndex, hit: Hit) -> list[Text]:
    lines = heading(hit, hit.title_highlights) + validity_lines(index, hit.id, hit.validity)
    if hit.same_as:
        lines.append(plain(f"The same text as {hit.same_as}", "cyan"))
    return [*lines, *map(marked, hit.snippets)]
