"""`scrapy nhsa search --update` and `--unread`: how much search can see, and what it cannot."""

from dataclasses import asdict

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.archive.search.coverage import cause_of
from scrapy_nhsa.commands.terminal.indexing import describe_coverage
from scrapy_nhsa.commands.terminal.lines import heading, plain
from scrapy_nhsa.commands.terminal.listing import Listing, cut_note


def describe_index(index: SearchIndex) -> Listing:
    coverage = index.coverage()
    unread = sum(coverage.unread.values())
    data = {"documents": coverage.documents, "unread": unread, "coverage": asdict(coverage)}
    summary = f"The index holds {coverage.documents} document(s)."
    summary += f" The text of {unread} file(s) cannot be had; see --unread." * (unread > 0)
    return Listing(data, [], f"{summary}\n{describe_coverage(coverage)}")


def list_unread(index: SearchIndex, where: Filter, limit: int | None) -> Listing:
    found = index.unread(where)
    unread = found[:limit]
    data = [
        {**asdict(entry), "attachment": file.name, "status": file.status, "reason": file.reason}
        | {"cause": cause_of(file)}
        for entry, file in unread
    ]
    entries = [
        [*heading(entry), plain(f"{file.name}: {file.status} ({file.reason})", "yellow")]
        for entry, file in unread
    ]
    summary = f"{len(found)} file(s) whose text cannot be had in full."
    summary += cut_note(len(unread), len(found))
    return Listing(data, entries, f"{summary}\n{describe_coverage(index.coverage(where))}")
