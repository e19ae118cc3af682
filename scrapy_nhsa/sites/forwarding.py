"""Follows a page that forwards the browser, as far as it stays on the site."""

from html import escape
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response

from scrapy_nhsa.documents.html.links import forwarding_target
from scrapy_nhsa.sites.urls import Site, is_file

PAGE = "nhsa_page"
"""The meta key that marks a request for a list or an article, and not for a file."""


class Forwarded(IgnoreRequest):
    """The page leads to another site, or to a file. That address has not been asked for."""

    def __init__(self, url: str) -> None:
        super().__init__(f"it forwards to {url}")
        self.url = url


class ForwardingMiddleware:
    """Makes a page that forwards by script look like one that forwards by `meta` refresh.

    Its place is just above MetaRefreshMiddleware (580), which does the following.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._site: Site = vars(crawler.spider)["site"]

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Response:
        """Turn a script that only forwards into the `meta` element that says the same."""
        if PAGE in request.meta and response.status == 200 and isinstance(response, HtmlResponse):
            target = forwarding_target(response.text)
            if target and self._site.resolve(target, response.url) not in (None, response.url):
                refresh = f'<meta http-equiv="refresh" content="0;url={escape(target)}">'
                return response.replace(body=refresh, encoding="utf-8")
        return response


def refuse_to_leave(request: Request, site: Site) -> None:
    """Raise Forwarded if a page's request has been redirected to another site, or to a file."""
    if PAGE in request.meta and (asked := request.meta.get("redirect_urls")):
        url = site.resolve(request.url) or request.url
        is_same_host = url.split("/")[2:3] == asked[0].split("/")[2:3]
        if not (is_same_host or site.owns(url)) or (is_file(url) and not is_file(asked[0])):
            raise Forwarded(url)
