"""Writes a body as CommonMark with tables. Whatever the page's text holds, it stays text."""

import re
from itertools import pairwise
from urllib.parse import quote

from lxml import etree
from lxml.html import Element, HtmlElement

from scrapy_nhsa.core.text import INVISIBLE
from scrapy_nhsa.documents.html.lists import MARKER
from scrapy_nhsa.documents.html.styles import BLOCKS

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_STRUCTURE = {"blockquote", "div", "hr", "li", "ol", "p", "pre", "table", "ul", *_HEADINGS}
_BOXES = BLOCKS - {"br", "td", "tr"}
_NO_BREAKS = frozenset(("td", *_HEADINGS))
_ONE_LINE = ("a", *_NO_BREAKS)
_STYLES = {"del": "~~", "b": "**", "strong": "**", "i": "*", "em": "*"}
"""Of nested ones, the first here is kept."""
# Until its neighbours are known, styled text stands between control characters, which a tidy body
# lacks: START, its marks, MIDDLE, the text, END.
_START, _MIDDLE, _END = "\x01", "\x02", "\x03"
_STYLED = re.compile(f"{_START}([*~]+){_MIDDLE}((?:[^{_END}]|{_END}{_START}\\1{_MIDDLE})*){_END}")
_JOINT = re.compile(f"{_END}{_START}[*~]+{_MIDDLE}")
_PUNCTUATION = re.compile(r"\A[\W_]*")
_NUMBERED = re.compile(r"\d{1,9}\. ")
_TRIMMED = {"td", "tr", *_STRUCTURE} - {"hr", "pre"}
"""The elements in which, and beside which, spaces at the ends of a text do not count."""
_SPARE_SPACE = re.compile(r"[\t\r\n][\t\r\n ]*| [\t\r\n ]+")
_SIGN = re.compile(r"[][\\&<>`~=+|*_#!.)-]")
_MARKUP = re.compile(
    r"[][\\&<>`~=+|*_]|(?<=\s)[#-]|\A(?=(?:-+|#{1,6}|[.)])(?:\s|$)).|!\Z"  # `!` may precede a link.
)
_LIST_NUMBER = re.compile(r"((?:\s|^)[0-9]{1,9})([.)](?:\s|$))")
_SCRIPT = re.compile(r"(?i)(?:javascript|vbscript|file|data(?!:image/(?:png|gif|jpeg|webp))):")


def to_markdown(body: HtmlElement) -> str:
    """Write a tidy body whose lists are numbered and whose tables are rebuilt. It is altered."""
    _simplify(body)
    markdown = _STYLED.sub(_with_marks, _write(body, frozenset()))
    return re.sub(r"\n\s*\n", "\n\n", markdown).strip()


def text_to_markdown(text: str) -> str:
    """Write plain text as paragraphs, with nothing in it read as markup."""
    body = Element("div")
    for line in text.splitlines():
        etree.SubElement(body, "p").text = INVISIBLE.sub("", line).strip()
    return to_markdown(body)


def escape(text: str) -> str:
    """The text on one line, fit for a heading or the label of a link."""
    return re.sub(r"([\\`*_\[\]<>#&~|])", r"\\\1", " ".join(INVISIBLE.sub("", text).split()))


