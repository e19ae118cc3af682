"""Adds records to a file of JSON lines or CSV that may have other records, and other writers."""

import codecs
import csv
import fcntl
import io
import mmap
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from itemadapter import ItemAdapter
from scrapy.exporters import CsvItemExporter

from scrapy_nhsa.engine.state.stored import without_recent_times

_MOST_MISSES = 100


class LineFile(io.RawIOBase):
    """Takes one whole record in each write, and gives it to the system at once.

    An earlier worker's records may follow the first `replay_from` bytes. Those that are written
    again are passed over, and no other writer's record is ever removed. They must come in order.
    But a run that has started over or retried pages gives the time at which it `began`: then order
    does not count, and nor do the times since then that a record has.
    """

    def __init__(
        self, path: Path, replay_from: int | None = None, *, began: float | None = None
    ) -> None:
        self.path, self.name = path, str(path)
        self.kept_unwanted = 0
        """How many records `removing` has had to leave in the file."""
        self._file = path.open("a+b", buffering=0)
        self._old: mmap.mmap | None = None
        self._old_lines: Counter[int] = Counter()
        self._own_lines: set[int] | None = None if began is None else set()
        self._unwanted: list[bytes] | None = None
        self._start = replay_from or 0
        self._matched, self._misses = replay_from or 0, 0
        self._is_locked, self._began = False, began or 0
        if replay_from is not None and began is not None:
            self._count_lines(replay_from)
        elif replay_from is not None and replay_from < self.size:
            self._old = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, data: Any) -> int:
        if self._unwanted is not None:
            self._unwanted.append(bytes(data).removeprefix(codecs.BOM_UTF8))
            return len(data)
        with self.locked():
            size, record = self.size, bytes(data)
            if self._own_lines is not None:
                self._own_lines.update(map(self._hash, io.BytesIO(record)))
            rest = self._unwritten(record.removeprefix(codecs.BOM_UTF8), size) if size else record
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError:
                self._file.truncate(size)
                raise
        return len(data)

    def close(self) -> None:
        self._old = None
        self._file.close()
        super().close()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep the other workers from writing meanwhile."""
        if self._is_locked:
            yield
            return
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = False
            fcntl.flock(self._file, fcntl.LOCK_UN)

    @contextmanager
    def removing(self) -> Iterator[None]:
        """Take the records that the block writes out of the file, unless they were written again.

        They stay if another writer's follow, as a kill in between would lose those. The journal
        brings back only the run's own.
        """
        self._unwanted = []
        yield
        records, self._unwanted = list(filter(self._take_old, self._unwanted)), None
        with self.locked(), TemporaryFile() as rest:
            if records and (cut := self._copy_without(records, rest)) is not None:
                self._file.truncate(cut)
                rest.seek(0)
                with self.path.open("ab") as file:
                    shutil.copyfileobj(rest, file)

    def follow_header(self, exporter: CsvItemExporter, item: Any) -> None:
        """If the file's header has all the item's columns, use that and write no other."""
        if not (exporter.include_headers_line and self.size):
            return
        encoding = exporter.encoding or "utf-8"
        with self.path.open(encoding=encoding, errors="replace", newline="") as text:
            header = next(csv.reader(text, exporter.csv_writer.dialect), None) or [""]
        header[0] = header[0].removeprefix("\ufeff")
        if fields := exporter.fields_to_export:
            fits = list(fields.values() if isinstance(fields, Mapping) else fields) == header
        else:
            fits = set(ItemAdapter(item).field_names()) <= set(header)
        if fits:
            exporter.fields_to_export, exporter.include_headers_line = fields or header, False

    def _count_lines(self, start: int) -> None:
        with self.locked(), self.path.open("rb") as file:
            file.seek(start)
            for line in file:
                if line.endswith(b"\n"):
                    self._old_lines[self._hash(line)] += 1
                else:  # A kill has cut it short.
                    self._file.truncate(self.size - len(line))

    def _hash(self, line: bytes) -> int:
        text = line.removeprefix(codecs.BOM_UTF8).decode("latin-1")
        return hash(without_recent_times(text, self._began))

    def _take_old(self, record: bytes) -> bool:
        """Whether an earlier worker has written `record`. That is true as often as it did."""
        lines = Counter(map(self._hash, io.BytesIO(record)))
        if is_old := all(self._old_lines[line] >= count for line, count in lines.items()):
            self._old_lines.subtract(lines)
        return is_old

    def _copy_without(self, records: list[bytes], rest: IO[bytes]) -> int | None:
        """Give where the first of `records` begins, and copy the others from there to `rest`."""
        by_first_line: dict[bytes, list[bytes]] = {}
        for record in records:
            by_first_line.setdefault(io.BytesIO(record).readline(), []).append(record)
        cut = None
        with mmap.mmap(self.fileno(), 0, access=mmap.ACCESS_READ) as data:
            data.seek(self._start)
            while line := data.readline().removeprefix(codecs.BOM_UTF8):
                at, alike = data.tell() - len(line), by_first_line.get(line, [])
                if found := next((x for x in alike if data[at : at + len(x)] == x), None):
                    alike.remove(found)
                    data.seek(at + len(found))
                    cut = at if cut is None else cut
                elif cut is not None and self._hash(line) in (self._own_lines or ()):
                    rest.write(line)
                elif cut is not None:
                    self.kept_unwanted = len(records)
                    return None
        return cut

    def _unwritten(self, record: bytes, size: int) -> bytes:
        """What must be added to the file for it to have `record`."""
        if self._old_lines and self._take_old(record):
            return b""
        if self._old and self._misses < _MOST_MISSES:
            if (start := self._old.find(record, self._matched)) >= 0:
                self._matched, self._misses = start + len(record), 0
                return b""
            self._misses += 1
            if size == len(self._old) and 0 < size - self._matched <= len(record) + 3:
                torn = self._old[self._matched :].removeprefix(codecs.BOM_UTF8)
                if record.startswith(torn):  # A kill has cut it short.
                    self._matched = size
                    return record[len(torn) :]
        return record if os.pread(self.fileno(), 1, size - 1) == b"\n" else b"\n" + record
