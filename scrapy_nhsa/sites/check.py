"""Tries each thing that the crawl assumes of the site, in about ten requests."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from scrapy import Request
from scrapy.http import Response
from scrapy.robotstxt import ProtegoRobotParser

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.text import page_text
from scrapy_nhsa.jcms.articles import FileLink, is_challenge, is_web_page, parse_article
from scrapy_nhsa.jcms.cursor import ColumnCursor
from scrapy_nhsa.jcms.lists import ColumnPage, Row, parse_column, parse_window
from scrapy_nhsa.sites.collector import list_request
from scrapy_nhsa.sites.politeness import REFUSING, describe
from scrapy_nhsa.sites.urls import Site, is_file

MAX_ARTICLES = 5
"""So many articles are opened at most, in search of an attachment."""

Verdict = Literal["ok", "FAILED", "skipped"]


@dataclass(frozen=True, slots=True)
class Finding:
    """The result of one check, as one line of the report."""

    subject: str
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject + ':':14}{self.detail}"


class _Failed(NhsaError):
    """The site did not answer as the crawl expects."""


class SiteCheck:
    """Asks the site as the crawl would, one request at a time, and reports each finding.

    `user_agent` is the name under which robots.txt is obeyed, or None to ignore that file.
    """

    def __init__(
        self,
        site: Site,
        download: Callable[[Request], Awaitable[Response]],
        report: Callable[[Finding], object],
        *,
        user_agent: str | None,
        verifies: bool,
    ) -> None:
        self._site, self._download, self._report = site, download, report
        self._user_agent, self._verifies = user_agent, verifies
        self._robots = ProtegoRobotParser(b"", None)

    async def run(self, columns: Sequence[int]) -> None:
        if not await self._connection_and_robots():
            return
        pages = {column: page for column in columns if (page := await self._column(column))}
        longer = [column for column, page in pages.items() if page.total > len(page.rows)]
        if longer:
            await self._older_rows(longer[0], pages[longer[0]])
        else:
            self._say("Older rows", "skipped", "no column that was read is longer than its page")
        found = await self._articles([row for page in pages.values() for row in page.rows])
        if found:
            await self._attachment(*found)
        else:
            self._say("Attachment", "skipped", "no article that was read has one")

    async def _connection_and_robots(self) -> bool:
        """The first request shows whether the site can be reached at all."""
        base = self._site.base
        try:
            response = await self._download(Request(f"{base}/robots.txt"))
        except Exception as error:
            self._say("Connection", "FAILED", f"cannot reach {base}: {describe(error)}")
            return False
        if not base.startswith("https:"):
            self._say("TLS", "skipped", f"{base} is plain HTTP")
        elif self._verifies:
            self._say("TLS", "ok", f"the certificate of {base} is valid")
        else:
            self._say("TLS", "skipped", "DOWNLOAD_VERIFY_CERTIFICATES is off")
        if self._user_agent is None:
            self._say("robots.txt", "skipped", "ROBOTSTXT_OBEY is off")
        elif response.status == 200:
            self._robots = ProtegoRobotParser(response.body, None)
            self._say("robots.txt", "ok", "it is there, and each request below is held against it")
        else:
            self._say("robots.txt", "ok", f"HTTP {response.status}, so it sets no rules")
        return True

    async def _column(self, column: int) -> ColumnPage | None:
        subject, url = f"Column {column}", self._site.column_url(column)
        try:
            page = parse_column(await self._text(Request(url)), url=url, site=self._site)
            if page.total and not page.rows:
                raise _Failed(f"it counts {page.total} rows, and shows none that can be read")
        except NhsaError as error:
            self._say(subject, "FAILED", f"{url}: {error}")
            return None
        self._say(subject, "ok", f"its page shows {len(page.rows)} of {page.total} rows")
        return page

    async def _older_rows(self, column: int, page: ColumnPage) -> None:
        """Ask for the second window with the page's tokens, and failing that with plain numbers."""
        problems = []
        for plain, form in ((False, "the page's tokens"), (True, "plain numbers")):
            try:
                rows = await self._window(column, page, plain=plain)
            except NhsaError as error:
                problems.append(f"with {form}, {error}")
            else:
                detail = f"{len(rows)} more of column {column}, asked for with {form}"
                self._say("Older rows", "ok", detail)
                return
        endpoint = f"{self._site.base}{page.endpoint}"
        self._say("Older rows", "FAILED", f"{endpoint}: {'; '.join(problems)}")

    async def _window(self, column: int, page: ColumnPage, *, plain: bool) -> list[Row]:
        cursor = ColumnCursor(column)
        cursor.take_page(page, [self._site.document_id(row.url, column) for row in page.rows])
        cursor.step, cursor.plain = "window", plain
        request = list_request(cursor, self._site)
        rows = parse_window(await self._text(request), url=request.url, site=self._site).rows
        if not rows:
            raise _Failed("the reply has no rows")
        if rows[0] == page.rows[0]:
            raise _Failed("the reply repeats the newest rows")
        return rows

    async def _articles(self, rows: list[Row]) -> tuple[FileLink, str] | None:
        """Read the newest articles until one has a file. Return it, and the article's URL."""
        urls = [row.url for row in rows if self._site.owns(row.url) and not is_file(row.url)]
        if not urls:
            self._say("Article", "skipped", "no list that was read names one")
        for url in urls[:MAX_ARTICLES]:
            try:
                article = parse_article(await self._text(Request(url)), url=url, site=self._site)
            except NhsaError as error:
                self._say("Article", "FAILED", f"{url}: {error}")
                continue
            counts = f"{len(article.text)} characters, {len(article.attachments)} attachment(s)"
            self._say("Article", "ok", f"{url} has {counts}")
            if files := [file for file in article.attachments if self._site.owns(file.url)]:
                return files[0], url
        return None

    async def _attachment(self, file: FileLink, referer: str) -> None:
        try:
            body = (await self._fetch(Request(file.url, headers={"Referer": referer}))).body
            if not body or is_web_page(body):
                raise _Failed(f"the site sent {'a web page' if body else 'nothing'} in its place")
        except NhsaError as error:
            self._say("Attachment", "FAILED", f"{file.url}: {error}")
        else:
            self._say("Attachment", "ok", f"{file.url} has {len(body):,} bytes")

    async def _fetch(self, request: Request) -> Response:
        if self._user_agent is not None and not self._robots.allowed(request.url, self._user_agent):
            raise _Failed("robots.txt forbids it")
        try:
            response = await self._download(request)
        except Exception as error:
            raise _Failed(describe(error)) from error
        if response.status in REFUSING:
            raise _Failed(f"the site refused access (HTTP {response.status})")
        if response.status != 200:
            raise _Failed(f"HTTP {response.status}")
        return response

    async def _text(self, request: Request) -> str:
        response = await self._fetch(request)
        text = page_text(response)
        if is_web_page(response.body) and "<datastore" not in text and is_challenge(text):
            raise _Failed("the site refused access (a page of scripts only)")
        return text

    def _say(self, subject: str, verdict: Verdict, detail: str) -> None:
        self._report(Finding(subject, verdict, detail))
