"""Copying an archive into other stores. The source is only read, and a copy can be repeated."""

from dataclasses import dataclass
from itertools import takewhile

from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.pages import PAGES_FOLDER
from scrapy_nhsa.archive.revisions import is_revised
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.archive.store.base import IDENTITY
from scrapy_nhsa.archive.validity.marks import copy_marks
from scrapy_nhsa.storage.files import FOLDER, TEXT_FOLDER, FileStore


@dataclass(slots=True)
class Copied:
    """The counts of one copy."""

    records: int = 0
    left_out: int = 0
    """Versions that the target lacks, but that are older than its own copy of the document."""


def copy_files(source: FileStore, target: FileStore) -> int:
    """Copy the documents' files, stored text and kept pages that the target lacks; count them."""
    folders = (FOLDER, TEXT_FOLDER, PAGES_FOLDER)
    there = {path for folder in folders for path in target.paths(folder)}
    wanted = [path for folder in folders for path in source.paths(folder) if path not in there]
    for path in wanted:
        target.put(path, source.get(path))
    return len(wanted)


def copy_documents(source: DocumentStore, target: DocumentStore, *, until: int) -> Copied:
    """Replay the source's history up to the record `until`, with its times and runs.

    An empty target ends up with the same log. In any other, each document's later reading wins,
    which merges the archives of several machines.
    """
    copied = Copied()
    last = target.last_seq()
    same_log = last == 0 or _record(source, last) == _record(target, last)
    for record in takewhile(lambda record: record.seq <= until, source.records()):
        if same_log and record.seq > last and (same_log := target.add_copy(record)):
            copied.records += 1
            continue
        if record.damaged and not record.withdrawn:
            continue
        latest = target.get(record.id)
        if record.change == "removed":
            if latest and latest.at <= record.at:
                copied.records += target.remove(record.id, at=record.at)
        elif latest is None or latest.at < record.at or (latest.damaged and latest.at == record.at):
            copied.records += _replay(record, target, latest)
        elif all(is_revised(r.document, record.document) for r in target.history(record.id)):
            copied.left_out += not record.withdrawn
    for run in source.runs():
        target.add_run(run)
    if _record(source, until) == _record(target, until):  # Notes may hold positions in the log.
        for name, value in source.notes().items():
            if name != IDENTITY:
                target.set_note(name, value, overwrite=False)
    copy_marks(source, target)
    return copied


def _replay(record: Record, target: DocumentStore, latest: Record | None) -> bool:
    if record.withdrawn:
        return target.withdraw(record.id, run=record.run, at=record.at)
    if record.change == "amended" and latest:  # It may come from a kept page, not from the site.
        if latest.document.crawled_at > record.document.crawled_at:
            return False
        if latest.document.crawled_at == record.document.crawled_at:
            return target.amend(latest, record.document, run=record.run, at=record.at)
    outcome = target.put(record.document, run=record.run, spider=record.spider, at=record.at)
    return outcome != "unchanged"


def _record(store: DocumentStore, seq: int) -> Record | None:
    return next(store.records(after=seq - 1), None)
