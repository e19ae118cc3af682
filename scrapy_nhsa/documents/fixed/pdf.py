"""Reads a PDF's text layer. Pages that have none, or a garbled one, are left to OCR."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from io import BytesIO

import pypdfium2

from scrapy_nhsa.documents.fixed.layout import Page, arrange, read_pages
from scrapy_nhsa.documents.fixed.lines import Glyph, to_lines
from scrapy_nhsa.documents.fixed.pdf_page import (
    Box,
    Drawing,
    read_drawing,
    read_glyphs,
    upright,
    upright_box,
)
from scrapy_nhsa.documents.garble import UNKNOWN, is_garbled
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.pictures import MIN_PICTURE_POINTS, Kind, Picture, pdf_page
from scrapy_nhsa.documents.pieces import Piece, Recognized

MAX_STAMP_CHARACTERS = 40
"""A scanned page may carry so much text: a page number, a watermark or the scanner's name."""
MIN_OUTLINED_CHARACTERS = 30
"""A page with no more than a stamp, and so many curved shapes, has its text drawn as outlines."""


def read_pdf(data: bytes) -> Iterator[Piece]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("encrypted", "it needs a password") from error
        raise
    with closing(document):
        pages, lost, unknown = [], 0, 0
        for index in range(len(document)):
            try:
                pages.append(_read_page(document, index))
            except pypdfium2.PdfiumError:
                lost += 1
        if any(page.is_recognized for page in pages):
            yield Recognized()
        for piece in read_pages(pages):
            unknown += piece.count(UNKNOWN) if isinstance(piece, str) else 0
            yield piece
        if lost:
            raise UnreadableError("damaged", f"{lost} of its {len(document)} pages do not open")
        if unknown:
            raise UnreadableError("damaged", f"its fonts do not name {unknown} of its characters")


def _read_page(document: pypdfium2.PdfDocument, index: int) -> Page:
    with closing(document[index]) as page:
        drawing = read_drawing(page)
        by_angle = read_glyphs(page)
        frame = page.get_bbox()
    text = "".join(glyph.text for glyphs in by_angle.values() for glyph in glyphs)
    # The body runs at the right angle that most of the text has.
    degrees = max((0, 90, 180, 270), key=lambda each: len(by_angle.get(each, ())))
    _, top, _, bottom = upright_box(frame, degrees)
    glyphs = by_angle.pop(degrees, [])
    asides = [line.text for others in by_angle.values() for line in to_lines(others)]

    def whole(kind: Kind, stamp: str = "") -> Page:
        return Page(bottom - top, [Picture(partial(_draw, document, index), kind, stamp)])

    if is_garbled(text):
        return whole("garbled page")
    if _is_scan(drawing, frame, len("".join([each.text for each in glyphs]).replace(" ", ""))):
        return whole("scanned page", "".join(f"{line.text}\n" for line in to_lines(glyphs)))

    def place(point: tuple[float, float]) -> tuple[float, float]:
        x, y = upright(point, degrees)
        return x, y - top

    pictures = []
    for number, (box, _) in enumerate(drawing.pictures):
        left, upper, right, lower = upright_box(box, degrees)
        if _is_figure((left, upper - top, right, lower - top), glyphs):
            pictures.append((upper - top, Picture(partial(_extract, document, index, number))))
    strokes = ((place(start), place(end)) for start, end in drawing.strokes)
    arranged = arrange(bottom - top, glyphs, strokes, pictures, asides)
    arranged.is_recognized = drawing.has_unseen_text and bool(drawing.pictures)
    return arranged


def _is_scan(drawing: Drawing, frame: Box, characters: int) -> bool:
    """Pictures and no text; or no more than a stamp, on outlines or half a page of pictures."""
    if characters > MAX_STAMP_CHARACTERS:
        return False
    if drawing.curves >= MIN_OUTLINED_CHARACTERS:
        return True
    covered = sum(_area(box) for box, _ in drawing.pictures)
    return bool(drawing.pictures) and (not characters or 2 * covered >= _area(frame))


def _is_figure(box: Box, glyphs: list[Glyph]) -> bool:
    """Whether a picture is large enough to hold text, and is no background to the text layer."""
    left, top, right, bottom = box
    if right - left < MIN_PICTURE_POINTS or bottom - top < MIN_PICTURE_POINTS / 2:
        return False
    return not any(left < each.left < right and top < each.middle < bottom for each in glyphs)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _draw(document: pypdfium2.PdfDocument, index: int) -> bytes:
    with closing(document[index]) as page:
        return pdf_page(page, "scanned page").load()


def _extract(document: pypdfium2.PdfDocument, index: int, number: int) -> bytes:
    with closing(document[index]) as page:
        _, handle = read_drawing(page).pictures[number]
        try:
            image = pypdfium2.PdfObject(handle, page=page).get_bitmap(render=True).to_pil()
        except pypdfium2.PdfiumError as error:
            raise UnreadableError("damaged", str(error)) from error
        image.save(file := BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
