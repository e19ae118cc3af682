"""The names that `SCHEDULER_QUEUE_CLASS` takes. They choose an order, and hold no requests."""

from typing import ClassVar

from scrapy_nhsa.core.errors import NhsaError


class Base:
    """The base of the queue classes. Its two flags name an order."""

    by_priority: ClassVar[bool] = True
    lifo: ClassVar[bool] = False

    def __init__(self, *_: object, **__: object) -> None:
        raise NhsaError(
            f"{type(self).__name__} only names an order for SCHEDULER_QUEUE_CLASS. To queue a "
            "request from outside a crawl, push a start message to a RedisSpider."
        )


class PriorityQueue(Base):
    """Highest priority first; among equals, first in, first out."""


class FifoQueue(Base):
    """First in, first out, whatever the priority."""

    by_priority = False


class LifoQueue(Base):
    """Last in, first out, whatever the priority."""

    by_priority = False
    lifo = True


SpiderPriorityQueue, SpiderQueue, SpiderStack = PriorityQueue, FifoQueue, LifoQueue
