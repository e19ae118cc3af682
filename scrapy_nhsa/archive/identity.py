"""Identifies an archive, so that a run can refuse a worker that has another."""

import uuid
from contextlib import suppress
from pathlib import Path

from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.archive_id import ArchiveId
from scrapy_nhsa.leases.machine import this_boot
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_error
from scrapy_nhsa.storage.files import FileStore


def identify(store: DocumentStore, files: FileStore) -> ArchiveId:
    """Paths and host names are no part of it: containers that share a volume differ in both."""
    place = files.address
    try:
        if files.local:  # With SQLite it is the same folder. Otherwise machines may share it.
            place = "" if store.local else _folder_id(Path(files.address))
        if store.local:
            place += f" {this_boot()} {Path(store.address).stat().st_ino}"
    except OSError as error:
        raise disk_error(error, Path(files.address if files.local else store.address)) from error
    return ArchiveId(store.identity, place, f"{store.address} with its files in {files.address}")


def _folder_id(folder: Path) -> str:
    if not (path := folder / "folder_id").exists():
        with suppress(FileExistsError), atomic_write(path, overwrite=False) as stream:
            stream.write(uuid.uuid4().hex.encode())
    return f"{path.read_text()} {path.stat().st_ino}"
