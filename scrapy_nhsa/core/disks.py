"""Recognises a full disk behind errors that do not name it."""

import os
import shutil
from pathlib import Path

_LAST_BYTES = 2**16


def is_full(folder: Path) -> bool:
    """Whether the disk of `folder` has run out of bytes, or of inodes."""
    try:
        if (disk := os.statvfs(folder)).f_files and not disk.f_favail:
            return True
        return shutil.disk_usage(folder).free < _LAST_BYTES
    except OSError:
        return False


def full_disk_message(place: object) -> str:
    return f"the disk is full: cannot write to {place}; free some space and run again"
