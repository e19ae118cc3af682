"""Tells whether white or covered text shows, by rendering its page with it and without it."""

from collections.abc import Iterable, Iterator

import pypdfium2
from pypdfium2 import raw

from scrapy_nhsa.documents.fixed import pdfium
from scrapy_nhsa.documents.fixed.lines import WHITE
from scrapy_nhsa.documents.fixed.pdf_objects import Drawing
from scrapy_nhsa.documents.fixed.pdfium import Box

_PIXELS = 1200  # Along the page's longer side.
_LEAST_HEIGHT = 4  # Points. Without its font, text has only a baseline.
_NEARLY_ALL = 0.9


class Visibility:
    """What a page's doubtful text adds to its picture.

    `hidden` are the text objects that add nothing. Of the `shown` ones, a part may still be hidden.
    Text in a font that this machine lacks leaves no ink, so it is judged by what else is there. If
    that does not tell, the page `is_obscured`.
    """

    def __init__(self, page: pypdfium2.PdfPage, drawing: Drawing) -> None:
        self.hidden: set[int] = set()
        self.shown: set[int] = set()
        self.is_obscured = False
        if not (doubtful := (drawing.white | drawing.covered) - drawing.unpainted):
            return
        scale = _PIXELS / max(page.get_size())
        bitmap = page.render(scale, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=False)
        without = page.render(scale, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=True)
        changed = int.from_bytes(bitmap.buffer) ^ int.from_bytes(without.buffer)
        self._changed = changed.to_bytes(len(bitmap.buffer))
        ground = bytes(without.buffer)
        self._bitmap, self._place = bitmap, bitmap.get_posconv(page).to_bitmap
        for address in doubtful:
            if self.shows(drawing.texts[address]):
                self.shown.add(address)
            elif _has_ink(page, address):
                self.hidden.add(address)
            else:
                self._judge_inkless(address, drawing, ground)

    def shows(self, box: Box) -> bool:
        """Whether the doubtful text changes any pixel in this part of the page."""
        return any(map(any, self._rows(self._changed, box)))

    def _judge_inkless(self, address: int, drawing: Drawing, ground: bytes) -> None:
        left, baseline, right, top = drawing.texts[address]
        box = left + 1, baseline + 1, right - 1, max(top, baseline + _LEAST_HEIGHT)
        shades = b"".join(self._rows(ground, box))
        white = sum(shade > WHITE * 255 for shade in shades) / max(len(shades), 1)
        if address in drawing.white and white > _NEARLY_ALL:
            self.hidden.add(address)
        elif address in drawing.covered or white > 1 - _NEARLY_ALL:
            self.is_obscured = True

    def _rows(self, pixels: bytes, box: Box) -> Iterator[bytes]:
        """The rows of a picture of the page, within a box."""
        (x, y), (to_x, to_y) = self._place(*box[:2]), self._place(*box[2:])
        left, right = max(min(x, to_x), 0), min(max(x, to_x) + 1, self._bitmap.width)
        rows = range(max(min(y, to_y), 0), min(max(y, to_y) + 1, self._bitmap.height))
        starts = (row * self._bitmap.stride for row in rows if left < right)
        return (pixels[start + left : start + right] for start in starts)


def set_drawn(objects: Iterable[int], *, drawn: bool) -> None:
    """An object that is not drawn is also left out of the page's text."""
    for address in objects:
        raw.FPDFPageObj_SetIsActive(pdfium.typed(address), drawn)


def _has_ink(page: pypdfium2.PdfPage, address: int) -> bool:
    alone = raw.FPDFTextObj_GetRenderedBitmap(page.pdf, page, pdfium.typed(address), 1)
    return bool(alone) and any(pypdfium2.PdfBitmap.from_raw(alone).buffer)
