"""The duplicate filter under scrapy-redis's name, and the filters that were written for that."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

from redis import Redis
from scrapy import Request, Spider, dupefilters
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.misc import build_from_crawler
from twisted.internet.defer import Deferred

from scrapy_nhsa.compat.keys import old_key
from scrapy_nhsa.compat.subclasses import is_built_from_server, overrides
from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.dupefilter import DupeFilter, scrapy_redis_fingerprint
from scrapy_nhsa.engine import read_compact, run_of
from scrapy_nhsa.leases.keys import Keys

logger = logging.getLogger("scrapy_nhsa.dupefilter")

_building: ContextVar[Crawler | None] = ContextVar("nhsa_building", default=None)
"""The crawler whose filter is being built, which `from_settings` is not told."""


@dataclass(frozen=True, slots=True)
class _KeysWithOwnSet(Keys):
    """A crawl's keys, with one that its filter has chosen in place of `visited_urls`."""

    visited: str

    def __getitem__(self, part: str) -> str:
        return self.visited if part == "visited_urls" else Keys.__getitem__(self, part)


class RFPDupeFilter(DupeFilter):
    """`DupeFilter` under scrapy-redis's name, with what a subclass written for that expects.

    If a subclass chooses another `key` on the crawl's Redis, that key takes the place of
    `visited_urls`, and holds scrapy-redis's fingerprints.
    """

    logger = logger
    logdupes = True
    _shared_key: str | None = None
    """The `key` for which Redis marks requests as it queues them, from `open` on."""
    _has_own_key = False

    def __init__(
        self,
        crawler: Crawler | Redis | None = None,
        key: str | None = None,
        debug: bool = False,
        *,
        server: Redis | None = None,
    ) -> None:
        """Takes a crawler or, as scrapy-redis's does, a server and a key."""
        if isinstance(crawler, Crawler):
            super().__init__(crawler)
            self.debug = self._debug
        else:
            vars(self).update(server=server or crawler, key=key, debug=debug)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Builds a subclass in the way that it was written for."""
        if is_inspection_command() or not is_built_from_server(cls):
            return super().from_crawler(crawler)
        assert crawler.spider
        with _building_for(crawler):
            if overrides(cls, "from_settings") and not overrides(cls, "from_spider"):
                dupefilter = cls.from_settings(crawler.settings)
            else:
                dupefilter = cls.from_spider(crawler.spider)
        DupeFilter.__init__(dupefilter, crawler)
        return dupefilter

    @classmethod
    def from_spider(cls, spider: Spider) -> Self:
        connection, keys = run_of(spider.crawler).connect()
        key = keys["visited_urls"]
        if overrides(cls, "request_seen"):  # It may keep anything there, as a Bloom filter does.
            key = _scrapy_redis_key(spider)
        takes_debug = {"debug", "kwargs"} & inspect.signature(cls).parameters.keys()
        if not takes_debug:
            return cls(connection.client, key)
        return cls(connection.client, key=key, debug=spider.settings.getbool("DUPEFILTER_DEBUG"))

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        if not ((crawler := _building.get()) and crawler.spider):
            raise SettingError(f"{cls.__name__} can be built only by a crawl, as its filter.")
        return cast("Self", vars(RFPDupeFilter)["from_spider"].__func__(cls, crawler.spider))

    @cached_property
    def server(self) -> Redis:
        """The crawl's blocking client."""
        return self._run.connect()[0].client

    @cached_property
    def key(self) -> str:
        if self._run.snapshot.compact:  # What a subclass added would soon be gone from the set.
            raise SettingError(
                f"{type(self).__name__} uses the set `key` itself, which a compact crawl does not "
                "keep. Call super().request_seen(), or flush and leave NHSA_SEEN at urls."
            )
        return self._run.connect()[1]["visited_urls"]

    @property
    def has_own_fingerprint(self) -> bool:
        return type(self).request_fingerprint is not RFPDupeFilter.request_fingerprint

    def open(self) -> Deferred[None]:
        self.prepare(self._crawler)
        return super().open()

    def request_fingerprint(self, request: Request) -> str:
        """scrapy-redis's fingerprint, so that a subclass that builds on it keeps its own."""
        if self.has_own_fingerprint or self._has_own_key or self._expects_digests:
            return scrapy_redis_fingerprint(request)
        return super().request_fingerprint(request)

    def request_seen(self, request: Request) -> bool:
        if self._has_own_store:
            return not self.server.sadd(self.key, self.request_fingerprint(request))
        return super().request_seen(request)

    def clear(self) -> None:
        if "key" in vars(self):
            self.server.delete(self.key)
        if hasattr(self, "_run") and not (self._has_own_store or self._run.snapshot.flushed):
            super().clear()

    # For the Scheduler

    def prepare(self, crawler: Crawler) -> None:
        """Before the worker joins, decide where the marks go. Safe to repeat."""
        if not hasattr(self, "_run"):
            DupeFilter.__init__(self, crawler)
        if self._shared_key is not None or not vars(self).keys() & {"key", "server"}:
            return
        assert crawler.spider
        connection, keys = self._run.connect()
        usual = [keys["visited_urls"]]
        if self._has_own_rule:
            usual.append(_scrapy_redis_key(crawler.spider))
        is_same_redis = _address_of(self.server) == _address_of(connection.client)
        self._has_own_key = not (is_same_redis and self.key in usual)
        can_share = is_same_redis and not (
            self._has_own_rule or connection.cluster or read_compact(Options(crawler.settings))
        )
        self._shared_key = self.key if can_share or not self._has_own_key else ""
        if self._has_own_key and can_share:
            self._run.use_keys(_KeysWithOwnSet(keys.prefix, self.key))
            logger.info("Seen requests are kept in %s, which `scrapy nhsa flush` leaves.", self.key)
        elif self.key != keys["visited_urls"]:
            self._has_own_rule = True
            logger.warning(
                "What %s marks in %s is marked before the request is queued, so a crash can lose "
                "pages, as in scrapy-redis. `scrapy nhsa flush` leaves that key.",
                type(self).__name__,
                self.key,
            )

    @cached_property
    def _expects_digests(self) -> bool:
        return overrides(type(self), "request_seen") and is_built_from_server(type(self))

    @property
    def _has_own_store(self) -> bool:
        return self._shared_key is not None and self.key != self._shared_key


