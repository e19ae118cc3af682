"""How one column's list is read to its end: how far it has got, and what to ask for next."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode, urljoin

from scrapy import Request

from scrapy_nhsa.jcms.lists import (
    PAGES_PER_WINDOW,
    PER_PAGE,
    ColumnPage,
    Window,
    parse_column,
    parse_window,
)
from scrapy_nhsa.sites.cursor import (
    MAX_RESTARTS,
    ListCursor,
    ListReadError,
    ListReply,
    ListRow,
    Profile,
    RowRange,
    form_request,
)

_OPENING = 3  # Two replies that open with this many rows in common are the same window.


@dataclass(frozen=True)
class Jcms(Profile):
    """Hanweb's JCMS: rows as XML in the page, and older ones from `dataproxy.jsp`."""

    def cursor(self, state: Mapping[str, Any]) -> "JcmsCursor":
        return JcmsCursor(**state)


@dataclass
class JcmsCursor(ListCursor):
    """A `ListCursor` for a JCMS list. It counts positions, as a list may name a page twice.

    It moves by whole windows, since the endpoint answers only for those that the page's own pager
    asks for. `take_page` and `take_window` are given the keys of a reply's rows.
    """

    endpoint: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    unit: str = ""
    per_page: int = PER_PAGE
    window: int = PER_PAGE * PAGES_PER_WINDOW
    plain: bool = False
    """Whether to send plain numbers in place of the page's tokens."""
    expected: str = ""
    """A row that the last reply sent beyond its window, and that the next must therefore hold."""
    openings: list[list[str]] = field(default_factory=list)
    """The first rows of the top window and of the latest one."""
    misses: int = 0
    """Replies in a row that did not fill their window."""

    @property
    def query(self) -> dict[str, int]:
        last = self.read + self.window
        return {"startrecord": self.read + 1, "endrecord": last, "perpage": self.per_page}

    @property
    def form(self) -> dict[str, str]:
        in_url = re.search(r"/col/col(\d+)/", self.url)
        numbers = {"columnid": in_url[1] if in_url else str(self.column), "unitid": self.unit}
        return self.fields | numbers if self.plain else self.fields

    @property
    def pages_read(self) -> int:
        return -(-self.read // self.per_page)

    def request(self) -> Request:
        if self.step == "page":
            return Request(self.url)
        url = urljoin(self.url, f"{self.endpoint}?{urlencode(self.query)}")
        return form_request(url, urlencode(self.form), self.url)

    def last_request(self) -> Request:
        return replace(self, read=((self.total or 1) - 1) // self.window * self.window).request()

    def rows_of(self, reply: ListReply) -> list[ListRow]:
        return parse_window(reply.text, url=reply.url, site=reply.site).rows

    def advance(self, reply: ListReply) -> tuple[list[ListRow], RowRange | None]:
        if self.step == "page":
            page = parse_column(reply.text, url=reply.url, site=reply.site)
            return page.rows, self.take_page(page, [row.key for row in page.rows])
        window = parse_window(reply.text, url=reply.url, site=reply.site)
        return window.rows, self.take_window(window, [row.key for row in window.rows])

    def take_page(self, page: ColumnPage, ids: list[str]) -> RowRange | None:
        self.endpoint, self.fields, self.unit = page.endpoint, page.fields, page.unit
        self.name, self.plain, self.step = page.name, False, "window"
        if self.total is not None:  # It was read again only for fresh tokens.
            return None
        self.per_page, self.window = page.per_page, page.window
        self.set_total(page.total)
        return self._move_past(ids)

    def take_window(self, window: Window, ids: list[str]) -> RowRange | None:
        if window.total and window.total != self.total:
            # A page is built ahead of time, and may lag; or rows have moved while we read.
            was_at_the_top = not self.read
            self._restart(window.total)
            if not was_at_the_top:
                return None
        if ids[:_OPENING] in self.openings:
            self.recover("the site sends the same rows again")
        elif self.read + len(ids) > (self.total or 0):
            self.recover("the site sends more rows than that")
        elif self.expected and len(ids) >= self._due and self.expected not in ids:
            self._restart(self.total or 0)  # Rows have moved up, past the part already read.
        elif part := self._move_past(ids):
            return part
        else:
            self.recover(f"the site sends {'too few' if ids else 'no further'} rows")
        return None

    def recover(self, problem: str) -> None:
        """Try the window again with fresh tokens, then with plain numbers, and then give up."""
        self.misses += 1
        if self.misses == 1:
            self.step = "page"
        elif self.misses == 2:
            self.plain = True
        else:
            raise self.stops(problem)

    @property
    def _due(self) -> int:
        return min(self.window, (self.total or 0) - self.read)

    def _move_past(self, ids: list[str]) -> RowRange | None:
        """Move past the windows that a reply fills, if it fills any."""
        start, count = self.read, len(ids)
        if not self._due <= count <= (self.total or 0) - start:
            return None
        is_last = start + count == self.total
        beyond = 0 if is_last else count % self.window
        self.read, self.misses = start + count - beyond, 0
        self.step = "complete" if is_last else "window"
        self.expected = ids[-1] if beyond else ""
        if len(ids) >= _OPENING:
            self.openings = [*self.openings[:1], ids[:_OPENING]]
        return RowRange(start, self.read)

    def _restart(self, total: int) -> None:
        self.restarts += 1
        if self.restarts > MAX_RESTARTS:
            raise ListReadError(
                f"{self.subject} keeps changing, or disagrees with its own total:"
                f" {self.read} records read, and a total of {total}"
            )
        self.read, self.misses, self.expected, self.openings, self.new = 0, 0, "", [], 0
        self.set_total(total)
