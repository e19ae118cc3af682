"""Tells whether white or covered text shows, by rendering its page with it and without it."""

from collections.abc import Iterable, Iterator
from operator import ne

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
        crop = margins(page, [drawing.texts[address] for address in doubtful])
        bitmap = page.render(scale, crop=crop, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=False)
        without = page.render(scale, crop=crop, grayscale=True, draw_annots=False)
        set_drawn(doubtful, drawn=True)
        self._picture, self._ground = bytes(bitmap.buffer), bytes(without.buffer)
        self._bitmap, self._place = bitmap, bitmap.get_posconv(page).to_bitmap
        for address in doubtful:
            if self.shows(drawing.texts[address]):
                self.shown.add(address)
            elif _has_ink(page, address):
                self.hidden.add(address)
            else:
                self._judge_inkless(address, drawing)

    def shows(self, box: Box) -> bool:
        """Whether the doubtful text changes any pixel in this part of the page."""
        return any(map(ne, self._rows(self._picture, box), self._rows(self._ground, box)))

    def _judge_inkless(self, address: int, drawing: Drawing) -> None:
        left, baseline, right, top = drawing.texts[address]
        box = left + 1, baseline + 1, right - 1, max(top, baseline + _LEAST_HEIGHT)
        shades = b"".join(self._rows(self._ground, box))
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


def margins(page: pypdfium2.PdfPage, boxes: Iterable[Box]) -> tuple[float, float, float, float]:
    """What need not be rendered at the page's left, bottom, right and top, to see these boxes."""
    width, height = map(int, page.get_size())
    place = pypdfium2.PdfPosConv(page, (0, 0, width, height, 0)).to_bitmap
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    xs, ys = zip(place(min(lefts), min(bottoms)), place(max(rights), max(tops)), strict=True)

    def margin(gap: int, side: int) -> int:
        return max(min(gap, side) - 2 * _LEAST_HEIGHT, 0)

    left, right = margin(min(xs), width), margin(width - max(xs), width)
    return left, margin(height - max(ys), height), right, margin(min(ys), height)


def set_drawn(objects: Iterable[int], *, drawn: bool) -> None:
    """An object that is not drawn is also left out of the page's text."""
    for address in objects:
        raw.FPDFPageObj_SetIsActive(pdfium.typed(address), drawn)


def _has_ink(page: pypdfium2.PdfPage, address: int) -> bool:
    alone = raw.FPDFTextObj_GetRenderedBitmap(page.pdf, page, pdfium.typed(address), 1)
    return bool(alone) and any(pypdfium2.PdfBitmap.from_raw(alone).buffer)
