"""The archive's queries, for the dashboard's routes. They never need Redis."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain

from scrapy_nhsa.archive.citation import cite
from scrapy_nhsa.archive.diffs import diff_of, files_changed
from scrapy_nhsa.archive.exports.findings import with_findings
from scrapy_nhsa.archive.exports.ocr import with_ocr
from scrapy_nhsa.archive.filters import Filter, FilterError, parse_date
from scrapy_nhsa.archive.model import REAL_CHANGES, File, Record, no_such_document
from scrapy_nhsa.archive.search import Entry, Hit, Results, SearchIndex, Validity
from scrapy_nhsa.archive.search.coverage import cause_of
from scrapy_nhsa.archive.search.places import place_of
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.archive.validity.marks import set_mark
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.web.dashboard.changes import ChangeLog, ChangeSummary
from scrapy_nhsa.web.dashboard.links import links_of
from scrapy_nhsa.web.dashboard.model import (
    AttachmentText,
    ChangedFile,
    ChangeQuery,
    Changes,
    ChangeSelection,
    ColumnSummary,
    DocumentChange,
    DocumentQuery,
    DocumentSelection,
    DocumentView,
    Excerpt,
    IndexProgress,
    NewMark,
    Overview,
    Paging,
    SiteSummary,
    Unread,
    UnreadFile,
)

RUNS = 10
INDEXING_SECONDS = 1
DIFFS_KEPT = 100
MATCHES_KEPT = 10_000
LISTED_DIFF_LINES = 12
EXCERPT_LINES = 4
MAX_LINE = 20_000
MAX_DIFF_LINES = 10_000
MAX_ATTACHMENT_CHARACTERS = 2_000_000


class NotArchivedError(NhsaError):
    """The archive has no such document, version or file."""


class Library:
    """Reads and searches the archive for the routes. It blocks, and is safe for threads."""

    def __init__(self, store: DocumentStore, index: SearchIndex) -> None:
        self._store, self._index, self._log = store, index, ChangeLog(store)
        self._diff = lru_cache(DIFFS_KEPT)(self._read_diff)  # These may have to parse attachments.
        self._held_before = lru_cache(MATCHES_KEPT)(self._match_before)

    def overview(self, runs: int = RUNS) -> Overview:
        store, sites, columns = self._store, [], []
        last = {run.spider: run for run in store.last_runs()}
        for site, title in store.sites().items():
            total = 0
            for id, name in store.columns(Filter(sites=(site,))).items():
                where = Filter(sites=(site,), columns=(id,))
                held, gone = store.count(where), store.count(replace(where, withdrawn=True))
                columns.append(
                    ColumnSummary(id=id, site=site, name=name, documents=held, withdrawn=gone)
                )
                total += held
            sites.append(
                SiteSummary(name=site, title=title, documents=total, last_run=last.get(site))
            )
        return Overview(sites=sites, columns=columns, runs=store.runs(limit=runs))

    def advance_index(self) -> IndexProgress:
        self._index.update(seconds=INDEXING_SECONDS)
        return IndexProgress(behind=self._index.behind(), records=self._store.last_seq())

    def search(self, query: DocumentQuery) -> Results:
        index = self._index.on(query.day)
        if not query.words:
            ids, validity = self._ids(query), index.validities().of
            plain_hit = partial(Hit.from_record, title_highlights=(), snippets=())
            hits = [
                plain_hit(each, validity=validity(each.id), same_as=index.original(each.id))
                for each in self._latest(ids[query.part])
            ]
            return Results(len(ids), hits, self._index.behind())
        return index.search(
            query.words,
            query.filter(current=query.current),
            limit=query.limit,
            offset=query.offset,
            newest=query.newest,
            near=query.near,
            in_force=query.in_force,
        )

    def exact_ids(self, selection: DocumentSelection) -> set[str] | None:
        is_mixed = selection.words and selection.near
        return {*self._index.ids(selection.words)} if is_mixed else None

    def mark(self, mark: NewMark, user: str) -> Validity:
        since, by = parse_date(mark.since) if mark.since else None, mark.by.strip()
        set_mark(self._store, mark.id, mark.status, mark.reason, since=since, by=by, user=user)
        return self._index.validities().of(mark.id)

    def documents(self, selection: DocumentSelection) -> Iterator[Record]:
        """All that a selection finds. It waits for the index, as a file cannot say "so far"."""
        if selection.words or selection.in_force:
            self._index.update()
        records = with_ocr(self._latest(self._ids(selection)), self._index.files)
        return with_findings(records, self._index.on(selection.day))

    def changes(self, query: ChangeQuery) -> Changes:
        noticed = self._noticed(query)
        imported = sum(each.imported for each in noticed)
        noticed = [each for each in noticed if query.imported in (None, each.imported)]
        counts = Counter(each.change for each in noticed)
        chosen = [each for each in noticed if query.change in (None, each.change)]
        records = (self._store.as_of(each.id, each.seq) for each in chosen[query.part])
        return Changes(
            total=len(chosen),
            counts={change: counts[change] for change in REAL_CHANGES},
            imported=imported,
            behind=self._index.behind() if query.words else 0,
            changes=[self._step(record, LISTED_DIFF_LINES) for record in records],
        )

    def changed_documents(self, selection: ChangeSelection) -> Iterator[Record]:
        if selection.words:
            self._index.update()
        chosen = (
            each
            for each in self._noticed(selection)
            if selection.change in (None, each.change)
            and selection.imported in (None, each.imported)
        )
        records = self._latest(dict.fromkeys(each.id for each in chosen))
        return with_findings(with_ocr(records, self._index.files), self._index)

    def unread(self, paging: Paging) -> Unread:
        found = self._index.unread()
        files = [
            UnreadFile(document=entry, name=file.name, cause=cause_of(file), reason=file.reason)
            for entry, file in found[paging.part]
        ]
        return Unread(total=len(found), files=files)

    def read(
        self, id: str, version: int | None, on: str = "", file: str = "", line: int = 0
    ) -> DocumentView:
        index = self._index.on(parse_date(on) if on else None)
        history = self._history(id)
        latest = history[-1]
        shown = {record.version: record for record in history}.get(version or latest.version)
        if shown is None:
            raise NotArchivedError(f"{id} has no version {version}; its latest is {latest.version}")
        steps = (record for record in reversed(history) if record.change in REAL_CHANGES)
        parts = self._index.texts(shown.document)
        texts = [FileText("", "ok", shown.document.content), *chain(*parts.values())]
        excerpt = next((_excerpt(each, line) for each in texts if each.name == file), None)
        return DocumentView(
            document=shown.document.to_dict() | {"site": shown.site},
            citation=cite(shown.document, *(excerpt.place, file) if excerpt else ()),
            excerpt=excerpt,
            links=links_of(shown.document, self._store),
            version=shown.version,
            latest=latest.version,
            withdrawn=latest.withdrawn,
            texts=_texts(shown, parts),
            history=[self._step(record, MAX_DIFF_LINES) for record in steps],
            related=index.related(id),
            validity=index.validities().of(id),
            repeals=self._index.repeals(shown.document),
        )

    def file(self, id: str, sha256: str) -> File:
        """A file, found through its document so that no caller names a stored path."""
        for record in reversed(self._history(id)):
            for file in record.document.files:
                if file["path"] and file["sha256"] == sha256:
                    return file
        raise NotArchivedError(f"no version of {id} has a file with that checksum")

    def _ids(self, selection: DocumentSelection) -> list[str]:
        """Newest first."""
        where, index = selection.filter(current=selection.current), self._index.on(selection.day)
        if selection.words:
            return index.ids(
                selection.words, where, near=selection.near, in_force=selection.in_force
            )
        self._store.check(where)
        known = sorted(self._store.known(where), key=lambda each: (each.publish_date, each.id))
        left_out = index.validities().out_of_force if selection.in_force else ()
        return [each.id for each in reversed(known) if each.id not in left_out]

    def _latest(self, ids: Iterable[str]) -> Iterator[Record]:
        return filter(None, map(self._store.get, ids))

    def _noticed(self, selection: ChangeSelection) -> list[ChangeSummary]:
        where = selection.filter()
        self._store.check(where)
        noticed = self._log.select(where)
        if runs := self._run_ids(selection.run):
            noticed = [each for each in noticed if each.run in runs]
        if not selection.words:
            return noticed
        found = {*self._index.ids(selection.words, near=True, partial=False)}
        return [
            each
            for each in noticed
            if each.id in found
            or (each.change == "revised" and self._held_before(each.id, each.seq, selection.words))
        ]

    def _run_ids(self, name: str) -> set[str]:
        """The ids of the runs that are asked for; none if any run will do."""
        if name == "last":
            return {run.id for run in self._store.last_runs()}
        if name and all(run.id != name for run in self._store.runs()):
            raise FilterError(f"the archive has no run {name!r}")
        return {name} - {""}

    def _match_before(self, id: str, seq: int, words: str) -> bool:
        """Whether the version before a change matches: striking a drug off a list is news of it."""
        before = self._store.as_of(id, seq - 1).document
        return bool(self._index.matching(before, [words], synonyms=True))

    def _history(self, id: str) -> list[Record]:
        if history := self._store.history(id):
            return history
        raise NotArchivedError(no_such_document(id))

    def _step(self, record: Record, most: int) -> DocumentChange:
        diff = self._diff(record.id, record.seq) if record.version > 1 else []
        return DocumentChange(
            change=record.change,
            version=record.version,
            at=record.at,
            document=Entry.from_record(record),
            diff=diff[:most],
            diff_lines=len(diff),
            files=[ChangedFile(**each._asdict()) for each in files_changed(self._store, record)],
        )

    def _read_diff(self, id: str, seq: int) -> list[str]:
        return diff_of(self._store, self._index.files, self._store.as_of(id, seq))


def _texts(record: Record, indexed: dict[str, list[FileText]]) -> dict[str, list[AttachmentText]]:
    room = MAX_ATTACHMENT_CHARACTERS
    texts: dict[str, list[AttachmentText]] = {}
    for path in dict.fromkeys(file["path"] for file in record.document.files):
        for part in indexed.get(path, ()) if path else ():
            text, cut = part.text[:room], len(part.text) > room
            room -= len(text)
            facts = {name: getattr(part, name) for name in ("name", "status", "reason", "ocr")}
            texts.setdefault(path, []).append(AttachmentText(**facts, text=text, cut=cut))
    return texts


def _excerpt(file: FileText, line: int) -> Excerpt | None:
    if not line or line > len(lines := file.text.split("\n")):
        return None
    first = max(line - 1 - EXCERPT_LINES, 0)
    text = "\n".join(each[:MAX_LINE] for each in lines[first : line + EXCERPT_LINES])
    return Excerpt(place=place_of(file, line), text=text, line=line - first)
