"""The duplicate filter on `visited_urls`."""

import inspect
import logging
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, cast

from redis import Redis
from scrapy import Request, Spider, dupefilters
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.misc import build_from_crawler
from scrapy.utils.python import global_object_name
from scrapy.utils.request import RequestFingerprinter
from twisted.internet.defer import Deferred

from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import SettingError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import run_of
from scrapy_nhsa.engine.codec.identity import is_plain, scrapy_redis_fingerprint, url_identity
from scrapy_nhsa.engine.scrapy_redis_subclasses import (
    address_of,
    building,
    building_for,
    is_built_from_server,
    overrides,
    scrapy_redis_key,
)
from scrapy_nhsa.engine.worker.joining import read_compact
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.ops import Push

logger = logging.getLogger(__name__)

_REMEMBERED = 25_000


class DupeFilter(dupefilters.BaseDupeFilter):
    """Drops the requests that any worker has seen.

    Under our Scheduler, Redis marks a request as it queues it, and nothing waits. Under another,
    `request_seen` makes one blocking round trip for each request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._run = run_of(crawler)
        self._debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self._by_url = type(crawler.request_fingerprinter) is RequestFingerprinter
        self._raw_urls_count = self.identity == "url"
        self._has_own_rule = overrides(type(self), "request_seen")
        self._screening: Push | None = None
        self._logged = False
        self._epoch = 0
        self._recent: set[str] = set()
        self._older: set[str] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Under `scrapy fetch` and the like, gives Scrapy's own, which leaves the crawl alone."""
        if is_inspection_command():
            return cast("Self", dupefilters.RFPDupeFilter.from_crawler(crawler))
        return cls(crawler)

    @property
    def has_own_fingerprint(self) -> bool:
        return type(self).request_fingerprint is not DupeFilter.request_fingerprint

    @property
    def identity(self) -> str:
        """A name for the way in which requests are told apart."""
        if self.has_own_fingerprint:
            return global_object_name(type(self))
        fingerprinter = type(self._crawler.request_fingerprinter)
        return "url" if self._by_url else global_object_name(fingerprinter)

    def open(self) -> Deferred[None]:
        async def join() -> None:
            worker = await self._run.join(self.identity)
            worker.acknowledger.drops_repeats = not self._has_own_rule
            if self.identity != "url":
                worker.acknowledger.fingerprint = self.request_fingerprint

        return deferred_from_coro(join())

    def request_fingerprint(self, request: Request) -> str:
        """The request's member of `visited_urls`."""
        if self._by_url:
            return url_identity(request)
        return self._crawler.request_fingerprinter.fingerprint(request).hex()

    def request_seen(self, request: Request) -> bool:
        """Whether any worker has seen `request`; if not, mark it. This blocks.

        When a subclass calls it for our Scheduler, the mark is left to the request's push, so
        that no error or crash can leave a request marked and not queued.
        """
        push = self._screening
        if push is None or push.seen is not None:
            return self._ask_redis(request, mark=True)
        with suppress(UnavailableError):  # Then Redis decides when it gets the push.
            if self._remembers(request) or self._ask_redis(request, mark=False):
                return True
        self._mark(request, push)
        return False

    def clear(self) -> None:
        """Forget every request, on all workers. This blocks; the queue stays."""
        with self._run.admin() as admin:
            admin.forget_all()
        self._forget_recent()

    def log(self, request: Request, spider: Spider) -> None:
        if self._debug or not self._logged:
            self._logged = True
            more = "" if self._debug else " - DUPEFILTER_DEBUG shows the others"
            logger.debug("Filtered duplicate request: %s%s", request, more)
        self._crawler.stats.inc_value("dupefilter/filtered")

    # For the Scheduler

    @property
    def is_standard(self) -> bool:
        """Whether no class of the project's has a part in finding or logging repeats."""
        return self._by_url and type(self) in (DupeFilter, RFPDupeFilter)

    def is_known_repeat(self, request: Request) -> bool:
        """Whether this worker has lately queued the same request, which spares Redis the push."""
        return not self._has_own_rule and self._remembers(request)

    def screen(self, request: Request, push: Push) -> bool:
        """Have Redis drop `push` if it is a repeat. True if a subclass already says that it is."""
        if not self._has_own_rule:
            self._mark(request, push)
            return False
        self._screening = push
        try:
            return self.request_seen(request)
        except Exception:
            self._forget_recent()  # It may be remembered as queued.
            raise
        finally:
            self._screening = None

    def _ask_redis(self, request: Request, *, mark: bool) -> bool:
        client = self._run.worker.client
        admin = RunAdmin(client.connection, client.keys)
        alias, name = self._alias(request), self.request_fingerprint(request)
        return not admin.is_new(name, alias, mark=mark)

    def _remembers(self, request: Request) -> bool:
        if self._epoch != (epoch := self._run.worker.sync.memory_epoch):
            self._epoch = epoch
            self._forget_recent()
        name = self._local_name(request)
        return name in self._recent or name in self._older

    def _forget_recent(self) -> None:
        self._recent, self._older = set(), set()

    def _mark(self, request: Request, push: Push) -> None:
        push.seen, push.alias = self.request_fingerprint(request), self._alias(request)
        if len(self._recent) >= _REMEMBERED:
            self._recent, self._older = set(), self._recent
        self._recent.add(self._local_name(request))

    def _alias(self, request: Request) -> str | None:
        """The name under which scrapy-redis would have seen it, in a migrated crawl."""
        if self._run.worker.joined.imported and not self.has_own_fingerprint:
            return scrapy_redis_fingerprint(request)
        return None

    def _local_name(self, request: Request) -> str:
        if self._raw_urls_count and is_plain(request):
            return request.url  # Most links repeat letter for letter, and this costs nothing.
        return self.request_fingerprint(request)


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
        with building_for(crawler):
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
            key = scrapy_redis_key(spider)
        takes_debug = {"debug", "kwargs"} & inspect.signature(cls).parameters.keys()
        if not takes_debug:
            return cls(connection.client, key)
        return cls(connection.client, key=key, debug=spider.settings.getbool("DUPEFILTER_DEBUG"))

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        if not ((crawler := building.get()) and crawler.spider):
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
            usual.append(scrapy_redis_key(crawler.spider))
        is_same_redis = address_of(self.server) == address_of(connection.client)
        self._has_own_key = not (is_same_redis and self.key in usual)
        can_share = is_same_redis and not (
            self._has_own_rule or connection.cluster or read_compact(Options(crawler.settings))
        )
        self._shared_key = self.key if can_share or not self._has_own_key else ""
        if self._has_own_key and can_share:
            self._run.keep_visited_in(self.key)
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
    with building_for(crawler):
        if issubclass(cls, DupeFilter) or overrides(cls, "from_crawler"):
            dupefilter = build_from_crawler(cls, crawler)
        elif hasattr(cls, "from_spider"):
            dupefilter = cls.from_spider(crawler.spider)
        elif overrides(cls, "from_settings"):
            dupefilter = cls.from_settings(crawler.settings)
        else:
            dupefilter = build_from_crawler(cls, crawler)
    return cast("dupefilters.BaseDupeFilter", dupefilter)
