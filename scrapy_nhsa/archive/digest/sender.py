"""Sends each destination what it has not had yet, and remembers how far each has got."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import NamedTuple, Self

from scrapy_nhsa.archive.diffs import diff_of, files_changed
from scrapy_nhsa.archive.digest import wording
from scrapy_nhsa.archive.digest.news import (
    RECENT_RUNS,
    FirstCrawls,
    Interest,
    News,
    troubles,
    unread_files,
)
from scrapy_nhsa.archive.model import IMPORTED, CrawlRun
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.notify import Channel, DeliveryError
from scrapy_nhsa.documents.model import FileText

FIRST_DIGEST_DAYS = 7
WAITING_DAYS = 365
"""For so long, a change is looked at again whenever more of its files have been read."""


class PendingChange(NamedTuple):
    """A change whose files are not all read yet, and what a digest has already said of it."""

    id: str
    seq: int
    unread: list[str]
    told: list[str]
    """Watched words, and the ids of repealed documents."""

    @classmethod
    def of(cls, news: News) -> Self:
        told = [*news.words, *(each.id for each in news.repeals)] if news.is_wanted else []
        return cls(news.record.id, news.record.seq, _states(news.unread), told)


@dataclass(frozen=True, slots=True)
class Block:
    """A block of a message, and the bookmark's position once it is delivered."""

    text: str
    listed: int = 0
    counted: int = 0
    run: str = ""
    change: dict[str, str] | None = None
    late: PendingChange | None = None


@dataclass(slots=True)
class Bookmark:
    """How far a destination has got. It is a note in the store, and moves with the archive."""

    listed: int = 0
    """The `seq` up to which changes are listed."""
    counted: int = 0
    """The `seq` up to which a first crawl's documents are summed up."""
    runs: list[str] = field(default_factory=list)
    waiting: dict[int, PendingChange] = field(default_factory=dict)
    """By `seq`."""

    @classmethod
    def load(cls, notes: dict[str, str], name: str) -> Self:
        waiting = (PendingChange(*each) for each in json.loads(notes.get(f"{name}:waiting", "[]")))
        return cls(**json.loads(notes[name]), waiting={each.seq: each for each in waiting})

    def save(self, store: DocumentStore, name: str) -> None:
        store.set_note(f"{name}:waiting", json.dumps([*self.waiting.values()]))
        position = {"listed": self.listed, "counted": self.counted, "runs": self.runs}
        store.set_note(name, json.dumps(position))

    def wait_for(self, change: PendingChange) -> None:
        self.waiting[change.seq] = change
        if not change.unread:
            del self.waiting[change.seq]

    def pass_over(self, item: Block) -> None:
        self.listed = max(self.listed, item.listed)
        self.counted = max(self.counted, item.counted)
        if item.run and item.run not in self.runs:
            self.runs = [*self.runs, item.run][-100 * RECENT_RUNS :]
        if item.late:
            self.wait_for(item.late)


