"""Says which table rows of two documents were added, removed or changed, and in which cells."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import product

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.rows.model import Caveat, CellChange, RowChange
from scrapy_nhsa.archive.rows.row_matching import (
    KeyedRow,
    Layout,
    SourcedSection,
    keyed_rows,
    match,
)
from scrapy_nhsa.archive.rows.values import wording

MIN_AGREEMENT = 0.5
"""The share of their cells in which two columns must agree, to count as one that was renamed."""
SAMPLE = 500
"""How many pairs of rows decide that."""

_PRINTED = (".pdf", ".ofd")
_GAP_IN_FIGURES = re.compile(r"\d+(?= \d)")

RowPair = tuple[KeyedRow, KeyedRow]
ColumnPair = tuple[int | None, int | None]
"""A column's place in the old table and in the new one. None where the table lacks it."""


def compare_rows(
    old: list[SourcedSection], new: list[SourcedSection], *, every_column: bool = False
) -> tuple[list[RowChange], list[Caveat]]:
    """The rows that were added or changed, in their new order, then the removed; and the caveats.

    Where some columns went and others came, and their cells do not show which is which, they are
    named as not compared. With `every_column`, their cells count as changed instead.
    """
    before, after = keyed_rows(old, new)
    earlier = match(before, after)
    by_layouts: dict[tuple[Layout, Layout], list[RowPair]] = defaultdict(list)
    for b, a in earlier.items():
        by_layouts[a.layout, b.layout].append((a, b))
    headers = [*{each.layout: each.layout.columns.headings for each in after}.values()]
    columns = {}
    caveats: list[Caveat] = []
    for layouts, pairs in by_layouts.items():
        columns[layouts] = found = _match_columns(pairs)
        is_mere_move = layouts[0].columns.headings in headers
        is_unclear = all(any(each[side] is None for each in found) for side in (0, 1))
        if is_unclear and not (every_column or is_mere_move):
            caveats += _not_compared(pairs[0], found)
            columns[layouts] = [each for each in found if None not in each]

    # A sheet that only one document has may just have been renamed.
    shared_sheets = {each.sheet for each in before} & {each.sheet for each in after} - {""}
    changes = []
    for b in after:
        if b not in earlier:
            changes.append(RowChange("added", b.cells[b.name_at], None, b.row, []))
            continue
        a = earlier[b]
        moved = a.sheet != b.sheet and {a.sheet, b.sheet} <= shared_sheets
        if (cells := [*_cell_changes(a, b, columns[a.layout, b.layout])]) or moved:
            changes.append(RowChange("changed", b.cells[b.name_at], a.row, b.row, cells, moved))
    kept = {*earlier.values()}
    gone = (a for a in before if a not in kept)
    changes += [RowChange("removed", a.cells[a.name_at], a.row, None, []) for a in gone]
    return changes, caveats


def _match_columns(pairs: list[RowPair]) -> list[ColumnPair]:
    """By heading, then by content, then by heading without its year, and last by order."""
    old, new = (row.layout for row in pairs[0])
    gone, come = [*old.columns.data], [*new.columns.data]
    found: dict[int, int] = {}

    def take(a: int, b: int) -> None:
        if a in gone and b in come:
            gone.remove(a)
            come.remove(b)
            found[b] = a

    def take_equal(key: Callable[[str], Hashable]) -> None:
        for a, b in product([*gone], [*come]):
            if (word := key(old.columns.headings[a])) and word == key(new.columns.headings[b]):
                take(a, b)

    take_equal(str)
    sample = pairs[:: len(pairs) // SAMPLE + 1]
    scored = [(-_agreement(sample, a, b), abs(a - b), a, b) for a, b in product(gone, come)]
    for score, _, a, b in sorted(scored):
        if -score >= MIN_AGREEMENT:
            take(a, b)
    take_equal(lambda heading: re.sub(r"(?:19|20)\d\d[年版]*", "", heading))
    take_equal(lambda heading: not heading)
    # A column that is empty in all these rows has nothing to say of them.
    lost = [(a, None) for a in gone if any(row.values[a] for row, _ in pairs)]
    shown = [b for b in new.columns.data if b in found or any(row.values[b] for _, row in pairs)]
    return [*((found.get(b), b) for b in shown), *lost]


def _agreement(pairs: list[RowPair], a: int, b: int) -> float:
    filled = [(old, new) for old, new in pairs if old.values[a] or new.values[b]]
    return sum(_is_same(old, a, new, b) for old, new in filled) / max(len(filled), 1)


def _not_compared(pair: RowPair, columns: list[ColumnPair]) -> Iterator[Caveat]:
    for side, row in enumerate(pair):
        places = [each[side] for each in columns if None in each]
        names = "、".join(row.layout.header[at] or f"#{at + 1}" for at in places if at is not None)
        reason = f"no column of the other document matches {names}"
        yield Caveat(row.part.id, row.part.attachment, reason)


def _cell_changes(old: KeyedRow, new: KeyedRow, columns: list[ColumnPair]) -> Iterator[CellChange]:
    for a, b in columns:
        if a is not None and b is not None:
            if not _is_same(old, a, new, b):
                yield CellChange(new.layout.header[b], old.cells[a], new.cells[b])
        elif b is not None and new.values[b]:
            yield CellChange(new.layout.header[b], "", new.cells[b])
        elif a is not None and old.values[a]:
            yield CellChange(old.layout.header[a], old.cells[a], "")


def _is_same(old: KeyedRow, a: int, new: KeyedRow, b: int) -> bool:
    """`1 23` is not `12 3`, except in print, where a line may break anywhere."""
    before, after = old.cells[a], new.cells[b]
    if before == after:
        return True
    if old.values[a] != new.values[b] and wording(before) != wording(after):
        return False
    return any(row.part.attachment.lower().endswith(_PRINTED) for row in (old, new)) or (
        _GAP_IN_FIGURES.findall(fold(before)) == _GAP_IN_FIGURES.findall(fold(after))
    )
