"""Works out from one page how a list is paged, and what that page holds."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from scrapy_nhsa.archive.listings import Proof
from scrapy_nhsa.jcms.cursor import Jcms
from scrapy_nhsa.jcms.lists import parse_counts, parse_window
from scrapy_nhsa.profiles import endpoints, linked
from scrapy_nhsa.sites.cursor import ListReply, ListRow, Profile
from scrapy_nhsa.sites.paging import Paged, Pager, UnknownPaging, stated_counts
from scrapy_nhsa.sites.rows import find_rows


@dataclass(frozen=True, slots=True)
class Survey:
    """What a list's first page shows: its paging profile, its rows and its pager."""

    profile: Profile
    rows: list[ListRow]
    """Those in the page itself. An endpoint may have others."""
    pager: Pager
    hub_links: tuple[str, ...] = ()

    @property
    def proof(self) -> Proof:
        if self.pager.rows is not None:
            return "rows"
        return "none" if self.pager.pages is None else "pages"

    @property
    def next(self) -> str | None:
        """The address of the second page, if that is a page and not an endpoint's reply."""
        pager = self.pager
        is_plain = pager.url and pager.has_first and not pager.form and pager.pages != 1
        is_plain = is_plain and not isinstance(self.profile, endpoints.JsonList)
        return pager.next or (pager.request(2, "").url if is_plain else None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "system": type(self.profile).__name__,
            "rows": [
                {"title": row.title, "date": row.publish_date or None, "url": row.url or None}
                for row in self.rows
            ],
            "next": self.next,
            "total_rows": self.pager.rows,
            "total_pages": self.pager.pages,
            "proof": self.proof,
        }


def survey(reply: ListReply, address: str = "") -> Survey:
    """`address` is the page's as the user gave it, with any `#`. Raises LayoutError."""
    if "<recordset" in reply.text and not endpoints.JcmsXxgk().pager(reply):
        rows = parse_window(reply.text, url=reply.url, site=reply.site).rows
        return Survey(Jcms(), rows, Pager(*parse_counts(reply.text)))
    category = urlsplit(address).fragment
    by_marks: list[Paged] = [
        endpoints.JsonList(),
        endpoints.Gkmlpt(int(category) if category.isdecimal() else 0),
        *(endpoints.UcapQuery(), endpoints.TrsSearch(), linked.Ucap(), linked.Trs()),
        *(linked.CountDown(), endpoints.Lonsun()),
    ]
    # These leave their marks on every page of a site, also on those that hold their own rows.
    for_empty_pages: list[Paged] = [endpoints.Jpaas(), endpoints.JcmsXxgk(), endpoints.UcapSearch()]
    for profile in by_marks:
        if pager := profile.pager(reply):
            has_own = pager.has_first or isinstance(profile, endpoints.UcapQuery)
            found = profile.read(reply, "") if has_own else find_rows(reply)
            if found.rows or not pager.has_first or pager.rows == 0:
                return Survey(profile, found.rows, pager)
    found, pager = find_rows(reply), stated_counts(reply)
    with suppress(UnknownPaging):  # To read the list will say so.
        pager = linked.NextLink().pager(reply)
    if not (found.rows and pager.next):
        for profile in for_empty_pages:
            if asked := profile.pager(reply):
                return Survey(profile, found.rows, asked)
    return Survey(linked.NextLink(), found.rows, pager, () if pager.next else found.hub_links)
