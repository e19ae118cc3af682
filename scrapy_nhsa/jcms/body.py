"""An article's body as plain text and as Markdown."""

import copy
import re

from lxml import etree
from lxml.html import Element, HtmlElement, defs, tostring
from markdownify import MarkdownConverter

from scrapy_nhsa.jcms.text import INVISIBLE, LayoutError

MAX_DEPTH = 150
MAX_TABLE_CELLS = 1_000_000

_BLOCKS = defs.block_tags | {"article", "br", "figcaption", "figure", "section"}
_NUMBER = re.compile("[0-9]{1,4}")
_MARKDOWN = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    escape_misc=True,  # The page's text stays text: `<b>` in a sentence is no tag.
    table_infer_header=True,
    keep_inline_images_in=["td", "th", "a", "p"],
)


def tidy(body: HtmlElement) -> None:
    """Remove what no reader sees, and the styling that word processors nest around each word."""
    unseen = (etree.Comment, etree.PI, "script", "style", "meta", "noscript")
    etree.strip_elements(body, *unseen, with_tail=False)
    etree.strip_tags(body, "span", "font")
    depth = 0
    for event, element in etree.iterwalk(body, events=("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > MAX_DEPTH:
            raise LayoutError(f"the body nests its elements more than {MAX_DEPTH} deep")
        element.text = element.text and INVISIBLE.sub("", element.text)
        element.tail = element.tail and INVISIBLE.sub("", element.tail)


def to_text(body: HtmlElement, *, links: bool = True) -> str:
    """A line for each paragraph and table row, with tabs between cells."""
    lines = _flatten(body, links).split("\n")
    cells = ("\t".join(cell.strip() for cell in line.split("\t")).rstrip() for line in lines)
    return "\n".join(line for line in cells if line)


def _flatten(element: HtmlElement, links: bool) -> str:
    if element.tag == "a" and not links:
        return ""
    parts = [_spaces(element.text)]
    for child in element:
        parts += [_flatten(child, links), _spaces(child.tail)]
    text = "".join(parts)
    if element.tag in ("td", "th"):
        return " ".join(text.split()) + "\t"
    return f"\n{text}\n" if element.tag in _BLOCKS else text


def _spaces(text: str | None) -> str:
    return re.sub(r"[ \t\r\n\xa0]+", " ", text or "")


def to_markdown(body: HtmlElement) -> str:
    body = copy.deepcopy(body)
    room = MAX_TABLE_CELLS
    for table in list(body.iter("table")):
        room = _unmerge(table, room)
    etree.strip_attributes(body, "colspan", "title")
    for numbered in body.iter("ol"):  # The converter trips over a number such as "²".
        numbered.set("start", str(_number(numbered, "start")))
    markdown = _MARKDOWN.convert(tostring(body, encoding="unicode", with_tail=False))
    return re.sub(r"\n\s*\n", "\n\n", markdown).strip()


def text_to_markdown(text: str) -> str:
    """Plain text as paragraphs, with nothing in it read as markup."""
    body = Element("div")
    for line in text.splitlines():
        etree.SubElement(body, "p").text = INVISIBLE.sub("", line).strip()
    return to_markdown(body)


def _unmerge(table: HtmlElement, room: int) -> int:
    """Fill the places that merged cells cover, as Markdown has none and columns would shift.

    `room` is how many cells may still be added; what is left of it is returned.
    """
    rows = table.xpath("./tr | ./*/tr")
    covered: list[set[int]] = [set() for _ in rows]
    for number, row in enumerate(rows):
        cells: dict[int, HtmlElement] = {}
        place = 0
        for cell in row.xpath("./td | ./th"):
            while place in covered[number]:
                place += 1
            cells[place] = cell
            width = _number(cell, "colspan")
            below = covered[number : number + _number(cell, "rowspan")]
            room -= width * len(below) - 1
            if room < 0:
                raise LayoutError(f"the body's merged cells cover over {MAX_TABLE_CELLS:,} places")
            for places in below:
                places.update(range(place, place + width))
        row[:] = [
            cells[place] if place in cells else row.makeelement("td", {})
            for place in range(max(covered[number], default=-1) + 1)
        ]
    return room


def _number(element: HtmlElement, name: str) -> int:
    value = element.attrib.pop(name, "").strip()
    return max(int(value), 1) if _NUMBER.fullmatch(value) else 1
