"""The duplicate filter on `visited_urls`."""

import hashlib
import json
import logging
from contextlib import suppress
from importlib import import_module
from typing import Any, Self, TypeAlias, cast

from scrapy import Request, Spider, dupefilters
from scrapy.crawler import Crawler
from scrapy.utils import request as fingerprints
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.python import global_object_name
from scrapy.utils.request import RequestFingerprinter, referer_str
from twisted.internet.defer import Deferred
from w3lib.url import canonicalize_url

from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.stock import is_stock, is_stock_class
from scrapy_nhsa.engine import is_plain, run_of, url_identity
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.ops import Push

logger = logging.getLogger(__name__)

_NO_MORE = "- no more duplicates will be shown (see DUPEFILTER_DEBUG to show all duplicates)"
_REMEMBERED = 50_000
_Name: TypeAlias = str | tuple[str]
"""How a worker remembers a request: by its URL as spelled, or by its fingerprint in a tuple."""


class DupeFilter(dupefilters.BaseDupeFilter):
    """Drops the requests that any worker has seen.

    Under our Scheduler, Redis marks a request as it queues it, and nothing waits. Under another,
    `request_seen` makes one blocking round trip for each request.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._run = run_of(crawler)
        self._debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self._by_url = _is_scrapys_fingerprinter(crawler.request_fingerprinter)
        self._raw_urls_count = self.identity == "url"
        self._has_own_rule = not _is_ours(type(self).request_seen)
        self._screening: Push | None = None
        self._logged = False
        self._epoch = 0
        self._recent: set[_Name] = set()
        self._older: set[_Name] = set()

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
            self._sync = worker.sync
            fingerprint = None if self.identity == "url" else self.request_fingerprint
            worker.use_filter(fingerprint, drops_repeats=not self._has_own_rule)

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
        return self._mark(request, push)

    def clear(self) -> None:
        """Forget every request, on all workers. This blocks; the queue stays."""
        with self._run.admin() as admin:
            admin.forget_all()
        self._forget_recent()

    def log(self, request: Request, spider: Spider) -> None:
        if self._debug or not self._logged:
            self._logged = True
            more = f"(referer: {referer_str(request)})" if self._debug else _NO_MORE
            extra = {"spider": spider}
            logger.debug("Filtered duplicate request: %s %s", request, more, extra=extra)
        self._crawler.stats.inc_value("dupefilter/filtered")

    # For the Scheduler

    @property
    def is_standard(self) -> bool:
        """Whether no class of the project's has a part in finding or logging repeats."""
        return self._by_url and _is_ours(type(self))

    def is_known_repeat(self, request: Request) -> bool:
        """Whether this worker has lately queued the same request, which spares Redis the push."""
        return not self._has_own_rule and self._remembers(request)

    def has_lately_queued(self, url: str) -> bool:
        """`is_known_repeat` of a standard filter, for a GET request without a body."""
        is_current = self._epoch == self._sync.memory_epoch
        return is_current and (url in self._recent or url in self._older)

    def screen(self, request: Request, push: Push) -> bool:
        """Have Redis drop `push` if it is a repeat. True if it is already known to be one."""
        if not self._has_own_rule:
            return self._mark(request, push)
        self._screening = push
        try:
            return self.request_seen(request)
        except Exception:
            self._forget_recent()  # It may be remembered as queued.
            raise
        finally:
            self._screening = None

    def _ask_redis(self, request: Request, *, mark: bool) -> bool:
        admin = RunAdmin(*self._run.connect())
        alias, name = self._alias(request), self.request_fingerprint(request)
        return not admin.is_new(name, alias, mark=mark)

    def _remembers(self, request: Request) -> bool:
        if self._epoch != (epoch := self._run.worker.memory_epoch):
            self._epoch = epoch
            self._forget_recent()
        return self._has(self._local_name(request))

    def _has(self, name: _Name) -> bool:
        return name in self._recent or name in self._older

    def _forget_recent(self) -> None:
        self._recent, self._older = set(), set()

    def _mark(self, request: Request, push: Push) -> bool:
        """Remember `request`, and name it in `push`. True if it is known in another spelling."""
        push.seen, push.alias = self.request_fingerprint(request), self._alias(request)
        is_known = self._has((push.seen,))
        if len(self._recent) >= _REMEMBERED:
            self._recent, self._older = set(), self._recent
        self._recent.update([(push.seen,), self._local_name(request)])
        return is_known

    def _alias(self, request: Request) -> str | None:
        """The name under which scrapy-redis would have seen it, in a migrated crawl."""
        if self._run.worker.joined.imported and not self.has_own_fingerprint:
            return scrapy_redis_fingerprint(request)
        return None

    def _local_name(self, request: Request) -> _Name:
        if self._raw_urls_count and is_plain(request) and "verbatim_url" not in request.meta:
            return request.url  # Most links repeat letter for letter, and this costs nothing.
        return (self.request_fingerprint(request),)


def _is_scrapys_fingerprinter(fingerprinter: object) -> bool:
    """Whether it is Scrapy's own, with nothing patched, so that a URL can stand for its digest."""
    steps = fingerprints.fingerprint, vars(fingerprints)["canonicalize_url"]
    is_scrapys = type(fingerprinter) is RequestFingerprinter
    return is_scrapys and is_stock_class(RequestFingerprinter) and is_stock(*steps)


def _is_ours(code: object) -> bool:
    return code.__module__.startswith("scrapy_nhsa.")


def scrapy_redis_fingerprint(request: Request) -> str:
    """The name under which a crawl that was taken over from scrapy-redis has seen `request`."""
    url = canonicalize_url(request.url)
    text = json.dumps({"body": request.body.hex(), "method": request.method, "url": url})
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def __getattr__(name: str) -> Any:
    """Give `RFPDupeFilter`, which builds on this module, under scrapy-redis's path."""
    if name != "RFPDupeFilter":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("scrapy_nhsa.compat.dupefilter").RFPDupeFilter
