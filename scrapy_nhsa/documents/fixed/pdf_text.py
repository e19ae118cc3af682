"""The characters that a PDF page shows, in runs that each have a place and a size."""

import math
import re
import sys
from array import array
from collections import defaultdict
from contextlib import closing
from ctypes import c_void_p, cast, create_string_buffer
from functools import cache
from itertools import compress, pairwise
from operator import is_not, not_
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
_UTF_32 = f"utf-32-{sys.byteorder[0]}e"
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
        codes = array("I", map(pdfium.char_code, *each))
        if max(codes, default=0) > sys.maxunicode:
            codes = array("I", (code if code <= sys.maxunicode else ord(UNKNOWN) for code in codes))
        self._text = [*(whole := codes.tobytes().decode(_UTF_32, "surrogatepass"))]
        for match in _UNUSUAL.finditer(whole):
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
        levels: dict[tuple[float, float], tuple[float, float]] = {}
        for start, end in pairwise([*self._starts(), len(characters)]):
            text = "".join(characters[start:end])
            if not text or text.isspace():
                # A letter such as f overhangs the gap after it, so PDFium knows where words end.
                if text == " " and runs and self._parts_words(start):
                    last = runs[-1]
                    runs[-1] = last._replace(text=f"{last.text} ", lefts=[*last.lefts, last.right])
                continue
            # Level text that is as high as earlier text, and in its line, has its size too.
            extent, style = (self._tops[start], self._bottoms[start]), self._styles[start]
            degrees, left, right = 0, lefts[start], rights[end - 1]
            if extent in levels:
                baseline, size = levels[extent]
            else:
                x, y = pdfium.char_origin(handle, start)
                a, b, c, d = pdfium.char_matrix(handle, start)
                size = abs(pdfium.char_font_size(handle, start)) * math.hypot(c, d)
                if degrees := round(math.degrees(math.atan2(b, a)) / 15) * 15 % 360:
                    left, baseline = upright((x, y), degrees)
                    right = upright_box(self._box(end - 1), degrees)[2]
                baseline = (baseline if degrees else -y) - top_at(degrees)
                if not degrees and extent[0] != extent[1]:
                    levels[extent] = baseline, size
            runs = found[degrees, style.is_translucent]
            places = [left, *lefts[start + 1 : end]]
            runs.append(TextRun(text, left, right, baseline, size, places, style.is_faint))
        return found

    def _starts(self) -> list[int]:
        """A run goes on while its characters touch, are equally high and have one style."""
        text, lefts, rights, styles = self._text, self._lefts, self._rights, self._styles
        tops, bottoms = self._tops, self._bottoms
        pairs = zip(
            range(1, len(text)),
            tops[1:],
            tops,
            bottoms[1:],
            bottoms,
            lefts[1:],
            rights,
            strict=False,
        )
        starts = {
            at
            for at, top, last_top, bottom, last_bottom, left, last_right in pairs
            if top != last_top
            or bottom != last_bottom
            or abs(left - last_right) >= _TOUCHING * (top - bottom)
        }
        starts.update(compress(range(1, len(text)), map(is_not, styles[1:], styles)))
        for at in compress(range(len(text)), map(not_, text)):  # It is left out.
            starts.update((at, at + 1))
        return sorted((starts | {0}) - {len(text)})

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
