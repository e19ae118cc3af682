"""JSON and JSON Lines: each document whole, for programs."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, BinaryIO

from scrapy_nhsa.archive.exports.findings import Exported
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.documents.model import FileText

# Legal in JSON, but some readers split lines at them.
_LINE_BREAKS = {"\x85": r"\u0085", "\u2028": r"\u2028", "\u2029": r"\u2029"}


def as_item(record: Record) -> dict[str, Any]:
    """The document's fields with its validity and its attachments' text, and `withdrawn_at`."""
    item, known = record.document.to_dict(), Exported.of(record)
    item["site"] = record.site
    if known.validity:
        texts = known.texts() if record.document.attachments else {}
        item["validity"] = asdict(known.validity)
        item["attachments"] = [
            file | _text_of(texts.get(file["path"], []) if file["path"] else [])
            for file in item["attachments"]
        ]
    if record.withdrawn:
        item["withdrawn_at"] = record.at.isoformat(timespec="seconds")
    return item


def _text_of(parts: list[FileText]) -> dict[str, str]:
    """A file's text. In that of a ZIP, each file inside stands under its name."""
    text = "\n\n".join(f"[{each.name}]\n" * (len(parts) > 1) + each.text for each in parts)
    statuses = {each.status for each in parts} or {"missing"}
    return {"text": text, "text_status": statuses.pop() if len(statuses) == 1 else "partial"}


def one_line(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    for character, escape in _LINE_BREAKS.items():
        text = text.replace(character, escape)
    return text


def write_jsonl(records: Iterable[Record], stream: BinaryIO) -> None:
    for record in records:
        stream.write(f"{one_line(as_item(record))}\n".encode())


def write_json(records: Iterable[Record], stream: BinaryIO) -> None:
    stream.write(b"[")
    for position, record in enumerate(records):
        stream.write(f"{',' if position else ''}\n{one_line(as_item(record))}".encode())
    stream.write(b"\n]\n")
