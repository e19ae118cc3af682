"""Reads ODS workbooks, which keep each cell's text as it is shown."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element

from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.package import attribute, local_name, optional_part, parse, resolve
from scrapy_nhsa.documents.pictures import picture_in, picture_kind, points
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.sheets.font_style import FontStyle
from scrapy_nhsa.documents.sheets.headers import ods_headers
from scrapy_nhsa.documents.superscripts import join_struck
from scrapy_nhsa.documents.tables import MAX_PLACES, Cell, read_grid

MIMETYPE = b"application/vnd.oasis.opendocument.spreadsheet"

_MAX_COLUMNS = 16_384
_VALUES = ("string-value", "value", "date-value", "time-value", "boolean-value")
_SPACES = {"s", "tab", "line-break"}


def read_ods(package: ZipFile) -> Iterator[Piece]:
    if b"encryption-data" in package.read("META-INF/manifest.xml"):
        raise UnreadableError("encrypted", "it needs a password")
    root = parse(package, "content.xml")
    etree.strip_elements(root, "{*}annotation", "{*}tracked-changes", with_tail=False)
    reader = _Reader([styles := optional_part(package, "styles.xml"), root])
    for table in root.iterfind("{*}body/{*}spreadsheet/{*}table"):
        if rows := reader.rows(table):
            name = attribute(table, "name")
            yield f"{name}\n"
            yield from read_grid([*rows.values()], name, sheet_rows=[*rows])
    yield from [Flaw.UNCALCULATED] * reader.uncalculated
    yield from dict.fromkeys(ods_headers(root, styles))
    for paragraph in root.iterfind("{*}body//{*}p"):
        if not local_name(paragraph.getparent()).endswith("table-cell"):  # It is in a shape.
            yield f"{join_struck(reader.text(paragraph, FontStyle()))}\n"
    for frame in root.iter("{*}frame"):
        if next(frame.iter("{*}object", "{*}object-ole"), None) is not None:
            yield Flaw.EMBEDDED
        elif (image := frame.find("{*}image")) is not None:
            part = resolve("content.xml", attribute(image, "href"))
            kind = picture_kind(*(points(attribute(frame, x)) for x in ("width", "height")))
            yield picture_in(package, part, kind) or Flaw.EMBEDDED


class _Reader:
    def __init__(self, parts: list[Element]) -> None:
        self.uncalculated = 0
        self._places = 0
        self._settings: dict[str, dict[str, Any]] = {}
        for style in (style for part in parts for style in part.iterfind("*/{*}style")):
            inherited = self._settings.get(attribute(style, "parent-style-name"), {})
            own = _settings(style.find("{*}text-properties"))
            self._settings[attribute(style, "name")] = inherited | own

    def rows(self, table: Element) -> dict[int, list[Cell]]:
        """Its rows that hold text, by number. ODS stores a run of equal rows or cells once."""
        styles: list[str] = []
        for column in table.iter("{*}table-column"):
            count = min(_count(column, "columns-repeated"), _MAX_COLUMNS - len(styles))
            styles += [attribute(column, "default-cell-style-name")] * count
        rows: dict[int, dict[int, Cell]] = {}
        top = 0
        for row in table.iter("{*}table-row"):
            left, height = 0, _count(row, "rows-repeated")
            for element in row:
                width = _count(element, "columns-repeated")
                if text := self._cell(element, styles[left] if left < len(styles) else ""):
                    down, across = (_count(element, f"{x}-spanned") for x in ("rows", "columns"))
                    self._spend(max(height, down) * max(width, across))
                    merged = Cell(text) if down * across > 1 else None
                    for y in range(top, top + max(height, down)):
                        for x in range(left, left + max(width, across)):
                            rows.setdefault(y, {})[x] = merged or Cell(text)
                left += width
            top += height
        first, empty = min(map(min, rows.values()), default=0), Cell()
        self._spend(sum(max(row) + 1 - first - len(row) for row in rows.values()))
        return {
            y + 1: [rows[y].get(x, empty) for x in range(first, max(rows[y]) + 1)]
            for y in sorted(rows)
        }

    def text(self, element: Element, outer: FontStyle) -> str:
        look = self._look(attribute(element, "style-name"), outer)
        text = look.show(element.text or "")
        for child in element:
            text += " " if local_name(child) in _SPACES else self.text(child, look)
            text += look.show(child.tail or "")
        return text

    def _cell(self, cell: Element, column_style: str) -> str:
        if local_name(cell) != "table-cell" or not (len(cell) or len(cell.attrib)):
            return ""  # A merged cell may cover one that still has text.
        look = self._look(attribute(cell, "style-name", column_style), FontStyle())
        if paragraphs := cell.findall("{*}p"):
            return join_struck(" ".join(self.text(each, look) for each in paragraphs)).strip()
        value = next(filter(None, (attribute(cell, name) for name in _VALUES)), "")
        self.uncalculated += bool(not value and attribute(cell, "formula"))
        return look.show(value)

    def _look(self, style: str, outer: FontStyle) -> FontStyle:
        settings = self._settings.get(style)
        return replace(outer, **settings) if settings else outer

    def _spend(self, places: int) -> None:
        self._places += places
        if self._places > MAX_PLACES:
            raise UnreadableError("too_large", f"its cells cover over {MAX_PLACES:,} places")


def _settings(font: Element | None) -> dict[str, Any]:
    """The fields of a FontStyle that a style sets."""
    found: dict[str, Any] = {}
    if name := attribute(font, "font-name") or attribute(font, "font-family"):
        found["font"] = name.strip("'")
    if position := attribute(font, "text-position").partition(" ")[0].rstrip("%"):
        found["shift"] = {"super": 1, "sub": -1}.get(position) or float(position)
    if lines := {attribute(font, f"text-line-through-{x}") for x in ("style", "type")} - {""}:
        found["is_struck"] = "none" not in lines
    return found


def _count(element: Element, what: str) -> int:
    return max(int(attribute(element, f"number-{what}", "1")), 1)
