"""How far each column's list has been read, as `lua/columns.lua` keeps it in Redis."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from scrapy_nhsa.archive.listings import Proof
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import Lease
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.replies import RunSnapshot
from scrapy_nhsa.leases.scripts import Extension

COLUMNS_LUA = Extension(__package__, "columns")


@dataclass(frozen=True, slots=True)
class ColumnProgress:
    """One column in the current run."""

    column: str
    category: str
    read: int
    total: int | None
    """The site's own count. None if another program began the column."""
    complete: bool
    proof: Proof | None = None
    """What the site counts, once the list is complete. With "none", `total` is only our count."""
    capped: bool = False
    """Whether the site seems to show only so many of the newest rows."""


class Reading(NamedTuple):
    """One pass over all the lists. Every worker that starts alone begins another."""

    id: str = ""
    began_at: str = ""


def reading_of(snapshot: RunSnapshot) -> Reading:
    return Reading(**snapshot.extra.get("reading", {}))


def columns_of(snapshot: RunSnapshot) -> list[ColumnProgress]:
    pagination, known = snapshot.extra.get("pagination", {}), snapshot.extra.get("columns", {})
    return [
        ColumnProgress(
            column,
            category=known.get(column, {}).get("category", ""),
            read=int(read) if read.isdecimal() else 0,
            total=known.get(column, {}).get("total"),
            complete=pagination.get(f"{column}_complete") == "1",
            proof=known.get(column, {}).get("proof"),
            capped=known.get(column, {}).get("capped", False),
        )
        for column, read in sorted(pagination.items())
        if not column.endswith("_complete")
    ]


def fail_list(lease: Lease, column: int, *, category: str, error: str) -> None:
    """With the end of a list page's lease, note why its column's list cannot be read."""
    lease.apply("fail_list", {"column": column, "category": category, "error": redact(error)})


def drop(lease: Lease, url: str) -> None:
    """With the end of a link's lease, take it out of the two URL sets."""
    lease.apply("drop", {"url": url})


class CrawlAdmin(RunAdmin):
    """A `RunAdmin` whose status has the `columns`; for an ordinary spider there are none."""

    extension = COLUMNS_LUA

    def describe_extra(self, snapshot: RunSnapshot) -> dict[str, Any]:
        """A column whose list cannot be read has an `error`, even if no page of it was read."""
        columns = {each.column: asdict(each) for each in columns_of(snapshot)}
        for column, failure in snapshot.extra.get("failed_lists", {}).items():
            unread = ColumnProgress(column, failure["category"], 0, None, complete=False)
            columns[column] = columns.get(column, asdict(unread)) | {"error": failure["error"]}
        return {"columns": [columns[column] for column in sorted(columns)]}
