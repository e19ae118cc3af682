"""Tells what a file is from its bytes, and reads it, or each file inside it."""

import email
import re
import struct
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from io import BytesIO
from pathlib import PurePosixPath
from typing import cast
from urllib.parse import unquote

from olefile import OleFileIO

from scrapy_nhsa.core.filetypes import PICTURES, file_type
from scrapy_nhsa.documents.fixed.ofd import read_ofd
from scrapy_nhsa.documents.fixed.pdf import read_pdf
from scrapy_nhsa.documents.garble import may_be_gbk
from scrapy_nhsa.documents.html.markup import read_markup
from scrapy_nhsa.documents.model import MIB, FileText, Limits, Recognize, Status, UnreadableError
from scrapy_nhsa.documents.package import open_package, resolve
from scrapy_nhsa.documents.packed.members import Members, open_rar_or_7z, open_zip
from scrapy_nhsa.documents.pictures import Picture, PictureTally
from scrapy_nhsa.documents.pieces import Flaw, Piece, TextBuilder
from scrapy_nhsa.documents.plain import decode
from scrapy_nhsa.documents.process import is_out_of_memory, out_of_memory
from scrapy_nhsa.documents.sheets.ods import MIMETYPE, read_ods
from scrapy_nhsa.documents.sheets.workbooks import read_delimited, read_workbook
from scrapy_nhsa.documents.sheets.xls_records import needs_password
from scrapy_nhsa.documents.tables import TableTooLargeError
from scrapy_nhsa.documents.word.doc import read_doc
from scrapy_nhsa.documents.word.docx import read_docx
from scrapy_nhsa.documents.word.flat_xml import repack

_WORD, _EXCEL = {"DOC", "WPS"}, {"XLS", "ET"}
_BINARY = {"PDF", "OFD", "DOCX", "XLSX", "ODS", "ZIP", "RAR", "7Z", *_WORD, *_EXCEL}
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]")
_OFFICE_MARKUP = {
    **dict.fromkeys(_WORD, b"urn:schemas-microsoft-com:office:word"),
    **{"XLS": b"<table", "ET": b"urn:schemas-microsoft-com:office:excel"},
}
_WORD_XML = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(w:wordDocument|pkg:package)\s")
_MARKDOWN_PICTURE = re.compile(r"!\[[^\[\]]*\]\(([^\s)]+)")
_TABBED = re.compile(rb"(?!\s*<)[^\0\t\n]*\t[^\0\n]*\n")  # A first line of cells, as plain text.


class Unpacker:
    """Reads one attachment, and counts what it uses of the limits.

    `done` names the files that an earlier process dealt with, each with the length of its text.
    `announce` is told of each file before it is touched, so that a crash costs only that file.
    `recognize` reads pictures; without it they are only counted.
    """

    def __init__(
        self,
        limits: Limits,
        done: Mapping[str, int],
        announce: Callable[[str], None],
        recognize: Recognize | None = None,
    ) -> None:
        self._recognize = recognize
        self._limits, self._done, self._announce = limits, done, announce
        self._bytes = self._members = 0
        self._characters = sum(done.values())
        self._packed: set[str] = set()

    def read(self, name: str, load: Callable[[], bytes], depth: int = 0) -> Iterator[FileText]:
        """Never raises. Text that came before a fault is kept, as `partial`."""
        if name in self._done:
            return
        self._announce(name)
        status: Status = "no_text"
        reason, retry = "", False
        pictures = PictureTally(self._recognize)
        found = TextBuilder(pictures.text)
        try:
            content = self._open(name, load())
            if isinstance(content, Members):
                self._admit(content, depth)
                self._packed.update(f"{name}/{path}" for path in content.names)
                for path, unpack in content.members:
                    yield from self.read(f"{name}/{path}", unpack, depth + 1)
                return
            found.collect(content, limit=self._limits.characters, used=self._characters)
        except GeneratorExit:
            raise
        except BaseException as error:  # Each parser has its own, and a Rust panic is no Exception.
            failure = _explain(error, self._limits)
            status, reason, retry = failure.status, str(failure), failure.retry
        self._characters += found.characters
        if text := found.text:
            status = "partial" if reason else "ok"
        elif not reason:
            reason = "it holds no text"
        tables, ocr = tuple(found.tables), found.is_recognized
        file = FileText(name, status, text, reason, tables, ocr, retry=retry, places=found.places)
        yield pictures.mark(file)

    def _open(self, name: str, data: bytes) -> Iterable[Piece] | Members:
        """The bytes decide, because a DOCX is often named `.doc` and an XLS `.et`."""
        if not data:
            return []
        kind, found = PurePosixPath(name).suffix[1:].upper(), file_type(data)
        if found == "zip":
            return self._open_zip(kind, data)
        if found in ("rar", "rar5", "7zip"):
            files, size = self._limits.members, self._limits.unpacked_bytes
            archive = open_rar_or_7z(data, found, most_files=files, most_bytes=size)
            self._count_bytes(archive.size)
            return archive
        if found == "ole":
            return _open_ole(kind, data)
        if found == "pdf" or (kind == "PDF" and b"%PDF-" in data[:1024]):
            return read_pdf(data)
        if found in PICTURES:
            return [Picture(lambda: data)]
        if _WORD_XML.match(data):
            return read_docx(repack(data))
        return _open_text(kind, data, partial(_leads_to, self._packed, name))

    def _open_zip(self, kind: str, data: bytes) -> Iterable[Piece] | Members:
        package = open_package(data)
        # zipfile gives no more than a member's declared size, so the sum can be trusted.
        self._count_bytes(sum(member.file_size for member in package.infolist()))
        names = set(package.NameToInfo)  # In lower case.
        if "ofd.xml" in names:
            return read_ofd(package)
        if not names & {"[content_types].xml", "mimetype"}:
            return open_zip(package)
        if any(name.startswith("word/") for name in names):
            return read_docx(package)
        if "mimetype" in names and package.read("mimetype").startswith(MIMETYPE):
            return read_ods(package)
        if any(name.startswith("xl/") for name in names):
            return read_workbook(data, package)
        raise _unsupported(kind)

    def _count_bytes(self, size: int) -> None:
        if self._bytes + size > self._limits.unpacked_bytes:
            most = self._limits.unpacked_bytes // MIB
            raise UnreadableError("too_large", f"it unpacks to more than {most} MiB")
        self._bytes += size

    def _admit(self, archive: Members, depth: int) -> None:
        """Count an archive's files against the limits, or refuse it."""
        if depth >= self._limits.depth:
            raise UnreadableError("too_large", f"archives nest more than {self._limits.depth} deep")
        if self._members + len(archive.names) > self._limits.members:
            raise UnreadableError("too_large", f"it holds more than {self._limits.members} files")
        if not archive.names:
            raise UnreadableError("no_text", "it holds no files")
        self._members += len(archive.names)


