"""Where the CMS puts things on a page: its `meta` facts and an article's body."""

from lxml.etree import Comment
from lxml.html import HtmlElement

from scrapy_nhsa.core.text import PAGE_END, without_end_tags
from scrapy_nhsa.documents.html.text import LayoutError, clean, parse_html

MAX_TAGS = 200_000

_BEGIN, _END = "<!--ZJEG_RSS.content.begin-->", "<!--ZJEG_RSS.content.end-->"
_MARKED = "data-jcms-body"


class TooLargeError(LayoutError):
    """A page holds more than the parser will take on."""


def has_too_many_tags(html: str) -> bool:
    """Whether parsing the page would take too much memory. Counting takes none."""
    return html.count("<") - html.count("</") > MAX_TAGS


def check_size(html: str) -> None:
    if has_too_many_tags(html):
        raise TooLargeError(f"the page has more than {MAX_TAGS:,} tags")


def has_its_end(html: str) -> bool:
    """Whether a page or a list reply reaches its closing tag."""
    if "<html" not in html[:2048].lower() and "<datastore" in html[:2048]:
        return "</datastore>" in html
    # A body may hold a whole pasted page, so the closing tag must come after the body's end.
    return bool(PAGE_END.search(html, max(html.rfind(_END), 0))) and (
        _END in html or _BEGIN not in html
    )


def meta(page: HtmlElement, name: str) -> str:
    """The content of the `meta` element of that name, in whatever case the site writes it."""
    for element in page.iter("meta"):
        if element.get("name", "").lower() == name.lower():
            return clean(element.get("content", ""))
    return ""


def find_zoom(page: HtmlElement) -> HtmlElement | None:
    return page.find(".//*[@id='zoom']")


def _ends_early(body: HtmlElement) -> bool:
    """Whether the CMS's opening marker is in `body`, and its closing one comes after it."""
    has_begin = any(str(comment) == _BEGIN for comment in body.iter(Comment))
    return has_begin and _END in map(str, body.xpath("following::comment()"))


def find_body(html: str) -> tuple[HtmlElement, HtmlElement]:
    """Parse an article, and return the page and its body.

    The body is `#zoom`. Where the template has none, or a stray `</div>` ends it early, the body
    is what lies between the CMS's markers.
    """
    check_size(html)
    html = without_end_tags(html)
    page = parse_html(html)
    before, _, rest = html.partition(_BEGIN)
    inside, marker, after = rest.rpartition(_END)
    if (body := find_zoom(page)) is not None and not (marker and _ends_early(body)):
        return page, body
    if not marker:
        raise LayoutError(
            "the article is in an unknown layout: it has no body (div#zoom, or the CMS's markers)"
        )
    # The body is parsed apart, so that a stray closing tag in it cannot end it early.
    body = parse_html(f"<body><div></div>{inside}</body>").find("body")
    body.tag = "div"
    page = parse_html(f"{before}<div {_MARKED}></div>{after}")
    place = page.find(f".//div[@{_MARKED}]")
    if place is None:
        raise LayoutError("the article is in an unknown layout: its body is inside a script")
    place.append(body)
    return page, body
