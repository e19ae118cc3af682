"""Feeds the extensions that collect items on `item_scraped` from the journal, on one worker.

Any other handler that collects items holds state, as a spider may: see `Gatherers`.
"""

import asyncio
import traceback
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydispatch.errors import DispatcherKeyError  # type: ignore[import-untyped]
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.signalmanager import SignalManager

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.items.traits import (
    collects,
    filled_by,
    gathered_by,
    starts_afresh,
    stores_as_it_closes,
)
from scrapy_nhsa.engine.state.snapshot import is_own

_ENDINGS = (signals.spider_closed, signals.engine_stopped)


class Collectors:
    """The extensions that collect items. Only the worker with the pipelines calls their handlers.

    The other workers never close them, as each would write its own part over the whole.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._signals = crawler, SignalManager(object())
        self._endings: list[tuple[Any, object]] = []
        self._has_opened = asyncio.Event()
        self.extensions = [
            extension
            for extension in crawler.extensions.middlewares
            if any(map(collects, self._handlers(extension, signals.item_scraped)))
        ]

    def install(self) -> None:
        connections = self._crawler.signals
        for extension in self.extensions:
            taken = [signals.item_scraped, *_ENDINGS]
            taken += [signals.spider_opened] if starts_afresh(type(extension)) else []
            for signal in taken:
                for handler in self._handlers(extension, signal):
                    connections.disconnect(handler, signal)
                    if signal in _ENDINGS:
                        self._endings.append((handler, signal))
                    else:
                        self._signals.connect(handler, signal)
        connections.connect(self._opened, signals.spider_opened)

    async def open(self) -> None:
        await self._signals.send_catch_log_async(signals.spider_opened, spider=self._crawler.spider)

    async def give(self, item: Any, response: Response | None) -> None:
        await self._has_opened.wait()  # Their handlers of that may empty what they collect.
        await self._signals.send_catch_log_async(
            signals.item_scraped, item=item, response=response, spider=self._crawler.spider
        )

    def close(self) -> None:
        """Have the collectors told of the crawl's end, once the stats are complete."""
        for handler, signal in self._endings:
            self._crawler.signals.connect(handler, signal)

    def _opened(self) -> None:
        self._has_opened.set()

    def _handlers(self, extension: object, signal: object) -> list[Any]:
        receivers = internals.receivers(self._crawler, signal)
        return [each for each in receivers if getattr(each, "__self__", None) is extension]


class Gatherers:
    """The handlers of `item_scraped` that keep items, and that `Collectors` has not taken.

    A script's function is one. Each needs real responses, or cannot be told from its script.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._found: list[tuple[Any, set[str]]] = []

    def why(self) -> str:
        """Find them once the spider has opened, and name the first, or else such a spider."""
        crawler, self._found = self._crawler, self._find()
        if not self._found:
            if names := _filled_for_the_script(type(crawler.spider)):
                return f"it fills `{min(names)}` for its script"
            call = stores_as_it_closes(type(crawler.spider))
            return f"it calls `{call}` only as it closes" if call else ""
        handler = self._found[0][0]
        return f"`{getattr(handler, '__qualname__', type(handler).__name__)}` collects its items"

    def are_of_a_script(self, pipelines: Iterable[type]) -> bool:
        """Whether items may be used after the crawl.

        That is so if a handler is not an extension's, or if the spider or one of `pipelines` fills
        a container that the script names.
        """
        if any(map(_filled_for_the_script, [type(self._crawler.spider), *pipelines])):
            return True
        extensions = self._crawler.extensions.middlewares
        return any(_owner(handler) not in extensions for handler, _ in self._find())

    def mute(self) -> None:
        """On a worker that stands by: keep what would save their empty part from the ending."""
        for signal in _ENDINGS:
            for ending in internals.receivers(self._crawler, signal):
                if self._saves(ending):
                    with suppress(DispatcherKeyError):  # It listens to every crawler.
                        self._crawler.signals.disconnect(ending, signal)

    def _find(self) -> list[tuple[Any, set[str]]]:
        """Each handler, with the names under which it may keep items."""
        return [
            (handler, names)
            for handler in internals.receivers(self._crawler, signals.item_scraped)
            # What the spider keeps is seen as it changes.
            if _owner(handler) is not self._crawler.spider and (names := gathered_by(handler))
        ]

    def _saves(self, ending: Any) -> bool:
        code = getattr(ending, "__code__", None)
        used = {*code.co_names, *code.co_freevars} if code else set()
        return "stop" not in used and any(  # A script may stop its reactor there.
            _owner(ending) is _owner(handler) and (_owner(handler) is not None or used & names)
            for handler, names in self._found
        )


def _filled_for_the_script(cls: type) -> set[str]:
    """The containers that `cls` fills, and that the code which runs the event loop names."""
    named: set[object] = set()
    for frame, _ in traceback.walk_stack(None):
        if is_own(frame.f_globals.get("__name__", ""), frozenset()):
            code = frame.f_code
            keywords = [each for each in code.co_consts if isinstance(each, tuple)]
            named.update(code.co_names, code.co_varnames, code.co_cellvars, *keywords)
    return filled_by(cls) & named if named else set()


def _owner(handler: object) -> object:
    return getattr(handler, "__self__", None)