def fenced(text: str) -> str:
    """A code block, in a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _simplify(body: HtmlElement) -> None:
    """Undo the nestings that Markdown cannot write, such as a list inside a link."""
    for element in reversed([*body.iter("a", "pre", *_HEADINGS)]):
        if element.xpath(".//table | self::a//a"):
            element.tag = "span" if element.tag == "a" else "div"
    for items in body.iter("ol"):  # A renderer counts on from the first, even across two lists.
        markers = [item.get(MARKER, "") for item in items]
        numbers = [int(marker[:-2]) for marker in markers if _NUMBERED.fullmatch(marker)]
        before = items.getprevious()
        is_joined = before is not None and before.tag == "ol" and not (before.tail or "").strip()
        if is_joined or any(b != a + 1 for a, b in pairwise(numbers)):
            for item, marker in zip(items, markers, strict=True):
                item.set(MARKER, re.sub(r"(?<=\d)\. ", r"\\. ", marker))
    nested = {each for line in body.iter("pre", *_ONE_LINE) for each in line.iterdescendants()}
    for element in body.iter():
        if (tag := element.tag) == "code":  # Only plain words keep their backticks.
            is_plain = not len(element) and re.fullmatch(r"[^`|<\[\]\n]+", element.text or "")
            follows_code = (before := element.getprevious()) is not None and not before.tail
            element.tag = "code" if is_plain and not follows_code else "span"
        elif tag in ("a", "img"):
            element.tag = "span" if element in nested and element.xpath("ancestor::pre") else tag
        elif tag in _BOXES and (tag not in _STRUCTURE or element in nested):
            element.tag = "div"
            element.text = element.get(MARKER, "").replace("\\", "") + (element.text or "")


def _write(element: HtmlElement, within: frozenset[str]) -> str:
    """An element without its tail. `within` holds the tags of its ancestors."""
    tag, text = element.tag, element.text
    inside = within | {tag}
    is_start = is_trimmed = tag in _TRIMMED
    if not len(element):
        return _marked_up(element, _text(text, inside, is_trimmed, is_trimmed), within)
    parts: list[str] = []
    for child in element:
        is_block = child.tag in _TRIMMED or child.tag == "pre"
        parts += _text(text, inside, is_start, is_block), _write(child, inside)
        text, is_start = child.tail, is_block
    parts.append(_text(text, inside, is_start, is_trimmed))
    return _marked_up(element, "".join(parts) if "pre" in inside else _joined(parts), within)


def _joined(parts: list[str]) -> str:
    """The line breaks that end one part also serve as those that begin the next."""
    joined: list[str] = []
    gap = 0
    for part in filter(None, parts):
        rest = part.lstrip("\n")
        words, lead = rest.rstrip("\n"), len(part) - len(rest)
        joined += "\n" * (min(max(gap, lead), 2) if gap and lead else gap + lead), words
        gap = len(rest) - len(words)
    return "".join(joined) + "\n" * gap


def _text(text: str | None, within: frozenset[str], is_start: bool, is_end: bool) -> str:
    """A piece of text, which may stand at the start or the end of a block."""
    if not text or ((is_start or is_end) and text.isspace()):
        return ""
    if "pre" not in within:
        text = _SPARE_SPACE.sub(lambda gap: "\n" if gap[0].strip(" \t") else " ", text)
    text = text.lstrip(" \t\r\n") if is_start else text
    text = text.rstrip() if is_end else text
    if "pre" in within or "code" in within:
        return text
    if _SIGN.search(text):
        text = _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
    if within.isdisjoint(_STYLES):
        return text
    marks = next(marks for tag, marks in _STYLES.items() if tag in within)
    return re.sub(r"\S(?:.*\S)?", f"{_START}{marks}{_MIDDLE}\\g<0>{_END}", text)


def _marked_up(element: HtmlElement, text: str, within: frozenset[str]) -> str:
    """An element, given the Markdown of what it holds."""
    match tag := element.tag:
        case "p":
            return _block(text.strip(" \t\r\n"))
        case "div":
            return _block(text.strip()) if within.isdisjoint(_NO_BREAKS) else f" {text.strip()} "
        case "br":
            return "  \n" if within.isdisjoint(_NO_BREAKS) else " "
        case "hr":
            return _block("---")
        case "td":
            return " " + text.strip().replace("\n", " ") + " |"
        case "tr" if element.getprevious() is None:
            return f"|{text}\n|{' --- |' * len(element)}\n"
        case "tr":
            return f"|{text}\n"
        case "ol" | "ul" | "table":
            gap = "\n" if "li" in within and tag != "table" else "\n\n"
            return f"{gap}{text.strip()}\n\n"
        case "li":
            return _list_item(element.get(MARKER), text.strip())
        case "blockquote":
            lines = text.strip(" \t\r\n").split("\n")
            quoted = "\n".join(f"> {line}" if line else ">" for line in lines)
            return f"\n{quoted}\n\n" if any(lines) else "\n"
        case "pre":
            return _block(fenced(text.strip("\n"))) if text.strip() else ""
        case "code" if "pre" not in within:
            before, after = " " * text.startswith(" "), " " * text.endswith(" ")
            return f"{before}`{text.strip()}`{after}" if text.strip() else ""
        case "a":
            return _link(element, text)
        case "img":
            label, target = escape(element.get("alt", "")), _target(element.get("src", ""))
            return f"![{label}]({target})" if target else label
        case _ if tag in _HEADINGS:
            return _block(f"{'#' * int(tag[1])} " + re.sub(r"[\t\r\n ]+", " ", text.strip()))
    return text


def _block(text: str) -> str:
    return f"\n\n{text}\n\n" if text else ""


def _list_item(marker: str | None, text: str) -> str:
    """An item with the number that the page shows. Markdown's lists know only `1.`."""
    if marker is not None and not _NUMBERED.fullmatch(marker):
        gap = "\n\n" if re.match(r"```|[|>#]|- |\d+\. ", text) else ""
        return _block(f"{marker}{gap}{text}")
    if not (marker or text):
        return ""
    marker = marker or "- "
    return f"\n{marker}" + text.replace("\n", "\n" + " " * len(marker)) + "\n"


def _link(link: HtmlElement, text: str) -> str:
    label = re.sub(r"\s*\n\s*", " ", text.strip())
    before, after = " " * text[:1].isspace(), " " * text[-1:].isspace()
    if not (label and (target := _target(link.get("href", "")))):
        return text
    if link.text_content().strip() == target and re.match("https?://", target):
        return f"{before}<{target}>{after}"
    return f"{before}[{label}]({target}){after}"


def _with_marks(styled: re.Match[str]) -> str:
    """A mark counts only if it has no punctuation inside and a letter outside: `**重点**：内容`."""
    whole, (start, end) = styled.string, styled.span()
    before, after = whole[start - 1 : start].strip(), whole[end : end + 1].strip()
    marks, text = styled[1], _JOINT.sub("", styled[2])
    first = len(_PUNCTUATION.findall(text)[0]) if before else 0
    last = len(text) - (len(_PUNCTUATION.findall(text[::-1])[0]) if after else 0)
    if first >= last:
        return text
    return f"{text[:first]}{marks}{text[first:last]}{marks}{text[last:]}"


def _target(url: str) -> str:
    """An address as a link can hold it; empty for one that runs a script."""
    url = re.sub(r"[^!-~]|[<>()\\|`\"]", lambda char: quote(char[0]), url.strip())
    return "" if _SCRIPT.match(url) else re.sub(r"&(?=#?\w+;)", "%26", url)
