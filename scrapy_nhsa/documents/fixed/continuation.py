"""Joins a ruled table that runs over pages, and the row that a page break has cut."""

import re
from bisect import bisect_left
from itertools import pairwise

from scrapy_nhsa.documents.fixed.cells import FIGURE
from scrapy_nhsa.documents.fixed.lines import joined
from scrapy_nhsa.documents.fixed.rulings import NARROWEST_COLUMN, RuledTable
from scrapy_nhsa.documents.tables import Cell, Grid, positions

MAX_HEADER_ROWS = 5
FULL_PAGE = 0.75
"""A page had no room for another row, if that would have ended below this share of its height."""

_DRIFT = 12  # Points by which a column's edge may move from page to page.
_RECENT_ROWS = 50
_TOTAL = re.compile(r"(?i)[合小总共] ?计|(sub)?total")


def continue_table(table: RuledTable, more: RuledTable, height: float, *, is_marked: bool) -> bool:
    """Add the table that opens the next page to the one that ends a page, if they are one.

    `height` is the earlier page's. `is_marked` says that a line such as 续表 stands between them.
    """
    header = 0
    for old, new in zip(table.grid[:MAX_HEADER_ROWS], more.grid, strict=False):
        if _texts(old) != _texts(new):
            break
        header += 1
    if not (is_marked or _goes_on(table, more, header, height)) or not _align(table, more, header):
        return False
    before = len(table.grid)
    _append(table.grid, more.grid[header:])
    table.pages += more.pages[: len(table.grid) - before]
    table.floors, table.repeats_header = more.floors, bool(header)
    table.is_doubtful |= more.is_doubtful
    return True


def _goes_on(table: RuledTable, more: RuledTable, header: int, height: float) -> bool:
    if header == len(table.grid) or header == len(more.grid):
        return True
    last, first = table.grid[-1][0].text, more.grid[header][0].text
    if not first or (last.isdecimal() and first.isdecimal() and float(first) == float(last) + 1):
        return True
    starts_again = first.isdecimal() and float(first) <= 1 and last.isdecimal()
    if header and (starts_again or table.repeats_header is False):
        return False
    next_row = more.floors[min(header + 1, len(more.floors) - 1)] - more.top
    if table.floors[-1] + next_row > FULL_PAGE * height:
        return True
    # After a page that ends early, only a row with figures is plainly no new table's header.
    return not header and any(FIGURE.fullmatch(cell.text) for cell in more.grid[0])


def _align(table: RuledTable, more: RuledTable, header: int) -> bool:
    """Give both grids the same columns, or say that they have different ones."""
    ours, theirs = ([edge - each.edges[0] for edge in each.edges] for each in (table, more))
    drift = max(abs(a - b) for a, b in zip(ours, theirs, strict=False))
    if len(ours) == len(theirs) and (header or drift < _DRIFT):
        return True
    edges = positions([*ours, *theirs], NARROWEST_COLUMN)
    # One page may lack some of the other's edges, where its cells are merged.
    if len(edges) > max(len(ours), len(theirs)) and not header:
        return False
    if abs(ours[-1] - theirs[-1]) > NARROWEST_COLUMN:
        return False
    if len(edges) != len(ours):
        table.grid, table.edges = _regridded(table.grid, ours, edges), edges
    more.grid = _regridded(more.grid, theirs, edges)
    return True


def _append(grid: Grid, rows: Grid) -> None:
    """Add rows, and rejoin the cells that the page break cut."""
    if not rows or len(grid) < 2:
        grid += rows
        return
    last, first, recent = grid[-1], rows[0], grid[-_RECENT_ROWS:]
    same = {}
    if _is_cut_row(recent, rows):
        same = dict(zip(first, last, strict=True))
        for new, old in same.items():
            if new.text != old.text:
                old.text = joined([old.text, new.text])
        rows = rows[1:]
    else:  # Only leading columns group rows; further right, a cell may really be empty.
        for at, cell in enumerate(first):
            if cell.text or not all(row[at].text for row in recent):
                break
            same[cell] = last[at]
    grid += [[same.get(cell, cell) for cell in row] for row in rows]


def _is_cut_row(above: Grid, below: Grid) -> bool:
    """Whether the rows on both sides of a page break are halves of one.

    They are if one half lacks what every other row has a value of its own for, such as a code.
    """
    last, first = above[-1], below[0]
    if _starts(last) != _starts(first) or any(_TOTAL.match(cell.text) for cell in first):
        return False
    if any(
        FIGURE.fullmatch(a.text) and FIGURE.fullmatch(b.text)
        for a, b in zip(last, first, strict=True)
    ):
        return False
    others = [row for row in above[:-1] + below[1:] if _starts(row) == _starts(last)]
    for at, (old, new) in enumerate(zip(last[:2], first, strict=False)):
        values = [row[at].text for row in others] + [old.text or new.text]
        is_key = all(values) and len({id(row[at]) for row in [*others, last, first]}) > len(values)
        if (
            is_key
            and bool(old.text) != bool(new.text)
            and (at == 0 or not (last[0].text and first[0].text))
        ):
            return True
    return False


def _regridded(grid: Grid, old: list[float], new: list[float]) -> Grid:
    """The same cells on a grid with more edges."""
    columns = [bisect_left(old, (a + b) / 2, 1, len(old) - 1) - 1 for a, b in pairwise(new)]
    return [[row[column] for column in columns] for row in grid]


def _texts(row: list[Cell]) -> list[str]:
    return [cell.text.replace(" ", "") for cell in dict.fromkeys(row)]


def _starts(row: list[Cell]) -> list[bool]:
    return [left is not right for left, right in pairwise(row)]
