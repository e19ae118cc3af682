"""Characters placed on a page, as PDF and OFD give them, gathered into lines.

Distances are in points, from the page's top left as a person holds it to read.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from scrapy_nhsa.documents.superscripts import join_struck, lowered, may_be_power, raised

FAINT, WHITE = 0.55, 0.9
"""Text whose red, green and blue all pass these shares is light grey, or white."""
TRANSLUCENT = 0.6
"""Text that is less opaque than this is a watermark."""

# Distances as shares of the font's size.
_SPACE, _FIGURE_GAP, _COLUMN_GAP, _SAME_LINE, _MIDDLE = 0.2, 0.6, 1.5, 0.55, 0.35
_SCRIPT_SIZE, _RAISE, _DROP, _SAME_PLACE = 0.84, 0.2, 0.06, 0.1
_LEAST_COLLISIONS = 3  # Fewer may be a number in a circle, or an accent.
_BY_LEFT = attrgetter("left")


class TextRun(NamedTuple):
    """One character, or several that touch. `lefts` says where each of several begins."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    lefts: Sequence[float] = ()
    is_faint: bool = False

    @property
    def middle(self) -> float:
        return self.baseline - _MIDDLE * self.size

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    def characters(self) -> list["TextRun"]:
        if len(self.lefts) < 2:
            return [self]
        sides = pairwise([*self.lefts, self.right])
        return [
            TextRun(text, left, right, self.baseline, self.size, (), self.is_faint)
            for text, (left, right) in zip(self.text, sides, strict=False)
        ]


class Phrase(NamedTuple):
    """A stretch of a line between wide gaps."""

    text: str
    left: float
    right: float


@dataclass(slots=True)
class Line:
    """One line of text on a page."""

    middle: float
    size: float
    phrases: list[Phrase]
    is_jumbled: bool = False
    """Whether some of it is printed over other text, so that the page does not show its order."""

    @property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)


def to_lines(runs: Iterable[TextRun]) -> list[Line]:
    """Lines from top to bottom, each from left to right, whatever order they were drawn in."""
    lines = []
    for row in _rows(runs, max):
        line = _line(row)
        # Large text, or the next column's, may reach over two lines that are really apart.
        lines += [_line(each) for each in _rows(row, min)] if line.is_jumbled else [line]
    return lines


def text_of(runs: Iterable[TextRun]) -> str:
    return "".join(f"{line.text}\n" for line in to_lines(runs))


def _rows(runs: Iterable[TextRun], pick: Callable[[float, float], float]) -> list[list[TextRun]]:
    """`pick` says which of two sizes decides whether their runs are level."""
    rows: list[list[TextRun]] = []
    middle = size = 0.0  # Of the row's text that decides.
    for at, run in sorted([(run.middle, run) for run in runs], key=itemgetter(0)):
        if not rows or at - middle >= _SAME_LINE * pick(run.size, size):
            if run.text.isspace():
                continue
            rows.append([])
            middle, size = at, run.size
        elif pick(run.size, size) != size and not run.text.isspace():
            middle, size = at, run.size
        rows[-1].append(run)
    return rows


def joined(texts: Iterable[str]) -> str:
    """Rejoin lines that were wrapped. Chinese wraps within a word, so it takes no space."""
    whole = ""
    for text in filter(None, texts):
        whole += text if not whole or _is_chinese(whole[-1]) or _is_chinese(text[0]) else f" {text}"
    return whole


