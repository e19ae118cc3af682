"""`scrapy nhsa cite`: print the citations of documents."""

import argparse

from scrapy_nhsa.archive.citation import cite
from scrapy_nhsa.archive.exports.values import printable
from scrapy_nhsa.archive.model import no_such_document
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.commands.terminal.indexing import update_index
from scrapy_nhsa.commands.terminal.printout import print_json
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a document, such as 104_21472")
    parser.add_argument("--at", metavar="WORDS", help="name the article, row or page with these")
    parser.add_argument("--json", action="store_true", help="print an array of {id, citation}")


def run(args: argparse.Namespace, options: Options) -> None:
    rows = []
    with open_store(options, create=False) as store:
        for id in args.ids:
            if not (record := store.get(id)):
                raise NhsaError(no_such_document(id))
            if record.damaged:
                raise NhsaError(f"the record of {id} is damaged. See: scrapy nhsa verify")
            place = _place(options, id, args.at) if args.at is not None else ()
            rows.append({"id": id, "citation": cite(record.document, *place)})
    if args.json:
        print_json(rows)
    else:
        print(*(printable(row["citation"]) for row in rows), sep="\n")


def _place(options: Options, id: str, words: str) -> tuple[str, str]:
    """The place and the file of the passage that a search for the words shows first."""
    with open_index(options) as index:
        update_index(index, ocr=False)
        if not (snippets := index.passages(id, words)):
            raise NhsaError(f"the text of {id} does not have {words!r}")
    return snippets[0].place, snippets[0].attachment
