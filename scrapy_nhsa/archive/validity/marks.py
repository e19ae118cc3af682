"""Statuses that a user has set by hand. They are notes of the archive, so backups hold them."""

import json
from collections.abc import Mapping
from datetime import date
from typing import Literal, NamedTuple

from scrapy_nhsa.archive.model import no_such_document
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import NhsaError

MAX_REASON = 1_000
_PREFIX = "mark:"

Marked = Literal["in_force", "repealed", "expired", "superseded", "pending", "auto"]
"""`auto` takes a mark back, so that the archive's sentences decide again."""


class MarkError(NhsaError):
    """The mark cannot be set as it was given."""


class Mark(NamedTuple):
    """A status that a user has set by hand, as the archive stores it."""

    at: str
    status: Marked
    reason: str
    since: str | None
    by: str | None
    """The id of the document that repeals or replaces it."""
    user: str


def set_mark(
    store: DocumentStore,
    id: str,
    status: Marked,
    reason: str = "",
    *,
    since: date | None = None,
    by: str | None = None,
    user: str = "",
) -> None:
    """Give a document a status, in place of any earlier mark."""
    reason = " ".join(reason.encode(errors="replace").decode().split())
    for each in filter(None, [id, by]):
        if store.get(each) is None:
            raise MarkError(no_such_document(each))
    if by == id:
        raise MarkError("a document cannot repeal or replace itself")
    if by and status in ("in_force", "pending", "auto"):
        raise MarkError(f"a document that is {status} has none that repeals or replaces it")
    if not reason and status != "auto":
        raise MarkError("a mark needs a reason, which is shown beside the status")
    if len(reason) > MAX_REASON:
        raise MarkError(f"a reason may have {MAX_REASON:,} characters; this has {len(reason):,}")
    mark = Mark(now().isoformat(), status, reason, str(since or "") or None, by or None, user)
    store.set_note(_PREFIX + id, json.dumps(mark._asdict(), ensure_ascii=False))


def marks_in(notes: Mapping[str, str]) -> dict[str, Mark]:
    """By the id of each document."""
    return {
        name.removeprefix(_PREFIX): Mark(**json.loads(value))
        for name, value in notes.items()
        if name.startswith(_PREFIX)
    }


def copy_marks(source: DocumentStore, target: DocumentStore) -> None:
    """Of two marks for one document, the later is kept."""
    notes, theirs = source.notes(), marks_in(target.notes())
    for id, mark in marks_in(notes).items():
        if id not in theirs or theirs[id].at < mark.at:
            target.set_note(_PREFIX + id, notes[_PREFIX + id])
