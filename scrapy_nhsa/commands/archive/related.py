"""`scrapy nhsa search --related`: the documents that explain or cite one, and the reverse."""

from dataclasses import asdict

from rich.text import Text

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search import SearchIndex
from scrapy_nhsa.commands.terminal.lines import heading, validity_lines
from scrapy_nhsa.commands.terminal.listing import Listing, cut_note
from scrapy_nhsa.core.errors import NhsaError

RELATIONS = {
    "explains": "It explains",
    "explained_by": "It is explained by",
    "cites": "It cites",
    "cited_by": "It is cited by",
    "same_text": "It is the same text as",
}


def list_related(index: SearchIndex, id: str, where: Filter, limit: int | None) -> Listing:
    if index.store.get(id) is None:
        raise NhsaError(f"the archive has no document {id!r}; an id looks like 104_21472")
    index.store.check(where)
    passing = {known.id for known in index.store.known(where)}
    found = [each for each in index.related(id) if each.id in passing]
    related = found[:limit]
    entries = [
        [
            Text(f"{RELATIONS[each.relation]} (by {', '.join(each.via)}):"),
            *heading(each),
            *validity_lines(index, each.id, each.validity),
        ]
        for each in related
    ]
    summary = f"{len(found)} related document(s).{cut_note(len(related), len(found))}"
    return Listing([*map(asdict, related)], entries, summary)
