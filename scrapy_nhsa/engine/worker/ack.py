"""Decides what became of each request, and ends its lease when Scrapy is done with it."""

import logging
from collections.abc import Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.codec.identity import url_identity
from scrapy_nhsa.engine.held.held import HeldRequests
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.engine.worker.gate import HandedBack
from scrapy_nhsa.engine.worker.redirects import logs_in, redirect_of
from scrapy_nhsa.leases.ops import Problem, Requeue

logger = logging.getLogger(__name__)

_FILTERED_RETRY = (
    "A retry, or a redirect to the same URL, was dropped as a duplicate. Give it dont_filter=True."
)


class Acknowledger:
    """Ends a lease once the callback has ended, its requests are pushed and its items are stored.

    While all that runs, the lease is the `parent_lease`: a request that cannot be queued fails it.
    """

    def __init__(
        self, crawler: Crawler, held: HeldRequests, report: Callable[[Problem], None]
    ) -> None:
        self.drops_repeats = False
        """Whether the filter is sure to drop a request whose fingerprint it has seen."""
        self.fingerprint: Callable[[Request], str] | None = None
        """Gives a request's member of `visited_urls`, if the filter does not go by URL."""
        self._crawler = crawler
        self._held, self._report = held, report
        self._records_pages = not RunSpec.of(crawler.spider).manual_outcomes
        self._handling: dict[Response | Failure, Lease] = {}

    def install(self) -> None:
        internals.around_handling(self._crawler, self._handle)
        internals.on_callback_error(self._crawler, self._callback_error)
        internals.on_pipelines_close_error(self._crawler, self._close_error)
        self._crawler.signals.connect(self._item_error, signals.item_error)
        self._crawler.signals.connect(self._item_scraped, signals.item_scraped)
        self._crawler.signals.connect(self._item_dropped, signals.item_dropped)

    def _handle(
        self, handle: internals.Handle, result: internals.DownloadResult, request: Request
    ) -> Deferred[None] | None:
        """Wrap Scrapy's handling of a download's result, and end the lease when that is done."""
        held = self._held
        lease = held.leases.get(request) or held.leases.setdefault(request, Lease(request))
        # A project's middleware may have turned `HandedBack` into a retry or a response.
        if lease.was_held_back or (
            isinstance(result, Failure) and isinstance(result.value, HandedBack)
        ):
            lease.release()
            held.end(request)
            return None
        held.started(request)
        if isinstance(result, Request):  # A retry or a redirect.
            if lease.revoked:
                held.end(request)
                return None
            is_message = lease.delivery and lease.delivery.lane not in ("url_queue", "local")
            if is_message or (lease.queued_before and result.dont_filter):
                # It keeps its lease until it has an answer, and with it its lane and its digests.
                lease.request = lease.request if is_message else result
                held.pass_on(request, result)
                return None
            self._set_default_outcome(result, request, lease)
        else:
            self._set_default_outcome(result, request, lease)
            self._handling[result] = lease

        def finish(outcome: Any) -> Any:
            if isinstance(outcome, Failure):
                lease.fail("spider_error", describe(outcome.value))
            if not isinstance(result, Request):
                self._handling.pop(result, None)
            held.end(request)
            return outcome

        with lease.as_parent():
            return handle(result, request).addBoth(finish)

    def _set_default_outcome(
        self, result: internals.DownloadResult, request: Request, lease: Lease
    ) -> None:
        """Set the outcome that stands unless the callback, errback or a pipeline sets another."""
        try:
            lease.logged_in = logs_in(request)
            if self._records_pages and self.fingerprint:
                lease.fingerprint = self.fingerprint(request)
            if isinstance(result, Request):
                if self._records_pages:
                    lease.redirect = redirect_of(request, result, self.fingerprint or url_identity)
                    if self._is_filtered_retry(request, result):
                        lease.fail("request_error", _FILTERED_RETRY)
            elif isinstance(result, Failure):
                # Any other ignored request is dropped on purpose, as one that is offsite.
                error = result.value
                if not isinstance(error, IgnoreRequest) or internals.is_redirect_loop(error):
                    lease.fail_unless_handled("request_error", describe(error))
            elif not self._is_http_error(result):
                if self._records_pages:
                    lease.crawled(url_identity(request))
            elif result.status in GONE:
                message = f"HTTP {result.status}"
                lease.fail_unless_handled("gone", message, fault=False, requeue=Requeue.NEVER)
            else:
                lease.fail_unless_handled("http_error", f"HTTP {result.status}")
        except Exception as error:
            logger.exception("The outcome of %s cannot be judged", request)
            lease.fail("spider_error", describe(error))

    def _is_filtered_retry(self, request: Request, retry: Request) -> bool:
        """Whether the filter will drop `retry` because it has seen `request`, which is unread."""
        if not self.drops_repeats or request.dont_filter or retry.dont_filter:
            return False
        fingerprint = self.fingerprint or url_identity
        return fingerprint(retry) == fingerprint(request)

    def _is_http_error(self, response: Response) -> bool:
        """Whether Scrapy keeps the response from its callback."""
        try:
            if response.status >= 300 and (
                middleware := self._crawler.get_spider_middleware(HttpErrorMiddleware)
            ):
                middleware.process_spider_input(response)
        except HttpError:
            return True
        return False

    def _callback_error(self, failure: Failure, request: Request) -> None:
        lease = self._held.leases[request]
        if isinstance(failure.value, CloseSpider):
            # The page may be unfinished. Queued again unasked, it might close every later run.
            message = f"CloseSpider: {failure.value.reason}"
            lease.fail("closed_spider", message, fault=False, requeue=Requeue.BY_HAND)
        else:
            lease.fail("spider_error", describe(failure.value))

    def _item_scraped(self) -> None:
        if lease := parent_lease():
            lease.gave_item = True

    def _item_dropped(self) -> None:
        if lease := parent_lease():
            lease.gave_item = lease.dropped_item = True

    def _item_error(self, failure: Failure, response: Response | Failure | None) -> None:
        if response is not None and response in self._handling:
            self._handling[response].fail("item_error", describe(failure.value))
        else:  # An item from `start()`, or from the journal.
            url = response.url if isinstance(response, Response) else ""
            self._report(Problem("item_error", url, describe(failure.value), fault=True))

    def _close_error(self, error: Exception) -> None:
        message = f"A pipeline could not close, so items may be unwritten: {describe(error)}"
        self._report(Problem("item_error", "", message, fault=True))


def describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}"
