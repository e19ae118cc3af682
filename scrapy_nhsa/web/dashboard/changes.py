"""The archive's changes, newest first, without reading every document for each page of them."""

import threading
from datetime import date
from functools import cached_property
from typing import NamedTuple

from scrapy_nhsa.archive.digest.news import FirstCrawls
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.model import REAL_CHANGES, Change
from scrapy_nhsa.archive.store import DocumentStore


class ChangeSummary(NamedTuple):
    """One change of the archive, without its document."""

    seq: int
    id: str
    change: Change
    day: date
    column_id: int
    category: str
    site: str
    run: str
    imported: bool
    """Whether the column already held the document when it was first crawled."""


class ChangeLog:
    """A cache of the archive's changes, which threads may share.

    Records are never altered, so each is read from the store once.
    """

    def __init__(self, store: DocumentStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._noticed: list[ChangeSummary] = []
        self._seq = 0

    def select(self, where: Filter) -> list[ChangeSummary]:
        """The changes that match, by the day of the change and not of publication."""
        first, last, columns = where.since or date.min, where.until or date.max, {*where.columns}
        with self._lock:
            self._catch_up()
            return [
                each
                for each in reversed(self._noticed)
                if first <= each.day <= last
                and (not columns or columns & {each.column_id, each.category})
                and (not where.sites or each.site in where.sites)
            ]

    @cached_property
    def _first_crawls(self) -> FirstCrawls:
        return FirstCrawls(self._store)

    def _catch_up(self) -> None:
        if (last := self._store.last_seq()) == self._seq:
            return
        self._first_crawls.reread_runs()
        for record in self._store.records(after=self._seq):
            if record.seq > last:  # Its run may be newer than those just read.
                break
            if record.change == "removed":
                self._noticed = [each for each in self._noticed if each.id != record.id]
            elif record.change in REAL_CHANGES:
                facts = record.seq, record.id, record.change, record.at.date()
                column = record.document.column_id, record.document.category, record.site
                imported = self._first_crawls.holds(record)
                self._noticed.append(ChangeSummary(*facts, *column, record.run, imported))
            self._seq = record.seq
