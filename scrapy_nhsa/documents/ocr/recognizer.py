"""From an image file to its lines of text, by RapidOCR. Only the OCR process imports this."""

import math
import os
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import rapidocr
from PIL import Image, ImageDraw, ImageOps, ImageSequence, UnidentifiedImageError

from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.ocr.layout import TextBox, lines_of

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
UPRIGHT_CONFIDENCE = 0.8
"""A page that reads worse than this may be upside down."""

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")


class Recognizer:
    """Runs RapidOCR on one picture at a time."""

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
                yield lines_of(*self._upright(page))
                continue
            boxes: list[TextBox] = []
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
            yield lines_of(page, boxes)

    def _upright(self, page: Image.Image) -> tuple[Image.Image, list[TextBox]]:
        """Turn a page that was scanned sideways, as wide tables are, or upside down."""
        boxes = self._boxes(page)
        long = [box for box in boxes if max(_shape(box), 1 / _shape(box)) > 3]
        if 2 * sum(_shape(box) < 1 for box in long) > len(long):
            # Upright characters in columns read well as they are, and badly when turned.
            angles, needed = [90, 270], 0.8 * _legible(boxes)
        elif long and fmean(box.confidence for box in long) < UPRIGHT_CONFIDENCE:
            angles, needed = [180], _legible(boxes) + 1
        else:
            return page, boxes
        turned = (page.rotate(angle, expand=True) for angle in angles)
        best = max(((each, self._boxes(each)) for each in turned), key=lambda x: _legible(x[1]))
        return best if _legible(best[1]) >= needed else (page, boxes)

    def _boxes(self, image: Image.Image, top: int = 0) -> list[TextBox]:
        found: Any = self._engine(image)
        if getattr(found, "txts", None) is None:
            return []
        found.boxes[:, :, 1] += top
        return [
            TextBox(
                text.strip(), score, left, upper, right, lower, math.dist(corners[0], corners[3])
            )
            for text, score, corners in zip(found.txts, found.scores, found.boxes, strict=True)
            for left, upper, right, lower in [[*corners.min(0).tolist(), *corners.max(0).tolist()]]
        ]


def _shape(box: TextBox) -> float:
    """Width over height."""
    return max(box.right - box.left, 1) / max(box.bottom - box.top, 1)


def _legible(boxes: list[TextBox]) -> int:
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
