"""Finds the rows of a list in HTML: the run of like elements that each have a title and a link."""

import re
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice

from lxml import etree
from lxml.html import Element, HtmlElement

from scrapy_nhsa.documents.html.links import target_of
from scrapy_nhsa.documents.html.signature import DOCUMENT_NUMBER
from scrapy_nhsa.documents.html.text import clean, find_date, parse_html, select
from scrapy_nhsa.sites.cursor import ListReply, ListRow
from scrapy_nhsa.sites.row_dates import FIGURES, short_date
from scrapy_nhsa.sites.urls import digest

_LEVELS = 5  # So far above its link may a row's element be.
_TITLE_LETTERS = 6
_FRAME = re.compile(r"(?i)(?<![a-z])(?:nav\w*|menu\w*|foot\w*|header|side_?bar)(?![a-z])")
_ONLY_DATE = re.compile(r"\W*(?:\w{2,4}\s*[:：])?\W*\d{4}\s*[-/.年][\d\s:/.月日-]+\W*")
_MORE = re.compile(r"(?i)\W*(?:查看)?(?:更多|more)\W*")
_INLINE = ("b", "br", "em", "font", "i", "strong", "sub", "sup", "u")


@dataclass(frozen=True, slots=True)
class PageRows:
    """The rows found in one page of a list."""

    rows: list[ListRow] = field(default_factory=list)
    place: str = ""
    """Where in the page they stand, so that the list's other pages are read at the same place."""
    hub_links: tuple[str, ...] = ()
    """If they are only the first rows of several lists: the links to those lists."""


def find_rows(reply: ListReply, *, place: str = "", selector: str = "") -> PageRows:
    """The rows that `selector` matches, or those at `place`, or else the likeliest on the page."""
    root = _without_code(reply.root)
    base = reply.site.resolve(root.xpath("string(//base/@href)"), reply.url) or reply.url
    reply = ListReply("", base, reply.site)
    if selector:
        return PageRows([*_read(select(root, selector), reply).values()])
    groups: dict[str, dict[HtmlElement, None]] = defaultdict(dict)
    for link in root.xpath("//a | //*[@onclick or @data-href or @data-url]"):
        for element in (link, *islice(link.iterancestors(), _LEVELS)):
            groups[_place(element)][element] = None
    best, found = (0.0, False, 0), PageRows()
    for at, elements in groups.items():
        if place and at != place:
            continue
        rows = _list_among(_read([x for x in elements if not _holds_a_list(x)], reply))
        first = next(iter(elements))
        worth = rows and first.tag not in ("html", "body") and (1.0 if place else _score(rows))
        depth = sum(1 for _ in first.iterancestors())
        if worth and (score := (float(worth), first.tag in ("li", "tr"), -depth)) > best:
            best = score
            found = PageRows(_with_unlinked(rows, reply), at, _hub_links(rows, root, reply))
    return found


def _without_code(page: HtmlElement) -> HtmlElement:
    """A copy without scripts. Some systems keep the rows for search engines in a comment."""
    root = deepcopy(page)
    for comment in root.xpath(
        "//body//comment()[contains(., '<a ') and contains(., 'createPage')]"
    ):
        holder = Element("div")
        holder.extend(parse_html(comment.text).xpath("//body/*"))
        comment.addprevious(holder)
    etree.strip_elements(root, etree.Comment, "script", "style", "select", with_tail=False)
    return root


def _place(element: HtmlElement) -> str:
    """Its tag and those above it, with their classes. Its own class may alternate."""
    above = islice(element.iterancestors(), _LEVELS)
    names = (f"{x.tag}.{x.get('class', '').strip().partition(' ')[0]}" for x in above)
    return digest(re.sub(r"\d+", "", " ".join([element.tag, *names])))


def _holds_a_list(element: HtmlElement) -> bool:
    """A row may have a list of its own, as of its files; any other such element is a section."""
    linked = (item for item in element.iter("li", "tr") if item.find(".//a") is not None)
    return element.tag not in ("li", "tr") and len([*islice(linked, 2)]) == 2


def _read(elements: list[HtmlElement], reply: ListReply) -> dict[HtmlElement, ListRow]:
    links = {element: _links(element, reply) for element in elements}
    uses = Counter(url for each in links.values() for url in {link.url for link in each})
    rows = {}
    for element, candidates in links.items():
        # A row may also link to its category, which other rows share, and to files or comments.
        own = [x for x in candidates if x.url and uses[x.url] <= 2] or candidates
        titled = [x for x in own if len(re.findall(r"\w", x.title)) >= _TITLE_LETTERS]
        link = titled[0] if titled else max(own, key=lambda x: len(x.title))
        rows[element] = _row(element, link.url, link.title)
    return rows


