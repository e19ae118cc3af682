"""Finds a page's tables from their ruled lines."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple

from scrapy_nhsa.documents.fixed.cells import cell_text, has_columns, split_rows
from scrapy_nhsa.documents.fixed.lines import TextRun, to_lines
from scrapy_nhsa.documents.fixed.strokes import NEAR, Stroke
from scrapy_nhsa.documents.tables import Cell, Grid, positions

MAX_RULES = 1_000
"""A page with more separate lines than this in one direction is a drawing."""
NARROWEST_COLUMN = 5.0
"""Upright lines that are closer, in points, are one edge of a column that is drawn unevenly."""


class Rule(NamedTuple):
    """A horizontal line at the height `at`, or a vertical one at that distance from the left."""

    at: float
    start: float
    end: float


Frame = tuple[set[Rule], set[Rule]]
"""The level and the upright lines of one table."""


@dataclass(slots=True)
class RuledTable:
    """A table, with the positions of its columns' edges, and of its rows' on its last page."""

    edges: list[float]
    floors: list[float]
    grid: Grid
    is_jumbled: bool
    is_doubtful: bool
    """Whether a rule is missing, so that its columns run together or its rows are a guess."""
    pages: list[int] = field(default_factory=list)
    """The page on which each row begins."""
    repeats_header: bool | None = None
    """Whether its header stood on its later pages too; None while it has one page."""

    @property
    def top(self) -> float:
        return self.floors[0]

    def cells(self) -> Grid:
        """The grid without the columns that only arise because rows are ruled out of line."""
        grid = self.grid
        for at in reversed(range(1, len(grid[0]) - 1)):
            if all(row[at] is row[at - 1] or row[at] is row[at + 1] for row in grid):
                grid = [row[:at] + row[at + 1 :] for row in grid]
        return grid


def find_frames(strokes: Iterable[Stroke]) -> tuple[list[Frame], list[Rule]]:
    """The groups of lines that may be tables, and the level lines that belong to none."""
    level, upright = [], []
    for (x, y), (to_x, to_y) in strokes:
        if abs(y - to_y) < 1 < abs(x - to_x):
            level.append((y, x, to_x) if x < to_x else (y, to_x, x))
        elif abs(x - to_x) < 1 < abs(y - to_y):
            upright.append((x, y, to_y) if y < to_y else (x, to_y, y))
    rows, columns = _merged(level), _merged(upright)
    if max(len(rows), len(columns)) > MAX_RULES:
        return [], []
    frames = _frames(rows, [rule for rule in columns if rule.end - rule.start > 2 * NEAR])
    return frames, [rule for rule in rows if not any(rule in frame[0] for frame in frames)]


def fill_frames(frames: list[Frame], runs: list[TextRun]) -> tuple[list[RuledTable], list[TextRun]]:
    """A page's ruled tables, and the text that stands outside them."""
    tables = []
    for frame in frames:
        table, runs = _fill(*frame, runs)
        tables += [table] if table else []
    return tables, runs


def _merged(pieces: list[tuple[float, float, float]]) -> list[Rule]:
    """Whole lines, from the pieces in which they are drawn."""
    places = positions({at for at, _, _ in pieces}, NEAR)
    snapped = [(places[bisect_right(places, at) - 1], start, end) for at, start, end in pieces]
    whole: list[list[float]] = []
    for at, start, end in sorted(snapped):
        if whole and (last := whole[-1])[0] == at and start <= last[2] + NEAR:
            last[2] = max(end, last[2])
        else:
            whole.append([at, start, end])
    return [Rule(at, start, end) for at, start, end in whole if end - start > NEAR]


def _frames(level: list[Rule], upright: list[Rule]) -> list[Frame]:
    """The groups of lines that touch each other, the narrowest first."""
    frames: list[Frame] = []
    for rule in (rule for rule in level if rule.end - rule.start > 2 * NEAR):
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
    level: set[Rule], upright: set[Rule], runs: list[TextRun]
) -> tuple[RuledTable | None, list[TextRun]]:
    """Put the text in a frame's cells. A mere box, or a frame with no text, is no table."""
    xs, ys = _edges(upright, level, NARROWEST_COLUMN), _edges(level, upright, NEAR)
    if len(xs) < 3 or len(ys) < 2:
        return None, runs
    grid = _cells(_walls(upright, xs, ys), _walls(level, ys, xs), len(ys) - 1, len(xs) - 1)
    contents: dict[Cell, list[TextRun]] = {}
    outside = []
    for run in runs:
        if not 0 < (row := bisect_left(ys, run.middle)) < len(ys):
            outside.append(run)
            continue
        is_across = bisect_left(xs, run.left + 1) != bisect_left(xs, run.right - 1)
        for part in run.characters() if is_across else [run]:
            if 0 < (column := bisect_left(xs, part.centre)) < len(xs):
                contents.setdefault(grid[row - 1][column - 1], []).append(part)
            else:
                outside.append(part)
    if not contents:
        return None, runs
    lines = {cell: to_lines(inside) for cell, inside in contents.items()}
    widths: dict[Cell, tuple[float, float]] = {}
    for cells in grid:
        for cell, (left, right) in zip(cells, pairwise(xs), strict=True):
            widths[cell] = widths.get(cell, (left,))[0], right
    for cell, inside in lines.items():
        cell.text = cell_text(inside, widths[cell])
    every = [line for inside in lines.values() for line in inside]
    grid, is_guess = split_rows(grid, lines, widths)
    is_doubtful = is_guess or any(map(has_columns, every))
    return RuledTable(xs, ys, grid, any(line.is_jumbled for line in every), is_doubtful), outside


def _edges(rules: set[Rule], crossing: set[Rule], near: float) -> list[float]:
    """Where the rules stand, and where the crossing ones end if the table is open on that side."""
    edges = positions((rule.at for rule in rules), near)
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [start] * (start < edges[0] - 3 * NEAR) + edges + [end] * (end > edges[-1] + 3 * NEAR)


def _walls(rules: set[Rule], edges: list[float], crossing: list[float]) -> set[tuple[int, int]]:
    """The sides of the grid's squares that are ruled, as the edge and the square along it."""
    middles = [(a + b) / 2 for a, b in pairwise(crossing)]
    return {
        (bisect_right(edges, rule.at) - 1, square)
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
        while bottom < height and floors.isdisjoint([(bottom, at) for at in range(column, right)]):
            bottom += 1
        cells[row, column] = cell = Cell()
        if bottom + right > row + column + 2:
            cells |= dict.fromkeys(product(range(row, bottom), range(column, right)), cell)
    return [[cells[row, column] for column in range(width)] for row in range(height)]
