"""Turns the bytes of a list into text."""

from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.core.text import decode_text
from scrapy_nhsa.proxies.errors import ListError

MAX_BYTES = 16 * 2**20


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ListError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if file_type(data):
        raise ListError("it is a spreadsheet, a document or an archive; save it as CSV or text")
    try:
        return decode_text(data).replace("\0", "")
    except ValueError as error:
        raise ListError(f"it is {error}; save it as UTF-8") from None
