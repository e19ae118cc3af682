"""The PNG and JPEG pictures of a DOC file that are wide enough to hold text, and those of XLS."""

from collections.abc import Iterator
from functools import partial
from struct import iter_unpack, unpack_from

from scrapy_nhsa.core.filetypes import signatures
from scrapy_nhsa.documents.pictures import MIN_PICTURE_POINTS, Picture
from scrapy_nhsa.documents.word.doc_file import DocFile, Properties, Sprm, number

_IMAGE_START = signatures("png", "jpeg")
_TWIPS = 20  # To a point.
_ANCHORS, _DRAWINGS = 40, 50  # Places in the FIB.
# Records and a shape's property, from [MS-ODRAW].
_STORED_PICTURE, _SHAPE, _SHAPE_OPTIONS, _SHOWS_PICTURE = 0xF007, 0xF00A, 0xF00B, 0x4104
_STORED_PICTURE_HEAD = 36


def inline_picture(file: DocFile, run: Properties) -> Iterator[Picture]:
    """The picture that stands in the line of text at this run."""
    at = number(run, Sprm.PICTURE, len(file.data))
    if at + 34 <= len(file.data):
        size, width, thousandths = unpack_from("<I24xH2xH", file.data, at)
        if width * thousandths / 1000 >= MIN_PICTURE_POINTS * _TWIPS:
            yield from _image(file.data, at, size)


def floating_pictures(file: DocFile) -> Iterator[Picture]:
    """The body's pictures that the text flows around."""
    anchors = file.part(_ANCHORS)
    count = max(len(anchors) - 4, 0) // 30
    frames = iter_unpack("<Ii4xi10x", anchors[4 * (count + 1) :][: 26 * count])
    wide = [shape for shape, left, right in frames if right - left >= MIN_PICTURE_POINTS * _TWIPS]
    stored, shown, shape = [], {}, 0
    for kind, entries, body in _records(file.part(_DRAWINGS) if wide else b""):
        if kind == _STORED_PICTURE:
            stored.append(unpack_from("<I4xI", body, 20))
        elif kind == _SHAPE:
            shape = unpack_from("<I", body)[0]
        elif kind == _SHAPE_OPTIONS:
            shown[shape] = dict(iter_unpack("<HI", body[: 6 * entries])).get(_SHOWS_PICTURE, 0)
    for shape in wide:
        if 0 < shown.get(shape, 0) <= len(stored):
            size, at = stored[shown[shape] - 1]
            yield from _image(file.main, at, size)


def stored_pictures(drawings: bytes) -> Iterator[Picture | None]:
    """The pictures that drawing records hold themselves, as in XLS. None for another format."""
    for kind, _, body in _records(drawings):
        if kind == _STORED_PICTURE and len(body) > _STORED_PICTURE_HEAD:
            yield next(_image(body, 0, len(body)), None)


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


def _image(stream: bytes, at: int, size: int) -> Iterator[Picture]:
    if start := _IMAGE_START.search(stream, at, at + min(size, 2048)):
        yield Picture(partial(bytes, memoryview(stream)[start.start() : at + size]))
