"""Reads a web page, and the "XLS" and "DOC" of many web systems, which are HTML or XML."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from lxml import etree, html

from scrapy_nhsa.core.text import without_end_tags
from scrapy_nhsa.documents.html.lists import MARKER, number_lists
from scrapy_nhsa.documents.html.styles import BLOCKS, apply_styles
from scrapy_nhsa.documents.pieces import Embedded, Piece
from scrapy_nhsa.documents.superscripts import join_struck, struck
from scrapy_nhsa.documents.tables import as_text, from_spans, read_grid

_BLOCKS = BLOCKS | {"title"}
_EXCEL_UNSEEN = ("comment", "documentproperties", "excelworkbook", "worksheetoptions")


def read_markup(text: str) -> Iterator[Piece]:
    data = without_end_tags(text).encode()
    root = html.document_fromstring(data, html.HTMLParser(encoding="utf-8"))
    unseen = (etree.Comment, etree.PI, "script", "style", "xml", *_EXCEL_UNSEEN)
    etree.strip_elements(root, *unseen, with_tail=False)
    for body in root.iterfind("body"):
        apply_styles(body)
        number_lists(body)
    for is_text, group in groupby(_walk(root), lambda each: isinstance(each, str)):
        if is_text:
            lines = join_struck(as_text(group)).split("\n")
            yield from (f"{line.strip()}\n" for line in lines if line.strip())
        else:
            yield from (piece for table in group for piece in _table(table))
    yield from (Embedded() for each in root.iter("img") if each.get("src", "").startswith("data:"))


def _walk(element: html.HtmlElement) -> Iterator[str | html.HtmlElement]:
    """An element's text and its tables. A table that holds others only lays out the page."""
    if element.tag == "table" and element.find(".//table") is None:
        yield from (f"\n{each.text_content()}\n" for each in element.iterfind("caption"))
        yield element
    elif element.tag == "del" and element.find(".//table") is None:
        element.tag = "span"
        yield struck(as_text(_walk(element)))
    else:
        edge = "\n" * (element.tag in _BLOCKS)
        yield edge
        content = _content(element)
        if marker := element.get(MARKER):  # It stands on the item's first line, even in a `p`.
            first = next((x for x in content if not isinstance(x, str) or x.strip()), "")
            yield from [marker, first.lstrip() if isinstance(first, str) else first]
        yield from content
        yield edge


def _content(element: html.HtmlElement) -> Iterator[str | html.HtmlElement]:
    yield _spaces(element, element.text)
    for child in element:
        yield from _walk(child)
        yield _spaces(element, child.tail)


def _table(table: html.HtmlElement) -> Iterator[Piece]:
    rows = [*_excel_rows(table)] or [
        [
            (_text(cell), _number(cell, "rowspan", 1), _number(cell, "colspan", 1))
            for cell in row.iter("td", "th")
        ]
        for row in table.iter("tr")
    ]
    yield from read_grid(from_spans(rows)) if any(rows) else [f"{table.text_content()}\n"]


def _excel_rows(table: html.HtmlElement) -> Iterator[list[tuple[str, int, int]]]:
    """The rows of Excel's XML, in which a row or a cell may skip to a numbered place."""
    number = 0
    covered_to: dict[int, int] = {}  # The last row that merged cells reach, by column.
    for row in table.iter("row"):
        skipped = max(_number(row, "ss:index", 0) - number - 1, 0)
        yield from [[]] * skipped
        number, column = number + skipped + 1, 1
        cells: list[tuple[str, int, int]] = []
        for cell in row.iter("cell"):
            index = _number(cell, "ss:index", 0)
            while (is_covered := covered_to.get(column, 0) >= number) or column < index:
                cells += [("", 1, 1)] * (not is_covered)
                column += 1
            down, across = (_number(cell, f"ss:merge{way}", 0) for way in ("down", "across"))
            cells.append((_text(cell), down + 1, across + 1))
            covered_to |= dict.fromkeys(range(column, column + across + 1), number + down)
        yield cells


def _text(cell: html.HtmlElement) -> str:
    return join_struck(as_text(_walk(cell)))


def _spaces(parent: html.HtmlElement, text: str | None) -> str:
    return (text or "") if parent.tag == "pre" else re.sub(r"[ \t\r\n]+", " ", text or "")


def _number(element: html.HtmlElement, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if re.fullmatch("[0-9]{1,4}", value) else default
