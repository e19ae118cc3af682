"""Finds, for each row of a document, the row of an earlier one that it continues.

All tables of a document are pooled, because the next edition renames its annexes and may change
their format. Serial numbers and the order of rows and columns do not count.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from scrapy_nhsa.archive.rows.alignment import best_pairs
from scrapy_nhsa.archive.rows.columns import VARIANT_HEADING, Columns
from scrapy_nhsa.archive.rows.headers import Section
from scrapy_nhsa.archive.rows.model import Row
from scrapy_nhsa.archive.rows.values import value, wording

_TABLE_NUMBER = re.compile(r"^(?:(?:附?表|附件|sheet)[\d一二三四五六七八九十-]*[:.、]?|\w{1,2}、)")


class SourcedSection(NamedTuple):
    """A section, and the document and file in which it stands."""

    id: str
    attachment: str
    section: Section


@dataclass(slots=True, eq=False)
class Layout:
    """The columns that all tables with one header share, such as the pages of a printed list."""

    header: list[str]
    columns: Columns
    rows: list[list[str]]
    name: int | None
    code: int | None = None

    def wordings(self, at: int | None) -> set[str]:
        return set() if at is None else {*map(wording, {row[at] for row in self.rows})} - {""}


@dataclass(slots=True, eq=False)
class KeyedRow:
    """A row, with what it is matched by."""

    part: SourcedSection
    at: int
    layout: Layout
    values: tuple[str, ...]
    """The `value` of each cell; empty for a serial number."""
    sheet: str
    group: str
    """The last row above it that has only one cell, such as 一、职工医保."""
    name_at: int

    @property
    def row(self) -> Row:
        return Row.of(*self.part, self.at)

    @property
    def cells(self) -> list[str]:
        return self.part.section.rows[self.at]

    @property
    def name(self) -> str:
        return self.values[self.name_at]

    @property
    def code(self) -> str:
        return "" if self.layout.code is None else self.values[self.layout.code]

    @property
    def content(self) -> Hashable:
        """Its values, in whatever columns they stand."""
        return tuple(sorted(filter(None, self.values))) or ("",)

    @property
    def variant(self) -> frozenset[str]:
        headings = self.layout.columns.headings
        cells = zip(headings, self.values, strict=True)
        return frozenset(cell for heading, cell in cells if VARIANT_HEADING.search(heading)) - {""}


def keyed_rows(
    old: list[SourcedSection], new: list[SourcedSection]
) -> tuple[list[KeyedRow], list[KeyedRow]]:
    a, b = _layouts(old), _layouts(new)
    for layouts, others in ((b, a), (a, b)):
        _agree_on_names([*layouts.values()], [*others.values()])
    _follow_reordered([*b.values()], [*a.values()])
    _agree_on_codes([*a.values()], [*b.values()])
    value_of = cache(value)  # Also keeps one copy of a value that many cells have.
    return [*_keyed(old, a, value_of)], [*_keyed(new, b, value_of)]


def _header_key(part: SourcedSection) -> Hashable:
    """Tables with no header are alike only if the same columns number their rows."""
    columns = part.section.columns
    return tuple(columns.headings), () if any(columns.headings) else tuple(columns.data)


def _layouts(parts: list[SourcedSection]) -> dict[Hashable, Layout]:
    grouped: dict[Hashable, list[Section]] = defaultdict(list)
    for part in parts:
        grouped[_header_key(part)].append(part.section)
    layouts = {}
    for key, (first, *more) in grouped.items():
        rows = [row for section in (first, *more) for row in section.rows]
        columns = Columns.of(first.header, rows) if more else first.columns
        layouts[key] = layout = Layout(first.header, columns, rows, columns.name)
        layout.code = _own_code(layout)
    return layouts


def _own_code(layout: Layout) -> int | None:
    """The column whose code stands for the row's subject, and not for its class or its maker."""

    def distinct(at: int) -> int:
        return len({row[at] for row in layout.rows if row[at]})

    at = max(layout.columns.codes, key=distinct, default=None)
    if at is None or layout.name is None:
        return at
    names = {(row[at], row[layout.name]) for row in layout.rows if row[at]}
    return at if len(names) <= 1.25 * distinct(at) else None


def _agree_on_names(layouts: list[Layout], others: list[Layout]) -> None:
    """Where no heading marks the names, take the column that has the other document's."""
    guessed = [each for each in layouts if each.columns.is_name_guessed]
    known = {name for each in others for name in each.wordings(each.name)} if guessed else set()
    for layout in guessed:
        shared = {at: len(known & layout.wordings(at)) for at in layout.columns.data}
        best = max(shared, key=shared.__getitem__, default=None)
        if best is not None and shared[best] > len(known & layout.wordings(layout.name)):
            layout.name = best


