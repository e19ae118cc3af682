"""Word's fields that store no result, because Word draws them from their code."""

import re

from scrapy_nhsa.documents.garble import UNKNOWN
from scrapy_nhsa.documents.numbering import spell
from scrapy_nhsa.documents.symbols import inserted

PAGE_FIELD = re.compile(r"\s*PAGE\b", re.IGNORECASE)

_SYMBOL = re.compile(r'SYMBOL\s+(\d{1,5})\s+\\f\s+"?([^"\\]+)', re.IGNORECASE)
_PINYIN = re.compile(r"EQ\s*\\\*.*\\o.*\),([^\\]*)\)", re.IGNORECASE)
_CIRCLED = re.compile(r"EQ\s+\\o\\ac\(○,\s*(1?[0-9]|20)\)", re.IGNORECASE)
_DRAWN = re.compile(r"(EQ|SYMBOL|AUTONUM\w*|LISTNUM|FORMCHECKBOX|FORMDROPDOWN)\b", re.IGNORECASE)


def drawn_by_field(code: str, *, has_result: bool = False) -> str:
    """What a field shows besides its stored result. U+FFFD if that cannot be given as text."""
    code = code.strip()[:1000]
    if symbol := _SYMBOL.match(code):
        return "" if has_result else inserted(int(symbol[1]), symbol[2])
    if circled := _CIRCLED.fullmatch(code):
        return spell(int(circled[1]), "decimalEnclosedCircle")
    if pinyin := _PINYIN.fullmatch(code):
        return pinyin[1]
    return UNKNOWN if _DRAWN.match(code) else ""
