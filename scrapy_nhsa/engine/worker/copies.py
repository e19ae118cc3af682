"""Warns when callbacks change their copies of an object that several requests held together.

Under plain Scrapy those callbacks share the object, as when each adds a part to one item. A stored
request has a copy of its own, so such an item never becomes whole.
"""

import logging
from typing import Any, Literal

from scrapy import Item, Request
from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec import values

logger = logging.getLogger(__name__)

_RECENT_OBJECTS = 32
_MOST_PLACES = 100
_CHECKS_OF_A_PLACE = 200
"""On how many pages a place is checked. Most common objects are only read."""

_Place = tuple[str, Literal["meta", "cb_kwargs"], Any]
"""Where requests hold an object: their callback's name, their attribute, and the key in that."""


class CopyWatch:
    """Learns where requests hold a common object, and compares it around their callbacks."""

    def __init__(self, crawler: Crawler) -> None:
        self._recent: dict[int, tuple[Any, _Place]] = {}
        """The latest objects by `id`. Each is kept, so that no other can get its `id`."""
        self._checks_left: dict[_Place, int] = {}
        self._warned: set[_Place] = set()
        internals.around_handling(crawler, self._handle)

    def watch(self, request: Request, push: object, local: object) -> None:
        """Remember the changeable objects of a request that is being stored."""
        for part in () if local else ("meta", "cb_kwargs"):
            for key, value in getattr(request, part).items():
                if type(value).__hash__ is None or isinstance(value, Item):  # It can be changed.
                    self._remember(value, (_callback_name(request), part, key))

    def _remember(self, value: Any, place: _Place) -> None:
        if (earlier := self._recent.pop(id(value), None)) and len(self._checks_left) < _MOST_PLACES:
            for each in (earlier[1], place):
                self._checks_left.setdefault(each, _CHECKS_OF_A_PLACE)
        self._recent[id(value)] = value, place
        if len(self._recent) > _RECENT_OBJECTS:
            del self._recent[next(iter(self._recent))]

    def _handle(
        self, handle: internals.Handle, result: internals.DownloadResult, request: Request
    ) -> Deferred[None] | None:
        watched = {}
        for place, left in self._checks_left.items():
            callback, part, key = place
            if left and callback == _callback_name(request) and key in getattr(request, part):
                self._checks_left[place] -= 1
                value = getattr(request, part)[key]
                watched[place] = value, _text(value)
        handling = handle(result, request)
        if watched and handling:
            handling.addCallback(lambda _: self._compare(watched))
        return handling

    def _compare(self, watched: dict[_Place, tuple[Any, str | None]]) -> None:
        for place, (value, before) in watched.items():
            if place not in self._warned and _text(value) != before:
                self._warned.add(place)
                self._checks_left[place] = 0
                logger.warning(
                    "%s() changes %s[%r], which several requests held together. Each stored "
                    "request has its own copy, so an item that they fill in together never becomes "
                    "whole. To share it, bind it to the callback with functools.partial, and set "
                    "dont_filter=True. If each is meant to have a copy, pass a copy.",
                    *place,
                )


def _callback_name(request: Request) -> str:
    return getattr(request.callback, "__name__", "parse")


def _text(value: Any) -> str | None:
    try:
        return values.dumps(value)
    except values.CodecError:
        return None
