"""`NHSA_ITEM_BUFFER`: keeps pages unacknowledged while a pipeline may hold their items unwritten.

The last pages are acknowledged only when the pipelines close. `leases/lua/lib/buffers.lua` tells
a worker when to close them, though leases are still open.
"""

from collections import deque
from collections.abc import Callable

from scrapy import signals
from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.engine.held.outbox import Outbox
from scrapy_nhsa.leases.ops import ResetCrashCount


class ItemBuffer:
    """Passes each lease on to `end`: at once, or when enough items have followed its own."""

    def __init__(self, outbox: Outbox, end: Callable[[Lease], None]) -> None:
        self._outbox, self._end = outbox, end
        self._size = 0
        self._scraped = 0
        self._with_items: set[Lease] = set()
        self._waiting: deque[tuple[int, Lease]] = deque()

    @property
    def leases(self) -> list[Lease]:
        return [lease for _, lease in list(self._waiting)]  # Copied, for the heartbeat's thread.

    def install(self, crawler: Crawler, size: int) -> None:
        self._crawler, self._size = crawler, size
        if size:
            crawler.signals.connect(self._item_scraped, signals.item_scraped)
            crawler.signals.connect(self._record_item, signals.item_dropped)
            crawler.signals.connect(self._item_error, signals.item_error)
            internals.on_pipelines_close_error(crawler, self._fail_all)

    def __bool__(self) -> bool:
        """Whether the setting is on."""
        return self._size > 0

    def add(self, lease: Lease) -> None:
        """Take a lease that Scrapy is done with."""
        had_items = lease in self._with_items
        self._with_items.discard(lease)
        if not had_items or lease.revoked or lease.id is None:
            self._end(lease)
            return
        # An item that is in the pipelines now may have passed the buffering one before its own.
        earlier = self._scraped + internals.items_in_pipelines(self._crawler)
        self._waiting.append((earlier + self._size, lease))
        self._outbox.send(ResetCrashCount(lease.id))

    def empty(self) -> None:
        """End every lease, because the pipelines have closed or the leases are revoked."""
        while self._waiting:
            self._end(self._waiting.popleft()[1])

    def _record_item(self) -> None:
        if lease := parent_lease():
            self._with_items.add(lease)

    def _item_scraped(self) -> None:
        self._record_item()
        self._scraped += 1
        while self._waiting and self._waiting[0][0] <= self._scraped:
            self._end(self._waiting.popleft()[1])

    def _item_error(self, failure: Failure) -> None:
        self._fail_all(failure.value)

    def _fail_all(self, error: BaseException | None) -> None:
        """Fail every buffered page: a write that raised may have lost the items of them all."""
        message = f"Its items may be unwritten: a pipeline raised {type(error).__name__}: {error}"
        for lease in (*self.leases, *self._with_items):
            lease.fail("item_error", message)
        self.empty()
