"""Puts the quicker functions in the place of Scrapy's, for as long as a crawl runs."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import update_wrapper
from importlib import import_module
from inspect import isfunction
from typing import Any

import parsel
from scrapy import Request, signals
from scrapy.core.downloader import middleware
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response, TextResponse
from scrapy.linkextractors import lxmlhtml
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector
from scrapy.utils.trackref import object_ref

from scrapy_nhsa.core import garbage
from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.speed import links, logs, requests, selectors, steps, urls
from scrapy_nhsa.engine.speed.pages import ParsedPages

REPLACEMENTS: list[tuple[object, str, Callable[[Any], Any]]] = [
    (import_module("scrapy.http.request"), "safe_url_string", urls.quicker),
    (import_module("scrapy.utils.httpobj"), "urlparse", urls.quicker),
    (lxmlhtml, "canonicalize_url", urls.quicker),
    (lxmlhtml, "safe_url_string", urls.quicker),
    (lxmlhtml, "urljoin", urls.quicker),
    (lxmlhtml, "unique_list", links.unique),
    (lxmlhtml, "_collect_string_content", links.link_text),
    (lxmlhtml.LxmlParserLinkExtractor, "_iter_links", links.iter_links),
    (lxmlhtml.LxmlParserLinkExtractor, "_extract_links", links.extract_links),
    (lxmlhtml.LxmlLinkExtractor, "_process_links", links.process_links),
    (object_ref, "__new__", lambda plain: staticmethod(requests.new(plain))),
    (Request, "__init__", requests.init),
    (TextResponse, "urljoin", requests.urljoin),
    (TextResponse, "encoding", requests.encoding),
    (TextResponse, "follow", requests.follow),
    (TextResponse, "follow_all", requests.follow_all),
    (parsel.Selector, "xpath", selectors.xpath),
    (parsel.Selector, "get", selectors.get),
    (StatsCollector, "__getattribute__", steps.stats_attribute),
    (Headers, "normkey", steps.header_name),
    (Headers, "normvalue", steps.header_value),
    (middleware, "ensure_awaitable", steps.awaitable),
    (import_module("scrapy.utils.signal"), "getAllReceivers", steps.receivers),
    (SignalManager, "send_catch_log", steps.send_signal),
]
"""A module or class, a name in it, and what makes the quicker function from the one there."""


def replace_all() -> ExitStack:
    """Closing the result undoes it. What a project has replaced itself is left alone."""
    undo = ExitStack()
    for owner, name, make in REPLACEMENTS:
        plain: Any = vars(owner).get(name)
        if is_stock(plain):
            quick = make(plain)
            if quick is not plain and isinstance(owner, type) and isfunction(quick):
                update_wrapper(quick, plain)  # For its signature, and its name in error messages.
            setattr(owner, name, quick)
            undo.callback(_put_back, owner, name, plain, quick)
    return undo


def _put_back(owner: object, name: str, plain: object, quick: object) -> None:
    if vars(owner).get(name) is quick:
        setattr(owner, name, plain)


class _Crawls:
    """The replacements are the whole process's, so they stay until its last crawl has stopped."""

    def __init__(self) -> None:
        self._running = 0
        self._undo = ExitStack()
        self._pages = ParsedPages()

    def add(self, crawler: Crawler) -> None:
        if not self._running:
            self._undo = replace_all()
            self._undo.enter_context(garbage.fewer_collections())
            self._undo.enter_context(logs.only_wanted_records())
        self._running += 1
        crawler.signals.connect(self._received, signals.response_received)
        crawler.signals.connect(self._stopped, signals.engine_stopped)

    def _received(self, response: Response) -> None:
        garbage.count_bytes(len(response.body))
        self._pages.add(response)

    def _stopped(self) -> None:
        self._running -= 1
        if not self._running:
            self._undo.close()


_crawls = _Crawls()


def install(crawler: Crawler) -> None:
    if internals.allows(crawler, "functions"):
        _crawls.add(crawler)
