"""What can go wrong with proxies. No message holds a password."""

from scrapy_nhsa.core.errors import NhsaError


class ProxyError(NhsaError):
    """No proxy delivered the page."""


class PoolEmptyError(ProxyError):
    """The pool has no proxy to offer."""


class ProxyListError(NhsaError, ValueError):
    """A list of proxies, or one entry of it, cannot be read."""


class AmbiguousNameError(NhsaError):
    """A masked name fits several proxies of the pool."""
