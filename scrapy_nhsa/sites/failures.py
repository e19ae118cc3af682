"""Puts the failure of a request into words, and into `errors`."""

from scrapy import Request
from scrapy.exceptions import DownloadCancelledError
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.engine import RunHandle
from scrapy_nhsa.leases.ops import Requeue
from scrapy_nhsa.sites.cursor import ListReadError
from scrapy_nhsa.sites.politeness import SiteRefusal, describe
from scrapy_nhsa.sites.progress import reading_of
from scrapy_nhsa.sites.recorder import RunRecorder
from scrapy_nhsa.sites.replies import CutOffError, TooLargeError

_TYPES = (  # Each before its base class.
    (TooLargeError, "too_large"),
    (CutOffError, "cut_off"),
    (LayoutError, "layout_error"),
    (ListReadError, "list_error"),
    (SiteRefusal, "refused"),
)


class FailureReporter:
    """Explains a request's failure, logs it, and fails its lease."""

    def __init__(self, run: RunHandle, recorder: RunRecorder, page_limit: int) -> None:
        self._run, self._recorder, self._page_limit = run, recorder, page_limit
        self.repeated: list[str] = []
        """The URLs that an earlier run queued, and that have failed in this one."""

    def explain(self, error: BaseException | None) -> tuple[str, str]:
        """The entry's type and message."""
        assert error
        if isinstance(error, HttpError):
            return "http_error", f"HTTP {error.response.status}"
        if isinstance(error, DownloadCancelledError):
            limit = self._page_limit / 2**20
            return "too_large", f"the page is larger than {limit:g} MiB (NHSA_MAX_PAGE_MB)"
        kind = next((name for cls, name in _TYPES if isinstance(error, cls)), "request_error")
        return kind, describe(error)

    def fail(
        self, request: Request, kind: str, message: str, *, fault: bool = True, keep: bool = True
    ) -> None:
        """A `fault` makes the run end as `error`. With `keep`, the next run tries again."""
        if (lease := self._run.lease(request)).revoked:
            return
        asked = request.meta.get("redirect_urls", ())
        place = f"{asked[0]}, redirected to {request.url}" if asked else request.url
        self._recorder.log(f"{place}: {message}", fault=fault)
        lease.fail(kind, message, fault=fault, requeue=Requeue.NEXT_RUN if keep else Requeue.NEVER)
        link = request.cb_kwargs.get("link")
        if fault and keep and link and link.collected_at < reading_of(self._run.snapshot).began_at:
            self.repeated.append(link.url)


def status_of(failure: Failure) -> int | None:
    """The HTTP status that an errback was called for; None if there was no reply."""
    return failure.value.response.status if isinstance(failure.value, HttpError) else None


def request_of(failure: Failure) -> Request:
    error = failure.value
    request = error.response.request if isinstance(error, HttpError) else vars(failure)["request"]
    assert isinstance(request, Request)
    return request
