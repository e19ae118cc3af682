"""The search index's public interface."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Self, TypeVar

from scrapy_nhsa.archive.filters import EVERYTHING, Filter
from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.mentions import own_names
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.search.cells import holding
from scrapy_nhsa.archive.search.coverage import Coverage, measure, unread_files
from scrapy_nhsa.archive.search.indexer import Indexer, Progress, read_files
from scrapy_nhsa.archive.search.matches import DocumentMatch, Finder, parse_for
from scrapy_nhsa.archive.search.model import NEWEST, Entry, Hit, Related, Repeal, Results
from scrapy_nhsa.archive.search.query import Query, QueryError
from scrapy_nhsa.archive.search.related import find_related
from scrapy_nhsa.archive.search.snippets import Snippet, best_passage, excerpt, spans
from scrapy_nhsa.archive.search.synonyms import Synonyms, load_synonyms
from scrapy_nhsa.archive.search.tables import IndexedFile, Tables
from scrapy_nhsa.archive.search.texts import original_of
from scrapy_nhsa.archive.search.validity import Events, Validities, find_repeals
from scrapy_nhsa.archive.store import DocumentStore, open_store
from scrapy_nhsa.archive.text_store import StoredTexts
from scrapy_nhsa.archive.validity.marks import marks_in
from scrapy_nhsa.archive.validity.statements import read_statements
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import FormatError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.documents.html.boilerplate import without_closing_line
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import FileStore, open_files

FILE_NAME = "search.sqlite3"
MAX_SNIPPETS = 3
RETRY_MISSING_SECONDS = 60

T = TypeVar("T")


class SearchIndex:
    """Searches the archive's documents, first indexing whatever is new in the store.

    It blocks, and is safe for threads and processes.
    With `patience`, an answer spends about so many seconds on that, and then makes do with what
    is indexed. `rebuild` starts from an empty index. Closing it leaves the stores open.
    """

    def __init__(
        self,
        store: DocumentStore,
        files: FileStore,
        folder: Path,
        *,
        patience: float | None = None,
        rebuild: bool = False,
        synonyms: Synonyms | None = None,
    ) -> None:
        self.store = store
        self.files = files
        self.synonyms = synonyms or load_synonyms()
        self._patience = patience
        self.day: date | None = None
        """The day as of which validity is judged; by default, today."""
        # The last answer of each, by what it was made from. Copies made by `on` share them.
        self._events: dict[object, Events] = {}
        self._validities: dict[object, Validities] = {}
        self._tables = _emptied(folder / FILE_NAME) if rebuild else Tables(folder / FILE_NAME)
        self._updating = threading.Lock()
        self._retry_at = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._tables.close()

    def update(
        self,
        *,
        seconds: float | None = None,
        progress: Progress | None = None,
        ocr: bool = False,
        ocr_progress: Progress | None = None,
    ) -> None:
        """Index what is new in the archive. A file that is being read may overrun `seconds`.

        With `ocr`, then do the slow work: read pictures and scans, if the extra is installed, and
        try again the files that timed out. Searches go on meanwhile, and a later call resumes it.
        """
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        with StoredTexts(self.files) as texts:
            indexer = Indexer(self._tables, self.store, texts)
            if not self._updating.acquire(timeout=-1 if seconds is None else seconds):
                return
            try:
                indexer.catch_up(deadline, progress)
                if time.monotonic() > self._retry_at:
                    indexer.retry_missing(deadline)
                    self._retry_at = time.monotonic() + RETRY_MISSING_SECONDS
            finally:
                self._updating.release()
            if ocr:
                indexer.run_slow_pass(deadline, ocr_progress)

    def search(
        self,
        words: str,
        where: Filter = EVERYTHING,
        *,
        limit: int | None = 20,
        offset: int = 0,
        newest: bool = False,
        near: bool = False,
        in_force: bool = False,
    ) -> Results:
        """The documents that hold all the words, best or `newest` first. Raises QueryError.

        With `near`, those that have the words under other names follow, and then partial matches.
        `in_force` leaves out what has lapsed, and what has yet to take effect.
        """
        if offset < 0 or (limit or 0) < 0:
            raise QueryError("the limit and the offset cannot be negative")
        finder = self._finder(words, where, newest=newest, in_force=in_force)
        found = finder.find(words, self.synonyms if near else None)
        hits = [
            Hit.from_row(
                row,
                title_highlights=spans(row["title"], each.phrases),
                snippets=tuple(self._snippets(row, each)),
                match=each.match,
                same_as=self.original(each.id),
                validity=finder.validities.of(each.id),
            )
            for each in found[offset:][:limit]
            for row in self._tables.query("SELECT * FROM documents WHERE id = ?", [each.id])
        ]
        near_count = sum(each.match != "exact" for each in found)
        return Results(len(found), hits, self.behind(), near_count)

    def passages(self, id: str, words: str) -> list[Snippet]:
        """The snippets of one document, as a search with near matches gives them."""
        finder = self._finder(words, EVERYTHING, newest=False, in_force=False)
        rows = self._tables.query("SELECT * FROM documents WHERE id = ?", [id])
        found = [each for each in finder.find(words, self.synonyms) if each.id == id]
        return self._snippets(rows[0], found[0]) if rows and found else []

    def ids(
        self,
        words: str,
        where: Filter = EVERYTHING,
        *,
        near: bool = False,
        in_force: bool = False,
        partial: bool = True,
    ) -> list[str]:
        """The ids of all that `search` finds, newest first; near matches come last.

        Without `partial`, a near match is only one that has all the words, under any name.
        """
        finder = self._finder(words, where, newest=True, in_force=in_force)
        return [each.id for each in finder.find(words, self.synonyms if near else None, partial)]

    def with_cells(
        self, needles: Sequence[Sequence[str]], where: Filter = EVERYTHING
    ) -> list[Entry]:
        """The documents whose tables hold one text of each group of `needles`, newest first."""
        self._catch_up(where)
        return holding(self._tables, needles, where)

    def titled(self, word: str) -> list[Entry]:
        """The indexed documents whose title holds a word exactly as given, newest first."""
        sql = f"SELECT * FROM documents WHERE instr(title, ?) ORDER BY {NEWEST}"
        return [*map(Entry.from_row, self._tables.query(sql, [word]))]

    def query(self, words: str) -> Query:
        """The terms that `search` makes of these words."""
        return parse_for(self._tables, words)

    def behind(self) -> int:
        """How many records of the archive are not indexed yet."""
        return max(self.store.last_seq() - self._tables.position().seq, 0)

    def validities(self) -> Validities:
        """Which documents are in force today: `validities().of(id)` is one's `Validity`."""
        self.update(seconds=self._patience)
        state, marks = self._tables.state(), marks_in(self.store.notes())
        events = _cached(self._events, state, lambda: Events(self._tables))
        day, is_chosen = self.day or now().date(), self.day is not None
        return _cached(
            self._validities,
            (state, day, is_chosen, *marks.items()),
            lambda: Validities(events, marks, day, is_chosen=is_chosen),
        )

    def on(self, day: date | None) -> Self:
        """This index, judging each document's validity as of that day. It needs no closing."""
        view = copy(self)
        view.day = day
        return view if day else self

    def repeals(self, document: Document) -> list[Repeal]:
        """The indexed documents that this very version repeals, now or from a later day.

        The list is empty if the latest version repeals none.
        """
        if document.id not in self.validities().repealers:
            return []  # This spares reading its files.
        statements = read_statements(document, self.file_texts(document))
        return find_repeals(self._tables, document.id, statements)

    def related(self, id: str) -> list[Related]:
        """A policy's 政策解读, what it cites and what cites it. Empty for an unknown id."""
        validity = self.validities().of
        return [
            replace(each, validity=validity(each.id)) for each in find_related(self._tables, id)
        ]

    def original(self, id: str) -> str | None:
        """The id of the document on another site that this one reposts, if any."""
        return original_of(self._tables, id)

    def attachments(self, id: str) -> dict[str, list[FileText]]:
        """By the `path` of each attachment and picture, its text or why it has none.

        A ZIP has an entry for each file. Those never downloaded stand under the empty path.
        """
        self.update(seconds=self._patience)
        return _by_path(self._tables.parts(id))

    def texts(self, document: Document) -> dict[str, list[FileText]]:
        """As `attachments`, but for any version of a document, and with each file's tables."""
        with StoredTexts(self.files) as texts:
            return _by_path(read_files(document, texts.read))

    def file_texts(self, document: Document) -> list[FileText]:
        """The same as one list."""
        return [file for files in self.texts(document).values() for file in files]

    def matching(
        self, document: Document, searches: Iterable[str], *, synonyms: bool = False
    ) -> list[str]:
        """Those of the searches that find this very version, which need not be the latest."""
        texts = [document.title, document.document_number, without_closing_line(document.content)]
        texts += [file.text for file in self.file_texts(document)]
        folded, names = "\n".join(map(fold, texts)), own_names(document)

        def finds(words: str) -> bool:
            query = parse_for(self._tables, words)
            return (query.with_synonyms(self.synonyms) if synonyms else query).is_in(folded, names)

        return [*filter(finds, searches)]

    def unread(self, where: Filter = EVERYTHING) -> list[tuple[Entry, FileText]]:
        """The files that search cannot see into, or only in part; without their text."""
        self._catch_up(where)
        return unread_files(self._tables, where)

    def coverage(self, where: Filter = EVERYTHING) -> Coverage:
        """The share of the documents that search can see into whole, and why not the rest."""
        self._catch_up(where)
        return measure(self._tables, where)

    def _catch_up(self, where: Filter) -> None:
        self.store.check(where)
        self.update(seconds=self._patience)

    def _finder(self, words: str, where: Filter, *, newest: bool, in_force: bool) -> Finder:
        Query.parse(words)  # A mistake is reported before the wait for the index.
        self.store.check(where)
        return Finder(self._tables, self.validities(), where, newest, in_force)

    def _snippets(self, row: sqlite3.Row, found: DocumentMatch) -> list[Snippet]:
        """The best passages of the page and of each file, those with the most words first."""
        body = [FileText("", "ok", self._tables.body(row["id"]))]
        files = [file for _, file in self._tables.parts(row["id"])]
        # A body that was copied from a file is shown under that file's name.
        is_copied = row["text_source"] == "attachment"
        starts = [(file, 0) for file in (files + body if is_copied else body + files)]
        if len(found.weights) > 1:
            passages = [(file, best_passage(file.text, found.weights)) for file, _ in starts]
            passages.sort(key=lambda each: -round(each[1].weight, 6))
            starts = [(file, passage.start) for file, passage in passages]
        snippets: list[Snippet] = []
        for file, start in starts:
            if len(snippets) < MAX_SNIPPETS and (file.name or not (is_copied and snippets)):
                snippets += filter(None, [excerpt(file, found.phrases, start)])
        return snippets


@contextmanager
def open_index(options: Options, *, rebuild: bool = False) -> Iterator[SearchIndex]:
    """The index of the archive that the settings name, with the stores opened for it."""
    with (
        open_store(options, create=False) as store,
        open_files(options) as files,
        SearchIndex(
            store, files, options.data_dir, rebuild=rebuild, synonyms=load_synonyms(options)
        ) as index,
    ):
        yield index


def _cached(cache: dict[object, T], key: object, make: Callable[[], T]) -> T:
    if (value := cache.get(key)) is None:
        cache.clear()
        value = cache[key] = make()
    return value


def _by_path(parts: Iterable[IndexedFile]) -> dict[str, list[FileText]]:
    texts: dict[str, list[FileText]] = {}
    for path, text in parts:
        texts.setdefault(path, []).append(text)
    return texts


def _emptied(path: Path) -> Tables:
    """In place if it can be, since a running service may have the file open."""
    with suppress(StorageError, FormatError), closing(Tables(path)) as tables:
        tables.clear()
        if tables.query("PRAGMA quick_check")[0][0] == "ok":
            return Tables(path)
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):  # Opening it then names the cause.
            Path(f"{path}{suffix}").unlink()
    return Tables(path)
