"""Tells a file's type from its first bytes, as names and Content-Type headers are often wrong."""

import re

_SIGNATURES = {
    "pdf": rb"%PDF-",
    "zip": rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",  # Also DOCX, XLSX, ODS and OFD.
    "ole": rb"\xd0\xcf\x11\xe0",  # DOC, XLS, WPS and ET.
    "rtf": rb"\{\\rtf",
    "rar": rb"Rar!\x1a\x07\x00",
    "rar5": rb"Rar!\x1a\x07\x01",
    "7zip": rb"7z\xbc\xaf\x27\x1c",
    "gzip": rb"\x1f\x8b",
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM....\0\0\0\0",
    "tiff": rb"II\*\0|MM\0\*",
    "webp": rb"RIFF....WEBP",
}
_ANY = re.compile(b"|".join(b"(%b)" % start for start in _SIGNATURES.values()), re.S)

DOCUMENTS = frozenset({"pdf", "zip", "ole", "rtf", "rar", "rar5", "7zip"})
"""The types that hold text, or other files."""
PICTURES = frozenset({"png", "jpeg", "gif", "bmp", "tiff", "webp"})


def file_type(data: bytes) -> str:
    """Such as `pdf` or `png`. Empty for text, a web page and any type that is not known here."""
    found = _ANY.match(data)
    return [*_SIGNATURES][found.lastindex - 1] if found and found.lastindex else ""


def signatures(*types: str) -> re.Pattern[bytes]:
    """A pattern that finds where a file of these types begins inside another."""
    return re.compile(b"|".join(_SIGNATURES[name] for name in types), re.S)
