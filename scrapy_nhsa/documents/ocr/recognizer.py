"""From an image file to its lines of text, by RapidOCR. Only the OCR process imports this."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import rapidocr
from PIL import Image, ImageDraw, ImageOps, ImageSequence, UnidentifiedImageError

from scrapy_nhsa.documents.model import UnreadableError

MAX_PIXELS = 150_000_000
MAX_HEIGHT = 500_000
MAX_FRAMES = 3_000
THREADS = min(max((os.cpu_count() or 1) // 2, 1), 4)
"""Half the cores, so that crawls and searches go on."""

SLICE_PIXELS = 2_800_000
"""The most that is read at once, as memory grows with it: an A4 page at 170 dpi."""
SLICE_HEIGHT = 2400
PAGE_SHAPE = 2
"""A picture at most so many times as long as wide is a page, and is reduced to fit one slice."""
SHORT_SIDE = 1400
"""A longer picture is reduced until its shorter side has so many pixels."""
MIN_WIDTH, MAX_WIDTH = 700, 4000
MARGIN = 100
"""Pixels that a slice sees beyond its own share, so that a line on the cut is whole in one."""
SLACK = 20
"""Two slices may place one line so far apart, so both keep it and the repeat is dropped."""
MIN_SIDE = 12
MIN_CONFIDENCE = 0.5
UPRIGHT_CONFIDENCE = 0.8
"""A page that reads worse than this may be upside down."""
ILLEGIBLE = "□"

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")


class Box(NamedTuple):
    """A run of text on one line, and where it stands."""

    text: str
    confidence: float
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def repeats(self, other: Box) -> bool:
        """Whether its centre lies within the other box."""
        centre = (self.left + self.right) / 2
        return other.top < self.middle < other.bottom and other.left < centre < other.right


class Recognizer:
    def __init__(self) -> None:
        # Given their paths, RapidOCR never tries to download the models that its wheel holds.
        models = Path(rapidocr.__file__).with_name("models")
        self._engine = rapidocr.RapidOCR(
            params={
                "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
                "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
                "Det.limit_side_len": 32,  # `_resized` has chosen the size.
                "Global.use_preprocess_img": False,
                "Global.use_cls": False,
                "Global.text_score": 0.0,
                "Global.log_level": "critical",
                "Rec.rec_batch_num": 1,
                "EngineConfig.onnxruntime.intra_op_num_threads": THREADS,
                "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            }
        )
        # The models load on first use. A broken install must fail here, and not blame a picture.
        sample = Image.new("RGB", (96, 32), "white")
        ImageDraw.Draw(sample).text((4, 2), "2026", "black", font_size=24)
        self._boxes(sample)

    def read(self, picture: bytes) -> Iterator[list[str]]:
        """The lines of each slice of each page, from the top. Raises UnreadableError."""
        for page in map(_resized, _pages(picture)):
            shares = _shares(page)
            if len(shares) == 1:
                yield lines_of(self._upright_boxes(page))
                continue
            boxes: list[Box] = []
            for start, end in shares:
                top = max(start - MARGIN, 0)
                piece = page.crop((0, top, page.width, min(end + MARGIN, page.height)))
                above = [box for box in boxes if box.bottom > top]
                boxes += [
                    box
                    for box in self._boxes(piece, top)
                    if start - SLACK <= box.middle < end + SLACK
                    and not any(box.repeats(other) for other in above)
                ]
                yield []
            yield lines_of(boxes)

    def _upright_boxes(self, page: Image.Image) -> list[Box]:
        """Turn a page that was scanned sideways, as wide tables are, or upside down."""
        boxes = self._boxes(page)
        long = [box for box in boxes if max(_shape(box), 1 / _shape(box)) > 3]
        if not long:
            return boxes
        if 2 * sum(_shape(box) < 1 for box in long) > len(long):
            turned = [self._boxes(page.rotate(angle, expand=True)) for angle in (90, 270)]
            best = max(turned, key=_legible)
            # Upright characters in columns read well as they are, and badly when turned.
            return best if _legible(best) >= 0.8 * _legible(boxes) else boxes
        if fmean(box.confidence for box in long) < UPRIGHT_CONFIDENCE:
            return max(boxes, self._boxes(page.rotate(180)), key=_legible)
        return boxes

    def _boxes(self, image: Image.Image, top: int = 0) -> list[Box]:
        found: Any = self._engine(image)
        if getattr(found, "txts", None) is None:
            return []
        found.boxes[:, :, 1] += top
        return [
            Box(text.strip(), score, *corners.min(axis=0), *corners.max(axis=0))
            for text, score, corners in zip(found.txts, found.scores, found.boxes, strict=True)
        ]


def lines_of(boxes: list[Box]) -> list[str]:
    """Join the boxes that stand side by side, with a tab where a gap parts them like cells.

    An illegible box keeps its place as □. A line with nothing legible is taken for a drawing.
    """
    rows: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box.middle):
        if box.confidence < MIN_CONFIDENCE:
            box = box._replace(text=ILLEGIBLE)
        if rows and box.middle - rows[-1][-1].middle < min(box.height, rows[-1][-1].height) / 2:
            rows[-1].append(box)
        else:
            rows.append([box])
    legible = (row for row in rows if any(box.text != ILLEGIBLE for box in row))
    return [_joined(sorted(row, key=lambda box: box.left)) for row in legible]


def _joined(row: list[Box]) -> str:
    text = row[0].text
    for before, box in pairwise(row):
        text += ("\t" if box.left - before.right > box.height / 2 else " ") + box.text
    return text


def _shape(box: Box) -> float:
    """Width over height."""
    return max(box.right - box.left, 1) / max(box.height, 1)


def _legible(boxes: list[Box]) -> int:
    return sum(len(box.text) for box in boxes if box.confidence >= 0.9)


def _pages(picture: bytes) -> Iterator[Image.Image]:
    """The picture as it is shown, on white. A TIFF may hold many pages."""
    Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS stands in its place.
    try:
        file = Image.open(BytesIO(picture), formats=_FORMATS)
        for number, frame in enumerate(
            ImageSequence.Iterator(file) if file.format == "TIFF" else [file]
        ):
            if frame.width * frame.height > MAX_PIXELS:
                raise UnreadableError("too_large", f"it has over {MAX_PIXELS:,} pixels")
            if frame.height > MAX_HEIGHT:
                raise UnreadableError("too_large", f"it is over {MAX_HEIGHT:,} pixels high")
            if number == MAX_FRAMES:
                raise UnreadableError("too_large", f"it has over {MAX_FRAMES:,} pages")
            if min(frame.size) >= MIN_SIDE:
                yield _on_white(ImageOps.exif_transpose(frame))
    except UnidentifiedImageError:
        raise UnreadableError("damaged", "it is no picture of a known format") from None
    except (OSError, ValueError, TypeError, SyntaxError, EOFError) as error:
        raise UnreadableError("damaged", str(error)[:200]) from error


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits, and so to white.
        image = image.point(lambda value: value / 257)
    if not image.has_transparency_data:
        return image.convert("RGB")
    page, image = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    page.paste(image, mask=image)
    return page


def _resized(page: Image.Image) -> Image.Image:
    if page.width < MIN_WIDTH:
        scale = min(2, MIN_WIDTH / page.width)
    elif max(page.size) <= PAGE_SHAPE * min(page.size):
        scale = min(1, math.sqrt(SLICE_PIXELS / (page.width * page.height)))
    else:
        scale = min(1, SHORT_SIDE / min(page.size), MAX_WIDTH / page.width)
    size = int(page.width * scale), max(int(page.height * scale), MIN_SIDE)
    return page.resize(size, Image.Resampling.LANCZOS)


def _shares(page: Image.Image) -> list[tuple[int, int]]:
    """From where to where each slice answers for the lines of the page."""
    most = min(SLICE_PIXELS // page.width, SLICE_HEIGHT)
    count = 1 if page.height <= most else math.ceil(page.height / (most - 2 * MARGIN))
    return [*pairwise(page.height * number // count for number in range(count + 1))]
