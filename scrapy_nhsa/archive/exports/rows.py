"""Excel workbooks of the rows that a search found, and of a comparison."""

from collections import Counter
from typing import BinaryIO

from scrapy_nhsa.archive.exports.findings import status_label
from scrapy_nhsa.archive.exports.sheets import Sheet, SheetValue, open_workbook
from scrapy_nhsa.archive.exports.values import day_of
from scrapy_nhsa.archive.rows.model import Comparison, FoundRows, Row, RowChange, Source
from scrapy_nhsa.core.errors import NhsaError

MAX_COLUMNS = 16_384
EDITS = {"added": "新增", "removed": "删除", "changed": "修改", "unchanged": "未变"}
SOURCE_COLUMNS = (
    ("文件编号", 13),
    ("文件标题", 40),
    ("发文字号", 22),
    ("发布日期", 12),
    ("效力", 12),
    ("原文链接", 30),
    ("网站", 12),
)
PLACE_COLUMNS = (("所在附件", 24), ("所在表", 16))
ROW_COLUMNS = (*PLACE_COLUMNS, ("位置", 10), ("匹配方式", 30))
HOWS = {
    "salt": "酸根或盐基不同",
    "form": "剂型归入",
    "other_name": "别名",
    "synonym": "别名",
    "class": "写作",
    "figure": "写作",
    "heading": "标题",
}


def write_rows(found: FoundRows, stream: BinaryIO) -> None:
    """Write one sheet, in which the tables that have a heading in common share its column."""
    rows = [_by_heading(row) for row in found.rows]
    headings = [*dict.fromkeys(heading for row in rows for heading in row)]
    columns = [*((heading, 22) for heading in headings), *ROW_COLUMNS, *SOURCE_COLUMNS]
    if len(columns) > MAX_COLUMNS:
        raise NhsaError(f"Excel holds {MAX_COLUMNS:,} columns; add a word, a column or a date")
    with open_workbook(stream) as book:
        sheet = Sheet(book, "表格行", columns)
        for row, cells in zip(found.rows, rows, strict=True):
            source = source_cells(found.documents[row.id], found.behind)
            sheet.append([*map(cells.get, headings), *row_cells(row), *source])
        sheet.finish()


def write_comparison(comparison: Comparison, stream: BinaryIO) -> None:
    """Write a summary, the rows with a line for each changed cell, and the sentences."""
    change, texts = ("变化", 8), (("原", 50), ("新", 50))
    with open_workbook(stream) as book:
        summary = Sheet(book, "概要", [("项目", 14), ("说明", 60), *SOURCE_COLUMNS])
        for label, source in (("原文件", comparison.old), ("新文件", comparison.new)):
            summary.append(
                [label, f"第 {source.version} 版", *source_cells(source, comparison.behind)]
            )
        for label, kind in (("表格行", "rows"), ("句子", "sentences")):
            counts = comparison.counts[kind].items()
            summary.append([label, "，".join(f"{EDITS[edit]} {count}" for edit, count in counts)])
        for caveat in comparison.caveats:
            summary.append(
                ["未能完整比较", f"{caveat.attachment} {caveat.reason}".strip(), caveat.id]
            )

        columns = [change, ("名称", 28), ("栏", 16), *texts, *PLACE_COLUMNS, ("整行", 80)]
        rows = Sheet(book, "表格行", columns)
        for each in comparison.rows:
            place = [each.row.attachment, each.row.sheet, _in_words(each.row)]
            for difference in _differences(each):
                rows.append([EDITS[each.change], each.name, *difference, *place])
        rows.finish()

        sentences = Sheet(book, "句子", [change, *texts, PLACE_COLUMNS[0]])
        for sentence in comparison.sentences:
            label = EDITS[sentence.change]
            sentences.append([label, sentence.old, sentence.new, sentence.attachment])
        sentences.finish()


def row_cells(row: Row) -> list[SheetValue]:
    """What stands under `ROW_COLUMNS`."""
    place = f"第 {row.place} {'页' if row.unit == 'page' else '行'}" if row.place else ""
    near = "；".join(f"{HOWS[each.how]}：{each.found}" for each in row.near)
    return [row.attachment, row.sheet, place, near]


def source_cells(source: Source, behind: int) -> list[SheetValue]:
    """What stands under `SOURCE_COLUMNS`."""
    day = day_of(source.publish_date) or source.publish_date
    status = "已撤回，" * source.withdrawn + status_label(source.validity, is_behind=behind > 0)
    return [source.id, source.title, source.document_number, day, status, source.url, source.site]


def _by_heading(row: Row) -> dict[str, str]:
    """A row's cells, under headings that are neither empty nor repeated."""
    seen: Counter[str] = Counter()
    cells = {}
    for number, (heading, cell) in enumerate(zip(row.header, row.cells, strict=True), 1):
        seen[heading] += 1
        repeat = f"（{seen[heading]}）" * (seen[heading] > 1)
        cells[heading + repeat if heading else f"第{number}列"] = cell
    return cells


def _in_words(row: Row | None) -> str:
    cells = _by_heading(row).items() if row else ()
    return " | ".join(f"{heading}：{cell}" for heading, cell in cells if cell)


def _differences(change: RowChange) -> list[tuple[str, str, str]]:
    if not (change.old and change.new):
        return [("", _in_words(change.old), _in_words(change.new))]
    move = [("所在表", change.old.sheet, change.new.sheet)] * change.moved
    return move + [(cell.column, cell.old, cell.new) for cell in change.cells]
