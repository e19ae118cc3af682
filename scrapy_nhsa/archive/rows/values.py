"""What counts as the same value, however a typist or a cell's format spells it."""

import re
from decimal import Decimal

from scrapy_nhsa.archive.fold import fold_characters

_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d]|,\d)")
_AMOUNT = re.compile(r"¥?([-+]?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?)(?:元|(%))?")
# Elsewhere than before a unit, `1.10` may be the number of an item or a section.
_BEFORE_UNIT = re.compile(r"(?<![\d.a-z])\d+\.\d*0(?=元|万|亿|%|[mkμ]?[gl](?![a-z]))")
_DATE = re.compile(
    r"(?<![\d.])((?:19|20)\d\d)(?:年0?(\d\d?)月0?(\d\d?)日|([-/.])0?(\d\d?)\4(\d\d?))"
)


def wording(text: str) -> str:
    """A text without what another typist or file format changes: spacing, width and case."""
    return fold_characters(text).replace(" ", "")


def plain_figures(words: str) -> str:
    """A `wording` with its figures in their shortest form: `1,290.50元` is `1290.5元`."""
    words = _THOUSANDS.sub(lambda figure: figure[0].replace(",", ""), words)
    return _BEFORE_UNIT.sub(lambda figure: figure[0].rstrip("0").rstrip("."), words)


def value(text: str) -> str:
    """One spelling for all those of a cell's value, such as `¥2.10` and `2.1`, or of a date."""
    words = plain_figures(wording(text))
    if amount := _AMOUNT.fullmatch(words):
        sign, digits, exponent = Decimal(amount[1]).as_tuple()
        figure = f"{Decimal((sign, digits, int(exponent) - 2 * bool(amount[2]))):f}"
        return figure.rstrip("0").rstrip(".") if "." in figure else figure
    return _DATE.sub(lambda day: f"{day[1]}-{day[2] or day[5]}-{int(day[3] or day[6])}", words)
