"""Has Scrapy's exporters of JSON lines and CSV write whole records to a shared `LineFile`."""

import csv
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from itemadapter import ItemAdapter
from scrapy.exporters import BaseItemExporter, CsvItemExporter, JsonLinesItemExporter

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.engine.held.lease import parent_lease
from scrapy_nhsa.engine.items.line_file import LineFile
from scrapy_nhsa.engine.worker.ack import describe

logger = logging.getLogger(__name__)


def writes_lines(exporter: type) -> bool:
    return issubclass(exporter, JsonLinesItemExporter | CsvItemExporter)


def written_by_record(exporter: type) -> type:
    """A subclass of `exporter`, which behaves as before on any file but a `LineFile`."""
    return type(exporter.__name__, (_ByRecord, exporter), {})


@contextmanager
def failing_page(path: str) -> Iterator[None]:
    """Fail the item's page if writing to `path` raises. Scrapy would only log that."""
    try:
        yield
    except Exception as error:
        if lease := parent_lease():
            lease.fail("item_error", f"{path} was not written: {describe(error)}")
        raise


class _ByRecord(BaseItemExporter):
    def __init__(self, file: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(file, *args, **kwargs)  # type: ignore[call-arg]
        self._lines = file if isinstance(file, LineFile) else None
        self._knows_columns = False
        if self._lines and isinstance(self, CsvItemExporter):
            dialect = self.csv_writer.dialect
            if dialect.quotechar and dialect.quoting != csv.QUOTE_NONE and not dialect.escapechar:
                self._lines.quote = dialect.quotechar.encode()

    def export_item(self, item: Any) -> None:
        export = super().export_item  # type: ignore[safe-super]
        if self._lines is None:
            export(item)
            return
        with failing_page(self._lines.name), self._lines.locked():
            if not self._knows_columns and isinstance(self, CsvItemExporter):
                _follow_header(self, self._lines, item)
                self._knows_columns = True
            export(item)


def _follow_header(exporter: CsvItemExporter, file: LineFile, item: Any) -> None:
    """If the file has a header, write no other, and put the values into its columns."""
    if not (exporter.include_headers_line and file.size):
        return
    encoding = exporter.encoding or "utf-8"
    with file.path.open(encoding=encoding, errors="replace", newline="") as text:
        header = next(csv.reader(text, exporter.csv_writer.dialect), None) or [""]
    header[0] = header[0].removeprefix("\ufeff")
    if fields := exporter.fields_to_export:
        columns = list(fields.values() if isinstance(fields, Mapping) else fields)
        is_misfit = columns != header
    else:
        columns = list(ItemAdapter(item).field_names())
        dropped = [name for name in columns if name not in header]
        is_misfit = bool(dropped) and file.is_old
        if dropped and not is_misfit:  # Scrapy too takes the columns from the first item.
            logger.warning("%s has no column for %s. Set FEED_EXPORT_FIELDS.", file.path, dropped)
    if is_misfit:
        raise NhsaError(
            f"It has the columns {header}, and the items have {columns}. Name another file, "
            "replace it with -O, or set FEED_EXPORT_FIELDS to its columns."
        )
    exporter.fields_to_export = fields or header
    exporter.include_headers_line = False
