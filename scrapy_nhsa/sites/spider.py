"""The two-phase spider: first every list, then each document."""

import zlib
from collections.abc import AsyncIterator, Awaitable, Container, Mapping, Sequence
from typing import Any, ClassVar, Self

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from twisted.python.failure import Failure

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.folder import refuse_demo_folder
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.engine import RunSpec, run_of
from scrapy_nhsa.sites import any_article, components, progress
from scrapy_nhsa.sites.arguments import origin_of, read_columns, read_refresh, read_withdraw
from scrapy_nhsa.sites.collector import LinkCollector
from scrapy_nhsa.sites.cursor import Column, ListCursor, ListReadError, Profile
from scrapy_nhsa.sites.details import DocumentBuilder
from scrapy_nhsa.sites.downloads import Downloader
from scrapy_nhsa.sites.failures import FailureReporter, request_of, status_of
from scrapy_nhsa.sites.forwarding import PAGE, Forwarded
from scrapy_nhsa.sites.known import KnownDocuments
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.outdated import Outdated
from scrapy_nhsa.sites.recorder import RunRecorder
from scrapy_nhsa.sites.review import WithdrawalReview
from scrapy_nhsa.sites.urls import Site, is_file

Item = dict[str, Any]

DETAILS = "detail_crawling"


