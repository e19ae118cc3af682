"""Writes a file whole or not at all."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

DRAFT_PATTERN = ".*.part"
"""Matches the files that are still being written, and those that a killed process left."""
_unsynced: ContextVar[set[Path] | None] = ContextVar("unsynced", default=None)


@contextmanager
def atomic_write(
    path: Path, *, private: bool = False, overwrite: bool = True, draft_dir: Path | None = None
) -> Iterator[BinaryIO]:
    """Open a draft that becomes `path`, durably, if the block ends without an exception.

    Missing folders are made. Only this user can read a `private` file. Without `overwrite`, an
    existing `path` stays and FileExistsError is raised. The draft lies beside `path`, or in
    `draft_dir`, which must be on the same file system.
    """
    make_folder(folder := path.parent)
    draft = (draft_dir or folder) / f".{uuid.uuid4().hex}.part"
    create = partial(os.open, mode=0o600 if private else 0o666)
    try:
        with open(draft, "xb", io.DEFAULT_BUFFER_SIZE, opener=create) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
            draft.unlink()
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    _sync(folder)


def make_folder(folder: Path) -> None:
    """Make a folder and its missing parents, so that they survive a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


@contextmanager
def syncing_folders_once() -> Iterator[None]:
    """Let this thread's files in the block share their folders' syncs, and be durable after it."""
    folders: set[Path] = set()
    before = _unsynced.set(folders)
    try:
        yield
    finally:
        _unsynced.reset(before)
        for folder in folders:
            _sync(folder)


def _sync(folder: Path) -> None:
    """Write a folder's entries to disk."""
    if (later := _unsynced.get()) is not None:
        later.add(folder)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
