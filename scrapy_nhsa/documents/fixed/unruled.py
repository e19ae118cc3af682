"""Finds the tables that have no upright lines, from the gaps that line up between their columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median_low

from scrapy_nhsa.documents.fixed.lines import Line, Phrase, joined
from scrapy_nhsa.documents.tables import Cell, Grid

MIN_ROWS = 3
_OVERHANG = 2  # Points by which a cell's text may reach into the next column.
_CLOSE = 0.75  # As a share of the usual distance between rows.
_TWO_FIGURES = re.compile(r"(?:^| )\d[\d.,]*%? \d[\d.,]*%?(?: |$)")

# Distances as shares of the font's size.
_HALF_LINE, _NEXT_LINE, _WRAPPED_WIDTH = 0.95, 1.9, 4


@dataclass(slots=True)
class _Row:
    """The lines of one row, which has several if one of its cells is wrapped."""

    page: int
    lines: list[Line]
    phrases: list[Phrase] = field(default_factory=list)
    """One for each cell."""

    def add(self, line: Line) -> None:
        self.lines.append(line)
        self.phrases = _columns([*self.phrases, *line.phrases])


@dataclass(slots=True)
class UnruledTable:
    """A table whose columns were found from the gaps in its text."""

    grid: Grid
    pages: list[int]
    is_doubtful: bool

    def cells(self) -> Grid:
        return self.grid


def find_unruled_tables(lines: list[tuple[int, Line]]) -> Iterator[Line | UnruledTable]:
    """The lines, each given with its page, with a table in place of those that make one."""
    groups = [[*rows] for _, rows in groupby(_rows(lines), lambda row: len(row.phrases) > 1)]
    for before, rows, after in zip([[], *groups], groups, [*groups[1:], []], strict=False):
        columns = _columns([each for row in rows if len(row.phrases) > 1 for each in row.phrases])
        if len(rows) < MIN_ROWS or len(columns) < 2:
            yield from (line for row in rows for line in row.lines)
        else:
            grid = [[_cell(row, column) for column in columns] for row in rows]
            is_doubtful = _is_doubtful(rows, grid) or _is_uneven(before[-1:] + rows + after[:1])
            yield UnruledTable(grid, [row.page for row in rows], is_doubtful)


def _is_uneven(rows: list[_Row]) -> bool:
    """Whether two rows stand much closer than most, as the lines of a wrapped cell do."""
    steps = [b.lines[0].middle - a.lines[-1].middle for a, b in pairwise(rows) if a.page == b.page]
    return bool(steps) and min(steps) < _CLOSE * median_low(steps)


def _is_doubtful(rows: list[_Row], grid: Grid) -> bool:
    """Whether columns seem to have run together, or a cell or a row to have fallen apart."""
    filled = [sum(bool(cell.text) for cell in cells) for cells in grid]
    return (
        any(count < len(row.phrases) for count, row in zip(filled, rows, strict=True))
        or any(_TWO_FIGURES.search(cell.text) for cells in grid for cell in cells)
        or min(filled) <= len(grid[0]) / 2
        or any(map(_may_be_rest, grid[1:], rows))
        or _has_broken_header([[cell.text for cell in cells] for cells in grid])
    )


def _may_be_rest(cells: list[Cell], above: _Row) -> bool:
    """Whether a row has no first cell, or only words, under cells that may be wrapped."""
    widths = [each.right - each.left for each in above.phrases]
    is_under_long = min(widths) > _WRAPPED_WIDTH * above.lines[0].size
    is_words = not any(re.match(r"\W*[\dA-Z]", cell.text) for cell in cells)
    return not cells[0].text or (is_words and (is_under_long or not all(x.text for x in cells)))


def _has_broken_header(rows: list[list[str]]) -> bool:
    """Whether a column has no heading, or the headings seem to go on in the second row."""
    header, second, *rest = rows
    figures = [[bool(re.search(r"\d", text)) for text in row] for row in (second, *rest)]
    has_column_of_figures = any(map(all, zip(*figures[1:], strict=True)))
    return not all(header[1:]) or (has_column_of_figures and not any(figures[0]))


def _rows(lines: list[tuple[int, Line]]) -> list[_Row]:
    rows: list[_Row] = []
    for page, line in lines:
        if rows and line.phrases and rows[-1].phrases and _belongs(line, page, rows[-1], rows[-9:]):
            rows[-1].add(line)
        else:
            rows.append(_Row(page, [line], line.phrases))
    return rows


def _belongs(line: Line, page: int, row: _Row, recent: list[_Row]) -> bool:
    """Whether a line is part of the row above it."""
    step = (line.middle - row.lines[-1].middle) / max(line.size, 1)
    if page == row.page and 0 < step < _HALF_LINE:  # Cells are centred beside a wrapped one.
        return True
    if len(line.phrases) >= len(row.phrases) or (page == row.page and not 0 < step < _NEXT_LINE):
        return False
    return all(_goes_on(phrase, line.size, row, recent) for phrase in line.phrases)


def _goes_on(phrase: Phrase, size: float, row: _Row, recent: list[_Row]) -> bool:
    """Whether it stands under a phrase that has filled its column."""

    def above(each: _Row) -> list[Phrase]:
        return [x for x in each.phrases if abs(x.left - phrase.left) < size / 4]

    if not (own := above(row)):
        return False
    edge = max(x.right for each in recent if len(each.phrases) > 1 for x in above(each))
    is_full = own[0].right > edge - size and own[0].right - own[0].left > _WRAPPED_WIDTH * size
    return is_full and phrase.right < edge + size / 2


def _columns(phrases: list[Phrase]) -> list[Phrase]:
    """The stretches that the phrases cover, from left to right."""
    columns: list[Phrase] = []
    for phrase in sorted(phrases, key=lambda each: each.left):
        if columns and phrase.left < columns[-1].right - _OVERHANG:
            columns[-1] = columns[-1]._replace(right=max(columns[-1].right, phrase.right))
        else:
            columns.append(phrase)
    return columns


def _centre(phrase: Phrase) -> float:
    return (phrase.left + phrase.right) / 2


def _cell(row: _Row, column: Phrase) -> Cell:
    texts = (
        " ".join(each.text for each in line.phrases if column.left <= _centre(each) <= column.right)
        for line in row.lines
    )
    return Cell(joined(texts))
