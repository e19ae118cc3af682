"""Finds an article's body in a page of any layout, and removes the boilerplate from it.

It rests on the page alone, and on no library's guess: an archive would take a guess that changes
with the library's version for a change of the text.
"""

import re
from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from itertools import takewhile

from lxml import etree
from lxml.html import HtmlElement

from scrapy_nhsa.documents.html.passages import (
    PagePassage,
    inside,
    is_furniture,
    is_hidden,
    letters,
    passages_of,
    remove,
    with_ancestors,
)
from scrapy_nhsa.documents.html.text import LayoutError

MARK = "data-article-body"
"""The attribute by which a caller marks the body. With a value, all that it holds is body."""
# What the editors of content systems put around the text that was typed into them.
_EDITORS = re.compile(
    r"(?i)(?<![\w-])(?:zoom(?:con)?|ucap-?content|trs_(?:u?editor|editor_view|preappend)"
    r"|v_news_content|vsb_content\w*|wp_articlecontent|j-fontcontent)(?![\w-])"
)
FACT = re.compile(
    r"(索引号|主题分类|(?:发文|发布|制发)(?:机关|机构|单位)|发文字号|文号|文件编号|标题|名称|有效性"
    r"|(?:成文|发布|发文|生成|实施|废止|公开)(?:日期|时间)|主题词|体裁|公开方式)"
)
_COUNTER = re.compile(
    r"(?:浏览|访问|点击|阅读|查看)(?:次数|量|数|率)?\W{0,3}(?:\d+\s*次?\W*$|[:：]\s*(?:\d|次|$))"
)
_TOOLS = re.compile(
    r"^(?:\W|[大中小]|字体|字号|[放缩][大小]|打印|关闭|收藏|分享|纠错|下载|我要|本页|窗口|返回|顶部)+$"
    r"|^\W*(?:作者|编辑|信息来源)\s*[:：].{0,60}$|^\W*(?:(?:日期|时间)\W+)?\d{4}-\d\d-\d\d\b"
    r"|^.{0,4}扫一扫.{0,6}打开.{0,4}$"
)
_FOOTER = re.compile(
    r"(?:ICP备|公网安备|网站标识码)\W{0,2}[a-z]*\d|版权所有\s*[:：©]|本网?站.{0,16}不得(?:转载|复制)"
    r"|凡本网?站.{0,10}注明|^\W*版权[与和及]?(?:免责)?声明\W*$"
)
_NO_CONTAINERS = {"p", "a", "span", "li", "ul", "ol", "tr", "tbody", "table", "pre", "center"}
_NO_CONTAINERS |= {"section", "embed", "object", "video", "iframe"}
_PICTURE_WEIGHT, _LABEL_WEIGHT = 30, 10
_SHOWN = """following::*[self::p or self::center]//img | following::embed | following::object
    | following::video | following::iframe[contains(@src, '.pdf')]"""
_MOST_TRAILING_LETTERS = 200


@dataclass(frozen=True, slots=True)
class MainBody:
    """The element that holds an article's body, and what stands around it."""

    element: HtmlElement
    around: list[HtmlElement]
    """The elements beside it that may link to its files."""
    above: list[str]
    """The lines of the page that stand before its text."""
    is_sure: bool
    """Whether the page marks it, or shows the title."""


