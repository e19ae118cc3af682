"""Bytes to text, and text to the clean values of a document's fields."""

import re
from contextlib import suppress
from datetime import date

from lxml.html import HtmlElement
from parsel import Selector
from scrapy.http import TextResponse
from w3lib.encoding import html_body_declared_encoding, http_content_type_encoding

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.text import decode_text

# Control and zero-width characters, which editors paste in and `str.strip()` keeps.
INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b-\u200f\u2060\ufeff\ufffe\uffff]")
_DATE = re.compile(r"(?<!\d)(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})(?!\d)")


class LayoutError(NhsaError):
    """A page is not in the layout that the parser knows."""


def decode_page(body: bytes, content_type: str | None = None) -> str:
    """Decode a page as Scrapy does, or as a file if it declares no charset.

    Scrapy's own guess, among all the world's encodings, takes a short page in GBK for Korean.
    """
    if not (http_content_type_encoding(content_type) or html_body_declared_encoding(body)):
        with suppress(ValueError):
            return decode_text(body)
    return TextResponse("data:,", headers={"Content-Type": content_type or ""}, body=body).text


def parse_html(html: str) -> HtmlElement:
    root: HtmlElement = Selector(text=INVISIBLE.sub("", html), type="html").root
    return root


def clean(text: str) -> str:
    """One line, with nothing invisible in it or blank around it."""
    return re.sub(r"\s*[\r\n\t]\s*", " ", INVISIBLE.sub("", text)).strip()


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
