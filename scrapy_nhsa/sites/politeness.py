"""Waits when the site asks, and stops when it refuses or cannot be reached."""

import asyncio
import logging
import re
from typing import Self
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from scrapy_nhsa.core.http import GONE, retry_after
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.documents.html.text import page_text
from scrapy_nhsa.engine import RunHandle, RunSpec, run_of
from scrapy_nhsa.proxies.settings import is_pool_on
from scrapy_nhsa.sites.probes import PROBE, serves_any
from scrapy_nhsa.sites.replies import is_challenge, is_web_page
from scrapy_nhsa.sites.urls import Site

REFUSING = (403, 412, 429)
TRIES = 3
MAX_WAIT_SECONDS = 900
# Until the site has answered once, it gets two short tries; later, a longer run of failures.
FIRST_TIMEOUT_SECONDS = 10
FIRST_FAILURES = 2
LATER_FAILURES = 20
# After this many articles in a row were not served, the site is asked for a few others.
UNSERVED_ARTICLES = 15

logger = logging.getLogger(__name__)


class SiteRefusal(IgnoreRequest):
    """The site would not serve this request, however long we waited."""


class PolitenessMiddleware:
    """Backs off when the site asks, and stops the run when it refuses or is down.

    Its place is just above RetryMiddleware (550), so that it sees each try.
    Every wait holds for all workers. A refusal is never worked around. Pages that fail do so
    alone: the run stops only if the site also fails a probe for a page that it ought to serve.
    """

    def __init__(self, run: RunHandle, *, backoff: float, pooled: bool) -> None:
        self._run = run
        self._backoff = backoff
        self._pooled = pooled  # Then a failed connection says nothing about the site.
        self._reached = False
        self._failures = 0
        self._served = 0
        self._first_served = ""
        self._unserved_articles: set[str] = set()
        self._closed_hosts: dict[str, str] = {}
        self._probing = asyncio.Lock()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if RunSpec.of(crawler.spider).sources:  # Tasks are for many sites, and none may stop them.
            raise NotConfigured
        options = Options(crawler.settings)
        return cls(
            run_of(crawler),
            backoff=options.number("NHSA_BACKOFF_SECONDS", 5),
            pooled=is_pool_on(options),
        )

    @property
    def _on_trial(self) -> bool:
        """`scrapy shell` and `scrapy fetch` join no run, and show what the site sends."""
        return not self._run.snapshot.run

    @property
    def _site(self) -> Site | None:
        site = getattr(self._run.crawler.spider, "site", None)
        return site if isinstance(site, Site) else None

    def process_request(self, request: Request) -> None:
        if self._on_trial:
            return
        if self._run.problem:
            raise IgnoreRequest(self._run.problem)
        if reason := self._closed_hosts.get(urlparse_cached(request).netloc):
            raise SiteRefusal(reason)
        meta = request.meta
        if _is_for_robots(request):
            meta["dont_retry"] = True  # `_robots_failed` has to know the last try.
        if timeout := meta.get("full_timeout", meta.get("download_timeout")):
            hurried = not (self._reached or self._pooled)
            meta["full_timeout"] = timeout
            meta["download_timeout"] = min(timeout, FIRST_TIMEOUT_SECONDS) if hurried else timeout

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:
        is_ours = isinstance(exception, IgnoreRequest | DownloadCancelledError)
        if _is_for_robots(request) and not (is_ours or self._on_trial):
            tries = TRIES if self._reached else FIRST_FAILURES
            return self._robots_failed(request, self._cannot_reach(request, exception), tries)
        if is_ours or self._pooled or self._on_trial or PROBE in request.meta:
            return None
        self._failures += 1
        self._note_unserved(request)
        limit = LATER_FAILURES if self._reached else FIRST_FAILURES
        if self._failures >= limit and await self._is_shut_out(self._served):
            raise self._stop("unreachable", request, self._cannot_reach(request, exception))
        return None

    def _robots_failed(self, request: Request, message: str, most: int = TRIES) -> Request:
        """Ask again, or give the host up: while robots.txt fails, it forbids all (RFC 9309)."""
        if (tries := request.meta.get("robots_tries", 0) + 1) < most:
            return request.replace(meta={**request.meta, "robots_tries": tries})
        host = urlsplit(request.meta.get("redirect_urls", [request.url])[0]).netloc
        self._closed_hosts[host] = message
        raise self._stop("unreachable", request, message)

    async def process_response(self, request: Request, response: Response) -> Request | Response:
        url = urlparse_cached(request)
        if url.scheme == "data" or self._on_trial:
            return response
        self._reached, self._failures = True, 0
        # A robots.txt that is missing, or that may not be read, sets no rules (RFC 9309).
        refusal = "" if _is_for_robots(request) else refusal_in(response)
        tries = request.meta.get("refusals", 0) + 1
        wait = retry_after(response) if response.status >= 400 else 0
        if wait > MAX_WAIT_SECONDS:
            message = f"the site asks to be left alone for {wait:.0f} seconds; run again after that"
            raise self._stop("refused", request, message)
        if refusal and tries < TRIES and PROBE not in request.meta:
            wait = max(wait, self._backoff * 2 ** (tries - 1))
        if wait:
            logger.warning("%s from %s; waiting %g s", refusal or response.status, url.path, wait)
            await self._run.back_off(url.hostname or "", wait)
        if _is_for_robots(request) and is_unavailable(response):
            await asyncio.sleep(0 if wait else self._backoff)
            message = f"{request.url} answers HTTP {response.status}, which forbids every page"
            return self._robots_failed(request, f"{message}; run again later")
        if not refusal:
            if response.status == 200 and not _is_for_robots(request):
                self._note_served(request)
            return response
        if PROBE in request.meta:
            raise SiteRefusal(refusal)
        self._note_unserved(request)
        if tries < TRIES:
            meta = {**request.meta, "refusals": tries, "served_before": self._served}
            return request.replace(meta=meta, dont_filter=True)
        message = f"the site refused access ({refusal}) {TRIES} times"
        snapshot = self._run.snapshot
        more_to_ask = (
            snapshot.waiting + snapshot.links_waiting > 0 or len(self._unserved_articles) > 1
        )
        if more_to_ask and await self._is_shut_out(request.meta["served_before"]):
            raise self._stop("refused", request, f"{message}; run again later to resume")
        raise SiteRefusal(message)

    def _note_served(self, request: Request) -> None:
        self._served += 1
        if request.method == "GET":
            self._first_served = self._first_served or request.url
        if "link" in request.cb_kwargs:
            self._unserved_articles.clear()

    def _note_unserved(self, request: Request) -> None:
        if "link" in request.cb_kwargs:
            self._unserved_articles.add(request.url)

    async def _is_shut_out(self, served_before: int) -> bool:
        """Whether the site serves no article, or has served nothing since the count was that."""
        crawler, unserved = self._run.crawler, self._unserved_articles
        sample = getattr(crawler.spider, "sample_articles", None)
        async with self._probing:
            if len(unserved) >= UNSERVED_ARTICLES and sample:
                others = await sample(unserved)
                if others and not await serves_any(crawler, others):
                    return True
                unserved.clear()
            if self._served > served_before:
                return False
            return not await serves_any(crawler, filter(None, [self._first_served]))

    def _cannot_reach(self, request: Request, error: Exception) -> str:
        url, site = urlparse_cached(request), self._site
        message = f"cannot reach {url.scheme}://{url.netloc}: {describe(error)}."
        if site and site.body is not None:  # Only a JCMS spider reads NHSA_BASE_URL.
            return f"{message} Check the network, and whether the address opens in a browser"
        return (
            f"{message} Check the network and the address (NHSA_BASE_URL), or try the crawl with"
            " no network: `make demo`, or `scrapy nhsa demo`"
        )

    def _stop(self, kind: str, request: Request, message: str) -> IgnoreRequest:
        """End the run, unless the request is for one of the site's further hosts."""
        first, site = request.meta.get("redirect_urls", [request.url])[0], self._site
        if site and site.fetches_file(first) and not first.startswith(f"{site.base}/"):
            return SiteRefusal(message)
        self._run.abort(kind, request.url, message)
        return IgnoreRequest(message)


def is_unavailable(robots: Response) -> bool:
    """Whether a reply for robots.txt says "not now", and so nothing of its rules."""
    return robots.status >= 500 or robots.status == 429


def _is_for_robots(request: Request) -> bool:
    first = request.meta.get("redirect_urls", [request.url])[0]
    return bool(request.meta.get("dont_obey_robotstxt")) and first.endswith("/robots.txt")


def describe(error: BaseException) -> str:
    """A download's error in words, without the Twisted failures that Scrapy quotes."""
    text = str(error).strip()
    if causes := re.findall(r"<twisted\.python\.failure\.Failure [\w.]+: (.*?)\.?>[],]", text):
        text = f"the connection ended before a whole reply came ({causes[0]})"
    return (text.rstrip(".") or type(error).__name__) + certificate_advice(error)


def refusal_in(response: Response) -> str:
    """How the site refuses a crawler in this response; nothing, if it does not."""
    if response.status in REFUSING:
        return f"HTTP {response.status}"
    is_page = response.status not in GONE and is_web_page(response.body)
    if is_page and is_challenge(page_text(response)):
        return "a page of scripts only"
    return ""
