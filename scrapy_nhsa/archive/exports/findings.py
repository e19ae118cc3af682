"""What an export takes from the search index: each document's validity and its files' text."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

from scrapy_nhsa.archive.model import Document, Record
from scrapy_nhsa.archive.search import SearchIndex, Validity
from scrapy_nhsa.documents.model import FileText

_STATUSES = {
    "repealed": "已废止",
    "expired": "已过有效期",
    "superseded": "已被替代",
    "pending": "尚未施行",
}
_COMING = {"repealed": "即将废止", "expired": "即将到期", "superseded": "即将被替代"}
_AMENDMENTS = {"partly_repealed": "部分废止", "amended": "已修改"}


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


def status_label(validity: Validity, *, is_behind: bool) -> str:
    """While the index `is_behind`, a repeal may stand in a document that is not indexed yet."""
    found = _STATUSES.get(validity.status) or _COMING.get(validity.coming or "")
    if validity.marked:
        return f"{found or '现行有效'}（人工标注）"
    parts = "、".join(dict.fromkeys(_AMENDMENTS[each.kind] for each in validity.amendments))
    return found or parts or ("索引未完成，尚不能判断" if is_behind else "未发现废止")


def with_findings(records: Iterable[Record], index: SearchIndex) -> Iterator[Exported]:
    """Each record with its validity and its attachments' text."""
    validities, is_behind = index.validities(), index.behind() > 0
    for record in records:
        validity = validities.of(record.id)
        grounds = index.store.get(by) if (by := validity.grounds[1]) else None
        yield Exported.of(
            record,
            validity=validity,
            label=status_label(validity, is_behind=is_behind),
            grounds=grounds.document if grounds else None,
            texts=partial(index.attachments, record.id),
        )
