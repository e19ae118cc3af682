"""Finds the pictures on a fixed page that may hold text, and joins those that are cut in strips."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scrapy_nhsa.documents.fixed.lines import TextRun
from scrapy_nhsa.documents.fixed.strokes import box_around
from scrapy_nhsa.documents.pictures import SMALLEST_TYPE, PictureKind, picture_kind

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom."""

SEAM = 1
"""The strips of one picture may overlap, or stand apart, by so many points."""
MAX_PIXELS = 60_000_000

_BACKGROUND = 0.05  # Text covers at least this share of a picture that is its background.
_SCALE = 300 / 72


class Figure(NamedTuple):
    """What a person sees as one picture. `parts` are the indexes of the images that draw it."""

    bounds: Bounds
    kind: PictureKind
    parts: list[int]


def find_figures(images: Sequence[Bounds], runs: list[TextRun]) -> Iterator[Figure]:
    """The page's pictures, without rules, and without backgrounds to the text layer."""
    rest = [*range(len(images))]
    # What is joined to a rule or a background may pass for a background, so it is tried with less.
    for least_share in (0, 0.9, math.inf):
        groups = [[at] for at in rest]
        for axis in (0, 1):
            rows = _adjoining([_around(images, parts) for parts in groups], axis, least_share)
            groups = [sorted(at for each in row for at in groups[each]) for row in rows]
        rest = []
        for parts in groups:
            if kind := _kind(bounds := _around(images, parts), runs):
                yield Figure(bounds, kind, parts)
            elif len(parts) > 1:
                rest += parts


def drawing_scale(bounds: Bounds) -> float:
    """How many pixels to a point a figure is drawn with for OCR."""
    left, top, right, bottom = bounds
    return min(_SCALE, math.sqrt(MAX_PIXELS / ((right - left) * (bottom - top))))


def _kind(box: Bounds, runs: list[TextRun]) -> PictureKind | None:
    left, top, right, bottom = box
    if (kind := picture_kind(right - left, bottom - top)) == "line":
        return None
    beside = (each for run in runs if top < run.middle < bottom for each in run.characters())
    over = (each for each in beside if left < each.centre < right and each.text.strip())
    covered = sum((each.right - each.left) * each.size for each in over)
    return kind if covered < _BACKGROUND * (right - left) * (bottom - top) else None


def _around(images: Sequence[Bounds], parts: list[int]) -> Bounds:
    return box_around(corner for at in parts for corner in (images[at][:2], images[at][2:]))


def _adjoining(boxes: list[Bounds], along: int, least_share: float) -> list[list[int]]:
    """Groups of boxes whose edges meet along an axis, for that share of their length.

    Rules meet only with their ends, and so stay apart.
    """
    groups = [[at] for at in range(len(boxes))]
    long = [
        (at, box) for at, box in enumerate(boxes) if box[along + 2] - box[along] >= SMALLEST_TYPE
    ]
    starts = sorted((box[1 - along], at) for at, box in long)
    for at, box in long:
        first, end = (bisect_left(starts, (box[3 - along] + x, 0)) for x in (-SEAM, SEAM))
        for _, other in starts[first:end]:
            begins, ends = (
                (box[along], boxes[other][along]),
                (box[along + 2], boxes[other][along + 2]),
            )
            least = max(SMALLEST_TYPE, least_share * (max(ends) - min(begins)))
            if min(ends) - max(begins) >= least and groups[at] is not groups[other]:
                small, large = sorted((groups[at], groups[other]), key=len)
                large += small
                for each in small:
                    groups[each] = large
    return [*{id(group): group for group in groups}.values()]
