"""Tells whether white or covered text shows, by rendering its page with it and without it."""

from __future__ import annotations

from collections.abc import Iterable

import pypdfium2
from pypdfium2 import raw

from scrapy_nhsa.documents.fixed import pdfium
from scrapy_nhsa.documents.fixed.pdf_objects import Drawing
from scrapy_nhsa.documents.fixed.pdfium import Box

_PIXELS = 1200  # Along the page's longer side.


class Visibility:
    """What a page's doubtful text adds to its picture.

    `hidden` are the text objects that add nothing. Of the `shown` ones, a part may still be hidden.
    """

    def __init__(self, page: pypdfium2.PdfPage, drawing: Drawing) -> None:
        self.hidden: set[int] = set()
        self.shown: set[int] = set()
        if not (doubtful := drawing.doubtful - drawing.unpainted):
            return
        scale = _PIXELS / max(page.get_size())
        bitmap = page.render(scale, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=False)
        without = page.render(scale, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=True)
        changed = int.from_bytes(bitmap.buffer) ^ int.from_bytes(without.buffer)
        self._changed = changed.to_bytes(len(bitmap.buffer))
        self._bitmap, self._place = bitmap, bitmap.get_posconv(page).to_bitmap
        for address in doubtful:
            if self.shows(drawing.texts[address]):
                self.shown.add(address)
            elif _has_ink(page, address):  # Else this machine lacks its font, and cannot tell.
                self.hidden.add(address)

    def shows(self, box: Box) -> bool:
        """Whether the doubtful text changes any pixel in this part of the page."""
        (x, y), (to_x, to_y) = self._place(*box[:2]), self._place(*box[2:])
        left, right = max(min(x, to_x), 0), min(max(x, to_x) + 1, self._bitmap.width)
        rows = range(max(min(y, to_y), 0), min(max(y, to_y) + 1, self._bitmap.height))
        starts = (row * self._bitmap.stride for row in rows if left < right)
        return any(any(self._changed[start + left : start + right]) for start in starts)


def set_drawn(objects: Iterable[int], *, drawn: bool) -> None:
    """An object that is not drawn is also left out of the page's text."""
    for address in objects:
        raw.FPDFPageObj_SetIsActive(pdfium.typed(address), drawn)


def _has_ink(page: pypdfium2.PdfPage, address: int) -> bool:
    alone = raw.FPDFTextObj_GetRenderedBitmap(page.pdf, page, pdfium.typed(address), 1)
    return bool(alone) and any(pypdfium2.PdfBitmap.from_raw(alone).buffer)
