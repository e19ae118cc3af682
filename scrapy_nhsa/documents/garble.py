"""Tells a page's text from the nonsense that a font without a true Unicode map gives."""

import re
from collections import Counter
from functools import cache
from unicodedata import category

UNKNOWN = "\N{REPLACEMENT CHARACTER}"

MAX_UNKNOWN_SHARE = 0.05
MAX_ODD_SHARE = 0.2

FOUNDER_LETTERS = {
    ord(bytes([0xA0, 0x80 + ord(letter)]).decode("gbk")): letter
    for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
}
"""Founder's typesetter, which sets most Chinese standards, stores `ICS` as 犐犆犛."""

_NUMBERED_GLYPHS = '!"#$%&'  # A subset font numbers its glyphs from `!`, as they first appear.
_IN_ITS_PLACE = re.compile(  # Such as Sjögren®, TNF-α, 50μg, β2, ±5° and ¥5.
    r"(?<=[A-Za-z])[\xa0-\u017f\u0300-\u030c]+|[\xa0-\u017f]+(?=[A-Za-z])|(?<=[A-Za-z]-)[α-ω]"
    r"|[α-ω](?=-?[A-Za-z0-9])|[¥£§±](?= ?\d)|(?<=\d) ?[°±²³×÷]|\xa0"
)
_RARE_IN_PROSE = re.compile(r"[!\"#$&'@\\^`{}]")


def is_garbled(text: str) -> bool:
    """Whether many characters are unknown, or are ones that these documents hardly ever use."""
    text = "".join(text.split())
    if _NUMBERED_GLYPHS in text:
        return True
    counts = Counter(text)
    if counts[UNKNOWN] > max(2, MAX_UNKNOWN_SHARE * counts.total()):
        return True
    # Dotted lines and the like repeat one character, so no character counts for much.
    weights = {character: min(count, 5) for character, count in counts.items()}
    odd = [weight for character, weight in weights.items() if _is_odd(character)]
    return len(odd) >= 5 and sum(odd) > MAX_ODD_SHARE * sum(weights.values())


def may_be_gbk(data: bytes) -> bool:
    """Whether valid UTF-8 may be Chinese in GBK, as 药品 reads ҩƷ and 锌 reads п.

    It may if it has no Chinese, and its stray letters are odd, or all stand for everyday hanzi.
    """
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return False
    if "Cn" in map(category, set(text)):  # Unassigned.
        return True
    if max(text, default="") >= "\u0800":
        return False
    stray = {each for each in _IN_ITS_PLACE.sub("", text) if not each.isascii()}
    is_odd = any(each > "\xff" and _is_odd(each) for each in stray)
    return is_odd or (bool(stray) and UNKNOWN not in data.decode("gb2312", "replace"))


@cache
def _is_odd(character: str) -> bool:
    """Outside both the simplified and the traditional character set, or a rare ASCII sign."""
    if character.isascii():
        return bool(_RARE_IN_PROSE.match(character))
    if "\u0600" <= character <= "\u06ff" or "\u0f00" <= character <= "\u0fff":
        return False  # Uyghur and Tibetan.
    return not (character.encode("gb2312", "ignore") or character.encode("big5", "ignore"))