def _links(row: HtmlElement, reply: ListReply) -> list[ListRow]:
    """The row's first few links: each one's URL and title. With none, its own text."""
    elements = [*islice(row.iter("a"), 8)]
    if not any(map(target_of, elements)):
        elements = [*islice(filter(target_of, row.iter("*")), 8)] or elements
    return [ListRow(reply.resolve(target_of(x)), _title(x)) for x in elements or [row]]


def _pieces(element: HtmlElement) -> list[str]:
    """Its texts, cut wherever an element begins or ends that does more than style them."""
    pieces = [""]
    for event, each in islice(etree.iterwalk(element, events=("start", "end")), 200):
        if each.tag not in _INLINE:
            pieces.append("")
        if event == "start" or each is not element:
            pieces[-1] += (each.text if event == "start" else each.tail) or ""
    return [text for text in map(clean, pieces) if text]


def _title(link: HtmlElement) -> str:
    """Its `title`, which is whole where the text is cut short; else its text, less any date."""
    pieces = [text for text in _pieces(link) if not _ONLY_DATE.fullmatch(text)]
    long = (text for text in pieces if len(text) >= _TITLE_LETTERS and not FIGURES.fullmatch(text))
    text = next(long, "".join(pieces))
    written = clean(re.sub(r"(?i)<br\s*/?>", "", link.get("title", "")))
    return written if len(written) >= len(text.rstrip(".…")) - 4 else text


def _row(element: HtmlElement, url: str, title: str) -> ListRow:
    others = [text for text in _pieces(element) if text.rstrip(".…") not in title]
    dates = [text for text in others if _ONLY_DATE.fullmatch(text)]
    headings = element.xpath("self::tr/ancestor::table[1]/descendant::tr[1]/*")
    cells = zip(headings, element, strict=False)
    dates[:0] = [cell.text_content() for top, cell in cells if "发布" in top.text_content()]
    dates.sort(key=lambda text: "成文" in text)
    day = next(filter(None, map(find_date, dates)), "")
    day = day or short_date(filter(None, map(clean, islice(element.itertext(), 40))), url)
    numbers = (DOCUMENT_NUMBER.fullmatch(text.rpartition("：")[2]) for text in others)
    return ListRow(url, title, "", next((found[0] for found in numbers if found), ""), day)


def _list_among(rows: dict[HtmlElement, ListRow]) -> dict[HtmlElement, ListRow]:
    """Without headings, and without the menus that stand at the same place as dated rows."""
    rows = {x: row for x, row in rows.items() if row.url or (row.publish_date and row.title)}
    lists = {element.getparent() for element, row in rows.items() if row.publish_date}
    return {x: row for x, row in rows.items() if not lists or x.getparent() in lists}


def _score(rows: dict[HtmlElement, ListRow]) -> float:
    """0 for what looks like a menu. Dates, long titles and numbered addresses speak for a list."""
    distinct = {row.key: row for row in rows.values()}.values()
    dated = sum(bool(row.publish_date) for row in distinct)
    long = sum(len(row.title) > _TITLE_LETTERS + 1 for row in distinct)
    numbered = sum(bool(re.search(r"[^/]/[^/].*(?:\d{4}|=\d)", row.url[8:])) for row in distinct)
    half = len(distinct) / 2
    if dated < half and (len(distinct) < 3 or min(long, numbered) <= half):
        return 0
    names = (f"{x.tag} {x.get('class')} {x.get('id')}" for x in next(iter(rows)).iterancestors())
    is_in_frame = any(_FRAME.search(name) for name in names if not name.startswith("body"))
    if is_in_frame and dated < half:
        return 0
    return (8 * dated + long + numbered) * (0.5 if is_in_frame else 1)


def _with_unlinked(rows: dict[HtmlElement, ListRow], reply: ListReply) -> list[ListRow]:
    """The rows in the page's order, with their siblings that have a title and a date alone."""
    tag, found = next(iter(rows)).tag, []
    for parent in dict.fromkeys(element.getparent() for element in rows):
        for element in parent.iterchildren(tag):
            row = rows.get(element) or _read([element], reply)[element]
            if element in rows or (row.publish_date and len(row.title) >= _TITLE_LETTERS):
                found.append(row)
    return found


def _hub_links(
    rows: dict[HtmlElement, ListRow], root: HtmlElement, reply: ListReply
) -> tuple[str, ...]:
    more = (target_of(link) for link in root.iter("a") if _MORE.fullmatch(link.text_content()))
    urls = {url: None for to in more if (url := reply.resolve(to))}
    return (*urls,) if 1 < len({element.getparent() for element in rows}) <= len(urls) else ()
