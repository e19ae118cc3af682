"""Finds the text of a PDF or OFD page that a line is drawn through."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from scrapy_nhsa.documents.fixed.lines import Glyph
from scrapy_nhsa.documents.fixed.rulings import Stroke

# Distances as shares of the font's size.
_LOWEST, _HIGHEST, _OVERHANG = 0.15, 0.55, 0.5
_LARGEST_FONT = 40


def mark_struck(glyphs: list[Glyph], strokes: Iterable[Stroke]) -> tuple[list[Glyph], list[Stroke]]:
    """The glyphs with `~~` around struck stretches, and the strokes that strike nothing.

    A strike begins and ends with its text, which tells it from a rule that text has run into.
    """
    if not (strokes := [*strokes]):
        return glyphs, []
    order = sorted(range(len(glyphs)), key=lambda at: glyphs[at].baseline)
    baselines = [glyphs[at].baseline for at in order]
    crossed: dict[float, list[int]] = {}
    marked, others, done = [*glyphs], [], set[int]()
    for stroke in strokes:
        (left, y), (right, to_y) = sorted(stroke)
        if (height := round(y, 1)) not in crossed and abs(y - to_y) < 0.5:
            reach = _HIGHEST * _LARGEST_FONT
            near = order[bisect_left(baselines, y) : bisect_right(baselines, y + reach)]
            crossed[height] = [at for at in near if _is_crossed(glyphs[at], y)]
        run = [
            at
            for at in (crossed[height] if abs(y - to_y) < 0.5 else ())
            if left < (glyphs[at].left + glyphs[at].right) / 2 < right
        ]
        run.sort(key=lambda at: glyphs[at].left)
        if not run or not _fits(glyphs[run[0]], glyphs[run[-1]], left, right):
            others.append(stroke)
        elif done.isdisjoint(run):  # A bar has two edges, and a double strike two lines.
            done.update(run)
            marked[run[0]] = marked[run[0]]._replace(text=f"~~{marked[run[0]].text}")
            marked[run[-1]] = marked[run[-1]]._replace(text=f"{marked[run[-1]].text}~~")
    return marked, others


def _is_crossed(glyph: Glyph, y: float) -> bool:
    is_at_middle = _LOWEST * glyph.size < glyph.baseline - y < _HIGHEST * glyph.size
    return is_at_middle and not glyph.text.isspace()


def _fits(first: Glyph, last: Glyph, left: float, right: float) -> bool:
    return max(first.left - left, right - last.right) < _OVERHANG * first.size
