"""What calamine leaves out of a workbook: number formats, scripts, strikes and errors like #N/A."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from io import StringIO
from itertools import pairwise
from typing import Any
from zipfile import ZipFile

import xlrd
from lxml import etree

from scrapy_nhsa.documents.package import XML_OPTIONS, attribute, optional_part, relationships
from scrapy_nhsa.documents.sheets.font_style import FontStyle
from scrapy_nhsa.documents.sheets.headers import xlsx_headers
from scrapy_nhsa.documents.sheets.xls_records import uncalculated
from scrapy_nhsa.documents.superscripts import join_struck

# The formats that a workbook only numbers, as Excel shows them in China.
_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"},
    **{5: "¥#,##0", 6: "¥#,##0", 7: "¥#,##0.00", 8: "¥#,##0.00", 12: "# ?/?", 13: "# ??/??"},
    **{37: "#,##0", 38: "#,##0", 39: "#,##0.00", 40: "#,##0.00", 41: "#,##0", 43: "#,##0.00"},
    **{31: "yyyy年m月d日", 57: "yyyy年m月", 58: "m月d日"},
}
_SHIFTS = {"superscript": 1, "subscript": -1, 1: 1, 2: -1}
_LOOKS = re.compile(b"vertAlign|strike|Symbol|Wingdings")


@dataclass(slots=True)
class Formats:
    """A sheet's number formats, its rich or failed cells' texts, and its cells' looks, by place."""

    codes: dict[int, dict[int, str]] = field(default_factory=dict)
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    looks: dict[int, dict[int, FontStyle]] = field(default_factory=dict)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)
    """The formulas that have no saved result."""
    headers: list[str] = field(default_factory=list)
    """The lines of an XLSX sheet's printed headers and footers."""


class XlsxFormats:
    """Reads the `Formats` of an XLSX workbook's sheets."""

    def __init__(self, package: ZipFile) -> None:
        self._package = package
        book, styles = (optional_part(package, f"xl/{x}.xml") for x in ("workbook", "styles"))
        links, sheets = relationships(package, "xl/workbook.xml"), book.iter("{*}sheet")
        self._parts = {each.get("name"): links.get(attribute(each, "id"), "") for each in sheets}
        self._styles, self._looks = _codes(styles), _looks(styles)
        self._no_results = {""}
        if attribute(book.find("{*}calcPr"), "fullCalcOnLoad") in ("1", "true"):
            self._no_results |= {"0", "0.0"}  # What libraries write in place of a result.
        self._rich: dict[str, etree._Element] = {}
        with suppress(KeyError):  # It may have no shared strings.
            if self._looks or _LOOKS.search(package.read("xl/sharedStrings.xml")):
                strings = enumerate(optional_part(package, "xl/sharedStrings.xml").iter("{*}si"))
                self._rich = {str(at): si for at, si in strings if si.find("{*}r") is not None}

    def of(self, name: str) -> Formats:
        found = Formats()
        for row, column, cell in _cells(self._package, self._parts[name], found.headers):
            kind, style = cell.get("t", "n"), int(cell.get("s", 0))
            if cell[0].tag.endswith("}f") and not self._has_result(cell):
                found.uncalculated.append((row, column))
            if style in self._looks:
                found.looks.setdefault(row, {})[column] = self._looks[style]
            if code := self._styles.get(style):
                found.codes.setdefault(row, {})[column] = code
            if kind == "e":
                found.texts.setdefault(row, {})[column] = cell.findtext("{*}v", "")
            elif kind == "inlineStr" or (kind == "s" and self._rich):
                string = self._rich.get(cell.findtext("{*}v"), cell[-1])
                text = _rich_text(string, self._looks.get(style, FontStyle()))
                found.texts.setdefault(row, {})[column] = text
        return found

    def _has_result(self, cell: etree._Element) -> bool:
        if cell.get("t") in ("str", "inlineStr"):  # A text may well be empty.
            return len(cell) > 1
        return cell.findtext("{*}v", "") not in self._no_results


