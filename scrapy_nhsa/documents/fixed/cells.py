"""The lines within a ruled table's cells: one wrapped text, or rows with no rule between them."""

import re
from bisect import bisect
from itertools import pairwise

from scrapy_nhsa.documents.fixed.lines import Line, joined
from scrapy_nhsa.documents.tables import Cell, Grid

Sides = tuple[float, float]
"""A cell's left and right edge."""

FIGURE = re.compile(r"[-+¥￥$]?\d[\d,]*(?:\.\d+)?[%元]?")
_CODE = re.compile(r"[A-Z\d.,\-/]*\d[A-Z\d.,\-/]*")
_CODE_END = re.compile(r"[A-Z\d.,\-/]+")
_PADDING = 11  # In points: what Word leaves free at both sides of a cell together.
_BLANK_LINE = 2.2  # From one line to the next, as a share of the font's size.


def cell_text(lines: list[Line], sides: Sides) -> str:
    """A cell's lines as one text. A code or a figure that is too long for its cell stays whole."""
    if len(lines) < 2:
        return lines[0].text if lines else ""
    texts = [lines[0].text]
    for before, line in pairwise(lines):
        if _is_broken_code(before, line, sides):
            texts[-1] += line.text
        else:
            texts.append(line.text)
    return joined(texts)


def has_columns(line: Line) -> bool:
    """Whether a line of one cell has figures that stand apart: a rule is missing between them."""
    return len(line.phrases) > 1 and sum(_is_value(each.text) for each in line.phrases) > 1


def split_rows(
    grid: Grid, lines: dict[Cell, list[Line]], sides: dict[Cell, Sides]
) -> tuple[Grid, bool]:
    """Divide each row of the grid that holds several rows of text, and say if any is a guess."""
    rows, is_guess = [], False
    for at, row in enumerate(grid):
        own = {cell: lines[cell] for cell in row if lines.get(cell)}
        if sum(len(each) > 1 for each in own.values()) > 1:
            around = grid[max(at - 1, 0) : at] + grid[at + 1 : at + 2]
            merged = {cell for other in around for cell in other}
            own = {cell: each for cell, each in own.items() if cell not in merged}
            # A table with a rule under its header alone, and perhaps another over its total.
            if starts := _row_starts(own, sides, is_whole_body=len(grid) <= 3):
                parts = _divided(own, starts)
                is_guess |= any(len(each) > 1 for part in parts for each in part.values())
                for part in parts:
                    new = {cell: Cell(cell_text(part[cell], sides[cell])) for cell in part}
                    rows.append([new.get(cell, cell) for cell in row])
                continue
            is_guess |= sum(map(_has_blank_line, own.values())) > 1
        rows.append(row)
    return rows, is_guess


def _has_blank_line(lines: list[Line]) -> bool:
    return any(b.middle - a.middle > _BLANK_LINE * a.size for a, b in pairwise(lines))


def _row_starts(
    cells: dict[Cell, list[Line]], sides: dict[Cell, Sides], *, is_whole_body: bool
) -> list[Line]:
    """The lines of a column that has one for each row, or nothing if the cells are one row."""
    lists = [each for cell, each in cells.items() if _is_list(each, sides[cell])]
    figures = [each for each in lists if all(_is_value(line.text) for line in each)]
    for starts in figures or lists:
        if sum(len(each) >= len(starts) for each in cells.values()) < 2:
            continue
        first = next(iter(cells.values()))
        if figures and first in lists and len(first) == len(starts):
            return starts
        is_long = is_whole_body and len(starts) >= 3 and len(first) >= len(starts)
        if is_long and (figures or sum(len(each) == len(starts) for each in lists) > 1):
            return starts
    return []


def _divided(cells: dict[Cell, list[Line]], starts: list[Line]) -> list[dict[Cell, list[Line]]]:
    """Cut at the widest gap between two rows' lines; of equal gaps, at the last."""
    middles = sorted(line.middle for each in cells.values() for line in each)
    cuts = []
    for start, end in pairwise(line.middle for line in starts):
        between = middles[bisect(middles, start) - 1 : bisect(middles, end)]
        widest = max(below - above for above, below in pairwise(between))
        cuts.append(max((a + b) / 2 for a, b in pairwise(between) if b - a > widest - 1))
    parts: list[dict[Cell, list[Line]]] = [{cell: [] for cell in cells} for _ in starts]
    for cell, each in cells.items():
        for line in each:
            parts[bisect(cuts, line.middle)][cell].append(line)
    return parts


def _is_list(lines: list[Line], sides: Sides) -> bool:
    """Whether there are several lines, and none goes on in the next for lack of room."""
    return len(lines) > 1 and not any(
        _is_broken_code(line, after, sides)
        if _is_value(line.text)
        else _room(line, sides) < line.size
        for line, after in pairwise(lines)
    )


def _is_broken_code(line: Line, after: Line, sides: Sides) -> bool:
    if not (_CODE.fullmatch(line.text) and _CODE_END.fullmatch(after.text)):
        return False
    if _room(line, sides) >= line.size / 2 or (
        "." in line.text and FIGURE.fullmatch(after.text) and "." in after.text
    ):
        return False  # It had room to go on, or these are two prices.
    # A second code of the same kind would be as long, and begin in the same way.
    is_alike = (
        len(after.text) >= len(line.text) and after.text[0].isdigit() == line.text[0].isdigit()
    )
    return not is_alike


def _is_value(text: str) -> bool:
    return bool(FIGURE.fullmatch(text) or _CODE.fullmatch(text))


def _room(line: Line, sides: Sides) -> float:
    return sides[1] - sides[0] - _PADDING - (line.phrases[-1].right - line.phrases[0].left)
