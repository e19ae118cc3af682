"""Brings the index up to the archive, by following the archive's log."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from scrapy_nhsa.archive.model import Document, File, Record
from scrapy_nhsa.archive.page_pictures import news_in
from scrapy_nhsa.archive.search.tables import IndexedFile, Position, Tables
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.documents.ocr import reader as ocr

MAX_CHARACTERS = 30_000_000
"""Of one document's attachments together."""
BATCH_SECONDS = 0.5
BATCH_CHARACTERS = 500_000
DAMAGED_RECORD = IndexedFile("", FileText("the page", "damaged", reason="see `scrapy nhsa verify`"))

Progress = Callable[[int, int], object]
"""Is told how many records or pictures are done, and of how many."""


class Indexer:
    """Fills the index. Several processes may do so at once, and any may be killed.

    Files are read outside any transaction. A batch is then written together with the position that
    it leads to, and only if the index still stands where the batch began.
    """

    def __init__(self, tables: Tables, store: DocumentStore, texts: StoredTexts) -> None:
        self._tables, self._store, self._texts = tables, store, texts

    def catch_up(self, deadline: float, progress: Progress | None = None) -> None:
        """Index what the archive has now, or one batch and as much more as the deadline allows."""
        position = self._tables.position()
        last = self._store.last_seq()
        if position.seq:
            known = next(self._store.records(after=position.seq - 1), None)
            if known is None or Position.of(known) != position:
                self._tables.clear()
        first = self._tables.position().seq
        while (position := self._tables.position()).seq < last:
            for batch in self._batches(self._store.records(after=position.seq)):
                with self._tables.transaction():
                    if self._tables.position() != position:
                        break
                    for record, parts in batch:
                        self._tables.put(record, parts)
                    self._tables.move_to(position := Position.of(batch[-1][0]))
                if progress:
                    progress(min(position.seq, last) - first, last - first)
                if time.monotonic() > deadline:
                    return
            else:
                return

    def retry_missing(self, deadline: float) -> None:
        """A stored file that was lost and is put back leaves no record in the log."""
        sql = (
            "SELECT DISTINCT id FROM files WHERE status = 'missing' AND path != ''"
            " OR status = 'damaged' AND path = ''"  # To read a damaged record names it in the log.
        )
        for (id,) in self._tables.query(sql):
            if time.monotonic() <= deadline:
                self._read_again(id, self._texts.read)

    def run_slow_pass(self, deadline: float, progress: Progress | None = None) -> None:
        """Do the slow work, newest document first: OCR, and another try at what timed out."""
        waiting = self._tables.query(
            "SELECT id, sum(pictures) FROM files JOIN documents USING (id) WHERE pictures OR retry"
            " GROUP BY id ORDER BY publish_date DESC, id DESC"
        )
        total = sum(pictures for _, pictures in waiting) * ocr.is_installed()
        done = 0

        def advance(pictures: int = 1) -> None:
            nonlocal done
            done += pictures
            if progress and total:
                progress(min(done, total), total)
            if time.monotonic() > deadline:
                raise _OutOfTimeError

        with suppress(_OutOfTimeError):
            advance(0)
            for id, pictures in waiting:
                goal = done + pictures
                self._read_again(id, lambda file: self._texts.read_fully(file, advance))
                advance(goal - done)  # Another machine may have read them.

    def _read_again(self, id: str, read: Callable[[File], list[FileText]]) -> None:
        """Replace an indexed document's files by a new reading, unless it has changed meanwhile."""
        if (record := self._store.get(id)) is None or record.damaged:
            return
        if (parts := read_files(record.document, read)) != self._tables.parts(id):
            with self._tables.transaction():
                if record.seq <= self._tables.position().seq and self._store.get(id) == record:
                    self._tables.put(record, parts)

    def _batches(
        self, records: Iterator[Record]
    ) -> Iterator[list[tuple[Record, list[IndexedFile]]]]:
        batch, size, began = [], 0, time.monotonic()
        read = self._texts.read
        for record in records:
            parts = [DAMAGED_RECORD] if record.damaged else read_files(record.document, read)
            batch.append((record, parts))
            size += len(record.document.content) + sum(len(part.file.text) for part in parts)
            if size > BATCH_CHARACTERS or time.monotonic() > began + BATCH_SECONDS:
                yield batch
                batch, size, began = [], 0, time.monotonic()
        if batch:
            yield batch


class _OutOfTimeError(Exception):
    """Stops OCR between two pictures."""


def read_files(document: Document, read: Callable[[File], list[FileText]]) -> list[IndexedFile]:
    """The text of a document's attachments and pictures, each as `read` gives it."""
    parts, room = [], MAX_CHARACTERS
    for file in {file["path"] or file["url"]: file for file in document.files}.values():
        for text in news_in(read(file), document) if file in document.images else read(file):
            if len(text.text) > room:
                reason = f"the document's files have over {MAX_CHARACTERS:,} characters"
                text = FileText(text.name, "too_large", reason=reason)
            room -= len(text.text)
            parts.append(IndexedFile(file["path"], text))
    return parts
