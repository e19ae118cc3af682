"""Plain text in the encodings that Chinese offices save it in."""

from __future__ import annotations

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BAD = "\N{REPLACEMENT CHARACTER}"


def decode(data: bytes) -> str:
    """Read UTF-8, GB18030 or UTF-16, with `\\n` for each line end.

    A few damaged bytes become U+FFFD; more than one character in fifty raises ValueError.
    """
    data = data.removesuffix(b"\x1a") if len(data) % 2 or b"\0" not in data else data
    for encoding in _candidates(data):
        text = data.decode(encoding, "replace").rstrip("\0")
        if text.count(_BAD) + text.count("\0") <= max(len(text) // 50, text.endswith(_BAD)):
            text = text.replace("\ufeff", "").replace("\0", "")
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("not text in UTF-8, GB18030 or UTF-16")


def _candidates(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    if b"\0" in data.rstrip(b"\0")[:4096]:  # Only UTF-16 has NUL bytes, beside its ASCII.
        little, big = (data.decode(e, "replace").count("\n") for e in ("utf-16-le", "utf-16-be"))
        if little != big:
            return ("utf-16-le" if little > big else "utf-16-be",)
    return ("utf-8", "gb18030")
