"""A body's text as release 0.1.0 read it: the fixed measure of whether the site changed a page.

That release kept no pages, only this text, so nothing else can compare its documents with a page
of today. It ignores styles and merged cells, is never shown to users, and must never change.
"""

import re

from lxml.html import HtmlElement, defs

from scrapy_nhsa.archive.revisions import fingerprint
from scrapy_nhsa.documents.html.body import tidy

_BLOCKS = defs.block_tags | {"article", "br", "figcaption", "figure", "section"}
_SPACES = re.compile(r"[ \t\r\n\xa0]+")


def baseline_fingerprint(body: HtmlElement) -> str:
    """The checksum of a body's characters in source order, hidden ones too. It alters `body`."""
    tidy(body)
    for player in list(body.iter("video", "audio", "embed", "iframe")):
        if source := player.xpath("string(descendant-or-self::*/@src)"):
            player.clear(keep_tail=True)
            player.tag, player.text = "a", source.rpartition("/")[2] or source
    lines = _flatten(body).split("\n")
    cells = ("\t".join(cell.strip() for cell in line.split("\t")).rstrip() for line in lines)
    return fingerprint("\n".join(line for line in cells if line))


def _flatten(element: HtmlElement) -> str:
    parts = [_spaces(element.text)]
    for child in element:
        parts += [_flatten(child), _spaces(child.tail)]
    text = "".join(parts)
    if element.tag in ("td", "th"):
        return " ".join(text.split()) + "\t"
    return f"\n{text}\n" if element.tag in _BLOCKS else text


def _spaces(text: str | None) -> str:
    return _SPACES.sub(" ", text) if text else ""
