"""The two-phase spider: first every column's list, then each document."""

from collections.abc import AsyncIterator, Container, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from twisted.python.failure import Failure

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.session import Archive
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.engine import RunSpec, run_of
from scrapy_nhsa.jcms import nhsa
from scrapy_nhsa.jcms.articles import Article, FileLink, file_article, parse_article
from scrapy_nhsa.jcms.cursor import ColumnCursor, ListError
from scrapy_nhsa.leases.ops import Requeue
from scrapy_nhsa.sites import progress
from scrapy_nhsa.sites.arguments import read_columns, read_refresh, read_site, read_withdraw
from scrapy_nhsa.sites.catalog import Catalog
from scrapy_nhsa.sites.collector import Collector, list_request
from scrapy_nhsa.sites.documents import assemble, link_document
from scrapy_nhsa.sites.downloads import GONE, MAX_FILES, Download, Downloader
from scrapy_nhsa.sites.failures import explain, request_of, status_of
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.outdated import Outdated
from scrapy_nhsa.sites.pages import keep_page
from scrapy_nhsa.sites.recorder import RunRecorder
from scrapy_nhsa.sites.replies import whole_text
from scrapy_nhsa.sites.review import WithdrawalReview
from scrapy_nhsa.sites.urls import is_file, listed_column

Requests = AsyncIterator[Request]
Items = AsyncIterator[dict[str, Any]]

DETAILS = "detail_crawling"


