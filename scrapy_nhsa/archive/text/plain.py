"""Plain text in the encodings that Chinese offices save it in."""

from __future__ import annotations

import codecs
import re

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BAD = "\N{REPLACEMENT CHARACTER}"
_FOREIGN = re.compile("[\u0100-\u036f\u0400-\u07ff]")
_MISREAD = re.compile("[\uac00-\uf8ff\ufffd]")  # What other bytes look like, read as UTF-16.
_CHINESE = re.compile("[\u3000-\u9fff]")


def decode(data: bytes) -> str:
    """Read UTF-8, GB18030 or UTF-16, with `\\n` for each line end.

    A few damaged bytes become U+FFFD. More than one in 20 non-ASCII characters raises ValueError.
    """
    for encoding in _candidates(data):
        text = data.decode(encoding, "replace").rstrip("\0\x1a")
        non_ascii = len(text) - len(text.encode("ascii", "ignore"))
        cut_short = text.endswith(_BAD)
        if text.count(_BAD) - cut_short <= non_ascii // 20:
            text = text.replace("\ufeff", "").replace("\0", "")
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("not text in UTF-8, GB18030 or UTF-16")


def _candidates(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    head = data[:65_536]
    as_utf8 = head.decode("utf-8", "replace")
    if b"\0" in head and _BAD in as_utf8[:-1]:  # UTF-16 has a NUL byte beside each line end.
        for encoding in ("utf-16-le", "utf-16-be"):
            text = head.decode(encoding, "replace")
            if re.search("[\r\n\t]", text) and len(_MISREAD.findall(text)) <= len(text) // 100:
                return (encoding,)
    if _FOREIGN.search(as_utf8) and not _CHINESE.search(as_utf8):
        return ("gb18030", "utf-8")  # 目录 and 药品 in GBK are also valid UTF-8, for Ŀ¼ and ҩƷ.
    return ("utf-8", "gb18030")
