"""Reads an article in a layout that no profile knows."""

import re
from dataclasses import replace
from itertools import pairwise

from lxml.html import HtmlElement

from scrapy_nhsa.archive.revisions import fingerprint
from scrapy_nhsa.core.text import without_end_tags
from scrapy_nhsa.documents.html.main_body import FACT, MARK, find_main_body
from scrapy_nhsa.documents.html.signature import DOCUMENT_NUMBER, read_date
from scrapy_nhsa.documents.html.text import (
    LayoutError,
    clean,
    clean_field,
    find_date,
    meta,
    parse_html,
    select,
)
from scrapy_nhsa.sites.articles import NEXT_PAGE, Article, article_of
from scrapy_nhsa.sites.replies import BODY_BEGINS, BODY_ENDS, check_size
from scrapy_nhsa.sites.urls import Site

_OPENING_LINES = 6
_DOWNLOADS = re.compile(r" ?[（(【](?:已下载|下载次数|下载量)[:： ]{0,2}\d+ ?次?[）)】]")
"""The counter beside an attachment, which our own download would raise."""
_FIGURE = re.compile(r"\d|[一二三四五六七八九十]号")
_DECREE = re.compile(r"[\u4e00-\u9fff]{0,20}令?\s*第\s*\d{1,4}\s*号")


def read_article(html: str, *, url: str, site: Site, title: str = "") -> Article:
    """Parse an article. `html` may be several of its pages, with `NEXT_PAGE` between them."""
    first, *others = (_read(part, url, site, title) for part in html.split(NEXT_PAGE))
    parts = (first, *others)
    text = _DOWNLOADS.sub("", "\n".join(part.text for part in parts))
    pages = first.further_pages if not others else ()
    return replace(
        first,
        text=text,
        markdown=_DOWNLOADS.sub("", "\n\n".join(part.markdown for part in parts)),
        tables=tuple(table for part in parts for table in part.tables),
        attachments=tuple({x.url: x for part in parts for x in part.attachments}.values()),
        images=tuple({x.url: x for part in parts for x in part.images}.values()),
        indirect=tuple(url for part in parts for url in part.indirect),
        fingerprint=fingerprint(text),
        further_pages=pages,
    )


def _read(html: str, url: str, site: Site, title: str) -> Article:
    check_size(html)
    page = _with_marked_body(without_end_tags(html), site.body or "")
    own_title = clean(re.sub(r"</?[a-zA-Z][^<>]*>", "", meta(page, "ArticleTitle")))
    in_head, pages = clean(page.xpath("string(//title)")), _further_pages(page, url, site)
    heading = own_title or _heading(in_head, page) or _shown_part(in_head, page)
    base = site.resolve(page.xpath("string(//base/@href)"), url) or url
    expected = title.rstrip(".…") or heading
    main = find_main_body(page, own_title if expected[:8] in own_title else expected)
    if title and not (main.is_sure or own_title or expected[:12] in in_head):
        raise LayoutError(f"the page is not the article that the list names, {title!r}")
    article = article_of(main.element, url=base, site=site, around=main.around)
    facts, opening = _facts(main.above), article.text.split("\n")[:_OPENING_LINES]
    # After an empty field stands the next one's label, which has no figure.
    stated = filter(_FIGURE.search, (facts.get(x, "") for x in ("发文字号", "文号", "文件编号")))
    lines = (line.strip("（）() ") for line in [*main.above[-_OPENING_LINES:], *opening])
    alone = (line for line in lines if DOCUMENT_NUMBER.fullmatch(line) or _DECREE.fullmatch(line))
    dated = [facts.get(name, "") for name in ("发布日期", "发布时间", "公开日期")]
    dated += [
        line for line in main.above[-_OPENING_LINES:] if re.search(r"来源|\d:\d\d|^日期", line)
    ]
    # PubDate may be the day on which the page was last built, and would then change.
    if not title or find_date(meta(page, "PubDate")) in map(find_date, main.above):
        dated.append(meta(page, "PubDate"))
    dated.append(meta(page, "firstpublishedtime"))
    decree = re.match(r"[（(]\d+年\d+月\d+日(\w{1,20}令第\d+号)[公发]布", opening[0])
    issuers = (facts.get(name) for name in ("发文机关", "发文机构", "发布机构", "制发单位"))
    return replace(
        article,
        title=heading,
        category=meta(page, "ColumnName"),
        index=facts.get("索引号", ""),
        document_number=next(filter(None, (*stated, *alone)), decree[1] if decree else ""),
        publish_date=find_date("; ".join(dated)),
        issuer=next(filter(None, issuers), ""),
        signed_date=read_date(facts.get("成文日期", "")),
        yields_to_row=True,
        further_pages=pages,
    )


