"""The straight lines that a PDF or OFD page draws."""

from collections.abc import Iterable

NEAR = 2.5
"""Lines this many points apart are one line."""

Point = tuple[float, float]
Stroke = tuple[Point, Point]

_LARGEST_CHARACTER = 36  # In points.
_BOX_POINTS = 6  # Its corners, and its first one again, once or twice.


def box_around(points: Iterable[Point]) -> tuple[float, float, float, float]:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def is_outline(figures: list[list[Point]]) -> bool:
    """Whether a path with no curve is the shape of a character, such as 工, and so no rule."""
    points = [point for figure in figures for point in figure]
    if len(points) <= _BOX_POINTS:
        return False
    sides = [max(axis) - min(axis) for axis in zip(*points, strict=True)]
    has_shapes = any(len(figure) > 2 for figure in figures)
    return has_shapes and min(sides) > NEAR and max(sides) < _LARGEST_CHARACTER
