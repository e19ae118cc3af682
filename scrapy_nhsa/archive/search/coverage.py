"""How much of the archive a search can see into, and why it cannot see the rest."""

from collections import Counter
from dataclasses import dataclass

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search.model import NEWEST, Entry
from scrapy_nhsa.archive.search.tables import file_text
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.storage.sqlite import Sqlite


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    """Counts of what is indexed. Pictures count as files, and so does each file inside a ZIP."""

    documents: int
    searchable: int
    """Documents of which every file is read in full."""
    percent: float
    """Their share of `documents`, rounded down to a tenth, so that 100 means all."""
    files: int
    by_ocr: int
    """Files that OCR has read, in whole or in part."""
    unread: dict[str, int]
    """The files that are not read in full, by cause: `needs_ocr`, `to_retry`, or their status."""


def cause_of(file: FileText) -> str:
    """Why a file is not read in full, as `Coverage.unread` names it."""
    return "needs_ocr" if file.pictures else "to_retry" if file.retry else file.status


def unread_files(db: Sqlite, where: Filter) -> list[tuple[Entry, FileText]]:
    """The files that are not read in full, without their text; the newest document's first."""
    condition, values = where.sql()
    rows = db.query(
        "SELECT documents.*, name, status, reason, ocr, pictures, retry"
        " FROM files JOIN documents USING (id)"
        f" WHERE status != 'ok' AND {condition} ORDER BY {NEWEST}, files.rowid",
        values,
    )
    return [(Entry.from_row(row), file_text(row)) for row in rows]


def measure(db: Sqlite, where: Filter) -> Coverage:
    condition, values = where.sql()
    ((documents, files, by_ocr),) = db.query(
        "SELECT count(DISTINCT id), count(name), total(ocr)"
        f" FROM documents LEFT JOIN files USING (id) WHERE {condition}",
        values,
    )
    unread = unread_files(db, where)
    searchable = documents - len({entry.id for entry, _ in unread})
    return Coverage(
        documents=documents,
        searchable=searchable,
        percent=1000 * searchable // documents / 10 if documents else 100,
        files=files,
        by_ocr=int(by_ocr),
        unread=dict(Counter(cause_of(file) for _, file in unread).most_common()),
    )
