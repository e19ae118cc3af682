"""Frees the tree of a parsed page soon after its last use.

A response and its selector hold each other, so only the garbage collector would free them. By then
hundreds of trees may have piled up.
"""

from collections import deque
from contextlib import suppress
from sys import getrefcount
from typing import Any
from weakref import ref

from scrapy.http import Response

_WATCHED = 200
_LOOKS = 3
_HELD_ONCE = 2
"""What `getrefcount` gives for an object with one holder, as its own argument counts too."""


class ParsedPages:
    """Parts a response from its selector once nothing else holds either, so nobody can tell."""

    def __init__(self) -> None:
        self._watched: deque[Any] = deque(maxlen=_WATCHED)

    def add(self, response: Response) -> None:
        """Watch `response`, and look at a few earlier ones."""
        for _ in range(min(_LOOKS, len(self._watched))):
            page = self._watched.popleft()
            with suppress(AttributeError):  # It has gone, or is no text.
                if _hold_only_each_other(page):
                    page()._cached_selector = None
                else:
                    self._watched.append(page)
        self._watched.append(ref(response))


def _hold_only_each_other(page: Any) -> bool:
    """`page` is a weak reference, as a variable that held the response would be counted."""
    return (
        getrefcount(page()._cached_selector) == getrefcount(page()) == _HELD_ONCE
        and page()._cached_selector.response is page()
    )
