"""The drawings of DOC and XLS files: pictures and WordArt."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from struct import iter_unpack, unpack_from

from scrapy_nhsa.core.filetypes import signatures
from scrapy_nhsa.documents.pictures import Picture, PictureKind, picture_kind
from scrapy_nhsa.documents.pieces import Flaw
from scrapy_nhsa.documents.word.doc_file import DocFile, Properties, Sprm, number

_IMAGE_START = signatures("png", "jpeg", "tiff")
_TWIPS = 20  # To a point.
_ANCHORS, _DRAWINGS = (40, 41), 50  # Places in the FIB.
# Records and a shape's properties, from [MS-ODRAW].
_STORED_PICTURE, _SHAPE, _SHAPE_OPTIONS, _ANCHOR = 0xF007, 0xF00A, 0xF00B, 0xF010
_SHOWS_PICTURE, _WORD_ART, _IN_GROUP = 0x104, 0xC0, 2
_PICTURE_FLAGS, _ONLY_LINKED = 0x106, 4
_NAMES_A_FILE = (94, 99, 102)  # Forms of a picture in the line of text.
_STORED_PICTURE_HEAD, _INLINE_HEAD = 36, 68


def inline_picture(file: DocFile, run: Properties) -> Iterator[str | Picture | Flaw]:
    """The picture that stands in the line of text at this run."""
    at = number(run, Sprm.PICTURE, len(file.data))
    if at + 36 <= len(file.data):
        size, form, width, height, across, down = unpack_from("<I2xH20x4H", file.data, at)
        kind = picture_kind(width * across / 1000 / _TWIPS, height * down / 1000 / _TWIPS)
        held = [*drawn(file.data[at + _INLINE_HEAD : at + size], repeat(kind))]
        yield from held or [Flaw.LINKED] * (form in _NAMES_A_FILE and kind != "line")


def floating_pictures(file: DocFile) -> Iterator[str | Picture | Flaw]:
    """The pictures and WordArt that the text flows around, in the body and the headers."""
    shown = {}
    for anchors in map(file.part, _ANCHORS):
        count = max(len(anchors) - 4, 0) // 30
        frames = iter_unpack("<I4i6x", anchors[4 * (count + 1) :][: 26 * count])
        for id, left, top, right, bottom in frames:
            shown[id] = picture_kind((right - left) / _TWIPS, (bottom - top) / _TWIPS)
    stored, shape = [], 0
    for kind, entries, body in _records(file.part(_DRAWINGS)):
        if kind == _STORED_PICTURE:
            stored.append(unpack_from("<I4xI", body, 20))
        elif kind == _SHAPE and not body[4] & _IN_GROUP:  # A group's shapes count as large as it.
            shape = unpack_from("<I", body)[0]
        elif kind == _SHAPE_OPTIONS and (shown_as := shown.get(shape)):
            for key, value in iter_unpack("<HI", body[: 6 * entries]):
                if key & 0x3FFF == _SHOWS_PICTURE and 0 < value <= len(stored):
                    size, at = stored[value - 1]
                    yield _image(file.main[at : at + size], shown_as)
    yield from drawn(file.part(_DRAWINGS))


def drawn(drawings: bytes, kinds: Iterable[PictureKind] = ()) -> Iterator[str | Picture | Flaw]:
    """The pictures and WordArt that drawing records hold themselves. `kinds` are the pictures'."""
    kinds = iter(kinds)
    for kind, entries, body in _records(drawings):
        if kind == _STORED_PICTURE:
            shown_as: PictureKind = next(kinds, "picture")
            if len(body) > _STORED_PICTURE_HEAD:
                yield _image(body, shown_as)
        elif kind == _SHAPE_OPTIONS:
            at = 6 * entries  # Long values follow the list, which gives their sizes.
            for key, size in iter_unpack("<HI", body[:at]):
                if key & 0xBFFF == 0x8000 | _WORD_ART:
                    yield body[at : at + size].decode("utf-16-le", "replace").rstrip("\0") + "\n"
                elif key == _PICTURE_FLAGS and size & _ONLY_LINKED:
                    yield Flaw.LINKED
                at += size * (key >> 15)


def anchored(drawing: bytes) -> Iterator[tuple[int, bytes]]:
    """The number of each picture that a shape on a sheet shows, with the shape's anchor."""
    shown = 0
    for kind, entries, body in _records(drawing):
        if kind == _SHAPE_OPTIONS:
            options = iter_unpack("<HI", body[: 6 * entries])
            shown = next((value for key, value in options if key & 0x3FFF == _SHOWS_PICTURE), 0)
        elif kind == _ANCHOR and shown:
            yield shown, body


def _records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each drawing record's kind, count and body. A container's records follow its head."""
    at = 0
    while at + 8 <= len(data):
        head, kind, size = unpack_from("<HHI", data, at)
        if kind < 0xF000:  # A byte before each drawing says whether it is the body's.
            at += 1
        elif head & 0xF == 0xF:
            at += 8
        else:
            yield kind, head >> 4, data[at + 8 : at + 8 + size]
            at += 8 + size


def _image(record: bytes, kind: PictureKind) -> Picture | Flaw:
    """OCR cannot open the other formats, such as EMF, in which Word pastes a table."""
    if kind == "line":
        return Picture(partial(bytes, record), kind)
    start = _IMAGE_START.search(record, 0, 2048)
    return Picture(partial(bytes, record[start.start() :]), kind) if start else Flaw.EMBEDDED
