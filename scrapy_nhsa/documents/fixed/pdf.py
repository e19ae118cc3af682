"""Reads a PDF's text layer. Scans, and pages whose text is garbled, are left to OCR."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from io import BytesIO

import pypdfium2
from pypdfium2 import raw

from scrapy_nhsa.documents.fixed import pdfium
from scrapy_nhsa.documents.fixed.figures import MAX_PIXELS, Figure, drawing_scale, find_figures
from scrapy_nhsa.documents.fixed.layout import MAX_STAMP_CHARACTERS, FixedPage, arrange, read_pages
from scrapy_nhsa.documents.fixed.lines import text_of, to_lines
from scrapy_nhsa.documents.fixed.pdf_objects import Drawing, read_drawing
from scrapy_nhsa.documents.fixed.pdf_text import read_text, upright, upright_box
from scrapy_nhsa.documents.fixed.pdf_visibility import Visibility, margins, set_drawn
from scrapy_nhsa.documents.fixed.pdfium import Box
from scrapy_nhsa.documents.garble import is_garbled
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.pictures import Picture, PictureKind
from scrapy_nhsa.documents.pieces import Flaw, Piece

PAGE_PIXELS = 1400
"""A page's shorter side as it is drawn for OCR: 170 dpi on A4."""
MIN_OUTLINED_CHARACTERS = 30
"""A page with no more than a stamp, and so many curved shapes, has its text drawn as outlines."""

_SHOWN_ANNOTATIONS = {
    raw.FPDF_ANNOT_FREETEXT,
    raw.FPDF_ANNOT_WIDGET,
    raw.FPDF_ANNOT_STAMP,
    raw.FPDF_ANNOT_STRIKEOUT,
    raw.FPDF_ANNOT_SQUARE,
}


def read_pdf(data: bytes) -> Iterator[Piece]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("encrypted", "it needs a password") from error
        raise
    with closing(document):
        if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            document.init_forms()  # It draws the fields that store only their value.
        is_xfa = document.get_formtype() == raw.FORMTYPE_XFA_FULL  # Its pages are a stand-in.
        pages, lost, annotations = [], 0, list[int]()
        for index in range(len(document)):
            try:
                pages.append(_read_page(document, index, annotations))
            except pypdfium2.PdfiumError:
                pages.append(FixedPage(0, []))
                lost += 1
        files = document.count_attachments() + annotations.count(raw.FPDF_ANNOT_FILEATTACHMENT)
        yield from [Flaw.EMBEDDED] * (files + is_xfa)
        yield from read_pages(pages)
        if lost:
            raise UnreadableError("damaged", f"{lost} of its {len(document)} pages do not open")


def _open_page(document: pypdfium2.PdfDocument, index: int, kinds: list[int]) -> pypdfium2.PdfPage:
    """The page, with the annotations that show made part of it. Adds each one's kind to `kinds`."""
    page, earlier = document[index], len(kinds)
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        kinds.append(raw.FPDFAnnot_GetSubtype(annotation := raw.FPDFPage_GetAnnot(page, at)))
        raw.FPDFPage_CloseAnnot(annotation)
    if _SHOWN_ANNOTATIONS.isdisjoint(kinds[earlier:]):
        return page
    with closing(page):
        page.render(1 / max(page.get_size()))  # It draws those that store no appearance.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return document[index]


