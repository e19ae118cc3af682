"""Turns the bytes of a list into text."""

import codecs
from contextlib import suppress

from scrapy_nhsa.proxies.errors import ListError

MAX_BYTES = 16 * 2**20


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ListError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")):
        raise ListError("it is a spreadsheet, a document or an archive; save it as CSV or text")
    encodings = ["utf-8-sig", "gb18030", "cp1252"]
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif data.count(0) > len(data) / 8:
        encodings = ["utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    return data.decode(encodings[0], "replace")  # A damaged line must not cost the others.
