"""The lease queue's adapter for Scrapy. Other packages import the engine only from here.

A spider says what it needs in a `RunSpec`, and it or any component gets its part in the run from
`run_of(crawler)`. The Scheduler hands requests to that run's `Worker`.
"""

from scrapy_nhsa.engine.codec.identity import is_plain, url_identity
from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.internals import (
    PROXY_LOGIN_META,
    create_crawler,
    scheduler_of,
)
from scrapy_nhsa.engine.run import RunHandle, run_of
from scrapy_nhsa.engine.spec import RunSpec, Source
from scrapy_nhsa.engine.state.stats import read_stats
from scrapy_nhsa.engine.supervised import (
    BREAKDOWNS,
    SUPERVISOR_VARIABLE,
    WorkerStatus,
)
from scrapy_nhsa.engine.worker.gate import HandedBack
from scrapy_nhsa.engine.worker.joining import read_compact
from scrapy_nhsa.engine.worker.order import Order

__all__ = [
    "BREAKDOWNS",
    "PROXY_LOGIN_META",
    "SUPERVISOR_VARIABLE",
    "HandedBack",
    "Lease",
    "Order",
    "RunHandle",
    "RunSpec",
    "Source",
    "WorkerStatus",
    "create_crawler",
    "is_plain",
    "read_compact",
    "read_stats",
    "run_of",
    "scheduler_of",
    "url_identity",
]
