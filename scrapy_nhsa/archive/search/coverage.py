"""How much of the archive a search can see into, and why it cannot see the rest."""

from collections import Counter
from dataclasses import dataclass

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search.tables import Tables, file_text
from scrapy_nhsa.documents.model import FileText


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


def measure(tables: Tables, where: Filter) -> Coverage:
    condition, values = where.sql()
    ((documents, searchable),) = tables.query(
        "SELECT count(*), total(id NOT IN (SELECT id FROM files WHERE status != 'ok'))"
        f" FROM documents WHERE {condition}",
        values,
    )
    rows = tables.query(
        "SELECT name, status, reason, ocr, pictures, retry"
        f" FROM files JOIN documents USING (id) WHERE {condition}",
        values,
    )
    files = [*map(file_text, rows)]
    causes = Counter(cause_of(file) for file in files if file.status != "ok")
    return Coverage(
        documents=documents,
        searchable=int(searchable),
        percent=1000 * searchable // documents / 10 if documents else 100,
        files=len(files),
        by_ocr=sum(file.ocr for file in files),
        unread=dict(causes.most_common()),
    )
