"""The pure URL functions that Scrapy calls for every link, with their results remembered.

A site's menu is on each of its pages, so most links have been worked out before.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast
from urllib import parse

from w3lib import url as w3lib

REMEMBERED = 10_000
"""How many results each function keeps."""
LONGEST = 500
"""Longer URLs, such as pictures in `data:` URLs, are not kept."""

_BASE = re.compile(r"(https?://[^/?#\s]+/)(?:[^?#]*/)?")
_NEEDS_NO_PATH = re.compile(r"/(?![/\s])|(?:https?:)?//\w")
_NEEDS_ONLY_FOLDER = re.compile(r"[\w.][^:]*")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def remembering(function: _Function) -> _Function:
    """`function`, which is pure and takes a URL first, with its latest results kept."""
    remembered = lru_cache(REMEMBERED)(function)

    def call(url: Any, *args: Any, **kwargs: Any) -> Any:
        # Not a subclass: a string from lxml holds on to its whole page.
        is_kept = type(url) is str and len(url) <= LONGEST
        return (remembered if is_kept else function)(url, *args, **kwargs)

    return cast("_Function", call)


_safe_url_string = lru_cache(REMEMBERED)(w3lib.safe_url_string)
canonicalize_url = remembering(w3lib.canonicalize_url)
urlparse = remembering(parse.urlparse)


def safe_url_string(url: Any, encoding: str = "utf8") -> str:
    """As `remembering` would give it, without the cost of passing on any arguments."""
    is_kept = type(url) is str and len(url) <= LONGEST
    return (_safe_url_string if is_kept else w3lib.safe_url_string)(url, encoding)


def urljoin(base: Any, url: Any) -> Any:
    """As `urllib`'s. A result serves all pages of the site, or of the folder, where it can."""
    if type(url) is type(base) is str and len(url) <= LONGEST >= len(base):
        root, folder = _root_and_folder(base)
        if root and (joined := _join_to_root(root, url) or _join_to_folder(folder, url)):
            return joined
    return parse.urljoin(base, url)


@lru_cache(100)
def _root_and_folder(base: str) -> tuple[str, str]:
    match = _BASE.match(base)
    return (match[1], match[0]) if match else ("", "")


@lru_cache(REMEMBERED)
def _join_to_root(root: str, url: str) -> str | None:
    return parse.urljoin(root, url) if _NEEDS_NO_PATH.match(url) else None


@lru_cache(REMEMBERED)
def _join_to_folder(folder: str, url: str) -> str | None:
    return parse.urljoin(folder, url) if _NEEDS_ONLY_FOLDER.fullmatch(url) else None
