"""The tables of a document's body, in the model that attachments' tables have."""

from itertools import groupby

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.documents.model import Table


def tables_of(document: Document) -> list[Table]:
    """List the body's tables, each merged cell standing in every place that it covers.

    Where the document has no `tables`, they are the lines of its text that hold tabs.
    """
    if document.tables:
        return [Table(table["name"], table["rows"]) for table in document.tables]
    tables, name = [], ""
    lines = (line for line in document.content.split("\n") if line.strip())
    for is_table, group in groupby(lines, key=_is_row):
        if is_table:
            rows = [line.split("\t") for line in group]
            width = max(map(len, rows))
            tables.append(Table(name, [row + [""] * (width - len(row)) for row in rows]))
        else:
            name = [*group][-1].strip()
    return tables


def _is_row(line: str) -> bool:
    """A paragraph may be indented with a tab."""
    return "\t" in (line.strip() if "。" in line else line)
