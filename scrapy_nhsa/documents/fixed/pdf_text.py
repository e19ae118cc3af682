"""The characters that a PDF page shows, in runs that each have a place and a size."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from contextlib import closing
from ctypes import c_void_p, cast, create_string_buffer
from functools import cache
from itertools import compress, pairwise
from string import ascii_letters

import pypdfium2
from pypdfium2 import raw

from scrapy_nhsa.documents.fixed import pdfium
from scrapy_nhsa.documents.fixed.lines import TextRun
from scrapy_nhsa.documents.fixed.pdf_objects import Style
from scrapy_nhsa.documents.fixed.pdf_visibility import Visibility
from scrapy_nhsa.documents.fixed.pdfium import Box
from scrapy_nhsa.documents.fixed.strokes import Point
from scrapy_nhsa.documents.garble import FOUNDER_LETTERS, UNKNOWN
from scrapy_nhsa.documents.symbols import in_font

Layer = tuple[int, bool]
"""The angle at which text runs, and whether it is translucent, as only a watermark is."""

# LibreOffice draws the Symbol font's μ and ≥, and gives their codes, m and ³, as their text.
_NOT_IN_SYMBOL = frozenset(f"{ascii_letters}£³´¸¹»Ö")
_FOUNDER = "".join(map(chr, FOUNDER_LETTERS))
_UNUSUAL = re.compile(f"[\0-\t\v\f\x0e-\x1f\x7f-\xa0\ud800-\uf8ff{_FOUNDER}]")
_TOUCHING = 0.14  # As a share of a character's height.
_PLAIN = Style()


def upright(point: Point, degrees: int) -> Point:
    """Where a point lies, with y downwards, when text that runs at this angle is held level."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return point[0] * cos + point[1] * sin, point[0] * sin - point[1] * cos


def upright_box(box: Box, degrees: int) -> Box:
    """A box as left, top, right and bottom, when text at this right angle is held level."""
    (x, y), (to_x, to_y) = upright(box[:2], degrees), upright(box[2:], degrees)
    return min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y)


def read_text(
    page: pypdfium2.PdfPage, styles: dict[int, Style], visibility: Visibility
) -> dict[Layer, list[TextRun]]:
    """The runs of each layer, placed as if that were level."""
    with closing(page.get_textpage()) as text_page:
        return _TextPage(text_page, styles, visibility).runs(page.get_bbox())


