"""Quicker forms of small methods that Scrapy calls many times for each page."""

from collections.abc import Callable
from typing import Any, TypeAlias

from scrapy import Selector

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
