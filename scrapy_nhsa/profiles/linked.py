"""Lists of static pages, whose addresses a link or a call in a script gives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from lxml.html import HtmlElement

from scrapy_nhsa.documents.html.links import target_of
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.sites.cursor import ListReply
from scrapy_nhsa.sites.paging import PAGE, Paged, Pager, UnknownPaging, stated_counts
from scrapy_nhsa.sites.rows import PageRows, find_rows

_COUNT = r"""\s*['"]?(\d{1,9})['"]?\s*"""
_WORD = r"""\s*['"]([^'"]*)['"]\s*"""
_STYLE = r"""(?:,\s*['"][a-zA-Z]\w*['"]\s*)?"""
_OF_PAGES = re.compile(r"\s*[0-9]{1,6}\s*/\s*([0-9]{1,6})\s*")
_NEXT = re.compile(
    r"(?i)\W*(?:(?:[下后後] ?一? ?[页頁]|[下后]翻|next(?: ?page)?|older(?: \w+)?)\W*)+"
)
_VAGUE = re.compile(r"|»|>>|(?:加载|查看)更多\W*")
_EARLIER = re.compile(r"(?i)\W*(?:[上前]一?[页頁]|[上前]翻|prev(?:ious)?(?:\s*page)?|1)\W*")
_LAST = re.compile(r"(?i)\W*(?:[尾末][页頁]|最[后後末]一?[页頁]|last(?:\s*page)?)\W*")
_OPTION = re.compile(r"\s*第?\s*([0-9]{1,6})\s*(?:/\s*[0-9]+\s*)?[页頁]?\s*")
_SCRIPT_COUNT = re.compile(
    r"""(?i)\b(?:total[_-]?page|page[_-]?(?:count|total)|max[_-]?page)(?:s|num)?"""
    r"""['"]?\s*[:=]\s*(?:parseInt\(|Number\()?['"]?([0-9]{1,6})"""
)
_ONWARD = re.compile(r"\W*[下后後] ?一? ?[页頁].*|(?:点击)?加载更多.*|第2页|2")
_PLUGIN = re.compile(r"(?i)\.(?:pagination|paging|createPage)\(|\blaypage(?:\.render)?\(")
_PAGER_NAME = re.compile(
    r"(?i)(?<![a-z])(?:(?:create|list|news)?pag(?:es?|er|ing|inat(?:ion|or))"
    r"(?:div|bar|nav|box|list|area|num|new)?|fenye)(?![a-z])"
)
_LEAST_PAGE_SIZE = 5


@dataclass(frozen=True)
class Trs(Paged):
    """TRS WCM. It counts from 0, so the second page is `index_1.html`."""

    def pager(self, reply: ListReply) -> Pager | None:
        call = (
            rf"\bcreatePage(?:HTML)?\({_COUNT},\s*\w+\s*,{_WORD},{_WORD}(?:{_STYLE},{_COUNT})?[,)]"
        )
        if found := re.search(call, reply.text):
            pages, stem, suffix, rows = found.groups()
        elif found := re.search(r"\bPager\(\s*\{([^{}]*\bsize\s*:\s*\d[^{}]*)\}", reply.text):
            fields = dict(re.findall(r"""(\w+)\s*:\s*['"]?([\w.-]+)""", found[1]))
            pages, rows = fields["size"], None
            stem, suffix = fields.get("prefix", "index"), fields.get("suffix", "html")
        elif found := re.search(r"\bcountPage\s*=\s*(\d{1,6})", reply.text):
            named = re.search(
                r"""['"](\w+)['"]\s*\+\s*['"]_['"].*?['"]\.?(s?html?)\b""", reply.text
            )
            pages, rows = found[1], None
            stem, suffix = named.groups() if named else ("index", "html")
        else:
            return None
        url = urljoin(reply.url, f"{stem}_{PAGE}.{suffix}")
        return Pager(int(rows) if rows else None, int(pages), url, second=1)


@dataclass(frozen=True)
class Ucap(Paged):
    """开普云 UCAP. It counts from 1, so the second page is `list_2.shtml`."""

    def pager(self, reply: ListReply) -> Pager | None:
        call = rf"\bcreatePageHTML\({_WORD},{_COUNT},{_COUNT},{_WORD},{_WORD},{_COUNT}[,)]"
        if not (found := re.search(call, reply.text)):
            return None
        _, pages, _, stem, suffix, rows = found.groups()
        return Pager(int(rows), int(pages), urljoin(reply.url, f"{stem}_{PAGE}.{suffix}"))

    def later(self, reply: ListReply, page: int) -> Pager:
        return self.pager(reply) or Pager()


@dataclass(frozen=True)
class CountDown(Paged):
    """Pages that count down: of 16, the second is `index_<id>_15.html`, and `_1` the oldest."""

    def pager(self, reply: ListReply) -> Pager | None:
        counts = re.findall(r"\bmaxPageNum\w*\s*=\s*(\d{1,6})", reply.text)
        link = re.search(r"""['"]([^'"\s]*index_\d+_)(?:\d+\.html)?['"]""", reply.text)
        if not (counts and link):
            return None
        pages, url = max(map(int, counts)), urljoin(reply.url, f"{link[1]}{PAGE}.html")
        return Pager(None, pages, url, second=pages - 1, step=-1)

    def read(self, reply: ListReply, place: str) -> PageRows:
        return super().read(reply, "")  # The later pages are only the list, with no page around it.


@dataclass(frozen=True)
class Numbered(Paged):
    """Pages at an address that you give, such as `index_{page}.html`, and the second's number."""

    url: str
    second: int = 2

    def pager(self, reply: ListReply) -> Pager:
        if PAGE not in self.url:
            raise LayoutError(f"Numbered needs the pages' address, with {PAGE}, not {self.url!r}")
        return replace(_counts(reply), url=urljoin(reply.url, self.url), second=self.second)


@dataclass(frozen=True)
class OnePage(Paged):
    """A list that you know to have all its rows in one page, whatever its pager suggests."""

    def pager(self, reply: ListReply) -> Pager:
        return Pager(_counts(reply).rows)


@dataclass(frozen=True)
class NextLink(Paged):
    """A plain link to the next page, as 南方网's system has; or a list of one page."""

    def pager(self, reply: ListReply) -> Pager:
        return self.later(reply, 1)

    def later(self, reply: ListReply, page: int) -> Pager:
        links = [*_pager_links(reply)]
        figures = ((re.fullmatch("第?([0-9]{1,6})页?", label), url) for label, url, _ in links)
        numbered = {int(found[1]): url for found, url in figures if found}
        numbered |= {n: url for n, url in _page_options(reply).items() if not numbered.get(n)}
        worded = [url for label, url, _ in links if _NEXT.fullmatch(label)]
        marked = [url for label, url, a in links if _is_marked_next(label, a)]
        earlier = {reply.url, *(url for number, url in numbered.items() if number <= page)}
        vague = (url for label, url, _ in links if _VAGUE.fullmatch(label))
        adjacent = sorted(url for url in vague if _comes_after(url, reply.url))
        onward = [*worded, numbered.get(page + 1, ""), *marked, *adjacent]
        following = next((url for url in onward if url and url not in earlier), "")
        counts = _counts(reply)
        if page >= (counts.pages or page + 1) and not following:
            return counts
        calls = (a.xpath("concat(@href, @onclick)") for x, _, a in links if _NEXT.fullmatch(x))
        is_scripted = any(re.search(rf"\(\W*{page + 1}\b", call) for call in calls)
        if not following and page == 1 and counts.rows is None:  # A count of rows would tell.
            is_scripted = is_scripted or _has_script_pager(reply, links)
        if not following and (is_scripted or (page + 1 in numbered and worded)):
            raise UnknownPaging(f"the address of page {page + 1} is made by a script")
        last = next((url for label, url, _ in links if _LAST.fullmatch(label)), "")
        pages = counts.pages or _number_of(last, following, page + 1)
        if last == reply.url and not following:
            pages = page
        return replace(counts, pages=pages, next=following, last=last)


def earlier_link(reply: ListReply) -> str:
    """Where the pager leads back to. On a first page, that may be another URL of itself."""
    back = (url for label, url, _ in _pager_links(reply) if _EARLIER.fullmatch(label))
    return next((url for url in back if url and url != reply.url), "")


def _counts(reply: ListReply) -> Pager:
    counts = stated_counts(reply)
    beside_next = "//a[contains(., '下一页')]/../*/text()"
    for found in filter(None, map(_OF_PAGES.fullmatch, reply.root.xpath(beside_next))):
        counts = replace(counts, pages=counts.pages or int(found[1]))
    counts = replace(counts, pages=counts.pages or max(_page_options(reply), default=None))
    rows = reply.root.xpath("string(//*[@pagesize]/@pagecount)")  # Despite its name.
    return replace(counts, rows=int(rows)) if re.fullmatch("[0-9]{1,9}", rows) else counts


def _pager_links(reply: ListReply) -> Iterator[tuple[str, str, HtmlElement]]:
    """Each short link's label, its URL if that is plain and on the site, and its element."""
    for link in reply.root.xpath("//a | //link[@rel='next'] | //button | //*[@onclick]"):
        label = link.xpath("normalize-space()") or link.xpath(
            "string(@title | @aria-label | @value | .//img/@alt)"
        )
        if len(label) <= 16:
            written = target_of(link) or link.get("tagname", "")
            yield label.strip("[]【】 "), _on_site(written, reply), link


def _on_site(written: str, reply: ListReply) -> str:
    url = reply.resolve(written)
    return url if url.split("/")[2:3] == reply.url.split("/")[2:3] else ""


def _page_options(reply: ListReply) -> dict[int, str]:
    """The pages in a drop-down pager, by number, each with its URL if that is plain."""
    for menu in reply.root.iter("select"):
        labels = ((_OPTION.fullmatch(x.text_content()), x) for x in menu.iter("option"))
        values = {int(found[1]): x.get("value", "") for found, x in labels if found}
        around = menu.xpath(
            "concat(@name, @id, @class, @onchange, ../@class, ../@id, ., following::text()[1])"
        )
        is_counted = values and sorted(values) == [*range(1, len(values) + 1)]
        if is_counted and re.search("(?i)[页頁]|page", around + "".join(values.values())):
            return {
                n: _on_site(x, reply) if re.search("[./?]", x) else "" for n, x in values.items()
            }
    return {}


def _has_script_pager(reply: ListReply, links: list[tuple[str, str, HtmlElement]]) -> bool:
    """Whether a first page with no plain link onward shows signs of a second."""
    if pages := max(map(int, _SCRIPT_COUNT.findall(reply.text)), default=0):
        return pages > 1
    if _PLUGIN.search(" ".join(reply.root.xpath("//script/text()"))):
        return True
    if not any(_ONWARD.fullmatch(label) for label, _, _ in links):
        return _awaits_pager(reply)
    for label, url, link in links:
        if url or not _ONWARD.fullmatch(label):
            continue
        marks = link.xpath("concat(@class, ' ', ../@class, ' ', ../@id, ' ', @href, @onclick)")
        is_off = "disabled" in marks.lower() or link.get("disabled") is not None
        has_call = re.search(r"\w\(", re.sub(r"(?:void|alert)\(", "", marks))
        # The dead 下一页 of a single page stands beside a 1, or is no link at all.
        is_dead = link.xpath("../*[normalize-space()='1'] | ../../li[normalize-space()='1']")
        is_dead = is_dead or "alert(" in marks or (link.tag == "a" and link.get("href") is None)
        if not is_off and ("pag" in marks.lower() if label == "2" else has_call or not is_dead):
            return True
    return False


def _awaits_pager(reply: ListReply) -> bool:
    """Whether a page that may be full has an empty place for a pager, or loads a script for one."""
    scripts = [url.rpartition("/")[2] for url in reply.root.xpath("//script/@src")]
    empty = "//body//*[not(text()[normalize-space()] or *[not(self::script)])]"
    names = [*scripts, *reply.root.xpath(f"{empty}/@id | {empty}/@class")]
    if not (scripts and any(map(_PAGER_NAME.search, names))):
        return False
    return len(find_rows(reply).rows) >= _LEAST_PAGE_SIZE


def _is_marked_next(label: str, link: HtmlElement) -> bool:
    names = link.xpath("concat(@rel, ' ', @class, ' ', @title, ' ', @aria-label, ' ', ../@class)")
    is_named = re.search(r"(?i)(?<![a-z])next|下一?页", names) and "disabled" not in names
    return bool(is_named) or label in (">", "›", "→")


def _comes_after(url: str, current: str) -> bool:
    """By their addresses alone, as `index_3.html` does after `index_2.html`."""
    current = re.sub("/$", "/index.html", current)
    if not (found := re.fullmatch(r"(.+?)(?:_([0-9]{1,6}))?\.s?html?", current)):
        return False
    number = int(found[2]) + 1 if found[2] else "[12]"
    return bool(re.fullmatch(rf"{re.escape(found[1])}_{number}\.s?html?", url))


def _number_of(last: str, following: str, number: int) -> int | None:
    """The last page's number, if its address differs from page `number`'s in one figure alone."""
    if not (last and following) or re.sub(r"\d+", "", last) != re.sub(r"\d+", "", following):
        return None
    pairs = zip(re.findall(r"\d+", last), re.findall(r"\d+", following), strict=True)
    match [(int(one), int(other)) for one, other in pairs if one != other]:
        case []:
            return number
        case [(one, other)] if one < other or other in (number, number - 1):
            return number + abs(one - other)  # Some count from 0, and some count down.
    return None
