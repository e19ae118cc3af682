"""The file stores: `open_files`, the store in the data folder, and the interface of all."""

from collections.abc import Iterator
from pathlib import Path

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.permissions import PRIVATE_NAMES
from scrapy_nhsa.storage.atomic import DRAFT_PATTERN, atomic_write, make_folder
from scrapy_nhsa.storage.errors import disk_error
from scrapy_nhsa.storage.files_base import (
    FOLDER,
    TEXT_FOLDER,
    File,
    FileStore,
    MissingFileError,
    checked,
)

__all__ = [
    "FOLDER",
    "TEXT_FOLDER",
    "File",
    "FileStore",
    "FolderFiles",
    "MissingFileError",
    "checked",
    "open_files",
]


def open_files(options: Options) -> FileStore:
    """The store that `NHSA_FILES_URL` names. It is not contacted until it is used."""
    if options.text("NHSA_FILES_URL", ""):
        from scrapy_nhsa.storage.files_s3 import S3Files

        return S3Files.from_options(options)
    return FolderFiles(options.data_dir)


class FolderFiles(FileStore):
    """A `FileStore` in the data folder."""

    local = True

    def __init__(self, root: Path) -> None:
        self._root = root
        self.address = str(root)

    def put(self, path: str, data: bytes) -> None:
        target = self._root / checked(path)
        try:
            with atomic_write(target, private=path.partition("/")[0] in PRIVATE_NAMES) as stream:
                stream.write(data)
        except OSError as error:
            raise disk_error(error, target) from error

    def get(self, path: str) -> bytes:
        target = self._root / checked(path)
        try:
            return target.read_bytes()
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
            raise MissingFileError(f"there is no file {path} in {self.address}") from error
        except OSError as error:
            raise disk_error(error, target) from error

    def delete(self, path: str) -> None:
        target = self._root / checked(path)
        try:
            target.unlink(missing_ok=True)
        except OSError as error:
            raise disk_error(error, target) from error

    def paths(self, folder: str) -> Iterator[str]:
        for path in (self._root / checked(folder)).rglob("*"):
            if path.is_file() and not path.match(DRAFT_PATTERN):
                yield path.relative_to(self._root).as_posix()

    def ping(self) -> None:
        try:
            make_folder(self._root)
        except OSError as error:
            raise disk_error(error, self._root) from error

    def close(self) -> None:
        """A folder holds nothing open."""
