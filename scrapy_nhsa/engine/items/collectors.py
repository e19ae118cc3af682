"""Feeds the extensions that collect items on `item_scraped` from the journal, on one worker.

Any other handler that collects items holds state, as a spider may: see `Gatherers`.
"""

import asyncio
from contextlib import suppress
from typing import Any

from pydispatch.errors import DispatcherKeyError  # type: ignore[import-untyped]
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.signalmanager import SignalManager

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.traits.handlers import (
    may_keep,
    reads_the_response,
    starts_afresh,
    stores_as_it_closes,
)
from scrapy_nhsa.engine.traits.script import filled_for_script, keeps_for_script

_ENDINGS = (signals.spider_closed, signals.engine_stopped)
_OTHER_RESULTS = (signals.item_dropped, signals.response_received, signals.response_downloaded)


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
            if any(map(_collects, self._handlers(extension, signals.item_scraped)))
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
    """The handlers that may keep items, and that `Collectors` has not taken.

    A script's function is one. Each needs real responses, or cannot be told from its script.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._found: list[Any] = []

    def why(self) -> str:
        """Find them once the spider has opened, and name the first, or else such a spider."""
        spider, self._found = self._crawler.spider, self._find()
        if self._found:
            name = getattr(self._found[0], "__qualname__", type(self._found[0]).__name__)
            return f"`{name}` may collect its items"
        if container := filled_for_script(spider):
            return f"it fills `{container}` for its script"
        call = stores_as_it_closes(type(spider))
        return f"it calls `{call}` only as it closes" if call else ""

    def are_of_a_script(self) -> bool:
        """Whether a handler or the spider may keep items for use after the crawl."""
        extensions = self._crawler.extensions.middlewares
        owners = [_owner(handler) for handler in self._find()]
        return any(
            owner not in extensions or keeps_for_script(type(owner)) for owner in owners
        ) or bool(filled_for_script(self._crawler.spider))

    def mute(self) -> None:
        """On a worker that stands by: keep what would save their empty part from the ending."""
        for signal in _ENDINGS:
            for ending in internals.receivers(self._crawler, signal):
                if self._saves(ending):
                    with suppress(DispatcherKeyError):  # It listens to every crawler.
                        self._crawler.signals.disconnect(ending, signal)

    def _find(self) -> list[Any]:
        crawler = self._crawler
        components = [
            *crawler.extensions.middlewares,
            *internals.downloader_middlewares(crawler),
            *internals.spider_middlewares(crawler),
        ]
        handlers = internals.receivers(crawler, signals.item_scraped) + [
            handler
            for signal in _OTHER_RESULTS
            for handler in internals.receivers(crawler, signal)
            if _owner(handler) not in components
        ]
        # What the spider keeps is seen as it changes.
        return [each for each in handlers if _owner(each) is not crawler.spider and may_keep(each)]

    def _saves(self, ending: Any) -> bool:
        owner, used = _owner(ending), _names_in(ending)
        return "stop" not in used and any(  # A script may stop its reactor there.
            owner is _owner(handler) and (owner is not None or used & _names_in(handler))
            for handler in self._found
        )


def _collects(handler: Any) -> bool:
    """Whether an extension's handler may keep items, and the journal can feed it."""
    return may_keep(handler) and not reads_the_response(handler)


def _names_in(handler: object) -> set[str]:
    code = getattr(handler, "__code__", None)
    return {code.co_name, *code.co_names, *code.co_freevars} if code else set()


def _owner(handler: object) -> object:
    return getattr(handler, "__self__", None)
