"""Makes Scrapy's feeds (`-o`, `-O`, `FEEDS`) keep every item whose page was acknowledged.

A local file of JSON lines or CSV is shared by the workers and written item by item. Any other
feed is whole only once it is closed: it draws a warning, and if it is local, each worker gets a
file of its own.
"""

import fcntl
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import urlparse

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions import feedexport

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.items.line_exporters import failing_page, writes_lines, written_by_record
from scrapy_nhsa.engine.items.line_file import LineFile
from scrapy_nhsa.leases.replies import Joined

logger = logging.getLogger(__name__)

_CLOCK_SLACK_SECONDS = 2
_CLOCK_DRIFT = 1.001


def why_unsafe(options: Mapping[str, Any], exporter: type) -> str | None:
    """Why a local feed with these `FEEDS` options cannot be written item by item, if it cannot."""
    if not writes_lines(exporter):
        return f"the format {options['format']} is not one line for each item"
    if options.get("postprocessing"):
        return "it is post-processed"
    if not "\n\n".encode(options.get("encoding") or "utf-8").endswith(b"\n\n"):
        return f"it is in {options['encoding']}"
    return None


class Feeds:
    """Stands in for the class of Scrapy's file storage, and opens the files of one worker."""

    def __init__(self, joined: Joined, asked_at: float) -> None:
        """`asked_at` is this machine's time just before the worker joined."""
        self._how = joined.how
        age = (joined.snapshot.now - int(joined.snapshot.run)) / 1000
        slack = 0 if joined.how == "new" else _CLOCK_SLACK_SECONDS
        self._run_began = asked_at - age * _CLOCK_DRIFT - slack
        self._exporters: dict[str, type] = {}

    def install(self, crawler: Crawler) -> None:
        """Replace the crawler's file storage and line exporters, before the spider opens."""
        if not (parts := internals.feed_parts(crawler)):
            return
        feeds, storages, self._exporters = parts
        for uri, options in feeds.items():
            if storages.get(urlparse(uri).scheme) is not feedexport.FileFeedStorage:
                reason: str | None = "it is not a local file"
            else:
                reason = why_unsafe(options, self._exporters[options["format"]])
            if reason:
                logger.warning(
                    "If this worker is killed, the feed %s loses items that are not fetched again, "
                    "because %s. A local .jsonl or .csv file loses none.",
                    redact(uri),
                    reason,
                )
        for name, exporter in self._exporters.items():
            if writes_lines(exporter):
                self._exporters[name] = written_by_record(exporter)
        for scheme, storage in storages.items():
            if storage is feedexport.FileFeedStorage:
                storages[scheme] = self

    def from_crawler(
        self, crawler: Crawler, uri: str, *, feed_options: dict[str, Any]
    ) -> feedexport.FileFeedStorage:
        plain = feedexport.FileFeedStorage(uri, feed_options=feed_options)
        if (path := Path(plain.path)).exists() and not path.is_file():  # A pipe or a device.
            return plain
        is_shared = not why_unsafe(feed_options, self._exporters[feed_options["format"]])
        return FileFeedStorage(uri, feed_options, self, is_shared=is_shared)

    def is_from_earlier_run(self, file: IO[bytes]) -> bool:
        """Whether nothing in `file` can belong to a page that this run has acknowledged."""
        return self._how != "resumed" and os.fstat(file.fileno()).st_mtime < self._run_began


class FileFeedStorage(feedexport.FileFeedStorage):
    """One local feed file. It has the name of Scrapy's class, which stands in the stats."""

    def __init__(self, uri: str, options: dict[str, Any], feeds: Feeds, *, is_shared: bool) -> None:
        super().__init__(uri, feed_options=options)
        self._feeds, self._is_shared = feeds, is_shared
        self._overwrites = bool(options.get("overwrite"))
        self._is_old = False
        if is_shared and Path(self.path).exists():
            with suppress(OSError):  # `open` meets the same error, and reports it.
                self._take_over()  # Now, because another worker may have an item before this one.

    def open(self, spider: Spider) -> IO[bytes]:
        with failing_page(self.path):
            return self._open()

    def _open(self) -> IO[bytes]:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if self._is_shared:
            return cast("IO[bytes]", LineFile(path, is_old=self._is_old))
        stem, dot, suffixes = path.name.partition(".")
        names = (path.name if n == 1 else f"{stem}.{n}{dot}{suffixes}" for n in count(1))
        file = next(filter(None, (self._claim(path.with_name(name)) for name in names)))
        if file.name != str(path):
            logger.info("%s holds other items of this run, so these go to %s.", path, file.name)
        return file

    def _take_over(self) -> None:
        with Path(self.path).open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._is_old = self._feeds.is_from_earlier_run(file)
            if self._overwrites and self._is_old:
                file.truncate(0)
                self._is_old = False
            elif self._overwrites and file.tell():
                logger.info("The run is under way, so %s is added to, not replaced.", self.path)

    def _claim(self, path: Path) -> IO[bytes] | None:
        """Open `path`, unless another worker has it open or has put items of this run there."""
        file = path.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        if file.seek(0, os.SEEK_END) and not self._feeds.is_from_earlier_run(file):
            file.close()
            return None
        if self._overwrites:
            file.truncate(file.seek(0))
        return file
