"""Applies the styling that changes what HTML says: hidden, raised or struck text, symbols."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from lxml import etree
from lxml.html import HtmlElement, defs

from scrapy_nhsa.documents.superscripts import Baseline, lowered, raised
from scrapy_nhsa.documents.symbols import in_font, is_symbol_font

_SECTIONS = "article aside details figcaption figure footer header main nav section summary"
BLOCKS = (defs.block_tags - {"del", "ins"}) | {"br", *_SECTIONS.split()}
"""The elements that stand on lines of their own."""

_NEVER_SHOWN = {"datalist", "head", "noembed", "noframes", "rp", "rt", "template", "title"}
_STRUCK = ("del", "s", "strike")
_HOLD_NO_TEXT = {"table", "thead", "tbody", "tfoot", "tr", "ol", "ul"}
_BOXES = {"block", "flex", "grid", "list-item", "table", "table-cell", "table-row"}
_MATH_SCRIPTS = {"msup": ["sup"], "msub": ["sub"], "msubsup": ["sub", "sup"]}
_SPECIAL = {*_NEVER_SHOWN, *_MATH_SCRIPTS, "mfrac", "msqrt", "annotation", "annotation-xml"}
_LENGTH = re.compile(r"(-?(?:[0-9]{0,4}\.)?[0-9]{1,9})(pt|px|em|%)")
_NUDGE = 4.5  # In half points. Pages move text by up to 3 pixels only to line it up.
_FAMILY = re.compile(r".*[0-9][a-z%]*\s+")  # In `font`, the family follows the size.
_ZERO = re.compile(r"(?:0?\.)?0+(?:[a-z]*|%)")
_WORD = re.compile(r"\S+")
_FRACTION = re.compile(r"[-+−－＋]?\d+(?:[.,/]\d+)+")


@dataclass(frozen=True, slots=True, eq=False)
class _Look:
    """The styles of an element's text, which it hands down to its children."""

    invisible: bool = False
    sizeless: bool = False
    transparent: bool = False
    font: str = ""
    shift: str = ""
    """`super`, `sub` or nothing."""
    is_struck: bool = False
    size: float = 24
    position: float = 0
    """Both in half points."""

    def inside(self, tag: str, css: str, old_size: str | None, face: str | None) -> "_Look":
        """The look in a child with that tag, and those attributes `style`, `size` and `face`."""
        style = _declarations(css)
        visibility = style.get("visibility")
        size = style.get("font-size") or style.get("font") or old_size
        font = style.get("font-family") or _FAMILY.sub("", style.get("font", "")[:200], count=1)
        font = font.replace("inherit", "") or face or self.font
        shift = {"sup": "super", "sub": "sub"}.get(tag, "")
        own_size, position = self._half_points(size) or self.size, 0.0
        if not shift and tag not in BLOCKS:  # A block is never raised.
            shift = style.get("vertical-align", "")
            position = self.position + self._half_points(shift)
            if shift in ("top", "text-top") and "display" not in style:
                position += max(self.size - own_size, 0)
            if style.get("position") == "relative":  # As Word writes raised text.
                position += self._half_points(style.get("bottom"))
                position -= self._half_points(style.get("top"))
        lines = style.get("text-decoration-line") or style.get("text-decoration", "")
        return _Look(
            invisible=visibility in ("hidden", "collapse") if visibility else self.invisible,
            sizeless=bool(_ZERO.fullmatch(size)) if size else self.sizeless,
            transparent=self.transparent or bool(_ZERO.fullmatch(style.get("opacity", ""))),
            font=font.partition(",")[0].strip("'\" "),
            shift=shift if shift in ("super", "sub") or tag in BLOCKS else self.shift,
            is_struck=self.is_struck or tag in _STRUCK or "line-through" in lines,
            size=own_size,
            position=position,
        )

    def _half_points(self, length: str | None) -> float:
        found = _LENGTH.search(length or "")
        units = {"pt": 2, "px": 1.5, "em": self.size, "%": self.size / 100}
        return float(found[1]) * units[found[2]] if found else 0

    def show(self, text: str, baseline: Baseline) -> str | None:
        if self.invisible or self.sizeless or self.transparent:
            return None
        if self.font:  # Word writes μ as `m` in the font Symbol. Spaces are no pictures there.
            text = _WORD.sub(lambda word: in_font(word[0], self.font), text)
        if not self.shift:
            shifted = baseline.show(text, self.position, self.size)
            return shifted if abs(self.position) > _NUDGE else text
        if _FRACTION.fullmatch(text.strip()):  # Unicode cannot raise or lower a point.
            return f"^({text.strip()})" if self.shift == "super" else text
        return raised(text) if self.shift == "super" else lowered(text)


