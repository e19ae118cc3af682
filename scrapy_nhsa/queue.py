"""The names of `scrapy_redis.queue`."""

from scrapy_nhsa.compat.queues import (
    Base,
    FifoQueue,
    LifoQueue,
    PriorityQueue,
    SpiderPriorityQueue,
    SpiderQueue,
    SpiderStack,
)

__all__ = [
    "Base",
    "FifoQueue",
    "LifoQueue",
    "PriorityQueue",
    "SpiderPriorityQueue",
    "SpiderQueue",
    "SpiderStack",
]
