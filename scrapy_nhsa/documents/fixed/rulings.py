"""Finds a page's tables from their ruled lines, and joins a table that runs over pages."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from scrapy_nhsa.documents.fixed.lines import Glyph, joined, to_lines
from scrapy_nhsa.documents.tables import Cell, Grid

MAX_RULES = 1_000
"""A page with more separate lines than this in one direction is a drawing."""
MAX_HEADER_ROWS = 5
NEAR = 2.5
"""Lines this many points apart are one line."""

Point = tuple[float, float]
Stroke = tuple[Point, Point]


class _Rule(NamedTuple):
    """A horizontal line at the height `at`, or a vertical one at that distance from the left."""

    at: float
    start: float
    end: float


@dataclass(slots=True)
class RuledTable:
    """A table, with the height of its top and the positions of its columns' edges."""

    top: float
    edges: list[float]
    grid: Grid

    def absorb(self, other: RuledTable) -> bool:
        """Add the table that opens the next page, if it continues this one, without its header."""
        repeated = 0
        for old, new in zip(self.grid[:MAX_HEADER_ROWS], other.grid, strict=False):
            if _texts(old) != _texts(new):
                break
            repeated += 1
        ours, theirs = ([edge - each.edges[0] for edge in each.edges] for each in (self, other))
        if not (repeated and len(ours) == len(theirs)):
            edges = _positions([*ours, *theirs])
            # One page may lack some of the other's edges, where its cells are merged.
            if len(edges) > max(len(ours), len(theirs)) and not repeated:
                return False
            if abs(ours[-1] - theirs[-1]) > NEAR:
                return False
            if len(edges) > len(ours):
                self.grid, self.edges = _regridded(self.grid, ours, edges), edges
            other.grid = _regridded(other.grid, theirs, edges)
        self._append(other.grid[repeated:])
        return True

    def _append(self, rows: Grid) -> None:
        """Add rows, and rejoin the cells that the page break cut.

        An empty cell was cut if its column has had no empty cell so far. If such a cell is one row
        high on both pages, as a serial number is, the whole row was cut.
        """
        if not rows or len(self.grid) < 2:
            self.grid += rows
            return
        last, first = self.grid[-1], rows[0]
        recent = self.grid[-50:]
        cut = [
            at
            for at, cell in enumerate(first)
            if not cell.text and all(row[at].text for row in recent)
        ]
        single = [
            at
            for at in cut
            if all(a[at] is not b[at] for a, b in pairwise(recent[1:] + rows))
            and all(row[at].text for row in rows[1:])
            and last[at].text.isdigit()
        ]
        if single and _starts(last) == _starts(first):
            same = dict(zip(first, last, strict=True))
            for new, old in same.items():
                old.text = joined([old.text, new.text])
            rows = rows[1:]
        else:  # Only leading columns group rows; further right, a cell may really be empty.
            same = {first[at]: last[at] for place, at in enumerate(cut) if place == at}
        self.grid += [[same.get(cell, cell) for cell in row] for row in rows]


def find_tables(
    glyphs: list[Glyph], strokes: Iterable[Stroke]
) -> tuple[list[RuledTable], list[Glyph]]:
    """A page's ruled tables, and the glyphs that stand outside them."""
    level, upright = [], []
    for (x, y), (to_x, to_y) in strokes:
        if abs(y - to_y) < 1 < abs(x - to_x):
            level.append(_Rule(y, min(x, to_x), max(x, to_x)))
        elif abs(x - to_x) < 1 < abs(y - to_y):
            upright.append(_Rule(x, min(y, to_y), max(y, to_y)))
    level, upright = _merged(level), _merged(upright)
    tables = []
    if max(len(level), len(upright)) <= MAX_RULES:
        for frame in _frames(level, upright):
            table, glyphs = _fill(*frame, glyphs)
            tables += [table] if table else []
    return tables, glyphs


def _merged(rules: list[_Rule]) -> list[_Rule]:
    """Whole lines, from the pieces in which they are drawn."""
    places = _positions(rule.at for rule in rules)
    snapped = (rule._replace(at=places[_index(places, rule.at)]) for rule in rules)
    whole: list[_Rule] = []
    for rule in sorted(snapped):
        if whole and whole[-1].at == rule.at and rule.start <= whole[-1].end + NEAR:
            whole[-1] = whole[-1]._replace(end=max(rule.end, whole[-1].end))
        else:
            whole.append(rule)
    return [rule for rule in whole if rule.end - rule.start > 2 * NEAR]


