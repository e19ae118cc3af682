"""Characters placed on a page, as PDF and OFD give them, gathered into lines.

Distances are in points, from the page's top left as a person holds it to read.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from scrapy_nhsa.documents.superscripts import join_struck, lowered, may_be_power, raised

# Distances as shares of the font's size.
_SPACE, _COLUMN_GAP, _SAME_LINE, _MIDDLE = 0.2, 1.5, 0.55, 0.35
_SCRIPT_SIZE, _RAISE, _DROP = 0.84, 0.2, 0.06


class Glyph(NamedTuple):
    """One character, or several that touch."""

    text: str
    left: float
    right: float
    baseline: float
    size: float

    @property
    def middle(self) -> float:
        return self.baseline - _MIDDLE * self.size


class Phrase(NamedTuple):
    """A stretch of a line between wide gaps."""

    text: str
    left: float
    right: float


@dataclass(slots=True)
class Line:
    middle: float
    size: float
    phrases: list[Phrase]

    @property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)


def to_lines(glyphs: Iterable[Glyph]) -> list[Line]:
    """Lines from top to bottom, each from left to right, whatever order they were drawn in."""
    rows: list[list[Glyph]] = []
    largest = None
    for run in sorted(_runs(glyphs), key=lambda run: run.middle):
        if largest and run.middle - largest.middle < _SAME_LINE * max(run.size, largest.size):
            rows[-1].append(run)
            largest = run if run.size > largest.size else largest
        else:
            rows.append([largest := run])
    return [_line(row) for row in rows]


def joined(texts: Iterable[str]) -> str:
    """Rejoin lines that were wrapped. Chinese wraps within a word, so it takes no space."""
    whole = ""
    for text in filter(None, texts):
        whole += text if not whole or _is_chinese(whole[-1]) or _is_chinese(text[0]) else f" {text}"
    return whole


def _runs(glyphs: Iterable[Glyph]) -> list[Glyph]:
    """Join the glyphs that were drawn one after another, and touch."""
    runs = []
    text, left, right, baseline, size = "", 0.0, 0.0, 0.0, 0.0
    for glyph in glyphs:
        if (
            abs(glyph.left - right) < _SPACE * size
            and abs(glyph.baseline - baseline) < 0.1
            and abs(glyph.size - size) < 0.1
        ):
            text, right = text + glyph.text, glyph.right
        else:
            runs.append(Glyph(text, left, right, baseline, size))
            text, left, right, baseline, size = glyph
    runs.append(Glyph(text, left, right, baseline, size))
    return [run for run in runs if run.text.strip()]


def _line(runs: list[Glyph]) -> Line:
    runs.sort(key=lambda run: run.left)
    phrases = [Phrase(runs[0].text, runs[0].left, runs[0].right)]
    last = base = runs[0]
    for run in runs[1:]:
        if run.text == last.text and run.left - last.left < _SPACE * run.size / 2:
            continue  # Drawn twice, to look bold.
        text, left, right = phrases[-1]
        gap = (run.left - right) / max(run.size, base.size, 0.1)
        last, script = run, _script(run, base) if gap < 2 * _SPACE else None
        if script:
            phrases[-1] = Phrase(text + script, left, run.right)
            continue
        base = run
        if gap > _COLUMN_GAP:
            phrases.append(Phrase(run.text, run.left, run.right))
        else:
            # Justified Chinese has gaps within its words.
            chinese = _is_chinese(text[-1]) or _is_chinese(run.text[0])
            space = " " * (gap > (0.9 if chinese else _SPACE))
            phrases[-1] = Phrase(text + space + run.text, left, max(right, run.right))
    largest = max(runs, key=lambda run: run.size)
    tidy = [each._replace(text=join_struck(" ".join(each.text.split()))) for each in phrases]
    return Line(largest.middle, largest.size, tidy)


def _script(run: Glyph, base: Glyph) -> str | None:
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
