"""Rebuilds a body's tables as plain grids, in which every cell stands in its own column."""

import re
from itertools import groupby

from lxml import etree
from lxml.html import HtmlElement

from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.documents.tables import TableTooLargeError, unmerge

MAX_PLACES = 1_000_000
"""Places in all the tables of one body, counting those that merged cells cover."""

Grid = list[list[HtmlElement | None]]
"""A table's rows, equally long. A merged cell stands in every place that it covers."""

_SPAN = re.compile(r"\s*\+?0*([0-9]{1,9})")
_MAX_COLSPAN = 1_000  # As in a browser.
_PARTS = ("table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th")


def rebuild_tables(body: HtmlElement) -> dict[HtmlElement, Grid]:
    """Give each table equally long rows without merged cells, and return its grid.

    A merged cell stays in its first place, and empty cells fill the others. A table that only
    arranges the page becomes ordinary blocks, as does one inside another's cell.
    """
    grids: dict[HtmlElement, Grid] = {}
    room = MAX_PLACES
    for table in reversed(body.findall(".//table")):  # Inner tables come first.
        try:
            grid = _lay_out(table, room)
        except TableTooLargeError as error:
            message = f"the body's tables and merged cells cover over {MAX_PLACES:,} places"
            raise LayoutError(message) from error
        room -= sum(map(len, grid))
        cells = list(dict.fromkeys(cell for row in grid for cell in row if cell is not None))
        is_frame = len(grid) == 1 and table.find(".//table") is not None
        for cell in cells:
            cell.drop_tree()
            cell.tail = None
        _to_blocks(table)  # What remains, such as a caption, shows above the rows.
        if is_frame or all(len(row) <= 1 for row in grid):
            for cell in cells:
                cell.tag = "div"
            table.extend(cells)
        else:
            grids[_write(grid, table)] = grid
    for stray in list(body.iter(*_PARTS)):
        if next(stray.iterancestors("table"), stray) not in grids:
            stray.tag = "div"
    return {table: grids[table] for table in body.iter("table") if table in grids}


def _lay_out(table: HtmlElement, room: int) -> Grid:
    rows = _parts(table, ("tr",), ("table",))
    groups = [list(group) for _, group in groupby(rows, key=lambda row: row.getparent())]
    groups.sort(key=lambda group: {"thead": -1, "tfoot": 1}.get(group[0].getparent().tag, 0))
    grid: Grid = []
    for group in groups:  # No cell reaches past the end of its group of rows.
        spans = [
            [
                (cell, _span(cell, "rowspan") or len(group), _span(cell, "colspan", _MAX_COLSPAN))
                for cell in _parts(row, ("td", "th"), ("tr", "table"))
            ]
            for row in group
        ]
        laid_out = unmerge(spans, repeat=True, limit=room)
        room -= sum(map(len, laid_out))
        grid += laid_out
    # A column in which no cell begins has no width. Word makes many.
    begins = {
        cell: at for row in grid for at, cell in reversed([*enumerate(row)]) if cell is not None
    }
    columns = sorted(set(begins.values()))
    if len(grid) * len(columns) > room + sum(map(len, grid)):
        raise TableTooLargeError
    return [[row[at] if at < len(row) else None for at in columns] for row in grid]


def _parts(whole: HtmlElement, tags: tuple[str, ...], owners: tuple[str, ...]) -> list[HtmlElement]:
    """The rows of a table or the cells of a row, also where stray tags stand around them."""
    return [part for part in whole.iter(*tags) if next(part.iterancestors(*owners)) is whole]


def _span(cell: HtmlElement, name: str, most: int = MAX_PLACES) -> int:
    found = _SPAN.match(cell.get(name, ""))
    return min(int(found[1]), most) if found else 1


def _to_blocks(element: HtmlElement) -> None:
    for part in element.iter(*_PARTS):
        part.tag = "div"


def _write(grid: Grid, parent: HtmlElement) -> HtmlElement:
    table, placed = etree.SubElement(parent, "table"), {None}
    for cells in grid:
        row = etree.SubElement(table, "tr")
        for cell in cells:
            if cell is None or cell in placed:
                etree.SubElement(row, "td")
                continue
            placed.add(cell)
            _to_blocks(cell)
            cell.tag = "td"
            cell.attrib.clear()
            row.append(cell)
    return table
