"""What a PDF page draws: ruled lines, pictures, and the text that may not show as it is stored."""

from collections.abc import Iterable
from ctypes import c_int, c_void_p, cast, create_string_buffer
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
from pypdfium2 import PdfMatrix, raw

from scrapy_nhsa.documents.fixed import pdfium
from scrapy_nhsa.documents.fixed.lines import FAINT, TRANSLUCENT, WHITE
from scrapy_nhsa.documents.fixed.pdfium import Box
from scrapy_nhsa.documents.fixed.strokes import NEAR, Point, Stroke, box_around, is_outline
from scrapy_nhsa.documents.pictures import SEAL_POINTS

MAX_FORM_DEPTH = 15
MAX_PATH_POINTS = 5_000
MAX_COMPARISONS = 1_000_000
"""With more pairs of a text and a shape than this, all of a page's text counts as covered."""

_SYMBOL_FONTS = (b"Symbol", b"SymbolMT", b"OpenSymbol")
_BOX_SEGMENTS = 5


class Style(NamedTuple):
    """How a text object differs from plain, whole text."""

    clip: Box | None = None
    """The part of the page outside which it is cut off."""
    is_symbol: bool = False
    is_faint: bool = False
    is_translucent: bool = False


@dataclass(slots=True)
class Drawing:
    """A page's objects, in PDF's own coordinates. Each `int` is the address of an object."""

    strokes: list[Stroke] = field(default_factory=list)
    pictures: list[tuple[Box, int]] = field(default_factory=list)
    curves: int = 0
    texts: dict[int, Box] = field(default_factory=dict)
    styles: dict[int, Style] = field(default_factory=dict)
    unpainted: set[int] = field(default_factory=set)
    """Text that is set not to be drawn, as a scanner lays it over its picture."""
    white: set[int] = field(default_factory=set)
    covered: set[int] = field(default_factory=set)
    """Text that is white, or has something drawn over it. Only rendering tells if it shows."""


def read_drawing(page: pypdfium2.PdfPage) -> Drawing:
    """Call it before the page's text is loaded, as it also mends that."""
    walk, handle = _Walk(), cast(page.raw, c_void_p)
    count = raw.FPDFPage_CountObjects(page)
    walk.add(map(pdfium.page_object, [handle] * count, range(count)), None, page.get_bbox(), 0)
    return walk.drawing


def _is_large(box: Box) -> bool:
    """Whether a picture is more than a seal or a logo."""
    short, long = sorted((box[2] - box[0], box[3] - box[1]))
    return long >= SEAL_POINTS and short >= SEAL_POINTS / 2


