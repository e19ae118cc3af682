"""Works out which documents are in force on a day, from the statements in the index."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import date

from scrapy_nhsa.archive.fold import fold, pairs
from scrapy_nhsa.archive.mentions import is_explainer, number_name, title_name
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.search.model import UNREPEALED, Entry, Repeal, Validity
from scrapy_nhsa.archive.validity.citations import KINDS, Citation
from scrapy_nhsa.archive.validity.statements import Statement
from scrapy_nhsa.storage.sqlite import Sqlite

SAME_DOCUMENT_DAYS = 31
"""Documents with one title that come out within so many days are copies of one another."""
LEAST_LIKENESS = 0.3
"""How much of a cited title must be in the title of the document that has the cited number."""

_LOCAL = re.compile("[^关]{0,12}?(?:省|市|自治区|自治州|县|兵团)")
_ISSUED_TEXT = re.compile("(?:(?<=印发|发布|公布)|(?<=》[和及与、])|(?<=》))《([^《》]+)》")
_STATEMENTS = """
    SELECT documents.*, kind, day, quote, cited_title, cited_number
    FROM statements JOIN documents USING (id) ORDER BY day, statements.rowid"""
_NAMED = "SELECT documents.* FROM names JOIN documents USING (id) WHERE name = ? AND role = 'own'"


class Validities:
    """The validity of every indexed document on one day."""

    def __init__(self, db: Sqlite, today: date) -> None:
        self._today = today.isoformat()
        self._begins: dict[str, sqlite3.Row] = {}
        self._expires: dict[str, sqlite3.Row] = {}
        self._repeals: dict[str, sqlite3.Row] = {}
        self.repealers: set[str] = set()
        """The ids of the documents that repeal another."""
        extensions: list[tuple[Entry, sqlite3.Row]] = []
        for row in db.query(_STATEMENTS):
            if row["kind"] in ("begins", "expires"):
                (self._begins if row["kind"] == "begins" else self._expires)[row["id"]] = row
                continue
            cited = Citation(row["cited_title"], row["cited_number"])
            for target in cited_documents(db, row["id"], row["publish_date"], cited):
                if row["kind"] == "repeals":
                    self._repeals.setdefault(target.id, row)
                    self.repealers.add(row["id"])
                else:
                    extensions.append((target, row))
        for target, row in extensions:
            self._extend(target.id, row)
        self.lapsed = {id for id in (*self._repeals, *self._expires) if self.of(id).is_lapsed}
        """The ids of the repealed and the expired."""

    def of(self, id: str) -> Validity:
        repeal, expiry, start = self._repeals.get(id), self._expires.get(id), self._begins.get(id)
        if repeal and (repeal["day"] or "") <= self._today:
            return Validity("repealed", repeal["day"], repeal["id"], repeal["quote"])
        if expiry and expiry["day"] <= self._today:
            by = expiry["id"] if expiry["id"] != id else None
            return Validity("expired", expiry["day"], by, expiry["quote"])
        if start and start["day"] > self._today:
            return Validity("pending", start["day"], None, start["quote"])
        if repeal:
            return Validity("unrepealed", repeal["day"], repeal["id"], repeal["quote"])
        return Validity("unrepealed", start["day"], None, start["quote"]) if start else UNREPEALED

    def _extend(self, id: str, extension: sqlite3.Row) -> None:
        """An extension with no date puts the expiry in doubt, so none is claimed."""
        if id in self._expires and extension["day"]:
            self._expires[id] = max(self._expires[id], extension, key=lambda row: row["day"])
        else:
            self._expires.pop(id, None)


def find_repeals(db: Sqlite, source: Document, statements: Iterable[Statement]) -> list[Repeal]:
    """The indexed documents that the statements of `source` repeal, each once."""
    repeals: dict[str, Repeal] = {}
    for kind, day, quote, cited in statements:
        if kind == "repeals":
            for entry in cited_documents(db, source.id, source.publish_date, cited):
                since = day.isoformat() if day else None
                repeals.setdefault(entry.id, Repeal(**asdict(entry), since=since, quote=quote))
    return [*repeals.values()]


def cited_documents(db: Sqlite, source: str, published: str, cited: Citation) -> list[Entry]:
    """The archived documents that a citation in the document `source` certainly means."""

    def named(name: str) -> Iterator[Entry]:
        for entry in map(Entry.from_row, db.query(_NAMED, [name])):
            if entry.id != source and not is_explainer(entry.category, entry.title):
                yield entry

    title, number = title_name(cited.title), number_name(cited.number)
    if numbered := [each for each in named(number) if _is_like(title, each.title)]:
        return numbered
    earlier = [
        each
        for each in named(title)
        # A notice that issues two texts goes by the title of each, but does not end with one.
        if title_name(fold(each.title)) == title
        and _place(cited.title) == _place(fold(each.title))
        and _days(each.publish_date, published) > SAME_DOCUMENT_DAYS
        and (not number or _may_have_number(each, cited.number))
    ]
    # A title that comes back in a revised edition means the last edition before this document.
    last = max((each.publish_date for each in earlier), default="")
    return [each for each in earlier if _days(each.publish_date, last) <= SAME_DOCUMENT_DAYS]


def _is_like(cited_name: str, title: str) -> bool:
    """Guards against a misprinted number, and an annex that is cited by its notice's number."""
    gist, folded = cited_name.partition(":")[2], re.sub(r"\W+", "", fold(title))
    texts = [*map(title_name, _ISSUED_TEXT.findall(fold(title)))]
    if len(texts) > 1 and cited_name in texts:
        return False
    if (kinds := re.findall(KINDS, gist)) and kinds[-1] not in folded:
        return False
    cited = pairs(gist)
    return sum(pair in folded for pair in cited) >= LEAST_LIKENESS * len(cited)


def _may_have_number(entry: Entry, number: str) -> bool:
    """Whether a document whose page gives no number can be the one with this national number."""
    year = re.search(r"\((\d{4})\)", number)
    in_that_year = not year or 0 <= int(entry.publish_date[:4]) - int(year[1]) <= 1
    is_national = re.match("国|医保|人社|财|中华人民", number)
    return not entry.document_number and in_that_year and bool(is_national)


def _place(title: str) -> str:
    """The province, city or county with which a title begins, if any."""
    found = _LOCAL.match(title)
    return found[0] if found and "国家" not in found[0] and "国务院" not in found[0] else ""


def _days(first: str, last: str) -> int:
    try:
        return (date.fromisoformat(last) - date.fromisoformat(first)).days
    except ValueError:  # One of them has no date.
        return 0