def _explain(error: BaseException, limits: Limits) -> UnreadableError:
    """What a parser's exception says of the file."""
    if is_out_of_memory(error):
        return out_of_memory(limits)
    if isinstance(error, UnreadableError):
        return error
    if isinstance(error, TableTooLargeError):
        return UnreadableError("too_large", str(error))
    if isinstance(error, struct.error | LookupError):
        return UnreadableError("damaged", f"a part of it is missing or cut short ({error})"[:200])
    return UnreadableError("damaged", str(error)[:200] or type(error).__name__)


def _open_ole(kind: str, data: bytes) -> Iterable[Piece]:
    """The container of Office 97 and of WPS Office, whose streams tell what it holds."""
    ole = OleFileIO(BytesIO(data))
    if ole.exists("EncryptedPackage") or needs_password(data):
        raise UnreadableError("encrypted", "it needs a password")
    if ole.exists("WordDocument"):
        return read_doc(ole)
    if ole.exists("Workbook") or ole.exists("Book"):
        return read_workbook(data)
    if kind in _BINARY:
        raise UnreadableError("damaged", f"it is named {kind} but holds no document or workbook")
    raise _unsupported(kind)


def _open_text(kind: str, data: bytes, is_beside: Callable[[str], bool]) -> Iterable[Piece]:
    """Plain text and HTML. Under an office file's name, HTML must show that it is no error page."""
    sign = _OFFICE_MARKUP.get(kind)
    if sign and data[:13].lower() == b"mime-version:":  # Word's "single file web page".
        return _read_web_archive(data)
    if kind in ("HTM", "HTML") or (sign and _MARKUP.match(data) and sign in data.lower()):
        return _read_text(data, partial(read_markup, is_beside=is_beside))
    if kind in ("CSV", "TSV") or (kind in _EXCEL and _TABBED.match(data)):
        return _read_text(data, read_delimited)
    if kind == "TXT":
        return _read_text(data, lambda text: [text])
    if kind == "MD":
        return _read_text(data, partial(_read_markdown, is_beside=is_beside))
    if file_type(data) == "rtf":
        raise _unsupported("RTF")
    if kind in _BINARY:
        actual = "a web page" if _MARKUP.match(data) else "something else"
        raise UnreadableError("damaged", f"it is named {kind} but is {actual}")
    raise _unsupported(kind)


def _read_text(data: bytes, read: Callable[[str], Iterable[Piece]]) -> Iterator[Piece]:
    yield from read(decode(data))
    if may_be_gbk(data):
        raise UnreadableError("damaged", "it is read as UTF-8, but may be GBK and so be garbled")


def _read_markdown(text: str, is_beside: Callable[[str], bool]) -> Iterator[Piece]:
    yield text
    yield from (Flaw.LINKED for link in _MARKDOWN_PICTURE.findall(text) if not is_beside(link))


def _read_web_archive(data: bytes) -> Iterator[Piece]:
    """Word keeps a document in one page, and Excel each sheet in a page of its own."""
    parts = [*email.message_from_bytes(data).walk()]
    places = [unquote(str(part.get("Content-Location", ""))) for part in parts]
    ids = (f"cid:{str(part.get('Content-ID')).strip('<>')}" for part in parts)
    names = {*ids, *(resolve("", place) for place in places), *places}
    for part, place in zip(parts, places, strict=True):
        content = cast("bytes", part.get_payload(decode=True))
        if part.get_content_subtype() == "html":
            yield from read_markup(decode(content), partial(_leads_to, names, place))
        elif part.get_content_maintype() == "image":
            is_picture = file_type(content) in PICTURES
            yield Picture(partial(bytes, content)) if is_picture else Flaw.EMBEDDED


def _leads_to(names: Container[str], page: str, link: str) -> bool:
    return (path := unquote(link)) in names or resolve(page, path) in names


def _unsupported(kind: str) -> UnreadableError:
    return UnreadableError("unsupported", f"text is not read from {kind or 'such'} files")
