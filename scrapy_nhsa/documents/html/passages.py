"""Checks an extracted main text against its page, and restores what the extractor left out.

trafilatura finds where the main text is, but drops parts of it: short paragraphs, lists, tables,
and all but one of several containers. So the page is cut into passages, and the main text is the
run of them from the first that is surely part of it to the last, with their neighbours.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import takewhile

from lxml import etree
from lxml.html import HtmlElement

from scrapy_nhsa.documents.html.body import as_shown, read_body
from scrapy_nhsa.documents.html.styles import BLOCKS, style_of
from scrapy_nhsa.documents.html.text import LayoutError

FRAME_MARK = "data-frame-of"
"""The attribute of the element that holds a rendered frame's content."""

_BLOCKS = BLOCKS | {"body", "button"}
_NO_TEXT = (etree.Comment, "head", "script", "style", "noscript", "template", "select", "svg")
_FRAMES = ("iframe", "frame", "embed", "object")
_FURNITURE_TAGS = ("aside", "button", "footer", "nav")
_FURNITURE_NAME = re.compile(
    r"(?i)comment(?!ary)|side_?-?bar|footer|related|recommend|share|crumb|cookie|navbar|menu|advert"
    r"|toolbar|(?<![a-z])(?:nav|foot|ads?|modal|popup)(?![a-z])"
)
_COPYRIGHT = re.compile(r"(?i)©|版权所有|ICP备|all rights reserved")
_LABEL = re.compile(
    r"扫一扫|分享到|打印本?页|关闭(?:窗口|本页)|[上下]一[篇页条]|相关(?:链接|文章|新闻|阅读)|当前位置"
    r"|^\W*(?:打印|关闭|返回\w{0,2})\W*$|(?<!数据|资料)(?:来源|发布时间|发布日期|字号|字体|责任编辑|浏览次数|访问次数)\s*[:：]"
)
_SENTENCE_END = re.compile(r"[。！？；]|[.!?][\"”’)]?(?:\s|$)")
_NOTE = re.compile(r"(?i)\W*(?:[备附]?注|说明|notes?)\s*\d*\s*[:：]")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MISREAD = ".//sup | .//sub | .//del | .//ol"
"""trafilatura writes 10⁹ as 109, and drops a list's numbers."""
_FILE_LINK = re.compile(r"(?i)\.(?:pdf|docx?|xlsx?|pptx?|wps|et|ofd|zip|rar|7z)\b")
_PROSE_BYTES, _DISTINCT_BYTES = 60, 20  # Of UTF-8, in which Chinese and English weigh alike.


@dataclass(eq=False)
class PagePassage:
    """The text between two block boundaries: a paragraph, a line, an item or a cell."""

    block: HtmlElement
    places: list[tuple[HtmlElement, str]] = field(default_factory=list)
    text: str = ""
    unlinked: str = ""
    """Its text outside links. A link to a file counts as text."""

    @property
    def is_link(self) -> bool:
        return len(letters(self.unlinked)) * 4 < len(letters(self.text))

    @property
    def is_prose(self) -> bool:
        long = len(letters(self.unlinked).encode()) >= _PROSE_BYTES
        return long and bool(_SENTENCE_END.search(self.text)) and not _COPYRIGHT.search(self.text)

    @property
    def is_label(self) -> bool:
        """Whether it is a byline, a toolbar, a menu's entry or the like."""
        marked = _LABEL.search(self.text) or _COPYRIGHT.search(self.text)
        return not self.is_prose and (self.is_link or bool(marked))

    @property
    def is_statement(self) -> bool:
        """Whether it is a sentence or a note, however short."""
        return not self.is_label and bool(_SENTENCE_END.search(self.text) or _NOTE.match(self.text))

    @property
    def is_heading(self) -> bool:
        """Whether it is a heading, which may be a link, or a button that folds its text."""
        block = self.block.getparent() if self.block.tag == "button" else self.block
        return block.tag in _HEADINGS and not _LABEL.search(self.text)


@dataclass(frozen=True)
class MainText:
    """A page's main text, plain and as Markdown."""

    content: str
    markdown: str
    unread: list[str]
    """What the page holds or shows that `content` lacks, a sentence for each."""


