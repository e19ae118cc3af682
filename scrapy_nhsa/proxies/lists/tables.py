"""Finds the entries of plain text, of CSV and of HTML tables."""

import csv
import re
from collections.abc import Iterator, Sequence

from parsel import Selector

from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists.entries import Entries, has_column, is_proxy

_CELL_LINES = 5
_HEADER_LENGTH = 10_000
_DELIMITERS = ",;\t|，"


def text_entries(text: str) -> Entries:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for position, (_, line) in enumerate(lines[:10]):
        if len(line) > _HEADER_LENGTH or re.search(r"[.:]\d{2}", line):
            continue
        delimiter = max(_DELIMITERS, key=line.count)
        if delimiter not in line and re.search(r"(?i)\s(port|端口)\b", line):
            delimiter = " "
        rows = _rows(lines[position:], delimiter)
        _, header = next(rows)
        if has_column(header):
            # What stands above a header is a title, unless it is a proxy.
            yield from ((f"line {n}", top) for n, top in lines[:position] if is_proxy(top))
            for number, cells in rows:
                yield from _row(f"line {number}", header, cells)
            return
    yield from ((f"line {number}", line) for number, line in lines)


def _rows(lines: Sequence[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows of CSV. A quoted cell may span lines; an unclosed quote spoils only its own line."""
    position = 0
    while position < len(lines):
        number, line = lines[position]
        window = (f"{text.strip(' ')}\n" for _, text in lines[position : position + _CELL_LINES])
        reader = csv.reader(window, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield number, next(reader)
            position += reader.line_num
        except csv.Error:
            yield number, [cell.strip(' "') for cell in line.split(delimiter)]
            position += 1


def _row(place: str, header: Sequence[str], cells: Sequence[str]) -> Entries:
    if not any(cell.strip() for cell in cells) or cells == header:
        return
    if len(header) == 1 < len(cells):  # The comma is a note's, or a password's.
        yield place, ",".join(cells)
    elif "".join(cells[len(header) :]).strip() and has_column(header, "password"):
        problem = "it has more cells than the header; quote those with a delimiter"
        yield place, ProxyListError(problem)
    else:
        yield place, dict(zip(header, cells, strict=False))


def html_entries(text: str) -> Entries:
    page, found = Selector(text=text, type="html"), False
    for table in page.xpath("//table"):
        header: list[str] = []
        for number, row in enumerate(table.xpath("tr|*/tr"), 1):
            cells = [cell.xpath("normalize-space()").get("") for cell in row.xpath("td|th")]
            if header:
                yield from _row(f"row {number}", header, cells)
            elif has_column(cells):
                header, found = cells, True
            elif cells and re.fullmatch(r"[\d.]{7,15}(:\d+)?", cells[0]):
                found = True
                yield f"row {number}", cells[0] if ":" in cells[0] else cells[:2]
    if not found:
        pieces = page.xpath("//body//text()[not(parent::script|parent::style)]").getall()
        lines = [line for line in "\n".join(pieces).split() if "." in line and is_proxy(line)]
        if not lines:
            raise ProxyListError("it is a web page with no table of proxies")
        yield from ((f"entry {number}", line) for number, line in enumerate(lines, 1))
