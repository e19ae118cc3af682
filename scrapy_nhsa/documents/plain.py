"""Reads a plain text file."""

from scrapy_nhsa.core.text import decode_text


def decode(data: bytes) -> str:
    """Read UTF-8, GB18030 or UTF-16, with `\\n` for each line end. Raises ValueError otherwise."""
    text = decode_text(data).rstrip("\x1a").replace("\ufeff", "").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n")
