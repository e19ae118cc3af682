"""Normalises (folds) text for comparison, and makes the tokens by which FTS5 finds any part of it.

The index removes a document by making its tokens again, so a change here needs a new index format.
"""

import operator
import re
from bisect import bisect
from unicodedata import ucd_3_2_0 as unicode  # Frozen, so that every Python folds alike.

_ALIKE = {
    char: plain
    for plain, chars in {
        "(": "[〔【〖〘",
        ")": "]〕】〗〙",
        '"': "“”",
        "'": "‘’",
        "-": "‐‒–—―−",
    }.items()
    for char in chars
}
_LOOSE_SPACE = re.compile(r" (?:(?![0-9a-z])|(?<![0-9a-z] ))")
_SPACES = re.compile("  +")
# FTS5's ascii tokenizer splits at ASCII punctuation. Folded text has no full-width forms, so
# those stand in for it.
_WORDLIKE = {c: c + 0xFEE0 for c in range(33, 127) if not chr(c).isalnum()} | {32: 0x3000}
_ASCII_MARK = re.compile(r"[ -/:-@\[-`{-~]")
_SHIFTED = re.compile("[⁰¹²³⁴-⁻₀-₋]+")
_CHUNK = 65_536
QUOTES = '"《》〈〉'
"""The marks around a quotation or a title, which people leave out when they type."""
_QUOTE = re.compile(f"[{QUOTES}]")
_CLAUSE_END = re.compile("[,;。]")


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicode.category(char)
        if char.isspace():
            folded = " "
        elif category in ("Cc", "Cf", "Cs") or char == "\N{ZERO WIDTH SPACE}":
            folded = ""
        elif category == "Cn":
            folded = char
        else:
            folded = "".join(_ALIKE.get(c, c) for c in unicode.normalize("NFKD", char).casefold())
        self[code] = folded
        return folded


_FOLDING = _Folding()


def fold_characters(text: str) -> str:
    """Make case, width, brackets, quotes and dashes alike, and drop invisible characters.

    `m²` is `m2`, but `10⁹` is `10^9`, so that it is never taken for 109.
    """
    return _SHIFTED.sub(_set_apart, text).translate(_FOLDING)


def _set_apart(shifted: re.Match[str]) -> str:
    """Raised or lowered figures, with a mark on each side where a plain figure adjoins them."""
    text, (start, end) = shifted.string, shifted.span()
    mark = "_" if shifted[0] >= "₀" else "^"
    return (
        mark * text[start - 1 : start].isdecimal()
        + shifted[0]
        + " " * text[end : end + 1].isdecimal()
    )


def fold(text: str) -> str:
    """As `fold_characters`, without white space but for one space between Latin words or numbers.

    Chinese has no spaces of its own, and a PDF breaks its lines in the middle of a word.
    """
    return _LOOSE_SPACE.sub("", _SPACES.sub(" ", fold_characters(text)))


def origin(text: str, at: int) -> int:
    """Where in a short `text` the character `fold(text)[at]` comes from."""
    return bisect(range(len(text)), at, key=lambda end: len(fold(text[: end + 1])))


def unquoted(folded: str) -> str:
    return _QUOTE.sub("", folded)


def readings(folded: str) -> list[str]:
    """The texts in which a search looks: this one, and its clauses without their QUOTES."""
    clauses = filter(_QUOTE.search, _CLAUSE_END.split(folded))
    return [folded, *dict.fromkeys(map(unquoted, clauses))]


def pairs(folded: str) -> list[str]:
    return [*map(operator.add, folded, folded[1:])]


def tokens(folded: str) -> str:
    """Each character with the next one. The last stands alone, so no phrase runs past the end."""
    text = _wordlike(folded)
    return " ".join(
        " ".join(map(operator.add, text[at : at + _CHUNK], text[at + 1 : at + _CHUNK + 1] + " "))
        for at in range(0, len(text), _CHUNK)
    )


def phrase(folded: str) -> str:
    """The FTS5 query for exactly the texts that hold `folded`. It can hold no FTS5 syntax."""
    text = _wordlike(folded)
    return f'"{text}"*' if len(text) == 1 else f'"{" ".join(pairs(text))}"'


def name_token(name: str) -> str:
    """One token for a whole name, as text and as a query. No phrase matches a part of it."""
    return f'"\x80{_wordlike(name)}"'  # Folded text has no control character.


def _wordlike(folded: str) -> str:
    return _ASCII_MARK.sub(lambda mark: chr(_WORDLIKE[ord(mark[0])]), folded)
