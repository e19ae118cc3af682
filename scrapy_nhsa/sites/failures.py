"""Puts the failure of a request into the words of an entry in `errors`."""

from scrapy import Request
from scrapy.exceptions import DownloadCancelledError
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.jcms.cursor import ListError
from scrapy_nhsa.jcms.layout import TooLargeError
from scrapy_nhsa.sites.politeness import Refused, describe
from scrapy_nhsa.sites.replies import CutOffError

_TYPES = (  # Each before its base class.
    (TooLargeError, "too_large"),
    (CutOffError, "cut_off"),
    (LayoutError, "layout_error"),
    (ListError, "list_error"),
    (Refused, "refused"),
)


def explain(error: BaseException, *, page_limit: int) -> tuple[str, str]:
    """The entry's type and message."""
    if isinstance(error, HttpError):
        return "http_error", f"HTTP {error.response.status}"
    if isinstance(error, DownloadCancelledError):
        return "too_large", f"the page is larger than {page_limit / 2**20:g} MiB (NHSA_MAX_PAGE_MB)"
    kind = next((name for cls, name in _TYPES if isinstance(error, cls)), "request_error")
    return kind, describe(error)


def status_of(failure: Failure) -> int | None:
    """The HTTP status that an errback was called for; None if there was no reply."""
    return failure.value.response.status if isinstance(failure.value, HttpError) else None


def request_of(failure: Failure) -> Request:
    error = failure.value
    request = error.response.request if isinstance(error, HttpError) else vars(failure)["request"]
    assert isinstance(request, Request)
    return request
