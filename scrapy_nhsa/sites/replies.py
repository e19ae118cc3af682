"""Tells whether a reply is whole, and gives a page's text.

A reply that states no length ends when its connection does, so one that was cut off looks like
any other. Scrapy flags it `partial`; whether it is whole must be told from what it holds.
"""

import io
import zipfile

from scrapy.http import Response

from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.documents.html.text import LayoutError, page_text
from scrapy_nhsa.jcms.layout import has_its_end

_TRAILERS = {"pdf": b"%%EOF", "png": b"IEND\xaeB`\x82", "jpeg": b"\xff\xd9"}
_PADDING = b"\0 \t\r\n"


class CutOffError(LayoutError):
    """A page ends before its end."""


def whole_text(response: Response) -> str:
    """The text of a page or a list reply. Raise CutOffError if it is not whole."""
    text = page_text(response)
    if "dataloss" in response.flags or ("partial" in response.flags and not has_its_end(text)):
        raise CutOffError(f"the reply is cut off after {len(response.body):,} bytes")
    return text


def is_whole_file(response: Response) -> bool | None:
    """None if the reply states no length, and the file's format does not mark its own end."""
    body = response.body
    if "dataloss" in response.flags:
        return False
    if "partial" not in response.flags:
        return True
    if (kind := file_type(body)) == "zip":
        return zipfile.is_zipfile(io.BytesIO(body))
    if trailer := _TRAILERS.get(kind):
        if body.rstrip(_PADDING).endswith(trailer):
            return True
        return None if trailer in body[-2048:] else False  # Some programs append a little.
    return None
