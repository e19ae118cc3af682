"""Asks for pages that ought to be there, to tell some bad pages from a site that is down."""

from collections.abc import Iterable

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http.request import NO_CALLBACK

PROBE = "nhsa_probe"
"""The meta key of a probe. It is sent once, and its failure is nobody's error."""


async def serves_any(crawler: Crawler, urls: Iterable[str]) -> bool:
    """Whether the site serves one of the pages. It is asked for one after the other."""
    for url in urls:
        request = Request(url, NO_CALLBACK, meta={PROBE: True, "dont_retry": True})
        try:
            if (await crawler.engine.download_async(request)).status == 200:
                return True
        except Exception:  # Whatever the failure, the page was not served.
            continue
    return False
