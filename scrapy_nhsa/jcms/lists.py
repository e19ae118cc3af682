"""A column's page, and the replies of the endpoint that its pager asks for older rows."""

import re
from dataclasses import dataclass

from scrapy_nhsa.jcms.text import LayoutError, clean, clean_field, find_date, parse_html
from scrapy_nhsa.jcms.urls import Site

ENDPOINT = "/module/web/jpage/dataproxy.jsp"

_RECORD = re.compile(r"<record>(?:\s*<!\[CDATA\[)?(.*?)(?:\]\]>\s*)?(?:</record>|\Z)", re.DOTALL)
_PAGER = re.compile(r"\bparam_(\d+)\s*=\s*\{([^{}]*)\}")
_FIELD = re.compile(r"""\b(\w+)['"]?\s*:\s*(?:'([^']*)'|"([^"]*)"|([^,\s]+))""")


@dataclass(frozen=True, slots=True)
class Row:
    url: str
    title: str
    index: str
    document_number: str
    publish_date: str


@dataclass(frozen=True, slots=True)
class Window:
    """Some rows of a column, and how many the column holds (None if the reply does not say)."""

    rows: list[Row]
    total: int | None


@dataclass(frozen=True, slots=True)
class ColumnPage:
    """The newest rows, and what the page's pager would send for more."""

    rows: list[Row]
    total: int
    endpoint: str
    fields: dict[str, str]
    unit: str


def parse_column(html: str, *, url: str, site: Site) -> ColumnPage:
    """Raise LayoutError if there is no list, so that an unknown page never reads as empty."""
    pagers = _PAGER.findall(html)
    totals = re.findall(r"\btotalRecord\s*:\s*(\d{1,9})", html)
    if not pagers or not totals:
        raise LayoutError("the column page is in an unknown layout: it has no list with a pager")
    unit, literal = pagers[-1]
    named = re.search(r"""\bproxyUrl\s*:\s*['"](/[^'"?]*)""", html)
    return ColumnPage(
        rows=_rows(html, url, site),
        total=int(totals[-1]),  # The first is a constant of the pager's search form.
        endpoint=named[1] if named else ENDPOINT,
        fields={name: "".join(value) for name, *value in _FIELD.findall(literal)},
        unit=unit,
    )


def parse_window(xml: str, *, url: str, site: Site) -> Window:
    """Anything that is not a list has no rows: the caller knows whether some were due."""
    total = re.search(r"<totalrecord>\s*(\d{1,9})\s*</totalrecord>", xml)
    return Window(_rows(xml, url, site), int(total[1]) if total else None)


def _rows(text: str, url: str, site: Site) -> list[Row]:
    return [row for record in _RECORD.findall(text) if (row := _row(record, url, site))]


def _row(record: str, page_url: str, site: Site) -> Row | None:
    root = parse_html(record)
    link = root.find(".//a[@href]")
    if link is None or not (url := site.resolve(link.get("href", ""), page_url)):
        return None
    cells = [clean_field(cell.text_content()) for cell in root.xpath("//li/span")]
    # Other sites of this CMS list only a link and a date.
    index, _, number, day = cells if len(cells) == 4 else ("", "", "", "".join(cells[-1:]))
    title = clean(link.get("title", "")) or clean(link.text_content())
    return Row(url, title, index, number, find_date(day))