def _follow_reordered(new: list[Layout], old: list[Layout]) -> None:
    """The same headings in another order have their names and codes under the same ones."""
    earlier = {frozenset(each.columns.headings): each for each in old}
    for layout in new:
        headings = layout.columns.headings
        if before := earlier.get(frozenset(headings)):
            name, code = (
                None if at is None else before.columns.headings[at]
                for at in (before.name, before.code)
            )
            layout.name = headings.index(name) if name else layout.name
            layout.code = headings.index(code) if code else layout.code


def _agree_on_codes(old: list[Layout], new: list[Layout]) -> None:
    """Codes of two systems, under other headings and with none in common, tell nothing."""

    def marks(layouts: list[Layout]) -> set[str]:
        coded = [(each, each.code) for each in layouts if each.code is not None]
        return {
            mark for each, at in coded for mark in (each.columns.headings[at], *each.wordings(at))
        }

    if marks(old).isdisjoint(marks(new)):
        for layout in (*old, *new):
            layout.code = None


def _keyed(
    parts: list[SourcedSection], layouts: dict[Hashable, Layout], value_of: Callable[[str], str]
) -> Iterator[KeyedRow]:
    for part in parts:
        layout = layouts[_header_key(part)]
        data, codes = layout.columns.data, layout.columns.codes
        readers = [  # As codes, 33.10 and 33.1 are two.
            wording if at in codes else value_of if at in data else lambda _: ""
            for at in range(len(layout.header))
        ]
        first = [] if layout.name is None else [layout.name]
        naming = [*first, *(at for at in data if at not in codes), *codes]
        sheet, group = _TABLE_NUMBER.sub("", wording(part.section.sheet)), ""
        for at, cells in enumerate(part.section.rows):
            values = tuple(read(cell) for read, cell in zip(readers, cells, strict=True))
            name_at = next((each for each in naming if values[each]), 0)
            yield KeyedRow(part, at, layout, values, sheet, group, name_at)
            if len(values) - values.count("") <= 1 < len(data) or not any(values):
                group = _TABLE_NUMBER.sub("", wording(cells[name_at]))


def match(old: list[KeyedRow], new: list[KeyedRow]) -> dict[KeyedRow, KeyedRow]:
    """For each new row that has one, the old row that it continues. Two codes are two rows.

    A row of its name in its own place comes before an equal row elsewhere: the residents' new
    rate may well be the employees' old one.
    """
    earlier: dict[KeyedRow, KeyedRow] = {}
    left = [old, new]

    def unmatched(
        key: Callable[[KeyedRow], Hashable], depth: int = 0
    ) -> Iterable[tuple[list[KeyedRow], ...]]:
        groups: dict[Hashable, tuple[list[KeyedRow], ...]] = defaultdict(lambda: ([], []))
        matched = {*earlier, *earlier.values()}
        for side in (0, 1):
            left[side] = [each for each in left[side] if each not in matched]
            for each in left[side]:
                if found := key(each):
                    groups[found, (each.sheet, each.group)[:depth]][side].append(each)
        return filter(all, groups.values())

    def pair(key: Callable[[KeyedRow], Hashable], depth: int) -> None:
        for olds, news in unmatched(key, depth):
            earlier.update((news[b], olds[a]) for b, a in best_pairs(olds, news, _likeness).items())

    counts = Counter(each.code for each in old) | Counter(each.code for each in new)
    for depth in (2, 1, 0):  # In the same group, in the same sheet, anywhere.
        for olds, news in unmatched(lambda each: each.content, depth):
            earlier.update(zip(news, olds, strict=False))
        pair(lambda each: each.code and (each.code, each.name, each.variant), depth)
        pair(lambda each: counts[each.code] == 1 and each.code, depth)
        pair(lambda each: (each.name, each.variant), depth)
    # Among several forms of a drug, a pair would be a guess.
    for key, depth in ((_code, 1), (_name, 2), (_name, 1), (_name, 0)):
        for olds, news in unmatched(key, depth):
            if len(olds) == len(news) == 1 and _likeness(olds[0], news[0]):
                earlier[news[0]] = olds[0]
    return earlier


def _code(row: KeyedRow) -> Hashable:
    return row.code


def _name(row: KeyedRow) -> Hashable:
    return (row.name,)


def _likeness(old: KeyedRow, new: KeyedRow) -> float:
    if old.code and new.code and old.code != new.code:
        return 0
    return 1 + len({*old.values} & {*new.values} - {""})
