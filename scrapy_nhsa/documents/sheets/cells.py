"""A workbook's cells as the sheet shows them: `10%` and `12.50`, where it stores 0.1 and 12.5."""

import operator
import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from functools import cache

_TOKEN = re.compile(r'"[^"]*"|[\\_*!].|\[[^]]*]|General|[Ee][-+]0+|.', re.IGNORECASE)
_CURRENCY = re.compile(r"\[\$([^]-]*).*")
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d*\.?\d+)]")
_HOLDS = {"<": operator.lt, "<=": operator.le, "=": operator.eq}
_HOLDS |= {">": operator.gt, ">=": operator.ge, "<>": operator.ne}
_FRACTION = re.compile(r"([#0?,]+(?:\\ | |\" \"))?[#0?]+/([#0?]+|[1-9]\d*)")
_PLACES = ("0", "#", "?")
_DATE = re.compile("(yyyy年)?mm?月(dd?日)?|yyyy(年|[-./]mm?)?")


def shown(value: object, code: str = "") -> str:
    """A value in its format. Times, and most dates that are not Chinese, read as in ISO 8601."""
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
    if not code:
        return plain
    size, own = plain.lstrip("-"), _section_for(value, sections)
    text = _formatted(size, own)
    # Where nothing but a colour tells a negative number, the text needs its minus sign.
    signs, usual_signs = (x.strip("0123456789.,") for x in (text, _formatted(size, sections[0])))
    is_signed = signs != usual_signs and not _CONDITION.search(sections[0])
    is_signed = is_signed or text.startswith(("-", "("))
    if value < 0 and not is_signed and re.search("[1-9]", text):
        return f"-{text}"
    return text or plain


def _section_for(value: float, sections: list[str]) -> str:
    """The first section whose condition holds. By default, those are above, below and at zero."""
    sections = [each for each in sections[:3] if each != "@"] or ["General"]
    usual = [value > 0 or (value == 0 and len(sections) < 3), value < 0 or len(sections) < 3]
    for section, holds in zip(sections[:-1], usual, strict=False):
        if condition := _CONDITION.search(section):
            holds = _HOLDS[condition[1]](value, float(condition[2]))
        if holds:
            return section
    condition = _CONDITION.search(sections[-1])
    is_ruled_out = condition and not _HOLDS[condition[1]](value, float(condition[2]))
    return "General" if is_ruled_out else sections[-1]


def _formatted(size: str, code: str) -> str:
    """A number with no sign, by one section of a format."""
    code = _CONDITION.sub("", code)
    if "/" in code and (fraction := _FRACTION.search(code)):
        before, after = (_unquoted(x) for x in (code[: fraction.start()], code[fraction.end() :]))
        return f"{before}{_fraction(size, bool(fraction[1]), fraction[2])}{after}".strip()
    tokens = _tokens(code)
    number = Decimal(size).scaleb(2 * tokens.count("%"))
    places = [
        at
        for at, token in enumerate(tokens)
        if token in _PLACES or token[:2].upper() in ("E+", "E-")
    ]
    if not places or (not number and all(tokens[at] == "?" for at in places)):
        tokens = [each for each in tokens if each != "?"]
        figure = f"{number:f}"
        return "".join(
            figure if x.lower() in ("general", "@") else _unquoted(x) for x in tokens
        ).strip()
    first, last = places[0] - (tokens[places[0] - 1 : places[0]] == ["."]), places[-1] + 1
    while tokens[last : last + 1] in ([","], ["."]):
        number, last = number.scaleb(-3 * (tokens[last] == ",")), last + 1
    # Scientific notation would cut digits off a long code, so such a number is written in full.
    is_scientific = tokens[places[-1]] not in _PLACES
    figure = size if is_scientific else _filled(number, tokens[first:last])
    before, after = ("".join(map(_unquoted, each)) for each in (tokens[:first], tokens[last:]))
    return f"{before}{figure}{after}".strip()


def _filled(number: Decimal, tokens: list[str]) -> str:
    """Put a number's digits in a format's places, between which there may be signs."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole, decimals = tokens[:point], [each for each in tokens[point:] if each in _PLACES]
    with localcontext(rounding=ROUND_HALF_UP):
        units, _, tail = f"{number:.{len(decimals)}f}".partition(".")
    units, tail = units.zfill(whole.count("0")), tail.rstrip("0").ljust(decimals.count("0"), "0")
    if "," in "".join(whole).rstrip(","):
        units = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", units)
    else:
        filled = ""
        for token in reversed([each for each in whole[1:] if each != ","]):
            if token in _PLACES:
                units, filled = units[:-1], units[-1:] + filled
            else:
                filled = _unquoted(token) + filled
        units += filled
    return f"{units}.{tail}" if tail else units


def _fraction(size: str, has_whole: bool, denominator: str) -> str:
    exact = Fraction(size)
    if denominator[0] in _PLACES:
        above, below = exact.limit_denominator(10 ** len(denominator) - 1).as_integer_ratio()
    else:
        above, below = round(exact * int(denominator)), int(denominator)
    whole, rest = divmod(above, below) if has_whole else (0, above)
    return f"{whole or ''} {rest}/{below}".strip() if rest else str(whole)


@cache
def _tokens(code: str) -> list[str]:
    return _TOKEN.findall(code)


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
    return re.sub(r'"([^"]*)"|[\\!](.)', lambda match: match[1] or match[2] or "", text)
