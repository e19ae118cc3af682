"""The file stores: `open_files`, the store in the data folder, and the interface of all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.permissions import PRIVATE_NAMES
from scrapy_nhsa.storage.atomic import (
    DRAFT_PATTERN,
    atomic_write,
    make_folder,
    syncing_folders_once,
)
from scrapy_nhsa.storage.errors import disk_errors
from scrapy_nhsa.storage.files_base import FOLDER as FOLDER
from scrapy_nhsa.storage.files_base import TEXT_FOLDER as TEXT_FOLDER
from scrapy_nhsa.storage.files_base import File as File
from scrapy_nhsa.storage.files_base import FileStore as FileStore
from scrapy_nhsa.storage.files_base import MissingFileError as MissingFileError
from scrapy_nhsa.storage.files_base import checked as checked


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

    @contextmanager
    def one_commit(self) -> Iterator[None]:
        with disk_errors(self._root), syncing_folders_once():
            yield

    def put(self, path: str, data: bytes) -> None:
        target, private = self._root / checked(path), path.partition("/")[0] in PRIVATE_NAMES
        with disk_errors(target), atomic_write(target, private=private) as stream:
            stream.write(data)

    def get(self, path: str) -> bytes:
        with disk_errors(target := self._root / checked(path)):
            try:
                return target.read_bytes()
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
                raise MissingFileError(f"there is no file {path} in {self.address}") from error

    def delete(self, path: str) -> None:
        with disk_errors(target := self._root / checked(path)):
            target.unlink(missing_ok=True)

    def paths(self, folder: str) -> Iterator[str]:
        for path in (self._root / checked(folder)).rglob("*"):
            if path.is_file() and not path.match(DRAFT_PATTERN):
                yield path.relative_to(self._root).as_posix()

    def ping(self) -> None:
        with disk_errors(self._root):
            make_folder(self._root)

    def close(self) -> None:
        """A folder holds nothing open."""
