"""Which documents the site has withdrawn, and whether so many at once can be believed."""

from collections import Counter
from collections.abc import Collection

from scrapy_nhsa.archive.listings import Inventory, list_key
from scrapy_nhsa.archive.model import Known

MANY = 10
"""More withdrawals than this in one run are likelier a fault of the site."""
MANY_OF_A_COLUMN = 2
"""So are this many, if they are more than half of their column."""


def find_withdrawn(inventory: Inventory, *, reading: str, gone: Collection[str]) -> list[Known]:
    """The current documents that no list has after this `reading`, or whose ids are in `gone`."""
    fresh = [listing for listing in inventory.listings.values() if listing.reading == reading]
    keys = {key for listing in fresh for key in listing.left if not inventory.is_listed(key)}
    keys.update(map(list_key, gone))
    sure = (key for key in keys if inventory.is_current(key) and inventory.may_withdraw(key))
    return [inventory.documents[key] for key in sorted(sure)]


def find_missing(inventory: Inventory, gone: Collection[str]) -> set[str]:
    """The list keys of those in `gone` that are listed, never archived, and no known dead links."""
    keys = {inventory.key(id) for id in gone if inventory.is_listed(id)}
    return keys - inventory.documents.keys() - inventory.dead_links


def find_unlinked(inventory: Inventory, reading: str) -> dict[str, str]:
    """The titles of this reading's rows without a link that are not confirmed, by checksum."""
    fresh = (listing for listing in inventory.listings.values() if listing.reading == reading)
    rows = (row for listing in fresh for row in listing.unlinked.items())
    return {key: title for key, title in rows if key not in inventory.dead_links}


def find_broken(inventory: Inventory, keys: Collection[str], reading: str) -> dict[str, list[str]]:
    """The URLs of these documents' failed files, where all had failed before this `reading` too."""
    files = {key: inventory.broken_files.get(key, {}) for key in keys}
    return {
        key: [*since] for key, since in files.items() if since and reading not in since.values()
    }


def doubt(withdrawn: Collection[Known], inventory: Inventory) -> str:
    """Why these withdrawals need an operator's word; nothing, if they are an ordinary day's."""
    held = Counter(x.column_id for x in inventory.documents.values() if not x.withdrawn)
    for column, count in sorted(Counter(each.column_id for each in withdrawn).items()):
        if column in inventory.listings and not inventory.listings[column].listed:
            return f"column {column} lists nothing, but {count} of its documents are known"
        if count >= MANY_OF_A_COLUMN and count > held[column] / 2:
            return f"{count} of the {held[column]} documents of column {column} are gone at once"
    if len(withdrawn) > MANY:
        return f"{len(withdrawn)} of {held.total()} documents are gone at once"
    return ""
