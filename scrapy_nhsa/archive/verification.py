"""Compares the archive with what Redis says was crawled, and its files with their checksums."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.model import IMPORTED, File, Record
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.storage.files import FileStore

FindingKind = Literal[
    "not_archived",  # Crawled, says Redis.
    "not_queued",  # Collected and never crawled, yet neither waiting nor listed as failed.
    "file_missing",
    "file_damaged",
    "record_damaged",
    "store_damaged",
    "file_unavailable",  # The site did not give it: no fault of the archive's, so only a notice.
]
_LINK_FIELDS = ("url", "title", "category", "index", "document_number", "publish_date")


@dataclass(frozen=True, slots=True)
class Crawl:
    """A crawl's URLs in Redis. Read them before the archive, which a live crawl writes to first."""

    crawled: set[str]
    stranded: set[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One inconsistency that a verification found."""

    kind: FindingKind
    id: str = ""
    url: str = ""
    detail: str = ""
    repairable: bool = True
    """Whether crawling `url` again can mend it: the site has no old or withdrawn versions."""


@dataclass(slots=True)
class VerifyReport:
    """What a verification checked, and what it found."""

    documents: int = 0
    files: int = 0
    pages: int = 0
    unknown_to_redis: int = 0
    """Archived, but not in `crawled_urls`, as after a flush. Nothing is lost by that."""
    findings: list[Finding] = field(default_factory=list)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind != "file_unavailable"]


def verify(crawl: Crawl, store: DocumentStore, files: FileStore, *, spider: str) -> VerifyReport:
    """Reads every file and kept page of every version once. Changes nothing."""
    report = VerifyReport()
    for damage in store.damage():
        report.findings.append(Finding(kind="store_damaged", detail=damage, repairable=False))
    crawled, archived = {_page(url) for url in crawl.crawled}, set()
    checked: set[str] = set()
    ids = set()
    # The latest versions go first: a file that they share with an older one can be had again.
    for record in store.latest(Filter(sites=(spider,))):
        ids.add(record.id)
        archived.add(_page(record.document.url))
        if not record.withdrawn:
            report.unknown_to_redis += _page(record.document.url) not in crawled
            report.findings += _check_files(record, files, checked, current=True)
    for record in (record for record in store.records() if record.id in ids):
        if store.is_lost(record):
            is_current = store.get(record.id) == record and not record.withdrawn
            version = f"version {record.version}"
            report.findings.append(_finding("record_damaged", record, version, is_current))
        archived.add(_page(record.document.url))
        report.findings += _check_files(record, files, checked, current=False)
    report.documents, report.files = len(ids), len(checked)
    for id in sorted(ids):
        _check_pages(store.history(id), files, report)
    expected: dict[FindingKind, set[str]] = {
        "not_archived": crawl.crawled,
        "not_queued": crawl.stranded,
    }
    for kind, urls in expected.items():
        lost = (url for url in sorted(urls) if _page(url) not in archived)
        report.findings += [Finding(kind=kind, url=url) for url in lost]
    if spider == IMPORTED:  # No crawl knows these, or could fetch them again.
        report.unknown_to_redis = 0
        report.findings = [replace(each, repairable=False) for each in report.findings]
    return report


def links_to_crawl(report: VerifyReport, store: DocumentStore) -> list[dict[str, str]]:
    """Entries for `links_queue`, one for each document that a new reading can mend."""
    links = []
    for url, id in {f.url: f.id for f in report.findings if f.repairable}.items():
        record = store.get(id)
        facts = {name: getattr(record.document, name) for name in _LINK_FIELDS} if record else {}
        if record and record.damaged:
            del facts["title"]  # It is the stand-in's.
        links.append({**facts, "url": url})
    return links


def _finding(kind: FindingKind, record: Record, detail: str, repairable: bool = True) -> Finding:
    url = record.document.url
    return Finding(kind=kind, id=record.id, url=url, detail=detail, repairable=repairable)


def _check_files(
    record: Record, files: FileStore, checked: set[str], *, current: bool
) -> Iterator[Finding]:
    for file in record.document.files:
        if not file["path"] and current:
            yield _finding("file_unavailable", record, f"{file['url']}: {file.get('error', '')}")
        elif file["path"] and file["path"] not in checked:
            checked.add(file["path"])
            yield from _check_file(record, file, files, repairable=current)


def _check_pages(history: list[Record], files: FileStore, report: VerifyReport) -> None:
    """Check the page of each version's best copy. One that a repair has replaced is not needed."""
    for record in {record.version: record for record in history}.values():
        if page := record.document.page:
            report.pages += 1
            file = File(url=page["url"], name="", path=page["path"], sha256=page["sha256"], size=0)
            is_current = record is history[-1] and not record.withdrawn
            report.findings += _check_file(record, file, files, repairable=is_current)


def _check_file(record: Record, file: File, files: FileStore, repairable: bool) -> list[Finding]:
    if (condition := files.condition(file)) == "sound":
        return []
    kind: FindingKind = "file_missing" if condition == "missing" else "file_damaged"
    return [_finding(kind, record, file["path"], repairable)]


def _page(url: str) -> str:
    """A page is the same under any scheme or mirror (`NHSA_BASE_URL`)."""
    try:
        return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()
    except ValueError:
        return url
