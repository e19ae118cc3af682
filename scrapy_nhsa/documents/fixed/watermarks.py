"""Finds the level watermark of a PDF or OFD page, which would mingle with the lines under it."""

from bisect import bisect_left
from collections import Counter

from scrapy_nhsa.documents.fixed.lines import TextRun, to_lines

_LARGER = 1.1
_LEAST_COVERED = 3  # Fewer may be a number in a circle, or punctuation that is set tight.
_INSET, _HEIGHT = 0.1, 0.8  # As shares of the font's size.


def lift_watermarks(runs: list[TextRun]) -> tuple[list[TextRun], list[str]]:
    """Take out the larger or fainter text that is printed across other text, and give its lines."""
    sizes: Counter[float] = Counter()
    for run in runs:
        sizes[run.size] += len(run.text)
    least = _LARGER * max(sizes, key=sizes.__getitem__, default=0)
    rows: dict[tuple[float, bool, float], list[TextRun]] = {}
    for run in runs:
        if (run.size > least or run.is_faint) and run.text.strip():
            rows.setdefault((run.size, run.is_faint, round(run.baseline, 2)), []).append(run)
    if not rows:
        return runs, []
    ordered = sorted(runs, key=lambda run: run.middle)
    middles = [run.middle for run in ordered]
    marks: set[int] = set()
    for (size, is_faint, baseline), row in rows.items():
        top, foot = (bisect_left(middles, y) for y in (baseline - _HEIGHT * size, baseline))
        start, end = min(run.left for run in row), max(run.right for run in row)
        under = [
            each.centre
            for run in ordered[top:foot]
            if _LARGER * run.size < size or is_faint > run.is_faint
            if run.left < end and start < run.right
            for each in run.characters()
            if each.text.strip()
        ]
        if not under:
            continue
        own = [each for run in row for each in run.characters() if each.text.strip()]
        spans = [(each.left + _INSET * size, each.right - _INSET * size) for each in own]
        covered = sum(any(left < x < right for left, right in spans) for x in under)
        if len(own) > 1 and covered >= (1 if is_faint else _LEAST_COVERED):
            # Its repeats on the page go with it, though they may cover nothing.
            for key, repeat in rows.items():
                if key[:2] == (size, is_faint) and _letters(repeat) == _letters(row):
                    marks.update(map(id, repeat))
    lifted = to_lines(run for run in runs if id(run) in marks)
    return [run for run in runs if id(run) not in marks], [line.text for line in lifted]


def _letters(runs: list[TextRun]) -> set[str]:
    return {letter for run in runs for letter in run.text}
