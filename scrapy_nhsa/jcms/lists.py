"""A column's page, and the replies of the endpoint that its pager asks for older rows."""

import re
from dataclasses import dataclass

from scrapy_nhsa.documents.html.links import target_of
from scrapy_nhsa.documents.html.text import (
    LayoutError,
    clean,
    clean_field,
    find_date,
    meta,
    parse_html,
)
from scrapy_nhsa.sites.cursor import ListRow
from scrapy_nhsa.sites.replies import check_size
from scrapy_nhsa.sites.urls import Site

ENDPOINT = "/module/web/jpage/dataproxy.jsp"
PER_PAGE = 15
PAGES_PER_WINDOW = 3

_CDATA = re.compile(r"\A\s*<!\[CDATA\[|\]\]>\s*\Z")
_PAGER = re.compile(r"\bparam_(\d+)\s*=\s*\{([^{}]*)\}")
_FIELD = re.compile(r"""\b(\w+)['"]?\s*:\s*(?:'([^']*)'|"([^"]*)"|([^,\s]+))""")


@dataclass(frozen=True, slots=True)
class Window:
    """One reply of the list endpoint."""

    rows: list[ListRow]
    total: int | None
    """How many positions the whole list has; None if the reply does not say."""


@dataclass(frozen=True, slots=True)
class ColumnPage:
    """The newest rows, and what the page's pager would send for more."""

    rows: list[ListRow]
    total: int
    endpoint: str
    fields: dict[str, str]
    unit: str
    name: str = ""
    per_page: int = PER_PAGE
    window: int = PER_PAGE * PAGES_PER_WINDOW
    """How many rows the pager asks for at a time."""


def parse_column(html: str, *, url: str, site: Site) -> ColumnPage:
    """Raise LayoutError if there is no list, so that an unknown page never reads as empty."""
    check_size(html)
    pagers = _PAGER.findall(html)
    total = _last_number(html, "totalRecord")  # The first is a constant of the search form.
    if not pagers or total is None:
        raise LayoutError("the column page is in an unknown layout: it has no list with a pager")
    unit, literal = pagers[-1]
    named = re.search(r"""\bproxyUrl\s*:\s*['"](/[^'"?]*)""", html)
    per_page = _last_number(html, "perPage") or PER_PAGE
    return ColumnPage(
        rows=_rows(html, url, site),
        total=total,
        endpoint=named[1] if named else ENDPOINT,
        fields={name: "".join(value) for name, *value in _FIELD.findall(literal)},
        unit=unit,
        name=meta(parse_html(html), "ColumnName"),
        per_page=per_page,
        window=per_page * (_last_number(html, "groupSize") or PAGES_PER_WINDOW),
    )


def parse_window(xml: str, *, url: str, site: Site) -> Window:
    """Anything that is not a list has no rows: the caller knows whether some were due."""
    check_size(xml)
    total = re.search(r"<totalrecord>\s*(\d{1,9})\s*</totalrecord>", xml)
    return Window(_rows(xml, url, site), int(total[1]) if total else None)


def parse_counts(text: str) -> tuple[int | None, int | None]:
    """The rows and the pages that a column's page, or a reply, states."""
    found = (re.search(rf"<total{x}>\s*(\d{{1,9}})", text) for x in ("record", "page"))
    rows, pages = (int(each[1]) if each else None for each in found)
    return _last_number(text, "totalRecord") if rows is None else rows, pages


def _last_number(html: str, name: str) -> int | None:
    found = re.findall(rf"\b{name}\s*:\s*(\d{{1,9}})", html)
    return int(found[-1]) if found else None


def _rows(text: str, url: str, site: Site) -> list[ListRow]:
    """A record that is cut off is no row."""
    parts = (part.partition("</record>") for part in text.split("<record>")[1:])
    return [_row(_CDATA.sub("", record), url, site) for record, end, _ in parts if end]


def _row(record: str, page_url: str, site: Site) -> ListRow:
    root = parse_html(record)
    anchors = root.findall(".//a")
    written = next(filter(None, map(target_of, [*anchors, *root.iter("*")])), "")
    url = (written and site.resolve(written, page_url)) or ""
    link = next((each for each in anchors if target_of(each) == written), None)
    link = next(iter(anchors), root) if link is None else link
    title = clean(link.get("title", "")) or clean(link.text_content())
    cells = root.xpath("//td") or root.xpath("//li/span")
    texts = [clean_field(cell.text_content()) for cell in cells]
    if len(cells) == 4 and link in cells[1].iter() and not texts[0].isdecimal():
        index, _, number, day = texts
        return ListRow(url, title, index, number, find_date(day))
    # Other layouts agree only on a link and a date. A title may hold a date too.
    for anchor in root.xpath("//a[not(.//span)]"):
        anchor.drop_tree()
    days = (find_date(text) for text in reversed(root.xpath("//text()")))
    return ListRow(url, title, "", "", next(filter(None, days), ""))
