"""Keeps the text of each file in the file store, so that no machine reads a file twice.

    text/5/9f/9f86….pdf.json.gz       a file's reading, by reader's version, checksum and suffix
    text/5/9f/9f86….pdf.ocr2.json.gz  the same with its pictures read by OCR
    text/ocr2/3a/3a7b….json.gz        one picture's or page's text, from which OCR resumes

All of it can be made again from the files, so a damaged entry counts as absent.
"""

import gzip
import hashlib
import json
import logging
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Self

from scrapy_nhsa.archive.pages import load_intact
from scrapy_nhsa.documents.model import FileText, Limits, Recognize, UnreadableError
from scrapy_nhsa.documents.ocr import reader as ocr
from scrapy_nhsa.documents.process import field_values
from scrapy_nhsa.documents.reader import TextReader
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import TEXT_FOLDER, File, FileStore, MissingFileError

READER_VERSION = 5
"""Raise it when a reader gives other text, or FileText other fields: every file is read again."""
OCR_VERSION = 2
"""Raise it when OCR gives text so much better that every picture is worth reading again."""

SECOND_TRY = Limits(seconds=600, memory_bytes=4 * 2**30)
"""The limits in an update, for which no search waits."""

_CHECKSUM = re.compile("[0-9a-f]{64}")
_SUFFIX = re.compile(r"\.[0-9a-z]{1,8}")
_LOST = "the stored copy is lost or altered; run `scrapy nhsa verify --repair`"

logger = logging.getLogger(__name__)


class StoredTexts:
    """Gives the text of the archive's files, from the store or by reading and storing it.

    Blocking, and for one thread. Closing it ends its child processes and leaves the store open.
    """

    def __init__(self, files: FileStore) -> None:
        self._files = files
        self._reader = TextReader()
        self._patient_reader = TextReader(SECOND_TRY)
        self._ocr = ocr.Ocr()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
        self._patient_reader.close()
        self._ocr.close()

    def read(self, file: File) -> list[FileText]:
        """The best reading that there is of a file, as `TextReader.read` gives it. No OCR runs."""
        return self.recognized(file) or self._load(file, by_ocr=False) or self._parse(file)

    def read_exact(self, file: File) -> list[FileText]:
        """As `read`, but fit to compare: with no OCR slips, and not cut short by a time-out."""
        texts = self._load(file, by_ocr=False)
        return texts if texts and not _needs_retry(texts) else self._parse(file, earlier=texts)

    def recognized(self, file: File) -> list[FileText]:
        """The stored reading of a file that OCR has been through; empty for any other."""
        return self._load(file, by_ocr=True)

    def read_fully(self, file: File, on_picture: Callable[[], object]) -> list[FileText]:
        """As `read`, but try again what was interrupted, and run OCR if it is installed.

        `on_picture` is called after each picture or page. It may raise, which loses no work.
        """
        exact = self._load(file, by_ocr=False) or self._parse(file)
        if _needs_retry(exact):
            exact = self._parse(file, self._patient_reader, earlier=exact)
        texts = self.recognized(file) or exact
        if ocr.is_installed() and (
            any(t.pictures for t in texts) or (texts is not exact and _needs_retry(texts))
        ):
            recognize = partial(self._recognize, on_picture=on_picture)
            return self._parse(file, self._patient_reader, recognize, earlier=texts)
        return texts

    def _parse(
        self,
        file: File,
        reader: TextReader | None = None,
        recognize: Recognize | None = None,
        earlier: Sequence[FileText] = (),
    ) -> list[FileText]:
        """Read the file and store the result, unless an `earlier` reading got further."""
        name = name_of(file)
        if not file["path"]:
            return [FileText(name, "missing", reason=file.get("error") or "it was not downloaded")]
        if refusal := self._reader.refuse(name, file["size"]):
            return refusal
        if (data := load_intact(self._files, file)) is None:
            return [*earlier] or [FileText(name, "missing", reason=_LOST)]
        texts = (reader or self._reader).read(name, data, recognize)
        if _names_with_text(earlier) - _names_with_text(texts):  # This try went worse.
            return [*earlier]
        # Other documents give the same file other names, so only the names inside it are stored.
        nameless = [replace(text, name=text.name.removeprefix(name)) for text in texts]
        try:
            self._put(_path(file, by_ocr=bool(recognize)), nameless)
        except StorageError as error:  # Someone who may only read the archive can still search it.
            logger.debug("The text of %s is not stored: %s", file["path"], error)
        return texts

    def _recognize(self, picture: bytes, on_picture: Callable[[], object]) -> str:
        sha256 = hashlib.sha256(picture).hexdigest()
        path, first = (
            f"{TEXT_FOLDER}/ocr{n}/{sha256[:2]}/{sha256}.json.gz" for n in (OCR_VERSION, 1)
        )
        try:
            if (text := self._get(path)) is None:
                # Version 1 read as well as today, but for tables and columns, which have tabs.
                if (text := self._get(first)) is None or "\t" in text:
                    text = self._ocr.recognize(picture)
                self._put(path, text)
        except UnreadableError:
            on_picture()
            raise
        on_picture()
        return str(text)

    def _load(self, file: File, *, by_ocr: bool) -> list[FileText]:
        if not (file["path"] and _CHECKSUM.fullmatch(file["sha256"])):
            return []
        texts = map(FileText.from_fields, self._get(_path(file, by_ocr=by_ocr)) or ())
        return [replace(text, name=name_of(file) + text.name) for text in texts]

    def _get(self, path: str) -> Any:
        try:
            return json.loads(gzip.decompress(self._files.get(path)))
        except (MissingFileError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
            return None

    def _put(self, path: str, value: object) -> None:
        data = json.dumps(value, ensure_ascii=False, default=field_values).encode()
        self._files.put(path, gzip.compress(data, compresslevel=3, mtime=0))


def name_of(file: File) -> str:
    """A file's label on its page, with the suffix of the stored copy."""
    path = PurePosixPath(file["path"])
    name = file["name"] or path.name or file["url"]
    return name if name.lower().endswith(path.suffix) else name + path.suffix


def _path(file: File, *, by_ocr: bool) -> str:
    """The suffix is part of it, because the same bytes read differently as `.txt` and as `.pdf`."""
    suffix, sha256 = PurePosixPath(name_of(file)).suffix.lower(), file["sha256"]
    name = sha256 + suffix * bool(_SUFFIX.fullmatch(suffix)) + f".ocr{OCR_VERSION}" * by_ocr
    return f"{TEXT_FOLDER}/{READER_VERSION}/{sha256[:2]}/{name}.json.gz"


def _needs_retry(texts: Sequence[FileText]) -> bool:
    return any(text.retry for text in texts)


def _names_with_text(texts: Sequence[FileText]) -> set[str]:
    return {text.name for text in texts if text.text}
