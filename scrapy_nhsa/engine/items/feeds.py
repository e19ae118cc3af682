"""Makes each of Scrapy's feeds (`-o`, `-O`, `FEEDS`) one whole file, with each item once.

Scrapy's own extension writes them. It is given the items of the journal in place of its worker's,
and its local files are opened here, so that a second writing replaces the first.
"""

import hashlib
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast
from urllib.parse import urlparse

from scrapy import Spider, signals
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import (
    BlockingFeedStorage,
    FeedExporter,
    FeedSlot,
    FileFeedStorage,
    StdoutFeedStorage,
)
from scrapy.utils.misc import load_object

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine.codec import items as codec
from scrapy_nhsa.engine.held.lease import parent_lease
from scrapy_nhsa.engine.items.line_file import LineFile
from scrapy_nhsa.engine.items.reader import JournalReader
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.watcher import StateWatcher
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.journal import Claim
from scrapy_nhsa.leases.machine import this_boot
from scrapy_nhsa.leases.ops import Problem

logger = logging.getLogger(__name__)


class _Feeds:
    """Stands between a crawler's signals and its feed extension."""

    def __init__(self, worker: Worker, exporter: FeedExporter) -> None:
        assert worker.crawler.spider
        self.title = ", ".join(map(redact, exporter.feeds))
        self._worker, self._exporter, self._spider = worker, exporter, worker.crawler.spider
        worker.crawler.signals.disconnect(exporter.item_scraped, signals.item_scraped)

    def _export(self, item: Any) -> None:
        """Write `item`. The first of a shared CSV file is written together with its header."""
        with ExitStack() as locks:
            for slot in self._exporter.slots:
                if not slot.itemcount and slot.filter.accepts(item):
                    slot.start_exporting()
                    file, exporter = slot.file, slot.exporter
                    if isinstance(file, LineFile) and isinstance(exporter, CsvItemExporter):
                        locks.enter_context(file.locked())
                        file.follow_header(exporter, item)
            self._exporter.item_scraped(item, self._spider)

    def _has_lines(self, options: Mapping[str, Any]) -> bool:
        """Whether a feed's file is one line for each item, and so whole at any moment."""
        cls = self._exporter.exporters[options["format"]]
        return (
            issubclass(cls, JsonLinesItemExporter | CsvItemExporter)
            and not options.get("postprocessing")
            and "\n\n".encode(options.get("encoding") or "utf-8").endswith(b"\n\n")
        )


