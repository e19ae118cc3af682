"""What an export takes from the search index: validity, attachments' text, the kind of match."""

from collections.abc import Container, Iterable, Iterator
from functools import partial

from scrapy_nhsa.archive.exports.model import Exported
from scrapy_nhsa.archive.exports.sheets import ExtraColumn
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.archive.search import SearchIndex, Validity

_STATUSES = {
    "repealed": "已废止",
    "expired": "已过有效期",
    "superseded": "已被替代",
    "pending": "尚未施行",
}
_COMING = {"repealed": "即将废止", "expired": "即将到期", "superseded": "即将被替代"}
_AMENDMENTS = {"partly_repealed": "部分废止", "amended": "已修改"}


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


def match_column(exact: Container[str]) -> ExtraColumn:
    """Tells near matches from the documents whose ids are `exact`."""
    return ExtraColumn("匹配", 8, lambda record: "精确" if record.id in exact else "相近")
