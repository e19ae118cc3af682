"""Writes a body as CommonMark with tables. Whatever the page's text holds, it stays text."""

import copy
import re
from itertools import pairwise
from typing import Any, cast
from urllib.parse import quote

from lxml import etree
from lxml.html import Element, HtmlElement, tostring
from markdownify import MarkdownConverter

from scrapy_nhsa.core.text import INVISIBLE
from scrapy_nhsa.documents.html.lists import MARKER
from scrapy_nhsa.documents.html.styles import BLOCKS

_STRUCTURE = {"blockquote", "br", "hr", "li", "ol", "p", "pre", "table", "td", "tr", "ul"}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_ONE_LINE = ("a", "td", *_HEADINGS)
_INLINE = ("a", "code", "img")
_STYLES = {"del": "~~", "b": "**", "strong": "**", "i": "*", "em": "*"}
"""Of nested ones, the first here is kept."""
# Until its neighbours are known, styled text stands between control characters, which a tidy body
# lacks: START, its marks, MIDDLE, the text, END.
_START, _MIDDLE, _END = "\x01", "\x02", "\x03"
_STYLED = re.compile(f"{_START}([*~]+){_MIDDLE}((?:[^{_END}]|{_END}{_START}\\1{_MIDDLE})*){_END}")
_JOINT = re.compile(f"{_END}{_START}[*~]+{_MIDDLE}")
_PUNCTUATION = re.compile(r"\A[\W_]*")
_NUMBERED = re.compile(r"\d{1,9}\. ")
_ALSO_MARKUP = re.compile(r"!\Z|\A[.)](?=\s|$)|(?<=\s)[#-]")
"""What markdownify leaves: `!` before a link, a list's `.` after a figure, a second `#` or `-`."""
_WRITTEN = "data-nhsa-written"
"""The attribute that holds the Markdown of a row, or of paragraphs, in the place of their text."""
_SPARE_SPACE = re.compile(r"[\t\r\n]|  ")
_SCRIPT = re.compile(r"(?i)(?:javascript|vbscript|file|data(?!:image/(?:png|gif|jpeg|webp))):")


