"""Reads a row's date where a list writes it short, or over two elements as a calendar leaf."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from scrapy_nhsa.documents.html.text import find_date

FIGURES = re.compile(r"(?:\w{0,2}(?:日期|时间)\s*[:：])?\W*([0-9][0-9\s:/.年月日-]*)\W*")
"""A text that is a date or a part of one, and so no title."""
_YEAR = r"((?:19|20)\d\d)"
_COMPACT = re.compile(rf"{_YEAR}(\d\d)(\d\d)")
_SHORT_YEAR = re.compile(r"(\d\d)([-/.年]\d\d?[-/.月]\d\d?)日?(?: [\d:]+)?")
_MONTH_DAY = r"(\d\d?)[-/.月](\d\d?)日?"
_SPLIT = re.compile(rf"{_YEAR}(?:年? {_MONTH_DAY}|[-/.年](\d\d?)月? (\d\d?)日?)")


def short_date(texts: Iterable[str], url: str) -> str:
    """The date among a row's texts as `YYYY-MM-DD`, or nothing. `url` is the row's link."""
    parts = [found[1].strip(" -/.") if (found := FIGURES.fullmatch(x)) else "" for x in texts]
    return next(filter(None, map(find_date, _spelled_out(parts, url))), "")


def _spelled_out(parts: list[str], url: str) -> Iterator[str]:
    for part in parts:
        if found := _SHORT_YEAR.fullmatch(part):
            yield f"{19 if found[1] >= '69' else 20}{found[1]}{found[2]}"
        if found := _COMPACT.fullmatch(part):
            yield "-".join(found.groups())
    for one, other in pairwise(parts):
        if found := _SPLIT.fullmatch(f"{one} {other}") or _SPLIT.fullmatch(f"{other} {one}"):
            yield "-".join(filter(None, found.groups()))
    for day in filter(None, (re.fullmatch(_MONTH_DAY, part) for part in parts)):
        # With no year, as in [09-10], only an address of the same month can tell it.
        if found := re.search(rf"[/t]{_YEAR}[-/]?0?{int(day[1])}(?:\d\d)?[-/_]", url):
            yield f"{found[1]}-{day[1]}-{day[2]}"
