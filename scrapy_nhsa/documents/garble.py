"""Tells a page's text from the nonsense that a font without a true Unicode map gives."""

import re
from collections import Counter
from functools import cache
from unicodedata import category, normalize

UNKNOWN = "\N{REPLACEMENT CHARACTER}"

MAX_UNKNOWN_SHARE = 0.05
MAX_ODD_SHARE = 0.2

FOUNDER_LETTERS = {
    ord(bytes([0xA0, 0x80 + ord(letter)]).decode("gbk")): letter
    for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
}
"""Founder's typesetter, which sets most Chinese standards, stores `ICS` as 犐犆犛."""

_NUMBERED_GLYPHS = '!"#$%&'  # A subset font numbers its glyphs from `!`, as they first appear.
_IN_A_LATIN_WORD = re.compile(r"[A-Za-z][\u0100-\u017f]+|[\u0100-\u017f]+[A-Za-z]")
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


def may_be_gbk(text: str) -> bool:
    """Whether text has odd letters and no Chinese, as when GBK is also valid UTF-8: 药品 as ҩƷ."""
    text = _IN_A_LATIN_WORD.sub("", normalize("NFC", text))
    letters = {character for character in set(text) if character > "\xff"}
    is_odd = max(letters, default="") < "\u0800" and any(map(_is_odd, letters))
    return is_odd or "Cn" in map(category, letters)  # Unassigned.


@cache
def _is_odd(character: str) -> bool:
    """Outside both the simplified and the traditional character set, or a rare ASCII sign."""
    if character.isascii():
        return bool(_RARE_IN_PROSE.match(character))
    if "\u0600" <= character <= "\u06ff" or "\u0f00" <= character <= "\u0fff":
        return False  # Uyghur and Tibetan.
    return not (character.encode("gb2312", "ignore") or character.encode("big5", "ignore"))
