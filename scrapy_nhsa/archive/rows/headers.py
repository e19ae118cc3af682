"""Finds the header of a table, and puts each row under it.

A `Table` is only a grid. Titles may stand above its header, the header may be several rows deep
or repeat on each page, and one sheet may hold several tables, also side by side.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from scrapy_nhsa.archive.revisions import visible
from scrapy_nhsa.archive.rows.columns import (
    CODE_HEADING,
    NAME_HEADINGS,
    SERIAL_HEADING,
    VARIANT_HEADING,
    Columns,
)
from scrapy_nhsa.archive.rows.values import wording
from scrapy_nhsa.documents.model import Table

MAX_TITLE_ROWS = 10
MAX_HEADING = 60

_FIGURE = re.compile(
    r"(?!(?:19|20)\d\d$)[-+★(（¥￥]*\d[\d,./-]*[%)）元]?"
)  # A year may be a heading.
_USUAL_HEADING = re.compile(
    "(?:[序编文]号|名称|[通用商品姓]名|[代编]码|类别|[分种]类|项目|内容|单位|备注|说明|剂型|规格"
    "|企业|地区|省份|标准|价格|金额|比例|数量|范围|日期|时间|有效期)(?:[(（].*[)）])?$"
)
_DIGITS = re.compile(r"\d+")
_TITLE_NOTE = re.compile(r"[:：]|^附[件表] ?\d*$")
_GROUP_HEADING = re.compile("名称|地区|省份|省市|城市|统筹区|类别|分类|类型")
_NO_ENTRY = re.compile("[合总小共] ?计|平均值?$|(?:备?注|说明)[:：]|[一二三四五六七八九十]+、.")
"""A total, a note or a subheading."""
_CHINESE_GAP = re.compile(r"(?<=[\u4e00-\u9fff]) (?=[\u4e00-\u9fff])")

Cells = list[str]


@dataclass(slots=True)
class Section:
    """The rows of a table that stand under one header."""

    sheet: str
    header: Cells
    """One heading for each cell of a row. All are empty if the table has no header."""
    rows: list[Cells]
    top: list[Cells]
    """The title rows and the header's own rows, each without its empty and repeated cells."""
    places: list[int]
    """For each of `rows`, its row in the sheet or its page, as `unit` says; 0 if unknown."""
    unit: str
    columns: Columns


def sections_of(tables: Iterable[Table]) -> Iterator[Section]:
    """Divide the tables of one file or page. No row is left out but the repeats of a header.

    A table that has no header continues the one before it, if that is equally wide.
    """
    headings: Cells = []
    for table in filter(lambda table: table.rows, tables):
        rows, width = table.rows, len(table.rows[0])
        inherited = headings if len(headings) == width else [""] * width
        start = _header_start(rows, needs_usual_heading=any(inherited))
        at = 0 if start is None else start + _depth(rows, start)
        header_rows = [] if start is None else rows[start:at]
        headings = _headings(header_rows) if header_rows else inherited
        top = rows[:at]
        body: list[int] = []
        while at < len(rows):
            if not _is_later_header(rows[at], header_rows):
                body.append(at)
                at += 1
                continue
            later = rows[at : at + _depth(rows, at)]
            at += len(later)
            if _headings(later) != headings:
                yield from _lists(table, headings, top, body)
                headings, header_rows, top, body = _headings(later), later, later, []
        yield from _lists(table, headings, top, body)


def _distinct(row: Cells) -> Cells:
    return [*dict.fromkeys(filter(None, row))]


def _usual_headings(row: Cells) -> int:
    return sum(bool(_USUAL_HEADING.search(visible(cell))) for cell in _distinct(row))


def _could_be_header(row: Cells) -> bool:
    return not any(len(cell) > MAX_HEADING or _FIGURE.fullmatch(cell) for cell in row)


def _is_title(row: Cells) -> bool:
    """Whether a row is a title, or a line such as `单位：万元`."""
    cells = _distinct(row)
    if len(row) == 1:
        return not _usual_headings(row)
    is_sparse = 2 * sum(map(bool, row)) < len(row) and _usual_headings(row) < 2
    return len(cells) < 2 or is_sparse or all(map(_TITLE_NOTE.search, cells))


