"""The item pipeline that writes documents to the archive."""

from contextlib import ExitStack
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_nhsa.archive.identity import identify
from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.archive.session import ArchiveSession
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.storage.files import open_files


class ArchivePipeline:
    """Writes each document before it returns, so a request is acknowledged only once it is safe.

    Items without a `column_id` are not documents, and pass untouched.
    """

    def __init__(self, crawler: Crawler) -> None:
        """Opens the stores at once: a worker that cannot write must fail before it joins a run."""
        self._crawler, self.archive = crawler, ArchiveSession.of(crawler)
        options = Options(crawler.settings)
        patience = options.number("NHSA_STORE_PATIENCE", 60)
        with ExitStack() as opened:
            files = opened.enter_context(open_files(options))
            files.ping()
            store = opened.enter_context(open_store(options))
            identify(store, files).declare(crawler)
            opened.pop_all()
        self.archive.open(store, files, patience=patience)
        crawler.signals.connect(self.close, signals.engine_stopped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_item(self, item: Any) -> Any:
        fields = dict(ItemAdapter(item))
        if "column_id" in fields:
            nested = {name: x for name, x in fields.items() if x and not isinstance(x, str | int)}
            fields |= ItemAdapter(nested).asdict()  # It is slow, even for a string.
            assert self._crawler.spider is not None and self._crawler.stats is not None
            fields["crawled_at"] = fields.get("crawled_at") or now().isoformat(timespec="seconds")
            outcome = await self.archive.put(Document.from_dict(fields), self._crawler.spider.name)
            self._crawler.stats.inc_value(f"archive/{outcome}")
        return item

    async def close(self) -> None:
        await self.archive.close()
