"""The stats collector under scrapy-redis's name."""

import asyncio
import json
import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_nhsa.addon import add_stats_extension
from scrapy_nhsa.compat.keys import old_key
from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.engine import RunHandle, read_stats, run_of
from scrapy_nhsa.leases.admin import RunAdmin

logger = logging.getLogger(__name__)

_COPY_SECONDS = 1
_CLOSING_SECONDS = 5
_CLOSING_TRIES = 5


class RedisStatsCollector(MemoryStatsCollector):
    """Keeps this worker's stats in memory, and the run's sums in the hash `STATS_KEY`."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._copy: _StatsCopy | None = None
        if not is_inspection_command():
            add_stats_extension(crawler.settings)
            crawler.signals.connect(self._begin_copy, signals.engine_started)

    def _begin_copy(self) -> None:
        if (run := run_of(self._crawler)).joined:
            try:
                self._copy = _StatsCopy(run)
            except SettingError as error:
                run.abort("bad_setting", "", str(error))


class _StatsCopy:
    """Copies the run's stats to scrapy-redis's hash, on a thread, until the engine stops.

    On a cluster the two keys lie in different slots, so no script could write both.
    """

    def __init__(self, run: RunHandle) -> None:
        crawler = run.crawler
        assert crawler.spider
        options = Options(crawler.settings)
        name = f"{crawler.spider.name}@{run.job}" if run.job else crawler.spider.name
        self._key = old_key("STATS_KEY", name, options)
        self._persist = options.flag("SCHEDULER_PERSIST")  # Off unless set, as in scrapy-redis.
        self._is_closing = threading.Event()
        if self._key != run.connect()[1]["stats"]:
            thread = Background("nhsa-stats")
            self._copying: Future[None] = thread.send(self._follow, run)
            thread.close()
            crawler.signals.connect(self._close, signals.engine_stopped)

    async def _close(self) -> None:
        self._is_closing.set()
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._copying), _CLOSING_SECONDS)
        except (NhsaError, TimeoutError) as error:
            cause = str(error) or "Redis did not answer."
            logger.error("The stats were not written to %s: %s", self._key, cause)

    def _follow(self, run: RunHandle) -> None:
        with run.admin() as admin:
            while not self._is_closing.is_set():
                with suppress(NhsaError):  # The worker tells of an outage.
                    self._write(admin, admin.stats())
                self._is_closing.wait(_COPY_SECONDS)
            written = None
            for _ in range(_CLOSING_TRIES):  # A copy may overwrite the later one of another worker.
                texts = admin.stats() if self._persist or admin.status()["workers"] else {}
                if texts == written:
                    break
                self._write(admin, written := texts)

    def _write(self, admin: RunAdmin, texts: dict[str, str]) -> None:
        """Replace the hash field by field, so that a reader never finds it empty meanwhile."""
        client = admin.connection.client
        fields: dict[Any, Any] = {
            name.encode(): _field(value) for name, value in read_stats(texts).items()
        }
        with admin.connection.explained():
            if stale := set(client.hkeys(self._key)) - fields.keys():
                client.hdel(self._key, *stale)
            if fields:
                client.hset(self._key, mapping=fields)


def _field(value: object) -> str | bytes:
    """A stat as scrapy-redis stores it. What that would refuse, such as a list, becomes JSON."""
    if isinstance(value, datetime):
        value = value.timestamp()
    if isinstance(value, str):
        return value.encode(errors="replace")
    if isinstance(value, bytes):
        return value
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
