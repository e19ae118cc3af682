"""Tries each thing that the crawl assumes of the site, in about ten requests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from scrapy import Request

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.sites.articles import ArticleReader, FileLink
from scrapy_nhsa.sites.cursor import ListCursor, ListRow
from scrapy_nhsa.sites.politeness import is_unavailable
from scrapy_nhsa.sites.replies import is_web_page
from scrapy_nhsa.sites.urls import Site, is_file
from scrapy_nhsa.sites.visitor import LeadsAway, VisitError, Visitor

MAX_ARTICLES = 5
"""So many articles are opened at most, in search of an attachment."""

Verdict = Literal["ok", "FAILED", "skipped"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The result of one check, as one line of the report."""

    subject: str
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject + ': ':14}{self.detail}"


@dataclass(frozen=True)
class SiteCheck:
    """Asks the site as the crawl would, one request at a time, and reports each finding."""

    site: Site
    read_article: ArticleReader
    visitor: Visitor
    report: Callable[[CheckResult], object]
    verifies: bool

    async def run(self, cursors: Sequence[ListCursor]) -> None:
        """Run every check. `cursors` stand at the top of the lists to try."""
        if not await self._connection_and_robots():
            return
        rows = [await self._newest_rows(cursor) for cursor in cursors]
        longer = [x for x, has in zip(cursors, rows, strict=True) if has and x.step != "complete"]
        for cursor in {type(getattr(x, "profile", x)): x for x in reversed(longer)}.values():
            await self._older_rows(cursor)  # Of one list for each way of paging.
        if not longer:
            self._say("Older rows", "skipped", "no column that was read is longer than its page")
        found = await self._articles([row for each in rows for row in each])
        if found:
            await self._attachment(*found)
        else:
            self._say("Attachment", "skipped", "no article that was read has one")

    async def _connection_and_robots(self) -> bool:
        """The first request shows whether the site can be reached at all."""
        base = self.site.base
        try:
            response = await self.visitor.robots(base)
        except VisitError as error:
            self._say("Connection", "FAILED", f"cannot reach {base}: {error}")
            return False
        if not base.startswith("https:"):
            self._say("TLS", "skipped", f"{base} is plain HTTP")
        elif self.verifies:
            self._say("TLS", "ok", f"the certificate of {base} is valid")
        else:
            self._say("TLS", "skipped", "DOWNLOAD_VERIFY_CERTIFICATES is off")
        if self.visitor.user_agent is None:
            self._say("robots.txt", "skipped", "ROBOTSTXT_OBEY is off")
        elif is_unavailable(response):
            self._say("robots.txt", "FAILED", f"HTTP {response.status}, which forbids every page")
            return False
        elif response.status == 200:
            self._say("robots.txt", "ok", "it is there, and each request below is held against it")
        else:
            self._say("robots.txt", "ok", f"HTTP {response.status}, so it sets no rules")
        return True

    async def _newest_rows(self, cursor: ListCursor) -> list[ListRow]:
        subject = f"Column {cursor.label}"
        try:
            rows = await self.visitor.next_rows(cursor, self.site)
        except NhsaError as error:
            self._say(subject, "FAILED", f"{cursor.url}: {error}")
            return []
        of = "" if cursor.total is None else f" of {cursor.total}"
        self._say(subject, "ok", f"its page shows {len(rows)}{of} rows")
        if unlinked := [row.title for row in rows if not row.url]:
            detail = f"{len(unlinked)} row(s) have no link that can be read: {unlinked[0]!r}"
            self._say(subject, "FAILED", detail)
        return rows

    async def _older_rows(self, cursor: ListCursor) -> None:
        url = cursor.request().url
        try:
            rows = await self.visitor.next_rows(cursor, self.site)
        except NhsaError as error:
            self._say("Older rows", "FAILED", f"{url}: {error}")
        else:
            self._say("Older rows", "ok", f"{len(rows)} more of column {cursor.label}")

    async def _articles(self, rows: list[ListRow]) -> tuple[FileLink, str] | None:
        """Read the newest articles until one has a file. Return it, and the article's URL."""
        rows = [row for row in rows if self.site.has_content(row.url) and not is_file(row.url)]
        if not rows:
            self._say("Article", "skipped", "no list that was read names one")
        for url, title in [(row.url, row.title) for row in rows[:MAX_ARTICLES]]:
            try:
                page = await self.visitor.page(Request(url), self.site)
                article = self.read_article(page.text, url=page.url, site=page.site, title=title)
            except LeadsAway:
                continue
            except NhsaError as error:
                self._say("Article", "FAILED", f"{url}: {error}")
                continue
            counts = f"{len(article.text)} characters, {len(article.attachments)} attachment(s)"
            self._say("Article", "ok", f"{url} has {counts}")
            if files := [file for file in article.attachments if self.site.owns(file.url)]:
                return files[0], url
        return None

    async def _attachment(self, file: FileLink, referer: str) -> None:
        try:
            body = (await self.visitor.fetch(Request(file.url, headers={"Referer": referer}))).body
            if not body or is_web_page(body):
                raise VisitError(
                    f"the site sent {'a web page' if body else 'nothing'} in its place"
                )
        except NhsaError as error:
            self._say("Attachment", "FAILED", f"{file.url}: {error}")
        else:
            self._say("Attachment", "ok", f"{file.url} has {len(body):,} bytes")

    def _say(self, subject: str, verdict: Verdict, detail: str) -> None:
        self.report(CheckResult(subject, verdict, detail))