def complete(page: HtmlElement, content: str, markdown: str, *, title: str, base: str) -> MainText:
    """The extracted text as it is, if it is whole; or else the main text read anew from `page`."""
    page = deepcopy(page)
    etree.strip_elements(page, *_NO_TEXT, with_tail=False)
    for frame in [*page.iter("iframe", "noframes")]:  # Their text is for browsers without frames.
        frame.text, frame[:] = None, []
    passages = [passage for passage in passages_of(page) if passage.text.strip()]
    lines = {letters(part) for line in content.split("\n") for part in (line, *line.split("|"))}
    found = {passage for passage in passages if letters(passage.text) in lines}
    sure = {p for p in found if len(letters(p.text).encode()) >= _DISTINCT_BYTES}
    sure = {p for p in sure or found if not p.is_label and letters(p.text) != letters(title)}
    # What holds the main text is no furniture, whatever its class says, and a script will show it.
    holders = with_ancestors(passage.block for passage in sure)
    furniture = inside(e for e in page.iter("*") if e not in holders and is_furniture(e))
    hidden = inside(e for e in page.iter("*") if e not in holders and is_hidden(e))
    framed = inside(page.iterfind(f".//*[@{FRAME_MARK}]"))
    shown = [passage for passage in passages if passage.block not in hidden]
    sure |= {
        p
        for p in shown
        if p.block not in furniture and (p.is_prose or (p.block in framed and not p.is_label))
    }
    frames = (e for e in page.iter(*_FRAMES) if e not in furniture and e not in hidden)
    unread = [*missing_frames(frames)]
    if not (sure := sure or {p for p in shown if p.is_prose}):  # As in a thread of comments.
        return MainText(content, markdown, unread)

    wanted = {*_run(shown, sure, furniture), *(p for p in found if not p.is_label)}
    main = [p for p in shown if p in wanted and (p in sure or p.text.strip() != title)]
    root = _container(main)
    is_whole = _holds_in_order(content, main) and not root.xpath(_MISREAD)
    kept = {*main, *found} if is_whole else {*main}
    unread += _omissions([p for p in passages if p not in kept], root, furniture, hidden)
    if root.xpath(".//math//*[self::mfrac or self::msup or self::msqrt]"):
        unread.append("its formulas lack their fraction bars, powers and roots")
    if not is_whole:
        remove({*passages} - {*main}, main)
        for holder in filter(is_hidden, holders):
            holder.attrib.clear()
        root.tag = "div" if root.tag in ("td", "th", "body", "html") else root.tag
        root.make_links_absolute(base, resolve_base_href=False, handle_failures="discard")
        with suppress(LayoutError):
            body = read_body(as_shown(root))
            return MainText(body.text, body.markdown, unread)
        if lost := [passage for passage in main if passage not in found]:
            unread.append(_left_out(lost, "in markup that is nested too deeply or too large"))
    return MainText(content, markdown, unread)


def _omissions(
    others: list[PagePassage],
    root: HtmlElement,
    furniture: set[HtmlElement],
    hidden: set[HtmlElement],
) -> Iterator[str]:
    """A sentence for each kind of passage that is left out, and may yet belong to `root`'s text."""
    near = inside([root if root.getparent() is None else root.getparent()]) - furniture
    folded = [p for p in others if p.block in hidden and p.block in near]
    if folded := [p for p in folded if p.is_prose or (p.block.tag == "td" and not p.is_label)]:
        yield _left_out(folded, "hidden until a reader opens them")
    within = furniture.intersection(root.iter()) - hidden if root.tag != "body" else set()
    if beside := [p for p in others if p.block in within and p.is_statement]:
        yield _left_out(beside, "marked as an aside, a footer or a comment")


def _holds_in_order(content: str, passages: list[PagePassage]) -> bool:
    held, position = letters(content), 0
    for passage in passages:
        wanted = letters(passage.text)
        if (position := held.find(wanted, position)) < 0:
            return False
        position += len(wanted)
    return True


