"""Lays a table's cells out on a grid, and reads that as lines with tabs and as a `Table`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from scrapy_nhsa.documents.model import Table

T = TypeVar("T")

MAX_PLACES = 5_000_000


@dataclass(slots=True, eq=False)
class Cell:
    """One cell. A merged cell is the same object in every place that it covers."""

    text: str = ""


Grid = list[list[Cell]]


class TableTooLargeError(ValueError):
    """A table's merged cells cover more places than the limit allows."""


def unmerge(
    rows: Sequence[Iterable[tuple[T, int, int]]], *, repeat: bool, limit: int = MAX_PLACES
) -> list[list[T | None]]:
    """Lay out rows of `(cell, rowspan, colspan)` as a browser does, with one entry per column.

    With `repeat`, a merged cell stands in every place that it covers. Without, it stands in the
    first, and the others hold None, as does a gap. Rows may differ in length.
    """
    grid: list[dict[int, T | None]] = [{} for _ in rows]
    room, too_large = limit, TableTooLargeError(f"a table's cells cover over {limit:,} places")
    for number, row in enumerate(rows):
        column = 0
        for cell, rowspan, colspan in row:
            while column in grid[number]:
                column += 1
            covered = grid[number : number + max(rowspan, 1)]
            columns = range(column, column + max(colspan, 1))
            room -= len(covered) * len(columns)
            if room < 0:
                raise too_large
            for places in covered:
                for each in columns:
                    places.setdefault(each, cell if repeat else None)
            grid[number][column] = cell
    widths = [max(places, default=-1) + 1 for places in grid]
    if sum(widths) > limit:
        raise too_large
    return [[*map(places.get, range(width))] for places, width in zip(grid, widths, strict=True)]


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


def positions(values: Iterable[float], near: float) -> list[float]:
    """The values in order, with only the first of those that lie close together."""
    found: list[float] = []
    for value in sorted(values):
        if not found or value - found[-1] > near:
            found.append(value)
    return found


def as_text(pieces: Iterable[object]) -> str:
    """Only the text among a reader's pieces, as for a table within a cell."""
    return "".join(piece for piece in pieces if isinstance(piece, str))