class XlsFormats:
    """Reads the `Formats` of an XLS workbook's sheets."""

    def __init__(self, data: bytes, sheets: list[str]) -> None:
        self._data, self._sheets, self._uncalculated = data, sheets, uncalculated(data)

    @cached_property
    def _book(self) -> Any:
        return xlrd.open_workbook(
            file_contents=self._data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=StringIO(),
        )

    def of(self, name: str) -> Formats:
        book, found, number = self._book, Formats(), self._sheets.index(name)
        found.uncalculated = [(y, x) for each, y, x in self._uncalculated if each == number]
        sheet = book.sheet_by_name(name)
        looks = [replace(_xls_look(font), shift=0) for font in book.font_list]
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.value != "" and (look := looks[book.xf_list[cell.xf_index].font_index]):
                    found.looks.setdefault(row, {})[column] = look
                if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE, xlrd.XL_CELL_TEXT):
                    key = book.xf_list[cell.xf_index].format_key
                    code = _BUILT_IN.get(key) or book.format_map[key].format_str or ""
                    found.codes.setdefault(row, {})[column] = code
                elif cell.ctype == xlrd.XL_CELL_ERROR:
                    error = xlrd.error_text_from_code[cell.value]
                    found.texts.setdefault(row, {})[column] = error
        for (row, column), runs in sheet.rich_text_runlist_map.items():
            cell = sheet.cell(row, column)
            first = (0, book.xf_list[cell.xf_index].font_index)
            found.texts.setdefault(row, {})[column] = self.rich(cell.value, [first, *runs])
        book.unload_sheet(name)
        return found

    def rich(self, text: str, runs: list[tuple[int, int]]) -> str:
        """`runs` say where each font starts."""
        with suppress(Exception):  # The sheets are marked if xlrd cannot open the file.
            parts = (
                _xls_look(self._book.font_list[font]).show(text[start:end])
                for (start, font), (end, _) in pairwise([(0, 0), *runs, (len(text), 0)])
            )
            return join_struck("".join(parts))
        return text


def _xls_look(font: Any) -> FontStyle:
    return FontStyle(font.name, _SHIFTS.get(font.escapement, 0), bool(font.struck_out))


def _xlsx_look(font: etree._Element) -> FontStyle:
    name = attribute(next(font.iter("{*}name", "{*}rFont"), None), "val")
    shift = _SHIFTS.get(attribute(font.find("{*}vertAlign"), "val"), 0)
    return FontStyle(name, shift, _is_on(font.find("{*}strike")))


def _rich_text(string: etree._Element, cell: FontStyle) -> str:
    """The text of a string whose runs change what it says. A run with no font has the cell's."""
    runs = [
        (run.findtext("{*}t", ""), cell if (own := run.find("{*}rPr")) is None else _xlsx_look(own))
        for run in string.iterfind("{*}r")
    ]
    if not runs or not (cell or any(look for _, look in runs)):
        return ""
    runs.insert(0, (string.findtext("{*}t", ""), cell))
    return join_struck("".join(look.show(text.replace("_x000D_", "")) for text, look in runs))


def _is_on(setting: etree._Element | None) -> bool:
    return setting is not None and setting.get("val") not in ("0", "false")


def _looks(root: etree._Element) -> dict[int, FontStyle]:
    """The look of each cell style that has one. A whole cell is no superscript of anything."""
    fonts = [replace(_xlsx_look(font), shift=0) for font in root.iterfind("{*}fonts/{*}font")]
    looks = {str(id): look for id, look in enumerate(fonts) if look}
    ids = (xf.get("fontId") for xf in root.iterfind("{*}cellXfs/{*}xf"))
    return {style: looks[id] for style, id in enumerate(ids) if id in looks}


def _codes(root: etree._Element) -> dict[int, str]:
    """The format of each cell style that has one."""
    own = root.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in own}
    ids = (int(xf.get("numFmtId", 0)) for xf in root.iterfind("{*}cellXfs/{*}xf"))
    return {style: codes[id] for style, id in enumerate(ids) if id in codes}


def _cells(
    package: ZipFile, part: str, headers: list[str]
) -> Iterator[tuple[int, int, etree._Element]]:
    """Each filled cell, with its row and column. One that names no place follows the last.

    The printed headers, which stand after all cells, are added to `headers`.
    """
    number = 0
    with package.open(part) as stream:
        rows = etree.iterparse(stream, tag="{*}row", **XML_OPTIONS)
        for _, row in rows:
            number, column = int(row.get("r", number + 1)), 0
            for cell in row.iterchildren("{*}c"):
                column = _column(cell.get("r", "").rstrip("0123456789")) or column + 1
                if len(cell):
                    yield number - 1, column - 1, cell
            row.clear()
        headers += xlsx_headers(rows.root)


@cache
def _column(letters: str) -> int:
    return _column(letters[:-1]) * 26 + ord(letters[-1].upper()) - 64 if letters else 0
