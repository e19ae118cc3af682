"""Where the CMS puts an article's body."""

from lxml.etree import Comment
from lxml.html import HtmlElement

from scrapy_nhsa.core.text import without_end_tags
from scrapy_nhsa.documents.html.text import LayoutError, parse_html
from scrapy_nhsa.sites.replies import BODY_BEGINS, BODY_ENDS, check_size

_MARKED = "data-jcms-body"


def find_zoom(page: HtmlElement) -> HtmlElement | None:
    return page.find(".//*[@id='zoom']")


def _ends_early(body: HtmlElement) -> bool:
    """Whether the CMS's opening marker is in `body`, and its closing one comes after it."""
    has_begin = any(str(comment) == BODY_BEGINS for comment in body.iter(Comment))
    return has_begin and BODY_ENDS in map(str, body.xpath("following::comment()"))


def find_body(html: str) -> tuple[HtmlElement, HtmlElement]:
    """Parse an article, and return the page and its body.

    The body is `#zoom`. Where the template has none, or a stray `</div>` ends it early, the body
    is what lies between the CMS's markers.
    """
    check_size(html)
    html = without_end_tags(html)
    page = parse_html(html)
    before, _, rest = html.partition(BODY_BEGINS)
    inside, marker, after = rest.rpartition(BODY_ENDS)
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
