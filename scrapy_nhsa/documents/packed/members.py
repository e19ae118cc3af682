"""The files inside a ZIP, RAR or 7z archive."""

import locale
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_int
from dataclasses import dataclass
from functools import partial
from typing import Any
from zipfile import ZipFile, ZipInfo
from zlib import crc32

from scrapy_nhsa.core.text import decode_text
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.packed.rar import altered_files

_WINDOWS = 0
_LITTER = re.compile(r"/$|(^|/)(__MACOSX/|\.DS_Store$|Thumbs\.db$|~\$)")
_NEEDS_LIBARCHIVE = (
    "RAR and 7z need libarchive: apt install libarchive-tools, or brew install libarchive"
)

Member = tuple[str, Callable[[], bytes]]
"""A file's path, and what unpacks it. That must be called before the next member is taken."""


@dataclass(frozen=True, slots=True)
class Members:
    """An archive's members, with their paths and their declared size in bytes."""

    members: Iterator[Member]
    names: list[str]
    size: int


def open_zip(package: ZipFile) -> Members:
    files = [(_zip_name(each), each) for each in package.infolist()]
    files = [(name, each) for name, each in files if not _LITTER.search(name)]
    members = ((name, partial(_unzip, package, each)) for name, each in files)
    return Members(members, [name for name, _ in files], sum(each.file_size for _, each in files))


def open_rar_or_7z(data: bytes, kind: str, *, most_files: int, most_bytes: int) -> Members:
    """List the files first, stopping past either limit, as listing may have to unpack them."""
    names: list[str] = []
    size = 0
    try:
        for name, entry in _entries(data, kind):
            names += [name] * (not _LITTER.search(name))
            size += entry.size or 0
            if len(names) > most_files or size > most_bytes:
                break
    except UnreadableError:
        if not names:  # Else the files before the fault are read, and then it is raised again.
            raise
    if not names and kind != "7zip":  # RAR makes no empty archive.
        raise UnreadableError("damaged", "it ends before its first file")
    entries, extract = _entries(data, kind), partial(_extract, altered_files(data, kind))
    members = ((name, partial(extract, each)) for name, each in entries if not _LITTER.search(name))
    return Members(members, names, size)


def _unzip(package: ZipFile, member: ZipInfo) -> bytes:
    if member.flag_bits & 0x1:
        raise UnreadableError("encrypted", "it needs a password")
    try:
        with package.open(member) as file:
            return file.read(member.file_size + 1)
    except NotImplementedError as error:
        raise UnreadableError("unsupported", str(error)) from error


def _zip_name(member: ZipInfo) -> str:
    """Without the flag for UTF-8, a name is in the encoding of the system that made the ZIP."""
    if member.flag_bits & 0x800:
        return _path(member.orig_filename)
    name = member.orig_filename.encode("cp437")
    return _path(name.decode("gb18030", "replace") if member.create_system == _WINDOWS else name)


def _path(name: str | bytes) -> str:
    try:
        return (name if isinstance(name, str) else decode_text(name)).replace("\\", "/")
    except ValueError:  # The file is worth reading whatever its name.
        return repr(name)[2:-1]


def _entries(data: bytes, kind: str) -> Iterator[tuple[str, Any]]:
    try:
        import libarchive
    except (OSError, AttributeError, TypeError) as error:  # Each is how ctypes misses a library.
        raise UnreadableError("unsupported", _NEEDS_LIBARCHIVE, retry=True) from error
    with suppress(locale.Error):  # libarchive drops a name that the locale cannot spell.
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    with _libarchive_errors(), libarchive.memory_reader(data, kind, "none") as archive:
        for entry in archive:
            if entry.isfile:
                yield _path(entry.pathname or "unnamed"), entry


def _extract(altered: set[int], entry: Any) -> bytes:
    from libarchive import ffi

    # Some releases of libarchive hand out an encrypted file's bytes without complaint.
    if ffi.ffi("entry_is_encrypted", [ffi.c_archive_entry_p], c_int)(entry._entry_p):
        raise UnreadableError("encrypted", "it needs a password")
    data = bytearray()
    with _libarchive_errors():
        for block in entry.get_blocks():
            data += block
            if len(data) > (entry.size or 0):
                break
    if len(data) != (entry.size or 0):
        raise UnreadableError("damaged", "it does not unpack to the size that its archive gives")
    if altered and crc32(data) in altered:
        raise UnreadableError("damaged", "it does not match its checksum")
    return bytes(data)


@contextmanager
def _libarchive_errors() -> Iterator[None]:
    from libarchive import ArchiveError

    try:
        yield
    except ArchiveError as error:
        reason = str(error.msg or "it cannot be unpacked")
        if "encrypt" in reason.lower():
            raise UnreadableError("encrypted", "it needs a password") from error
        lacking = re.search("unsupported|not supported|unavailable", reason, re.IGNORECASE)
        raise UnreadableError("unsupported" if lacking else "damaged", reason) from error
