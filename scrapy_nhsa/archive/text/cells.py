"""A workbook's cells as the sheet shows them: `10%` and `12.50`, where it stores 0.1 and 12.5."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import cache
from posixpath import basename
from zipfile import ZipFile

from lxml import etree

Codes = dict[int, dict[int, str]]
"""A sheet's number formats, by row and column from 0."""

# The formats that a workbook only numbers, as Excel shows them in China.
_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"},
    **{31: "yyyy年m月d日", 57: "yyyy年m月", 58: "m月d日"},
}
_PADDING = re.compile(r"[_*].|\[(?![<>=])[^]]*]")
_TEXT = r'((?:"[^"]*"|\\.|[ ¥￥$%()\u3000-\u9fff])*)'
_NUMBER = re.compile(rf"{_TEXT}(?=[#0])([#,]*)(0*)(?:\.(0*)(#*))?{_TEXT}")
_DATE = re.compile("(yyyy年)?mm?月(dd?日)?")
_PARSING = {"resolve_entities": False, "huge_tree": True}
_DAMAGE = (LookupError, ValueError, etree.XMLSyntaxError)


def shown(value: object, code: str = "") -> str:
    """By its format, if that is a plain number's or a Chinese date's. Else just the value."""
    code = _first_section(code)
    if isinstance(value, date) and _DATE.fullmatch(pattern := _unquoted(code)):
        parts = {"y": value.year, "m": value.month, "d": value.day}
        return re.sub("[ymd]+", lambda part: f"{parts[part[0][0]]:0{len(part[0])}}", pattern)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    # A spreadsheet keeps 15 digits, so 0.1 + 0.2 reads 0.3 and 2000.0 reads 2000.
    plain = str(int(value)) if float(value).is_integer() else f"{value:.15g}"
    if not (match := _NUMBER.fullmatch(code)):
        return plain
    before, grouping, whole, fixed, optional, after = match.groups("")
    number = abs(Decimal(plain)) * 100 ** re.sub(r'"[^"]*"|\\.', "", code).count("%")
    with localcontext(rounding=ROUND_HALF_UP):
        figure = f"{number:{',' * (',' in grouping)}.{len(fixed + optional)}f}"
    units, _, decimals = figure.partition(".")
    figure = f"{units.zfill(len(whole))}.{decimals.rstrip('0').ljust(len(fixed), '0')}".rstrip(".")
    return f"{'-' * (value < 0)}{_unquoted(before)}{figure}{_unquoted(after)}"


@cache
def _first_section(code: str) -> str:
    return _PADDING.sub("", code).partition(";")[0]


def _unquoted(text: str) -> str:
    return re.sub(r'["\\]', "", text)


class NumberFormats:
    """Calamine gives no formats. A part that is missing or damaged costs only them."""

    def __init__(self, package: ZipFile) -> None:
        self._package = package
        self._styles: dict[int, str] = {}
        self._parts: dict[str, str] = {}
        with suppress(*_DAMAGE):
            self._styles, self._parts = _styles(package), _sheet_parts(package)

    def of(self, sheet: str) -> Codes:
        found: Codes = {}
        with suppress(*_DAMAGE):
            if self._styles:
                for row, column, style in _cells(self._package, self._parts[sheet]):
                    if style in self._styles:
                        found.setdefault(row, {})[column] = self._styles[style]
        return found


def _parse(package: ZipFile, part: str) -> etree._Element:
    return etree.fromstring(package.read(part), etree.XMLParser(**_PARSING))


def _styles(package: ZipFile) -> dict[int, str]:
    """The format of each cell style that has one."""
    root = _parse(package, "xl/styles.xml")
    own = root.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in own}
    ids = (int(xf.get("numFmtId", 0)) for xf in root.iterfind("{*}cellXfs/{*}xf"))
    return {style: codes[id] for style, id in enumerate(ids) if id in codes}


def _sheet_parts(package: ZipFile) -> dict[str, str]:
    links = _parse(package, "xl/_rels/workbook.xml.rels").iterfind("{*}Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    ids = {
        each.get("name"): each.xpath("string(@*[local-name() = 'id'])")
        for each in _parse(package, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
    }
    return {
        name: f"xl/worksheets/{basename(targets[id])}" for name, id in ids.items() if id in targets
    }


def _cells(package: ZipFile, part: str) -> Iterator[tuple[int, int, int]]:
    """Row, column and style. A row or a cell that names no place follows the one before it."""
    number = 0
    with package.open(part) as stream:
        for _, row in etree.iterparse(stream, tag="{*}row", **_PARSING):
            number, column = int(row.get("r", number + 1)), 0
            for cell in row.iterchildren("{*}c"):
                column = _column(cell.get("r", "").rstrip("0123456789")) or column + 1
                if len(cell) and cell.get("t", "n") in ("n", "d"):
                    yield number - 1, column - 1, int(cell.get("s", 0))
            row.clear()


@cache
def _column(letters: str) -> int:
    return _column(letters[:-1]) * 26 + ord(letters[-1].upper()) - 64 if letters else 0
