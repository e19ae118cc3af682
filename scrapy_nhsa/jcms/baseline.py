"""A body's text as release 0.1.0 read it: the fixed measure of whether the site changed a page.

That release kept no pages, only this text, so nothing else can compare its documents with a page
of today. It ignores styles and merged cells, is never shown to users, and must never change.
"""

import re

from lxml.html import HtmlElement, defs

from scrapy_nhsa.archive.revisions import fingerprint

_BLOCKS = defs.block_tags | {"article", "br", "figcaption", "figure", "section"}
_PLAYERS = ("video", "audio", "embed", "iframe")
_SPACES = re.compile(r"[ \t\r\n\xa0]+")


def baseline_fingerprint(body: HtmlElement) -> str:
    """The checksum of a tidy body's characters in source order, hidden ones too."""
    lines = filter(str.strip, _flatten(body).split("\n"))
    return fingerprint("\n".join("\t".join(map(str.strip, x.split("\t"))).rstrip() for x in lines))


def _flatten(element: HtmlElement) -> str:
    tag = element.tag
    if tag in _PLAYERS and (source := element.xpath("string(descendant-or-self::*/@src)")):
        return _spaces(source.rpartition("/")[2] or source)
    parts = [_spaces(element.text)]
    for child in element:
        parts += _flatten(child), _spaces(child.tail)
    text = "".join(parts)
    if tag in ("td", "th"):
        return " ".join(text.split()) + "\t"
    return f"\n{text}\n" if tag in _BLOCKS else text


def _spaces(text: str | None) -> str:
    return _SPACES.sub(" ", text) if text else ""