def _line(runs: list[TextRun]) -> Line:
    if len(runs) == 1:  # Most cells.
        text, left, right, _, size, _, _ = runs[0]
        return Line(runs[0].middle, size, [Phrase(_tidy(text), left, right)])
    as_drawn, runs = runs, sorted(runs, key=_BY_LEFT)
    is_jumbled = False
    if any(b.left < a.right - min(a.size, a.right - a.left) / 2 for a, b in pairwise(runs)):
        characters, collisions = _without_repeats(runs)
        is_jumbled = collisions >= _LEAST_COLLISIONS
        runs = sorted(_join_touching(as_drawn), key=_BY_LEFT) if is_jumbled else characters
    runs = _join_touching(runs)
    phrases = [Phrase(runs[0].text, runs[0].left, runs[0].right)]
    base = runs[0]
    for run in runs[1:]:
        text, left, right = phrases[-1]
        gap = (run.left - right) / max(run.size, base.size, 0.1)
        script = _script(run, base) if gap < 2 * _SPACE else None
        if script:
            phrases[-1] = Phrase(text + script, left, run.right)
            continue
        base = run
        parts_figures = text[-1].isdigit() and run.text[0].isdigit() and gap > _FIGURE_GAP
        if gap > _COLUMN_GAP or parts_figures or (is_jumbled and gap < -_SPACE):
            phrases.append(Phrase(run.text, run.left, run.right))
        else:
            # Justified Chinese has gaps within its words.
            chinese = _is_chinese(text[-1]) or _is_chinese(run.text[0])
            space = " " * (gap > (0.9 if chinese else _SPACE))
            phrases[-1] = Phrase(text + space + run.text, left, max(right, run.right))
    largest = max(runs, key=lambda run: run.size)
    tidy = [Phrase(_tidy(text), left, right) for text, left, right in phrases]
    return Line(largest.middle, largest.size, tidy, is_jumbled)


def _without_repeats(runs: list[TextRun]) -> tuple[list[TextRun], int]:
    """A line's characters, with those that are printed again to look bold given once.

    Also counts the letters that are printed over other letters.
    """
    kept: list[TextRun] = []
    for each in sorted((each for run in runs for each in run.characters()), key=_BY_LEFT):
        near = (other for other in kept[-4:] if each.left - other.left < _SAME_PLACE * each.size)
        if not any(other.text == each.text and _is_level(other, each) for other in near):
            kept.append(each)
    blanks, collisions = set(), 0
    for before, after in pairwise(kept):
        if after.left < before.centre < after.right or before.left < after.centre < before.right:
            if before.text.isalnum() and after.text.isalnum():
                is_stacked = abs(before.middle - after.middle) > max(before.size, after.size)
                collisions += _LEAST_COLLISIONS if is_stacked else 1
            # A form's blank is a row of spaces or underscores, and is filled in on top.
            blanks |= {before.left, after.left}
    filled = [each for each in kept if each.text.strip(" _＿\u3000") or each.left not in blanks]
    return filled if any(each.text.strip() for each in filled) else kept, collisions


def _is_level(run: TextRun, other: TextRun) -> bool:
    return abs(run.baseline - other.baseline) < _RAISE * run.size


def _join_touching(runs: list[TextRun]) -> list[TextRun]:
    joined = []
    text, left, right, baseline, size, _, _ = runs[0]
    for run in runs[1:]:
        if (
            abs(run.left - right) < _SPACE * size
            and abs(run.baseline - baseline) < _DROP * size
            and abs(run.size - size) < 0.1
        ):
            text, right = text + run.text, run.right
        else:
            joined.append(TextRun(text, left, right, baseline, size))
            text, left, right, baseline, size, _, _ = run
    joined.append(TextRun(text, left, right, baseline, size))
    return [run for run in joined if not run.text.isspace()]


def _tidy(text: str) -> str:
    text = " ".join(text.split())
    return join_struck(text) if "~" in text else text


def _script(run: TextRun, base: TextRun) -> str | None:
    """The run as a superscript or a subscript, if it is off the base's line."""
    height = base.baseline - run.baseline
    if run.size > _SCRIPT_SIZE * base.size:
        is_power = run.size < base.size + 0.1 and may_be_power(base.text, run.text)
        return raised(run.text) if is_power and height > _RAISE * base.size else None
    if height > _RAISE * base.size:
        return raised(run.text)
    return lowered(run.text) if -height > _DROP * base.size else None


def _is_chinese(character: str) -> bool:
    return character >= "\u2e80"
