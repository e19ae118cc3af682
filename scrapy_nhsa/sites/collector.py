"""Link collection: reads each list to its end, and queues what is new, changed or due."""

import logging
from dataclasses import asdict, dataclass
from datetime import timedelta

from scrapy.http import Response

from scrapy_nhsa.archive.listings import Inventory, Listing
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.engine import Lease
from scrapy_nhsa.sites.cursor import ListCursor, ListReply, ListRow
from scrapy_nhsa.sites.known import KnownDocuments, checksum
from scrapy_nhsa.sites.replies import CutOffError, whole_text
from scrapy_nhsa.sites.urls import Site

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinkCollector:
    """Reads the rows of a list's reply, and decides which of their links to fetch."""

    site: Site
    known: KnownDocuments
    refresh_since: str | None
    """Archived documents of this `publish_date` or later are read again."""
    full_reading_days: int
    """For so long after a list was read whole, its new rows and its length are enough."""

    async def collect(
        self, reply: Response | str, cursor: ListCursor, lease: Lease, *, name: str, reading: str
    ) -> None:
        """Move the cursor past a reply or a failure, and have links queued with the lease's ack.

        Raises LayoutError or ListReadError if the list cannot be read further.
        """
        rows, part = list[ListRow](), None
        try:
            if isinstance(reply, str):
                cursor.recover(reply)
            else:
                rows, part = cursor.advance(ListReply(whole_text(reply), reply.url, self.site))
        except CutOffError as error:
            if cursor.step == "page":
                raise
            cursor.recover(str(error))
        column = cursor.column
        inventory = await self.known.inventory()
        linked = [row for row in rows if row.url]
        keys = {self._key(row, column, inventory) for row in linked}
        if part:
            await self.known.add(cursor, part, rows, reading)
            if cursor.step != "complete" and (last := self._recent_listing(column, inventory)):
                cursor.new += len(keys - last.listed)
                if keys <= last.listed:
                    cursor.stop_if_size_is(None if last.size is None else last.size + cursor.new)
        again = await self._due(linked, column, inventory)
        category = name or cursor.name or str(column)
        position: dict[str, object]
        position = {"read": cursor.read, "total": cursor.total or 0, "complete": False}
        if cursor.step == "complete":
            await self.known.complete(cursor, reading)
            inventory = await self.known.inventory()
            unread, listing = await self._due_unread(cursor, inventory), inventory.listings[column]
            linked, again = linked + unread, again | {row.url for row in unread}
            read = len(listing.listed) if cursor.stopped_early else cursor.read
            position = {"read": read, "total": read, "complete": True}
            position |= {"proof": listing.proof, "capped": listing.capped}
            logger.info("The list %s has %d documents.", category, read)
        links = [  # One that Redis has as crawled is queued only if it is wanted `again`.
            {"url": x.url, "again": x.url in again, "fields": asdict(x) | {"category": category}}
            for x in linked
        ]
        position |= {"column": column, "category": category, "page": cursor.pages_read}
        lease.apply("collect", {"links": links, **position})

    def _key(self, row: ListRow, column: int, inventory: Inventory) -> str:
        return inventory.key(self.site.document_id(row.url, column))

    def _recent_listing(self, column: int, inventory: Inventory) -> Listing | None:
        """The last listing, if it may stand for the part of the list that has not changed."""
        last = inventory.listings.get(column)
        limit = (now() - timedelta(self.full_reading_days)).date().isoformat()
        if not (self.full_reading_days and last and last.read_whole_on > limit):
            return None
        is_archived = all(inventory.is_current(key) for key in last.listed - inventory.dead_links)
        return last if is_archived and self.refresh_since != "" else None

    def _is_refreshed(self, publish_date: str) -> bool:
        return self.refresh_since is not None and publish_date >= self.refresh_since

    async def _due(self, rows: list[ListRow], column: int, inventory: Inventory) -> set[str]:
        """The URLs to fetch even if Redis has them as crawled."""
        due = await self.known.due(
            (self._key(row, column, inventory) for row in rows), column, inventory
        )
        checked = inventory.checked.get(column)
        return {
            row.url
            for row in rows
            if self._key(row, column, inventory) in due
            or self._is_refreshed(row.publish_date)
            or (checked and checksum(row) not in checked.rows)
        }

    async def _due_unread(self, cursor: ListCursor, inventory: Inventory) -> list[ListRow]:
        """The due documents on the pages that were not read, or that a capped list has dropped."""
        listing = inventory.listings[cursor.column]
        keys = listing.listed if cursor.stopped_early else frozenset()
        keys |= frozenset() if listing.is_proven else listing.left
        held = {key: inventory.documents[key] for key in keys if inventory.is_current(key)}
        due = await self.known.due(held, cursor.column, inventory)
        ids = [x.id for key, x in held.items() if key in due or self._is_refreshed(x.publish_date)]
        links = await self.known.links_to(sorted(ids))
        return [ListRow(x.url, x.title, x.index, x.document_number, x.publish_date) for x in links]
