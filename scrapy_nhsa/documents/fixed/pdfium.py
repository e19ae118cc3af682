"""Quick forms of the PDFium functions that are called for each character or object of a page.

pypdfium2's own forms check every argument and release the GIL, which costs more than the work.
These check nothing: pass a handle as a `c_void_p`, and a place for a result with `byref`.
"""

from ctypes import PYFUNCTYPE, byref, c_double, c_float, c_int, c_uint, c_void_p, cast
from struct import Struct
from typing import Any

from pypdfium2 import raw

Box = tuple[float, float, float, float]
"""Left, bottom, right and top, in PDF's own coordinates, where y runs upwards."""


def _quick(function: Any, result: Any = c_int) -> Any:
    return PYFUNCTYPE(result)(cast(function, c_void_p).value or 0)


page_object = _quick(raw.FPDFPage_GetObject, c_void_p)
form_object = _quick(raw.FPDFFormObj_GetObject, c_void_p)
object_type = _quick(raw.FPDFPageObj_GetType)
render_mode = _quick(raw.FPDFTextObj_GetTextRenderMode)
object_font = _quick(raw.FPDFTextObj_GetFont, c_void_p)
count_segments = _quick(raw.FPDFPath_CountSegments)
path_segment = _quick(raw.FPDFPath_GetPathSegment, c_void_p)
segment_type = _quick(raw.FPDFPathSegment_GetType)
clip_of = _quick(raw.FPDFPageObj_GetClipPath, c_void_p)
count_clip_paths = _quick(raw.FPDFClipPath_CountPaths)
count_clip_segments = _quick(raw.FPDFClipPath_CountPathSegments)
clip_segment = _quick(raw.FPDFClipPath_GetPathSegment, c_void_p)

char_code = _quick(raw.FPDFText_GetUnicode, c_uint)
char_is_unmapped = _quick(raw.FPDFText_HasUnicodeMapError)
char_is_generated = _quick(raw.FPDFText_IsGenerated)
char_object = _quick(raw.FPDFText_GetTextObject, c_void_p)
char_font_size = _quick(raw.FPDFText_GetFontSize, c_double)

_set_render_mode = _quick(raw.FPDFTextObj_SetTextRenderMode)
_set_stroke_width = _quick(raw.FPDFPageObj_SetStrokeWidth)
_transform = _quick(raw.FPDFPageObj_Transform)
_bounds = _quick(raw.FPDFPageObj_GetBounds)
_fill_color = _quick(raw.FPDFPageObj_GetFillColor)
_point = _quick(raw.FPDFPathSegment_GetPoint)
_origin = _quick(raw.FPDFText_GetCharOrigin)
_matrix = _quick(raw.FPDFText_GetMatrix)
_loose_box = _quick(raw.FPDFText_GetLooseCharBox)

# One place for all results, as PDFium takes one thread.
_FLOATS, _DOUBLES, _INTEGERS = (c_float * 6)(), (c_double * 2)(), (c_uint * 4)()
_F0, _F1, _F2, _F3 = (byref(_FLOATS, 4 * at) for at in range(4))
_I0, _I1, _I2, _I3 = (byref(_INTEGERS, 4 * at) for at in range(4))
_D0, _D1 = byref(_DOUBLES), byref(_DOUBLES, 8)
_ONE, _IDENTITY = c_float(1), [*map(c_double, (1, 0, 0, 1, 0, 0))]
_FOUR_FLOATS = Struct("4f").unpack_from
_BOXES = (c_float * 4096)()
_BOX_PLACES = [byref(_BOXES, 16 * at) for at in range(len(_BOXES) // 4)]


def bounds(handle: c_void_p) -> Box:
    _bounds(handle, _F0, _F1, _F2, _F3)
    return _FOUR_FLOATS(_FLOATS)


def fill_color(handle: c_void_p) -> list[int]:
    """Red, green, blue and opacity, from 0 to 255."""
    return _INTEGERS[:] if _fill_color(handle, _I0, _I1, _I2, _I3) else [0, 0, 0, 255]


def outline(text: c_void_p) -> None:
    """Draw a text object as an outline, which gives it an extent."""
    _set_render_mode(text, raw.FPDF_TEXTRENDERMODE_STROKE)
    _set_stroke_width(text, _ONE)
    _transform(text, *_IDENTITY)


def segment_point(segment: int) -> tuple[float, float]:
    _point(c_void_p(segment), _F0, _F1)
    return _FLOATS[0], _FLOATS[1]


def char_origin(text_page: c_void_p, index: int) -> list[float]:
    _origin(text_page, index, _D0, _D1)
    return _DOUBLES[:]


def char_matrix(text_page: c_void_p, index: int) -> list[float]:
    _matrix(text_page, index, _F0)
    return _FLOATS[:4]


def char_boxes(text_page: c_void_p, count: int) -> list[float]:
    """The left, top, right and bottom of each character in turn."""
    sides: list[float] = []
    for start in range(0, count, len(_BOX_PLACES)):
        some = range(start, min(start + len(_BOX_PLACES), count))
        done = [*map(_loose_box, [text_page] * len(some), some, _BOX_PLACES)]
        sides += _BOXES[: 4 * len(done)]
    return sides


def typed(address: int | None) -> Any:
    """An object's handle as pypdfium2's own functions take it."""
    return cast(address or 0, raw.FPDF_PAGEOBJECT)
