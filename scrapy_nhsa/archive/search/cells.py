"""The text of each document's tables, so that a search for rows opens only the likely documents."""

import re
from collections.abc import Iterable, Sequence

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.fold import QUOTES, fold_characters
from scrapy_nhsa.archive.search.model import NEWEST, Entry
from scrapy_nhsa.documents.model import Table
from scrapy_nhsa.storage.sqlite import Sqlite

_OPTIONAL = re.compile(f"[ ,{QUOTES}-]")


def bare(text: str) -> str:
    """A folded text without what people leave out as they type: `12,800` is `12800`."""
    return _OPTIONAL.sub("", fold_characters(text))


def cell_text(tables: Iterable[Table]) -> str:
    """The tables' names and cells, each once and `bare`. Empty if there is no table."""
    texts = {
        text for table in tables for row in ([table.name], *table.rows) for text in row if text
    }
    return bare("|".join(texts))


def holding(db: Sqlite, needles: Sequence[Sequence[str]], where: Filter) -> list[Entry]:
    """The documents whose tables hold one text of each group of `needles`, newest first."""
    condition, values = where.sql()
    groups = "".join(f" AND ({' OR '.join(['instr(text, ?)'] * len(each))})" for each in needles)
    rows = db.query(
        f"SELECT documents.* FROM cells CROSS JOIN documents USING (id) WHERE {condition}{groups}"
        f" ORDER BY {NEWEST}",
        [*values, *(bare(needle) for each in needles for needle in each)],
    )
    return [*map(Entry.from_row, rows)]
