"""Quicker forms of the steps from a link to its request, of which a page takes a hundred.

Each does the usual case in one function, and leaves any other to Scrapy's.
"""

from collections.abc import Callable
from importlib import import_module
from time import monotonic_ns
from typing import Any
from weakref import ref

from scrapy import Request, Selector
from scrapy.http import HtmlResponse, Response, TextResponse
from w3lib.html import HTML5_WHITESPACE

from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.engine.speed import Method, selectors, urls

_REQUEST, _RESPONSE, _TEXT = (
    vars(import_module(f"scrapy.http.{name}")) for name in ("request", "response", "response.text")
)
"""The globals of Scrapy's modules, where a project may put its own functions at any time."""


def _nobody() -> None:
    """Stands for a weak reference before there is one."""


def new(plain: Method) -> Method:
    """`object_ref.__new__` goes through two weak dictionaries to list a request as live."""
    live, forget = selectors.live_table(Request)
    empty = object.__new__

    def quick(cls: type, *args: Any, **kwargs: Any) -> Any:
        if cls is not Request:
            return plain(cls)
        request = empty(Request)
        live[ref(request, forget)] = monotonic_ns()
        return request

    return quick


def init(plain: Method) -> Method:
    """`Request.__init__`, for a GET request with no body, headers, cookies or flags."""
    set_url, set_body = Request._set_url, Request._set_body
    if not is_stock(set_url, set_body, vars(Request)["encoding"]):
        return plain
    safe_url, longest = urls.remembered_safe_url, urls.LONGEST

    def quick(
        self: Request,
        url: Any,
        callback: Any = None,
        method: Any = "GET",
        headers: Any = None,
        body: Any = None,
        cookies: Any = None,
        meta: Any = None,
        encoding: Any = "utf-8",
        priority: Any = 0,
        dont_filter: Any = False,
        errback: Any = None,
        flags: Any = None,
        cb_kwargs: Any = None,
    ) -> None:
        if (
            type(self) is Request
            and Request._set_url is set_url
            and _REQUEST["safe_url_string"] is urls.safe_url_string
            and type(url) is type(method) is type(encoding) is str
            and len(url) <= longest
            and method == "GET"
            and headers is body is cookies is flags is None
            and (meta is None or (type(meta) is dict and "verbatim_url" not in meta))
            and type(priority) is int
            and (callback is None or callable(callback))
            and (errback is None or callable(errback))
            and "://" in (safe := safe_url(url, encoding))
        ):
            self._url, self._encoding, self.method = safe, encoding, "GET"
            self.callback, self.errback = callback, errback
            self.priority, self.dont_filter, self._body = priority, dont_filter, b""
            self._meta = meta.copy() if meta else None
            self._cb_kwargs = dict(cb_kwargs) if cb_kwargs else None
            self._headers = self._cookies = self._flags = None
        else:
            first = callback, method, headers, body, cookies, meta, encoding, priority
            plain(self, url, *first, dont_filter, errback, flags, cb_kwargs)

    return quick


def urljoin(plain: Method) -> Method:
    """`TextResponse.urljoin` looks the page's base up in a weak dictionary for each link."""
    last: tuple[Callable[[], object], urls.Bases | None] = (_nobody, None)
    join, needed, longest = urls.remembered_join, urls.base_needed, urls.LONGEST

    def quick(self: TextResponse, url: Any) -> Any:
        nonlocal last
        page, bases = last
        if page() is not self:
            is_usual = _TEXT["urljoin"] is join.__wrapped__ and is_stock(_TEXT["urljoin"])
            bases = urls.bases(_TEXT["get_base_url"](self)) if is_usual else None
            last = ref(self), bases
        if bases and type(url) is str and len(url) <= longest:
            return join(bases[needed(url)], url)
        return plain(self, url)

    return quick


def encoding(plain: property) -> property:
    """`TextResponse.encoding` looks for the declared one again for each link."""
    last: tuple[Callable[[], object], str | None] = (_nobody, None)

    def quick(self: TextResponse) -> Any:
        nonlocal last
        if type(self) is not HtmlResponse or self._encoding:
            return plain.__get__(self)
        page, declared = last
        if page() is not self:
            last = ref(self), (declared := self._declared_encoding())
        return declared or self._body_inferred_encoding()

    return property(quick)


def follow(plain: Method) -> Method:
    """`TextResponse.follow` hands thirteen arguments through two methods, by their names."""
    if not is_stock(Response.follow):
        return plain

    def quick(
        self: TextResponse,
        url: Any,
        callback: Any = None,
        method: Any = "GET",
        headers: Any = None,
        body: Any = None,
        cookies: Any = None,
        meta: Any = None,
        encoding: Any = None,
        priority: Any = 0,
        dont_filter: Any = False,
        errback: Any = None,
        cb_kwargs: Any = None,
        flags: Any = None,
    ) -> Any:
        if not (
            type(url) is str and type(self) is HtmlResponse and _RESPONSE["Request"] is Request
        ):
            first = callback, method, headers, body, cookies, meta, encoding, priority
            return plain(self, url, *first, dont_filter, errback, cb_kwargs, flags)
        url, request = self.urljoin(url), Request.__new__(Request)
        Request.__init__(  # As `Request(...)` would call it, but for a detour through C.
            request, url, callback, method, headers, body, cookies, meta,
            self.encoding if encoding is None else encoding,
            priority, dont_filter, errback, flags, cb_kwargs,
        )  # fmt: skip
        return request

    return quick


def follow_all(plain: Method) -> Method:
    """`TextResponse.follow_all` makes a selector of each result of its query, only to read it."""
    queries = TextResponse.css, TextResponse.xpath, Selector.css, Selector.xpath
    if not (selectors.is_known() and is_stock(*queries, _TEXT["_url_from_selector"])):
        return plain

    def quick(self: TextResponse, *args: Any, css: Any = None, xpath: Any = None, **kw: Any) -> Any:
        is_one_query = not args and "urls" not in kw and (css is None) != (xpath is None)
        if is_one_query and (css or xpath) and type(self) is HtmlResponse:
            page = self.selector
            found = selectors.nodes(page, xpath or page._css2xpath(css))
            if found is not None:
                return plain(self, _links_in(found), **kw)
        return plain(self, *args, css=css, xpath=xpath, **kw)

    return quick


def _links_in(nodes: list[Any]) -> list[str]:
    """The texts among `nodes`, and the `href` of each `<a>` or `<link>` that has one."""
    links = [
        node.get("href") if getattr(node, "tag", None) in ("a", "link") else node for node in nodes
    ]
    return [link.strip(HTML5_WHITESPACE) for link in links if isinstance(link, str)]
