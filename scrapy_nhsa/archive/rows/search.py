"""Finds the table rows that hold all the words of a search."""

from collections.abc import Iterator

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.rows.headers import sections_of
from scrapy_nhsa.archive.rows.model import FoundRows, Row, Source
from scrapy_nhsa.archive.search import QueryError, SearchIndex
from scrapy_nhsa.archive.search.query import Query

MAX_ROWS = 200_000


def find_rows(
    index: SearchIndex,
    words: str,
    where: Filter = EVERYTHING,
    *,
    near: bool = False,
    in_force: bool = False,
) -> FoundRows:
    """Find every row that holds all the words, in the newest documents first. Raises QueryError.

    With `near`, a word may stand under another of its names.
    """
    ids = index.ids(words, where, near=near, in_force=in_force)
    query, validities = index.query(words), index.validities()
    exact = {*index.ids(words, where, in_force=in_force)} if near else {*ids}
    if near:
        query = query.with_synonyms(index.synonyms)
    rows: list[Row] = []
    documents = {}
    for record in filter(None, map(index.store.get, ids)):
        if found := [*_matching_rows(index, record.document, query)]:
            rows += found
            documents[record.id] = Source.of(record, validities.of(record.id))
        if len(rows) > MAX_ROWS:
            raise QueryError(f"over {MAX_ROWS:,} rows match; add a word, a column or a date")
    return FoundRows(len(rows), rows, documents, len(exact - {*documents}), index.behind())


def _matching_rows(index: SearchIndex, document: Document, query: Query) -> Iterator[Row]:
    def matches(cells: list[str]) -> bool:
        return query.is_in("\n".join(map(fold, filter(None, cells))))

    files = [file for texts in index.texts(document).values() for file in texts]
    for name, tables in [("", tables_of(document)), *((each.name, each.tables) for each in files)]:
        for section in sections_of(tables):
            # What was taken for a header may be a table's first row, so it is searched too.
            for cells in filter(matches, section.top):
                yield Row(document.id, name, section.sheet, [""] * len(cells), cells)
            for cells in filter(matches, section.rows):
                yield Row(document.id, name, section.sheet, section.header, cells)
