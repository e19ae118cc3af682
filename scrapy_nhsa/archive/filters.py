"""Which documents a command is about, and the options that say so."""

import argparse
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

from scrapy_nhsa.archive.model import Record
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import NhsaError

_DATE = re.compile(
    r"(\d{4})(?:(\d\d)(\d\d)|\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)\s*[日号]?)", re.ASCII
)
_DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}


class FilterError(NhsaError):
    """A typed date, column or site cannot be read."""


def parse_date(text: str) -> date:
    """Read a date as people type it, year first, in ASCII or full-width digits."""
    typed = unicodedata.normalize("NFKC", text).strip().lower()
    if typed in _DAYS_AGO:
        return now().date() - timedelta(_DAYS_AGO[typed])
    if match := _DATE.fullmatch(typed):
        try:
            return date(*(int(part) for part in match.groups() if part))
        except ValueError as error:
            raise FilterError(f"{text!r} is not a date: {error}") from error
    raise FilterError(
        f"{text!r} is not a date; type it as 2026-1-5, 2026/01/05, 20260105 or 2026年1月5日"
    )


def split_names(texts: Iterable[str]) -> list[str]:
    """The names in typed lists, whichever commas part them."""
    return re.findall(r"[^\s,;、]+", unicodedata.normalize("NFKC", ",".join(texts)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """A document passes if it meets every condition given.

    A column is its number or its name. Both dates are included, and a document without a date
    passes neither. `withdrawn` keeps only those that are (True) or are not (False).
    """

    columns: tuple[int | str, ...] = ()
    since: date | None = None
    until: date | None = None
    withdrawn: bool | None = None
    sites: tuple[str, ...] = ()

    @classmethod
    def parse(
        cls,
        *,
        columns: Iterable[str] = (),
        sites: Iterable[str] = (),
        since: str | None = None,
        until: str | None = None,
        current: bool = False,
    ) -> Self:
        """From typed text, such as `columns=["104，政策解读"], since="2026年1月5日"`."""
        names = split_names(columns)
        first, last = (parse_date(text) if text else None for text in (since, until))
        if first and last and first > last:
            raise FilterError(f"the first date ({first}) is after the last ({last})")
        return cls(
            columns=tuple(int(n) if re.fullmatch("[0-9]{1,18}", n) else n for n in names),
            sites=tuple(split_names(sites)),
            since=first,
            until=last,
            withdrawn=False if current else None,
        )

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> Self:
        """From the options of `add_filter_arguments`."""
        return cls.parse(
            columns=args.column,
            sites=args.site,
            since=args.since,
            until=args.until,
            current=args.current,
        )

    @property
    def column_ids(self) -> list[int]:
        return [column for column in self.columns if isinstance(column, int)]

    @property
    def categories(self) -> list[str]:
        return [column for column in self.columns if isinstance(column, str)]

    @property
    def dates(self) -> tuple[str, str] | None:
        """Bounds to compare `publish_date` with, as text; None if any date, or none, will do."""
        if self.since or self.until:
            return (self.since or date.min).isoformat(), (self.until or date.max).isoformat()
        return None

    def matches(self, record: Record) -> bool:
        document, dates = record.document, self.dates
        return (
            (not self.columns or bool({document.column_id, document.category} & {*self.columns}))
            and (dates is None or dates[0] <= document.publish_date <= dates[1])
            and self.withdrawn in (None, record.withdrawn)
            and (not self.sites or record.site in self.sites)
        )

    def sql(self) -> tuple[str, list[object]]:
        """A condition and its values, over `column_id`, `category`, `publish_date`, `withdrawn`
        and `spider`. Only the columns that the filter uses need to exist."""
        terms: list[str] = ["1"]
        values: list[object] = []
        if self.columns:
            marks = ",".join("?" * len(self.columns))
            terms.append(f"(column_id IN ({marks}) OR category IN ({marks}))")
            values += self.columns * 2
        if self.dates:
            terms.append("publish_date BETWEEN ? AND ?")
            values += self.dates
        if self.withdrawn is not None:
            terms.append("withdrawn = ?")
            values.append(self.withdrawn)
        if self.sites:
            terms.append(f"spider IN ({','.join('?' * len(self.sites))})")
            values += self.sites
        return " AND ".join(terms), values


EVERYTHING = Filter()


def add_filter_arguments(parser: argparse.ArgumentParser, *, dated: str = "published") -> None:
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--site", action="append", default=[], help="only these sites: nhsa,shanxi or import"
    )
    group.add_argument(
        "--column",
        "--columns",
        action="append",
        default=[],
        help="only these columns, by number or name: 104,105 or 政策法规",
    )
    group.add_argument("--since", metavar="DATE", help=f"{dated} on this day or later: 2026-1-5")
    group.add_argument("--until", metavar="DATE", help=f"{dated} on this day or earlier")
    group.add_argument(
        "--current", action="store_true", help="leave out what the site has withdrawn"
    )


def add_validity_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--in-force", action="store_true", help="leave out what has lapsed or not yet begun"
    )
    parser.add_argument(
        "--on", metavar="DATE", help="judge each status as of this day, in place of today"
    )
