"""Link collection: reads each column's list to its end, and queues what the archive lacks."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode

from scrapy import Request
from scrapy.http import Response

from scrapy_nhsa.engine import Lease
from scrapy_nhsa.jcms.cursor import ColumnCursor
from scrapy_nhsa.jcms.lists import ColumnPage, Window, parse_column, parse_window
from scrapy_nhsa.sites import progress
from scrapy_nhsa.sites.catalog import Catalog
from scrapy_nhsa.sites.replies import CutOffError, whole_text
from scrapy_nhsa.sites.urls import Site

logger = logging.getLogger(__name__)


def list_request(cursor: ColumnCursor, site: Site, **fields: Any) -> Request:
    """The request for the cursor's next step. `fields` are further arguments of Request."""
    page_url = site.column_url(cursor.column)
    if cursor.step == "page":
        return Request(page_url, **fields)
    return Request(
        f"{site.base}{cursor.endpoint}?{urlencode(cursor.query)}",
        method="POST",
        body=urlencode(cursor.form),
        headers={
            "Content-Type": "application/x-www-form-urlencoded; charset=UTF-8",
            "Referer": page_url,
        },
        **fields,
    )


@dataclass(frozen=True)
class Collector:
    site: Site
    catalog: Catalog
    categories: Mapping[int, str]
    """The names that the spider gives its columns. Other columns are named by their pages."""
    refresh_since: str | None
    """Archived documents of this `publish_date` or later are read again."""

    async def take(
        self, response: Response, cursor: ColumnCursor, lease: Lease, reading: str
    ) -> None:
        """Move the cursor past a reply, and have the reply's links queued with the lease's ack.

        Raises LayoutError or ListError if the list cannot be read further.
        """
        column = cursor.column
        try:
            reply = self._parse(response, cursor)
        except CutOffError as error:
            if cursor.total is None:
                raise
            cursor.take_failure(str(error))
            return
        ids = [self.site.document_id(row.url, column) for row in reply.rows]
        if isinstance(reply, ColumnPage):
            part = cursor.take_page(reply, ids)
        else:
            part = cursor.take_window(reply, ids)
        if part:
            await self.catalog.add(cursor, part, reply.rows, reading)
        if reply.unlinked:
            logger.warning("%d row(s) of column %d have no link.", reply.unlinked, column)

        category = self.categories.get(column) or cursor.name or str(column)
        if complete := cursor.step == "complete":
            logger.info("Column %d %s lists %d documents.", column, category, cursor.read)
        lacking = await self.catalog.lacking(ids, f"link_collection {reading}")
        since = self.refresh_since
        progress.collect(
            lease,
            column,
            [asdict(row) | {"category": category} for row in reply.rows],
            read=cursor.read,
            total=cursor.total or 0,
            complete=complete,
            category=category,
            page=-(-cursor.read // cursor.per_page),
            again={
                row.url
                for row, id in zip(reply.rows, ids, strict=True)
                if id in lacking or (since is not None and row.publish_date >= since)
            },
        )

    def _parse(self, response: Response, cursor: ColumnCursor) -> ColumnPage | Window:
        parse = parse_column if cursor.step == "page" else parse_window
        return parse(whole_text(response), url=response.url, site=self.site)
