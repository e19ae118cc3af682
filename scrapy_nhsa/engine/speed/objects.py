"""Quicker forms of small methods that Scrapy calls many times for each page."""

from collections.abc import Callable
from time import monotonic_ns
from typing import Any, TypeAlias
from weakref import ref

import parsel
from lxml import etree
from scrapy import Selector
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.utils.trackref import live_refs

Method: TypeAlias = Callable[..., Any]

KNOWN_PARSEL = "1.12.1"
_LIBRARIES = {"scrapy", "parsel", "w3lib", "lxml", "urllib"}


def is_a_librarys(function: object) -> bool:
    """Whether the project has not replaced it. Its wrapper may have copied `__module__`."""
    home = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
    return home.partition(".")[0] in _LIBRARIES


def stats_attribute(plain: Method) -> Method:
    """Scrapy's way to find any member of its stats collector raises and catches an exception."""
    find = object.__getattribute__

    def quick(self: object, name: str) -> Any:
        if name == "_stats":
            return find(self, name)
        return find(self, "__dict__").get("_cached_" + name) or plain(self, name)

    return quick


def selector_get(plain: Method) -> Method:
    """parsel tries to serialise a text or an attribute as an element first."""

    def quick(self: Selector) -> Any:
        root = self.root
        return root if type(root) is str else plain(self)

    return quick


def selector_xpath(plain: Method) -> Method:
    """parsel passes each result of a query through constructors that are meant for whole pages."""
    constructors = Selector.__new__, Selector.__init__, parsel.Selector.__init__
    if not (parsel.__version__ == KNOWN_PARSEL and all(map(is_a_librarys, constructors))):
        return plain
    compiled, new = parsel.selector._get_xpath_evaluator, object.__new__

    def quick(self: Any, query: Any, namespaces: Any = None, **variables: Any) -> Any:
        is_usual = type(self) is Selector and namespaces is None and not variables
        if not (is_usual and self.type in ("html", "xml") and etree.iselement(self.root)):
            return plain(self, query, namespaces, **variables)
        try:
            found = compiled(query, self.namespaces, self._lxml_smart_strings)(self.root)
        except etree.XPathError:
            return plain(self, query)  # For its message.
        kind, namespaces = self.type, self._default_namespaces | self.namespaces
        live: Any = live_refs.get(Selector, {})  # What `prefs()` of the telnet console shows.
        results, now = self.selectorlist_cls(), monotonic_ns()
        for node in found if isinstance(found, list) else [found]:
            each: Any = new(Selector)
            each.root, each.type, each._expr = node, kind, query
            each.response, each._text, each._huge_tree = None, None, True
            each.namespaces, live[each] = namespaces.copy(), now
            results.append(each)
        return results

    return quick


def last_result(plain: Method) -> Method:
    """For a function whose result Scrapy keeps for each response, in a slow weak dictionary."""
    last: tuple[Callable[[], object], Any] = (lambda: None, None)

    def quick(self: TextResponse) -> Any:
        nonlocal last
        response, result = last
        if response() is not self:
            last = ref(self), (result := plain(self))
        return result

    return quick


def follow(plain: Method) -> Method:
    """Scrapy hands thirteen arguments through two methods, each time by their names."""
    if not is_a_librarys(Response.follow):
        return plain
    home = Response.follow.__globals__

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
        if type(url) is not str or type(self) is not HtmlResponse:
            first = callback, method, headers, body, cookies, meta, encoding, priority
            return plain(self, url, *first, dont_filter, errback, cb_kwargs, flags)
        return home["Request"](
            self.urljoin(url), callback, method, headers, body, cookies, meta,
            self.encoding if encoding is None else encoding,
            priority, dont_filter, errback, flags, cb_kwargs,
        )  # fmt: skip

    return quick


def declared_encoding(plain: Method) -> Method:
    """Each link of a page asks for it again."""
    of_headers_or_body = last_result(plain)
    return lambda self: self._encoding or of_headers_or_body(self)
