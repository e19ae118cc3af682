"""`scrapy nhsa compare`: what differs between two documents, their annexes' rows included."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.archive.exports.rows import write_comparison
from scrapy_nhsa.archive.rows import Comparison, compare
from scrapy_nhsa.archive.rows.model import RowChange, SentenceChange
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.commands.terminal.lines import heading, place_of, plain, row_line
from scrapy_nhsa.commands.terminal.printout import check_output, print_json, write_output
from scrapy_nhsa.core.options import Options

SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier document's id, or ID@VERSION")
    parser.add_argument("new", metavar="NEW", help="the later one's")
    parser.add_argument("--output", type=Path, metavar="FILE.xlsx", help="write it to Excel")
    parser.add_argument("--json", action="store_true", help="print it as a JSON object")


def run(args: argparse.Namespace, options: Options) -> None:
    check_output(args.output)
    with open_index(options) as index:
        update_index(index, ocr=False)
        comparison = compare(index, args.old, args.new)
    if args.output:
        write_output(args, partial(write_comparison, comparison))
    if args.json:
        print_json(asdict(comparison))
    else:
        lines = [*_summary(comparison)] if args.output else [*_report(comparison)]
        Console(soft_wrap=True).print(Text("\n").join(lines))


def _report(comparison: Comparison) -> Iterator[Text]:
    for label, source in (("Old: ", comparison.old), ("New: ", comparison.new)):
        yield Text(label) + Text("\n     ").join(heading(source))
    if comparison.sentences:
        yield Text("\nSentences", "bold")
        for sentence in comparison.sentences:
            yield from _sentence(sentence)
    if comparison.rows:
        yield Text("\nRows", "bold")
        for row in comparison.rows:
            yield from _row(row)
    yield Text()
    yield from _summary(comparison)


def _sentence(change: SentenceChange) -> Iterator[Text]:
    sign, style = SIGNS[change.change]
    place = plain(change.attachment and f"[{change.attachment}] ", "cyan")
    yield plain(f"{sign} ", style) + place + plain(change.old or change.new, style)
    if change.old and change.new:
        yield plain(f"  → {change.new}", style)


def _row(change: RowChange) -> Iterator[Text]:
    sign, style = SIGNS[change.change]
    yield plain(f"{sign} {change.name}  ", style) + plain(place_of(change.row), "cyan")
    yield Text("    ") + row_line(change.row)
    if change.moved and change.old:
        yield plain(f"    Moved from {change.old.sheet}", style)
    for cell in change.cells:
        label = cell.column and f"{cell.column}: "
        yield plain(f"    {label}{cell.old or '(empty)'} → {cell.new or '(empty)'}", style)


def _summary(comparison: Comparison) -> Iterator[Text]:
    for kind, counts in comparison.counts.items():
        yield Text(f"{kind.title()}: {', '.join(f'{n} {edit}' for edit, n in counts.items())}.")
    for caveat in comparison.caveats:
        where = f"{caveat.id} {caveat.attachment}".strip()
        yield plain(f"Not compared in full: {where} ({caveat.reason})", "yellow")
