"""Lays out what OCR found on a page as a PDF's text is laid out: in columns, rows and cells."""

import math
from collections.abc import Iterator
from itertools import accumulate
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from scrapy_nhsa.documents.fixed.layout import arrange, read_blocks
from scrapy_nhsa.documents.fixed.lines import TextRun
from scrapy_nhsa.documents.fixed.rulings import find_frames
from scrapy_nhsa.documents.fixed.strokes import Point, Stroke
from scrapy_nhsa.documents.model import GUESSED_ROWS, Table
from scrapy_nhsa.documents.pieces import Flaw

MIN_CONFIDENCE = 0.5
ILLEGIBLE = "□"

_SIZE = 10.0  # Pixels are scaled so that the usual line has this size, as in points.
_INK = 0.75  # The share of a box's height that its characters fill.
_MAX_SKEW = math.radians(5)


class TextBox(NamedTuple):
    """A run of text on one line, and where it stands, in pixels."""

    text: str
    confidence: float
    left: float
    top: float
    right: float
    bottom: float
    height: float
    """Across the line, which is less than from top to bottom if the line is slanted."""

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def repeats(self, other: "TextBox") -> bool:
        """Whether its centre lies within the other box."""
        centre = (self.left + self.right) / 2
        return other.top < self.middle < other.bottom and other.left < centre < other.right


def lines_of(page: Image.Image, boxes: list[TextBox]) -> list[str]:
    """The page's lines. A table's rows have tabs between their cells, and no other line has any.

    An illegible box keeps its place as □. A line with nothing legible is taken for a drawing.
    """
    if not (boxes := [box for box in boxes if box.text]):
        return []
    size = max(_INK * median(box.height for box in boxes), 4)
    ink = cv2.adaptiveThreshold(
        np.asarray(page.convert("L")),
        255,
        cv2.ADAPTIVE_THRESH_MEAN_C,
        cv2.THRESH_BINARY_INV,
        25,
        12,
    )
    boxes += _lone_dashes(ink, boxes, size)
    level, upright = _rules(ink, size)
    slopes = [math.atan2(to_y - y, to_x - x) for (x, y), (to_x, to_y) in level]
    skew = median([each for each in slopes if abs(each) < _MAX_SKEW] or [0])
    cos, sin = (_SIZE / size * turn(skew) for turn in (math.cos, math.sin))

    def place(x: float, y: float) -> Point:
        return x * cos + y * sin, y * cos - x * sin

    strokes = [_straightened(place(*start), place(*end)) for start, end in level + upright]
    runs = [_run(box, place((box.left + box.right) / 2, box.middle), _SIZE / size) for box in boxes]
    # Only tables' rules count: any other line may be the stroke of a character.
    frames, _ = find_frames(strokes)
    rules = [((r.start, r.at), (r.end, r.at)) for rows, _ in frames for r in rows]
    rules += [((r.at, r.start), (r.at, r.end)) for _, columns in frames for r in columns]
    lines: list[str] = []
    for piece in read_blocks([arrange(0, runs, rules, [], [], is_scan=True)]):
        if isinstance(piece, Table):
            is_after_table = len(lines) > len(piece.rows) and "\t" in lines[-len(piece.rows) - 1]
            lines[-len(piece.rows) :] = [""] * is_after_table + [*map("\t".join, piece.rows)]
        elif piece is Flaw.UNALIGNED:
            lines[-1] += GUESSED_ROWS
        elif isinstance(piece, str):
            lines.append(piece.rstrip("\n"))
    return [line for line in lines if not line or line.strip(f"{ILLEGIBLE} \t")]


def _run(box: TextBox, centre: Point, scale: float) -> TextRun:
    """Its characters are spread over its width, a Chinese one taking twice a Latin one's room."""
    text = box.text if box.confidence >= MIN_CONFIDENCE else ILLEGIBLE
    width = max(box.right - box.left - (1 - _INK) * box.height, 1) * scale
    left, ends = centre[0] - width / 2, [0, *accumulate(2 - each.isascii() for each in text)]
    lefts = [left + width * end / ends[-1] for end in ends[:-1]]
    return TextRun(text, left, left + width, centre[1] + 0.35 * _SIZE, _SIZE, lefts)


def _lone_dashes(ink: cv2.typing.MatLike, boxes: list[TextBox], size: float) -> list[TextBox]:
    """The short bars that stand by themselves beside text, as in a table. OCR passes over them."""
    found, gap = [], int(size / 3)
    for left, top, width, height, area in cv2.connectedComponentsWithStats(ink)[2][1:].tolist():
        if not (size / 5 <= width < 2.5 * size and height <= min(width / 1.8, size / 4)):
            continue
        around = ink[
            max(top - gap, 0) : top + height + gap, max(left - gap, 0) : left + width + gap
        ]
        middle, text = top + height / 2, "—" if width > 0.7 * size else "-"
        dash = TextBox(
            text,
            1,
            left - gap,
            middle - size / 2,
            left + width + gap,
            middle + size / 2,
            size / _INK,
        )
        beside = [box for box in boxes if abs(box.middle - middle) < 1.5 * size]
        is_alone = np.count_nonzero(around) < 1.2 * area and not any(map(dash.repeats, beside))
        if is_alone and beside:
            found.append(dash)
    return found


def _rules(ink: cv2.typing.MatLike, size: float) -> tuple[list[Stroke], list[Stroke]]:
    """The level and the upright lines that are longer than a character's strokes."""
    level = [*_level_lines(ink, int(2.5 * size), size)]
    turned = _level_lines(np.ascontiguousarray(ink.T), int(1.6 * size), size)
    return level, [((x, y), (to_x, to_y)) for (y, x), (to_y, to_x) in turned]


def _level_lines(ink: cv2.typing.MatLike, length: int, size: float) -> Iterator[Stroke]:
    bars = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((1, length | 1), np.uint8))
    bars = cv2.dilate(bars, np.ones((3, 7), np.uint8))  # A scanned line has steps and gaps.
    for shape in cv2.findContours(bars, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        left, _, width, _ = cv2.boundingRect(shape)
        if cv2.contourArea(shape) < width * size / 2:
            across, down, x, y = map(float, cv2.fitLine(shape, cv2.DIST_HUBER, 0, 0.01, 0.01).flat)
            if abs(down) < abs(across) / 4:
                start, end = ((at, y + (at - x) * down / across) for at in (left, left + width))
                yield start, end


def _straightened(start: Point, end: Point) -> Stroke:
    (x, y), (to_x, to_y) = start, end
    if abs(to_x - x) > abs(to_y - y):
        return (x, (y + to_y) / 2), (to_x, (y + to_y) / 2)
    return ((x + to_x) / 2, y), ((x + to_x) / 2, to_y)
