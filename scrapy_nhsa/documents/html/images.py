"""The picture that an `img` shows once a script has loaded it, or a browser has chosen its size."""

import re
from collections.abc import Callable

from lxml.html import HtmlElement

_LAZY = "data-src data-original data-lazy-src data-echo data-url lay-src original word_img"
_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:\s+(\d+(?:\.\d+)?)[wx])?")
_STAND_IN = re.compile(
    r"(?i)loading|lazy|placeholder|default|nopic|gr[ae]y|blank|spacer|pixel|transp"
)
_OF_THE_TEMPLATE = re.compile(r"(?i)\.(?:gif|svg)$|(?:^|/)(?:images?|img|static|template)/")
_SPACER = re.compile(r"(?i)(?:spacer|blank|pixel|transparent|loading)\.gif")
_LONGEST_PREVIEW = 3000
"""Characters of a `data:` URL that may be a spinner or a blurred preview."""


def source_of(image: HtmlElement, is_own: Callable[[str], bool]) -> str:
    """The picture's address as it is written; nothing for a spacer.

    Pasted text keeps the `data-src` of the site that it came from. So a `src` that may be a real
    picture gives way only to an address that `is_own`, and never if a browser has saved it.
    """
    source: str = image.get("src", "").strip()
    if source[:5].lower() == "data:":
        name, is_stand_in = "", len(source) < _LONGEST_PREVIEW
    else:
        name = source.rpartition("/")[2]
        is_stand_in = source in ("", "#", "about:blank") or bool(_STAND_IN.search(name))
    if is_stand_in or "lazy" in image.get("class", "") or _OF_THE_TEMPLATE.search(source[:200]):
        lazy = (image.get(each, "").strip() for each in _LAZY.split())
        later = next(filter(None, lazy), "") or (_largest(image) if is_stand_in else "")
        if later and (is_stand_in or ("_files/" not in source and is_own(later))):
            return later
    return "" if _SPACER.fullmatch(name) else source


def _largest(image: HtmlElement) -> str:
    """The largest picture of the image's `srcset`, or else of that of its `picture`."""
    sources = (each for whole in image.iterancestors("picture") for each in whole.iter("source"))
    for element in (image, *sources):
        if found := _CANDIDATE.findall(element.get("data-srcset") or element.get("srcset", "")):
            return str(max(found, key=lambda each: float(each[1] or 1))[0])
    return ""
