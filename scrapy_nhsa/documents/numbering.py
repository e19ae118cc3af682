"""Word's automatic numbers, such as 第三条 and （二）, which a file stores only as a rule."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

_DIGITS = "〇一二三四五六七八九"
_SERIES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "ideographEnclosedCircle": "㈠㈡㈢㈣㈤㈥㈦㈧㈨㈩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
}
_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}


@dataclass(frozen=True, slots=True)
class Level:
    """One level of a list. In `template`, `%1` to `%9` stand for the numbers of those levels.

    `style` is a number format as DOCX names it. With `legal`, all its numbers are Arabic.
    It begins again after a paragraph of one of the first `restarted_by` levels: with 0, articles
    count on through the chapters.
    """

    template: str
    style: str = "decimal"
    start: int = 1
    legal: bool = False
    suffix: str = " "
    restarted_by: int = 9


@dataclass(slots=True)
class WordList:
    """A numbered list of Word's, which a paragraph refers to.

    Lists of one `family` count on from each other. `restarts` holds the levels that begin again
    when this list first uses them.
    """

    family: Hashable
    levels: Mapping[int, Level]
    restarts: set[int] = field(default_factory=set)


class Numbering:
    """Counts a document's numbered paragraphs, which must be given in order."""

    def __init__(self, lists: Mapping[int, WordList]) -> None:
        self._lists = lists
        self._counts: dict[Hashable, dict[int, int]] = {}

    def label(self, list_id: int, depth: int) -> str:
        """Count one paragraph, and return what stands before its text. A bullet gives nothing."""
        found = self._lists.get(list_id)
        if not found or not (level := found.levels.get(depth)):
            return ""
        counts = {
            each: count
            for each, count in self._counts.get(found.family, {}).items()
            if each < depth
            or (each == depth and depth not in found.restarts)
            or (each > depth and each in found.levels and depth >= found.levels[each].restarted_by)
        }
        found.restarts.discard(depth)
        counts[depth] = counts.get(depth, level.start - 1) + 1
        for each, above in found.levels.items():
            if each < depth:
                counts.setdefault(each, above.start)
        self._counts[found.family] = counts

        def number(place: re.Match[str]) -> str:
            each = int(place[1]) - 1
            if each not in counts or each not in found.levels:
                return ""
            return spell(counts[each], "decimal" if level.legal else found.levels[each].style)

        label = "" if level.style == "bullet" else re.sub("%([1-9])", number, level.template)
        return label and label + level.suffix


def note_label(number: int, *, is_endnote: bool) -> str:
    """`[1]` for a footnote and `[i]` for an endnote, so that neither runs into a figure."""
    return f"[{spell(number, 'lowerRoman' if is_endnote else 'decimal')}]"


def spell(number: int, style: str) -> str:
    """Write a number in one of Word's formats. An unknown format gives Arabic digits."""
    if style in ("none", "bullet"):
        return ""
    if not 0 < number < 10_000:
        return str(number)
    if style in _SERIES and number <= len(_SERIES[style]):
        return _SERIES[style][number - 1]
    if style.endswith("Digital") or (style == "chineseCounting" and number > 99):
        return "".join(_DIGITS[int(digit)] for digit in str(number))
    if "Counting" in style:
        return re.sub("^一十", "十", _chinese(number, "零一二三四五六七八九", "千百十"))
    if "Legal" in style:
        return _chinese(number, "零壹贰叁肆伍陆柒捌玖", "仟佰拾")
    if style.endswith(("Roman", "Letter")):
        letters = _roman(number) if style.endswith("Roman") else _letters(number)
        return letters.lower() if style.startswith("lower") else letters
    if style.startswith("decimalFullWidth"):
        return "".join(chr(ord("０") + int(digit)) for digit in str(number))
    return f"{number:02}" if style == "decimalZero" else str(number)


def _chinese(number: int, digits: str, units: str) -> str:
    places = zip(map(int, f"{number:04}"), [*units, ""], strict=True)
    text = "".join(digits[digit] + unit if digit else "零" for digit, unit in places)
    return re.sub("零+", "零", text).strip("零")


def _roman(number: int) -> str:
    text = ""
    for letters, value in _ROMAN.items():
        times, number = divmod(number, value)
        text += letters * times
    return text


def _letters(number: int) -> str:
    rounds, letter = divmod(number - 1, 26)
    return chr(ord("A") + letter) * (rounds + 1)
