"""An article's body as a reader sees it: as plain text, as Markdown, and its tables as rows."""

import copy
import re
from dataclasses import dataclass
from functools import cache

from lxml import etree
from lxml.html import HtmlElement

from scrapy_nhsa.core.text import INVISIBLE
from scrapy_nhsa.documents.html.boilerplate import CLOSING_LINE
from scrapy_nhsa.documents.html.lists import MARKER, number_lists
from scrapy_nhsa.documents.html.markdown import to_markdown
from scrapy_nhsa.documents.html.styles import BLOCKS, apply_styles
from scrapy_nhsa.documents.html.tables import Grid, rebuild_tables
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.documents.model import BodyTable
from scrapy_nhsa.documents.superscripts import struck

MAX_DEPTH = 150
MAX_TABLE_CHARACTERS = 1_000_000
"""Of a body's tables with their merged cells filled in. Larger ones are kept as text only."""

_SPACES, _SPACES_IN_A_LINE = re.compile(r"[ \t\r\n\xa0]+"), re.compile(r"[ \t\r\xa0]+")
_NESTS_TOO_DEEP = etree.XPath(f"boolean(.{'/*' * (MAX_DEPTH + 1)})")
_ROW = "\x1e"  # Marks a table row's line, whose tabs are kept. `tidy` leaves none in the text.


@dataclass(frozen=True, slots=True)
class Body:
    """An article's body, in each of its three forms."""

    text: str
    markdown: str
    tables: tuple[BodyTable, ...]


def _remove_code(body: HtmlElement) -> None:
    """Remove comments, scripts and style sheets, and the characters that have no shape."""
    unseen = (etree.Comment, etree.PI, "script", "style", "meta", "noscript")
    etree.strip_elements(body, *unseen, with_tail=False)
    if not INVISIBLE.search(_all_text(body)):
        return
    for element in body.iter():
        element.text = element.text and INVISIBLE.sub("", element.text)
        element.tail = element.tail and INVISIBLE.sub("", element.tail)


def _all_text(body: HtmlElement) -> str:
    """The text of the body and its tail, as it is written."""
    text: str = etree.tostring(body, method="text", encoding="unicode")
    return text


def tidy(body: HtmlElement) -> HtmlElement:
    """Remove code, and the styling that word processors nest around each word. Returns `body`."""
    _remove_code(body)
    _remove_styling(body)
    return body


def _remove_styling(body: HtmlElement) -> None:
    etree.strip_tags(body, "span", "font")
    if _NESTS_TOO_DEEP(body):
        raise LayoutError(f"the body nests its elements more than {MAX_DEPTH} deep")


def as_shown(body: HtmlElement) -> HtmlElement:
    """Make a tidy copy of the body that holds what a browser shows, without the closing line."""
    shown = body.makeelement("div")
    shown.append(copy.deepcopy(body))
    shown[0].tail = None
    shown[0].attrib.clear()  # A body that is hidden as a whole is one that a script reveals.
    _remove_code(shown)
    apply_styles(shown)
    _remove_styling(shown)
    _remove_closing_line(shown)
    return shown


def read_body(body: HtmlElement) -> Body:
    """Read a tidy body, which is rewritten on the way."""
    number_lists(body)
    for element in body.iter("s", "strike"):
        element.tag = "del"
    grids = rebuild_tables(body)
    text = to_text(body)
    return Body(text=text, tables=_tables(grids, text), markdown=to_markdown(body))


def _remove_closing_line(body: HtmlElement) -> None:
    """Cut the line out of whichever elements hold it: editors style its parts one by one."""
    if not (found := [*CLOSING_LINE.finditer(_all_text(body))]):
        return
    start, end = found[-1].span()
    for event, element in etree.iterwalk(body, events=("start", "end")):
        side = "text" if event == "start" else "tail"
        piece = getattr(element, side) or ""
        setattr(element, side, piece[: max(start, 0)] + piece[max(end, 0) :])
        start, end = start - len(piece), end - len(piece)


def to_text(body: HtmlElement) -> str:
    """Write a line for each paragraph and table row, with a tab between cells."""
    lines = filter(str.strip, _flatten(body).split("\n"))
    return "\n".join(line[1:] if line.startswith(_ROW) else line.strip() for line in lines)


def _flatten(element: HtmlElement, *, preformatted: bool = False) -> str:
    if (tag := element.tag) == "tr":
        return f"\n{_ROW}" + "\t".join(_cell_text(cell) for cell in element) + "\n"
    preformatted = preformatted or tag == "pre"
    spaces = _SPACES_IN_A_LINE if preformatted else _SPACES
    parts = [spaces.sub(" ", element.text or "")]
    for child in element:
        parts.append(_flatten(child, preformatted=preformatted))
        if tail := child.tail:
            parts.append(spaces.sub(" ", tail))
    text = "".join(parts)
    if tag == "del":
        return struck(text)
    if marker := element.get(MARKER):
        opens_with_row = text.lstrip("\n ").startswith(_ROW)
        text = f"{marker}\n{text}" if opens_with_row else marker + text.lstrip()
    return f"\n{text}\n" if tag in BLOCKS else text


def _cell_text(cell: HtmlElement) -> str:
    return " ".join(_flatten(cell).split())


def _tables(grids: dict[HtmlElement, Grid], text: str) -> tuple[BodyTable, ...]:
    """Each table's filled rows, under the line of `text` that stands above it."""
    text_of = cache(lambda cell: "" if cell is None else _cell_text(cell))
    tables, size, position = [], 0, 0
    for table, grid in grids.items():
        rows = [[*map(text_of, cells)] for cells in grid]
        size += sum(len(cell) for row in rows for cell in row)
        if size > MAX_TABLE_CHARACTERS:
            return ()
        if own := to_text(table):
            start = max(text.find(own, position), position)
            above = text[position:start].strip().rpartition("\n")[2]
            tables.append(BodyTable(name=above, rows=[row for row in rows if any(row)]))
            position = start + len(own)
    return tuple(tables)
