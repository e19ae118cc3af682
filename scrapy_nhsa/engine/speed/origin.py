"""Tells a library's function from one that a project has put in its place."""

from collections.abc import Callable
from typing import Any, TypeAlias

Method: TypeAlias = Callable[..., Any]

_LIBRARIES = {"scrapy", "parsel", "w3lib", "lxml", "urllib", "pydispatch"}
_OURS = __name__.rpartition(".")[0]


def is_a_librarys(function: object) -> bool:
    """Whether nothing has replaced it."""
    return _home(function).partition(".")[0] in _LIBRARIES


def are_unchanged(*functions: object) -> bool:
    """Whether each is a library's, or our quicker form of it."""
    return all(is_a_librarys(each) or _home(each).startswith(_OURS) for each in functions)


def _home(function: object) -> str:
    """The name of its module. A wrapper may have copied `__module__`, but not the globals."""
    if isinstance(function, property):
        function = function.fget
    function = getattr(function, "__func__", function)
    return str(getattr(function, "__globals__", {}).get("__name__", type(function).__module__))
