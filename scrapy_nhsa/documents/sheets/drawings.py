"""What lies on a workbook's sheets outside their cells: pictures, text boxes and charts."""

import math
import re
from collections.abc import Iterator
from itertools import count
from struct import iter_unpack, unpack_from
from zipfile import ZipFile

from lxml import etree

from scrapy_nhsa.documents.package import attribute, local_name, parse, relationships
from scrapy_nhsa.documents.pictures import PictureKind, picture_in, picture_kind, points
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.sheets.cell_formats import XlsFormats
from scrapy_nhsa.documents.sheets.font_style import FontStyle
from scrapy_nhsa.documents.sheets.xls_records import RecordType, is_excel_95, records
from scrapy_nhsa.documents.superscripts import join_struck
from scrapy_nhsa.documents.word.doc_pictures import anchored, drawn

_DRAWING = re.compile(r"xl/drawings/[^/]+\.xml")
_MEDIA = re.compile(r"xl/(media|embeddings)/[^/]+")
_CHART, _COMMENT = b"\x20\0", b"\x19\0"  # Types of a part of the stream, and of an object.
_WORDED = {6, 7, 11, 12, 14, 19}  # Types of Excel 95's text boxes, and of controls with labels.
_COLUMN, _ROW, _DIGIT = 54, 14, 6  # Points, as Excel has them in China.


def xlsx_drawings(package: ZipFile) -> Iterator[Piece]:
    """The text boxes, and then the pictures."""
    kinds: dict[str, set[PictureKind]] = {}
    for part in filter(_DRAWING.fullmatch, package.NameToInfo):
        root, links = parse(package, part), relationships(package, part)
        etree.strip_elements(root, "{*}Fallback")
        for paragraph in root.iterfind(".//{*}txBody/{*}p"):
            yield join_struck("".join(map(_run, paragraph))) + "\n"
        yield from (Flaw.EMBEDDED for _ in root.iter("{*}chart", "{*}relIds", "{*}oMath"))
        for image in root.iter("{*}blip"):
            if (media := links.get(attribute(image, "embed"), "")) in package.NameToInfo:
                kinds.setdefault(media.lower(), set()).add(_xlsx_kind(image))
            elif _xlsx_kind(image) != "line":
                yield Flaw.LINKED
    for part in filter(_MEDIA.fullmatch, package.NameToInfo):
        yield picture_in(package, part, _largest(kinds.get(part, set()))) or Flaw.EMBEDDED


def xls_drawings(data: bytes, formats: XlsFormats) -> Iterator[Piece]:
    """The text boxes, and then the pictures, which the file keeps together."""
    drawings, is_comment, is_old = [], False, is_excel_95(data)
    for kind, body, more in records(data):
        if kind in (RecordType.DRAWING_GROUP, RecordType.DRAWING):
            drawings.append(b"".join([body, *more]))
        elif kind == RecordType.BITMAP or (kind == RecordType.BEGIN and body[2:4] == _CHART):
            yield Flaw.EMBEDDED
        elif kind == RecordType.OBJECT and is_old:
            yield from [Flaw.EMBEDDED] * (body[4] in _WORDED)
        elif kind == RecordType.OBJECT:
            is_comment = body[4:6] == _COMMENT
        elif kind == RecordType.OBJECT_TEXT and not is_comment:
            yield _text_box(body, more, formats) + "\n"
    kinds = _xls_kinds(data) if drawings else {}
    yield from drawn(b"".join(drawings), (_largest(kinds.get(at, set())) for at in count(1)))


def _largest(kinds: set[PictureKind]) -> PictureKind:
    """What a picture is that the sheets show in these sizes."""
    return "picture" if not kinds or "picture" in kinds else min(kinds)


def _xlsx_kind(image: etree._Element) -> PictureKind:
    """The size is its anchor's, or else its shape's. A group's shapes count as large as it."""
    *_, anchor, _ = image.iterancestors()
    extent = anchor.find(".//{*}ext[@cx]")
    # Libraries that anchor both corners may write 0.
    sides = (points(attribute(extent, x), "emu") or math.inf for x in ("cx", "cy"))
    return picture_kind(*sides)


def _xls_kinds(data: bytes) -> dict[int, set[PictureKind]]:
    """What each picture may be, by its number. Its size is that of the cells that it lies on."""
    kinds: dict[int, set[PictureKind]] = {}
    widths: dict[int, float] = {}
    heights: dict[int, float] = {}
    for kind, body, more in records(data):
        if kind == RecordType.BEGIN and body[2:4] != _CHART:
            widths, heights = {}, {}
        elif kind == RecordType.COLUMNS:
            first, last, width = unpack_from("<3H", body)
            widths |= dict.fromkeys(range(first, last + 1), _DIGIT * width / 256)
        elif kind == RecordType.ROW:
            row, twips = unpack_from("<H4xH", body)
            heights[row] = (twips & 0x7FFF) / 20
        elif kind == RecordType.DRAWING:
            for number, anchor in anchored(b"".join([body, *more])):
                left, x, top, y, right, to_x, foot, to_y = unpack_from("<2x8H", anchor)
                across = _span(left + x / 1024, right + to_x / 1024, widths, _COLUMN)
                down = _span(top + y / 256, foot + to_y / 256, heights, _ROW)
                kinds.setdefault(number, set()).add(picture_kind(across, down))
    return kinds


def _span(start: float, end: float, sizes: dict[int, float], usual: float) -> float:
    """The points between two places, which are counted in columns or in rows."""
    cells = range(int(start), int(end) + 1)
    return (
        sum((min(end, at + 1) - max(start, at)) * sizes.get(at, usual) for at in cells) or math.inf
    )


def _run(run: etree._Element) -> str:
    if local_name(run) == "br":
        return "\n"
    font = run.find("{*}rPr")
    return FontStyle(
        attribute(run.find("{*}rPr/{*}latin"), "typeface"),
        float(attribute(font, "baseline", "0").rstrip("%")),
        attribute(font, "strike", "noStrike") != "noStrike",
    ).show(run.findtext("{*}t", ""))


def _text_box(head: bytes, more: list[bytes], formats: XlsFormats) -> str:
    """Its characters follow in records that each name their encoding, and then their fonts."""
    length, fonts_size = unpack_from("<HH", head, 10)
    wide, rest = b"", iter(more)
    while len(wide) < 2 * length and (part := next(rest, b"")):
        wide += part[1:] if part[0] & 1 else part[1:].decode("latin-1").encode("utf-16-le")
    runs = iter_unpack("<HH4x", b"".join(rest)[:fonts_size])
    return formats.rich(wide.decode("utf-16-le", "replace"), [x for x in runs if x[0] < length])
