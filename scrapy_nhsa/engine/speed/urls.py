"""The pure URL functions that Scrapy calls for every link, with their results remembered.

A site's menu is on each of its pages, so most links have been worked out before.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, cast
from urllib import parse

from w3lib import url as w3lib

REMEMBERED = 10_000
"""How many results each function keeps."""
LONGEST = 500
"""Longer URLs, such as pictures in `data:` URLs, are not kept."""

_BASE = re.compile(r"(https?://[^/?#\s]+/)(?:[^?#]*/)?")
_NEEDS_NO_PATH = re.compile(r"/(?![/\s])|(?:https?:)?//\w")
_NEEDS_ONLY_FOLDER = re.compile(r"[\w.][^:]*")

Bases: TypeAlias = tuple[str, str, str]
"""A base URL's root, its folder, and all of it."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def remembering(function: _Function) -> _Function:
    """`function`, which is pure and takes a URL first, with its latest results kept."""
    remembered = lru_cache(REMEMBERED)(function)

    def call(url: Any, *args: Any, **kwargs: Any) -> Any:
        # Not a subclass: a string from lxml holds on to its whole page.
        is_kept = type(url) is str and len(url) <= LONGEST
        return (remembered if is_kept else function)(url, *args, **kwargs)

    return cast("_Function", call)


remembered_safe_url = lru_cache(REMEMBERED)(w3lib.safe_url_string)
remembered_join = lru_cache(REMEMBERED)(parse.urljoin)
canonicalize_url = remembering(_CANONICALIZE := w3lib.canonicalize_url)
urlparse = remembering(_PARSE := parse.urlparse)


def quicker(plain: object) -> Any:
    """This module's form of the URL function `plain`, or `plain` if it has none."""
    forms: dict[object, object] = {
        remembered_safe_url.__wrapped__: safe_url_string,
        remembered_join.__wrapped__: urljoin,
        _CANONICALIZE: canonicalize_url,
        _PARSE: urlparse,
    }
    return forms.get(plain, plain)


def safe_url_string(url: Any, encoding: str = "utf8") -> str:
    """As `remembering` would give it, without the cost of passing on any arguments."""
    is_kept = type(url) is str and len(url) <= LONGEST
    return (remembered_safe_url if is_kept else remembered_safe_url.__wrapped__)(url, encoding)


def urljoin(base: Any, url: Any) -> Any:
    """As `urllib`'s. A result serves all pages of the site, or of the folder, where it can."""
    if type(url) is str and len(url) <= LONGEST and (parts := bases(base)):
        return remembered_join(parts[base_needed(url)], url)
    return remembered_join.__wrapped__(base, url)


def bases(base: Any) -> Bases | None:
    """None if joins to `base` are not to be remembered."""
    match = type(base) is str and len(base) <= LONGEST and _BASE.match(base)
    return (match[1], match[0], base) if match else None


@lru_cache(REMEMBERED)
def base_needed(link: str) -> int:
    """The index of the shortest of `Bases` that decides where `link` leads."""
    return 0 if _NEEDS_NO_PATH.match(link) else 1 if _NEEDS_ONLY_FOLDER.fullmatch(link) else 2
