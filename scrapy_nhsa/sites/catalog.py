"""What a spider knows of its site's documents: what the archive holds, and what the lists name."""

import logging
import random
from collections import deque
from collections.abc import Container, Iterable

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.listings import Holdings, Listings, list_key
from scrapy_nhsa.archive.session import Archive
from scrapy_nhsa.jcms.cursor import ColumnCursor, Part
from scrapy_nhsa.jcms.lists import Row
from scrapy_nhsa.sites.urls import Site, article_column

SAMPLE_SIZE = 3
_ROWS_REMEMBERED = 500

logger = logging.getLogger(__name__)


class Catalog:
    """Answers from a copy of the archive's holdings, which is loaded once for each `stage`.

    A stage is any label for a stretch of the run in which an older answer is good enough.
    """

    def __init__(self, archive: Archive, site: Site, spider: str) -> None:
        self._archive, self._site, self._spider = archive, site, spider
        self._loaded: tuple[str, Holdings] | None = None
        self._damaged: set[str] | None = None
        self._recent_urls: deque[str] = deque(maxlen=_ROWS_REMEMBERED)

    async def holdings(self, stage: str = "") -> Holdings:
        """Without a stage, they are loaded afresh."""

        def load() -> Holdings:  # On the archive's one thread, so callers share a load.
            loaded = self._loaded
            if not (stage and loaded and loaded[0] == stage):
                self._loaded = loaded = stage, self._listings.holdings()
            return loaded[1]

        return await self._archive.call(load)

    async def lacking(self, ids: list[str], stage: str) -> set[str]:
        """Those of `ids` of which the archive has no current copy that can be read."""

        def damaged() -> set[str]:  # This reads every document, so a worker does it once.
            if self._damaged is None:
                records = self._archive.store.damaged(Filter(spider=self._spider))
                self._damaged = {list_key(record.id) for record in records}
            return self._damaged

        holdings, unreadable = await self.holdings(stage), await self._archive.call(damaged)
        return {id for id in ids if not holdings.is_current(id) or list_key(id) in unreadable}

    async def add(self, cursor: ColumnCursor, part: Part, rows: list[Row], reading: str) -> None:
        """Keep a part of a column's list and, after the last part, the whole of it."""
        column, attempt = cursor.column, f"{reading}.{cursor.restarts}"
        ids = [self._site.document_id(row.url, column) for row in rows]
        self._recent_urls.extend(row.url for row in rows)
        call, listings = self._archive.call, self._listings
        await call(listings.add_part, column, ids, attempt=attempt, start=part.start, end=part.end)
        if cursor.step != "complete":
            return
        if await call(
            listings.join_parts, column, attempt=attempt, total=part.end, reading=reading
        ):
            self._loaded = None
        else:
            logger.warning(
                "Parts of the list of column %d went to another worker's archive, so this run"
                " cannot tell what has left that list.",
                column,
            )

    async def set_dead_links(self, keys: Iterable[str]) -> None:
        await self._archive.call(self._listings.set_dead_links, keys)

    async def page_not_found(self, id: str, since: str) -> None:
        await self._archive.call(self._listings.set_not_found, id, since)

    async def page_found(self, id: str, stage: str) -> None:
        if (await self.holdings(stage)).not_found_since(id):
            await self._archive.call(self._listings.set_not_found, id, "")

    async def id_of(self, url: str, column: int, stage: str) -> str:
        """A document whose URL names no column keeps the id that its first list gave it."""
        id = self._site.document_id(url, column)
        known = (await self.holdings(stage)).documents.get(list_key(id))
        return known.id if known else id

    async def sample(self, excluded: Container[str]) -> list[str]:
        """The URLs of a few articles that the site ought to serve: archived ones, if possible."""

        def choose(urls: set[str]) -> list[str]:
            articles = [url for url in urls if self._site.owns(url) and article_column(url)]
            others = [url for url in articles if url not in excluded]
            return random.sample(others, min(SAMPLE_SIZE, len(others)))

        holdings = await self.holdings()
        known = holdings.documents.values()
        held = {x.url for x in known if not x.withdrawn and holdings.is_listed(x.id)}
        return choose(held) or choose(set(self._recent_urls))

    @property
    def _listings(self) -> Listings:
        return Listings(self._archive.store, self._spider)
