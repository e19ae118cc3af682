"""What `scrapy nhsa search` prints: hits, table rows, related documents and unread files."""

import argparse
from dataclasses import asdict
from functools import partial
from itertools import groupby

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.archive.exports.rows import write_rows
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.model import no_such_document
from scrapy_nhsa.archive.rows import FoundRows, find_rows
from scrapy_nhsa.archive.search import Hit, SearchIndex
from scrapy_nhsa.archive.search.coverage import cause_of
from scrapy_nhsa.commands.terminal.indexing import describe_coverage
from scrapy_nhsa.commands.terminal.lines import (
    heading,
    marked,
    near_lines,
    place_of,
    plain,
    row_line,
    validity_lines,
)
from scrapy_nhsa.commands.terminal.printout import (
    Printout,
    check_output,
    cut_note,
    print_json,
    write_output,
)
from scrapy_nhsa.core.errors import NhsaError

DEFAULT_LIMIT = 20
NEAR_HEADING = "Near matches (other names for your words, or only some of them)"
ROWS_LIMIT = 200
RELATIONS = {
    "explains": "It explains",
    "explained_by": "It is explained by",
    "cites": "It cites",
    "cited_by": "It is cited by",
    "same_text": "It is the same text as",
}


def list_hits(index: SearchIndex, words: str, where: Filter, args: argparse.Namespace) -> Printout:
    limit = DEFAULT_LIMIT if args.limit is None and not args.json else args.limit
    near = not args.json if args.near is None else args.near
    results = index.search(
        words, where, limit=limit or None, newest=args.newest, near=near, in_force=args.in_force
    )
    entries = [_hit_lines(index, hit) for hit in results.hits]
    exact = results.total - results.near
    if len(entries) > exact:
        entries.insert(exact, [Text(NEAR_HEADING, "bold underline")])
    summary = f"{exact} document(s) found"
    summary += f", and {results.near} near match(es)." if results.near else "."
    summary += cut_note(len(results.hits), results.total)
    if not exact and (unread := sum(index.coverage(where).unread.values())):
        summary += f" {unread} file(s) could not be searched in full; see --unread."
    return Printout([asdict(hit) for hit in results.hits], entries, summary)


def _hit_lines(index: SearchIndex, hit: Hit) -> list[Text]:
    lines = heading(hit, hit.title_highlights) + validity_lines(index, hit.id, hit.validity)
    if hit.same_as:
        lines.append(plain(f"The same text as {hit.same_as}", "cyan"))
    return [*lines, *map(marked, hit.snippets)]


def search_rows(index: SearchIndex, words: str, where: Filter, args: argparse.Namespace) -> None:
    check_output(args.output)
    is_for_people = not (args.json or args.output)
    limit = ROWS_LIMIT if args.limit is None and is_for_people else args.limit
    found = find_rows(
        index,
        words,
        where,
        near=bool(args.near),
        exact=args.near is False,
        in_force=args.in_force,
        enough=limit or None,
    ).page(slice(limit or None))
    if args.output:
        write_output(args, partial(write_rows, found), f"{len(found.rows)} row(s)")
    if args.json:
        print_json([asdict(row) | {"site": found.documents[row.id].site} for row in found.rows])
    elif is_for_people:
        _show_rows(index, found)


def _show_rows(index: SearchIndex, found: FoundRows) -> None:
    console = Console(soft_wrap=True)
    for id, rows in groupby(found.rows, key=lambda row: row.id):
        source = found.documents[id]
        lines = heading(source) + validity_lines(index, id, source.validity)
        for place, group in groupby(rows, key=place_of):
            lines.append(plain(place, "cyan"))
            for row in group:
                lines += [Text("  ") + line for line in (row_line(row), *near_lines(row))]
        console.print(Text("\n  ").join(lines), end="\n\n")
    summary = f"{found.total}{'' if found.complete else ' or more'} row(s) found."
    summary += cut_note(len(found.rows), found.total)
    if found.elsewhere:
        summary += f" {found.elsewhere} other document(s) hold the words, but not in one row."
    print(summary)


def list_related(index: SearchIndex, id: str, where: Filter, limit: int | None) -> Printout:
    if index.store.get(id) is None:
        raise NhsaError(no_such_document(id))
    index.store.check(where)
    passing = {known.id for known in index.store.known(where)}
    found = [each for each in index.related(id) if each.id in passing]
    related = found[:limit]
    entries = [
        [
            Text(f"{RELATIONS[each.relation]} (by {', '.join(each.via)}):"),
            *heading(each),
            *validity_lines(index, each.id, each.validity),
        ]
        for each in related
    ]
    summary = f"{len(found)} related document(s).{cut_note(len(related), len(found))}"
    return Printout([*map(asdict, related)], entries, summary)


def describe_index(index: SearchIndex) -> Printout:
    coverage = index.coverage()
    unread = sum(coverage.unread.values())
    data = {"documents": coverage.documents, "unread": unread, "coverage": asdict(coverage)}
    summary = f"The index holds {coverage.documents} document(s)."
    summary += f" The text of {unread} file(s) cannot be had; see --unread." * (unread > 0)
    return Printout(data, [], f"{summary}\n{describe_coverage(coverage)}")


def list_unread(index: SearchIndex, where: Filter, limit: int | None) -> Printout:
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
    summary = f"{len(found)} file(s) whose text cannot be had in full."
    summary += cut_note(len(unread), len(found))
    return Printout(data, entries, f"{summary}\n{describe_coverage(index.coverage(where))}")
