"""The site's closing line: a slogan and a fraud hotline that end its pages, whatever they say."""

import re

_SLOGANS = ("中国医保，一生守护", "维护医保基金安全，人人有责")
_SLOGAN = "|".join(_SLOGANS).replace("，", r"[，,\s]*")
_TELEPHONE = r"\d{3,4}\s?[-－—–]\s?\d{7,8}"

CLOSING_LINE = re.compile(
    rf"(?:(?:{_SLOGAN})[！!。\s]*){{1,2}}"
    rf"打击欺诈骗保举报电话[：:\s]*{_TELEPHONE}(?:[，,、/\s]+(?:{_TELEPHONE}|\d{{7,8}}))*"
    r"(?:[；;，,。\s]*(?:举报)?邮箱[：:\s]*[A-Za-z0-9.]+@[A-Za-z.]+)?[。.]?"
)
"""It needs both a slogan and the hotline, so a notice that gives the hotline keeps its words."""


def without_closing_line(text: str) -> str:
    """Remove the closing line from a text. Documents that release 0.1.0 stored still hold it."""
    return CLOSING_LINE.sub("", text)