def _read_page(document: pypdfium2.PdfDocument, index: int, annotations: list[int]) -> FixedPage:
    with closing(_open_page(document, index, annotations)) as page:
        drawing, frame = read_drawing(page), page.get_bbox()
        visibility = Visibility(page, drawing)
        is_picture = 2 * sum(_area(box) for box, _ in drawing.pictures) >= _area(frame)
        unseen = drawing.unpainted | visibility.hidden
        has_scanners_text = is_picture and 2 * len(unseen) > len(unseen | drawing.texts.keys())
        if not has_scanners_text:
            # Unpainted text may be what a picture or outlines show.
            is_illustrated = drawing.pictures or drawing.curves
            set_drawn(visibility.hidden if is_illustrated else unseen, drawn=False)
        layers = read_text(page, drawing.styles, visibility)
    texts = {layer: "".join([run.text for run in runs]) for layer, runs in layers.items()}
    # The body runs at the right angle that most of the text has.
    degrees = max((0, 90, 180, 270), key=lambda each: len(texts.get((each, False), "")))
    _, top, _, bottom = upright_box(frame, degrees)
    runs = layers.pop((degrees, False), [])
    asides = [line.text for others in layers.values() for line in to_lines(others)]

    def for_ocr(kind: PictureKind, stamp: str = "", draft: str = "") -> FixedPage:
        picture = Picture(partial(_draw, document, index), kind, stamp, draft, index + 1)
        return FixedPage(bottom - top, [picture], is_recognized=bool(draft))

    if is_garbled("".join(texts.values())):
        return for_ocr("garbled page")
    if has_scanners_text:
        return for_ocr("scanned page", draft=text_of(runs))
    if _is_scan(drawing, is_picture, len(texts.get((degrees, False), "").replace(" ", ""))):
        return for_ocr("scanned page", stamp=text_of(runs))

    boxes = (upright_box(box, degrees) for box, _ in drawing.pictures)
    images = [(left, upper - top, right, lower - top) for left, upper, right, lower in boxes]
    pictures = []
    for figure in find_figures(images, runs):
        load = partial(_extract, document, index, figure, degrees)
        pictures.append((figure.bounds, Picture(load, figure.kind, page=index + 1)))
    (xx, xy), (yx, yy) = upright((1, 0), degrees), upright((0, 1), degrees)
    strokes = [
        ((x * xx + y * yx, x * xy + y * yy - top), (u * xx + v * yx, u * xy + v * yy - top))
        for (x, y), (u, v) in drawing.strokes
    ]
    arranged = arrange(bottom - top, runs, strokes, pictures, asides)
    arranged.is_recognized = bool(drawing.unpainted and drawing.pictures)
    arranged.is_obscured = visibility.is_obscured
    return arranged


def _is_scan(drawing: Drawing, is_picture: bool, characters: int) -> bool:
    """Pictures and no text; or no more than a stamp, on outlines or half a page of pictures."""
    if characters > MAX_STAMP_CHARACTERS:
        return False
    if drawing.curves >= MIN_OUTLINED_CHARACTERS:
        return True
    return bool(drawing.pictures) and (not characters or is_picture)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _draw(document: pypdfium2.PdfDocument, index: int) -> bytes:
    """A page as an image file. PPM is the bare pixels, so one page always has one checksum."""
    with closing(document[index]) as page:
        width, height = page.get_size()
        scale = min(PAGE_PIXELS / min(width, height), math.sqrt(MAX_PIXELS / (width * height)))
        bitmap = page.render(scale, rev_byteorder=True, force_bitmap_format=raw.FPDFBitmap_BGR)
        return b"P6 %d %d 255\n" % (bitmap.width, bitmap.height) + bytes(bitmap.buffer)


def _extract(document: pypdfium2.PdfDocument, index: int, figure: Figure, degrees: int) -> bytes:
    """A figure as an image file. One of several parts is drawn, without the text over it."""
    with closing(document[index]) as page:
        drawing = read_drawing(page)
        boxes, addresses = zip(*(drawing.pictures[at] for at in figure.parts), strict=True)
        try:
            if len(addresses) == 1:
                whole = pypdfium2.PdfObject(pdfium.typed(addresses[0]), page=page)
                image = whole.get_bitmap(render=True).to_pil()
            else:
                set_drawn(drawing.texts, drawn=False)
                crop = margins(page, boxes)
                image = page.render(drawing_scale(figure.bounds), crop=crop).to_pil()
                image = image.rotate(page.get_rotation() - degrees, expand=True)  # As the text is.
        except pypdfium2.PdfiumError as error:
            raise UnreadableError("damaged", str(error)) from error
        image.save(file := BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