class _TextPage:
    """Lists with an entry for each character. Python's loops go over runs only, for speed."""

    def __init__(
        self, text_page: pypdfium2.PdfTextPage, styles: dict[int, Style], visibility: Visibility
    ) -> None:
        self._page, self._handle = text_page, cast(text_page.raw, c_void_p)
        count = max(text_page.count_chars(), 0)
        each = [self._handle] * count, range(count)
        sides = pdfium.char_boxes(self._handle, count)
        self._lefts, self._tops, self._rights, self._bottoms = (sides[at::4] for at in range(4))
        codes = map(pdfium.char_code, *each)
        self._text = [chr(code) if code <= 0x10FFFF else UNKNOWN for code in codes]
        for match in _UNUSUAL.finditer("".join(self._text)):
            self._text[match.start()] = self._unusual(match.start())
        for at in compress(range(count), map(pdfium.char_is_unmapped, *each)):
            if self._text[at] not in ("", " ", "-"):
                self._text[at] = UNKNOWN
        self._styles = [_PLAIN] * count
        if styles or visibility.shown:
            for at, address in enumerate(map(pdfium.char_object, *each)):
                if address in styles:
                    self._apply(at, styles[address])
                if address in visibility.shown and self._is_covered(at, visibility):
                    self._text[at] = ""

    def runs(self, frame: Box) -> dict[Layer, list[TextRun]]:
        found: dict[Layer, list[TextRun]] = defaultdict(list)
        handle, characters, lefts, rights = self._handle, self._text, self._lefts, self._rights
        top_at = cache(lambda degrees: upright_box(frame, degrees)[1])
        runs: list[TextRun] = []
        for start, end in pairwise([*self._starts(), len(characters)]):
            text = "".join(characters[start:end])
            if not text or text.isspace():
                # A letter such as f overhangs the gap after it, so PDFium knows where words end.
                if text == " " and runs and self._parts_words(start):
                    last = runs[-1]
                    runs[-1] = last._replace(text=f"{last.text} ", lefts=[*last.lefts, last.right])
                continue
            x, y = pdfium.char_origin(handle, start)
            a, b, c, d = pdfium.char_matrix(handle, start)
            size = abs(pdfium.char_font_size(handle, start)) * math.hypot(c, d)
            if a > 0 and not b:
                degrees, left, right, baseline = 0, x, rights[end - 1], -y
            else:
                degrees = round(math.degrees(math.atan2(b, a)) / 15) * 15 % 360
                left, baseline = upright((x, y), degrees)
                right = upright_box(self._box(end - 1), degrees)[2]
            style, baseline = self._styles[start], baseline - top_at(degrees)
            runs = found[degrees, style.is_translucent]
            places = [left, *lefts[start + 1 : end]]
            runs.append(TextRun(text, left, right, baseline, size, places, style.is_faint))
        return found

    def _starts(self) -> list[int]:
        """A run goes on while its characters touch, are equally high and have one style."""
        text, lefts, rights, styles = self._text, self._lefts, self._rights, self._styles
        tops, bottoms = self._tops, self._bottoms
        return [
            at
            for at in range(len(text))
            if not (
                at
                and tops[at] == tops[at - 1]
                and bottoms[at] == bottoms[at - 1]
                and abs(lefts[at] - rights[at - 1]) < _TOUCHING * (tops[at] - bottoms[at])
                and styles[at] is styles[at - 1]
                and text[at]
                and text[at - 1]
            )
        ]

    def _parts_words(self, at: int) -> bool:
        if not pdfium.char_is_generated(self._handle, at):
            return True
        around = self._text[at - 1 : at + 2 : 2]
        return len(around) == 2 and all("A" <= each <= "z" for each in around)

    def _box(self, at: int) -> Box:
        return self._lefts[at], self._bottoms[at], self._rights[at], self._tops[at]

    def _apply(self, at: int, style: Style) -> None:
        self._styles[at] = style
        if style.is_symbol and self._text[at] in _NOT_IN_SYMBOL:
            self._text[at] = in_font(self._text[at], "Symbol")
        if clip := style.clip:
            left, bottom, right, top = self._page.get_charbox(at)
            x, y = (left + right) / 2, (bottom + top) / 2
            if not (clip[0] <= x <= clip[2] and clip[1] <= y <= clip[3]):
                self._text[at] = ""

    def _is_covered(self, at: int, visibility: Visibility) -> bool:
        left, bottom, right, top = self._page.get_charbox(at)
        x, y = (right - left) / 8, (top - bottom) / 8  # Its neighbours' ink may touch its box.
        box = left + x, bottom + y, right - x, top - y
        return bool(x and y and self._text[at].strip()) and not visibility.shows(box)

    def _unusual(self, at: int) -> str:
        """A control, private or surrogate character as it shows."""
        character = self._text[at]
        if character in ("\t", "\xa0"):
            return " "
        if character < " " and raw.FPDFText_IsHyphen(self._page, at):
            return "-"
        if "\ud800" <= character <= "\udfff":  # PDFium gives each half of a pair an index.
            pair = "".join(self._text[at : at + 2]).encode("utf-16-le", "surrogatepass")
            return pair.decode("utf-16-le", "replace")[0] if character < "\udc00" else ""
        if "\uf020" <= character <= "\uf0ff":
            name = create_string_buffer(256)
            raw.FPDFText_GetFontInfo(self._page, at, name, len(name), None)
            shown = in_font(character, name.value.decode("latin-1").rpartition("+")[2])
            return UNKNOWN if "\ue000" <= shown <= "\uf8ff" else shown
        return FOUNDER_LETTERS.get(ord(character), UNKNOWN)
