"""Dates and terms as official documents write them, in folded text."""

import calendar
import re
from datetime import date, timedelta

_FIGURE = "[0-9〇○零o一二三四五六七八九十两]"
DATE = rf"{_FIGURE}{{4}}年{_FIGURE}{{1,3}}月(?:{_FIGURE}{{1,3}}日)?"
TERM = rf"(?:{_FIGURE}{{1,2}}(?:年|个月)|半年)"

_DIGITS = str.maketrans("〇○零o一二两三四五六七八九", "00001223456789")
_NUMBER = re.compile(f"{_FIGURE}+")
_ANY_DAY = re.compile(
    rf"(?<![至到止~-])(?>{DATE}|\d{{4}}(?:[-./]\d\d?){{2}}|{_FIGURE}{{4}}年度?(?=起|开始))"
    "(?![底末止]|[之以]?前)"
)


def read_number(figures: str) -> int:
    """The value of `2024`, `二〇二四` or `三十一`."""
    tens, ten, ones = figures.translate(_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def read_date(text: str, *, end_of_month: bool = False) -> date | None:
    """The day that a match of DATE names, or None if there is no such day."""
    try:
        year, month, *day = map(read_number, _NUMBER.findall(text))
        last = calendar.monthrange(year, month)[1]
        return date(year, month, day[0] if day else last if end_of_month else 1)
    except ValueError:
        return None


def days_in(text: str) -> list[date]:
    """The days that a text names, but for deadlines. `2027年起` names the first of that year."""
    found = _ANY_DAY.findall(text.replace("元月", "1月"))
    days = (read_date(f"{each}1月" if each[-1] in "年度" else each) for each in found)
    return [*filter(None, days)]


def add_term(start: date, term: str) -> date | None:
    """The first day after a match of TERM that begins on `start`, or None if there is none."""
    term = term.replace("半年", "6个月")
    try:
        months = read_number(_NUMBER.findall(term)[0]) * (12 if term.endswith("年") else 1)
        year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
        return date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
    except ValueError:
        return None


def day_after(last: str) -> date | None:
    """The first day after a match of DATE, which may name a whole month."""
    day = read_date(last, end_of_month=True)
    return day + timedelta(1) if day and day < date.max else None


def latest(*days: date | None) -> date | None:
    """Of the days on which something may take effect, only the last is sure."""
    return max(filter(None, days), default=None)
