"""Reads download errors, from either of Scrapy's HTTP handlers, and keeps a request's score."""

import re
from dataclasses import asdict, dataclass, field
from typing import Self
from urllib.parse import quote

from scrapy import Request, exceptions
from twisted.internet import error as twisted
from twisted.web.client import RequestTransmissionFailed

from scrapy_nhsa.proxies.address import Proxy

_TRAIL = "_proxy_trail"
_REMEMBERED = 50
_CHEAP_PER_RETRY = 10

_UNREACHABLE = (
    exceptions.CannotResolveHostError,
    exceptions.DownloadConnectionRefusedError,
    twisted.ConnectError,
)
_BROKEN = (
    exceptions.DownloadFailedError,
    exceptions.DownloadTimeoutError,
    exceptions.ResponseDataLossError,
    exceptions.UnsupportedURLSchemeError,  # The URL is http(s), so it is the proxy's address.
    twisted.ConnectionClosed,
    RequestTransmissionFailed,
    OSError,
)


@dataclass
class Trail:
    """What a request remembers of its attempts, on any worker. Proxies are opaque ids here."""

    failed: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    """Proxies whose answer may have been their own or the site's."""
    spent: int = 0
    settled: bool = False
    """Several proxies have agreed that the site itself fails this page."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """A copy: a retry shares the values of its parent's `meta`."""
        trail = cls(**request.meta.get(_TRAIL, {}))
        trail.failed, trail.suspects = trail.failed[-_REMEMBERED:], trail.suspects[-_REMEMBERED:]
        return trail

    def attach(self, request: Request) -> None:
        if self == Trail():
            request.meta.pop(_TRAIL, None)
        else:
            request.meta[_TRAIL] = asdict(self)

    @property
    def avoid(self) -> set[str]:
        return {*self.failed, *self.suspects}

    def spend(self, *, cheap: bool) -> None:
        self.spent += 1 if cheap else _CHEAP_PER_RETRY

    def exceeds(self, retries: int) -> bool:
        return self.spent > retries * _CHEAP_PER_RETRY


def tunnel_status(error: Exception) -> int | None:
    """The status with which a proxy refused CONNECT; 0 if its answer was not HTTP."""
    if type(error).__name__ == "TunnelError":  # By name: both modules are slow to import.
        status = re.search(r"'status': (\d+)", str(error))
        return int(status[1]) if status else 0
    if type(error.__cause__).__name__ == "ClientHttpProxyError":
        return int(getattr(error.__cause__, "status", 0))
    return None


def is_connection_failure(error: Exception) -> bool:
    return isinstance(error, _UNREACHABLE + _BROKEN)


def is_unreachable(error: Exception) -> bool:
    """Whether the request never got past the proxy's door, so the page cannot be the cause."""
    if "SSL" in (cause := type(error.__cause__).__name__) or "Certificate" in cause:
        return False
    return isinstance(error, _UNREACHABLE) or tunnel_status(error) in (401, 407)


def describe(error: Exception) -> str:
    if status := tunnel_status(error):
        return f"HTTP {status} for CONNECT"
    return f"{type(error).__name__}: {error}"[:300]


def scrub(error: Exception, proxy: Proxy) -> None:
    """Scrapy's aiohttp handler quotes the proxy's URL, login and all, in its errors."""
    if proxy.authorization and proxy.address in (text := str(error)) and "@" in text:
        login = f"{quote(proxy.username)}:{quote(proxy.password)}@"
        error.args = (re.sub(r"://\S*@", "://***@", text.replace(login, "***@")),)
        error.__cause__ = error.__context__ = None
