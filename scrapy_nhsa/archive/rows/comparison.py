"""Compares two documents of the archive: their sentences, and the rows of their tables."""

import threading
from collections.abc import Hashable
from dataclasses import replace

from scrapy_nhsa.archive.body_tables import tables_of
from scrapy_nhsa.archive.model import Document, Record, no_such_document
from scrapy_nhsa.archive.revisions import visible
from scrapy_nhsa.archive.rows.contents import Contents
from scrapy_nhsa.archive.rows.copies import contents_of
from scrapy_nhsa.archive.rows.model import Caveat, Comparison, Source, count_changes
from scrapy_nhsa.archive.rows.row_changes import compare_rows
from scrapy_nhsa.archive.rows.sentence_changes import compare_sentences
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.documents.model import FileText

MAX_SENTENCES = 200_000
"""Of one document."""
MAX_KEPT_CHANGES = 200_000
"""Of all the comparisons that a `Comparer` keeps. It keeps the last one whatever its size."""
MAX_KEPT = 20


class NotComparableError(NhsaError):
    """The archive has no such document or version, or cannot read it."""


def compare(index: SearchIndex, old: str, new: str) -> Comparison:
    """Say what differs from one document to another. Each is an id, or `id@version`."""
    return _compare(index, [_record(index.store, name) for name in (old, new)])


class Comparer:
    """Compares pairs of documents for the web service and the MCP server. Threads may share it.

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
        before, after = (_source(index, each) for each in records)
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
    (old, of_old), (new, of_new) = (_read(index, record.document) for record in records)
    rows, of_columns = compare_rows(old.parts, new.parts)
    caveats = [*dict.fromkeys(of_old + of_new + of_columns)]
    a, b = old.sentences(new), new.sentences(old)
    for record, side in zip(records, (a, b), strict=True):
        if sum(map(len, side)) > MAX_SENTENCES:
            reason = f"it has over {MAX_SENTENCES:,} sentences, so only rows are compared"
            caveats.append(Caveat(record.id, "", reason))
            a = b = []
    sentences = compare_sentences(a, b)
    counts = {
        "sentences": count_changes(sentences, of_old=sum(map(len, a))),
        "rows": count_changes(rows, of_old=sum(len(part.section.rows) for part in old.parts)),
    }
    before, after = (_source(index, each) for each in records)
    return Comparison(before, after, counts, caveats, sentences, rows, index.behind())


def _source(index: SearchIndex, record: Record) -> Source:
    """An earlier version is withdrawn if the document is."""
    source, latest = Source.of(record, index.validities().of(record.id)), index.store.get(record.id)
    return replace(source, withdrawn=bool(latest and latest.withdrawn))


def _record(store: DocumentStore, name: str) -> Record:
    if (record := store.get(name)) is None:
        id, _, version = name.rpartition("@")
        if not (versions := {str(each.version): each for each in store.history(id)}):
            raise NotComparableError(no_such_document(id or name))
        if (record := versions.get(version)) is None:
            raise NotComparableError(
                f"{id} has no version {version}; its latest is {len(versions)}"
            )
    if record.damaged:
        raise NotComparableError(f"the record of {name} is damaged; see `scrapy nhsa verify`")
    return record


def _read(index: SearchIndex, document: Document) -> tuple[Contents, list[Caveat]]:
    page = FileText(
        "", "ok", without_closing_line(document.content), tables=(*tables_of(document),)
    )
    files = index.file_texts(document)
    copied = visible(document.content) if document.text_source == "attachment" else ""
    others = [file for file in files if not (copied and visible(file.text) in copied)]
    contents, of_copies = contents_of(document.id, [page, *others])
    return contents, caveats_of(document, files) + of_copies


def caveats_of(document: Document, files: list[FileText]) -> list[Caveat]:
    """What of a document is not read, or not reliably."""
    reasons = [("", "it is only a link to another page")] * document.is_link
    for file in files:
        reasons += [(file.name, f"{file.status}: {file.reason}")] * (file.status != "ok")
        reasons += [(file.name, "read by OCR, which makes slips")] * file.ocr
    return [Caveat(document.id, *each) for each in reasons]
