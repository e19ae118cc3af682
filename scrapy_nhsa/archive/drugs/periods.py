"""Reads when an agreement or a price ends."""

import re
from datetime import date

from scrapy_nhsa.archive.rows.values import wording

_END = re.compile(
    r"(?:至|到|截止|(?<=[\d日月])[~〜—–-]+)(20\d\d)(?:年[底末]|[年./-](\d\d?)(?:[月./-](\d\d?))?)"
)


def has_ended(period: str, today: date) -> bool:
    """Whether a period such as 2024年1月1日至2025年12月31日 is over. False if it names no end."""
    ends = [(int(y), int(m or 12), int(d or 31)) for y, m, d in _END.findall(wording(period))]
    return bool(ends) and max(ends) < (today.year, today.month, today.day)