class SiteSpider(Spider):
    """A subclass gives a `name`, the site's `home` and its `categories`.

    Arguments: `columns`, by number or name; `refresh`, `all` or a number of days; `withdraw`,
    how many withdrawals the operator confirms.
    """

    home: ClassVar[str]
    categories: ClassVar[Mapping[int, str]]
    """The columns to read by default: the name of each, by its number."""

    def __init__(
        self, crawler: Crawler, *, columns: str = "", refresh: str = "", withdraw: str = ""
    ) -> None:
        super().__init__()
        options = Options(crawler.settings)
        self.site = site = read_site(options, self.home)
        self._further = nhsa.FURTHER_COLUMNS if self.home == nhsa.HOME else {}
        self.columns = read_columns(str(columns), self.categories, self._further)
        since, confirmed = read_refresh(str(refresh), now().date()), read_withdraw(str(withdraw))
        self.run_arguments = {
            "columns": ",".join(map(str, self.columns)),
            "refresh": refresh,
            "NHSA_BASE_URL": site.base,
        } | ({"withdraw": str(confirmed)} if confirmed else {})
        self._page_limit = _mebibytes(options, "NHSA_MAX_PAGE_MB", 10)
        file_limit = _mebibytes(options, "NHSA_MAX_FILE_MB", 100)
        self.run_spec = RunSpec(
            request_for_link=self.request_for_link,
            two_phase=True,
            manual_outcomes=True,
            binds_arguments=False,
            extension=progress.COLUMNS_LUA,
        )
        self._run = run_of(crawler)
        self.recorder = RunRecorder(crawler, self.name)
        self._catalog = Catalog(Archive.of(crawler), site, self.name)
        self._collector = Collector(site, self._catalog, self.categories, since)
        self._downloader = Downloader(crawler, site, self.recorder, file_limit)
        self.review = WithdrawalReview(crawler, site, self._catalog, self.recorder, confirmed)
        self.failing_again: list[str] = []
        """The URLs that an earlier run queued, and that have failed in this one."""

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        # A callback yields one thing at most, and Scrapy would start 100 tasks to take it.
        settings.set("CONCURRENT_ITEMS", 1, "command")

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        kwargs.pop("_job", None)  # Scrapyd's.
        if unknown := sorted(kwargs.keys() - {"columns", "refresh", "withdraw"}):
            takes = "-a columns=, -a refresh= and -a withdraw="
            raise SettingError(f"{cls.name} takes {takes}, not {unknown[0]}=")
        return super().from_crawler(crawler, crawler, *args, **kwargs)

    @property
    def _reading(self) -> progress.Reading:
        return progress.reading_of(self._run.snapshot)

    # For the downloader middlewares

    async def is_outdated(self, request: Request) -> bool:
        """Whether it is a list request of an earlier reading, or for a page that left the lists."""
        if "state" in request.cb_kwargs:
            return request.meta.get("reading") != self._reading.id
        link = request.cb_kwargs.get("link")
        if isinstance(link, Link) and link.collected_at and self._run.snapshot.phase == DETAILS:
            with self.recorder.storing():
                holdings = await self._catalog.holdings(self._stage)
                return holdings.has_left(self.site.document_id(link.url, link.column_id))
        return False

    async def sample_articles(self, excluded: Container[str]) -> list[str]:
        with self.recorder.storing():
            return await self._catalog.sample(excluded)
        return []

    # Link collection. Each column has one request at a time, which carries its cursor.

    async def start(self) -> Requests:
        if self._run.problem:  # It could not open, and ends as soon as it is idle.
            return
        for column in self.columns:
            yield self._list_request(ColumnCursor(column))

    def _list_request(self, cursor: ColumnCursor) -> Request:
        return list_request(
            cursor,
            self.site,
            callback=self.parse_list,
            errback=self.list_failed,
            cb_kwargs={"state": dict(vars(cursor))},
            meta={"download_maxsize": self._page_limit, "reading": self._reading.id},
            dont_filter=True,
        )

    async def parse_list(self, response: Response, state: dict[str, Any]) -> Requests:
        assert response.request
        if await self.is_outdated(response.request):
            return
        cursor, lease = ColumnCursor(**state), self._run.lease(response.request)
        try:
            with self.recorder.storing():
                await self._collector.take(response, cursor, lease, self._reading.id)
        except (LayoutError, ListError) as error:
            self._fail_list(response.request, cursor.column, *self._explain(error))
            return
        self.review.list_read()
        if cursor.step != "complete" and not lease.revoked:
            yield self._list_request(cursor)

    async def list_failed(self, failure: Failure) -> Request | None:
        """No list request is kept as failed: the next run reads the lists anyway."""
        request = request_of(failure)
        if await self.is_outdated(request):
            self._run.lease(request).handled()
            return None
        cursor = ColumnCursor(**request.cb_kwargs["state"])
        kind, message = self._explain(failure.value)
        if kind == "http_error" and cursor.step == "window":  # It may be the tokens, too.
            try:
                cursor.take_failure(message)
            except ListError as error:
                kind, message = self._explain(error)
            else:
                self._run.lease(request).handled()
                return self._list_request(cursor)
        elif status_of(failure) in GONE:
            message = f"the site has no column {cursor.column}: its page answers {message}"
        else:
            message = f"the list of column {cursor.column} cannot be read: {message}"
        self._fail_list(request, cursor.column, kind, message)
        return None

    def _fail_list(self, request: Request, column: int, kind: str, message: str) -> None:
        category = self.categories.get(column) or self._further.get(column, "")
        progress.fail_list(self._run.lease(request), column, category=category, error=message)
        self._fail(request, kind, message, keep=False)

    # Detail crawling

    def request_for_link(self, entry: Mapping[str, Any]) -> Request:
        link = self._read_link(entry)
        has_page = self._has_content(link.url) and not is_file(link.url)
        return Request(
            link.url if has_page else f"data:,{link.url}",  # Answered with no download.
            self.parse_document if has_page else self.parse_row,
            errback=self.document_failed,
            cb_kwargs={"link": link},
            meta={"download_maxsize": self._page_limit},
            dont_filter=True,
        )

    def _read_link(self, entry: Mapping[str, Any]) -> Link:
        read = {
            int(x.column): x.category for x in progress.columns_of(self._run.snapshot) if x.category
        }
        return Link.read(entry, self.site, {**self._further, **read, **self.categories})

    def _has_content(self, url: str) -> bool:
        """Whether a row's URL is ours to archive: not another site, a column or the home page."""
        return self.site.owns(url) and not listed_column(url) and url != f"{self.site.base}/"

    async def parse(self, response: Response) -> AsyncIterator[Request | dict[str, Any]]:
        """For a URL that was put into `url_queue` by hand: a column's page, or an article."""
        assert response.request
        if column := listed_column(response.url):
            async for request in self.parse_list(response, {"column": column}):
                yield request
            return
        try:
            link = self._read_link({"url": response.url})
        except ValueError as error:
            self._fail(response.request, "bad_entry", str(error), fault=False, keep=False)
            return
        async for item in self.parse_document(response, link):
            yield item

    async def parse_document(self, response: Response, link: Link) -> Items:
        assert response.request
        self.review.page_served()
        with self.recorder.storing():
            id = self.site.document_id(link.url, link.column_id)
            await self._catalog.page_found(id, self._stage)
        try:
            article = parse_article(whole_text(response), url=response.url, site=self.site)
        except LayoutError as error:
            self._fail(response.request, *self._explain(error), keep=link.is_article)
            return
        if document := await self._document(response.request, link, article):
            stores = self.recorder.archive.store, self.recorder.archive.files
            keeping = partial(keep_page, *stores, document.id, response, article, self.site)
            if page := await self.recorder.call(keeping):
                yield replace(document, page=page).to_dict()

    async def parse_row(self, response: Response, link: Link) -> Items:
        """For a row that leads to no article: a file is its attachment, all else only a link."""
        assert response.request
        if self._has_content(link.url):
            article = file_article(FileLink(link.url, link.title))
            if document := await self._document(response.request, link, article):
                yield document.to_dict()
        elif id := await self._id_of(link):
            self._run.lease(response.request).crawled(link.url)
            yield link_document(id, link).to_dict()

    async def document_failed(self, failure: Failure) -> None:
        request = request_of(failure)
        link: Link = request.cb_kwargs["link"]
        if isinstance(failure.value, Outdated):
            self.logger.info("No list names %s any more, so it is dropped.", link.url)
            self._run.lease(request).handled()
            progress.drop(self._run.lease(request), link.url)
        elif status_of(failure) in GONE:
            await self._gone(request, link, self._explain(failure.value)[1])
        else:
            self._fail(request, *self._explain(failure.value))

    async def _gone(self, request: Request, link: Link, message: str) -> None:
        """Keep the page as failed, for the review. A list may name one before it is built."""
        id = self.site.document_id(link.url, link.column_id)
        with self.recorder.storing():
            holdings = await self._catalog.holdings(self._stage)
            self.review.page_gone()
            keep = holdings.is_listed(id) or holdings.is_current(id)
            self._fail(request, "gone", message, fault=False, keep=keep)
            if not keep:
                progress.drop(self._run.lease(request), link.url)

    @property
    def _stage(self) -> str:
        return f"{self._run.snapshot.phase} {self._reading.id}"

    async def _id_of(self, link: Link) -> str | None:
        """None if the archive has failed."""
        with self.recorder.storing():
            return await self._catalog.id_of(link.url, link.column_id, self._stage)
        return None

    async def _document(self, request: Request, link: Link, article: Article) -> Document | None:
        """Save the article's files. None if that fails, or the lease was given up meanwhile."""
        if len(article.attachments) + len(article.images) > MAX_FILES:
            self._fail(request, "too_large", f"the page has more than {MAX_FILES:,} files")
            return None
        if not (id := await self._id_of(link)):
            return None
        lease = self._run.lease(request)
        saved: dict[FileLink, Download] = {}
        for file in (*article.attachments, *article.images):
            read = file in article.text_files
            download = await self._downloader.save(file, id=id, referer=link.url, read=read)
            if download is None or lease.revoked:
                return None
            saved[file] = download
        for file, download in saved.items():
            if error := download.file.get("error"):
                message = f"the file {file.name!r} of {id} is not saved: {error}"
                if download.temporary:
                    self._fail(request, "file_error", message)
                else:
                    self.recorder.log(f"{file.url}: {message}", fault=False)
                    self._run.report("file_missing", file.url, message)
        lease.crawled(link.url)

        return assemble(id, link, article, saved)

    # Failures

    def _explain(self, error: BaseException | None) -> tuple[str, str]:
        assert error
        return explain(error, page_limit=self._page_limit)

    def _fail(
        self, request: Request, kind: str, message: str, *, fault: bool = True, keep: bool = True
    ) -> None:
        if not (lease := self._run.lease(request)).revoked:
            asked = request.meta.get("redirect_urls", ())
            place = f"{asked[0]}, redirected to {request.url}" if asked else request.url
            self.recorder.log(f"{place}: {message}", fault=fault)
            requeue = Requeue.NEXT_RUN if keep else Requeue.NEVER
            lease.fail(kind, message, fault=fault, requeue=requeue)
            link = request.cb_kwargs.get("link")
            if fault and keep and link and link.collected_at < self._reading.began_at:
                self.failing_again.append(link.url)


def _mebibytes(options: Options, name: str, default: float) -> int:
    return round(options.number(name, default, minimum=0.001) * 2**20)
