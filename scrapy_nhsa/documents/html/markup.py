"""Reads a web page, and the "XLS" and "DOC" of many web systems, which are HTML or XML."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from html import unescape
from itertools import groupby

from lxml import etree, html

from scrapy_nhsa.core.text import INVISIBLE, without_end_tags
from scrapy_nhsa.documents.html.lists import MARKER, number_lists
from scrapy_nhsa.documents.html.styles import BLOCKS, apply_styles, style_of
from scrapy_nhsa.documents.pictures import picture_kind, points
from scrapy_nhsa.documents.pieces import MIN_STRIPS, Flaw, Piece
from scrapy_nhsa.documents.sheets.cells import shown
from scrapy_nhsa.documents.superscripts import join_struck, struck
from scrapy_nhsa.documents.tables import as_text, from_spans, read_grid

_BLOCKS = BLOCKS | {"title"}
_SHOW_FILES = ("img", "image", "v:imagedata", "iframe", "frame", "embed", "object")
_SOURCES = ("data-src", "src", "srcset", "data", "href", "xlink:href")
_EXCEL_UNSEEN = ("comment", "documentproperties", "excelworkbook", "worksheetoptions")
_EXCEL_STYLE = re.compile(r'ss:ID="([^"]*)"[^>]*(?<!/)>((?:(?!ss:ID=).)*?)</(?:ss:)?Style>', re.S)
_EXCEL_FORMAT = re.compile(r'NumberFormat ss:Format="([^"]*)"')
_NAMED_FORMATS = {"Percent": "0.00%", "Fixed": "0.00", "Standard": "#,##0.00"}
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d+)?(?:[Ee][-+]?\d\d?)?")
_CSS_IGNORED = re.compile(r"/\*.*?\*/|<!--|-->|@[^{};]*\{(?:[^{}]|\{[^{}]*\})*\}", re.S)
_SIMPLE_SELECTOR = re.compile(r"[\w-]*(?:[.#][\w-]+)?")


def read_markup(text: str, is_beside: Callable[[str], bool]) -> Iterator[Piece]:
    """`is_beside` tells whether what a link leads to came with the page, and so is read too."""
    data = without_end_tags(text).encode()
    root = html.document_fromstring(data, html.HTMLParser(encoding="utf-8"))
    _apply_style_sheets(root)
    _apply_number_formats(root, text)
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
    yield from _pictures(root, is_beside)


def _pictures(root: html.HtmlElement, is_beside: Callable[[str], bool]) -> Iterator[Flaw]:
    """The pictures and frames that the page shows, and that are not read. None is fetched."""
    lines = set()
    for element in root.iter(*_SHOW_FILES):
        source = next(filter(None, map(element.get, _SOURCES)), "").strip()
        sides = (style_of(element).get(x) or element.get(x, "") for x in ("width", "height"))
        if picture_kind(*(points(side, "px") for side in sides)) == "line":
            lines.add(source)
        elif source.startswith("data:"):
            yield Flaw.EMBEDDED
        elif source not in ("", "about:blank") and not is_beside(source):
            yield Flaw.LINKED
    yield from [Flaw.SLICED] * (len(lines) >= MIN_STRIPS)


def _apply_style_sheets(root: html.HtmlElement) -> None:
    """Copy the rules for a tag, a class or an id into `style` attributes."""
    rules: dict[str, str] = {}
    for sheet in root.iter("style"):
        for rule in _CSS_IGNORED.sub("", sheet.text or "").split("}"):
            targets, _, declarations = rule.partition("{")
            for selector in filter(_SIMPLE_SELECTOR.fullmatch, map(str.strip, targets.split(","))):
                rules[selector] = f"{rules.get(selector, '')};{declarations}"
    for element in root.iter(etree.Element) if rules else ():
        names = [f".{name}" for name in element.get("class", "").split()]
        selectors = [element.tag, *names, *(element.tag + name for name in names)]
        found = [rules[each] for each in (*selectors, f"#{element.get('id')}") if each in rules]
        if found:
            element.set("style", INVISIBLE.sub("", ";".join([*found, element.get("style", "")])))


def _apply_number_formats(root: html.HtmlElement, source: str) -> None:
    """Write the numbers of Excel's XML as it shows them."""
    codes = {}
    for id, style in _EXCEL_STYLE.findall(source):
        if found := _EXCEL_FORMAT.search(style):
            is_named = re.fullmatch("[A-Za-z/ ]+", code := unescape(found[1]))
            codes[id] = _NAMED_FORMATS.get(code, "") if is_named else code
    for data in root.iter("data") if codes else ():
        styled = (each.get("ss:styleid") for each in data.iterancestors("cell", "row"))
        code = codes.get(next(filter(None, styled), ""), "")
        if code and data.get("ss:type") == "Number" and _NUMBER.fullmatch(data.text or ""):
            data.text = shown(float(data.text), code)


def _lays_out_page(table: html.HtmlElement) -> bool:
    """Whether so many of a table's cells hold tables that it is no table of data."""
    if table.find(".//table") is None:
        return False
    cells = [cell for row in _own_rows(table) for cell in row.iterchildren("td", "th")]
    return 5 * sum(cell.find(".//table") is not None for cell in cells) >= len(cells)


def _own_rows(table: html.HtmlElement) -> Iterator[html.HtmlElement]:
    return (row for row in table.iter("tr") if next(row.iterancestors("table")) is table)


def _walk(element: html.HtmlElement) -> Iterator[str | html.HtmlElement]:
    """An element's text and its tables."""
    if element.tag == "table" and not _lays_out_page(element):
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
            if next(cell.iterancestors("tr")) is row
        ]
        for row in _own_rows(table)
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
    parts = ([each] if isinstance(each, str) else _table(each) for each in _walk(cell))
    return join_struck(as_text(piece for part in parts for piece in part))


def _spaces(parent: html.HtmlElement, text: str | None) -> str:
    return (text or "") if parent.tag == "pre" else re.sub(r"[ \t\r\n]+", " ", text or "")


def _number(element: html.HtmlElement, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if re.fullmatch("[0-9]{1,4}", value) else default
