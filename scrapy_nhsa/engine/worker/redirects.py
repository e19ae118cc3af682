"""Tells Redis of redirects, so that it notices when many pages lead to the same one."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from scrapy import Request

from scrapy_nhsa.leases.ops import Problem, Redirect

_LOG_IN = re.compile(
    r"(?:wp-|user|to)?(?:log[-_]?[io]n|sign[-_]?in)(?:\.\w+)?|passport|oauth2?|auth|sso",
    re.IGNORECASE,
)
_LOG_OUT = re.compile(r"(?:log|sign)[-_]?o(?:ut|ff)", re.IGNORECASE)


def redirect_of(
    request: Request, result: Request, name_of: Callable[[Request], str]
) -> Redirect | None:
    """The `Redirect` to tell Redis of, if `result` is one that may leave `request` unread.

    All redirects to a log-in page have one target, whatever its query (`/login?next=...`) says.
    """
    hops = len(result.meta.get("redirect_urls", ())) - len(request.meta.get("redirect_urls", ()))
    if hops <= 0 or result.dont_filter:
        return None
    page = re.split("[?;#]", result.url, maxsplit=1)[0]
    is_bounce = _is_log_in(page) and not _is_log_in(request.url)
    if is_bounce:
        message = f"Pages redirect to {page}, which looks like a log-in page"
    else:
        message = f"Many pages redirect to {page}, which is fetched only once"
    problem = Problem("redirected", request.url, message, fault=is_bounce)
    # A start request may be on its way to the log-in of another account or site.
    needs_session = (
        is_bounce and request.meta.get("depth", 0) > 0 and not _LOG_OUT.search(request.url)
    )
    target = page if is_bounce else name_of(result)
    return Redirect(target, name_of(request), problem, needs_session)


def logs_in(request: Request) -> bool:
    """Whether `request` sends a form to a log-in page."""
    return request.method == "POST" and _is_log_in(request.url)


def _is_log_in(url: str) -> bool:
    """Whether it is like `/wp-login.php`, `/sso/start` or `//passport.example.com/`."""
    parts = urlsplit(url)
    words = [(parts.hostname or "").partition(".")[0], *parts.path.split("/")]
    return any(map(_LOG_IN.fullmatch, words))
