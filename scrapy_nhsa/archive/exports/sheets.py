"""Excel and CSV: one row a document."""

import codecs
import csv
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any, BinaryIO

from scrapy_nhsa.archive.exports.findings import Exported
from scrapy_nhsa.archive.exports.values import day_of, is_web_address, printable
from scrapy_nhsa.archive.model import File, Record
from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.core.errors import NhsaError

MAX_CELL = 32_767  # Excel's, in UTF-16 units. In a CSV, a longer cell spills into further rows.
MAX_ROWS = 1_048_576
MAX_LINKS = 65_530
MAX_LINK_LENGTH = 2_079
CUT_MARK = "……【已截断，全文见原文或 .jsonl 导出】"

SheetValue = str | int | date | None


DOCUMENT_COLUMNS = {  # name: heading, width
    "id": ("编号", 13),
    "category": ("栏目", 10),
    "title": ("标题", 60),
    "document_number": ("发文字号", 26),
    "index": ("索引号", 16),
    "publish_date": ("发布日期", 12),
    "url": ("链接", 40),
    "attachments": ("附件", 30),
    "content": ("正文", 80),
    "crawled_at": ("抓取时间", 20),
    "withdrawn_at": ("撤回时间", 20),
    "issuer": ("发文机关", 26),
    "signed_date": ("成文日期", 12),
    "validity": ("效力", 12),
    "validity_since": ("效力起始日", 12),
    "validity_quote": ("效力依据", 60),
    "validity_title": ("依据文件", 40),
    "validity_url": ("依据链接", 40),
    "site": ("网站", 12),
}
FILE_COLUMNS = (
    ("编号", 13),
    ("标题", 60),
    ("附件", 40),
    ("链接", 40),
    ("保存位置", 50),
    ("字节", 12),
    ("文字来源", 12),
)


def fit(text: str) -> str:
    """As much as a cell holds, with a mark if that is not all."""
    text = printable(text)
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL:
        return text
    return units[: 2 * (MAX_CELL - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK


def write_csv(records: Iterable[Record], stream: BinaryIO) -> None:
    stream.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in the system's encoding.
    writer = csv.writer(codecs.getwriter("utf-8")(stream))
    writer.writerow(DOCUMENT_COLUMNS)
    for record in records:
        row = _row(record, for_people=False)
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in row)


def _inert(text: str) -> str:
    """A CSV has no types: an apostrophe keeps a spreadsheet from running the text as a formula."""
    formula = printable(text).lstrip().startswith(tuple("=+-@＝＋－＠"))
    return fit(f"'{text}" if formula else text)


@contextmanager
def open_workbook(stream: BinaryIO) -> Iterator[Any]:
    """An XlsxWriter workbook, which is written to the stream when the block ends."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "book.xlsx")  # XlsxWriter cannot let go of a stream that fails.
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        yield book
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, stream)


def write_xlsx(
    records: Iterable[Record], stream: BinaryIO, exact: Container[str] | None = None
) -> None:
    """With the ids of a search's `exact` matches, a further column tells them from near ones."""
    with open_workbook(stream) as book:
        columns = [*DOCUMENT_COLUMNS.values()] + [("匹配", 8)] * (exact is not None)
        documents, files = Sheet(book, "文件", columns), Sheet(book, "附件", FILE_COLUMNS)
        for record in records:
            match = [] if exact is None else ["精确" if record.id in exact else "相近"]
            documents.append([*_row(record, for_people=True), *match])
            for file in record.document.attachments:
                files.append([record.id, record.document.title, *_file_cells(file)])
        documents.finish()
        files.finish()


def _file_cells(file: File) -> list[SheetValue]:
    place = file["path"] or f"未能下载：{file.get('error', '')}"
    size, source = file["size"] if file["path"] else None, "OCR" if file.get("ocr") else None
    return [file["name"], file["url"], place, size, source]


def _row(record: Record, *, for_people: bool) -> list[SheetValue]:
    document, known = record.document, Exported.of(record)
    since, _, quote = known.validity.grounds if known.validity else (None, None, None)
    cells: dict[str, Any] = document.to_dict() | {
        "publish_date": day_of(document.publish_date) or document.publish_date,
        "signed_date": day_of(document.signed_date) or document.signed_date,
        "attachments": "\n".join(file["name"] or file["url"] for file in document.attachments),
        "withdrawn_at": _in_beijing(record.at) if record.withdrawn else None,
        "validity": known.label if for_people else known.validity and known.validity.status,
        "validity_since": day_of(since or ""),
        "validity_quote": quote if for_people else known.notice or quote,
        "validity_title": known.grounds and known.grounds.title,
        "site": record.site,
        "validity_url": known.grounds and known.grounds.url,
    }
    with suppress(ValueError):
        cells["crawled_at"] = _in_beijing(datetime.fromisoformat(document.crawled_at))
    return [cells[name] for name in DOCUMENT_COLUMNS]


def _in_beijing(moment: datetime) -> datetime:
    """A spreadsheet's times have no zone."""
    local = moment.astimezone(BEIJING) if moment.tzinfo else moment
    return local.replace(tzinfo=None, microsecond=0)


class Sheet:
    """Rows under a frozen header. Text is always written as text, so it is never a formula."""

    def __init__(self, book: Any, name: str, columns: Sequence[tuple[str, int]]) -> None:
        self._sheet = book.add_worksheet(name)
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._headings = [heading for heading, _ in columns]
        self._row = 0
        header = book.add_format({"bold": True, "bg_color": "#DDEBF7", "bottom": 1})
        for position, (heading, width) in enumerate(columns):
            self._sheet.set_column(position, position, width)
            self._sheet.write_string(0, position, fit(heading), header)
        self._sheet.freeze_panes(1, 0)

    def append(self, cells: Sequence[SheetValue]) -> None:
        self._row += 1
        if self._row >= MAX_ROWS:
            raise NhsaError(f"Excel holds {MAX_ROWS:,} rows; use a filter, or export to .jsonl")
        for column, cell in enumerate(cells):
            if isinstance(cell, int):
                self._sheet.write_number(self._row, column, cell)
            elif isinstance(cell, date) and cell.year >= 1900:
                style = self._time if isinstance(cell, datetime) else self._day
                self._sheet.write_datetime(self._row, column, cell, style)
            elif cell:
                self._write_text(column, fit(str(cell)))

    def finish(self) -> None:
        self._sheet.autofilter(0, 0, self._row, len(self._headings) - 1)

    def _write_text(self, column: int, text: str) -> None:
        linkable = self._row <= MAX_LINKS and len(text) <= MAX_LINK_LENGTH and is_web_address(text)
        is_link = self._headings[column].endswith("链接") and linkable
        if not is_link or self._sheet.write_url(self._row, column, text) != 0:
            self._sheet.write_string(self._row, column, text)
