"""Which documents the site has withdrawn, and whether so many at once can be believed."""

from collections import Counter
from collections.abc import Collection

from scrapy_nhsa.archive.listings import Holdings, list_key
from scrapy_nhsa.archive.model import Known

MANY = 10
"""More withdrawals than this in one run are likelier a fault of the site."""
MANY_OF_A_COLUMN = 2
"""So are this many, if they are more than half of their column."""


def find_withdrawn(holdings: Holdings, *, reading: str, gone: Collection[str]) -> list[Known]:
    """The current documents that no list has after this `reading`, or whose ids are in `gone`."""
    fresh = [listing for listing in holdings.listings.values() if listing.reading == reading]
    keys = {key for listing in fresh for key in listing.left if not holdings.is_listed(key)}
    keys.update(map(list_key, gone))
    sure = (key for key in keys if holdings.is_current(key) and holdings.may_withdraw(key))
    return [holdings.documents[key] for key in sorted(sure)]


def find_missing(holdings: Holdings, gone: Collection[str]) -> set[str]:
    """The list keys of those in `gone` that are listed, never archived, and no known dead links."""
    keys = {holdings.key(id) for id in gone if holdings.is_listed(id)}
    return keys - holdings.documents.keys() - holdings.dead_links


def find_unlinked(holdings: Holdings, reading: str) -> dict[str, str]:
    """The titles of this reading's rows without a link that are not confirmed, by checksum."""
    fresh = (listing for listing in holdings.listings.values() if listing.reading == reading)
    rows = (row for listing in fresh for row in listing.unlinked.items())
    return {key: title for key, title in rows if key not in holdings.dead_links}


def find_broken(holdings: Holdings, keys: Collection[str], reading: str) -> dict[str, list[str]]:
    """The URLs of these documents' failed files, where all had failed before this `reading` too."""
    files = {key: holdings.broken_files.get(key, {}) for key in keys}
    return {
        key: [*since] for key, since in files.items() if since and reading not in since.values()
    }


def doubt(withdrawn: Collection[Known], holdings: Holdings) -> str:
    """Why these withdrawals need an operator's word; nothing, if they are an ordinary day's."""
    held = Counter(x.column_id for x in holdings.documents.values() if not x.withdrawn)
    for column, count in sorted(Counter(each.column_id for each in withdrawn).items()):
        if column in holdings.listings and not holdings.listings[column].listed:
            return f"column {column} lists nothing, but {count} of its documents are known"
        if count >= MANY_OF_A_COLUMN and count > held[column] / 2:
            return f"{count} of the {held[column]} documents of column {column} are gone at once"
    if len(withdrawn) > MANY:
        return f"{len(withdrawn)} of {held.total()} documents are gone at once"
    return ""
