"""`scrapy nhsa drug`: what each catalogue and price list says of a drug, newest first."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from scrapy_nhsa.archive.drugs import Drug, DrugListing, Facts, look_up, read_names, split_names
from scrapy_nhsa.archive.drugs.model import FACTS
from scrapy_nhsa.archive.exports.drugs import write_drugs
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.rows import Row
from scrapy_nhsa.archive.search import SearchIndex, open_index
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.commands.terminal.lines import heading, near_lines, place_of, plain, validity_lines
from scrapy_nhsa.commands.terminal.printout import check_output, print_json, write_output
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options

STATUSES = {
    "listed": ("Listed", "bold green"),
    "other_forms": ("Listed only in other forms", "bold yellow"),
    "not_listed": ("Not listed", "bold red"),
    "unknown": ("Cannot tell", "bold yellow"),
}
KINDS = {"catalogue": "Catalogue", "procurement": "集采 list", "other": "Other list"}
CHANGES = {
    "first": "Already listed in",
    "entered": "Entered with",
    "changed": "Changed with",
    "left": "Left with",
}
LABELS = {"drug_class": "class", "payment": "payment standard"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a generic name, the name on the box, or a brand"
    )
    parser.add_argument("--list", type=Path, metavar="FILE", help="more names: text, CSV or Excel")
    parser.add_argument("--site", action="append", default=[], help="only these sites: nhsa,shanxi")
    parser.add_argument("--output", type=Path, metavar="FILE.xlsx", help="write it to Excel")
    parser.add_argument("--json", action="store_true", help="print an array, an object for a name")


def run(args: argparse.Namespace, options: Options) -> None:
    check_output(args.output)
    if args.output and args.list and args.list.resolve() == args.output.resolve():
        raise NhsaError(f"the answer would replace your list {args.list}; give it another name")
    names = split_names("\n".join(args.names)) + (read_names(args.list) if args.list else [])
    with open_index(options) as index:
        update_index(index, ocr=False)
        drugs = look_up(index, names, Filter.parse(sites=args.site).sites)
        if args.output:
            write_output(args, partial(write_drugs, drugs), f"{len(drugs)} drug(s)")
        if args.json:
            print_json([*map(asdict, drugs)])
        elif not args.output:
            lines = (line for drug in drugs for line in _report(index, drug))
            Console(soft_wrap=True).print(Text("\n").join(lines))


def _report(index: SearchIndex, drug: Drug) -> Iterator[Text]:
    yield plain(drug.name, "bold underline")
    if drug.generic_names:
        yield plain(f"Looked up as {'、'.join(drug.generic_names)}", "")
    for row in drug.brand_rows:
        yield plain(f"So says {row.id} {_where(row)}", "dim")
    if not drug.is_known:
        yield Text("No table has this name. If it is a brand, try the generic name.", "yellow")
    if not any(each.in_force for each in drug.listings):
        yield Text("The archive has no drug catalogue that is in force.", "yellow")
    for listing in drug.listings:
        yield Text()
        yield Text("\n  ").join(_listing(index, listing, is_known=drug.is_known))
    titles = {each.source.id: each.source.title for each in drug.listings}
    yield from [Text("\nHistory", "bold")] * bool(drug.history)
    for event in drug.history:
        yield plain(f"  {CHANGES[event.change]} {event.id} {titles[event.id]}", "")
        for each in event.facts:
            label = LABELS.get(each.column, each.column)
            yield plain(f"    {label}: {each.old or '(none)'} → {each.new or '(none)'}", "yellow")
    if drug.similar:
        yield Text("\n") + plain(f"Similar names: {'、'.join(drug.similar)}", "dim")
    yield Text()


def _listing(index: SearchIndex, listing: DrugListing, *, is_known: bool) -> Iterator[Text]:
    kind, source = KINDS[listing.kind], listing.source
    if listing.kind == "catalogue":
        kind += " in force" if listing.in_force else ", not in force"
    status, style = STATUSES[listing.status]
    status += " under this name" * (listing.status == "not_listed" and not is_known)
    yield Text(f"{kind}: ", "bold") + Text(status, style)
    if listing.scope:
        yield plain(f"Not the national catalogue: {listing.scope}", "yellow")
    yield from heading(source)
    yield from validity_lines(index, source.id, source.validity)[:1]
    for facts in listing.rows:
        yield from _facts("•", facts)
    for facts in listing.other_forms:
        yield from _facts("Another form:", facts)
    if listing.absent_parts:
        yield Text(f"This copy has no table of {'、'.join(listing.absent_parts)}.", "yellow")
    for caveat in listing.caveats:
        yield plain(f"In doubt: {caveat.attachment} ({caveat.reason})", "yellow")


def _facts(sign: str, facts: Facts) -> Iterator[Text]:
    given = [(LABELS.get(field, field), getattr(facts, field)) for field in FACTS]
    cells = [plain(f"{label}: ", "dim") + plain(text, "not dim") for label, text in given if text]
    yield Text(" | ").join([plain(f"{sign} {facts.name}", ""), *cells])
    if facts.has_ended:
        yield Text("  This period has ended. Look for a renewal or a newer list.", "yellow")
    yield plain(f"  {_where(facts.row)}", "cyan")
    yield from near_lines(facts.row)


def _where(row: Row) -> str:
    return place_of(row) + f", {row.unit} {row.place}" * bool(row.place)
