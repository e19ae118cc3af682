"""Turns the bytes of a file into text, names the invisible characters, and readies HTML for lxml.

For the text of a web page, see `documents.html.text.page_text`.
"""

import re

from charset_normalizer import from_bytes

ZERO_WIDTH = "\u00ad\u200b-\u200f\u2060\ufeff"
"""Soft hyphens, zero-width spaces and the like, for use between a pattern's square brackets."""
INVISIBLE = re.compile(f"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f{ZERO_WIDTH}\ufffe\uffff]")
"""A control or zero-width character, which editors paste in and `str.strip()` keeps."""
PAGE_END = re.compile(r"(?i)</(?:body|html)\s*>")

_ENCODINGS = ["utf_8", "gb18030", "utf_16", "utf_32"]


def decode_text(data: bytes) -> str:
    """Decode a file saved as UTF-8, GB18030 (which includes GBK), or UTF-16 or 32 with its mark.

    Valid UTF-8 is always read as UTF-8. Line ends stay as they are. Raises ValueError if the
    bytes are none of those.
    """
    # With no sample to rate, the library decides by validity alone, and not by what looks likely.
    match = from_bytes(data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValueError("not text in UTF-8, GB18030 or UTF-16")
    return str(match)


def without_end_tags(html: str) -> str:
    """Drop `</body>` and `</html>`: a browser reads on after a stray one, and lxml does not."""
    return PAGE_END.sub("", html)
