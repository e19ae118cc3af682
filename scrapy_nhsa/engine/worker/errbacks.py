"""`NHSA_TRUST_ERRBACKS`: a failure is handled once its errback has returned."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.utils.asyncgen import as_async_generator

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease


def trust_errbacks(crawler: Crawler, held: HeldRequests) -> None:
    def watch(output: internals.Output, request: Request) -> internals.Output:
        lease = held.leases.get(request)
        return _handling(output, lease) if lease and internals.has_own_errback(request) else output

    internals.around_errback_output(crawler, watch)


async def _handling(output: internals.Output, lease: Lease) -> AsyncIterator[Any]:
    """Yield an errback's output, and only then count the failure as handled: it may raise."""
    async for value in as_async_generator(output):
        yield value
    lease.handled()
