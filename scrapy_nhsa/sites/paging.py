"""How a list that comes page by page is read to its end, and what proves that it was."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any

from scrapy import Request

from scrapy_nhsa.archive.listings import Proof
from scrapy_nhsa.documents.html.text import LayoutError, meta
from scrapy_nhsa.sites.cursor import (
    MAX_RECORDS,
    ListCursor,
    ListReply,
    ListRow,
    Profile,
    RowRange,
    form_request,
)
from scrapy_nhsa.sites.rows import PageRows, find_rows
from scrapy_nhsa.sites.urls import digest

PAGE = "{page}"
_ROWS = re.compile(r"(?:共|总计|合计|总数|总记录数)\W{0,3}(\d{1,9})\s*(?:条|篇|项?记录|个记录)")
_PAGES = re.compile(r"共\s*(\d{1,6})\s*页|\d\s*/\s*(\d{1,6})\s*页|页次\W*\d+\s*/\s*(\d{1,6})")


class UnknownPaging(LayoutError):
    """A list has further pages, and nothing plain says where they are."""


@dataclass(frozen=True, slots=True)
class Pager:
    """What a page says of its list: the site's own counts, and how to ask for any page."""

    rows: int | None = None
    pages: int | None = None
    url: str = ""
    form: str = ""
    """With it, a page is asked for by POST. `{page}` in either stands for the page's number."""
    second: int = 2
    step: int = 1
    """The number that the site gives the second page, and what it adds for each further one."""
    has_first: bool = True
    """Whether the list's own page is the first. If not, that too is asked for at `url`."""
    next: str = ""
    last: str = ""
    """Plain links to those pages, where there is no `url`."""

    def request(self, page: int, referer: str) -> Request:
        number = str(self.second + (page - 2) * self.step)
        url, form = self.url.replace(PAGE, number), self.form.replace(PAGE, number)
        if form:
            return form_request(url, form, referer)
        return Request(url or (self.last if page == self.pages else "") or self.next)

    def is_later_page(self, url: str) -> bool:
        """Whether a URL is that of the second page, or of one after it."""
        pattern = re.escape(self.url).replace(re.escape(PAGE), "([0-9]{1,9})", 1)
        found = re.fullmatch(pattern, url) if PAGE in self.url else None
        return found is not None and (int(found[1]) - self.second) * self.step >= 0


@dataclass(frozen=True)
class Paged(Profile):
    """A way of paging in which each page has a number. Its methods fetch nothing."""

    _: KW_ONLY
    rows: str = ""
    """A CSS selector of the rows, where they are not found by themselves."""

    @abstractmethod
    def pager(self, reply: ListReply) -> Pager | None:
        """Read the list's own page. None if it is not paged in this way."""

    def later(self, reply: ListReply, page: int) -> Pager:
        """Read the counts, and any plain links, of a page that was asked for by the pager."""
        return Pager()

    def read(self, reply: ListReply, place: str) -> PageRows:
        """A page's rows. `place` is where the first page had them."""
        return find_rows(reply, place=place, selector=self.rows)

    def cursor(self, state: Mapping[str, Any]) -> "PageCursor":
        return PageCursor(**{**state, "pager": Pager(**state.get("pager", {}))}, profile=self)


def stated_counts(reply: ListReply) -> Pager:
    """The counts that a pager gives in words, as in 共123条 or 第1/9页."""
    shown = "//text()[not(ancestor::script or ancestor::style or ancestor::a[@title])]"
    text = " ".join(" ".join(reply.root.xpath(shown)).split())
    rows, pages = _ROWS.findall(text), _PAGES.findall(text)
    return Pager(int(rows[-1]) if rows else None, int("".join(pages[-1])) if pages else None)


