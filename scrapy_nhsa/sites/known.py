"""What a spider knows of its site's documents: what the archive holds, and what the lists name."""

import random
import zlib
from collections import deque
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.listings import Checked, Inventory, Listing, Listings, ListPart, list_key
from scrapy_nhsa.archive.model import Document, Record
from scrapy_nhsa.archive.revisions import is_same
from scrapy_nhsa.archive.session import ArchiveSession
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.engine import RunHandle
from scrapy_nhsa.sites.cursor import ListCursor, ListReadError, ListRow, RowRange
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.progress import reading_of
from scrapy_nhsa.sites.urls import Site, digest, is_file

SAMPLE_SIZE = 3
REFRESH_DAYS = 30
"""Every document is read again once in so many days, each on its own day."""
RETRY_DAYS = 7
"""For so long, every run asks again for a missing file. Later its document's refresh does."""
_ROWS_REMEMBERED = 500


def checksum(row: ListRow) -> str:
    """A checksum of a row's facts. Its host may be a mirror's, and does not count."""
    path = row.url.split("/", 3)[-1]
    return digest(f"{path} {row.title} {row.document_number} {row.publish_date}")[:12]


class KnownDocuments:
    """A spider's cached view of the archive: which documents it has, and which are due again.

    The inventory is loaded once for each phase of each reading of the lists.
    """

    def __init__(self, run: RunHandle, site: Site, spider: str) -> None:
        self._run, self._site, self._spider = run, site, spider
        self._archive = ArchiveSession.of(run.crawler)
        self._loaded: tuple[str, Inventory] | None = None
        self._retried_until: dict[str, str] | None = None
        self._recent_urls: deque[str] = deque(maxlen=_ROWS_REMEMBERED)

    async def inventory(self, *, fresh: bool = False) -> Inventory:
        """The archive's documents and listings."""
        stage = f"{self._run.snapshot.phase} {reading_of(self._run.snapshot).id}"

        def load() -> Inventory:  # On the archive's one thread, so callers share a load.
            loaded = self._loaded
            if fresh or not (loaded and loaded[0] == stage):
                self._loaded = loaded = "" if fresh else stage, self._listings.inventory()
            return loaded[1]

        if not fresh and (known := self._loaded) and known[0] == stage:
            return known[1]
        return await self._archive.call(load)

    async def due(self, keys: Iterable[str], column: int, inventory: Inventory) -> set[str]:
        """Those of a column's list keys that the archive lacks, in whole or in part, or whose day
        of refresh has come since the column was last checked."""

        def imperfect() -> Mapping[str, str]:  # This reads every document, so it is done once.
            if self._retried_until is None:
                records = self._archive.store.latest(Filter(sites=(self._spider,)))
                days = ((list_key(record.id), self._retry_until(record)) for record in records)
                self._retried_until = {key: day for key, day in days if day}
            return self._retried_until

        today, until = now().date(), await self._archive.call(imperfect)
        checked = inventory.checked.get(column)
        last = date.fromisoformat(checked.day) if checked else today
        return {
            key
            for key in keys
            if not inventory.is_current(key)
            or (key in until and (not checked or checked.day <= until[key]))
            or (zlib.crc32(key.encode()) - last.toordinal()) % REFRESH_DAYS < (today - last).days
        }

    def _retry_until(self, record: Record) -> str:
        """The last day on which a document is fetched in every run; nothing, if it is whole."""
        document = record.document
        lacks_file = any(not x["path"] and self._site.owns(x["url"]) for x in document.files)
        if record.damaged or (lacks_file and not document.content):
            return date.max.isoformat()
        if lacks_file or (document.is_link and self._site.has_content(document.url)):
            return (record.at.date() + timedelta(RETRY_DAYS)).isoformat()
        return ""

    async def add(
        self, cursor: ListCursor, part: RowRange, rows: list[ListRow], reading: str
    ) -> None:
        """Keep a part of a column's list."""
        urls = [row.url for row in rows if row.url]
        self._recent_urls.extend(urls)
        kept = ListPart(
            attempt=f"{reading}.{cursor.restarts}",
            end=part.end,
            keys=[list_key(self._site.document_id(url, cursor.column)) for url in urls],
            rows=[checksum(row) for row in rows],
            unlinked={checksum(row): row.title for row in rows if not row.url},
        )
        await self._archive.call(self._listings.add_part, cursor.column, part.start, kept)

    async def complete(self, cursor: ListCursor, reading: str) -> None:
        """Join the parts of a list that has been read to its end."""
        if not await self._archive.call(
            self._listings.join_parts,
            cursor.column,
            Listing(reading, proof=cursor.proof, capped=cursor.looks_capped, size=cursor.size),
            attempt=f"{reading}.{cursor.restarts}",
            end=cursor.read,
            whole=not cursor.stopped_early,
        ):
            raise ListReadError(f"parts of {cursor.subject} are not in this worker's archive")
        self._loaded = None

    async def set_checked(self, inventory: Inventory, reading: str) -> None:
        """Note that all that this reading of the lists made due has been fetched, or has failed."""
        for column, listing in inventory.listings.items():
            checked = Checked(now().date().isoformat(), listing.rows)
            if listing.reading == reading and checked != inventory.checked.get(column):
                await self._archive.call(self._listings.set_checked, column, checked)

    async def set_dead_links(self, keys: Iterable[str]) -> None:
        await self._archive.call(self._listings.set_dead_links, keys)

    async def page_not_found(self, id: str, since: str) -> None:
        await self._archive.call(self._listings.set_not_found, id, since)

    async def files_failed(self, id: str, urls: Iterable[str]) -> None:
        before = (await self.inventory()).broken_files.get(list_key(id), {})
        since = {url: before.get(url, reading_of(self._run.snapshot).id) for url in urls}
        await self._archive.call(self._listings.set_broken_files, id, since)

    async def page_found(self, id: str) -> None:
        if (await self.inventory()).not_found_since(id):
            await self._archive.call(self._listings.set_not_found, id, "")

    async def links_to(self, ids: Iterable[str]) -> list[Link]:
        """The links to archived documents, with the facts that the archive has."""
        store = self._archive.store
        records = await self._archive.call(lambda: [store.get(id) for id in ids])
        return [Link.of(record.document) for record in records if record and not record.damaged]

    async def identify(self, link: Link) -> tuple[str, Link]:
        """A link's document, and its facts. It stays in the column that first listed it."""
        id = self._site.document_id(link.url, link.column_id)
        inventory = await self.inventory()
        if not (known := inventory.documents.get(key := inventory.key(id))):
            return id, link
        first = inventory.listings.get(known.column_id)
        is_elsewhere = known.column_id != link.column_id and first and key in first.listed
        if (is_elsewhere or not link.title) and known.url == link.url:
            link = next(iter(await self.links_to([known.id])), link)
        return known.id, link

    async def follow_move(self, document: Document) -> Document:
        """A new document takes the id of one that says the same and has left the lists."""
        inventory = await self.inventory()
        if inventory.key(document.id) in inventory.documents:
            return document
        left = {key for each in inventory.listings.values() for key in each.left}
        for key in sorted(left & inventory.documents.keys()):
            known = inventory.documents[key]
            if known.publish_date != document.publish_date or inventory.is_listed(key):
                continue
            last = await self._archive.call(self._archive.store.get, known.id)
            if last and not (last.withdrawn or last.damaged) and is_same(last.document, document):
                await self._archive.call(self._listings.set_moved, known.id, document.id)
                self._loaded = None
                return replace(document, id=known.id)
        return document

    async def sample(self, excluded: Container[str]) -> list[str]:
        """The URLs of a few articles that the site ought to serve: archived ones, if possible."""

        def choose(urls: set[str]) -> list[str]:
            articles = [url for url in urls if self._site.has_content(url) and not is_file(url)]
            others = [url for url in articles if url not in excluded]
            return random.sample(others, min(SAMPLE_SIZE, len(others)))

        inventory = await self.inventory(fresh=True)
        known = inventory.documents.values()
        held = {x.url for x in known if not x.withdrawn and inventory.is_listed(x.id)}
        return choose(held) or choose(set(self._recent_urls))

    @property
    def _listings(self) -> Listings:
        return Listings(self._archive.store, self._spider)
