"""The results of the search index. `dataclasses.asdict` makes JSON of each."""

import sqlite3
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.search.snippets import Snippet, Span

NEWEST = "publish_date DESC, id DESC"
"""Orders the index's documents, in SQL."""

Relation = Literal["explains", "explained_by", "cites", "cited_by", "same_text"]
Via = Literal["link", "number", "title"]
Match = Literal["exact", "synonym", "partial"]


@dataclass(frozen=True, slots=True)
class Amendment:
    """A sentence of the document `by`, which changes or repeals a part of this one."""

    kind: Literal["amended", "partly_repealed"]
    since: str | None
    by: str
    quote: str


@dataclass(frozen=True, slots=True)
class Marker:
    """A status that a user has set by hand: who did so, and on which day."""

    status: str
    user: str
    day: str


@dataclass(frozen=True, slots=True)
class Validity:
    """Whether a document is in force, as far as the archive shows.

    `unrepealed` means only that no repeal, expiry or later edition in effect was found.
    """

    status: Literal["repealed", "expired", "superseded", "pending", "unrepealed"]
    since: str | None = None
    """The day on which the quoted sentence takes effect, such as `2026-01-01`."""
    by: str | None = None
    """The id of the document that has the sentence, if it is not this one."""
    quote: str | None = None
    """The sentence; or, if the status is `marked`, the user's reason."""
    successor: str | None = None
    """The id of the next edition, whether or not that has taken effect."""
    current: str | None = None
    """The id of the last edition that has taken effect, if that is a later one."""
    amendments: tuple[Amendment, ...] = ()
    marked: Marker | None = None
    or_later: bool = False
    """Whether `since` is only the day of an amendment, whose date of effect is not archived."""

    @property
    def is_lapsed(self) -> bool:
        return self.status in ("repealed", "expired", "superseded")

    @property
    def grounds(self) -> tuple[str | None, str | None, str | None]:
        """`since`, `by` and `quote`; or those of the last amendment, if nothing else was found."""
        if self.amendments and self.status == "unrepealed" and not (self.by or self.marked):
            last = self.amendments[-1]
            return last.since, last.by, last.quote
        return self.since, self.by, self.quote

    @property
    def coming(self) -> str | None:
        """The status that an `unrepealed` document will have from `since`, if it will change."""
        if self.status != "unrepealed":
            return None
        if self.marked:
            return None if self.marked.status in ("in_force", "pending") else self.marked.status
        return self.by and ("superseded" if self.by == self.successor else "repealed")


UNREPEALED = Validity("unrepealed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """A document without its body."""

    id: str
    site: str
    url: str
    title: str
    category: str
    column_id: int
    document_number: str
    publish_date: str
    withdrawn: bool

    @classmethod
    def from_row(cls, row: sqlite3.Row, **more: Any) -> Self:
        facts = {name: row[name] for name in _FACTS}
        return cls(**facts, site=row["spider"], withdrawn=bool(row["withdrawn"]), **more)

    @classmethod
    def from_record(cls, record: Record, **more: Any) -> Self:
        facts = {name: getattr(record.document, name) for name in _FACTS}
        return cls(**facts, site=record.site, withdrawn=record.withdrawn, **more)


_FACTS = [each.name for each in fields(Entry) if each.name not in ("site", "withdrawn")]


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit(Entry):
    """A document that a search found, with the passages that match."""

    title_highlights: tuple[Span, ...]
    """As `Snippet.highlights`, for `title`."""
    snippets: tuple[Snippet, ...]
    """Empty if only the title or the number matches."""
    match: Match = "exact"
    same_as: str | None = None
    """The id of the original, if this is another site's posting of the same text."""
    validity: Validity = UNREPEALED


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeal(Entry):
    """A document that another one repeals, with the day and the sentence."""

    since: str | None
    quote: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Related(Entry):
    """A document that cites or explains another, or is cited or explained by it."""

    relation: Relation
    """What the document that was asked about is to this one: it `cites` this one."""
    via: tuple[Via, ...]
    validity: Validity = UNREPEALED


@dataclass(frozen=True, slots=True)
class Results:
    """One page of a search's hits."""

    total: int
    hits: list[Hit]
    behind: int = 0
    """Records of the archive that are not indexed yet."""
    near: int = 0
    """How many of `total` are near matches. They come after the exact ones."""
