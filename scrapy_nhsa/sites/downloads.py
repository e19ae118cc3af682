"""Fetches a document's files and saves them, while its page is still leased."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_nhsa.archive.model import File
from scrapy_nhsa.archive.session import ArchiveSession
from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.documents.html.text import content_type, page_text
from scrapy_nhsa.documents.plain import decode
from scrapy_nhsa.sites.articles import FileLink
from scrapy_nhsa.sites.politeness import describe
from scrapy_nhsa.sites.replies import is_web_page, is_whole_file
from scrapy_nhsa.sites.urls import Site, known_suffix
from scrapy_nhsa.storage.files import FileStore, MissingFileError

TIMEOUT_SECONDS = 600
MAX_FILES = 2000
"""Of one document."""
_NOT_FOUND = re.compile(
    r"(?i)<title>[^<]*(?:404|not found)|(?:文件|页面|附件).{0,4}(?:不存在|未找到)"
)


@dataclass(frozen=True, slots=True)
class Download:
    """A file that was saved, or the `error` that prevented it."""

    file: File
    text: str = ""
    temporary: bool = False
    """Whether the file's `error` fails the run, until it is confirmed. Later runs ask again."""

    @classmethod
    def missing(cls, link: FileLink, error: str, *, temporary: bool = False) -> Self:
        file = File(url=link.url, name=link.name, path="", sha256="", size=0, error=error)
        return cls(file, temporary=temporary)

    @classmethod
    def with_text(cls, file: File, data: bytes) -> Self:
        try:
            return cls(file, decode(data).strip())
        except ValueError:  # It is no text, whatever its name says.
            return cls(file)


def save_embedded(link: FileLink, files: FileStore, id: str, limit: int) -> Download:
    """Store a file that came within its page, if it has at most `limit` bytes."""
    assert link.embedded
    data = link.embedded.data
    if link.embedded.error or len(data) > limit:
        return Download.missing(link, link.embedded.error or _too_large(limit))
    saved = files.save(id, data, url=link.url, name=link.name)
    return Download.with_text(saved, data) if link.suffix == ".txt" else Download(saved)


def _too_large(limit: int) -> str:
    return f"it is larger than {limit / 2**20:g} MiB (NHSA_MAX_FILE_MB)"


class _Missing(Exception):
    def __init__(self, reason: str, *, temporary: bool) -> None:
        super().__init__(reason)
        self.temporary = temporary


@dataclass(frozen=True)
class Downloader:
    """Downloads attachments and pictures, of at most `limit` bytes, into the file store."""

    crawler: Crawler
    site: Site
    archive: ArchiveSession
    limit: int

    async def save(self, link: FileLink, *, id: str, referer: str, read: bool) -> Download:
        """Download and store a file; with `read`, give its text too. Raises StorageError."""
        if link.embedded:
            return await self.archive.call(save_embedded, link, self.archive.files, id, self.limit)
        try:
            response = await self._fetch_whole(link.url, id, referer)
        except _Missing as missing:
            temporary = missing.temporary and self.site.owns(link.url)
            return Download.missing(link, str(missing), temporary=temporary)
        saved = await self.archive.call(
            self.archive.files.save,
            id,
            response.body,
            url=link.url,
            name=link.name if link.suffix else link.name + _offered_suffix(response),
            content_type=content_type(response),
        )
        saved["name"] = link.name
        return Download.with_text(saved, response.body) if read else Download(saved)

    async def _fetch_whole(self, url: str, id: str, referer: str) -> Response:
        response = await self._fetch(url, referer)
        is_whole = is_whole_file(response)
        if is_whole is None:  # A connection seldom breaks twice at the same byte.
            again = await self._fetch(url, referer)
            if is_whole_file(again):
                return again
            is_whole = again.body == response.body and not await self.archive.call(
                self._begins_archived_copy, id, url, response.body
            )
        if not is_whole:
            raise _Missing(f"it is cut off after {len(response.body):,} bytes", temporary=True)
        return response

    def _begins_archived_copy(self, id: str, url: str, body: bytes) -> bool:
        record = self.archive.store.get(id)
        for file in record.document.files if record else ():
            if file["url"] == url and file["size"] > len(body):
                with suppress(MissingFileError):
                    return self.archive.files.get(file["path"]).startswith(body)
        return False

    async def _fetch(self, url: str, referer: str) -> Response:
        if not self.site.fetches_file(url):
            advice = f'to fetch it, add "{urlsplit(url).netloc}" to the spider\'s `hosts`'
            raise _Missing(f"it is on another site; {advice}", temporary=False)
        request = Request(
            url,
            callback=NO_CALLBACK,
            headers={"Referer": referer},
            meta={"download_maxsize": self.limit, "download_timeout": TIMEOUT_SECONDS},
        )
        try:
            response = await self.crawler.engine.download_async(request)
        except DownloadCancelledError as error:
            raise _Missing(_too_large(self.limit), temporary=False) from error
        except Exception as error:
            ruled_out = isinstance(error, IgnoreRequest) and "Forbidden by robots" in str(error)
            raise _Missing(describe(error), temporary=not ruled_out) from error
        if response.status != 200:
            raise _Missing(f"HTTP {response.status}", temporary=response.status not in GONE)
        if not response.body:
            raise _Missing("the site sent nothing", temporary=True)
        if is_web_page(response.body):
            says_gone = bool(_NOT_FOUND.search(page_text(response)))
            raise _Missing("the site sent a web page in its place", temporary=not says_gone)
        return response


def _offered_suffix(response: Response) -> str:
    header = (response.headers.get("Content-Disposition") or b"").decode("latin-1")
    return next(filter(None, map(known_suffix, re.split('[";]', header))), "")
