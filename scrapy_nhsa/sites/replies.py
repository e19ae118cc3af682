"""Tells what a reply is: whole or cut off, a page or a file, content or a firewall's challenge.

A reply that states no length ends when its connection does, so one that was cut off looks like
any other. Scrapy flags it `partial`; whether it is whole must be told from what it holds.
"""

import io
import re
import zipfile

from scrapy.http import Response

from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.core.text import PAGE_END
from scrapy_nhsa.documents.html.text import LayoutError, page_text, parse_html

MAX_TAGS = 200_000
BODY_BEGINS, BODY_ENDS = "<!--ZJEG_RSS.content.begin-->", "<!--ZJEG_RSS.content.end-->"
"""Hanweb's systems put these around an article's body."""

TRAILERS = {"pdf": b"%%EOF", "png": b"IEND\xaeB`\x82", "jpeg": b"\xff\xd9"}
_PADDING = b"\0 \t\r\n"
_MOST_CHALLENGE_TAGS = 500
# Text, a picture, a frame, data in a script, or a place that a script is to fill.
_CONTENT = """//text()[normalize-space()][not(ancestor::script or ancestor::style
    or ancestor::title or ancestor::noscript)] | //img | //iframe[@src] | //embed | //object
    | //video | //script[@type='text/xml' or @querydata] | //div[@id]"""


class CutOffError(LayoutError):
    """A page ends before its end."""


class TooLargeError(LayoutError):
    """A page holds more than the parser will take on."""


def check_size(html: str) -> None:
    """Refuse a page that would take too much memory to parse. Counting takes none."""
    if html.count("<") - html.count("</") > MAX_TAGS:
        raise TooLargeError(f"the page has more than {MAX_TAGS:,} tags")


def is_challenge(html: str) -> bool:
    """Whether a page is only scripts: what a firewall sends to make a client prove itself."""
    is_long = html.count("</") > _MOST_CHALLENGE_TAGS or html.count("<") > MAX_TAGS
    if is_long or not re.search("(?i)<script", html):
        return False
    page = parse_html(html)
    return page.find(".//script") is not None and not page.xpath(_CONTENT)


def is_web_page(body: bytes) -> bool:
    """Whether a download is a web page. Word and Excel files saved as HTML are not."""
    head = body[:2048].lower()
    opens_as_html = re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|script)", head)
    return bool(opens_as_html) and b"urn:schemas-microsoft-com" not in head


def has_its_end(text: str) -> bool:
    """Whether a page, or a list's reply in XML or JSON, reaches its end."""
    head = text[:2048].lstrip()
    if head.startswith(("{", "[")):
        return text.rstrip().endswith(("}", "]"))  # To parse it is the full test.
    if "<html" not in head.lower() and "<datastore" in head:
        return "</datastore>" in text
    if re.match(r"(?i)<(?:div|ul|table|li)\b", head) and "<html" not in head.lower():
        return bool(re.search(r"(?i)</(?:div|ul|table|script)>\s*$", text[-100:]))  # Only the rows.
    # A body may hold a whole pasted page, so the closing tag must come after the body's end.
    return bool(PAGE_END.search(text, max(text.rfind(BODY_ENDS), 0))) and (
        BODY_ENDS in text or BODY_BEGINS not in text
    )


def whole_text(response: Response) -> str:
    """The text of a page or a list reply. Raise CutOffError if it is not whole."""
    text = page_text(response)
    if "dataloss" in response.flags or ("partial" in response.flags and not has_its_end(text)):
        raise CutOffError(f"the reply is cut off after {len(response.body):,} bytes")
    return text


def is_whole_file(response: Response) -> bool | None:
    """Whether a file is complete. None if neither a stated length nor its format can tell."""
    body = response.body
    if "dataloss" in response.flags:
        return False
    if "partial" not in response.flags:
        return True
    if (kind := file_type(body)) == "zip":
        return zipfile.is_zipfile(io.BytesIO(body))
    if trailer := TRAILERS.get(kind):
        if body.rstrip(_PADDING).endswith(trailer):
            return True
        return None if trailer in body[-2048:] else False  # Some programs append a little.
    return None
