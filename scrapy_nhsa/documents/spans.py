"""Merged table cells, laid out so that every cell stays in its column."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

MAX_PLACES = 5_000_000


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
    room = limit
    for number, row in enumerate(rows):
        column = 0
        for cell, rowspan, colspan in row:
            while column in grid[number]:
                column += 1
            covered = grid[number : number + max(rowspan, 1)]
            columns = range(column, column + max(colspan, 1))
            room -= len(covered) * len(columns)
            if room < 0:
                raise _too_large(limit)
            for places in covered:
                for each in columns:
                    places.setdefault(each, cell if repeat else None)
            grid[number][column] = cell
    widths = [max(places, default=-1) + 1 for places in grid]
    if sum(widths) > limit:
        raise _too_large(limit)
    return [[*map(places.get, range(width))] for places, width in zip(grid, widths, strict=True)]


def _too_large(limit: int) -> TableTooLargeError:
    return TableTooLargeError(f"a table's cells cover over {limit:,} places")
