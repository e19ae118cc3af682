"""Finds the table rows that hold all the words of a search."""

from collections.abc import Iterator

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.rows.headers import Section, sections_of
from scrapy_nhsa.archive.rows.model import FoundRows, Row, Source
from scrapy_nhsa.archive.rows.words import Word
from scrapy_nhsa.archive.search import QueryError, SearchIndex
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.documents.model import FileText

MAX_ROWS = 200_000
MORE_DOCUMENTS = 100
MORE_ROWS = 10_000
"""How much more a search reads, once it has the rows that were asked for, to count the rest."""


def find_rows(
    index: SearchIndex,
    words: str,
    where: Filter = EVERYTHING,
    *,
    near: bool = False,
    exact: bool = False,
    in_force: bool = False,
    document: str = "",
    enough: int | None = None,
) -> FoundRows:
    """Find the rows that hold all the words, in the newest documents first. Raises QueryError.

    With `near`, a word may also stand under a name from the list of synonyms; with `exact`, only
    as typed. `document` is the id of the only one to search. With `enough`, the search may stop
    after more rows than that.
    """
    Query.parse(words)  # A mistake is reported before the wait for the index.
    validities = index.validities()
    terms = [Word(term, index.synonyms if near else None) for term in index.query(words).terms]
    entries = index.with_cells([term.needles for term in terms], where)
    lapsed = validities.out_of_force if in_force else ()
    ids = [each.id for each in entries if each.id not in lapsed and document in ("", each.id)]
    rows: list[Row] = []
    documents: dict[str, Source] = {}
    effort = 0.0
    for record in filter(None, map(index.store.get, ids)):
        if effort >= 1:
            return FoundRows(len(rows), False, rows, documents, 0, index.behind())
        read = 0
        files = index.file_texts(record.document)
        for attachment, section in sections_in(record.document, files):
            found = _matching_rows(record.id, attachment, section, terms)
            rows += (row for row in found if not (exact and row.near))
            read += len(section.rows)
        if rows and rows[-1].id == record.id:
            documents[record.id] = Source.of(record, validities.of(record.id))
        if enough is not None and len(rows) > enough:
            effort += max(1 / MORE_DOCUMENTS, read / MORE_ROWS)
        if len(rows) > MAX_ROWS:
            raise QueryError(f"over {MAX_ROWS:,} rows match; add a word, a column or a date")
    holders = () if document else index.ids(words, where, in_force=in_force)
    elsewhere = len({*holders} - {*documents})
    return FoundRows(len(rows), True, rows, documents, elsewhere, index.behind())


def sections_in(document: Document, files: list[FileText]) -> Iterator[tuple[str, Section]]:
    """The tables of the page and of each file, with the file's name."""
    for name, tables in [("", tables_of(document)), *((each.name, each.tables) for each in files)]:
        yield from ((name, section) for section in sections_of(tables))


def _matching_rows(id: str, attachment: str, section: Section, terms: list[Word]) -> Iterator[Row]:
    """A word may stand in a heading, if another is in the row itself."""
    # What was taken for a header may be a table's first row, so it is searched too.
    for cells in section.top:
        if all(term.in_cells(cells) is not None for term in terms):
            yield Row(id, attachment, section.sheet, [""] * len(cells), cells)
    subheading = ""
    for at, cells in enumerate(section.rows):
        found = [term.in_cells(cells, section) for term in terms]
        if found.count(None) < len(found):
            labels = [label for label, cell in zip(section.header, cells, strict=True) if cell]
            labels += [subheading, section.sheet]
            near = [
                term.in_headings(labels) if each is None else each
                for term, each in zip(terms, found, strict=True)
            ]
            if None not in near:
                yield Row.of(id, attachment, section, at, *(n for each in near for n in each or ()))
        if (texts := _label(cells, section)) is not None:
            subheading = texts


def _label(cells: list[str], section: Section) -> str | None:
    """The text of a row that only heads those below it, such as 一、职工医保."""
    columns = section.columns
    texts = [cells[at] for at in columns.data if cells[at] and at not in columns.codes]
    is_named = columns.name is not None and columns.name > 0 and cells[columns.name]
    return texts[0] if len(texts) == 1 and len(columns.data) > 1 and not is_named else None