@dataclass(kw_only=True)
class PageCursor(ListCursor):
    """A `ListCursor` for a list that comes page by page.

    A page that is due and is missing, holds no rows or repeats another is a ListReadError.
    """

    profile: Paged
    pager: Pager = field(default_factory=Pager)
    page: int = 0
    """How many pages have been read."""
    place: str = ""
    page_size: int = 0
    last_size: int | None = None
    """How many rows the last page has."""
    seen: list[str] = field(default_factory=list)
    """Checksums of the first page's rows and of the latest one's."""
    expected_size: int | None = None

    @property
    def state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "profile"}
        return state | {"pager": asdict(self.pager)}

    @property
    def proof(self) -> Proof:
        if self.total is not None:
            return "rows"
        return "none" if self.pager.pages is None else "pages"

    @property
    def stated_length(self) -> str:
        return super().stated_length or (f"{self.pager.pages:,} pages" if self.pager.pages else "")

    @property
    def size(self) -> int | None:
        if self.total is not None or self.pager.pages is None or self.last_size is None:
            return self.total
        return max(self.pager.pages - 1, 0) * self.page_size + self.last_size

    @property
    def looks_capped(self) -> bool:
        """Whether the list ends exactly on a page, or at a round number."""
        size = self.size or 0
        is_round = size % 100 == 0 or size % 1000 == 999
        return size > 0 and (is_round or (self.page > 1 and size % self.page_size == 0))

    @property
    def pages_read(self) -> int:
        return self.page

    def request(self) -> Request:
        if self.step == "page":
            return Request(self.url)
        if self.step == "last":
            return self.pager.request(self.pager.pages or 0, self.url)
        return replace(self.pager, last="").request(self.page + 1, self.url)

    def last_request(self) -> Request | None:
        pages = self.pager.pages or -(-(self.total or 0) // max(self.page_size, 1))
        pager = replace(self.pager, pages=pages)
        return pager.request(pages, self.url) if pages and (pager.url or pager.last) else None

    def rows_of(self, reply: ListReply) -> list[ListRow]:
        return self.profile.read(reply, self.place).rows

    def advance(self, reply: ListReply) -> tuple[list[ListRow], RowRange | None]:
        if self.step == "last":
            self._take_last(len(self.rows_of(reply)))
            return [], None
        if self.step == "window":
            stated = self.profile.later(reply, self.page + 1)
            if self.pager.has_first and self.total is not None and stated.rows != self.total:
                if stated.rows is not None and not self.restarts:
                    self._restart()
                    return [], None
                stated = replace(stated, rows=None, pages=None)  # It was built at another time.
            self._update(stated)
        elif not self._take_pager(reply):
            return [], None
        found = self.profile.read(reply, self.place)
        is_empty_list = not self.page and 0 in (self.total, self.pager.pages)
        is_empty_list = is_empty_list and not any(row.publish_date for row in found.rows)
        rows, start = [] if is_empty_list else found.rows, self.read
        if not self.page and rows:  # A count that a script is to fill in stands at 0.
            self.total = self.total if (self.total or 0) >= len(rows) else None
            self.pager = replace(self.pager, pages=self.pager.pages or None)
        checksum = digest(" ".join(row.key for row in rows))
        if (not rows and not is_empty_list) or checksum in self.seen:
            repeated = self.page if checksum in self.seen[1:] else 1
            self._take_no_page(f"repeats page {repeated}" if rows else "holds no rows")
            return [], None
        self.page, self.read = self.page + 1, start + len(rows)
        self.seen = [*self.seen[:1], checksum]
        self.place, self.page_size = self.place or found.place, self.page_size or len(rows)
        if self.read > MAX_RECORDS:
            raise self.stops(f"the limit is {MAX_RECORDS:,}")
        if not self._has_more and self.read >= (self.total or 0):
            self.step, self.last_size = "complete", len(rows)
        elif self.page == 1 and not (self.pager.url or self.pager.next):
            raise UnknownPaging(f"{self.subject} goes on, but the address of page 2 is not known")
        elif not (self._has_more and (self.pager.url or self.pager.next)):
            self._take_no_page("is not there, although the site counts more")
            return rows, None
        return rows, RowRange(start, self.read)

    def recover(self, problem: str) -> None:
        if self.step == "last":
            self.step = "window"
        elif problem in ("HTTP 404", "HTTP 410"):
            self._take_no_page(f"answers {problem}")
        else:
            raise self.stops(f"page {self.page + 1} cannot be read: {problem}")

    def stop_if_size_is(self, size: int | None) -> None:
        """Where the site counts only pages, the last one tells how many rows there are."""
        pager = self.pager
        if self.total is not None or pager.pages is None or not (pager.url or pager.last):
            if self.total is not None or self.page > 1:  # The first may be full of pinned rows.
                super().stop_if_size_is(size)
        elif self.expected_size is None and size is not None and pager.pages > self.page + 1:
            self.step, self.expected_size = "last", size

    def _take_last(self, rows: int) -> None:
        self.last_size = rows
        self.stopped_early = rows > 0 and self.size == self.expected_size
        self.step = "complete" if self.stopped_early else "window"

    def _take_pager(self, reply: ListReply) -> bool:
        """Begin at the list's own page. True if that is also its first page of rows."""
        if not (pager := self.profile.pager(reply)):
            name = type(self.profile).__name__
            raise LayoutError(f"the list is in an unknown layout: it has no pager of {name}")
        self.pager, self.step, self.name = pager, "window", meta(reply.root, "ColumnName")
        self._update(pager)
        return pager.has_first

    def _update(self, stated: Pager) -> None:
        """Believe the largest count. If rows are taken out meanwhile, the reading falls short."""
        if stated.rows is not None and stated.rows >= self.page_size:
            self.set_total(max(stated.rows, self.total or 0))
        known = (self.pager.pages, stated.pages)
        counts = [pages for pages in known if pages is not None and pages >= self.page]
        self.pager = replace(self.pager, pages=max(counts, default=None), next=stated.next)

    @property
    def _has_more(self) -> bool:
        if self.pager.next:
            return True
        if self.pager.pages is not None:
            return self.page < self.pager.pages
        return bool(self.pager.url) if self.total is None else self.read < self.total

    def _take_no_page(self, problem: str) -> None:
        """The next page is not there. Unless that can be the list's end, read it once more."""
        is_due = self.proof != "none" or not self.pager.url or self.page == 0
        if not (is_due or (self.page == 1 and problem.startswith("repeats"))):
            self.step = "complete"
        elif self.restarts or self.page == 0:
            raise self.stops(f"page {self.page + 1} {problem}")
        else:  # Rows may have been taken out meanwhile.
            self._restart()

    def _restart(self) -> None:
        fresh = PageCursor(self.column, self.url, self.label, restarts=1, profile=self.profile)
        vars(self).update(vars(fresh))
