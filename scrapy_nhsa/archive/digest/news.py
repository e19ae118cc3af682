"""Which of the archive's changes and runs are worth a message."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.listings import Listings, list_key
from scrapy_nhsa.archive.model import IMPORTED, CrawlRun, Record
from scrapy_nhsa.archive.search import Repeal, SearchIndex
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.documents.model import FileText

RECENT_RUNS = 5


class News(NamedTuple):
    """A change that a digest may report, with the reasons why it is of interest."""

    record: Record
    is_wanted: bool
    words: list[str]
    """The watched words that it matches."""
    repeals: list[Repeal]
    """The documents that it newly repeals."""
    unread: list[FileText]
    """Its files and pictures that could not be searched, or only in part."""


@dataclass(frozen=True, slots=True)
class Interest:
    """A subscriber's choice of documents.

    Documents that pass `where` and, if there are `words`, that any of these searches finds.

    A word is also found under its other names. A document that repeals one of interest is of
    interest too.
    """

    words: tuple[str, ...] = ()
    where: Filter = EVERYTHING

    def judge(self, index: SearchIndex, record: Record) -> News:
        """What a change brings, by all that has been read of its version so far."""
        best = _best_copy(index.store, record)
        unread = unread_files(index, best)  # First, in case OCR reads one meanwhile.
        repeals = _new_repeals(index, best)
        repealed = filter(None, (index.store.get(each.id) for each in repeals))
        concerned = [*filter(self.where.matches, [best, *repealed])]
        if not (concerned and self.words):
            return News(record, bool(concerned), [], repeals, unread)
        if record.change == "revised":  # Striking a watched drug off a list is news too.
            concerned.append(index.store.as_of(record.id, record.seq - 1))
        found: set[str] = set()
        for each in concerned:
            found.update(index.matching(each.document, self.words, synonyms=True))
        words = [word for word in self.words if word in found]
        return News(record, bool(words), words, repeals, unread)


def unread_files(index: SearchIndex, record: Record) -> list[FileText]:
    """The files of a change's version that may hold words which no search sees."""
    if record.withdrawn or not record.document.files:
        return []
    files = index.file_texts(_best_copy(index.store, record).document)
    return [file for file in files if file.pictures or file.status not in ("ok", "no_text")]


def _best_copy(store: DocumentStore, record: Record) -> Record:
    """A change with the files of its version that arrived only later."""
    if record.withdrawn or all(file["path"] for file in record.document.files):
        return record
    best = {each.version: each for each in store.versions(record.id)}[record.version]
    return replace(record, document=best.document)


def _new_repeals(index: SearchIndex, record: Record) -> list[Repeal]:
    if record.withdrawn or not (repeals := index.repeals(record.document)):
        return []
    told = set()
    if record.change == "revised":
        before = index.store.as_of(record.id, record.seq - 1)
        told = {each.id for each in index.repeals(before.document)}
    return [each for each in repeals if each.id not in told]


class FirstCrawls:
    """Separates a column's backlog, found by its first crawl, from documents that are really new.

    A column's first crawl lasts until a run completes, since one that fails leaves documents to
    the next. What is listed or dated later is new all the same. Imported files are never news.
    """

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._runs = store.runs()[::-1]
        self._log = store.records()
        self._first: dict[tuple[str, int], tuple[Record, set[str]]] = {}
        self._added = cache(lambda spider, column: Listings(store, spider).added(column))

    def reread_runs(self) -> None:
        """Take in the runs that have begun or ended since, before asking about their records."""
        self._runs = self._store.runs()[::-1]
        self._added.cache_clear()
        self._first = {
            column: (first, self._runs_after(first)) for column, (first, _) in self._first.items()
        }

    def holds(self, record: Record) -> bool:
        document = record.document
        if record.change != "new":
            return False
        if record.site == IMPORTED:
            return True
        while (record.site, document.column_id) not in self._first:
            first = next(self._log, record)
            if (column := (first.site, first.document.column_id)) not in self._first:
                self._first[column] = first, self._runs_after(first)
        first, later_runs = self._first[record.site, document.column_id]
        if list_key(record.id) in self._added(first.spider, document.column_id):
            return False
        if record.run and record.run == first.run:
            return True
        return record.run not in later_runs and document.publish_date < str(first.at.date())

    def _runs_after(self, first: Record) -> set[str]:
        runs = [run for run in self._runs if run.spider == first.spider]
        start = next((at for at, run in enumerate(runs) if run.id == first.run), 0)
        ends = (at for at in range(start, len(runs)) if runs[at].status == "completed")
        return {run.id for run in runs[next(ends, len(runs)) + 1 :]}


def troubles(store: DocumentStore, where: Filter = EVERYTHING) -> list[tuple[CrawlRun, bool]]:
    """Each site's recent runs that failed, and its last if that did not complete, oldest first.

    With each comes whether it is that last one, so that the trouble still stands.
    """
    found = [
        (run, at == 0)
        for site in where.sites or store.sites()
        for at, run in enumerate(store.runs(spider=site, limit=RECENT_RUNS))
        if run.status == "error" or (at == 0 and run.status != "completed")
    ]
    return sorted(found, key=lambda each: each[0].started_at)
