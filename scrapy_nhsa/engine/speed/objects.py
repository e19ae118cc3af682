"""Quicker forms of small methods that Scrapy calls many times for each page."""

from collections.abc import Callable
from inspect import signature
from typing import Any, TypeAlias
from weakref import ref

import parsel
from scrapy import Selector
from scrapy.http import HtmlResponse, Response, TextResponse

Method: TypeAlias = Callable[..., Any]

_KNOWN_PARSEL = "1.12."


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


def selector_init(plain: Method) -> Method:
    """Each result of a query passes through two constructors, which are meant for whole pages."""
    theirs = getattr(parsel.Selector.__init__, "__globals__", {}).get("__name__")
    if theirs != parsel.Selector.__module__ or not parsel.__version__.startswith(_KNOWN_PARSEL):
        return plain
    no_root = signature(plain).parameters["root"].default

    def quick(
        self: Any,
        response: Any = None,
        text: Any = None,
        type: Any = None,
        root: Any = no_root,
        *,
        _expr: Any = None,
        namespaces: Any = None,
        **more: Any,
    ) -> None:
        is_result = response is text is None and root is not no_root and type in ("html", "xml")
        if is_result and namespaces and not more and self.__class__ is Selector:
            self.root, self.type, self._expr = root, type, _expr
            self.response, self._text, self._huge_tree = None, None, True
            self.namespaces = self._default_namespaces | namespaces
        else:
            plain(self, response, text, type, root, _expr=_expr, namespaces=namespaces, **more)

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
    home = getattr(Response.follow, "__globals__", {})
    if home.get("__name__") != Response.__module__:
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
        first = callback, method, headers, body, cookies, meta
        if type(url) is not str or type(self) is not HtmlResponse:
            rest = encoding, priority, dont_filter, errback, cb_kwargs, flags
            return plain(self, url, *first, *rest)
        encoding = self.encoding if encoding is None else encoding
        rest = encoding, priority, dont_filter, errback, flags, cb_kwargs  # Another order.
        return home["Request"](self.urljoin(url), *first, *rest)

    return quick