@dataclass(slots=True)
class Report:
    """What one digest delivered to one destination, or why it failed."""

    destination: str
    messages: int = 0
    changes: list[dict[str, str]] = field(default_factory=list)
    """The `id` and `change` of those delivered."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class Digest:
    """Sends a destination the changes of interest that it has not received yet."""

    index: SearchIndex
    interest: Interest = field(default_factory=Interest)
    title: str = wording.DEFAULT_TITLE
    always: bool = False
    """Send a message even if there is nothing to tell."""

    def send(self, channel: Channel, *, preview: Channel | None = None) -> Report:
        """At least once: the bookmark moves after each message that arrives. Never raises for one
        that does not. With `preview`, that gets the messages instead, and nothing is remembered."""
        store, name = self.index.store, self._note(channel)
        notes = store.notes()
        bookmark = Bookmark.load(notes, name) if name in notes else self._first_bookmark()
        last = store.last_seq()
        heading, items = self._compose(bookmark)
        report = Report(channel.name)

        def remember() -> None:
            if not preview:
                bookmark.save(store, name)

        remember()  # If nothing arrives for weeks, it is still owed from here.
        texts = [item.text for item in items]
        try:
            for part in (preview or channel).deliver(heading, texts) if items else ():
                for item in items[part.start : part.stop]:
                    bookmark.pass_over(item)
                    report.changes += [item.change] if item.change else []
                report.messages += 1
                remember()
        except DeliveryError as error:
            report.error = str(error)
        else:
            bookmark.pass_over(Block("", listed=last, counted=last))
            remember()
        return report

    def _note(self, channel: Channel) -> str:
        interest = [sorted(self.interest.words), sorted(map(str, self.interest.where.columns))]
        interest += [sorted(sites)] if (sites := self.interest.where.sites) else []
        digest = hashlib.sha256(json.dumps(interest).encode()).hexdigest()
        return f"digest:1:{channel.key}:{digest[:16]}"

    def _first_bookmark(self) -> Bookmark:
        since, store = now() - timedelta(FIRST_DIGEST_DAYS), self.index.store
        last = store.last_seq()
        start = next((record.seq - 1 for record in store.records() if record.at >= since), last)
        return Bookmark(listed=start, counted=start)

    def _compose(self, bookmark: Bookmark) -> tuple[str, list[Block]]:
        self.index.update()
        news = [*self._late_news(bookmark), *self._news(bookmark)]
        runs = troubles(self.index.store, self.interest.where)
        unreported = [run for run, _ in runs if _mark(run) not in bookmark.runs]
        if not (news or unreported or self.always):
            return "", []
        items = [
            Block(wording.trouble(run, standing=standing), run=_mark(run))
            for run, standing in runs
            if standing or run in unreported
        ]
        counts = Counter(item.change["change"] for item in news if item.change)
        heading = wording.heading(self.title, counts, [run for run, standing in runs if standing])
        return heading, items + news or [Block(wording.nothing_new(self.index.store.last_run()))]

    def _news(self, bookmark: Bookmark) -> list[Block]:
        store = self.index.store
        first_crawls = FirstCrawls(store)
        items: list[Block] = []
        columns: Counter[str] = Counter()
        counted, imported, sites = 0, 0, self._site_titles()
        for record in store.changes(after=bookmark.listed):
            old = first_crawls.holds(record)
            if old and record.seq <= bookmark.counted:
                continue
            news = self.interest.judge(self.index, record)
            if not old:
                bookmark.wait_for(PendingChange.of(news))
            if not news.is_wanted:
                if news.unread and not old and self.interest.where.matches(record):
                    items.append(Block(wording.unsearched(news), listed=record.seq))
                continue
            if not old:
                items.append(replace(self._item(news), listed=record.seq))
                continue
            counted = record.seq
            if record.site == IMPORTED:
                imported += 1
            else:
                column = record.document.category or str(record.document.column_id)
                columns[f"{sites.get(record.site, '')} {column}".strip()] += 1
        if counted:
            items.insert(0, Block(wording.only_counted(columns, imported), counted=counted))
        return items

    def _late_news(self, bookmark: Bookmark) -> Iterator[Block]:
        """The watched words and repeals in files that were unread when their change was due."""
        for waiting in [each for each in bookmark.waiting.values() if each.seq <= bookmark.listed]:
            record = self.index.store.as_of(waiting.id, waiting.seq)
            if record.at < now() - timedelta(WAITING_DAYS):
                del bookmark.waiting[waiting.seq]
            elif _states(unread_files(self.index, record)) != waiting.unread:
                news = self.interest.judge(self.index, record)
                if {*(late := PendingChange.of(news)).told} - {*waiting.told}:
                    item = self._item(news)
                    yield replace(item, text=f"{item.text}\n{wording.LATE}", late=late)
                else:
                    bookmark.wait_for(late)

    def _item(self, news: News) -> Block:
        store, record = self.index.store, news.record
        diff, files = diff_of(store, self.index.files, record), files_changed(store, record)
        site, original = self._site_titles().get(record.site, ""), self.index.original(record.id)
        text = wording.change(news, site, diff, files, self.index.synonyms)
        if original and (first := store.get(original)):
            text += f"\n{wording.same_text(first)}"
        return Block(text, change={"id": record.id, "change": record.change})

    def _site_titles(self) -> dict[str, str]:
        """An archive of one site has no need to name it."""
        return sites if len(sites := self.index.store.sites()) > 1 else {}


def _states(unread: list[FileText]) -> list[str]:
    return [f"{file.name} {file.status} {file.pictures}" for file in unread]


def _mark(run: CrawlRun) -> str:
    """A run that resumes and fails again is reported again."""
    return f"{run.id} {run.status} {run.ended_at}"
