"""Remembers that the data folder's archive was copied to a shared store, which is now in use."""

import json
from contextlib import suppress

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.atomic import atomic_write
from scrapy_nhsa.storage.mongo import mongo_url

_NAME = "archive-copied.json"


def note_move(options: Options, address: str, records: int) -> None:
    """An empty `address` says that the local archive is the one that is wanted."""
    with suppress(OSError), atomic_write(options.data_dir / _NAME) as file:  # It may be read-only.
        file.write(json.dumps({"to": address, "records": records}).encode())


def moved_to(options: Options, records: int) -> str:
    """The shared store's address, if the settings name the local archive and it has not grown."""
    with suppress(OSError, ValueError, LookupError):
        note = json.loads((options.data_dir / _NAME).read_bytes())
        if note["records"] == records and not mongo_url(options):
            return str(note["to"])
    return ""
