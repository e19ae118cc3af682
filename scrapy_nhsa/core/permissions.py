"""Keeps what may hold cookies, tokens and passwords from the machine's other users."""

from contextlib import suppress
from pathlib import Path

PRIVATE_NAMES = frozenset(
    {
        "redis",
        "tasks.sqlite3",
        "tasks.sqlite3-wal",
        "tasks.sqlite3-shm",
        "pages",
        "responses",
        "daily.log",
    }
)
"""In the data folder. The archive itself is public, and others may be let in to read it."""


def private_file(path: Path) -> Path:
    """Make the file if it is missing, and let only its owner open it."""
    if not path.exists():  # Closing a file that SQLite has open would drop its locks.
        path.touch(0o600)
    return _restrict(path)


def private_folder(path: Path) -> Path:
    """Make the folder if it is missing, and let only its owner open it."""
    path.mkdir(0o700, parents=True, exist_ok=True)
    return _restrict(path)


def protect_data_folder(folder: Path) -> None:
    """Close what an earlier release, or a copy of the folder, has left open."""
    for name in PRIVATE_NAMES:
        _restrict(folder / name)


def _restrict(path: Path) -> Path:
    with suppress(OSError):  # It is absent, another user's, or on a disk without permissions.
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & ~0o077)
    return path
