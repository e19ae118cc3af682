"""What PDFium finds on one page: characters, ruled lines and pictures, each with its place."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from ctypes import byref, c_double, c_float, c_int, create_string_buffer
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from string import ascii_letters
from typing import Any

import pypdfium2
from pypdfium2 import PdfMatrix, raw

from scrapy_nhsa.documents.fixed.lines import Glyph
from scrapy_nhsa.documents.fixed.rulings import NEAR, Point, Stroke
from scrapy_nhsa.documents.garble import FOUNDER_LETTERS, UNKNOWN
from scrapy_nhsa.documents.symbols import in_font

MAX_FORM_DEPTH = 15
MAX_PATH_POINTS = 5_000

# LibreOffice draws the Symbol font's μ and ≥, and gives their codes, m and ³, as their text.
_SYMBOL_FONTS = ("Symbol", "SymbolMT", "OpenSymbol")
_NOT_IN_SYMBOL = frozenset(f"{ascii_letters}£³´¸¹»Ö")
_FONT_ROOM = 256
_FONT_NAME = create_string_buffer(_FONT_ROOM)  # One for all calls, as PDFium takes one thread.

Box = tuple[float, float, float, float]


@dataclass(slots=True)
class Drawing:
    """A page's lines and pictures, in PDF's own coordinates. A picture comes with its handle."""

    strokes: list[Stroke] = field(default_factory=list)
    pictures: list[tuple[Box, Any]] = field(default_factory=list)
    curves: int = 0
    has_unseen_text: bool = False


def upright(point: Point, degrees: int) -> Point:
    """Where a point lies, with y downwards, when text that runs at this angle is held level."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return point[0] * cos + point[1] * sin, point[0] * sin - point[1] * cos


def upright_box(box: Box, degrees: int) -> Box:
    """A box as left, top, right and bottom, when text at this right angle is held level."""
    (x, y), (to_x, to_y) = upright(box[:2], degrees), upright(box[2:], degrees)
    return min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y)


def read_drawing(page: pypdfium2.PdfPage) -> Drawing:
    """Collect lines and pictures. Call it before `read_glyphs`, as it also mends the text."""
    drawing = Drawing()
    handles = (raw.FPDFPage_GetObject(page, at) for at in range(raw.FPDFPage_CountObjects(page)))
    _walk(handles, PdfMatrix(), drawing, 0)
    return drawing


def read_glyphs(page: pypdfium2.PdfPage) -> dict[int, list[Glyph]]:
    """The characters by the angle at which they run, each placed as if that were level.

    Most of a PDF's reading time is spent here, on calls for each character.
    """
    found: dict[int, list[Glyph]] = {}
    glyphs: list[Glyph] = []
    x, y, box, matrix = c_double(), c_double(), raw.FS_RECTF(), raw.FS_MATRIX()
    to_x, to_y, to_box = byref(x), byref(y), byref(box)
    line, size, degrees, top = None, 0.0, 0, 0.0
    frame_at = cache(partial(upright_box, page.get_bbox()))
    with closing(page.get_textpage()) as text_page:
        handle = text_page.raw
        for index in range(text_page.count_chars()):
            if not (text := _character(handle, index)):
                continue
            if text == " " and glyphs and raw.FPDFText_IsGenerated(handle, index):
                glyphs[-1] = glyphs[-1]._replace(text=f"{glyphs[-1].text} ")
                continue
            raw.FPDFText_GetCharOrigin(handle, index, to_x, to_y)
            raw.FPDFText_GetLooseCharBox(handle, index, to_box)
            # A character as high as the last, on the same line, has the same size and angle.
            if line != (line := (y.value, box.top, box.bottom)) or box.top == box.bottom:
                raw.FPDFText_GetMatrix(handle, index, matrix)
                size = abs(raw.FPDFText_GetFontSize(handle, index)) * math.hypot(matrix.c, matrix.d)
                degrees = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 15) * 15 % 360
                glyphs, top = found.setdefault(degrees, []), frame_at(degrees)[1]
            if degrees:
                left, baseline = upright((x.value, y.value), degrees)
                right = upright_box((box.left, box.bottom, box.right, box.top), degrees)[2]
            else:
                left, baseline, right = x.value, -y.value, box.right
            glyphs.append(Glyph(text, left, right, baseline - top, size))
    return found


