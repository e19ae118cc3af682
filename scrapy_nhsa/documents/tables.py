"""A table's two readings: lines of text with tabs between cells, and a `Table`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scrapy_nhsa.documents.model import Table
from scrapy_nhsa.documents.spans import unmerge


@dataclass(slots=True, eq=False)
class Cell:
    """One cell. A merged cell is the same object in every place that it covers."""

    text: str = ""


Grid = list[list[Cell]]


def from_spans(rows: Sequence[Iterable[tuple[str, int, int]]]) -> Grid:
    """Lay out rows of `(text, rowspan, colspan)`."""
    cells = [[(Cell(text), down, across) for text, down, across in row] for row in rows]
    return [[cell or Cell() for cell in row] for row in unmerge(cells, repeat=True)]


def read_grid(
    grid: Grid, name: str = "", *, sheet_rows: Sequence[int] = (), pages: Sequence[int] = ()
) -> Iterator[str | Table]:
    """Yield a line for each row, with a merged cell's text in its first place, then the table.

    `sheet_rows` or `pages` says where each row of the grid stands.
    """
    texts: dict[Cell, str] = {}
    rows, places = [], list[int]()
    for at, row in enumerate(grid):
        line = []
        for cell in row:
            if cell.text and cell not in texts:
                texts[cell] = " ".join(cell.text.split())
                line.append(texts[cell])
            else:
                line.append("")
        if any(line):
            yield "\t".join(line).rstrip() + "\n"
            rows.append([texts.get(cell, "") for cell in row])
            places += (sheet_rows or pages)[at : at + 1]
    if rows:
        width = max(map(len, rows))
        rows = [row + [""] * (width - len(row)) for row in rows]
        yield Table(name, rows, places, "row" if sheet_rows else "page" if pages else "")


def as_text(pieces: Iterable[object]) -> str:
    """Only the text among a reader's pieces, as for a table within a cell."""
    return "".join(piece for piece in pieces if isinstance(piece, str))