class _Walk:
    """Goes through the objects in the order in which they are drawn."""

    def __init__(self) -> None:
        self.drawing = Drawing()
        self._is_symbol: dict[int, bool] = {}
        self._clips: dict[int, Box] = {}
        self._comparisons = 0

    def add(self, objects: Iterable[int], outer: PdfMatrix | None, frame: Box, depth: int) -> None:
        """`outer` places the objects of a form on the page, and `frame` cuts them off."""
        for address in objects:
            handle = c_void_p(address)
            kind, box = pdfium.object_type(handle), pdfium.bounds(handle)
            if outer:
                box = outer.on_rect(*box)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                is_narrow, is_flat = box[2] - box[0] < 0.01, box[3] - box[1] < 0.01
                if not (is_narrow and is_flat):  # As a lone space is.
                    self._add_text(address, handle, box, self._clipped(handle, outer, frame))
                if is_narrow or is_flat:
                    # This machine may lack its font. With no extent, PDFium would drop lone
                    # characters, and take a line that equals the last for a duplicate.
                    pdfium.outline(handle)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(handle, box, outer)
            elif kind == raw.FPDF_PAGEOBJ_IMAGE:
                self.drawing.pictures.append((box, address))
                if _is_large(box):  # A small one may show the very text that it covers.
                    self._cover(box)
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < MAX_FORM_DEPTH:
                count = raw.FPDFFormObj_CountObjects(pdfium.typed(address))
                inner = map(pdfium.form_object, [handle] * count, range(count))
                clip = self._clipped(handle, outer, frame)
                self.add(inner, _matrix(handle, outer), clip, depth + 1)

    def _add_text(self, address: int, handle: c_void_p, box: Box, clip: Box) -> None:
        drawing, (left, bottom, right, top) = self.drawing, box
        mode, (red, green, blue, opacity) = pdfium.render_mode(handle), pdfium.fill_color(handle)
        is_filled = mode == raw.FPDF_TEXTRENDERMODE_FILL
        lightness = min(red, green, blue) / 255 if is_filled else 0
        drawing.texts[address] = box
        if lightness > WHITE:
            drawing.white.add(address)
        if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (is_filled and not opacity):
            drawing.unpainted.add(address)
        if (font := pdfium.object_font(handle)) not in self._is_symbol:
            self._is_symbol[font] = _font_name(font) in _SYMBOL_FONTS
        is_cut = left < clip[0] or bottom < clip[1] or right > clip[2] or top > clip[3]
        is_translucent = is_filled and 0 < opacity < TRANSLUCENT * 255
        if is_cut or is_translucent or lightness > FAINT or self._is_symbol[font]:
            drawing.styles[address] = Style(
                clip if is_cut else None, self._is_symbol[font], lightness > FAINT, is_translucent
            )

    def _add_path(self, handle: c_void_p, box: Box, outer: PdfMatrix | None) -> None:
        """Add a path's straight lines: those that it strokes, and its filled bars."""
        count = pdfium.count_segments(handle)
        if count <= _BOX_SEGMENTS and self._add_bar(*box):  # Most paths are one rule.
            return
        figures: list[list[Point]] = []
        matrix = _matrix(handle, outer)
        for at in range(min(count, MAX_PATH_POINTS)):
            segment = pdfium.path_segment(handle, at)
            kind = pdfium.segment_type(c_void_p(segment))
            if kind == raw.FPDF_SEGMENT_BEZIERTO:
                self.drawing.curves += 1
                return
            if kind == raw.FPDF_SEGMENT_MOVETO or not figures:
                figures.append([])
            figures[-1].append(matrix.on_point(*pdfium.segment_point(segment)))
        if is_outline(figures):
            self.drawing.curves += 1
            return
        filled, stroked = c_int(), c_int()
        raw.FPDFPath_GetDrawMode(pdfium.typed(handle.value), filled, stroked)
        for points in figures:
            if stroked.value:
                self.drawing.strokes += pairwise(points)
            is_box = len(points) <= _BOX_SEGMENTS
            if filled.value and not self._add_bar(*box_around(points)) and is_box:
                self._cover(box_around(points))

    def _add_bar(self, left: float, bottom: float, right: float, top: float) -> bool:
        """If a shape is as thin as a line, add it as one."""
        width, height = right - left, top - bottom
        if width > NEAR and height > NEAR:
            return False
        if width > height and width > 1:
            self.drawing.strokes.append(((left, y := bottom + height / 2), (right, y)))
        elif height > 1:
            self.drawing.strokes.append(((x := left + width / 2, bottom), (x, top)))
        return True

    def _cover(self, box: Box) -> None:
        """Doubt the text that was drawn before this shape, and lies under it."""
        texts, covered = self.drawing.texts, self.drawing.covered
        self._comparisons += len(texts)
        if self._comparisons > MAX_COMPARISONS:
            if len(covered) < len(texts):
                covered.update(texts)
            return
        left, bottom, right, top = box[0] + 1, box[1] + 1, box[2] - 1, box[3] - 1
        covered.update(
            [
                address
                for address, (x, y, to_x, to_y) in texts.items()
                if y < top and bottom < to_y and x < right and left < to_x
            ]
        )

    def _clipped(self, handle: c_void_p, outer: PdfMatrix | None, frame: Box) -> Box:
        """What is left of the frame within the boxes around an object's clipping paths."""
        clip = c_void_p(pdfium.clip_of(handle))
        for path in range(pdfium.count_clip_paths(clip)):
            # Objects share their clipping paths, so the address of a path's start names it.
            if not (start := pdfium.clip_segment(clip, path, 0)):
                continue
            if (box := self._clips.get(start)) is None:
                count = pdfium.count_clip_segments(clip, path)
                segments = map(pdfium.clip_segment, [clip] * count, [path] * count, range(count))
                box = self._clips[start] = box_around(map(pdfium.segment_point, segments))
            x, y, to_x, to_y = outer.on_rect(*box) if outer else box
            frame = max(x, frame[0]), max(y, frame[1]), min(to_x, frame[2]), min(to_y, frame[3])
        return frame


def _matrix(handle: c_void_p, outer: PdfMatrix | None) -> PdfMatrix:
    raw.FPDFPageObj_GetMatrix(pdfium.typed(handle.value), own := raw.FS_MATRIX())
    return PdfMatrix.from_raw(own).multiply(outer) if outer else PdfMatrix.from_raw(own)


def _font_name(font: int) -> bytes:
    name = create_string_buffer(256)
    raw.FPDFFont_GetBaseFontName(cast(font or 0, raw.FPDF_FONT), name, len(name))
    return name.value.rpartition(b"+")[2]
