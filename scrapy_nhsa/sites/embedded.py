"""A page's files that have no web address: those in a `data:` URL, or on its author's disk."""

import hashlib
import re
import struct
from base64 import b64decode
from mimetypes import guess_extension
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from scrapy_nhsa.archive.model import EMBEDDED
from scrapy_nhsa.core.filetypes import PICTURES, file_type
from scrapy_nhsa.documents.pictures import picture_kind
from scrapy_nhsa.sites.replies import TRAILERS
from scrapy_nhsa.sites.urls import known_suffix

_LOCAL = re.compile(r"(?i)(?:file|blob|cid):|[a-z]:[\\/]")
_LONGEST_PATH = 500
_DRAWING = re.compile(rb"(?i)<(?:\w+:)?(?:text|path|image|use|poly|line\b|circle|ellipse|foreign)")
_SIZES = {"gif": struct.Struct("<6xHH"), "png": struct.Struct(">16xII")}


class Embedded(NamedTuple):
    """A file's `data`, or the `error` that says why it has none. Its `url` cannot be fetched."""

    url: str
    data: bytes = b""
    error: str = ""


def embedded_file(source: str, name: str = "", *, is_picture: bool) -> Embedded | None:
    """What an `href` or a picture's `src` holds. None for a spacer, and any other address.

    The bytes of a `data:` URL are known by their checksum, as in `embedded/9f86d081884c7d65.png`.
    """
    if is_picture and _LOCAL.match(source):
        error = "the page names a file on its author's computer, which the site cannot show either"
        return Embedded(quote(source[:_LONGEST_PATH], safe=":/\\@%"), error=error)
    if source[:5].lower() != "data:" or source[5:] == ",":
        return None
    header, _, payload = source[5:].partition(",")
    media_type, *options = (part.strip() for part in header.lower().split(";"))
    data = written = unquote_to_bytes(payload)
    try:
        data = b64decode(written + b"==") if "base64" in options else written  # Padded or not.
    except ValueError:
        data = b""
    kind = file_type(data)
    if is_picture and _is_spacer(data, kind):
        return None
    suffix = f".{kind}" if kind in PICTURES else known_suffix(name)
    suffix = suffix or known_suffix(guess_extension(media_type) or "")
    url = f"{EMBEDDED}/{hashlib.sha256(data or written).hexdigest()[:16]}{suffix}"
    is_garbled = not kind and media_type.removeprefix("image/") in (*PICTURES, "jpg")
    if not data or is_garbled or TRAILERS.get(kind, b"") not in data:
        return Embedded(url, error="the page's copy of it is damaged")
    return Embedded(url, data)


def _is_spacer(data: bytes, kind: str) -> bool:
    """Whether a picture is too thin to hold text, or is an SVG that draws at most a box."""
    if (size := _SIZES.get(kind)) and len(data) >= size.size:
        return picture_kind(*(0.75 * pixels for pixels in size.unpack_from(data))) == "line"
    return not kind and b"<svg" in data and not _DRAWING.search(data)