class _Converter(MarkdownConverter):
    def process_text(self, el: Any, parent_tags: set[str]) -> str:
        text: str = super().process_text(el, parent_tags)  # type: ignore[misc]
        if "_noformat" in parent_tags:
            return text
        text = re.sub(_ALSO_MARKUP, r"\\\g<0>", text)
        marks = next((marks for tag, marks in _STYLES.items() if tag in parent_tags), "")
        if not marks:
            return text
        return re.sub(r"\S(?:.*\S)?", f"{_START}{marks}{_MIDDLE}\\g<0>{_END}", text)

    def convert_a(self, el: Any, text: str, parent_tags: set[str]) -> str:
        label = re.sub(r"\s*\n\s*", " ", text.strip())
        before, after = " " * text[:1].isspace(), " " * text[-1:].isspace()
        if not (label and (target := _target(el.get("href", "")))):
            return text
        if el.get_text().strip() == target and re.match("https?://", target):
            return f"{before}<{target}>{after}"
        return f"{before}[{label}]({target}){after}"

    def convert_img(self, el: Any, text: str, parent_tags: set[str]) -> str:
        label = escape(el.get("alt", ""))
        return f"![{label}]({target})" if (target := _target(el.get("src", ""))) else label

    def convert_pre(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return "\n\n" + fenced(text.strip("\n")) + "\n\n" if text.strip() else ""

    def convert_tr(self, el: Any, text: str, parent_tags: set[str]) -> str:
        row: str = el.get(_WRITTEN) or super().convert_tr(el, text, parent_tags)  # type: ignore[misc]
        return row

    def convert_p(self, el: Any, text: str, parent_tags: set[str]) -> str:
        text = el.get(_WRITTEN) or text
        return cast("str", super().convert_p(el, text, parent_tags))  # type: ignore[misc]

    def plain_text(self, text: str) -> str:
        return _ALSO_MARKUP.sub(r"\\\g<0>", self.escape(text, set()))  # type: ignore[attr-defined]

    def convert_ul(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return "\n" * (1 if "li" in parent_tags else 2) + text.strip() + "\n\n"

    convert_ol = convert_ul

    def convert_li(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Write an item with the number that the page shows. Markdown's lists know only `1.`."""
        marker, text = el.get(MARKER), text.strip()
        if marker is not None and not _NUMBERED.fullmatch(marker):
            gap = "\n\n" if re.match(r"```|[|>#]|- |\d+\. ", text) else ""
            return f"\n\n{marker}{gap}{text}\n\n"
        if not (marker or text):
            return ""
        marker = marker or "- "
        return f"\n{marker}" + text.replace("\n", "\n" + " " * len(marker)) + "\n"


_CONVERTER = _Converter(
    heading_style="atx",
    escape_misc=True,
    table_infer_header=True,
    convert=["[document]", "div", *_STRUCTURE, *_HEADINGS, *_INLINE],
)


def to_markdown(body: HtmlElement) -> str:
    """Write a tidy body whose lists are numbered and whose tables are rebuilt."""
    html = tostring(_simplified(body), encoding="unicode", with_tail=False)
    markdown = _STYLED.sub(_with_marks, _CONVERTER.convert(html))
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


def _simplified(body: HtmlElement) -> HtmlElement:
    """A copy without the nestings that Markdown cannot write, such as a list inside a link."""
    body = copy.deepcopy(body)
    etree.strip_attributes(body, "colspan", _WRITTEN)
    _write_plain_rows(body)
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
    for element in body.iter(*BLOCKS, *_INLINE):
        if element.tag == "code":  # Only plain words keep their backticks.
            is_plain = not len(element) and re.fullmatch(r"[^`|<\[\]\n]+", element.text or "")
            follows_code = (before := element.getprevious()) is not None and not before.tail
            element.tag = "code" if is_plain and not follows_code else "span"
        elif element.tag in _INLINE:
            element.tag = "span" if element.xpath("ancestor::pre") else element.tag
        elif element.tag not in ("br", "td", "tr") and (
            element.tag not in (*_STRUCTURE, *_HEADINGS)
            or next(element.iterancestors("pre", *_ONE_LINE), None) is not None
        ):
            element.tag = "div"
            element.text = element.get(MARKER, "").replace("\\", "") + (element.text or "")
    _write_plain_paragraphs(body)
    return body


def _write_plain_paragraphs(block: HtmlElement) -> None:
    """Write each stretch of paragraphs that hold only words, which is most of most bodies."""
    stretches: list[list[HtmlElement]] = []
    before = None
    for child in block if block.tag == "div" else ():
        text = child.text or ""
        is_plain = child.tag == "p" and text and not len(child) and not _SPARE_SPACE.search(text)
        if not is_plain or text[0] == " " or text[-1].isspace():
            _write_plain_paragraphs(child)
            before = None
            continue
        if before is None or (before.tail or "").strip():
            stretches.append([])
        stretches[-1].append(before := child)
    for first, *others in stretches:
        texts = [_CONVERTER.plain_text(each.text) for each in (first, *others)]
        first.set(_WRITTEN, "\n\n".join(texts))
        first.text, first.tail = None, (others or [first])[-1].tail
        for other in others:
            block.remove(other)


def _write_plain_rows(body: HtmlElement) -> None:
    """Write the rows whose cells hold only words. The converter is slow over many cells."""
    for table in body.iter("table"):
        if next(table.iterancestors(*_STYLES, "code"), None) is not None:
            continue
        for row in table[1:]:  # The first is the heading.
            if any(each.tag not in ("td", "p", "div") for each in row.iterdescendants()):
                continue
            cells = [[*filter(None, map(str.strip, cell.itertext()))] for cell in row]
            if all(len(texts) <= 1 and "".join(texts).isprintable() for texts in cells):
                words = (" ".join("".join(texts).split()) for texts in cells)
                row.clear()
                row.set(_WRITTEN, f"| {' | '.join(map(_CONVERTER.plain_text, words))} |\n")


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
    url = re.sub(r"[\s<>()\\|`\"]", lambda char: quote(char[0]), url.strip())
    return "" if _SCRIPT.match(url) else re.sub(r"&(?=#?\w+;)", "%26", url)