def _character(text_page: Any, index: int) -> str:
    """One character as it shows; nothing for most spaces and line ends that PDFium adds."""
    code = raw.FPDFText_GetUnicode(text_page, index)
    if 0x4E00 <= code <= 0x9FFF and not raw.FPDFText_HasUnicodeMapError(text_page, index):
        return FOUNDER_LETTERS.get(code) or chr(code)  # The common case, taken first for speed.
    if 0x20 < code < 0x7F and not raw.FPDFText_HasUnicodeMapError(text_page, index):
        return _by_font(chr(code), text_page, index)
    if code in (0x0A, 0x0D, 0x20) and raw.FPDFText_IsGenerated(text_page, index):
        # A letter such as f overhangs the gap after it, so PDFium knows best where words end.
        around = (raw.FPDFText_GetUnicode(text_page, index + step) for step in (-1, 1))
        return " " * (code == 0x20 and all(0x41 <= each <= 0x7A for each in around))
    if code < 0x20 and raw.FPDFText_IsHyphen(text_page, index):
        return "-"
    if code in (0x09, 0x20, 0xA0):
        return " "
    if code > 0x10FFFF or raw.FPDFText_HasUnicodeMapError(text_page, index):
        return UNKNOWN
    if 0xD800 <= code <= 0xDFFF:  # PDFium gives each half of a surrogate pair an index.
        low = raw.FPDFText_GetUnicode(text_page, index + 1)
        pair = (chr(code) + chr(low & 0xFFFF)).encode("utf-16-le", "surrogatepass")
        return pair.decode("utf-16-le", "replace")[0] if code < 0xDC00 else ""
    character = _by_font(chr(code), text_page, index)
    if code < 0x20 or 0x7F <= code < 0xA0 or "\ue000" <= character <= "\uf8ff":
        return UNKNOWN
    if 0x2F00 <= code <= 0x2FDF or 0xF900 <= code <= 0xFB06:  # Look-alikes: ⽤ for 用, ﬁ for fi.
        return unicodedata.normalize("NFKC", character)
    return FOUNDER_LETTERS.get(code, character)


def _by_font(character: str, text_page: Any, index: int) -> str:
    if character in _NOT_IN_SYMBOL and _font(text_page, index) in _SYMBOL_FONTS:
        return in_font(character, "Symbol")
    if "\uf020" <= character <= "\uf0ff":
        return in_font(character, _font(text_page, index))
    return character


def _font(text_page: Any, index: int) -> str:
    size = raw.FPDFText_GetFontInfo(text_page, index, _FONT_NAME, _FONT_ROOM, None)
    return _FONT_NAME.value.decode("latin-1").rpartition("+")[2] if 0 < size <= _FONT_ROOM else ""


def _walk(handles: Iterator[Any], outer: PdfMatrix, drawing: Drawing, depth: int) -> None:
    for handle in handles:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            mode = raw.FPDFTextObj_GetTextRenderMode(handle)
            drawing.has_unseen_text |= mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            _give_size(handle)
            continue
        raw.FPDFPageObj_GetMatrix(handle, own := raw.FS_MATRIX())
        matrix = PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_PATH:
            _add_path(handle, matrix, drawing)
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            drawing.pictures.append((matrix.on_rect(0, 0, 1, 1), handle))
        elif kind == raw.FPDF_PAGEOBJ_FORM and depth < MAX_FORM_DEPTH:
            count = raw.FPDFFormObj_CountObjects(handle)
            inner = [raw.FPDFFormObj_GetObject(handle, at) for at in range(count)]
            _walk(iter(inner), matrix, drawing, depth + 1)


def _give_size(text: Any) -> None:
    """Outline text whose font this machine lacks.

    Such text has no extent, so PDFium would drop lone characters, and take a line that equals its
    neighbour for a duplicate.
    """
    left, bottom, right, top = c_float(), c_float(), c_float(), c_float()
    raw.FPDFPageObj_GetBounds(text, left, bottom, right, top)
    if top.value - bottom.value < 0.01 or right.value - left.value < 0.01:
        raw.FPDFTextObj_SetTextRenderMode(text, raw.FPDF_TEXTRENDERMODE_STROKE)
        raw.FPDFPageObj_SetStrokeWidth(text, 1)
        raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 0, 0)


def _add_path(path: Any, matrix: PdfMatrix, drawing: Drawing) -> None:
    """Add a path's straight lines: those that it strokes, and its filled bars."""
    x, y, filled, stroked = c_float(), c_float(), c_int(), c_int()
    raw.FPDFPath_GetDrawMode(path, filled, stroked)
    figures: list[list[Point]] = []
    for at in range(min(raw.FPDFPath_CountSegments(path), MAX_PATH_POINTS)):
        segment = raw.FPDFPath_GetPathSegment(path, at)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO:
            drawing.curves += 1
            return
        if kind == raw.FPDF_SEGMENT_MOVETO or not figures:
            figures.append([])
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        figures[-1].append(matrix.on_point(x.value, y.value))
    for points in figures:
        xs, ys = zip(*points, strict=True)
        if stroked.value or (filled.value and min(max(xs) - min(xs), max(ys) - min(ys)) <= NEAR):
            drawing.strokes += pairwise(points)
