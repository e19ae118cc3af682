"""The lease queue's adapter for Scrapy. This module is its front door.

A spider says what it needs in a `RunSpec`, and it or any component gets its part in the run from
`run_of(crawler)`. Only the Scrapy components at the top of the package use the other modules.
"""

from scrapy_nhsa.engine.held.lease import Lease
from scrapy_nhsa.engine.internals import (
    PROXY_LOGIN_META,
    create_crawler,
    record_arguments,
    scheduler_of,
)
from scrapy_nhsa.engine.run import Run, run_of
from scrapy_nhsa.engine.scrapy_redis_settings import Order
from scrapy_nhsa.engine.spec import RunSpec, Source
from scrapy_nhsa.engine.state.stats import read_stats
from scrapy_nhsa.engine.supervised import (
    BREAKDOWNS,
    SUPERVISOR_VARIABLE,
    SharedStage,
    Stage,
    WorkerStatus,
)
from scrapy_nhsa.engine.worker.gate import HandedBack
from scrapy_nhsa.engine.worker.joining import read_compact

__all__ = [
    "BREAKDOWNS",
    "PROXY_LOGIN_META",
    "SUPERVISOR_VARIABLE",
    "HandedBack",
    "Lease",
    "Order",
    "Run",
    "RunSpec",
    "SharedStage",
    "Source",
    "Stage",
    "WorkerStatus",
    "create_crawler",
    "read_compact",
    "read_stats",
    "record_arguments",
    "run_of",
    "scheduler_of",
]