def _heading(in_head: str, page: HtmlElement) -> str:
    """The last `h1`, but for the label of a box, such as 相关信息."""
    texts = (clean(each.text_content()) for each in reversed([*page.iter("h1")]))
    return next((text for text in texts if len(text) > 4 or (text and text in in_head)), "")


def _shown_part(in_head: str, page: HtmlElement) -> str:
    """A page's `title` without the site's name after it."""
    lines = map(clean, page.xpath("//body//text()[not(ancestor::a)]"))
    shown = max((line for line in lines if in_head.startswith(line)), key=len, default="")
    parts = re.split(r"\s*(?:[_|｜－]|\s-\s)\s*", in_head)
    return shown if len(shown) > 5 else max(parts, key=len)


def _with_marked_body(html: str, selector: str) -> HtmlElement:
    before, _, rest = html.partition(BODY_BEGINS)
    within, has_end, after = rest.rpartition(BODY_ENDS)
    if has_end and not selector:  # Parsed apart, so that a stray closing tag cannot end it early.
        page = parse_html(f"{before}<div {MARK}=whole></div>{after}")
        for place in page.xpath(f"//div[@{MARK}]")[:1]:
            place.append(body := parse_html(f"<body><div></div>{within}</body>").find("body"))
            body.tag = "div"
        return page
    page = parse_html(html)
    for element in select(page, selector) if selector else ():
        element.set(MARK, "whole")
    if selector and not page.xpath(f"//*[@{MARK}]"):
        raise LayoutError(f"the article is in an unknown layout: nothing in it is {selector}")
    return page


def _facts(lines: list[str]) -> dict[str, str]:
    """The values of the labels above the text. Each follows its label, in its line or the next."""
    facts: dict[str, str] = {}
    spread = re.compile(r"(?<=[\u4e00-\u9fff])\s+(?=[\u4e00-\u9fff](?:\s|[:：\]】]|$))")
    for line, following in pairwise([*(spread.sub("", line) for line in lines[-80:]), ""]):
        parts = re.split(rf"[\[【]?{FACT.pattern}\s*(?:[:：\]】]\s*|$)", line)
        for label, value in zip(parts[1::2], parts[2::2], strict=True):
            if not value and len(parts) == 3 and not FACT.match(following.lstrip("[【")):
                value = following if not following.endswith((":", "：")) else ""
            value = clean_field(re.split(r"\s\w{2,4}[:：]", value)[0])
            facts.setdefault(label, "" if value == "无" or len(value) > 100 else value)
    return facts


def _further_pages(page: HtmlElement, url: str, site: Site) -> tuple[str, ...]:
    """The other pages of a text that is split: `a.html` goes on at `a_1.html` or `a_2.html`."""
    if not (own := re.fullmatch(r"(.*/([^/?]+))(\.s?html?)", url)):
        return ()
    stem, name, suffix = own.groups()
    code = "".join(page.xpath("//script/text()"))
    call = r"""createPageHTML\(\s*(['"]\w+['"]\s*,)?\s*(\d{1,3})\s*,\s*\d+\s*,\s*['"]"""
    call += rf"{re.escape(name)}\b"
    if found := re.search(call, code):
        second = 2 if found[1] else 1
        return tuple(f"{stem}_{second + n}{suffix}" for n in range(int(found[2]) - 1))
    linked = (site.resolve(href, url) or "" for href in page.xpath("//a/@href"))
    pattern = re.compile(rf"{re.escape(stem)}_(\d{{1,3}}){re.escape(suffix)}")
    numbers = [int(found[1]) for found in map(pattern.fullmatch, linked) if found]
    return tuple(f"{stem}_{n}{suffix}" for n in range(min(numbers or [1]), max(numbers or [0]) + 1))