def _frames(level: list[_Rule], upright: list[_Rule]) -> list[tuple[set[_Rule], set[_Rule]]]:
    """The groups of lines that touch each other, the narrowest first."""
    frames: list[tuple[set[_Rule], set[_Rule]]] = []
    for rule in level:
        rows = {rule}
        columns = {
            each
            for each in upright
            if rule.start - NEAR <= each.at <= rule.end + NEAR
            and each.start - NEAR <= rule.at <= each.end + NEAR
        }
        for frame in [frame for frame in frames if frame[1] & columns]:
            frames.remove(frame)
            rows, columns = rows | frame[0], columns | frame[1]
        if columns:
            frames.append((rows, columns))
    return sorted(frames, key=lambda frame: max(rule.end - rule.start for rule in frame[0]))


def _fill(
    level: set[_Rule], upright: set[_Rule], glyphs: list[Glyph]
) -> tuple[RuledTable | None, list[Glyph]]:
    """Put the glyphs in a frame's cells. A mere box, or a frame with no text, is no table."""
    xs, ys = _edges(upright, level), _edges(level, upright)
    if len(xs) < 3 or len(ys) < 2:
        return None, glyphs
    grid = _cells(_walls(upright, xs, ys), _walls(level, ys, xs), len(ys) - 1, len(xs) - 1)
    contents: dict[Cell, list[Glyph]] = {}
    outside = []
    for glyph in glyphs:
        row, column = bisect_left(ys, glyph.middle), bisect_left(xs, (glyph.left + glyph.right) / 2)
        if 0 < row < len(ys) and 0 < column < len(xs):
            contents.setdefault(grid[row - 1][column - 1], []).append(glyph)
        else:
            outside.append(glyph)
    if not contents:
        return None, glyphs
    for cell, inside in contents.items():
        cell.text = joined(line.text for line in to_lines(inside))
    return RuledTable(ys[0], xs, grid), outside


def _edges(rules: set[_Rule], crossing: set[_Rule]) -> list[float]:
    """Where the rules stand, and where the crossing ones end if the table is open on that side."""
    edges = _positions(rule.at for rule in rules)
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [start] * (start < edges[0] - 3 * NEAR) + edges + [end] * (end > edges[-1] + 3 * NEAR)


def _walls(rules: set[_Rule], edges: list[float], crossing: list[float]) -> set[tuple[int, int]]:
    """The sides of the grid's squares that are ruled, as the edge and the square along it."""
    middles = [(a + b) / 2 for a, b in pairwise(crossing)]
    return {
        (_index(edges, rule.at), square)
        for rule in rules
        for square in range(bisect_left(middles, rule.start), bisect_right(middles, rule.end))
    }


def _cells(
    sides: set[tuple[int, int]], floors: set[tuple[int, int]], height: int, width: int
) -> Grid:
    """Squares with no line between them are one cell."""
    cells: dict[tuple[int, int], Cell] = {}
    for row, column in product(range(height), range(width)):
        if (row, column) in cells:
            continue
        right, bottom = column + 1, row + 1
        while right < width and (right, row) not in sides and (row, right) not in cells:
            right += 1
        while bottom < height and all((bottom, at) not in floors for at in range(column, right)):
            bottom += 1
        cells |= dict.fromkeys(product(range(row, bottom), range(column, right)), Cell())
    return [[cells[row, column] for column in range(width)] for row in range(height)]


def _regridded(grid: Grid, old: list[float], new: list[float]) -> Grid:
    """The same cells on a grid with more edges."""
    columns = [bisect_left(old, (a + b) / 2, 1, len(old) - 1) - 1 for a, b in pairwise(new)]
    return [[row[column] for column in columns] for row in grid]


def _positions(values: Iterable[float]) -> list[float]:
    positions: list[float] = []
    for value in sorted(values):
        if not positions or value - positions[-1] > NEAR:
            positions.append(value)
    return positions


def _index(positions: list[float], value: float) -> int:
    return bisect_right(positions, value) - 1


def _texts(row: list[Cell]) -> list[str]:
    return [cell.text for cell in dict.fromkeys(row)]


def _starts(row: list[Cell]) -> list[bool]:
    return [left is not right for left, right in pairwise(row)]
