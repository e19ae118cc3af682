"""Spiders that take their start requests from a Redis key, as scrapy-redis's do."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from redis import Redis, RedisCluster
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider
from scrapy.spiders import CrawlSpider
from scrapy.utils.asyncio import create_looping_call

from scrapy_nhsa.compat.messages import request_from
from scrapy_nhsa.compat.start_key import StartKey
from scrapy_nhsa.connection import get_redis_from_settings
from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine import RunSpec, Source, run_of, scheduler_of
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Lane
from scrapy_nhsa.redis.connection import Connection
from scrapy_nhsa.utils import bytes_to_str

if TYPE_CHECKING:
    _Base = Spider
else:
    _Base = object

_WATCH_SECONDS = 0.1


class RedisMixin(_Base):
    """Makes a spider take its start messages from Redis.

    A start message is leased, and acknowledged only after its requests are queued.
    """

    redis_key: str | None = None
    redis_batch_size: int | None = None
    redis_encoding: str | None = None
    max_idle_time: float | None = None

    _redis_client: Redis | None = None
    _start_key: StartKey

    @property
    def server(self) -> Redis:
        """A blocking client for the spider's own use."""
        if self._redis_client is None:
            run = run_of(self.crawler)
            if run.joined and isinstance(client := run.connect()[0].client, RedisCluster):
                return client  # The settings may name a single node.
            self._redis_client = get_redis_from_settings(self.settings)
        return self._redis_client

    @server.setter
    def server(self, client: Redis) -> None:
        self._redis_client = client

    def setup_redis(self, crawler: Crawler | None = None) -> None:
        """A spider that uses this mixin directly calls it from `from_crawler`."""
        if hasattr(self, "_start_key"):
            return
        crawler = crawler or self.crawler
        self._start_key = source = StartKey.read(self, Options(crawler.settings))
        self.redis_key, self.redis_encoding = source.key, source.encoding
        self.redis_batch_size, self.max_idle_time = source.batch_size, source.max_idle_time
        self._busy_at = time.monotonic()
        if not is_inspection_command():
            crawler.signals.connect(self._open_start_key, signals.spider_opened)
            crawler.signals.connect(self.spider_idle, signals.spider_idle)

    def make_request_from_data(self, data: bytes) -> Request | Iterable[Request] | None:
        """The requests for one message. Any exception sets the message aside."""
        return request_from(bytes_to_str(data, self.redis_encoding or "utf-8"))

    def spider_idle(self) -> None:
        if self._pops_itself:
            self.schedule_next_requests()
        if not self._idle_too_long():
            raise DontCloseSpider

    # scrapy-redis's way, without leases: only for a spider that calls or overrides these.

    def start_requests(self) -> Iterator[Request]:
        """None, for a `start()` that asks: the first messages arrive as all others do."""
        return iter(())

    def fetch_data(self, redis_key: str, batch_size: int) -> list[Any]:
        return self._start_key.pop(self.server, redis_key, batch_size)

    def count_size(self, redis_key: str) -> int:
        return self._start_key.size(self.server, redis_key)

    def next_requests(self) -> Iterator[Request]:
        for data in self.fetch_data(self._key, self._start_key.batch_size):
            self._busy_at = time.monotonic()
            try:
                yield from self._requests_for(data)
            except Exception as error:
                text, message = repr(data)[:1000], f"A start message cannot be read: {error}"
                self.logger.error("%s", redact(f"{message}: {text}"))
                run_of(self.crawler).report("bad_entry", text, message)

    def schedule_next_requests(self) -> None:
        """Nothing to do if neither method is overridden: messages then arrive by themselves."""
        for request in self.next_requests() if self._pops_itself else ():
            self._busy_at = time.monotonic()
            self.crawler.engine.crawl(request)

    @cached_property
    def run_spec(self) -> RunSpec:
        # No private server, which producers could not reach.
        return RunSpec(private_redis=False, keys=self._run_keys, sources=self._sources)

    def _sources(self) -> list[Source]:
        if self._pops_itself:
            return []
        lane = Lane("start_urls", self._key, self._start_key.kind, self._room())
        return [Source(lane, self._take_message)]

    def _run_keys(self, connection: Connection) -> Keys:
        keys = Keys.of(self.name, Options(self.settings), connection, run_of(self.crawler).job)
        if connection.cluster:
            self._start_key.check_slot(keys)
        return keys

    @property
    def _key(self) -> str:
        """A spider may change `redis_key` after `setup_redis`."""
        return self.redis_key or self._start_key.key

    @property
    def _pops_itself(self) -> bool:
        names = ("next_requests", "schedule_next_requests")
        return any(getattr(type(self), name) is not getattr(RedisMixin, name) for name in names)

    async def _open_start_key(self) -> None:
        if not run_of(self.crawler).schedules:
            self.logger.warning(
                "The scheduler is not scrapy-nhsa's, so a crash loses the requests that it holds. "
                "To keep them, set ADDONS = {'scrapy_nhsa.Addon': 500} and no SCHEDULER."
            )
            await run_of(self.crawler).join()  # It takes messages, and nothing else.
        if self._pops_itself:
            self.logger.warning(
                "next_requests() or schedule_next_requests() is overridden, so start messages are "
                "taken without a lease, and a crash may lose them. Override "
                "make_request_from_data() instead."
            )
        self.logger.info(
            "Reading start messages from the %s %s", self._start_key.kind, self.redis_key
        )
        self._busy_at = time.monotonic()
        self._idle_watch = create_looping_call(self._watch_idleness)
        self._idle_watch.start(_WATCH_SECONDS, now=False)

    def _room(self) -> int:
        """How many messages to take now. The others stay in their key, and in its order."""
        scheduler, batch = scheduler_of(self.crawler), self._start_key.batch_size
        if not self.crawler.engine.running or scheduler is None:
            return 0
        if run_of(self.crawler).schedules:
            return max(0, batch - run_of(self.crawler).snapshot.waiting)
        return 0 if scheduler.has_pending_requests() else batch

    def _take_message(self, data: bytes) -> Request | None:
        if run_of(self.crawler).stopping:
            return Request("data:,")  # A stopping worker hands it back, and with it the message.
        self._busy_at = time.monotonic()
        requests = self._requests_for(
            data.decode(self._start_key.encoding) if self._start_key.as_text else data
        )
        for request in requests:
            self.crawler.engine.crawl(request)
        return None

    def _requests_for(self, data: Any) -> list[Request]:
        made = self.make_request_from_data(data)
        requests = list(made) if isinstance(made, Iterable) else [made] if made else []
        if not all(isinstance(request, Request) for request in requests):
            raise TypeError("make_request_from_data() gave something that is not a Request")
        return requests

    def _idle_too_long(self) -> bool:
        return 0 < (self.max_idle_time or 0) <= time.monotonic() - self._busy_at

    def _watch_idleness(self) -> None:
        if run_of(self.crawler).stopping:
            self._idle_watch.stop()
        elif not self.crawler.engine.spider_is_idle():
            self._busy_at = time.monotonic()
        elif self._idle_too_long():
            run_of(self.crawler).wake_engine()


class RedisSpider(RedisMixin, Spider):
    """A spider that takes its start messages from a Redis key."""

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.setup_redis(crawler)
        return spider


class RedisCrawlSpider(RedisSpider, CrawlSpider):
    """A `RedisSpider` that follows links by its `rules`."""