def _run(
    shown: list[PagePassage], sure: Collection[PagePassage], furniture: Collection[HtmlElement]
) -> list[PagePassage]:
    """The passages from the first sure one to the last, and the plain text that adjoins them."""

    def is_text(passage: PagePassage) -> bool:
        return not (passage.block in furniture or passage.is_label)

    def is_reference(passage: PagePassage) -> bool:
        """Whether it is a paragraph or an item of the text that is only a link, as to an annex."""
        block = passage.block
        is_part = block.tag == "p" or (block.tag == "li" and container.tag != "body")
        return (
            is_part and block in within and not (block in furniture or _LABEL.search(passage.text))
        )

    places = [place for place, passage in enumerate(shown) if passage in sure]
    before, after = shown[: places[0]], shown[places[-1] + 1 :]
    between = shown[places[0] : places[-1] + 1]
    within = inside([container := _container(between)])
    headings = {*takewhile(lambda p: p.is_heading, reversed(before))}
    # A document number stands above the text in its container; a signature may follow outside it.
    signature = {*takewhile(lambda p: is_text(p) or is_reference(p), after)}
    return [
        *(p for p in before if p.block in within and (is_text(p) or p in headings)),
        *(p for p in between if not (p.block in furniture and p.is_label)),
        *(p for p in after if p in signature or (p.block in within and is_text(p))),
    ]


def passages_of(page: HtmlElement) -> Iterator[PagePassage]:
    blocks, links, code, passage = [page], 0, 0, PagePassage(page)
    for event, element in etree.iterwalk(page, events=("start", "end")):
        opens = event == "start"
        if element.tag in (*_NO_TEXT, "iframe"):
            code += 1 if opens else -1
        if element.tag in _BLOCKS:
            yield passage
            blocks = [*blocks, element] if opens else blocks[:-1]
            passage = PagePassage(blocks[-1])
        elif element.tag == "a" and (target := element.get("href")) is not None:
            links += 0 if _FILE_LINK.search(target) else 1 if opens else -1
        side = "text" if opens else "tail"
        if (text := getattr(element, side)) and not code:
            passage.places.append((element, side))
            passage.text += text
            passage.unlinked += "" if links else text
    yield passage


def missing_frames(frames: Iterable[HtmlElement]) -> Iterator[str]:
    """A sentence for each of these frames and embedded files that can hold text."""
    for frame in frames:
        source = frame.get("src") or frame.get("data") or frame.get("data-src") or ""
        has_text = frame.get("srcdoc") or not re.match(r"(?i)\s*($|about:|javascript:)", source)
        if has_text:
            yield f"the text of the frame {source.partition('?')[0][:200] or 'srcdoc'} is missing"


def _container(passages: list[PagePassage]) -> HtmlElement:
    """The smallest element that holds these passages, and is more than a paragraph, list or row."""
    first, last = passages[0].block, passages[-1].block
    around_last = with_ancestors([last])
    parts = ("p", "li", "ul", "ol", "tr", "tbody", "thead", "pre", "h1", "h2", "h3", "blockquote")
    return next(
        e for e in (first, *first.iterancestors()) if e in around_last and e.tag not in parts
    )


def remove(unwanted: Collection[PagePassage], wanted: list[PagePassage]) -> None:
    holders = with_ancestors(passage.block for passage in wanted)
    for passage in unwanted:
        for element, side in passage.places:
            setattr(element, side, None)
    for element in with_ancestors(passage.block for passage in unwanted) - holders:
        if element.getparent() in holders and element.tag not in ("td", "th"):
            element.drop_tree()


def _left_out(passages: list[PagePassage], why: str) -> str:
    start = " ".join(passages[0].text.split())[:40]
    return f"{len(passages)} passage(s) are missing, {why}; the first begins: {start}"


def is_furniture(element: HtmlElement) -> bool:
    names = f"{element.get('class', '')} {element.get('id', '')}"
    return element.tag in _FURNITURE_TAGS or bool(_FURNITURE_NAME.search(names))


def is_hidden(element: HtmlElement) -> bool:
    if element.tag in _FRAMES and {element.get("width"), element.get("height")} & {"0", "1"}:
        return True
    return "hidden" in element.attrib or style_of(element).get("display") == "none"


def inside(elements: Iterable[HtmlElement]) -> set[HtmlElement]:
    found: set[HtmlElement] = set()
    for element in elements:
        if element not in found:
            found.update(element.iter())
    return found


def with_ancestors(elements: Iterable[HtmlElement]) -> set[HtmlElement]:
    found: set[HtmlElement] = set()
    for element in elements:
        while element is not None and element not in found:
            found.add(element)
            element = element.getparent()
    return found


def letters(text: str) -> str:
    return re.sub(r"\W+", "", text)