def _header_start(rows: list[Cells], *, needs_usual_heading: bool) -> int | None:
    """The first row that is no title, if it reads like a header."""
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if not _is_title(row):
            is_header = _could_be_header(row) and (_usual_headings(row) or not needs_usual_heading)
            has_body = at + 1 < len(rows)
            return at if is_header and has_body and not _is_like(row, rows[at + 1]) else None
    return None


def _is_like(row: Cells, below: Cells) -> bool:
    """Whether a row is an entry like the next: it has A01.2 where that has A07.5."""
    return _usual_headings(row) < 2 and any(
        a != b and not a.isdigit() and _DIGITS.sub("0", a) == _DIGITS.sub("0", b)
        for a, b in zip(row, below, strict=True)
    )


def _is_later_header(row: Cells, header_rows: list[Cells]) -> bool:
    """Whether a row repeats the header, or is the header of another table in the same sheet."""
    if header_rows and row == header_rows[0]:
        return True
    if len(row) == 1 or not _could_be_header(row):
        return False
    known = {"序号", *map(visible, _distinct(header_rows[0] if header_rows else []))}
    cells = _distinct(row)
    return not known.isdisjoint(map(visible, cells)) and 2 * _usual_headings(row) > len(cells) > 1


def _depth(rows: list[Cells], start: int) -> int:
    """How many rows the header that begins at `start` has."""
    end = start + 1
    while end < len(rows) and _subdivides(rows[end - 1], rows[end]):
        end += 1
    return end - start


def _subdivides(upper: Cells, lower: Cells) -> bool:
    """Whether `lower` divides a wide heading of `upper`, and adds nothing under a narrow one."""
    divided = False
    for heading, cells in _under_headings(_spread(upper, lower), lower):
        if heading and len(_distinct(cells)) > 1:
            divided = True
        elif heading and {*cells} - {heading, ""}:
            return False
    return divided and _could_be_header(lower)


def _spread(upper: Cells, lower: Cells) -> Cells:
    """Repeat a heading over the next columns, where it was typed once in place of being merged."""
    spread = upper[:1]
    for heading, (before, below) in zip(upper[1:], pairwise(lower), strict=True):
        spread.append(heading or (spread[-1] if before and below else ""))
    return spread


def _headings(header_rows: list[Cells]) -> Cells:
    """One heading for each column, such as `支付比例 / 职工` from a header of two rows."""
    levels = [*(_spread(*pair) for pair in pairwise(header_rows)), header_rows[-1]]
    columns = zip(*levels, strict=True)
    return [_CHINESE_GAP.sub("", " / ".join(_distinct([*column]))) for column in columns]


def _under_headings(headings: Cells, row: Cells) -> Iterator[tuple[str, Cells]]:
    for heading, group in groupby(zip(headings, row, strict=True), key=lambda pair: pair[0]):
        yield heading, [cell for _, cell in group]


def _lists(table: Table, headings: Cells, top: list[Cells], body: list[int]) -> Iterator[Section]:
    """A section for each of the lists that stand side by side in the rows at `body`."""
    starts = _list_starts(headings, [table.rows[at] for at in body])
    for part in map(slice, starts, [*starts[1:], None]):
        filled = [at for at in body if any(table.rows[at][part])]
        header, rows = _joined(headings[part], [table.rows[at][part] for at in filled])
        _fill_down(rows, columns := Columns.of(header, rows))
        places = [table.places[at] if table.places else 0 for at in filled]
        titles = [*filter(None, (_distinct(row[part]) for row in top))]
        yield Section(table.name, header, rows, titles, places, table.unit, columns)


