"""Reads workbooks (XLSX, XLS and ET) and CSV, with a line for each row."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO, StringIO
from zipfile import ZipFile

import python_calamine

from scrapy_nhsa.documents.model import Table, UnreadableError
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.sheets.cell_formats import Formats, XlsFormats, XlsxFormats
from scrapy_nhsa.documents.sheets.cells import shown
from scrapy_nhsa.documents.sheets.drawings import xls_drawings, xlsx_drawings
from scrapy_nhsa.documents.sheets.headers import xls_headers
from scrapy_nhsa.documents.tables import MAX_PLACES, Cell, Grid, read_grid


def read_workbook(data: bytes, package: ZipFile | None = None) -> Iterator[Piece]:
    """`package` is the same file, opened, if it is a ZIP."""
    book = python_calamine.CalamineWorkbook.from_filelike(BytesIO(data))
    xlsx, xls = cache(XlsxFormats), cache(lambda: XlsFormats(data, book.sheet_names))
    headers: list[str] = []
    for name in book.sheet_names:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except python_calamine.CalamineError as error:
            if "limit exceeded" in str(error):
                raise UnreadableError("too_large", str(error)) from error
            raise
        try:
            formats = (xlsx(package) if package else xls()).of(name)
        except MemoryError:
            raise
        except Exception:  # xlrd has no one error for damage. The cells still have their values.
            formats = Formats()
            yield from [Flaw.UNFORMATTED] * (sheet.start is not None)
        if sheet.start is not None:
            yield f"{name}\n"
            grid = _grid(sheet, sheet.start[1], formats)
            _merge(grid, sheet, sheet.start[1])
            yield from read_grid(grid, name, sheet_rows=range(1, len(grid) + 1))
        yield from [Flaw.UNCALCULATED] * len(formats.uncalculated)
        headers += formats.headers
    yield from dict.fromkeys(headers if package else xls_headers(data))
    yield from xlsx_drawings(package) if package else xls_drawings(data, xls())


def read_delimited(text: str) -> Iterator[Piece]:
    """A CSV or tab-separated file: its text as typed, and its rows."""
    delimiter = max("\t,;", key=text.count)
    if hint := re.match('sep=([^"\n])\n', text):  # Excel obeys this line, and does not show it.
        delimiter, text = hint[1], text[hint.end() :]
    yield text
    rows = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
    grid = [[*map(Cell, row)] for row in rows]
    pieces = read_grid(grid, sheet_rows=range(1, len(grid) + 1))
    yield from (piece for piece in pieces if isinstance(piece, Table))


def _grid(sheet: python_calamine.CalamineSheet, first_column: int, formats: Formats) -> Grid:
    empty = Cell()
    grid: Grid = []
    for number, row in enumerate(sheet.iter_rows()):  # From row 0, but the first used column.
        grid.append([])
        if row.count("") < len(row) or number in formats.texts:  # An error has no value.
            codes, texts = formats.codes.get(number, {}), formats.texts.get(number, {})
            grid[-1] += (
                Cell(texts.get(at) or shown(value, codes.get(at, "")))
                if value != "" or at in texts
                else empty
                for at, value in enumerate(row, first_column)
            )
            for at, look in formats.looks.get(number, {}).items():
                if not texts.get(at) and 0 <= (column := at - first_column) < len(row):
                    grid[-1][column] = Cell(look.show(grid[-1][column].text))
    for number, at in formats.uncalculated:
        if number < len(grid) and 0 <= (column := at - first_column) < len(grid[number]):
            grid[number][column] = empty
    return grid


def _merge(grid: Grid, sheet: python_calamine.CalamineSheet, first_column: int) -> None:
    """Put each merged cell in all the places that it covers."""
    places = 0
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        left, right = left - first_column, right - first_column
        if top >= len(grid) or not 0 <= left < len(grid[top]):
            continue
        cell, width = grid[top][left], min(right + 1, len(grid[top])) - left
        for cells in filter(None, grid[top : bottom + 1]):
            cells[left : left + width] = [cell] * width
        if (places := places + width * (min(bottom, len(grid)) - top + 1)) > 4 * MAX_PLACES:
            raise UnreadableError("too_large", f"its merged cells cover over {places:,} places")
