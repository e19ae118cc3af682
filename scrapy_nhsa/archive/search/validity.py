"""Works out which documents are in force on a day, from the statements in the index."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from scrapy_nhsa.archive.mentions import title_name
from scrapy_nhsa.archive.search.model import UNREPEALED, Amendment, Marker, Repeal, Validity
from scrapy_nhsa.archive.search.texts import (
    IndexedText,
    chains,
    cited_texts,
    days_between,
    named,
    shares_region,
    text_of,
    year_of,
)
from scrapy_nhsa.archive.validity.citations import Citation
from scrapy_nhsa.archive.validity.marks import Mark
from scrapy_nhsa.archive.validity.sentences import Statement
from scrapy_nhsa.storage.sqlite import Sqlite

SAME_DECISION_DAYS = 45
"""An amended text is dated within so many days of the decision that amends it."""


class DatedChange(NamedTuple):
    """A change of a document's validity from `day`, with the document that causes it, if any."""

    day: str | None
    by: str | None
    quote: str | None


class Events:
    """The dates, repeals and amendments that the index holds for each document."""

    def __init__(self, db: Sqlite) -> None:
        self.db = db
        self.begins: dict[str, DatedChange] = {}
        self.expires: dict[str, DatedChange] = {}
        self.repeals: dict[str, DatedChange] = {}
        self.successors: dict[str, DatedChange] = {}
        self.amendments: defaultdict[str, dict[str, Amendment]] = defaultdict(dict)
        self.repealers: set[str] = set()
        """The ids of the documents that repeal another."""
        self.undated: set[str] = set()
        """The ids of the editions of which only the day of their amendment is known."""
        renamed: list[tuple[IndexedText, Citation, str]] = []
        # A term is set before it is extended, whatever the documents' ids.
        rows = db.query("SELECT * FROM statements ORDER BY kind != 'limits', id, rowid")
        for row in rows:
            own = {"begins": self.begins, "expires": self.expires}.get(row["kind"])
            if own is not None:
                own[row["id"]] = DatedChange(row["day"], None, row["quote"])
        for id, statements in groupby(rows, lambda row: row["id"]):
            acts = [row for row in statements if row["kind"] not in ("begins", "expires")]
            if acts and (source := text_of(db, id)):
                for _, kind, day, quote, *cited, new_title in acts:
                    if kind == "renames":
                        renamed.append((source, Citation(*cited), new_title))
                    else:
                        self._apply(source, kind, DatedChange(day, id, quote), Citation(*cited))
        self._link_editions()
        for each in renamed:
            self._link_renamed(*each)

    def _apply(self, source: IndexedText, kind: str, event: DatedChange, cited: Citation) -> None:
        if kind == "lapsed":
            self.repeals.setdefault(source["id"], event._replace(by=None))
        elif kind == "begins_with":
            start = self.begins[source["id"]]
            self.undated.add(source["id"])
            for decision in named(self.db, title_name(cited.title)):
                is_it = abs(days_between(decision["issued"], source["issued"])) < SAME_DECISION_DAYS
                if is_it and decision["begins"]:
                    day = max(decision["begins"], start.day or "")
                    self.begins[source["id"]] = start._replace(day=day)
                    self.undated.discard(source["id"])
        else:
            for target in cited_texts(self.db, source, cited, event.day):
                self._act(kind, event, target["id"])

    def _act(self, kind: str, event: DatedChange, id: str) -> None:
        day, by, quote = event
        assert by and quote
        if kind == "repeals":
            self.repealers.add(by)
            known = self.repeals.get(id)
            if not (known and known.by) or (day or "") < (known.day or ""):
                self.repeals[id] = event
        elif kind == "limits":
            term = self.expires.get(id)
            if not (term and term.by and (term.day or "") > (day or "")):
                self.expires[id] = event
        elif kind != "extends":
            change = Amendment("amended" if kind == "amends" else "partly_repealed", day, by, quote)
            self.amendments[id].setdefault(f"{by} {kind}", change)
        elif id in self.expires and day:
            self.expires[id] = max(self.expires[id], event, key=lambda each: each.day or "")
        else:  # An extension with no date puts the expiry in doubt, so none is claimed.
            self.expires.pop(id, None)

    def _link_editions(self) -> None:
        found: defaultdict[str, list[DatedChange]] = defaultdict(list)
        for chain in chains(self.db):
            for former, later in pairwise(chain):
                start = self._start(later, after=self._start(former).day or "")
                self.begins.update({text["id"]: start._replace(by=None) for text in later})
                for text in former:
                    found[text["id"]].append(start)
        sql = "SELECT id FROM names WHERE role IN ('series', 'rules')"
        issues = Counter(id for (id,) in self.db.query(sql)) if found else Counter()
        for id, events in found.items():
            last = max(events, key=lambda event: event.day or "")
            if len(events) == issues[id]:
                self.successors[id] = last
            else:  # It issued several texts, and some have no later edition.
                self._act("repeals_part", last, id)

    def _link_renamed(self, source: IndexedText, old: Citation, new_title: str) -> None:
        """The next edition is the text of the new title that came out with `source`, or is it."""
        later = [
            text
            for text in named(self.db, title_name(new_title))
            if abs(days_between(text["issued"], source["issued"])) < SAME_DECISION_DAYS
            and shares_region(text, source)
        ]
        for text in cited_texts(self.db, source, old, None) if later else ():
            if text["id"] not in [each["id"] for each in later]:
                self.successors.setdefault(text["id"], self._start(later, after=text["issued"]))

    def _start(self, postings: list[IndexedText], after: str = "") -> DatedChange:
        """When an edition takes effect: as it says, or else when it is issued."""
        for text in postings:
            if (start := self.begins.get(text["id"])) and (start.day or "") > after:
                return start._replace(by=text["id"])
        text = postings[0]
        day = max(text["issued"], year_of(text) and f"{year_of(text)}-01-01")
        return DatedChange(day, text["id"], text["title"])


