"""A workbook's cells as the sheet shows them: `10%` and `12.50`, where it stores 0.1 and 12.5."""

from __future__ import annotations

import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import cache

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|.')
_CURRENCY = re.compile(r"\[\$([^]-]*).*")
_TEXT = r'((?:"[^"]*"|\\.|[-+ $%()<>=~\xa0-\uffff])*)'
_DIGITS = r"(?=[#0])((?:[#,]*#)?(?:,(?=0))?)(0*)(?:\.(0*)(#*))?(,*)"
_NUMBER = re.compile(rf"{_TEXT}(?:(General|@)|{_DIGITS}){_TEXT}", re.IGNORECASE)
_WORDS = re.compile(rf"{_TEXT}\?*")
_DATE = re.compile("(yyyy年)?mm?月(dd?日)?|yyyy(年|[-./]mm?)?")


def shown(value: object, code: str = "") -> str:
    """By its format, if that is a plain number's, a Chinese date's or a month's. Else the value."""
    sections = _sections(code)
    if isinstance(value, str):
        before, place, after = sections[-1].partition("@")
        return f"{_unquoted(before)}{value}{_unquoted(after)}" if place else value
    if isinstance(value, date) and _DATE.fullmatch(pattern := _unquoted(sections[0])):
        parts = {"y": value.year, "m": value.month, "d": value.day}
        return re.sub("[ymd]+", lambda part: f"{parts[part[0][0]]:0{len(part[0])}}", pattern)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    # A spreadsheet keeps 15 digits, so 0.1 + 0.2 reads 0.3 and 2000.0 reads 2000.
    is_exact = float(value).is_integer() and abs(value) < 2**53
    plain = str(int(value)) if is_exact else f"{Decimal(f'{value:.15g}'):f}"
    if not code or re.search(r"\[[<>=]", code):  # A condition chooses the section.
        return plain
    at = 1 if value < 0 else 2 if value == 0 else 0
    own = sections[at] if at < len(sections) and sections[at] != "@" else sections[0]
    size = plain.lstrip("-")
    text = _formatted(size, own)
    # Where nothing but a colour tells a negative number, the text needs its minus sign.
    if value < 0 and text == _formatted(size, sections[0]) and re.search("[1-9]", text):
        return f"-{text}"
    return text or plain


def _formatted(size: str, code: str) -> str:
    """A number with no sign, by one section of a format. Nothing if that is of a rarer kind."""
    if not (match := _NUMBER.fullmatch(code)):
        return _unquoted(words[1]).strip() if (words := _WORDS.fullmatch(code)) else ""
    before, general, grouping, whole, fixed, optional, thousands, after = match.groups("")
    if not general:
        percents = re.sub(r'"[^"]*"|\\.', "", code).count("%")
        number = Decimal(size).scaleb(2 * percents - 3 * len(thousands))
        with localcontext(rounding=ROUND_HALF_UP):
            figure = f"{number:{',' * (',' in grouping)}.{len(fixed + optional)}f}"
        units, _, decimals = figure.partition(".")
        size = f"{units.zfill(len(whole))}.{decimals.rstrip('0').ljust(len(fixed), '0')}".rstrip(
            "."
        )
    return f"{_unquoted(before)}{size}{_unquoted(after)}".strip()


@cache
def _sections(code: str) -> list[str]:
    """The formats above, below and at zero, and of text, without colours and padding."""
    sections = [""]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append("")
        elif currency := _CURRENCY.fullmatch(token):
            sections[-1] += f'"{currency[1]}"'
        elif token[0] not in "_*[" or token.startswith(("[<", "[>", "[=")):
            sections[-1] += token
    return sections


def _unquoted(text: str) -> str:
    return re.sub(r'["\\]', "", text)
