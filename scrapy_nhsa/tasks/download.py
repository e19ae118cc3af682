"""The worker's download handler: no request leaves it for an address that the guard refuses.

The handler looks a name up, has the guard judge the addresses, and pins those that pass. The
reactor's resolver knows only pinned addresses, so a name cannot change its answer between the
check and the connection.
"""

import asyncio
import socket
import time
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any, cast
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.resolver import HostResolution
from scrapy.utils.datatypes import LocalCache
from scrapy.utils.url import add_http_if_no_scheme
from twisted.internet.address import IPv4Address, IPv6Address
from twisted.internet.interfaces import IHostnameResolver
from zope.interface import implementer

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.tasks.attempt import TaskAttempt
from scrapy_nhsa.tasks.guard import Address, Guard, literal
from scrapy_nhsa.tasks.urls import endpoint

_DNS_SECONDS = 60
_pinned: LocalCache[str, list[Address]] = LocalCache(10_000)


class AddressRefused(IgnoreRequest):
    """The guard has refused the address. As an IgnoreRequest, it is not blamed on a proxy."""


class Unresolved(IgnoreRequest):
    """The name has no address, for now."""


@implementer(IHostnameResolver)
class PinnedResolver:
    """The reactor's resolver. It gives only the addresses that the guard has checked."""

    def resolveHostName(
        self,
        resolutionReceiver: Any,
        hostName: str,
        portNumber: int = 0,
        addressTypes: Sequence[type] | None = None,
        transportSemantics: str = "TCP",
    ) -> HostResolution:
        resolution = HostResolution(hostName)
        resolutionReceiver.resolutionBegan(resolution)
        for address in _pinned.get(hostName.lower(), ()):
            kind = IPv4Address if address.version == 4 else IPv6Address
            if addressTypes is None or kind in addressTypes:
                resolutionReceiver.addressResolved(kind("TCP", str(address), portNumber))
        resolutionReceiver.resolutionComplete()
        return resolution


class GuardedHandler(HTTP11DownloadHandler):
    """The download handler that checks each address: redirects', a browser's and robots.txt's."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._guard = Guard.from_options(Options(crawler.settings))
        self._answers: LocalCache[str, tuple[float, list[Address]]] = LocalCache(10_000)

    async def download_request(self, request: Request) -> Response:
        if attempt := TaskAttempt.of(request):
            return await attempt.download(request, self._download)
        return await self._download(request)

    async def _download(self, request: Request) -> Response:
        from twisted.internet import reactor  # To import it earlier would install one.

        try:
            host, port = endpoint(request.url)
            addresses = self._guard.permitted(host, port, await self._look_up(host))
        except ValueError as error:
            raise AddressRefused(str(error)) from None
        if proxy := request.meta.get("proxy"):  # The operator's choice, which may be private.
            host = urlsplit(add_http_if_no_scheme(proxy)).hostname or ""
            addresses = await self._look_up(host)
        _pinned[host] = addresses
        # Not when the handler is built: Scrapy may install its own resolver after that.
        cast("Any", reactor).installNameResolver(PinnedResolver())
        return await super().download_request(request)

    async def _look_up(self, host: str) -> list[Address]:
        if addresses := literal(host):
            return addresses
        until, addresses = self._answers.get(host, (0, []))
        if until < time.monotonic():
            loop = asyncio.get_running_loop()
            try:
                found = await loop.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            except OSError as error:
                raise Unresolved(f"cannot resolve {host}: {error.strerror}") from None
            addresses = list(dict.fromkeys(ip_address(each[4][0]) for each in found))
            self._answers[host] = (time.monotonic() + _DNS_SECONDS, addresses)
        return addresses


GUARDED_SETTINGS: dict[str, Any] = {
    "TWISTED_REACTOR_ENABLED": True,
    "TWISTED_REACTOR": "twisted.internet.asyncioreactor.AsyncioSelectorReactor",
    "DOWNLOAD_HANDLERS_BASE": {},
    "DOWNLOAD_HANDLERS": {"http": GuardedHandler, "https": GuardedHandler},
    "HTTPCACHE_ENABLED": False,
}
"""The guard holds only if every request takes this one way."""
