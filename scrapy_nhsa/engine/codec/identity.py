"""What makes two requests the same."""

import hashlib
import re

from scrapy import Request
from w3lib.url import canonicalize_url

_LABEL = r"[a-z0-9]+(?:-[a-z0-9]+)*"
_OCTET = r"(?:[1-9]?\d|1\d\d|2[0-4]\d|25[0-5])"
_SEGMENT = r"[\w~-][\w.~-]*"
CANONICAL_URL = re.compile(
    rf"https?://(?:(?:{_LABEL}\.)*[a-z]+|(?:{_OCTET}\.){{3}}{_OCTET})"
    rf"(?::[1-9]\d{{3}}|:(?:[1-5]\d|6[0-4])\d{{3}})?/(?:{_SEGMENT}/)*(?:{_SEGMENT})?",
    re.ASCII,
)
"""Common URLs that `canonicalize_url`, which is slow, would leave as they are."""
_HAS_VERBATIM = hasattr(Request, "_url_is_verbatim")
"""Whether this Scrapy knows the key `verbatim_url` of `meta`."""


def is_plain(request: Request) -> bool:
    """Whether its URL says all that Scrapy's fingerprint would."""
    return request.method == "GET" and not request.body


def suffix(request: Request) -> str:
    if is_plain(request):
        return ""
    return f"#{request.method}-{hashlib.sha256(request.body).hexdigest()[:24]}"


def url_identity(request: Request) -> str:
    """A readable name for a request, equal for two exactly when Scrapy's fingerprints are."""
    url = request.url
    if not (CANONICAL_URL.fullmatch(url) or (_HAS_VERBATIM and request.meta.get("verbatim_url"))):
        url = canonicalize_url(url)
    return url + suffix(request)