def find_main_body(page: HtmlElement, title: str) -> MainBody:
    """`title` is what the page is expected to be about. `page` is altered."""
    etree.strip_elements(page, etree.Comment, etree.PI, with_tail=False)
    everything = [passage for passage in passages_of(page) if passage.text.strip()]
    headings = [p for p in everything if not p.is_link and _is_title(p.text, title)]
    marked = _marked(page)
    is_sure = marked is not None or bool(headings)
    body = marked if marked is not None else _weightiest(page, everything, headings)
    within, holders = inside([body]), with_ancestors([body])
    own = [p for p in everything if p.block in within] or _loose(body, everything)
    if sum(bool(FACT.match(letters(p.text))) for p in own[:20]) > 2 and not body.get(MARK):
        marked = None  # The template has put the mark around its own table of facts too.
    unwanted = set() if marked is not None else _frame_of(own, headings, body)
    unwanted |= {p for p in own if len(p.text.strip()) < 80 and _is_counter(p)}
    wanted = [p for p in own if p not in unwanted]
    first = everything.index(wanted[0]) if wanted else len(everything)
    above = [" ".join(p.text.split()) for p in everything[:first]]
    shown = [p.block for p in headings if everything.index(p) <= first]
    article = next(x for x in (body, *body.iterancestors()) if not shown or shown[-1] in x.iter())
    wider = article.getparent() if article.getparent() is not None else article
    scope = article if wider.tag in ("body", "html") and article is not body else wider
    aside = inside(x for x in scope.iter("*") if x not in holders and is_furniture(x))
    kept = with_ancestors(p.block for p in wanted)
    dropped = inside(with_ancestors(p.block for p in unwanted) - kept - holders)
    elsewhere = (within - dropped) | (aside - inside([article]))
    around = [copy(x) for x in scope.iter("a", "script") if x not in elsewhere]
    remove(unwanted, wanted)
    if marked is None:
        for element in [x for x in body.iter("*") if x in aside and x not in kept]:
            element.drop_tree()
    return MainBody(body, around, above, is_sure)


def _is_title(text: str, title: str) -> bool:
    """Whether a line is the title, a good part of it, or little more than it."""
    text, title = letters(text), letters(title)
    short, long = sorted((text, title), key=len)
    return len(short) >= min(len(title), 6) > 0 and short in long and len(long) < 2 * len(short) + 8


def _is_counter(passage: PagePassage) -> bool:
    return passage.block.tag not in ("td", "th") and bool(_COUNTER.search(passage.text.strip()))


def _is_footer(passage: PagePassage) -> bool:
    """The site's small print, which may be longer than a short notice."""
    text = passage.text
    return bool(_FOOTER.search(text)) and len(letters(text)) < _MOST_TRAILING_LETTERS


def _marked(page: HtmlElement) -> HtmlElement | None:
    """The element that the caller or an editor has marked. Of several, the one around them all."""
    found = page.xpath(f"//*[@{MARK}]") or [
        x for x in page.iter("*") if _EDITORS.search(f"{x.tag} {x.get('id')} {x.get('class')}")
    ]
    texts: dict[str, HtmlElement] = {}
    for element in sorted(found, key=lambda x: any(map(is_hidden, x.iterancestors()))):
        text = letters("".join(element.xpath(".//text()[not(ancestor::script|ancestor::style)]")))
        has_content = text or element.xpath(".//img | .//iframe | .//embed | .//object | .//video")
        # A page may hold its text twice, for phones; an editor's mark may stand within another.
        if has_content and not any(text in other for other in texts):
            texts[text] = element
    if not texts:
        return next(iter(found), None)
    first, *others = texts.values()
    holders = (with_ancestors([each]) for each in others)
    common = with_ancestors([first]).intersection(*holders)
    around = next(x for x in (first, *first.iterancestors()) if x in common)
    is_tight = len(letters(around.text_content())) < sum(map(len, texts)) + 50
    return around if is_tight or not others else texts[max(texts, key=len)]


def _is_frame(passage: PagePassage) -> bool:
    """Whether it is a line of the page's own, such as a dateline, a toolbar or a menu's entry."""
    text = passage.text.strip()
    is_fact = FACT.match(re.sub(r"[\s\[【]", "", text)) and re.search(r"^.{0,12}[:：\]】]", text)
    is_label = FACT.fullmatch(letters(text)) and letters(text) not in ("名称", "标题")
    is_tool = _TOOLS.search(text) and (passage.block.tag != "td" or len(letters(text)) > 8)
    is_short_frame = not passage.is_prose and bool(is_fact or is_label or is_tool)
    return passage.is_label or is_short_frame or _is_footer(passage)


