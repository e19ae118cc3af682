"""Crawled values, made fit for formats that are stricter than JSON."""

import re
from datetime import date

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that XML forbids or a terminal obeys, and without byte-order marks."""
    return _UNPRINTABLE.sub("", text)


def is_web_address(url: str) -> bool:
    """Only these become links: a `file:` or `javascript:` address stays text."""
    return url.lower().startswith(("http://", "https://"))


def day_of(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
