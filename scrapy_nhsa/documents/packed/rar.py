"""Checks the uncompressed files of a RAR archive, whose checksums libarchive may pass over."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from struct import unpack_from
from zlib import crc32

_FILE_IN_RAR4, _FILE_IN_RAR5, _STORED_IN_RAR4 = 0x74, 2, 0x30

_Stored = tuple[int, int, int]
"""An uncompressed file's offset, size and recorded CRC-32."""


def altered_files(data: bytes, kind: str) -> set[int]:
    """The actual CRC-32 of each uncompressed file that differs from its recorded one."""
    walk = {"rar": _stored_in_rar4, "rar5": _stored_in_rar5}.get(kind)
    altered = set()
    with suppress(struct.error, IndexError):  # libarchive reports a damaged header.
        for at, size, recorded in walk(data) if walk else ():
            if (actual := crc32(memoryview(data)[at : at + size])) != recorded:
                altered.add(actual)
    return altered


def _stored_in_rar4(data: bytes) -> Iterator[_Stored]:
    at = 7
    while at < len(data):
        kind, flags, head = unpack_from("<BHH", data, at + 2)
        size = unpack_from("<I", data, at + 7)[0] if flags & 0x8000 else 0
        if kind == _FILE_IN_RAR4 and data[at + 25] == _STORED_IN_RAR4:
            yield at + head, size, unpack_from("<I", data, at + 16)[0]
        at += max(head, 7) + size


def _stored_in_rar5(data: bytes) -> Iterator[_Stored]:
    at = 8

    def number() -> int:
        """Take the next number, written with seven bits to a byte."""
        nonlocal at
        value = 0
        for shift in range(0, 70, 7):
            byte, at = data[at], at + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    while at < len(data):
        at += 4  # The header's own checksum.
        head = number()
        end, kind, flags = at + head, number(), number()
        _extra, size = number() if flags & 1 else 0, number() if flags & 2 else 0
        if kind == _FILE_IN_RAR5:
            has, _unpacked_size, _attributes = number(), number(), number()
            at += 4 * bool(has & 2)  # A time.
            if has & 4:  # A checksum, and then the method of compression.
                recorded, at = unpack_from("<I", data, at)[0], at + 4
                if not number() >> 7 & 7:
                    yield end, size, recorded
        at = end + size
