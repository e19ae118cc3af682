"""The interface of a file store, which holds attachments, pictures and fetched pages."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NotRequired, Self, TypedDict

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.filenames import safe_name, suffix_of

FOLDER = "files"
TEXT_FOLDER = "text"
"""The text that was read from the files; `archive.text_store` describes it."""


class File(TypedDict):
    """An attachment or a picture. One that could not be had has no `path`, and an `error`."""

    url: str
    name: str
    path: str
    sha256: str
    size: int
    error: NotRequired[str]
    ocr: NotRequired[bool]
    """In exports only: the text that search has of it came from OCR."""


class MissingFileError(NhsaError):
    """The file store has nothing at that path."""


def checked(path: str) -> str:
    """Refuse a path that could lead outside the store."""
    if re.search(r"[\\:\0]", path) or {"", ".", ".."} & {*path.split("/")}:
        raise NhsaError(f"{path!r} is not a path inside the file store")
    return path


class FileStore(ABC):
    """A store of files by path. It blocks, and is safe for threads and processes.

    Paths are relative, with `/` between parts.
    """

    address: str
    """Where it is, fit to show: it holds no secret."""

    local: bool
    """Whether it is a folder of this machine."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def save(
        self, document_id: str, data: bytes, *, url: str, name: str, content_type: str = ""
    ) -> File:
        """Keep a document's file as `files/104_21472/附件1-9f86d081884c.pdf`.

        The checksum in the name keeps apart files with one label, and the versions of one file.
        """
        sha256 = hashlib.sha256(data).hexdigest()
        suffix = suffix_of(url, name, content_type)
        stem = re.sub(rf"(?i){re.escape(suffix)}\Z", "", name.strip()) or "file"
        path = f"{FOLDER}/{safe_name(document_id)}/{safe_name(stem)}-{sha256[:12]}{suffix}"
        self.put(path, data)
        return File(url=url, name=name, path=path, sha256=sha256, size=len(data))

    def condition(self, file: File) -> Literal["sound", "missing", "damaged"]:
        """Read a saved file back, and compare it with its checksum."""
        try:
            data = self.get(file["path"])
        except MissingFileError:
            return "missing"
        return "sound" if hashlib.sha256(data).hexdigest() == file["sha256"] else "damaged"

    def one_commit(self) -> AbstractContextManager[object]:
        """Let this thread's writes in the block become durable together, when it ends."""
        return nullcontext()

    @abstractmethod
    def put(self, path: str, data: bytes) -> None:
        """Write or replace: whole or not at all, and durable on return."""

    @abstractmethod
    def get(self, path: str) -> bytes:
        """Raises MissingFileError."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """A file that is not there is no error."""

    @abstractmethod
    def paths(self, folder: str) -> Iterator[str]:
        """Every path below a folder such as `files`, in no order."""

    @abstractmethod
    def ping(self) -> None:
        """Raise StorageError if the store cannot be used."""

    @abstractmethod
    def close(self) -> None: ...
