"""Finds the level watermark of a PDF or OFD page, which would mingle with the lines under it."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter

from scrapy_nhsa.documents.fixed.lines import Glyph, to_lines

_LARGER = 1.1
_LEAST_COVERED = 3  # Fewer may be a number in a circle, or punctuation that is set tight.
_INSET, _HEIGHT = 0.1, 0.8  # As shares of the font's size.


def lift_watermarks(glyphs: list[Glyph]) -> tuple[list[Glyph], list[str]]:
    """The glyphs without the larger text that is printed across others, and that text's lines."""
    sizes = Counter(glyph.size for glyph in glyphs)
    least = _LARGER * max(sizes, key=sizes.__getitem__, default=0)
    rows: dict[tuple[float, float], list[Glyph]] = {}
    for glyph in glyphs:
        if glyph.size > least and glyph.text.strip():
            rows.setdefault((glyph.size, round(glyph.baseline, 2)), []).append(glyph)
    if not rows:
        return glyphs, []
    centres = sorted((x.middle, (x.left + x.right) / 2, x.size) for x in glyphs if x.text.strip())
    marks: set[Glyph] = set()
    for (size, baseline), row in rows.items():
        top, foot = (bisect_left(centres, (y,)) for y in (baseline - _HEIGHT * size, baseline))
        under = [x for _, x, own in centres[top:foot] if _LARGER * own < size]
        spans = [(each.left + _INSET * size, each.right - _INSET * size) for each in row]
        covered = sum(any(left < x < right for left, right in spans) for x in under)
        if len(row) > 1 and covered >= _LEAST_COVERED:
            # Its repeats on the page go with it, though they may cover nothing.
            texts = {each.text for each in row}
            for (other, _), repeat in rows.items():
                if other == size and {each.text for each in repeat} == texts:
                    marks.update(repeat)
    lifted = [glyph for glyph in glyphs if glyph in marks]
    return [x for x in glyphs if x not in marks], [line.text for line in to_lines(lifted)]
