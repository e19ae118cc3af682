"""Quicker forms of small steps that Scrapy takes a dozen times or more for each page."""

from collections.abc import Awaitable
from typing import Any

from pydispatch import dispatcher  # type: ignore[import-untyped]
from scrapy.http import Headers, Response
from scrapy.signalmanager import SignalManager

from scrapy_nhsa.core.stock import is_stock
from scrapy_nhsa.engine.speed import Method

_ANY_SENDER = id(dispatcher.Any)


def stats_attribute(plain: Method) -> Method:
    """Scrapy's way to find any member of its stats collector raises and catches an exception."""
    find = object.__getattribute__

    def quick(self: object, name: str) -> Any:
        if name == "_stats":
            return find(self, name)
        return find(self, "__dict__").get("_cached_" + name) or plain(self, name)

    return quick


def header_name(plain: Method) -> Method:
    """`Headers.normkey`. Most names are bytes already."""
    if not is_stock(Headers._tobytes):
        return plain

    def quick(self: Headers, key: Any) -> Any:
        return key.title() if type(key) is bytes and type(self) is Headers else plain(self, key)

    return quick


def header_value(plain: Method) -> Method:
    """`Headers.normvalue`. Most values are bytes already, alone or in a list."""
    if not is_stock(Headers._tobytes):
        return plain

    def quick(self: Headers, value: Any) -> Any:
        only = value[0] if type(value) is list and len(value) == 1 else value
        if type(only) is bytes and type(self) is Headers:
            return [only]
        return [] if value is None else plain(self, value)

    return quick


def awaitable(plain: Method) -> Method:
    """Most downloader middlewares return None or a response, which Scrapy probes in three ways."""

    def quick(result: Any, _warn: str | None = None) -> Awaitable[Any]:
        is_ready = result is None or isinstance(result, Response)
        return _ready(result) if is_ready else plain(result, _warn=_warn)

    return quick


async def _ready(result: Any) -> Any:
    return result


def receivers(plain: Method) -> Method:
    """PyDispatcher merges four lists of receivers, of which nearly always three are empty."""

    def quick(sender: object, signal: object) -> Any:
        listed = _only_receivers(sender, signal)
        return plain(sender, signal) if listed is None else listed

    return quick


def send_signal(plain: Method) -> Method:
    """`SignalManager.send_catch_log`. Nothing listens to half of a page's signals."""

    def quick(self: SignalManager, signal: Any, **named: Any) -> Any:
        if "sender" not in named and _only_receivers(self.sender, signal) == ():
            return []
        return plain(self, signal, **named)

    return quick


def _only_receivers(sender: object, signal: object) -> Any:
    """Those of this very sender and signal. None if something listens to any sender or signal."""
    by_signal = dispatcher.connections.get(id(sender), {})
    if dispatcher.Any in by_signal or _ANY_SENDER in dispatcher.connections:
        return None
    return by_signal.get(signal, ())
