"""Quicker forms of small methods that Scrapy calls many times for each page."""

from collections.abc import Callable
from typing import Any, TypeAlias
from weakref import ref

from scrapy import Selector
from scrapy.http import HtmlResponse, Response, TextResponse

Method: TypeAlias = Callable[..., Any]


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


def last_result(plain: Method) -> Method:
    """For a method whose result Scrapy keeps for each response, in a slow weak dictionary."""
    last: tuple[Callable[[], object], Any] = (lambda: None, None)

    def quick(self: TextResponse) -> Any:
        nonlocal last
        response, result = last
        if response() is not self:
            last = ref(self), (result := plain(self))
        return result

    return quick


def follow(plain: Method) -> Method:
    """Scrapy hands thirteen arguments through two methods, where most calls have two."""
    home = getattr(Response.follow, "__globals__", {})
    if home.get("__name__") != Response.__module__:
        return plain

    def quick(self: TextResponse, url: Any, callback: Any = None, *args: Any, **more: Any) -> Any:
        if args or more or type(url) is not str or type(self) is not HtmlResponse:
            return plain(self, url, callback, *args, **more)
        encoding = self.encoding
        return home["Request"](self.urljoin(url), callback, encoding=encoding)

    return quick
