"""Decides whether an errback has dealt with a failure. Most only log it.

It has if it makes an item of the site's refusal, as when a 403 means "not for sale". Under
`NHSA_TRUST_ERRBACKS`, it has whenever it returns.
"""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease

_REFUSALS = frozenset(range(400, 500)) - {401, 407, 408, 429}
"""The statuses that are about the page, and not about the session or the moment."""


def watch_errbacks(crawler: Crawler, held: HeldRequests, *, trust: bool) -> None:
    def watch(output: internals.Output, failure: Failure, request: Request) -> internals.Output:
        lease, error = held.leases.get(request), failure.value
        is_refusal = isinstance(error, HttpError) and error.response.status in _REFUSALS
        if lease and (trust or is_refusal) and internals.has_own_errback(request):
            return _handling(output, lease, trust)
        return output

    internals.around_errback_output(crawler, watch)


async def _handling(output: internals.Output, lease: Lease, is_handled: bool) -> AsyncIterator[Any]:
    """Yield an errback's output, and only then count the failure as handled: it may raise."""
    async for value in as_async_generator(output):
        is_handled |= value is not None and not isinstance(value, Request)
        yield value
    if is_handled:
        lease.handled()
