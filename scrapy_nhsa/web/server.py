"""Runs the app on uvicorn, over HTTP or HTTPS."""

import asyncio
import logging
import signal
import socket
import ssl
import time
from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import uvicorn

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.web.app import create_app
from scrapy_nhsa.web.jobs import running_jobs
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.settings import WebSettings

logger = logging.getLogger(__name__)

HEADER_SECONDS = 10


class _Server(uvicorn.Server):
    """uvicorn's server, with a time-out for headers and a shutdown that no idle client holds up."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._awaited: dict[tuple[Any, Any], float] = {}
        """Since when each connection, with its last request, has owed the headers of the next."""

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # Once a second.
            self._close_stalled()
        return await super().on_tick(counter)

    def _close_stalled(self) -> None:
        """Close the connections whose headers are overdue. uvicorn times only idle keep-alives."""
        now, connections = time.monotonic(), list[Any](self.server_state.connections)
        self._awaited = {
            (each, each.cycle): self._awaited.get((each, each.cycle), now)
            for each in connections
            if (not each.cycle or each.cycle.response_complete) and not each.timeout_keep_alive_task
        }
        for (connection, _), since in self._awaited.items():
            if now - since > HEADER_SECONDS and not connection.transport.get_write_buffer_size():
                connection.transport.abort()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Shut down without waiting for TLS clients' goodbyes, which idle ones never send."""
        transports = [connection.transport for connection in self.server_state.connections]
        peers = {transport: transport.get_extra_info("socket") for transport in transports}
        stopping = asyncio.create_task(super().shutdown(sockets))
        while not stopping.done():
            await asyncio.wait([stopping], timeout=0.1)
            for transport, peer in peers.items():
                if peer and transport.is_closing():
                    with suppress(OSError):
                        peer.shutdown(socket.SHUT_RD)  # What is yet to be sent still goes out.
        await stopping


def serve(options: Options) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests in progress."""
    settings = WebSettings(options)
    host, port = settings.host, settings.port
    tls = _tls_context(settings.tls_cert, settings.tls_key)
    if not (tls or settings.trusted_proxies or settings.allow_http or _is_loopback(host)):
        raise SettingError(
            f"On {host}, tokens would cross the network unencrypted. Give --cert; behind a TLS "
            "proxy set NHSA_API_TRUSTED_PROXIES; on a network that you trust, NHSA_API_ALLOW_HTTP."
        )
    # The port opens last: whoever waits for it then finds the token's file.
    with Services(options) as services, _listen(host, port) as listener, running_jobs(services):
        config = uvicorn.Config(
            create_app(services),
            ssl_context_factory=(lambda *_: tls) if tls else None,
            forwarded_allow_ips=settings.trusted_proxies,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,  # It would hold query strings. The audit log takes its place.
            server_header=False,
            limit_concurrency=2000,  # During an outage, requests must not pile up without end.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
        )
        config.load()
        port = listener.getsockname()[1]
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        logger.info("Serving on %s (API page: /docs; token: `scrapy nhsa token show`)", url)
        # uvicorn raises the signal again once it has stopped, and the stores are yet to be closed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError) as error:
        raise NhsaError(f"Cannot listen on {host}: {error}") from None
    return all(ip_address(address[0]).is_loopback for *_, address in found)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise NhsaError(f"Cannot listen on {host} port {port}: {error}") from None
    # Connections inherit this. asyncio does not set it on a socket that was made for it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _tls_context(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    if not cert:
        if key:
            raise SettingError("--key (NHSA_API_TLS_KEY) needs --cert (NHSA_API_TLS_CERT).")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # Never prompt for a pass phrase.
    except OSError as error:
        raise SettingError(
            f"Cannot load the certificate {cert} with the key {key or 'in that file'}. Both must "
            f"be PEM, belong together, and have no pass phrase: {error}"
        ) from None
    return context