class SiteSpider(Spider):
    """Archives a site's documents. A subclass gives a `name`, the site's `home` and its `lists`.

    Arguments: `columns`, by name; `refresh`, `all` or a number of days; `withdraw`, the
    withdrawals and dead links that the operator confirms.
    """

    home: ClassVar[str]
    """The site's scheme and host."""
    title: ClassVar[str] = ""
    """What readers call the site."""
    lists: ClassVar[Sequence[Column]] = ()
    body: ClassVar[str] = ""
    """A CSS selector of an article's body, where that is not found by itself."""
    hosts: ClassVar[Sequence[str]] = ()
    """Further hosts whose pages and files are archived. All others are only linked."""
    only_linked: ClassVar[Sequence[str]] = ()
    """Rows whose URL holds one of these lead to no article, and are archived as links."""
    guarded: ClassVar[bool] = False
    """Whether it reaches a private address only if `NHSA_TASK_ALLOW_HOSTS` names it."""
    full_reading_days: ClassVar[int] = 7
    """How often every page of a list is read. In between, its new rows and its length are."""
    read_article = staticmethod(any_article.read_article)

    def __init__(
        self, crawler: Crawler, *, columns: str = "", refresh: str = "", withdraw: str = ""
    ) -> None:
        super().__init__()
        options = Options(crawler.settings)
        self.site = site = self.make_site(options)
        self.columns = self.choose_columns(str(columns))
        refuse_demo_folder(options.data_dir, site.base)
        since, confirmed = read_refresh(str(refresh), now().date()), read_withdraw(str(withdraw))
        self.run_arguments = {
            "columns": ",".join(map(str, self.columns)),
            "refresh": refresh,
            "NHSA_BASE_URL": site.base,
        } | ({"withdraw": confirmed} if confirmed else {})
        page_limit = _mebibytes(options, "NHSA_MAX_PAGE_MB", 10)
        file_limit = _mebibytes(options, "NHSA_MAX_FILE_MB", 100)
        self._page_meta = {"download_maxsize": page_limit, PAGE: True}
        self.run_spec = RunSpec(
            request_for_link=self.request_for_link,
            two_phase=True,
            manual_outcomes=True,
            binds_arguments=False,
            extension=progress.COLUMNS_LUA,
        )
        self._run = run = run_of(crawler)
        self.recorder = recorder = RunRecorder(crawler, self.name)
        self.failures = failures = FailureReporter(run, recorder, page_limit)
        self._known = known = KnownDocuments(run, site, self.name)
        self._collector = LinkCollector(site, known, since, self.full_reading_days)
        downloader = Downloader(crawler, site, recorder.archive, file_limit)
        self._builder = DocumentBuilder(
            run, site, self.read_article, known, downloader, recorder, failures
        )
        self.review = WithdrawalReview(crawler, site, known, recorder, confirmed)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        components.install(settings)
        if cls.guarded:
            components.guard(settings)

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        kwargs.pop("_job", None)  # Scrapyd's.
        if unknown := sorted(kwargs.keys() - {"columns", "refresh", "withdraw"}):
            takes = "-a columns=, -a refresh= and -a withdraw="
            raise SettingError(f"{cls.name} takes {takes}, not {unknown[0]}=")
        return super().from_crawler(crawler, crawler, *args, **kwargs)

    # What the subclass has declared. These need no crawl.

    @classmethod
    def make_site(cls, options: Options) -> Site:
        if not (home := origin_of(getattr(cls, "home", ""))):
            raise SettingError(f"{cls.name} needs a `home`, such as https://ybj.example.gov.cn")
        if isinstance(cls.hosts, str) or isinstance(cls.only_linked, str):
            raise SettingError(f"{cls.name}: `hosts` and `only_linked` are lists, in [brackets]")
        site = Site(home, home, cls.name, tuple(cls.hosts), cls.body, tuple(cls.only_linked))
        for column in cls.lists:
            if not (isinstance(column.profile, Profile) and site.resolve(column.url)):
                example = 'Column("政策文件", "/zcwj/", Trs())'
                raise SettingError(f"{cls.name}: write the list {column.name} as in {example}")
        return site

    @classmethod
    def column_names(cls) -> Mapping[int, str]:
        return {number: column.name for number, column in cls._numbered().items()}

    @classmethod
    def choose_columns(cls, text: str) -> list[int]:
        """The columns that the argument `columns` names."""
        return read_columns(text, cls.column_names(), any_number=False)

    @classmethod
    def column(cls, number: int) -> Column:
        return cls._numbered()[number]

    @classmethod
    def _numbered(cls) -> dict[int, Column]:
        """Each list by its `column_id`: nine digits, so that no other site's list has them."""
        numbered = {
            10**8 + zlib.crc32(f"{cls.name} {x.url} {x.profile.part}".encode()) % (9 * 10**8): x
            for x in cls.lists
        }
        if not 0 < len(cls.lists) == len({column.name for column in numbered.values()}):
            raise SettingError(f"{cls.name} needs `lists`, each with its own name and address")
        return numbered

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
                inventory = await self._known.inventory()
                return inventory.has_left(self.site.document_id(link.url, link.column_id))
        return False

    async def sample_articles(self, excluded: Container[str]) -> list[str]:
        with self.recorder.storing():
            return await self._known.sample(excluded)
        return []

    # Link collection. Each list has one request at a time, which carries its cursor.

    async def start(self) -> AsyncIterator[Request]:
        if self._run.problem:  # It could not open, and ends as soon as it is idle.
            return
        for number in self.columns:
            yield self._list_request(self.column(number).cursor(number, self.site))

    def _list_request(self, cursor: ListCursor) -> Request:
        return cursor.request().replace(
            callback=self.parse_list,
            errback=self.list_failed,
            cb_kwargs={"state": cursor.state},
            meta={**self._page_meta, "reading": self._reading.id},
            dont_filter=True,
        )

    def _cursor(self, state: Mapping[str, Any]) -> ListCursor:
        return self.column(state["column"]).profile.cursor(state)

    async def parse_list(self, response: Response, state: dict[str, Any]) -> Request | None:
        """Collect the links of a list's reply, and give the list's next request."""
        assert response.request
        if await self.is_outdated(response.request):
            return None
        return await self._read_list_reply(response.request, self._cursor(state), response)

    async def list_failed(self, failure: Failure) -> Request | None:
        """Try another way through the list, or fail it. The next run reads it again anyway."""
        request = request_of(failure)
        self._run.lease(request).handled()
        if await self.is_outdated(request):
            return None
        cursor = self._cursor(request.cb_kwargs["state"])
        kind, message = self.failures.explain(failure.value)
        if kind == "http_error" and cursor.step != "page":
            return await self._read_list_reply(request, cursor, message)
        if status_of(failure) in GONE:
            message = f"the site has no column {cursor.label}: its page answers {message}"
        else:
            message = f"{cursor.subject} cannot be read: {message}"
        self._fail_list(request, cursor, kind, message)
        return None

    async def _read_list_reply(
        self, request: Request, cursor: ListCursor, reply: Response | str
    ) -> Request | None:
        """Take a list's reply, or the words of its failure, and give the list's next request."""
        lease, name = self._run.lease(request), self.column(cursor.column).name
        try:
            with self.recorder.storing():
                await self._collector.collect(
                    reply, cursor, lease, name=name, reading=self._reading.id
                )
        except (LayoutError, ListReadError) as error:
            self._fail_list(request, cursor, *self.failures.explain(error))
            return None
        self.review.list_read()
        return None if cursor.step == "complete" or lease.revoked else self._list_request(cursor)

    def _fail_list(self, request: Request, cursor: ListCursor, kind: str, message: str) -> None:
        name = self.column(cursor.column).name
        progress.fail_list(self._run.lease(request), cursor.column, category=name, error=message)
        self.failures.fail(request, kind, message, keep=False)

    # Detail crawling

    def request_for_link(self, entry: Mapping[str, Any]) -> Request:
        """Make the request for a leased entry of `links_queue`."""
        link = self._read_link(entry)
        has_page = self.site.has_content(link.url) and not is_file(link.url)
        return Request(
            link.url if has_page else f"data:,{link.url}",  # Answered with no download.
            self.parse_document if has_page else self.parse_row,
            errback=self.document_failed,
            cb_kwargs={"link": link},
            meta=self._page_meta,
            dont_filter=True,
        )

    def _read_link(self, entry: Mapping[str, Any]) -> Link:
        columns = progress.columns_of(self._run.snapshot)
        read = {int(each.column): each.category for each in columns if each.category}
        return Link.read(entry, self.site, {**read, **self.column_names()})

    async def parse(self, response: Response) -> Request | Item | None:
        """Handle a URL that was put into `url_queue` by hand: a column's page, or an article."""
        assert response.request
        if number := self.site.listed_column(response.url):
            cursor = self.column(number).cursor(number, self.site)
            return await self._read_list_reply(response.request, cursor, response)
        try:
            link = self._read_link({"url": response.url})
        except ValueError as error:
            self.failures.fail(response.request, "bad_entry", str(error), fault=False, keep=False)
            return None
        return await self.parse_document(response, link)

    async def parse_document(self, response: Response, link: Link) -> Item | None:
        self.review.page_served()
        return await self._item(self._builder.from_page(response, link))

    async def parse_row(self, response: Response, link: Link) -> Item | None:
        assert response.request
        return await self._item(self._builder.from_row(response.request, link))

    async def document_failed(self, failure: Failure) -> Item | None:
        request, error = request_of(failure), failure.value
        link: Link = request.cb_kwargs["link"]
        self._run.lease(request).handled()
        if isinstance(error, Forwarded):
            return await self._item(self._builder.from_row(request, link, target=error.url))
        if isinstance(error, Outdated):
            self.logger.info("No list names %s any more, so it is dropped.", link.url)
            progress.drop(self._run.lease(request), link.url)
        elif status_of(failure) in GONE:
            self.review.page_gone()
            await self._item(self._builder.gone(request, link, self.failures.explain(error)[1]))
        else:
            self.failures.fail(request, *self.failures.explain(error))
        return None

    async def _item(self, making: Awaitable[Document | None]) -> Item | None:
        with self.recorder.storing():
            if document := await making:
                return document.to_dict()
        return None


def _mebibytes(options: Options, name: str, default: float) -> int:
    return round(options.number(name, default, minimum=0.001) * 2**20)
