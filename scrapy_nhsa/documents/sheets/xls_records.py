"""The records of an XLS file, as [MS-XLS] has them, for what neither calamine nor xlrd gives."""

from collections.abc import Iterator
from enum import IntEnum
from io import BytesIO
from itertools import islice
from struct import unpack_from

from olefile import OleFileIO


class RecordType(IntEnum):
    """The record types that are read."""

    FORMULA = 0x06
    END = 0x0A
    HEADER = 0x14
    FOOTER = 0x15
    PASSWORD = 0x2F
    CONTINUE = 0x3C
    CODE_PAGE = 0x42
    OBJECT = 0x5D
    COLUMNS = 0x7D
    BITMAP = 0x7F
    DRAWING_GROUP = 0xEB
    DRAWING = 0xEC
    OBJECT_TEXT = 0x1B6
    CALCULATED_BY = 0x1C1
    ROW = 0x208
    BEGIN = 0x809
    OTHER_HEADERS = 0x89C


def records(data: bytes) -> Iterator[tuple[int, bytes, list[bytes]]]:
    """Each record's kind and body, and the bodies of the records that continue it."""
    ole = OleFileIO(BytesIO(data))
    name = next(filter(ole.exists, ("Workbook", "Book")), None)
    stream = ole.openstream(name).read() if name else b""
    at = 0
    last: tuple[int, bytes, list[bytes]] = (0, b"", [])
    while at + 4 <= len(stream):
        kind, size = unpack_from("<HH", stream, at)
        body, at = stream[at + 4 : at + 4 + size], at + 4 + size
        if kind == RecordType.CONTINUE:
            last[2].append(body)
        else:
            yield last
            last = (kind, body, [])
    yield last


def needs_password(data: bytes) -> bool:
    return any(kind == RecordType.PASSWORD for kind, *_ in islice(records(data), 5))


def is_excel_95(data: bytes) -> bool:
    """Its strings are in a code page, and its drawings have records of their own kind."""
    return any(
        kind == RecordType.BEGIN and body[:2] == b"\0\5"
        for kind, body, _ in islice(records(data), 2)
    )


def uncalculated(data: bytes) -> list[tuple[int, int, int]]:
    """The sheet, row and column of each formula, if no spreadsheet has worked them out.

    The format always holds a result, so libraries put 0 or an empty text in every formula.
    """
    places, sheet, depth = [], -2, 0  # The workbook's own part comes before the first sheet.
    for kind, body, _ in records(data):
        if kind == RecordType.CALCULATED_BY:
            return []
        if kind == RecordType.FORMULA:
            if (result := body[6:14]) != bytes(8) and (result[0], result[6:]) != (3, b"\xff\xff"):
                return []
            row, column = unpack_from("<HH", body)
            places.append((sheet, row, column))
        sheet += kind == RecordType.BEGIN and not depth
        depth += (kind == RecordType.BEGIN) - (kind == RecordType.END)
    return places
