"""Replies that a browser saves and never opens as a page."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.storage.errors import disk_errors
from scrapy_nhsa.storage.filenames import safe_name

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
BYTES = "application/octet-stream"

_POLICY = "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads"


def file(content: bytes, label: str, suffix: str, kind: str = BYTES) -> Response:
    """A file as a download, named by a label that may end in its suffix already."""
    stem = label[: -len(suffix)] if suffix and label.lower().endswith(suffix) else label
    return Response(content, media_type=kind, headers=_headers(safe_name(stem) + suffix))


def spreadsheet(write: Callable[[BinaryIO], None], name: str) -> Response:
    """A workbook as a download. It is written whole first, so a failure is an error reply."""
    with disk_errors(Path(tempfile.gettempdir())), ExitStack() as stack:
        stream = cast("BinaryIO", stack.enter_context(tempfile.TemporaryFile()))
        write(stream)
        size = stream.tell()
        stream.seek(0)
        stack.pop_all()
    headers = _headers(f"{safe_name(name)}-{now():%Y%m%d}.xlsx") | {"Content-Length": str(size)}
    return StreamingResponse(_chunks(stream), media_type=XLSX, headers=headers)


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(2**18):
            yield chunk


def _headers(name: str) -> dict[str, str]:
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": _POLICY,
    }
