"""What the index answers with. `dataclasses.asdict` makes JSON of each."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from scrapy_nhsa.archive.search.snippets import Snippet, Span

Relation = Literal["explains", "explained_by", "cites", "cited_by"]
Via = Literal["link", "number", "title"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """A document without its body."""

    id: str
    url: str
    title: str
    category: str
    column_id: int
    document_number: str
    publish_date: str
    withdrawn: bool

    @classmethod
    def from_row(cls, row: sqlite3.Row, **more: Any) -> Self:
        facts = {field.name: row[field.name] for field in fields(Entry)}
        return cls(**{**facts, "withdrawn": bool(row["withdrawn"])}, **more)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit(Entry):
    title_highlights: tuple[Span, ...]
    """As `Snippet.highlights`, for `title`."""
    snippets: tuple[Snippet, ...]
    """Empty if only the title or the number matches."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Related(Entry):
    relation: Relation
    """What the document that was asked about is to this one: it `cites` this one."""
    via: tuple[Via, ...]


@dataclass(frozen=True, slots=True)
class Results:
    total: int
    hits: list[Hit]
    behind: int = 0
    """Records of the archive that are not indexed yet."""
