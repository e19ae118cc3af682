"""Tells stock code, as a library ships it, from what a project has patched or subclassed.

A shortcut around Scrapy's code gives the same result only while that code is stock. The quicker
functions of `engine/speed/` count as stock, since they stand for it.
"""

from inspect import isfunction

_LIBRARIES = {"scrapy", "parsel", "w3lib", "lxml", "urllib", "pydispatch", "twisted"}
_QUICKER = "scrapy_nhsa.engine.speed."


def is_stock(*functions: object) -> bool:
    """Whether each function, method or property was defined by a library."""
    return all(_is_stock_module(_home(each)) for each in functions)


def is_stock_class(cls: type) -> bool:
    """Whether it is a library's, with none of its methods patched."""
    methods = (each for base in cls.__mro__ for each in vars(base).values() if isfunction(each))
    return _is_stock_module(cls.__module__) and is_stock(*methods)


def _is_stock_module(name: str) -> bool:
    return name.partition(".")[0] in _LIBRARIES or name.startswith(_QUICKER)


def _home(function: object) -> str:
    """The name of its module. A wrapper may have copied `__module__`, but not the globals."""
    if isinstance(function, property):
        function = function.fget
    function = getattr(function, "__func__", function)
    return str(getattr(function, "__globals__", {}).get("__name__", type(function).__module__))
