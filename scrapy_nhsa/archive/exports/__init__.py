"""Writing documents out. Every format streams: it holds one document at a time."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from scrapy_nhsa.archive.exports.atom import write_atom
from scrapy_nhsa.archive.exports.markdown import write_markdown
from scrapy_nhsa.archive.exports.plain import write_json, write_jsonl
from scrapy_nhsa.archive.exports.sheets import write_csv, write_xlsx
from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.errors import disk_errors
from scrapy_nhsa.storage.files import FileStore

Writer = Callable[[Iterable[Record], BinaryIO], None]

WRITERS: dict[str, Writer] = {
    ".xlsx": write_xlsx,
    ".csv": write_csv,
    ".jsonl": write_jsonl,
    ".json": write_json,
    ".atom": write_atom,
    ".xml": write_atom,
}


def export(
    records: Iterable[Record],
    target: Path,
    *,
    folder: bool = False,
    source: str = "",
    exact: Container[str] | None = None,
    files: FileStore | None = None,
) -> int:
    """Write in the format of the suffix, and count the documents.

    A `folder`, or a name with no suffix or with `.md`, gets a Markdown file for each. An earlier
    file is replaced only once the new one is whole. `source` says where the records come from and
    how they were chosen: with the file's name, it gives an Atom feed its id. For `exact`, see
    `write_xlsx`, and for `files`, `write_markdown`.
    """
    count = 0

    def counted() -> Iterator[Record]:
        nonlocal count
        for record in records:
            count += 1
            yield record

    suffix = target.suffix.lower()
    with disk_errors(target):
        if folder or suffix in ("", ".md"):
            write_markdown(counted(), target, files)
        elif WRITERS.get(suffix) is write_atom:
            with atomic_write(target) as stream:
                write_atom(counted(), stream, f"feed {target.name!r} of {source!r}")
        elif suffix in WRITERS:
            with atomic_write(target) as stream:
                write = partial(write_xlsx, exact=exact) if suffix == ".xlsx" else WRITERS[suffix]
                write(counted(), stream)
        else:
            raise NhsaError(
                f"cannot export to {suffix}: end the name with {', '.join(WRITERS)}, "
                "or with / for a folder of Markdown"
            )
    return count
