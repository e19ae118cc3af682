"""A file of lines to which several processes append, and any of them may be killed."""

import codecs
import fcntl
import io
import json
import logging
import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)


class LineFile(io.RawIOBase):
    """Gives each write to the system at once. Write each record inside `locked`.

    What a killed process left of its last record is moved to `<name>.torn` before the next one.
    """

    def __init__(self, path: Path, *, is_old: bool = False) -> None:
        self.path = path
        self.is_old = is_old
        """Whether an earlier run began it."""
        self.quote: bytes | None = None
        """The character between a pair of which a line break does not end a record."""
        self._file = path.open("a+b", buffering=0)
        self._whole = 0  # Up to here, the file is known to hold whole records.

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        rest = bytes(data)
        if rest.startswith(codecs.BOM_UTF8) and self.size:
            rest = rest.removeprefix(codecs.BOM_UTF8)
        while rest:
            rest = rest[self._file.write(rest) :]
        return len(data)

    def close(self) -> None:
        if not self.closed:
            with self._file, self.locked():  # Mends it even if this process had nothing to add.
                super().close()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Have the file to oneself, with a whole record at its end."""
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            if (size := self.size) and size != self._whole:
                self._mend(size)
            yield
            self._whole = self.size
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _mend(self, size: int) -> None:
        if (end := self._end_of_records(size)) == size:
            return
        with self.path.open("rb") as file:
            file.seek(end)
            if not self.quote and _is_json(file.read()):
                self.write(b"\n")  # As an editor may save it.
                return
            file.seek(end)
            with Path(f"{self.path}.torn").open("ab") as torn:
                shutil.copyfileobj(file, torn)
                torn.write(b"\n")
        self._file.truncate(end)
        logger.warning("The last record of %s was cut short; see %s.", self.path, torn.name)

    def _end_of_records(self, size: int) -> int:
        if not self.quote:
            with mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ) as content:
                return content.rfind(b"\n") + 1
        with self.path.open("rb") as file:
            position = end = file.seek(self._whole if self._whole < size else 0)
            quotes = 0
            for line in file:
                position, quotes = position + len(line), quotes + line.count(self.quote)
                if quotes % 2 == 0 and line.endswith(b"\n"):
                    end = position
        return end


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