def _is_text(passage: PagePassage) -> bool:
    return passage.is_prose and not (FACT.match(letters(passage.text)) or _is_footer(passage))


def _weightiest(
    page: HtmlElement, everything: list[PagePassage], titles: list[PagePassage]
) -> HtmlElement:
    """The element in which text most outweighs menus, labels and links."""
    top = {*page.iter("html", "body", "form")}
    prose = with_ancestors(p.block for p in [*titles, *(p for p in everything if p.is_prose)])
    beside = inside(x for x in page.iter("*") if x not in prose | top and is_furniture(x))
    hidden = inside(x for x in page.iter("*") if x not in top and is_hidden(x))
    hidden = hidden if any(p.is_prose and p.block not in hidden for p in everything) else set()
    start = everything.index(titles[0]) if titles else 0
    weights: dict[HtmlElement, float] = defaultdict(float)
    for position, passage in enumerate(everything):
        size = len(letters(passage.text))
        if passage.block in hidden:
            continue
        if passage in titles:
            weights[passage.block] -= 1
        elif passage.block in beside or _is_frame(passage):
            weights[passage.block] -= _LABEL_WEIGHT + min(size, 20)
        else:
            weights[passage.block] += size if position > start or passage.is_prose else -1
    if titles:
        for shown in titles[0].block.xpath(_SHOWN):
            holder = shown.getparent() if shown.tag == "img" else shown
            weights[holder] += 0 if shown in beside or shown in hidden else _PICTURE_WEIGHT
    own = dict(weights)
    for _, element in etree.iterwalk(page, events=("end",)):
        if (parent := element.getparent()) is not None:
            weights[parent] += weights[element]
    order = (element for _, element in etree.iterwalk(page, events=("end",)))
    best = max(order, key=weights.__getitem__)  # Of equals, the innermost.
    if weights[best] <= 0:  # The text may stand loose among the labels.
        best = max(own, key=own.__getitem__, default=best)
    if max(weights[best], own.get(best, 0)) <= 0:
        raise LayoutError("the article is in an unknown layout: it has no body")
    return next((x for x in (best, *best.iterancestors()) if x.tag not in _NO_CONTAINERS), best)


def _loose(body: HtmlElement, everything: list[PagePassage]) -> list[PagePassage]:
    """The passages of a body that is no block, and holds none."""
    return [p for p in everything if any(element is body for element, _ in p.places)]


def _frame_of(
    own: list[PagePassage], titles: list[PagePassage], body: HtmlElement
) -> set[PagePassage]:
    """What stands in the body's element but is the page's: above the dateline, below the tools."""
    prose = [at for at, passage in enumerate(own) if _is_text(passage) and passage not in titles]
    before, after = (own[: prose[0]], own[prose[-1] + 1 :]) if prose else (own, own)
    labels = [at for at, p in enumerate(before[:60]) if _is_frame(p) and not p.is_link]
    end = labels[-1] + 1 if labels and prose else 0
    if end < len(before) and end and FACT.fullmatch(letters(before[end - 1].text)):
        end += 1  # That label's value.
    frame = {*own[:end], *takewhile(lambda p: p in titles or _is_frame(p), own[end:])}
    rest = [p for p in after if p not in frame]
    for at, passage in enumerate(rest):
        if _is_frame(passage) and not (passage.is_link and passage.block.tag in ("p", "td")):
            below = sum(len(letters(p.unlinked)) for p in rest[at:] if not _is_frame(p))
            if below < _MOST_TRAILING_LETTERS:
                frame.update(rest[at:])
                break
    beside = inside(x for x in body.iterdescendants("*") if is_furniture(x))
    return frame | {p for p in own if p.block in beside and not p.is_prose and _is_frame(p)}
