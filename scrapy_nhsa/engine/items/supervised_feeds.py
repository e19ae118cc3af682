"""Keeps the processes of `scrapy nhsa run` from spoiling the feeds that are not local files.

`feeds.py` sees to local files, for any worker.
"""

from pathlib import PurePosixPath
from urllib.parse import urlparse

from scrapy.crawler import Crawler
from scrapy.exporters import JsonLinesItemExporter
from scrapy.extensions.feedexport import FileFeedStorage

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.items.feeds import why_unsafe

_FILE_STORES = ("s3", "gs", "ftp", "ftps")


def separate_feeds(crawler: Crawler, label: str) -> list[str]:
    """Turn `s3://bucket/items.json` into `s3://bucket/items-LABEL.json`, before the spider opens.

    Gives the feeds that lose items if this worker is killed.
    """
    feeds, storages, exporters = internals.feed_parts(crawler) or ({}, {}, {})
    fragile = []
    for uri, options in list(feeds.items()):
        address, exporter = urlparse(uri), exporters[options["format"]]
        if storages.get(address.scheme) is FileFeedStorage:
            fragile += [uri] if why_unsafe(options, exporter) else []
        elif address.scheme == "stdout":
            if why_unsafe(options, exporter) or not issubclass(exporter, JsonLinesItemExporter):
                raise SettingError("Processes share standard output only as JSON lines: -o -:jsonl")
            fragile.append("standard output")
        elif (path := PurePosixPath(address.path)).suffix or address.scheme in _FILE_STORES:
            stem, dot, suffixes = path.name.partition(".")
            before, _, after = uri.rpartition(path.name)
            fragile.append(own := f"{before}{stem}-{label}{dot}{suffixes}{after}")
            internals.rename_feed(crawler, uri, own)
        else:  # A plugin's address, such as a database's, is not ours to change.
            fragile.append(uri)
    return list(map(redact, fragile))
