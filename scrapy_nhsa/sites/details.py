"""Detail crawling: makes a document of each link, and judges each page that fails."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response, TextResponse
from scrapy.http.request import NO_CALLBACK

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.withdrawals import find_missing
from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.engine import RunHandle
from scrapy_nhsa.sites import progress
from scrapy_nhsa.sites.articles import NEXT_PAGE, Article, ArticleReader, FileLink, file_article
from scrapy_nhsa.sites.documents import assemble, link_document
from scrapy_nhsa.sites.downloads import MAX_FILES, Download, Downloader
from scrapy_nhsa.sites.failures import FailureReporter
from scrapy_nhsa.sites.forwarding import PAGE
from scrapy_nhsa.sites.known import KnownDocuments
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.pages import keep_page
from scrapy_nhsa.sites.politeness import describe
from scrapy_nhsa.sites.recorder import RunRecorder
from scrapy_nhsa.sites.replies import CutOffError, whole_text
from scrapy_nhsa.sites.urls import Site, is_file

FILES_NOT_SAVED = "files/not_saved"
"""The stat of the files that are missing, although that does not fail the run."""
_SHORT_PAGE = 32 * 1024
_NO_DOCUMENT = re.compile(r"(?i)\b(?:log-?in|sso|error|40[34]|maintenance|weihu|captcha|waf)\b")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DocumentBuilder:
    """Builds the document of a link, with its files.

    Each method sets the outcome of the request's lease, and gives the document to archive, if any.
    Those that use a store raise StorageError if it fails.
    """

    run: RunHandle
    site: Site
    read_article: ArticleReader
    known: KnownDocuments
    downloader: Downloader
    recorder: RunRecorder
    failures: FailureReporter

    async def from_page(self, response: Response, link: Link) -> Document | None:
        """Parse an article's page, save its files, and keep its HTML."""
        request = response.request
        assert request
        id, link = await self.known.identify(link)
        await self.known.page_found(id)
        if file_type(response.body) and not isinstance(response, TextResponse):
            return await self.from_row(request, link, is_a_file=True)
        read = partial(self.read_article, title=link.title)
        try:
            article = await self._read(response, read)
            if article.further_pages:
                response = await self._with_further_pages(response, article.further_pages)
                article = await self._read(response, read)
        except LayoutError as error:
            # A link of no column may not be meant as a document, so it gets no other try.
            self.failures.fail(request, *self.failures.explain(error), keep=link.column_id > 0)
            return None
        if not (document := await self._with_files(request, id, link, article)):
            return None
        archive = self.recorder.archive
        page = await archive.call(
            keep_page, archive.store, archive.files, id, response, article, self.site, read
        )
        return await self.known.follow_move(replace(document, page=page))

    async def from_row(
        self, request: Request, link: Link, *, target: str = "", is_a_file: bool = False
    ) -> Document | None:
        """Build the document of a row that leads to no article, or that forwards to `target`.

        A file is its attachment, and all else only a link.
        """
        id, link = await self.known.identify(link)
        url = target or link.url
        if self.site.has_content(url) and (is_a_file or is_file(url)):
            article = file_article(FileLink(url, link.title))
            document = await self._with_files(request, id, link, article)
            return document and await self.known.follow_move(document)
        if target and _NO_DOCUMENT.search(urlsplit(target).path):
            self.failures.fail(request, "request_error", f"it forwards to {target}")
            return None
        self.run.lease(request).crawled(link.url)
        archive = self.recorder.archive
        last = await archive.call(archive.store.get, id) if target else None
        if last and not (last.damaged or last.document.is_link):
            logger.info("%s now forwards to %s. The archived copy stays.", link.url, target)
            return last.document
        return await self.known.follow_move(link_document(id, link, url))

    async def gone(self, request: Request, link: Link, message: str) -> None:
        """Keep the page as failed, for the review. A list may name one before it is built.

        One that is withdrawn or a confirmed dead link is no failure, though each run asks for it.
        """
        id = self.site.document_id(link.url, link.column_id)
        inventory = await self.known.inventory()
        is_missing = bool(find_missing(inventory, [id]))
        keep = inventory.may_withdraw(id) if inventory.is_current(id) else is_missing
        self.failures.fail(request, "gone", message, fault=False, keep=keep)
        if not keep:
            progress.drop(self.run.lease(request), link.url)

    async def _read(self, response: Response, read: ArticleReader) -> Article:
        """A long page is read in a thread, as a long table takes seconds."""
        reading = partial(read, whole_text(response), url=response.url, site=self.site)
        return reading() if len(response.body) < _SHORT_PAGE else await asyncio.to_thread(reading)

    async def _with_further_pages(self, first: Response, urls: Sequence[str]) -> Response:
        """All the pages of an article as one reply. Raises LayoutError if one is not served."""
        bodies = [first.body]
        for url in urls:
            request = Request(url, NO_CALLBACK, meta={PAGE: True})
            try:
                page = await self.run.crawler.engine.download_async(request)
            except Exception as error:
                raise CutOffError(f"its page {url} fails: {describe(error)}") from error
            if page.status != 200 or not whole_text(page):
                raise CutOffError(f"its page {url} answers HTTP {page.status}, with no text")
            bodies.append(page.body)
        return first.replace(body=NEXT_PAGE.encode().join(bodies))

    async def _with_files(
        self, request: Request, id: str, link: Link, article: Article
    ) -> Document | None:
        """Save the article's files. None if they are too many, or the lease is given up."""
        if len(article.attachments) + len(article.images) > MAX_FILES:
            self.failures.fail(request, "too_large", f"the page has more than {MAX_FILES:,} files")
            return None
        lease = self.run.lease(request)
        saved: dict[FileLink, Download] = {}
        for file in (*article.attachments, *article.images):
            read = file in article.text_files
            saved[file] = await self.downloader.save(file, id=id, referer=link.url, read=read)
            if lease.revoked:
                return None
        broken = {file.url for file, download in saved.items() if download.temporary}
        if broken and (broken := broken - (await self.known.inventory()).dead_links):
            await self.known.files_failed(id, broken)
        for file, download in saved.items():
            if error := download.file.get("error"):
                message = f"the file {file.name!r} of {id} is not saved: {error}"
                if file.url in broken:
                    self.failures.fail(request, "file_error", message)
                else:
                    self.recorder.log(f"{file.url}: {message}", fault=False)
                    self.run.report("file_missing", file.url, message)
                    self.run.crawler.stats.inc_value(FILES_NOT_SAVED)
        lease.crawled(link.url)
        return assemble(id, link, article, saved)
