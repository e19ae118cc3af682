"""What lies on a workbook's sheets outside their cells: pictures, text boxes and charts."""

import re
from collections.abc import Iterator
from struct import iter_unpack, unpack_from
from zipfile import ZipFile

from lxml import etree

from scrapy_nhsa.documents.package import attribute, local_name, parse
from scrapy_nhsa.documents.pictures import picture_in
from scrapy_nhsa.documents.pieces import Flaw, Piece
from scrapy_nhsa.documents.sheets.cell_formats import XlsFormats
from scrapy_nhsa.documents.sheets.font_style import FontStyle
from scrapy_nhsa.documents.sheets.xls_records import RecordType, records
from scrapy_nhsa.documents.superscripts import join_struck
from scrapy_nhsa.documents.word.doc_pictures import drawn

_DRAWING = re.compile(r"xl/drawings/[^/]+\.xml")
_MEDIA = re.compile(r"xl/(media|embeddings)/[^/]+")
_CHART, _COMMENT = b"\x20\0", b"\x19\0"  # Types of a part of the stream, and of an object.


def xlsx_drawings(package: ZipFile) -> Iterator[Piece]:
    """The text boxes, and then the pictures."""
    for part in filter(_DRAWING.fullmatch, package.NameToInfo):
        root = parse(package, part)
        etree.strip_elements(root, "{*}Fallback")
        for paragraph in root.iterfind(".//{*}txBody/{*}p"):
            yield join_struck("".join(map(_run, paragraph))) + "\n"
        yield from (Flaw.EMBEDDED for _ in root.iter("{*}chart", "{*}relIds", "{*}oMath"))
    for part in filter(_MEDIA.fullmatch, package.NameToInfo):
        yield picture_in(package, part) or Flaw.EMBEDDED


def xls_drawings(data: bytes, formats: XlsFormats) -> Iterator[Piece]:
    """The text boxes, and then the pictures, which the file keeps together."""
    drawings, is_comment = [], False
    for kind, body, more in records(data):
        if kind in (RecordType.DRAWING_GROUP, RecordType.DRAWING):
            drawings.append(b"".join([body, *more]))
        elif kind == RecordType.BITMAP or (kind == RecordType.BEGIN and body[2:4] == _CHART):
            yield Flaw.EMBEDDED
        elif kind == RecordType.OBJECT:
            is_comment = body[4:6] == _COMMENT
        elif kind == RecordType.OBJECT_TEXT and not is_comment:
            yield _text_box(body, more, formats) + "\n"
    yield from drawn(b"".join(drawings))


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
