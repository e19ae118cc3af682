"""What the spider needs of a way of paging: a list's rows, and a cursor that reads to its end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from lxml.html import HtmlElement
from scrapy import Request

from scrapy_nhsa.archive.listings import Proof
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.text import without_end_tags
from scrapy_nhsa.documents.html.text import parse_html
from scrapy_nhsa.sites.replies import check_size
from scrapy_nhsa.sites.urls import Site

MAX_RECORDS = 100_000
MAX_RESTARTS = 3


class ListReadError(NhsaError):
    """A list cannot be read to its end."""


@dataclass(frozen=True, slots=True)
class ListRow:
    """One entry of a list: a document's link, and the facts shown beside it."""

    url: str
    """Empty if the row has no link that can be read."""
    title: str
    index: str = ""
    document_number: str = ""
    publish_date: str = ""

    @property
    def key(self) -> str:
        """Tells it from the other rows of its list."""
        return self.url or f"{self.title} {self.publish_date}"


@dataclass(frozen=True)
class ListReply:
    """A list's page, or a reply of the endpoint behind it."""

    text: str
    url: str
    site: Site

    @cached_property
    def root(self) -> HtmlElement:
        check_size(self.text)
        return parse_html(without_end_tags(self.text))

    def resolve(self, href: str) -> str:
        """The absolute URL of one of its links; empty if that is no web address."""
        return (href and self.site.resolve(href, self.url)) or ""


class RowRange(NamedTuple):
    """The positions that a reply has added, counted from 0 and without `end`."""

    start: int
    end: int


@dataclass
class ListCursor(ABC):
    """A place in a list. Its `state` travels in the list's one pending request."""

    column: int
    url: str = ""
    """The list's own page."""
    label: str = ""
    """What messages call the list: a name or a number."""
    step: Literal["page", "window", "last", "complete"] = "page"
    """What comes next: the list's own page, a further part of it, or a look at its last page."""
    name: str = ""
    """What the site calls the list."""
    total: int | None = None
    """How many rows the site says that it has."""
    read: int = 0
    """How many positions have been read, from the top and without a gap."""
    restarts: int = 0
    new: int = 0
    """How many of the rows read were not there at the last reading."""
    stopped_early: bool = False
    """Whether it is complete because the rest is as it was at the last reading."""

    @abstractmethod
    def request(self) -> Request:
        """The request for the next step."""

    @abstractmethod
    def advance(self, reply: ListReply) -> tuple[list[ListRow], RowRange | None]:
        """Move past the reply to `request`; give its rows. Raises LayoutError or ListReadError."""

    @abstractmethod
    def last_request(self) -> Request | None:
        """The request for the list's oldest rows, if they can be asked for out of turn."""

    @abstractmethod
    def rows_of(self, reply: ListReply) -> list[ListRow]:
        """The rows of a reply that is not the list's own page. The cursor stays where it is."""

    def recover(self, problem: str) -> None:
        """Find another way after a step has failed, or raise ListReadError."""
        raise self.stops(problem)

    def stop_if_size_is(self, size: int | None) -> None:
        """The last reply held nothing new. Stop, if the list is just as long as that implies."""
        if self.total == size:
            self.step, self.stopped_early = "complete", True

    @property
    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def proof(self) -> Proof:
        return "rows"

    @property
    def stated_length(self) -> str:
        """The count behind the `proof`, in words; nothing, if there is none."""
        return "" if self.total is None else f"{self.total:,} rows"

    @property
    def size(self) -> int | None:
        """The list's length by the site's count, to compare with the next reading's."""
        return self.total

    @property
    def looks_capped(self) -> bool:
        """Whether the site seems to show only so many of the newest rows."""
        return False

    @property
    def pages_read(self) -> int:
        return 1

    def stops(self, problem: str) -> ListReadError:
        of = "" if self.total is None else f" of its {self.total}"
        return ListReadError(f"{self.subject} stops at {self.read}{of} records: {problem}")

    @property
    def subject(self) -> str:
        return f"the list of column {self.label or self.column}"

    def set_total(self, total: int) -> None:
        if total > MAX_RECORDS:
            raise ListReadError(
                f"{self.subject} claims {total:,} records; the limit is {MAX_RECORDS:,}"
            )
        self.total = total


class Profile(ABC):
    """One way in which sites page their lists, usually that of one content system."""

    @property
    def part(self) -> str:
        """Which list it reads, where several share one address."""
        return ""

    @abstractmethod
    def cursor(self, state: Mapping[str, Any]) -> ListCursor: ...


@dataclass(frozen=True, slots=True)
class Column:
    """One list of a site: its name, the address of its first page, and how it is paged."""

    name: str
    url: str
    profile: Profile

    def cursor(self, number: int, site: Site) -> ListCursor:
        """A cursor at the top of the list."""
        label = str(number) if site.listed_column(self.url) else self.name
        return self.profile.cursor(
            {"column": number, "url": site.resolve(self.url), "label": label}
        )


def form_request(url: str, form: str, referer: str) -> Request:
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=UTF-8"}
    return Request(url, method="POST", body=form, headers=headers | {"Referer": referer})
