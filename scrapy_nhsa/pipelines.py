"""The pipeline that pushes items to a Redis list."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, Self

from redis import Redis, RedisCluster
from redis.exceptions import (
    ClusterDownError,
    ConnectionError,
    OutOfMemoryError,
    ReadOnlyError,
    TimeoutError,
)
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import run_in_thread
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from scrapy.utils.misc import load_object
from scrapy.utils.serialize import ScrapyJSONEncoder

from scrapy_nhsa import defaults
from scrapy_nhsa.compat.keys import key_from
from scrapy_nhsa.connection import get_redis_from_settings
from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.retry import Retry
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.redis.connection import connect, reconnect_if_demoted

default_serialize = ScrapyJSONEncoder().encode

_PASSING_ERRORS = (ConnectionError, TimeoutError, ReadOnlyError, OutOfMemoryError, ClusterDownError)


class RedisPipeline:
    """Appends each item to `<spider>:items` before passing it on, and waits out an outage."""

    crawler: Crawler | None = None
    _server_of_settings: Redis | None = None

    def __init__(
        self,
        server: Redis,
        key: str = defaults.PIPELINE_KEY,
        serialize_func: Callable[[Any], str | bytes] = default_serialize,
    ) -> None:
        self.server = server
        self.key = key
        self.serialize = serialize_func

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        options, given = Options(settings), dict[str, Any]()
        if key := options.text("REDIS_ITEMS_KEY"):
            given["key"] = key
        if serializer := options.get("REDIS_ITEMS_SERIALIZER"):
            given["serialize_func"] = load_object(serializer)
        pipeline = cls(server=(server := get_redis_from_settings(settings)), **given)
        pipeline._server_of_settings = server
        return pipeline

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        pipeline = cls.from_settings(crawler.settings)
        pipeline.crawler = crawler
        return pipeline

    async def open_spider(self, spider: Spider | None = None) -> None:
        """Refuses to start without Redis: a wrong address is no outage to wait out."""
        if not self.crawler and type(self).process_item is RedisPipeline.process_item:
            raise self._no_crawler()
        if self.crawler and not is_inspection_command():
            options = Options(self.crawler.settings)
            found = await run_in_thread(lambda: connect(options, private=False))
            if isinstance(found.client, RedisCluster) and self.server is self._server_of_settings:
                self.server = found.client  # The address may be that of a single node.
            else:
                found.close()

    def process_item(self, item: Any, spider: Spider | None = None) -> Awaitable[Any]:
        """Begins at once, as scrapy-redis's does: its subclasses may drop the result."""
        if not (spider := spider or (self.crawler.spider if self.crawler else None)):
            raise self._no_crawler()
        return ensure_awaitable(deferred_from_coro(self._store(item, spider)))

    def item_key(self, item: Any, spider: Spider) -> str:
        """The list for `item`. Override it to sort items into several."""
        return key_from("REDIS_ITEMS_KEY", self.key, spider=spider.name)

    def _no_crawler(self) -> NhsaError:
        return NhsaError(f"{type(self).__name__}.from_crawler must set the pipeline's `crawler`")

    async def _store(self, item: Any, spider: Spider) -> Any:
        return await self._retry.run(
            lambda: run_in_thread(self._write, item, spider),
            give_up=lambda: run_of(spider.crawler).stopping,
        )

    @cached_property
    def _retry(self) -> Retry:
        """Made at first use, because a subclass's `__init__` need not call ours."""
        return Retry("Items wait for Redis; none is lost", errors=_PASSING_ERRORS, seconds=0.5)

    def _write(self, item: Any, spider: Spider) -> Any:
        try:
            return self._process_item(item, spider)
        except ReadOnlyError as error:
            reconnect_if_demoted(self.server, error)
            raise

    def _process_item(self, item: Any, spider: Spider) -> Any:
        """Runs on a thread. Subclasses written for scrapy-redis override it by this name."""
        self.server.rpush(self.item_key(item, spider), self.serialize(item))
        return item