def _list_starts(headings: Cells, body: list[Cells]) -> list[int]:
    """Another list begins where the first heading comes again, or names follow an empty column."""
    runs = [
        (at, each) for at, each in enumerate(headings) if each and headings[at - 1 : at] != [each]
    ]
    words = [wording(heading).rpartition("/")[2] for _, heading in runs]
    starts, first = [0], 0
    for n, (at, heading) in enumerate(runs[:-1]):
        if n - first < 2:
            continue
        is_serial = bool(SERIAL_HEADING.fullmatch(words[n]))
        is_name = bool(NAME_HEADINGS[1].search(words[n]))
        is_key = is_serial or is_name or CODE_HEADING.search(words[n])
        repeats = heading == runs[first][1] and (is_key or words[n + 1] == words[first + 1])
        follows_gap = not headings[at - 1] and not any(row[at - 1] for row in body)
        has_names = any(map(NAME_HEADINGS[1].search, words[first:n]))
        if (
            repeats
            or (is_serial and words[n] == words[first])
            or (follows_gap and has_names and (is_serial or is_name))
        ):
            starts.append(at)
            first = n
    return starts


def _fill_down(rows: list[Cells], columns: Columns) -> None:
    """Repeat a name that is typed once in the rows below that leave it blank.

    A column in which the typist does repeat a text is left alone: there, empty means empty.
    """
    name, headings = columns.name, columns.headings
    if name is None or not any(headings):
        return
    inherited = {
        at
        for at in columns.data
        if (at <= name or VARIANT_HEADING.search(headings[at]))
        and not any(a[at] and a[at] == b[at] for a, b in pairwise(rows))
    }
    groups = {at for at in inherited - {*columns.codes} if _GROUP_HEADING.search(headings[at])}
    # A row that fills one of these is a level above the names, and has none.
    higher = {at for at in range(name) if columns.is_name_guessed or "名称" in headings[at]}
    for above, row in pairwise(rows):
        filled = [at for at in columns.data if row[at]]
        if not above[name] or (not row[name] and higher.intersection(filled)):
            continue
        blanks = [
            at
            for at in (groups if row[name] else inherited)
            if not row[at] and (at == name or at < min(filled, default=0))
        ]
        if blanks and _continues(above, row, filled, columns):
            for at in blanks:
                row[at] = above[at]


def _continues(above: Cells, row: Cells, filled: list[int], columns: Columns) -> bool:
    """Whether a row is an entry like the one above. A lone cell is rather a total or a heading."""
    if any(map(_NO_ENTRY.match, row)) or any(row[at] and not above[at] for at in columns.codes):
        return False
    alike = [at for at in filled if above[at] and at not in columns.codes]
    is_variant = any(VARIANT_HEADING.search(columns.headings[at]) for at in alike)
    return bool(alike) and (len(filled) > 1 or is_variant or len(columns.data) == 2)


def _joined(headings: Cells, body: list[Cells]) -> tuple[Cells, list[Cells]]:
    """Make one column of those that share a heading, and drop those that hold nothing."""
    edges = [*_column_starts(headings, body), len(headings)]
    columns = [
        slice(start, end)
        for start, end in pairwise(edges)
        if headings[start] or not any(headings) or any(row[start] for row in body)
    ]
    rows = [_without_spill(row, {*edges}) if len({*row}) < len(row) - 1 else [*row] for row in body]
    if len(columns) < len(headings):
        rows = [[" ".join(_distinct(row[column])) for column in columns] for row in rows]
    return [headings[column.start] for column in columns], rows


def _column_starts(headings: Cells, body: list[Cells]) -> Iterator[int]:
    """A gap between two headings belongs to the first, if no row has cells under both."""
    start = 0
    for at, heading in enumerate(headings):
        is_gap = not heading and any(headings[at:])
        continues = heading == headings[start] or (
            is_gap and not any(row[at] and any(row[start:at]) for row in body)
        )
        if not (at and headings[start] and continues):
            yield (start := at)


def _without_spill(row: Cells, edges: set[int]) -> Cells:
    """Keep a note or a category that is merged across columns in the first of them only.

    Equal neighbours may be separate cells. So a run of text counts as merged only if it fills the
    row, misses the `edges` of the header's columns, or covers a wide one and leaves the rest empty.
    """
    kept: Cells = []
    for cell, group in groupby(row):
        start, length = len(kept), len([*group])
        end = start + length
        is_label = not {*range(start, end)} <= edges and {*row[end:]} == {""}
        spills = length == len(row) or not {start, end} <= edges or is_label
        is_merged = length > 2 and spills and not _FIGURE.fullmatch(cell)
        kept += [cell] + ["" if is_merged else cell] * (length - 1)
    return kept