class Validities:
    """The validity of every indexed document on one day.

    If that day `is_chosen` by the user, what was issued after it is pending.
    """

    def __init__(
        self, events: Events, marks: Mapping[str, Mark], day: date, *, is_chosen: bool = False
    ) -> None:
        self._events, self._day, self._is_chosen = events, day.isoformat(), is_chosen
        self._marks = {id: mark for id, mark in marks.items() if mark.status != "auto"}
        self.repealers = events.repealers

    @cached_property
    def lapsed(self) -> set[str]:
        """The ids of the repealed, the expired and the superseded."""
        events = self._events
        ids = (*events.repeals, *events.expires, *events.successors, *self._marks)
        return {id for id in ids if self.of(id).is_lapsed}

    @cached_property
    def out_of_force(self) -> set[str]:
        """The ids of the lapsed, and of what has yet to take effect."""
        to_come = (id for id, start in self._events.begins.items() if not self._is_past(start))
        ids = (*to_come, *self._unissued, *self._marks)
        return self.lapsed | {id for id in ids if self.of(id).status == "pending"}

    def begins(self, id: str) -> str | None:
        """The day on which a document takes effect, if it is known."""
        return start.day if (start := self._events.begins.get(id)) else None

    def of(self, id: str) -> Validity:
        validity = self._by_hand(id) or self._by_sentences(id)
        if (edition := validity.by or id) in self._events.undated and not validity.marked:
            validity = replace(validity, or_later=validity.since == self.begins(edition))
        successor = self._events.successors.get(id)
        amendments = self._events.amendments.get(id, {}).values()
        if not (successor or amendments):
            return validity
        amended = (each for each in amendments if (each.since or "") <= self._day)
        return replace(
            validity,
            successor=successor.by if successor else None,
            current=self._current(id) if validity.is_lapsed else None,
            amendments=tuple(sorted(amended, key=lambda each: each.since or "")),
        )

    def _by_sentences(self, id: str) -> Validity:
        events = self._events
        repeal, successor = events.repeals.get(id), events.successors.get(id)
        is_replaced = successor and not (repeal and (repeal.day or "") <= (successor.day or ""))
        if self._is_past(end := successor if is_replaced else repeal) and end:
            return Validity("superseded" if is_replaced else "repealed", *end)
        if self._is_past(expiry := events.expires.get(id)) and expiry:
            return Validity("expired", *expiry)
        start = events.begins.get(id) or self._unissued.get(id)
        if start and not self._is_past(start):
            return Validity("pending", *start)
        return Validity("unrepealed", *known) if (known := end or start) else UNREPEALED

    def _by_hand(self, id: str) -> Validity | None:
        if not (mark := self._marks.get(id)):
            return None
        is_due = (mark.since or "") <= self._day
        facts = mark.since, mark.by, mark.reason
        marker = Marker(mark.status, mark.user, mark.at[:10])
        if mark.status == "in_force" or (mark.status == "pending" and mark.since):
            return Validity("unrepealed" if is_due else "pending", *facts, marked=marker)
        assert mark.status != "auto"
        if is_due:
            return Validity(mark.status, *facts, marked=marker)
        # Until its day, it is in force, whatever the sentences say; unless it has yet to begin.
        found = self._by_sentences(id)
        return found if found.status == "pending" else Validity("unrepealed", *facts, marked=marker)

    def _current(self, id: str) -> str | None:
        """The last edition that has taken effect, if that is a later one."""
        current, seen = None, {id}
        while (event := self._events.successors.get(current or id)) and self._is_past(event):
            if not event.by or event.by in seen:
                break
            seen.add(current := event.by)
        return current

    def _is_past(self, event: DatedChange | None) -> bool:
        return event is not None and (event.day or "") <= self._day

    @cached_property
    def _unissued(self) -> dict[str, DatedChange]:
        sql = "SELECT id, issued FROM origins WHERE issued > ?"
        rows = self._events.db.query(sql, [self._day]) if self._is_chosen else []
        return {id: DatedChange(issued, None, None) for id, issued in rows}


def find_repeals(db: Sqlite, id: str, statements: Iterable[Statement]) -> list[Repeal]:
    """The indexed documents that these statements of a document repeal, each once."""
    repeals: dict[str, Repeal] = {}
    source = text_of(db, id)
    for kind, day, quote, cited, _ in statements:
        if source and kind == "repeals":
            since = day.isoformat() if day else None
            for text in cited_texts(db, source, cited, since):
                repeals.setdefault(text["id"], Repeal.from_row(text, since=since, quote=quote))
    return [*repeals.values()]
