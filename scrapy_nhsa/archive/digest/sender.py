"""Sends each destination what it has not had yet, and remembers how far each has got."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import timedelta

from scrapy_nhsa.archive.diffs import diff_of, files_changed
from scrapy_nhsa.archive.digest import wording
from scrapy_nhsa.archive.digest.news import RECENT_RUNS, FirstCrawls, Interest, troubles
from scrapy_nhsa.archive.model import CrawlRun
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.notify import Channel, DeliveryError

FIRST_DIGEST_DAYS = 7
LISTED_ANYWAY = 5
"""So few documents from a first crawl are no flood."""


@dataclass(slots=True)
class Cursor:
    """What a destination has had. It is a note in the store, so it moves with the archive."""

    listed: int = 0
    """The `seq` up to which changes are listed."""
    counted: int = 0
    """The `seq` up to which a first crawl's documents are summed up."""
    runs: list[str] = field(default_factory=list)

    def pass_over(self, item: Item) -> None:
        self.listed = max(self.listed, item.listed)
        self.counted = max(self.counted, item.counted)
        if item.run and item.run not in self.runs:
            self.runs = [*self.runs, item.run][-10 * RECENT_RUNS :]


@dataclass(frozen=True, slots=True)
class Item:
    """A block of a message, with where its delivery brings the cursor."""

    text: str
    listed: int = 0
    counted: int = 0
    run: str = ""
    change: dict[str, str] | None = None


@dataclass(slots=True)
class Report:
    destination: str
    messages: int = 0
    changes: list[dict[str, str]] = field(default_factory=list)
    """The `id` and `change` of those delivered."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class Digest:
    index: SearchIndex
    interest: Interest = field(default_factory=Interest)
    title: str = wording.DEFAULT_TITLE
    always: bool = False
    """Send a message even if there is nothing to tell."""

    def send(self, channel: Channel, *, preview: Channel | None = None) -> Report:
        """At least once: the cursor moves after each message that arrives. Never raises for one
        that does not. With `preview`, that gets the messages instead, and nothing is remembered."""
        store, name = self.index.store, self._note(channel)
        saved = store.notes().get(name)
        cursor = Cursor(**json.loads(saved)) if saved else self._first_cursor()
        last = store.last_seq()
        heading, items = self._compose(cursor)
        report = Report(channel.name)

        def remember() -> None:
            if not preview:
                store.set_note(name, json.dumps(asdict(cursor)))

        remember()  # If nothing arrives for weeks, it is still owed from here.
        texts = [item.text for item in items]
        try:
            for part in (preview or channel).deliver(heading, texts) if items else ():
                for item in items[part.start : part.stop]:
                    cursor.pass_over(item)
                    report.changes += [item.change] if item.change else []
                report.messages += 1
                remember()
        except DeliveryError as error:
            report.error = str(error)
        else:
            cursor.pass_over(Item("", listed=last, counted=last))
            remember()
        return report

    def _note(self, channel: Channel) -> str:
        interest = [sorted(self.interest.words), sorted(map(str, self.interest.where.columns))]
        digest = hashlib.sha256(json.dumps(interest).encode()).hexdigest()
        return f"digest:1:{channel.key}:{digest[:16]}"

    def _first_cursor(self) -> Cursor:
        since, store = now() - timedelta(FIRST_DIGEST_DAYS), self.index.store
        last = store.last_seq()
        start = next((record.seq - 1 for record in store.records() if record.at >= since), last)
        return Cursor(listed=start, counted=start)

    def _compose(self, cursor: Cursor) -> tuple[str, list[Item]]:
        news, runs = self._news(cursor), troubles(self.index.store)
        unreported = [run for run, _ in runs if _mark(run) not in cursor.runs]
        if not (news or unreported or self.always):
            return "", []
        items = [
            Item(wording.trouble(run, standing=standing), run=_mark(run))
            for run, standing in runs
            if standing or run in unreported
        ]
        counts = Counter(item.change["change"] for item in news if item.change)
        heading = wording.heading(self.title, counts, [run for run, standing in runs if standing])
        return heading, items + news or [Item(wording.nothing_new(self.index.store.last_run()))]

    def _news(self, cursor: Cursor) -> list[Item]:
        store = self.index.store
        first_crawls = FirstCrawls(store)
        items: list[Item] = []
        few: list[Item] = []
        columns: Counter[str] = Counter()
        counted = 0
        for record, words, repeals in self.interest.news(self.index, cursor.listed):
            old = first_crawls.holds(record)
            if old and record.seq <= cursor.counted:
                continue
            if old:
                columns[record.document.category or str(record.document.column_id)] += 1
                counted = record.seq
            if not old or columns.total() <= LISTED_ANYWAY:
                diff, files = diff_of(store, self.index.files, record), files_changed(store, record)
                text = wording.change(record, diff, files, words, repeals, self.index.synonyms)
                change = {"id": record.id, "change": record.change}
                (few if old else items).append(Item(text, listed=record.seq, change=change))
        if columns.total() > LISTED_ANYWAY:
            return [Item(wording.first_crawl(columns), counted=counted), *items]
        return sorted(few + items, key=lambda item: item.listed)


def _mark(run: CrawlRun) -> str:
    """A run that resumes and fails again is reported again."""
    return f"{run.id} {run.status} {run.ended_at}"
