"""The document store: an append-only log of records, and each document's latest one."""

import json
import logging
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, Self

from scrapy_nhsa.archive.filters import EVERYTHING, Filter, FilterError
from scrapy_nhsa.archive.model import (
    DEFAULT_SPIDER,
    IMPORTED,
    REAL_CHANGES,
    Change,
    CrawlRun,
    Document,
    DocumentError,
    Known,
    Record,
)
from scrapy_nhsa.archive.revisions import fill_gaps_from_previous, is_blank, is_revised
from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.storage.errors import DamageError

FORMAT_VERSION = 3
SQLITE_NAME = "archive.sqlite3"
MAX_DOCUMENT_BYTES = 15 * 2**20  # Within MongoDB's 16 MiB, so that any archive can move there.
PAGE = 100
IDENTITY = "identity"
SITE_TITLE = "site:"
"""Begins the name of the note that says what readers call a site."""
RESTORING = "restoring"
"""The note of a shared archive that a restore has not yet filled; it names the backup."""

logger = logging.getLogger(__name__)

PutResult = Change | Literal["unchanged"]
NextRecord = Callable[[Record | None, int], Record | None]
"""From a document's latest record and the next `seq`, the record to append, if any."""


class DocumentStore(ABC):
    """The documents of an archive. It blocks, is safe for threads and processes, and durable.

    Iterators read a page at a time and hold no lock or cursor in between.
    """

    address: str
    """Where it is, fit to show: it holds no password."""

    local: bool
    """Whether only this machine can see it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def damage(self) -> list[str]:
        """What is wrong with the database itself; nothing, in a sound one."""

    # Writing

    def one_commit(self) -> AbstractContextManager[object]:
        """Let this thread's writes in the block share a commit. They are durable when it ends."""
        return nullcontext()

    def put(
        self,
        document: Document,
        *,
        run: str = "",
        spider: str = DEFAULT_SPIDER,
        at: datetime | None = None,
    ) -> PutResult:
        """Archive a fetched document. The same one again is `unchanged`, and writes nothing.

        A withdrawn document that is read again is `new`, and one whose record is damaged is
        `amended`. A blank one is a DocumentError.
        """
        _check(document)

        def step(last: Record | None, seq: int) -> Record | None:
            when = at or _after(last)
            first = Record(
                seq=seq, change="new", version=1, at=when, spider=spider, run=run, document=document
            )
            if last is None:
                return first
            _check_owner(last, spider)
            kept = fill_gaps_from_previous(last.document, document)
            revised = not last.damaged and is_revised(last.document, kept)
            record = replace(first, version=last.version + revised, document=kept)
            if last.withdrawn:
                return record
            if replace(kept, crawled_at=last.document.crawled_at) == last.document:
                return None
            return replace(record, change="revised" if revised else "amended")

        record = self._append(document.id, step)
        return record.change if record else "unchanged"

    def amend(
        self, record: Record, document: Document, *, run: str = "", at: datetime | None = None
    ) -> bool:
        """Archive a better reading of what `record` holds. However it differs, it is no revision.

        False if it is the same, or if `record` is withdrawn or no longer the document's latest.
        """
        _check(document)

        def step(last: Record | None, seq: int) -> Record | None:
            if last is None or last.seq != record.seq or last.withdrawn:
                return None
            if (kept := fill_gaps_from_previous(last.document, document)) == last.document:
                return None
            when = at or _after(last)
            return replace(last, seq=seq, change="amended", at=when, run=run, document=kept)

        return self._append(record.id, step) is not None

    def withdraw(self, id: str, *, run: str = "", at: datetime | None = None) -> bool:
        """Mark that the site no longer has it; it stays readable. False if unknown or so marked."""

        def step(last: Record | None, seq: int) -> Record | None:
            if last is None or last.withdrawn:
                return None
            return replace(last, seq=seq, change="withdrawn", at=at or _after(last), run=run)

        return self._append(id, step) is not None

    def remove(self, id: str, *, at: datetime | None = None) -> bool:
        """Take a document out, and blank all its records. False if it is unknown."""

        def step(last: Record | None, seq: int) -> Record | None:
            if last is None:
                return None
            blank, when = Document(id=id, url="", title="", column_id=0), at or _after(last)
            return replace(last, seq=seq, change="removed", at=when, document=blank, damaged=False)

        return self._append(id, step) is not None

    def add_copy(self, record: Record) -> bool:
        """Append another archive's record as it is. False if its `seq` is not the next one here."""
        return bool(self._append(record.id, lambda _, seq: record if seq == record.seq else None))

    @abstractmethod
    def _append(self, id: str, step: NextRecord) -> Record | None:
        """Apply `step` as if no other writer existed. It may be called more than once."""

    # Documents

    @abstractmethod
    def get(self, id: str) -> Record | None:
        """The document's latest record."""

    def documents(self, where: Filter = EVERYTHING) -> Iterator[Record]:
        """Each document's latest record: newest `publish_date` first, the undated last.

        Damaged records are left out, and named in the log.
        """
        return (record for record in self.latest(where) if not record.damaged)

    def damaged(self, where: Filter = EVERYTHING) -> list[Record]:
        """The latest records that are damaged. This reads every document."""
        return [record for record in self.latest(where) if record.damaged]

    def latest(self, where: Filter = EVERYTHING) -> Iterator[Record]:
        """As `documents`, but with the stand-ins for damaged records."""
        before = None
        while page := self._documents(where, before):
            last = page[-1].document.publish_date, page[-1].id
            if before and last >= before:  # The same page would come for ever.
                raise DamageError(f"{self.address} is damaged: its documents are out of order")
            yield from page
            before = last

    @abstractmethod
    def _documents(self, where: Filter, before: tuple[str, str] | None) -> list[Record]: ...

    @abstractmethod
    def known(self, where: Filter = EVERYTHING) -> list[Known]:
        """The documents without their bodies, in no order."""

    @abstractmethod
    def count(self, where: Filter = EVERYTHING) -> int: ...

    @abstractmethod
    def columns(self, where: Filter = EVERYTHING) -> dict[int, str]:
        """The name of each column that has documents, by number."""

    @abstractmethod
    def _sites(self) -> set[str]: ...

    def sites(self) -> dict[str, str]:
        """What readers call each site that has documents or runs, by its name. NHSA is first."""
        names, notes = self._sites(), self.notes()
        titles = {DEFAULT_SPIDER: "国家医保局", IMPORTED: "导入的文件"}
        return {
            name: notes.get(SITE_TITLE + name) or titles.get(name, name)
            for name in sorted(names, key=lambda x: (x != DEFAULT_SPIDER, x == IMPORTED, x))
        }

    def check(self, where: Filter) -> None:
        """Refuse a site or column that the archive lacks, so that no slip reads as "none"."""
        sites = self.sites() if where.sites else {}
        for site in where.sites:
            if site not in sites:
                has = ", ".join(sites) or "none"
                raise FilterError(f"the archive has no site {site!r}; it has: {has}")
        columns = self.columns() if where.columns else {}
        for column in where.columns:
            if column not in columns and column not in columns.values():
                has = ", ".join(f"{number} {name}" for number, name in columns.items())
                raise FilterError(f"the archive has no column {column!r}; it has: {has or 'none'}")

    # History

    @abstractmethod
    def history(self, id: str) -> list[Record]:
        """All of a document's records, oldest first."""

    def as_of(self, id: str, seq: int) -> Record:
        """A document's latest record when the log ended at `seq`. It must have had one."""
        return [record for record in self.history(id) if record.seq <= seq][-1]

    def versions(self, id: str) -> list[Record]:
        """The best copy of each version of a document, oldest first."""
        return list({r.version: r for r in self.history(id) if not r.withdrawn}.values())

    def is_lost(self, record: Record) -> bool:
        """Whether a record is damaged, and no later one holds the same version."""
        return record.damaged and not any(
            each.seq > record.seq and each.version == record.version and not each.damaged
            for each in self.history(record.id)
        )

    def _name_damaged(self, records: list[Record]) -> list[Record]:
        """Warn once of each lost version that a reader meets."""
        for record in records:
            if record.damaged and (version := (record.id, record.version)) not in self._named:
                self._named.add(version)
                if self.is_lost(record):
                    logger.warning(
                        "Version %d of document %s is damaged in %s, and its text is left out. "
                        "See: scrapy nhsa verify",
                        *(record.version, record.id, self.address),
                    )
        return records

    @cached_property
    def _named(self) -> set[tuple[str, int]]:
        return set()

    @abstractmethod
    def last_seq(self) -> int:
        """The `seq` of the newest record; 0 in an empty archive."""

    def records(self, *, after: int = 0, run: str | None = None) -> Iterator[Record]:
        """The log in order of `seq`, from past `after` to where it ends at the first read.

        A record never appears behind one already seen, so the last `seq` is a safe cursor.
        """
        last = self.last_seq()
        while page := self._records(after, last, run):
            yield from page
            after = page[-1].seq

    def changes(self, *, after: int = 0, run: str | None = None) -> Iterator[Record]:
        """As `records`, but only what the site did: new, revised and withdrawn."""
        return (r for r in self.records(after=after, run=run) if r.change in REAL_CHANGES)

    @abstractmethod
    def _records(self, after: int, last: int, run: str | None) -> list[Record]: ...

    @abstractmethod
    def tally(self, run: str) -> Counter[Change]:
        """How many records of each kind a run wrote, over all its workers."""

    # Runs

    def start_run(self, id: str, *, spider: str = DEFAULT_SPIDER) -> None:
        """Record a run as running. Every worker that starts, joins or resumes it may call this."""
        started = CrawlRun(id=id, spider=spider, started_at=_after(None).isoformat())
        self.add_run(started)
        self._set_outcome(id, "running", "", "", unless="")

    def finish_run(self, id: str, status: str, message: str = "") -> None:
        """Record a run as `completed`, `error` or `stopped`.

        The last call wins, but none undoes `completed`.
        """
        ended_at = _after(None).isoformat()
        self._set_outcome(id, status, redact(message), ended_at, unless="completed")

    @abstractmethod
    def add_run(self, run: CrawlRun) -> None:
        """Does nothing if the run is there."""

    @abstractmethod
    def _set_outcome(
        self, id: str, status: str, message: str, ended_at: str, *, unless: str
    ) -> None: ...

    @abstractmethod
    def runs(self, *, spider: str | None = None, limit: int | None = None) -> list[CrawlRun]:
        """Newest first."""

    def last_run(self, *, spider: str | None = None) -> CrawlRun | None:
        return next(iter(self.runs(spider=spider, limit=1)), None)

    def last_runs(self, sites: Container[str] = ()) -> list[CrawlRun]:
        """The last run of each of these sites, or of every site; newest first."""
        last: dict[str, CrawlRun] = {}
        for run in self.runs():
            last.setdefault(run.spider, run)
        return [run for site, run in last.items() if not sites or site in sites]

    # Notes

    @abstractmethod
    def notes(self) -> dict[str, str]:
        """Small texts that belong with this archive, such as how far a digest has been sent."""

    @abstractmethod
    def set_note(self, name: str, value: str, *, overwrite: bool = True) -> None: ...

    @cached_property
    def identity(self) -> str:
        """Differs between archives: a `seq` kept elsewhere holds only for the one it came from."""
        if IDENTITY not in self.notes():
            self.set_note(IDENTITY, uuid.uuid4().hex, overwrite=False)
        return self.notes()[IDENTITY]


def _after(last: Record | None) -> datetime:
    """Now; but a document's history runs forward even where the workers' clocks disagree."""
    now = datetime.now(BEIJING)
    return max(now, last.at + timedelta(microseconds=1)) if last else now


def _check(document: Document) -> None:
    if is_blank(document):
        raise DocumentError(f"{document.url} is blank (no title, or no text and no files)")
    try:
        size = len(json.dumps(document.to_dict(), ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise DocumentError(f"{document.url} cannot be stored as JSON: {error}") from error
    if size > MAX_DOCUMENT_BYTES:
        raise DocumentError(
            f"{document.url} has {size:,} bytes of text; the limit is {MAX_DOCUMENT_BYTES:,}"
        )


def _check_owner(last: Record, spider: str) -> None:
    if last.spider != spider:
        raise DocumentError(
            f"the id {last.id} belongs to a document of the spider {last.spider!r}; "
            f"give {spider!r} its own NHSA_DATA_DIR or NHSA_STORE_URL"
        )
