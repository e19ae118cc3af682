"""JSON and JSON Lines: each document whole, for programs."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO

from scrapy_nhsa.archive.model import Record

# Legal in JSON, but some readers split lines at them.
_LINE_BREAKS = {"\x85": r"\u0085", "\u2028": r"\u2028", "\u2029": r"\u2029"}


def as_item(record: Record) -> dict[str, Any]:
    """The document's fields, and `withdrawn_at` if the site has withdrawn it."""
    item = record.document.to_dict()
    if record.withdrawn:
        item["withdrawn_at"] = record.at.isoformat(timespec="seconds")
    return item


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
