"""A document as it is exported: with what the search index knows of it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

from scrapy_nhsa.archive.model import Document, Record
from scrapy_nhsa.archive.search import Validity
from scrapy_nhsa.documents.model import FileText


@dataclass(frozen=True, slots=True, kw_only=True)
class Exported(Record):
    """A document's record, with its validity and its files' text."""

    validity: Validity | None = None
    """None if the index could not be asked."""
    label: str = ""
    """The status in Chinese."""
    grounds: Document | None = None
    """The document that the status rests on, if that is another."""
    texts: Callable[[], dict[str, list[FileText]]] = dict
    """Loads the text of each file, by its path."""

    @property
    def notice(self) -> str:
        """A line for the reader of a document that is not simply in force; else empty."""
        validity = self.validity
        if not validity or not (
            validity.grounds[1] or validity.marked or validity.status != "unrepealed"
        ):
            return ""
        since, _, quote = validity.grounds
        earliest = "最早 " * (validity.or_later and since == validity.since)
        day = f"（{earliest}{since} 起{'施行' * (validity.status == 'pending')}）" if since else ""
        source = f" 见：{self.grounds.title} {self.grounds.url}" if self.grounds else ""
        return f"【{self.label}】{day}{quote or ''}{source}"

    @classmethod
    def of(cls, record: Record, **known: Any) -> Self:
        if isinstance(record, cls):
            return record
        return cls(**{each.name: getattr(record, each.name) for each in fields(Record)}, **known)
