"""Asks a site for single pages as the crawl would, for `check` and `add`."""

from collections.abc import Awaitable, Callable
from urllib.parse import urljoin

from scrapy import Request
from scrapy.http import HtmlResponse, Response
from scrapy.robotstxt import ProtegoRobotParser
from scrapy.utils.response import get_meta_refresh

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.html.links import forwarding_target
from scrapy_nhsa.documents.html.text import page_text
from scrapy_nhsa.sites.cursor import ListCursor, ListReply, ListRow
from scrapy_nhsa.sites.politeness import describe, is_unavailable, refusal_in
from scrapy_nhsa.sites.urls import Site

MAX_HOPS = 5
MAX_REFRESH_SECONDS = 10

Download = Callable[[Request], Awaitable[Response]]
"""It follows no redirect."""


class VisitError(NhsaError):
    """The site did not answer as the crawl expects."""


class RefusedVisit(VisitError):
    """The site does not serve crawlers."""


class LeadsAway(VisitError):
    """The page forwards to another site, which has not been asked."""

    def __init__(self, url: str) -> None:
        super().__init__(f"it forwards to {url}")
        self.url = url


class Visitor:
    """Fetches single pages of a site.

    `user_agent` is the name under which robots.txt is obeyed, or None to ignore that file.
    """

    def __init__(self, download: Download, user_agent: str | None) -> None:
        self._download, self.user_agent = download, user_agent
        self._robots: dict[str, Response] = {}

    async def robots(self, url: str) -> Response:
        """The robots.txt of a URL's host, which is asked for once."""
        if (address := urljoin(url, "/robots.txt")) not in self._robots:
            self._robots[address] = await self._follow(Request(address), self._send)
        return self._robots[address]

    async def fetch(self, request: Request, site: Site | None = None) -> Response:
        """A reply with status 200. With `site`, no redirect is followed that leaves it."""

        async def send(hop: Request) -> Response:
            if site and hop is not request and not site.owns(site.resolve(hop.url) or ""):
                raise LeadsAway(hop.url)
            await self._obey_robots(hop.url)
            return await self._send(hop)

        response = await self._follow(request, send)
        if refusal := refusal_in(response):
            raise RefusedVisit(f"the site refused access ({refusal})")
        if response.status != 200:
            raise VisitError(f"HTTP {response.status}")
        return response

    async def page(self, request: Request, site: Site) -> ListReply:
        response = await self.fetch(request, site)
        return ListReply(page_text(response), response.url, site)

    async def next_rows(self, cursor: ListCursor, site: Site) -> list[ListRow]:
        """Ask as the crawl would, until the cursor has moved on. Raises NhsaError."""
        read = cursor.read
        while cursor.step != "complete":
            try:
                reply = await self.page(cursor.request(), site)
            except VisitError as error:
                if cursor.step == "page" or isinstance(error, RefusedVisit):
                    raise
                cursor.recover(str(error))
                continue
            rows, part = cursor.advance(reply)
            if part and part.end > read:  # After a bad page, the cursor begins again at the top.
                return rows
        return []

    async def _obey_robots(self, url: str) -> None:
        if self.user_agent is None:
            return
        robots = await self.robots(url)
        if is_unavailable(robots):
            raise VisitError(f"robots.txt answers HTTP {robots.status}, which forbids every page")
        rules = ProtegoRobotParser(robots.body if robots.status == 200 else b"", None)
        if not rules.allowed(url, self.user_agent):
            raise VisitError("robots.txt forbids it")

    async def _send(self, request: Request) -> Response:
        try:
            return await self._download(request)
        except Exception as error:
            raise VisitError(describe(error)) from error

    async def _follow(self, request: Request, send: Download) -> Response:
        for _ in range(MAX_HOPS):
            response = await send(request)
            url = Site("", "").resolve(_target(response), response.url)
            if not (url and _target(response)) or (url == response.url and response.status == 200):
                return response
            request = request.replace(url=url) if response.status in (307, 308) else Request(url)
        raise VisitError(f"it forwards more than {MAX_HOPS} times")


def _target(response: Response) -> str:
    if 300 <= response.status < 400:
        return (response.headers.get("Location") or b"").decode(errors="replace")
    if response.status != 200 or not isinstance(response, HtmlResponse):
        return ""
    seconds, url = get_meta_refresh(response)
    is_soon = seconds is not None and seconds < MAX_REFRESH_SECONDS
    return url if url and is_soon else forwarding_target(response.text)
