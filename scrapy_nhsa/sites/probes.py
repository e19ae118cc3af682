"""Asks for pages that ought to be there, to tell some bad pages from a site that is down."""

from collections.abc import Iterable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

from scrapy_nhsa.sites.forwarding import PAGE

PROBE = "nhsa_probe"
"""The meta key of a probe. It is sent once, and its failure is nobody's error."""


async def status_at(crawler: Crawler, url: str) -> int | None:
    """The status of a page; None if there is no reply, or the page leads to another site."""
    request = Request(url, NO_CALLBACK, meta={PROBE: True, PAGE: True, "dont_retry": True})
    try:
        return (await crawler.engine.download_async(request)).status
    except Exception:  # Whatever the failure, the page was not served.
        return None


async def serves_any(crawler: Crawler, urls: Iterable[str]) -> bool:
    """Whether the site serves one of the pages. It is asked for one after the other."""
    for url in urls:
        if await status_at(crawler, url) == 200:
            return True
    return False
