"""Unpacks a response's `Content-Encoding`. Unlike Scrapy, it refuses a stream that is cut short."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import brotli
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.responsetypes import responsetypes

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.tasks.errors import UnfitError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_ENCODINGS = 5

Unpacked = tuple[bytes, bool]
"""The data, which ends soon after the limit, and whether its stream was read to the end."""


def _frames(decoder: Callable[[], Any], magic: bytes, data: bytes, limit: int) -> Unpacked:
    """Unpack a stream of one or more frames, each of which begins with `magic`."""
    body = bytearray()
    for _ in range(1000):  # Each frame copies all that follows it.
        frame = decoder()
        body += frame.decompress(data, limit + 1 - len(body))
        data = frame.unused_data
        if not (frame.eof and data.startswith(magic)) or len(body) > limit:
            return bytes(body), frame.eof
    raise UnfitError("the page is compressed in over 1,000 parts")


def _deflate(data: bytes, limit: int) -> Unpacked:
    has_header = int.from_bytes(data[:2]) % 31 == 0 and data[0] & 15 == 8  # IIS leaves it out.
    stream = zlib.decompressobj(15 if has_header else -15)
    return stream.decompress(data, limit + 1), stream.eof


def _brotli(data: bytes, limit: int) -> Unpacked:
    stream = brotli.Decompressor()
    return stream.process(data, output_buffer_limit=limit + 1), stream.is_finished()


_gzip = partial(_frames, partial(zlib.decompressobj, 31), b"\x1f\x8b")
_DECODERS: dict[bytes, Callable[[bytes, int], Unpacked]] = {
    b"gzip": _gzip,
    b"x-gzip": _gzip,
    b"deflate": _deflate,
    b"br": _brotli,
    b"zstd": partial(_frames, zstd.ZstdDecompressor, b"\x28\xb5\x2f\xfd"),
}


def unpack(body: bytes, header: bytes, limit: int) -> bytes:
    """Undo the encodings that `header` lists. Servers also write `none` or `utf-8` there."""
    names = [name for each in header.lower().split(b",") if (name := each.strip()) in _DECODERS]
    if len(names) > MAX_ENCODINGS:
        raise UnfitError(f"the page is compressed {len(names)} times; the limit is {MAX_ENCODINGS}")
    for name in reversed(names):
        try:
            body, is_whole = _DECODERS[name](body, limit) if body else (body, True)
        except (zlib.error, brotli.error, zstd.ZstdError):
            body, is_whole = b"", False
        if len(body) > limit:
            raise UnfitError(f"the page unpacks to over {limit:,} bytes (DOWNLOAD_MAXSIZE)")
        if not is_whole:
            raise NhsaError(f"the page's {name.decode()} stream is cut short or damaged")
    return body


class UnpackMiddleware:
    """A downloader middleware that runs before Scrapy's own, and leaves it nothing to unpack."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler.settings.getint("DOWNLOAD_MAXSIZE") or 2**31)

    def process_response(self, request: Request, response: Response) -> Response:
        header = b",".join(response.headers.getlist("Content-Encoding"))
        if not header:
            return response
        body = unpack(response.body, header, self._limit)
        del response.headers["Content-Encoding"]
        kind = responsetypes.from_args(headers=response.headers, url=response.url, body=body)
        kept = {name: getattr(response, name) for name in Response.attributes}
        kept["body"] = body
        return kind(**kept)