def build_filter(cls: Any, crawler: Crawler) -> dupefilters.BaseDupeFilter:
    """Build any `DUPEFILTER_CLASS`: by `from_crawler` or, failing that, as scrapy-redis would."""
    with _building_for(crawler):
        is_old = not (issubclass(cls, DupeFilter) or overrides(cls, "from_crawler"))
        if is_old and hasattr(cls, "from_spider"):
            dupefilter = cls.from_spider(crawler.spider)
        elif is_old and overrides(cls, "from_settings"):
            dupefilter = cls.from_settings(crawler.settings)
        else:
            dupefilter = build_from_crawler(cls, crawler)
    return cast("dupefilters.BaseDupeFilter", dupefilter)


def is_scrapy_redis_filter(dupefilter: object) -> bool:
    """Whether a filter is built as scrapy-redis's is, and so may keep marks in a key of its own."""
    cls = type(dupefilter)
    is_built_as_there = issubclass(cls, RFPDupeFilter) or not overrides(cls, "from_crawler")
    return is_built_as_there and is_built_from_server(cls)


@contextmanager
def _building_for(crawler: Crawler) -> Iterator[None]:
    token = _building.set(crawler)
    try:
        yield
    finally:
        _building.reset(token)


def _scrapy_redis_key(spider: Spider) -> str:
    return old_key("SCHEDULER_DUPEFILTER_KEY", spider.name, Options(spider.settings))


def _address_of(server: Redis) -> object:
    """A value that is equal for two clients only if they use the same database."""
    place = getattr(getattr(server, "connection_pool", None), "connection_kwargs", {})
    if not (host := place.get("host") or place.get("path")):
        return server
    return host, int(place.get("port") or 6379), int(place.get("db") or 0)
