"""Compares two documents of the archive: their sentences, and the rows of their tables."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.model import Document, Record
from scrapy_nhsa.archive.revisions import visible
from scrapy_nhsa.archive.rows.headers import sections_of
from scrapy_nhsa.archive.rows.model import Caveat, Comparison, Source, count_changes
from scrapy_nhsa.archive.rows.row_changes import NamedRow, compare_rows, named_rows
from scrapy_nhsa.archive.rows.sentence_changes import (
    Sentence,
    compare_sentences,
    sentences_of,
    unwrapped,
)
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.documents.model import Table

MAX_SENTENCES = 200_000
"""Of one document."""
MAX_KEPT_CHANGES = 200_000
"""Of all the comparisons that a `Comparer` keeps. It keeps the last one whatever its size."""
MAX_KEPT = 20


class NotComparableError(NhsaError):
    """The archive has no such document or version, or cannot read it."""


def compare(index: SearchIndex, old: str, new: str) -> Comparison:
    """Say what differs from one document to another. Each is an id, or `id@version`."""
    return Comparer(index).compare(old, new)


class Comparer:
    """Compares for a service. Threads may share it.

    It works on one pair at a time, which bounds its memory, and keeps the latest results, so that
    turning a page computes nothing.
    """

    def __init__(self, index: SearchIndex) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._kept: dict[Hashable, Comparison] = {}

    def compare(self, old: str, new: str) -> Comparison:
        index = self._index
        records = [_record(index.store, name) for name in (old, new)]
        key = tuple(map(self._state, records))
        with self._lock:
            found = self._kept.pop(key) if key in self._kept else _compare(index, records)
            self._kept[key] = found
            self._forget_oldest()
        before, after = (Source.of(each, index.validities().of(each.id)) for each in records)
        return replace(found, old=before, new=after, behind=index.behind())

    def _state(self, record: Record) -> Hashable:
        """A record never changes, but OCR or a repair may give its files another text."""
        texts = self._index.attachments(record.id).values()
        return record.seq, record.at, hash(tuple(map(tuple, texts)))

    def _forget_oldest(self) -> None:
        sizes = [len(each.rows) + len(each.sentences) for each in self._kept.values()]
        while len(sizes) > MAX_KEPT or (len(sizes) > 1 and sum(sizes) > MAX_KEPT_CHANGES):
            del sizes[0], self._kept[next(iter(self._kept))]


def _compare(index: SearchIndex, records: list[Record]) -> Comparison:
    a, b = (_read(index, record.document) for record in records)
    caveats = [*dict.fromkeys(a.caveats + b.caveats)]
    for record, side in zip(records, (a, b), strict=True):
        if side.sentence_count > MAX_SENTENCES:
            reason = f"it has over {MAX_SENTENCES:,} sentences, so only rows are compared"
            caveats.append(Caveat(record.id, "", reason))
            a.sentences = b.sentences = []
    sentences, rows = compare_sentences(a.sentences, b.sentences), compare_rows(a.rows, b.rows)
    counts = {
        "sentences": count_changes(sentences, of_old=a.sentence_count),
        "rows": count_changes(rows, of_old=len(a.rows)),
    }
    before, after = (Source.of(each, index.validities().of(each.id)) for each in records)
    return Comparison(before, after, counts, caveats, sentences, rows, index.behind())


def _record(store: DocumentStore, name: str) -> Record:
    if (record := store.get(name)) is None:
        id, _, version = name.rpartition("@")
        if not (versions := {str(each.version): each for each in store.history(id)}):
            raise NotComparableError(
                f"the archive has no document {id or name!r}; an id looks like 104_21472"
            )
        if (record := versions.get(version)) is None:
            raise NotComparableError(
                f"{id} has no version {version}; its latest is {len(versions)}"
            )
    if record.damaged:
        raise NotComparableError(f"the record of {name} is damaged; see `scrapy nhsa verify`")
    return record


@dataclass(slots=True)
class _Contents:
    """What is compared of one document."""

    id: str
    sentences: list[list[Sentence]] = field(default_factory=list)
    rows: list[NamedRow] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)

    @property
    def sentence_count(self) -> int:
        return sum(map(len, self.sentences))

    def add(
        self, attachment: str, text: str, tables: Sequence[Table], *, is_printed: bool = False
    ) -> None:
        """Add the page or a file. Its tables' titles and headers count as sentences.

        In a text that `is_printed`, lines end at the edge of the paper.
        """
        tables = [table for table in tables if not _is_text_box(table)]
        cells = {visible(cell) for cell in {c for t in tables for row in t.rows for c in row}}
        lines = [
            line for line in text.split("\n") if {*map(visible, line.split("\t"))} - {""} - cells
        ]
        lines, tops = unwrapped(lines) if is_printed else lines, []
        for section in sections_of(tables):
            tops += [" | ".join(row) for row in section.top]
            self.rows += named_rows(self.id, attachment, section)
        self.sentences.append([*sentences_of(attachment, [*lines, *dict.fromkeys(tops)])])


def _is_text_box(table: Table) -> bool:
    """Whether a table is only a frame around prose."""
    return all(len(row) == 1 for row in table.rows) and any("。" in row[0] for row in table.rows)


def _read(index: SearchIndex, document: Document) -> _Contents:
    contents = _Contents(document.id)
    contents.add("", without_closing_line(document.content), tables_of(document))
    if document.is_link:
        contents.caveats.append(Caveat(document.id, "", "it is only a link to another page"))
    copied = visible(document.content) if document.text_source == "attachment" else ""
    for file in (file for texts in index.texts(document).values() for file in texts):
        if file.status != "ok":
            contents.caveats.append(Caveat(document.id, file.name, f"{file.status}: {file.reason}"))
        if file.ocr:
            reason = "read by OCR, whose slips look like changes"
            contents.caveats.append(Caveat(document.id, file.name, reason))
        if not (copied and visible(file.text) in copied):
            is_all_rows = file.tables and file.name.lower().endswith((".csv", ".tsv"))
            is_printed = file.ocr or file.name.lower().endswith((".pdf", ".ofd"))
            text = "" if is_all_rows else file.text
            contents.add(file.name, text, file.tables, is_printed=is_printed)
    return contents
