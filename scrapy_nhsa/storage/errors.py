"""The errors of every database and file store."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scrapy_nhsa.core.disks import full_disk_message
from scrapy_nhsa.core.errors import UnavailableError


class StorageError(UnavailableError):
    """A database or a file store cannot be used, whatever is asked of it."""


class StorageOutage(StorageError):
    """Its server does not answer; the same call may work a little later."""


class DamageError(StorageError):
    """A database file holds bytes that were not written so."""


def disk_error(error: OSError, path: Path) -> StorageError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_full(path)
    return StorageError(f"cannot use {path}: {error.strerror or error}")


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a StorageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise disk_error(error, path) from error


def disk_full(place: object) -> StorageError:
    return StorageError(full_disk_message(place))
