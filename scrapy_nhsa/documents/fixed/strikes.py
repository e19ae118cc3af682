"""Finds the text of a PDF or OFD page that a line is drawn through."""

from bisect import bisect_left, bisect_right

from scrapy_nhsa.documents.fixed.lines import TextRun
from scrapy_nhsa.documents.fixed.strokes import Stroke

# Distances as shares of the font's size.
_LOWEST, _HIGHEST, _OVERHANG = 0.15, 0.55, 0.5
_DASHES = "一-—－"


def mark_struck(runs: list[TextRun], strokes: list[Stroke]) -> tuple[list[TextRun], list[Stroke]]:
    """The text with `~~` around struck stretches, and the strokes that strike nothing.

    A strike begins and ends with its text, which tells it from a rule that text has run into.
    """
    heights = sorted({y for (_, y), (_, to_y) in strokes if abs(y - to_y) < 0.5})
    clear, characters = [], list[TextRun]()
    crossed: dict[float, list[int]] = {}
    for run in runs:
        _, _, _, baseline, size, _, _ = run
        first = bisect_right(heights, baseline - _HIGHEST * size)
        if through := heights[first : bisect_left(heights, baseline - _LOWEST * size)]:
            for character in run.characters():
                for y in through if character.text.strip() else ():
                    crossed.setdefault(y, []).append(len(characters))
                characters.append(character)
        else:
            clear.append(run)
    others, done = [], set[int]()
    for stroke in strokes:
        (x, y), (to_x, to_y) = stroke
        if y not in crossed or abs(y - to_y) >= 0.5:
            others.append(stroke)
            continue
        left, right = sorted((x, to_x))
        under = [at for at in crossed[y] if left < characters[at].centre < right]
        under.sort(key=lambda at: characters[at].left)
        if not under or not _fits(characters[under[0]], characters[under[-1]], left, right):
            others.append(stroke)
        elif done.isdisjoint(under):  # A bar has two edges, and a double strike two lines.
            done.update(under)
            for at, form in ((under[0], "~~{}"), (under[-1], "{}~~")):
                characters[at] = characters[at]._replace(text=form.format(characters[at].text))
    return (clear + characters if done else runs), others


def _fits(first: TextRun, last: TextRun, left: float, right: float) -> bool:
    if first is last and first.text in _DASHES:  # The line is its own shape, drawn to look bold.
        return False
    return max(first.left - left, right - last.right) < _OVERHANG * first.size