class JournalFeeds(_Feeds):
    """Writes all of one worker's feeds from the journal, as one `Output`."""

    def __init__(
        self,
        worker: Worker,
        exporter: FeedExporter,
        watcher: StateWatcher | None,
        *,
        is_supervised: bool,
    ) -> None:
        super().__init__(worker, exporter)
        self._watcher = watcher
        self._printer = os.getppid() if is_supervised else os.getpid()
        self.names: Sequence[str] = []
        self.can_start_again = False
        self.reader = JournalReader(worker, "feed", self)
        self._claim = Claim()
        self._files: dict[FeedSlot, IO[bytes] | None] = {}
        """The slots that are begun and not stored, each with its file if that is a local one."""
        connections = worker.crawler.signals
        connections.disconnect(exporter.open_spider, signals.spider_opened)
        connections.disconnect(exporter.close_spider, signals.spider_closed)
        connections.connect(self._start, signals.spider_opened)
        connections.connect(self._stored, signals.feed_slot_closed)
        for options in exporter.feeds.values():
            options["uri_params"] = partial(self._uri_params, options["uri_params"])

    async def open(self, claim: Claim) -> int:
        self._claim = claim
        self._failures = self._count_failures()
        self._exporter.slots = []
        self._exporter.open_spider(self._spider)
        if claim.is_late:
            logger.warning(
                "This run began without a journal, so the items of its first pages are not "
                "written to %s again. A local file that has them is kept.",
                self.title,
            )
        return 0

    async def write(self, items: dict[int, str]) -> None:
        for text in items.values():
            item = codec.loads(text, self._spider)
            await self._begin(lambda slot: slot.filter.accepts(item))  # noqa: B023
            try:
                with self._watcher.exporting() if self._watcher else nullcontext():
                    self._export(item)
            except OSError:
                raise
            except Exception as error:  # As in Scrapy, the other items are still written.
                message = f"An item was not written to {self.title}: {describe(error)}"
                logger.exception(message)
                self._worker.report(Problem("item_error", "", message, fault=True))
        for file in self._files.values():
            if file and not file.closed:
                file.flush()

    def may_postpone(self, number: int) -> bool:
        return True

    def take_back(self, items: list[str]) -> None:
        for slot, file in self._files.items():
            if items and isinstance(file, LineFile) and slot.itemcount:
                assert slot.exporter
                with file.removing():
                    for text in items:
                        with suppress(Exception):  # Then it was never written.
                            if slot.filter.accepts(item := codec.loads(text, self._spider)):
                                slot.exporter.export_item(item)
                if file.kept_unwanted:
                    message = (
                        f"{file.path} still has {file.kept_unwanted} item(s) that a retry has "
                        "replaced, as something else has added to it since. Delete them by hand."
                    )
                    logger.error(message)
                    self._worker.report(Problem("item_error", "", message, fault=True))

    async def close(self, reason: str) -> None:
        await self._begin(lambda slot: slot.store_empty and slot.batch_id == 1)
        await self._exporter.close_spider(self._spider)
        if self._count_failures() > self._failures or any(s.itemcount for s in self._files):
            raise NhsaError("it was not stored, and the log says why")

    def abandon(self) -> None:
        with Path(os.devnull).open("wb") as nowhere:
            for file in self._files.values():
                if file and not file.closed:  # Or it would write its end as it is collected.
                    os.dup2(nowhere.fileno(), file.fileno())
        self._files, self._exporter.slots = {}, []

    async def _start(self) -> None:
        self._exporter.open_spider(self._spider)  # It opens no file yet.
        self.names = [_name_of(slot, self._printer) for slot in self._exporter.slots]
        self.can_start_again = all(map(_can_be_rewritten, self._exporter.slots))
        await self.reader.start()

    def _stored(self, slot: FeedSlot) -> None:
        self._files.pop(slot, None)

    def _count_failures(self) -> float:
        """How many feeds this worker has failed to store. The stats hold the whole run's."""
        names = map(str, self._worker.crawler.stats.get_stats())
        failed = [name for name in names if name.startswith("feedexport/failed_count")]
        return sum(map(self._worker.stats.own, failed))

    def _uri_params(self, own: Any, params: dict[str, Any], spider: Spider) -> dict[str, Any]:
        """Give `%(time)s` and `%(batch_time)s` the same values on every worker of the run."""
        began = datetime.fromtimestamp(int(self._worker.joined.snapshot.run) // 1000, UTC)
        params["time"] = began.isoformat().replace(":", "-")
        batch_time = began + timedelta(microseconds=params["batch_id"])
        params["batch_time"] = batch_time.isoformat().replace(":", "-")
        changed = load_object(own)(params, spider) if own else None
        return params if changed is None else changed

    async def _begin(self, is_due: Callable[[FeedSlot], bool]) -> None:
        for slot in self._exporter.slots:
            if slot not in self._files and is_due(slot):
                path = _local_path(slot)
                file = await self._open_file(path, slot.feed_options) if path else None
                self._files[slot] = file
                if file:
                    vars(slot.storage)["open"] = lambda _, file=file: file

    async def _open_file(self, path: Path, options: Mapping[str, Any]) -> IO[bytes]:
        """Open a local file so that this run's earlier writing of it is replaced."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if options.get("overwrite") and not self._claim.is_late:
            return path.open("wb")
        size, is_first = await self._size_before(path)
        if self._has_lines(options):
            run = self._worker.snapshot
            began = int(run.run) / 1000 if run.attempt or self._claim.is_retried else None
            return cast("IO[bytes]", LineFile(path, replay_from=size, began=began))
        if self._claim.is_late and is_first and size:  # Nothing can be added to it.
            path.rename(next(p for n in count(1) if not (p := _numbered(path, n)).exists()))
            size, _ = await self._size_before(path)
        file = path.open("r+b")
        file.truncate(file.seek(size))
        return file

    def _size_before(self, path: Path) -> Awaitable[tuple[int, bool]]:
        path.open("ab").close()
        found = path.stat()
        name = f"{path.name}:{found.st_ino}"
        return self.reader.call(self.reader.journal.size_before, name, found.st_size)


class DirectFeeds(_Feeds):
    """The feeds of a run with no end, which has no journal: each worker writes its own items.

    Workers share a local file of lines, and write each item before its page is done. Any other
    feed gets the worker's id in its name, unless this worker began the run.
    """

    def __init__(self, worker: Worker, exporter: FeedExporter) -> None:
        super().__init__(worker, exporter)
        connections = worker.crawler.signals
        connections.connect(self._item_scraped, signals.item_scraped)
        for uri, options in list(exporter.feeds.items()):
            is_local = urlparse(uri).scheme in ("", "file")
            if is_local and self._has_lines(options):
                continue
            path = PurePosixPath(urlparse(uri).path)
            if worker.joined.how != "new" and path.suffix:
                before, _, after = uri.rpartition(path.name)
                own = f"{before}{_numbered(path, worker.client.id).name}{after}"
                exporter.feeds[own] = exporter.feeds.pop(uri)
                exporter.filters[own] = exporter.filters.pop(uri)
        connections.connect(self._share_files, signals.spider_opened)

    def _share_files(self) -> None:
        joined = self._worker.joined
        for slot in self._exporter.slots:
            if slot.itemcount or "open" in vars(slot.storage):
                continue
            if self._has_lines(slot.feed_options) and (path := _local_path(slot)):
                vars(slot.storage)["open"] = partial(self._open_lines, path)
                with suppress(OSError):  # If it matters, `open` meets it too.
                    is_old = path.stat().st_mtime * 1000 < int(joined.snapshot.run)
                    if slot.feed_options.get("overwrite") and joined.how != "resumed" and is_old:
                        os.truncate(path, 0)

    def _open_lines(self, path: Path, spider: Spider) -> LineFile:
        path.parent.mkdir(parents=True, exist_ok=True)
        return LineFile(path)

    def _item_scraped(self, item: Any) -> None:
        try:
            self._share_files()  # A new batch may have begun.
            self._export(item)
        except Exception as error:  # Scrapy would only log it.
            if lease := parent_lease():
                lease.fail("item_error", f"{self.title} was not written: {describe(error)}")
            raise


def _local_path(slot: FeedSlot) -> Path | None:
    """The file of a feed, unless it is elsewhere, a pipe or a device."""
    if type(slot.storage).open is not FileFeedStorage.open:
        return None
    path = Path(cast("FileFeedStorage", slot.storage).path)
    return path if path.is_file() or not path.exists() else None


def _can_be_rewritten(slot: FeedSlot) -> bool:
    """Whether a feed is one local file, or is stored only as it closes."""
    is_one = not slot.feed_options.get("batch_item_count")
    return is_one and (isinstance(slot.storage, BlockingFeedStorage) or bool(_local_path(slot)))


def _numbered(path: Any, label: object) -> Any:
    """`items.json.gz` as `items.LABEL.json.gz`."""
    stem, dot, suffixes = path.name.partition(".")
    return path.with_name(f"{stem}.{label}{dot}{suffixes}")


def _name_of(slot: FeedSlot, printer: int) -> str:
    """A digest of where a feed goes. Containers that share a volume agree on it.

    `printer` is the process through which standard output goes.
    """
    place: object = slot.uri
    if isinstance(slot.storage, StdoutFeedStorage):
        place = this_boot(), socket.gethostname(), printer
    elif isinstance(slot.storage, FileFeedStorage):
        path = Path(slot.storage.path).absolute()
        disk = next(each for each in (path, *path.parents) if each.exists()).stat()
        is_device = path.exists() and not path.is_file()
        place = this_boot(), disk.st_dev, disk.st_ino if is_device else os.path.realpath(path)
    return hashlib.sha256(repr(place).encode()).hexdigest()[:16]
