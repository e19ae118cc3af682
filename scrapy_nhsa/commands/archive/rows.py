"""`scrapy nhsa search --rows`: the table rows that hold all the words."""

import argparse
import json
import sys
from dataclasses import asdict
from functools import partial
from itertools import groupby

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.archive.exports.rows import check_name, save, write_rows
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.rows import FoundRows, find_rows
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.commands.terminal.lines import (
    heading,
    near_lines,
    place_of,
    plain,
    row_line,
    validity_lines,
)

DEFAULT_LIMIT = 200


def search_rows(index: SearchIndex, words: str, where: Filter, args: argparse.Namespace) -> None:
    if args.output:
        check_name(args.output)
    is_for_people = not (args.json or args.output)
    limit = DEFAULT_LIMIT if args.limit is None and is_for_people else args.limit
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
        save(args.output, partial(write_rows, found))
        message = f"Wrote {len(found.rows)} row(s) to {args.output}."
        print(message, file=sys.stderr if args.json else sys.stdout)
    if args.json:
        rows = [asdict(row) | {"site": found.documents[row.id].site} for row in found.rows]
        print(json.dumps(rows, ensure_ascii=False, indent=2))
    elif is_for_people:
        _show(index, found)


def _show(index: SearchIndex, found: FoundRows) -> None:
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
    if len(found.rows) < found.total:
        summary += f" These are the first {len(found.rows)}; --limit 0 shows all."
    if found.elsewhere:
        summary += f" {found.elsewhere} other document(s) hold the words, but not in one row."
    print(summary)
