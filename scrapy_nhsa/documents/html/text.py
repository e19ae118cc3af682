"""Bytes to text, and text to the clean values of a document's fields."""

import re
from datetime import date
from weakref import WeakKeyDictionary

from cssselect import SelectorError
from lxml import etree
from lxml.html import HtmlComment, HtmlElement, HtmlProcessingInstruction
from parsel import css2xpath
from scrapy.http import Response
from w3lib.encoding import html_to_unicode

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.text import INVISIBLE

_DATE = re.compile(r"(?<!\d)(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)")
_LINE_BREAK = re.compile(r"\s*[\r\n\t]\s*")
# Unlike the lookup of `lxml.html`, this one calls no Python for each element.
_CLASSES = etree.ElementDefaultClassLookup(HtmlElement, HtmlComment, HtmlProcessingInstruction)
_texts: WeakKeyDictionary[Response, str] = WeakKeyDictionary()


class LayoutError(NhsaError):
    """A page is not in the layout that the parser knows."""


def content_type(response: Response) -> str:
    return (response.headers.get("Content-Type") or b"").decode("ascii", "ignore")


def page_text(response: Response) -> str:
    """A page's text, even if its server has labelled it as binary.

    Before Scrapy 2.19, `response.text` takes GBK that is not declared for Windows-1252.
    """
    if response not in _texts:
        _texts[response] = decode_page(response.body, content_type(response))
    return _texts[response]


def decode_page(body: bytes, content_type: str | None = None) -> str:
    """Decode the bytes of a page, such as a stored one, as a browser does."""
    return html_to_unicode(content_type, body)[1]


def parse_html(html: str) -> HtmlElement:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    parser.set_element_class_lookup(_CLASSES)
    root = etree.fromstring(INVISIBLE.sub("", html).strip().encode() or b"<html/>", parser)
    return parser.makeelement("html") if root is None else root


def select(page: HtmlElement, css: str) -> list[HtmlElement]:
    try:
        found: list[HtmlElement] = page.xpath(css2xpath(css))
    except SelectorError as error:
        raise LayoutError(f"{css!r} is no CSS selector: {error}") from None
    return found


def meta(page: HtmlElement, name: str) -> str:
    """The content of the `meta` element of that name, in whatever case the site writes it."""
    for element in page.iter("meta"):
        if element.get("name", "").lower() == name.lower():
            return clean(element.get("content", ""))
    return ""


def clean(text: str) -> str:
    """One line, with nothing invisible in it or blank around it."""
    return _LINE_BREAK.sub(" ", INVISIBLE.sub("", text)).strip()


def clean_field(text: str) -> str:
    """As `clean`, and empty for the dash that the site writes in place of a missing value."""
    text = clean(text)
    return text if text.strip("-—–－/") else ""


def find_date(text: str) -> str:
    """The first calendar date in `text` as `YYYY-MM-DD`, or nothing. No time zone is involved."""
    for found in _DATE.finditer(text):
        try:
            return date(*map(int, found.groups())).isoformat()
        except ValueError:
            continue
    return ""
