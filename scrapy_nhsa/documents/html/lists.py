"""The numbers that a browser draws before the items of an ordered list."""

import re
from collections.abc import Callable
from string import ascii_uppercase

from lxml.html import HtmlElement

from scrapy_nhsa.documents.html.styles import style_of
from scrapy_nhsa.documents.numbering import spell

MARKER = "data-marker"
"""The attribute that holds an item's number, as it is written: `3. ` or `三、`."""

_TYPES = {"a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}
_NUMERALS: dict[str, Callable[[int], str]] = {
    "decimal": "{}. ".format,
    "decimal-leading-zero": "{:02}. ".format,
    "lower-alpha": lambda number: f"{_letters(number).lower()}. ",
    "upper-alpha": lambda number: f"{_letters(number)}. ",
    "lower-roman": lambda number: f"{spell(number, 'lowerRoman')}. ",
    "upper-roman": lambda number: f"{spell(number, 'upperRoman')}. ",
    "cjk-ideographic": lambda number: f"{spell(number, 'chineseCountingThousand')}、",
    "simp-chinese-informal": lambda number: f"{spell(number, 'chineseCountingThousand')}、",
}
_BULLETS = ("none", "disc", "circle", "square")
_INTEGER = re.compile(r"\s*([-+]?[0-9]{1,9})")


def number_lists(body: HtmlElement) -> None:
    """Give each list item that shows a number its MARKER."""
    for element in body.iter():
        element.attrib.pop(MARKER, None)
    for group in body.iter("ol", "ul"):
        items = [li for li in group.iter("li") if next(li.iterancestors("ol", "ul")) is group]
        step = -1 if "reversed" in group.attrib else 1
        number = _integer(group, "start", len(items) if step < 0 else 1)
        usual = _kind(group, "decimal" if group.tag == "ol" else "disc")
        for item in items:
            number = _integer(item, "value", number)
            if (kind := _kind(item, usual)) not in _BULLETS:
                item.set(MARKER, _NUMERALS[kind if 0 < number < 4000 else "decimal"](number))
            number += step


def _kind(element: HtmlElement, inherited: str) -> str:
    style = style_of(element)
    words = f"{style.get('list-style-type', '')} {style.get('list-style', '')}"
    named = words.replace("latin", "alpha").split()
    known = (word for word in named if word in _NUMERALS or word in _BULLETS)
    return next(known, _TYPES.get(element.get("type", ""), inherited))


def _letters(number: int) -> str:
    """A to Z, then AA, AB and so on."""
    rounds, letter = divmod(number - 1, 26)
    return (_letters(rounds) if rounds else "") + ascii_uppercase[letter]


def _integer(element: HtmlElement, name: str, default: int) -> int:
    found = _INTEGER.match(element.get(name, ""))
    return int(found[1]) if found else default
