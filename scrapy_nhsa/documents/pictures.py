"""Pictures within a file, and what becomes of them: OCR gives their text, or they are counted.

A format's reader yields a `Picture` among its pieces of text, where a person would see it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal
from zipfile import ZipFile

from scrapy_nhsa.core.filetypes import PICTURES, file_type
from scrapy_nhsa.documents.model import FileText, Recognize, UnreadableError

SMALLEST_TYPE, LARGEST_TYPE = 5, 24
"""A character's size in points: from 八号 to 小一."""
SEAL_POINTS = 144
"""A picture under two inches wide may be a logo, a seal or a signature."""

_LENGTH = re.compile(r"\s*(\d*\.?\d+)(pt|in|cm|mm|px|)\s*")
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "px": 0.75, "emu": 1 / 12_700}

PictureKind = Literal["picture", "line", "character", "scanned page", "garbled page"]
"""OCR is not given a `line`, which is too thin to hold text. Nor is it given a `character`: it
misses a lone one, and could not put it into its word."""


@dataclass(frozen=True, slots=True)
class Picture:
    """Something that only OCR can read. `load` gives it as an image file, and may be slow.

    `stamp` is what can be read of it without OCR, such as the page number on a scan. `draft` is
    what a scanner made of it, which stands in until OCR has read it. `page` counts from 1.
    """

    load: Callable[[], bytes]
    kind: PictureKind = "picture"
    stamp: str = ""
    draft: str = ""
    page: int = 0


def points(length: str, unit: str = "") -> float:
    """A length such as `2cm` in points, or infinite if unknown. A bare number is in `unit`."""
    found = _LENGTH.fullmatch(length)
    return float(found[1]) * _POINTS[unit] if found and (unit := found[2] or unit) else math.inf


def picture_kind(width: float, height: float) -> PictureKind:
    """What a picture of this size in points may be."""
    if min(width, height) < SMALLEST_TYPE:
        return "line"
    return "picture" if max(width, height) > LARGEST_TYPE else "character"


def picture_in(package: ZipFile, part: str, kind: PictureKind) -> Picture | None:
    """A part of a package as a picture; None if it is absent, or OCR should open it and cannot."""
    if part not in package.NameToInfo:
        return None
    with package.open(part) as file:
        is_picture = file_type(file.read(16)) in PICTURES
    return Picture(partial(package.read, part), kind) if is_picture or kind == "line" else None


class PictureTally:
    """Reads one file's pictures, if there is OCR, and records how that went."""

    def __init__(self, recognize: Recognize | None) -> None:
        self._recognize = recognize
        self._waiting: Counter[str] = Counter()
        self._failures: list[UnreadableError] = []
        self._looked = self._found_text = False

    def text(self, picture: Picture) -> str:
        if self._recognize is None:
            self._waiting[picture.kind] += 1
            return picture.draft or picture.stamp
        try:
            text = self._recognize(picture.load())
            if not text and picture.kind == "garbled page":  # It has text, which was not drawn.
                raise UnreadableError("no_text", "this machine may lack the page's font")
        except UnreadableError as error:
            self._failures.append(error)
            return picture.draft or picture.stamp
        self._looked = True
        self._found_text |= bool(text)
        # The stamp is exact, so it is kept if OCR has missed or misread it.
        seen = "".join(picture.stamp.split()) in "".join(text.split())
        return f"\n{text}\n" * bool(text) + picture.stamp * (not seen)

    def mark(self, file: FileText) -> FileText:
        """The file's reading, with the pictures that it lacks added to its status and reason."""
        ocr = file.ocr or (self._found_text if file.text else self._looked)
        file = replace(file, ocr=ocr, pictures=self._waiting.total())
        if self._waiting:
            kinds = (f"{n} {kind}{'s' * (n > 1)}" for kind, n in self._waiting.items())
            status, reason = file.status, f"only OCR can read {' and '.join(kinds)}"
        elif self._failures:
            first, count = self._failures[0], len(self._failures)
            status, reason = first.status, f"OCR fails on {count} picture(s): {first}"
            file = replace(file, retry=file.retry or any(each.retry for each in self._failures))
        elif self._looked and file.status == "no_text":
            return replace(file, reason="OCR finds no text in it")
        else:
            return file
        if file.status not in ("ok", "no_text"):
            return replace(file, reason=f"{file.reason}; {reason}")
        return replace(file, status="partial" if file.text else status, reason=reason)
