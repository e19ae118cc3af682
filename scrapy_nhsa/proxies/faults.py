"""Reads proxies' error pages, and the download errors of either of Scrapy's HTTP handlers."""

import re
from urllib.parse import quote

from scrapy import exceptions
from scrapy.http import Response
from twisted.internet import error as twisted
from twisted.web.client import RequestTransmissionFailed

from scrapy_nhsa.proxies.address import Proxy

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


def is_signed_error(response: Response) -> bool:
    headers = response.headers
    return response.status >= 400 and bool(
        response.status == 407
        or "Proxy-Authenticate" in headers
        or "X-Squid-Error" in headers
        or b"error=" in (headers.get("Proxy-Status") or b"")
        or re.search(rb"(?i)tinyproxy|privoxy|3proxy", headers.get("Server") or b"")
    )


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


def is_bad_certificate(error: Exception) -> bool:
    """Whether a certificate did not verify, which may be the proxy's doing or the site's."""
    return bool(re.search("certificate verify failed|VerificationError", repr(error)))


def is_unreachable(error: Exception) -> bool:
    """Whether the proxy itself could not be reached or used, so the page is not the cause."""
    if "SSL" in (cause := type(error.__cause__).__name__) or "Certificate" in cause:
        return False
    return isinstance(error, _UNREACHABLE) or tunnel_status(error) in (401, 407)


def describe(error: Exception) -> str:
    if status := tunnel_status(error):
        return f"HTTP {status} for CONNECT"
    return f"{type(error).__name__}: {error}"[:300]


def scrub(error: Exception, proxy: Proxy) -> None:
    """Remove the proxy's login from an error. Scrapy's aiohttp handler quotes it."""
    if proxy.authorization and proxy.address in (text := str(error)) and "@" in text:
        login = f"{quote(proxy.username)}:{quote(proxy.password)}@"
        error.args = (re.sub(r"://\S*@", "://***@", text.replace(login, "***@")),)
        error.__cause__ = error.__context__ = None
