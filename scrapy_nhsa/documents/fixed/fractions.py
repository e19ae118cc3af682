"""Writes a stacked fraction of a PDF or OFD page on one line, as `1/2` or `(a+b)/c`."""

from scrapy_nhsa.documents.fixed.lines import TextRun, to_lines
from scrapy_nhsa.documents.fixed.rulings import Rule
from scrapy_nhsa.documents.superscripts import bracketed

# Distances as shares of the font's size.
_REACH, _OFF_CENTRE, _MARGIN, _LEVEL, _BESIDE = 1.2, 0.4, 0.8, 0.3, 1.5
_MAX_BARS = 100  # A page with more is a form, or a table with level rules only.


def join_fractions(runs: list[TextRun], bars: list[Rule]) -> list[TextRun]:
    """`bars` are the page's level lines that belong to no table."""
    for bar in sorted(bars, key=lambda bar: bar.end - bar.start) if len(bars) <= _MAX_BARS else ():
        near = [run for run in runs if abs(run.middle - bar.at) < _REACH * run.size]
        beside = [run for run in near if abs(run.middle - bar.at) < _LEVEL * run.size]
        stacked = [
            run
            for run in near
            if run not in beside and run.left < bar.end - 1 and bar.start + 1 < run.right
        ]
        above = _term([run for run in stacked if run.middle < bar.at], bar)
        below = _term([run for run in stacked if run.middle > bar.at], bar)
        if not (above and below):
            continue
        size = max(run.size for run in stacked)
        slack = bar.end - bar.start - max(above[1], below[1])
        beside = [
            x
            for x in beside
            if min(abs(bar.start - x.right), abs(x.left - bar.end)) < _BESIDE * size
        ]
        # With no text beside it, a line between two words or amounts is an underline.
        is_simple = all(text.isdigit() and len(text) < 3 for text, _ in (above, below))
        if slack > 2 * _MARGIN * size or not (beside or is_simple):
            continue
        text = "/".join(bracketed(text) for text, _ in (above, below))
        if any(x.text[-1].isdigit() and x.right <= bar.start + 1 for x in beside):
            text = f" {text}"  # One and a half is not eleven halves.
        baseline, size = (
            (beside[0].baseline, beside[0].size) if beside else (bar.at + size / 3, size)
        )
        runs = [run for run in runs if run not in stacked]
        runs.append(TextRun(text, bar.start, bar.end, baseline, size))
    return runs


def _term(runs: list[TextRun], bar: Rule) -> tuple[str, float] | None:
    """The text and width of one phrase that is centred on the bar, and no longer than it."""
    lines = to_lines(runs)
    if len(lines) != 1 or len(lines[0].phrases) != 1:
        return None
    (text, left, right), size = lines[0].phrases[0], lines[0].size
    is_centred = abs(left + right - bar.start - bar.end) / 2 < _OFF_CENTRE * size
    return (text, right - left) if is_centred and bar.start - left < _OFF_CENTRE * size else None