_USUAL = _Look()
_inside = lru_cache(maxsize=256)(_Look.inside)  # A site repeats a few styles on every page.


def style_of(element: HtmlElement) -> Mapping[str, str]:
    """The declarations of an element's `style` attribute, in lower case."""
    return _declarations(element.get("style", ""))


@lru_cache(maxsize=256)  # A table repeats a few styles in every row.
def _declarations(style: str) -> Mapping[str, str]:
    declarations = style.lower().replace("!important", "").split(";")
    pairs = (declaration.partition(":") for declaration in declarations)
    return {name.strip(): value.strip() for name, _, value in pairs}


def apply_styles(body: HtmlElement) -> None:
    """Rewrite the body's text as it shows. Only `style` attributes count, not style sheets.

    Struck text ends up in `del` elements, none within another.
    """
    if all(_is_plain(element.tag, *element.items()) for element in body.iter()):  # As most are.
        return
    for element in body.iterdescendants():
        if _is_left_out(element, style_of(element)):
            element.tag = "template"
    etree.strip_elements(body, "template", with_tail=False)
    _flatten_equations(body)
    looks, baseline, to_strike = [_USUAL], Baseline(), []
    marked = None  # The open element that is to be struck as a whole.
    # No recursion: word processors nest styling hundreds deep.
    for event, element in etree.iterwalk(body, events=("start", "end")):
        tag = element.tag
        if event == "start":
            css = "" if element is body else element.get("style", "")
            if tag in ("span", "font") and _declarations(css).get("display") in _BOXES:
                element.tag = tag = "div"
            looks.append(_inside(looks[-1], tag, css, element.get("size"), element.get("face")))
            if tag in _STRUCK:
                element.tag = "span"
            if looks[-1].is_struck and marked is None and tag not in _HOLD_NO_TEXT:
                to_strike.append(marked := element)
            side, text = "text", element.text
        else:
            looks.pop()
            marked = None if element is marked else marked
            side, text = "tail", element.tail
        if tag in BLOCKS:
            baseline = Baseline()
        if text and (shown := looks[-1].show(text, baseline)) != text:
            setattr(element, side, shown)
    for element in to_strike:
        mark = element.makeelement("del")
        mark.text, element.text = element.text, None
        mark.extend([*element])
        element.append(mark)


@lru_cache(maxsize=256)
def _is_plain(tag: str, *attributes: tuple[str, str]) -> bool:
    """Whether such an element surely shows its text as it is written, if those around it do."""
    given = dict(attributes)
    style = _declarations(css := given.get("style", ""))
    if tag in _SPECIAL or "hidden" in given or "display" in style or "position" in style:
        return False
    look = _USUAL.inside(tag, css, given.get("size"), given.get("face"))
    is_shifted = look.shift or style.get("vertical-align", "baseline") != "baseline"
    is_unseen = look.invisible or look.sizeless or look.transparent
    return not (is_shifted or is_unseen or look.is_struck or is_symbol_font(look.font))


def _flatten_equations(body: HtmlElement) -> None:
    """Write MathML's powers, fractions and roots as a line, in which their figures stay apart."""
    etree.strip_elements(body, "annotation", "annotation-xml", with_tail=False)
    for part in reversed([*body.iter(*_MATH_SCRIPTS, "mfrac", "msqrt")]):
        if part.tag in _MATH_SCRIPTS:
            for term, tag in zip(part[1:], _MATH_SCRIPTS[part.tag], strict=False):
                term.tag = tag
        elif part.tag == "mfrac" and len(part) == 2:
            part.text, part[0].tail, part[1].tail = "(", ")/(", ")"
        elif part.tag == "msqrt" and len(part):
            part.text, part[-1].tail = "√(", ")"


def _is_left_out(element: HtmlElement, style: Mapping[str, str]) -> bool:
    """Whether a browser gives the element no room at all."""
    display = style.get("display", "" if element.get("hidden") is None else "none")
    return display == "none" or element.tag in _NEVER_SHOWN
