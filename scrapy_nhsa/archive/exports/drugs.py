"""The Excel workbook that answers for a list of drugs."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

from scrapy_nhsa.archive.drugs.model import FACTS, Drug, DrugListing, Facts
from scrapy_nhsa.archive.exports.rows import ROW_COLUMNS, SOURCE_COLUMNS, row_cells, source_cells
from scrapy_nhsa.archive.exports.sheets import Sheet, SheetValue, open_workbook

_COLUMNS = {
    "name": ("所列名称", 26),
    "drug_class": ("甲乙类", 8),
    "form": ("剂型", 14),
    "strength": ("规格", 16),
    "restriction": ("限定支付范围", 40),
    "payment": ("医保支付标准", 24),
    "period": ("有效期", 30),
    "price": ("价格", 22),
    "maker": ("企业", 24),
}
_STATUSES = {
    "listed": "已列入",
    "other_forms": "仅列入其他剂型",
    "not_listed": "未列入",
    "unknown": "无法判断",
}
_KINDS = {"catalogue": "药品目录", "procurement": "集采", "other": "其他清单"}
_CHANGES = {"first": "最早存档的版本已列入", "entered": "调入", "changed": "变更", "left": "调出"}
_ASKED = ("查询名称", 24)


def write_drugs(drugs: Sequence[Drug], stream: BinaryIO) -> None:
    """Write what the catalogues in force say, what every list says, and the drugs' history."""
    columns = [_ASKED, ("结论", 16), *_COLUMNS.values(), ("说明", 40), ("清单类型", 10)]
    columns += [*SOURCE_COLUMNS, *ROW_COLUMNS]
    with open_workbook(stream) as book:
        for name, is_current in (("现行目录", True), ("全部记录", False)):
            sheet = Sheet(book, name, columns)
            for drug in drugs:
                listings = [each for each in drug.listings if each.in_force or not is_current]
                for cells in (cells for each in listings for cells in _lines(drug, each)):
                    sheet.append(cells)
                if not listings:
                    blanks = [""] * len(_COLUMNS)
                    sheet.append(
                        [drug.name, _STATUSES["unknown"], *blanks, "档案中没有现行药品目录"]
                    )
            sheet.finish()
        columns = [_ASKED, ("变化", 20), ("项目", 14), ("原", 40), ("新", 40), *SOURCE_COLUMNS]
        sheet = Sheet(book, "调整历史", columns)
        for drug in drugs:
            sources = {each.source.id: each.source for each in drug.listings}
            for event in drug.history:
                source = source_cells(sources[event.id], drug.behind)
                changes = [(_COLUMNS[each.column][0], each.old, each.new) for each in event.facts]
                for change in changes or [("", "", "")]:
                    sheet.append([drug.name, _CHANGES[event.change], *change, *source])
        sheet.finish()


def _lines(drug: Drug, listing: DrugListing) -> Iterator[list[SheetValue]]:
    notes = [f"存疑：{each.attachment} {each.reason}" for each in listing.caveats]
    if listing.scope:
        notes.insert(0, f"非国家目录：{listing.scope}")
    if listing.absent_parts:
        notes.append(f"此份目录缺少：{'、'.join(listing.absent_parts)}")
    if others := [f"{each.name} {each.form}".strip() for each in listing.other_forms]:
        notes.append(f"{'另' if listing.rows else '仅'}列入：{'；'.join(others)}")
    if drug.generic_names:
        notes.append(f"按通用名查询：{'、'.join(drug.generic_names)}")
    if not drug.is_known:
        notes.append("档案中没有此名称；若是商品名，请改用通用名")
    if drug.similar and not listing.rows:
        notes.append(f"名称相近：{'、'.join(drug.similar)}")
    rows: Sequence[Facts | None] = listing.rows or [None]
    for facts in rows:
        yield [
            drug.name,
            _STATUSES[listing.status]
            + "此名称" * (listing.status == "not_listed" and not drug.is_known),
            *(getattr(facts, field, "") for field in ("name", *FACTS)),
            "。".join(["有效期已过"] * bool(facts and facts.has_ended) + notes),
            _KINDS[listing.kind],
            *source_cells(listing.source, drug.behind),
            *(row_cells(facts.row) if facts else ()),
        ]
