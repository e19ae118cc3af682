"""Proxies good and bad, and sites that note who calls, all on loopback.

Every port is held by this process, a dead proxy's too, and nothing is forwarded beyond loopback.
"""

import asyncio
import gzip
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64decode
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from scrapy_nhsa.proxies.own_pages import NOWHERE
from tests.support import wait_until
from tests.support.servers import free_port, program

NOTICE = "<html><body><h1>Made-up vendor</h1><p>Your balance is used up. Top up.</p></body></html>"


@dataclass
class Seen:
    """One request, as a server received it. Header names are in lower case."""

    method: str
    target: str
    headers: dict
    body: bytes
    at: float

    @property
    def login(self):
        if header := self.headers.get("proxy-authorization"):
            return b64decode(header.split()[1]).decode()
        return None

    def relayed(self, **more):
        parts = urlsplit(self.target)
        path = parts.path + f"?{parts.query}" * bool(parts.query)
        headers = {k: v for k, v in self.headers.items() if not k.startswith("proxy-")}
        lines = [f"{k}: {v}" for k, v in (headers | more | {"connection": "close"}).items()]
        return "\r\n".join([f"{self.method} {path} HTTP/1.1", *lines, "", ""]).encode() + self.body


def reply(status, body="", **headers):
    body = body.encode() if isinstance(body, str) else body
    headers = {"Content_Type": "text/html", **headers, "Content_Length": len(body)}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"HTTP/1.1 {status} Made up\r\n{''.join(lines)}Connection: close\r\n\r\n".encode() + body


class Server:
    """While it is dead, its port stays bound and refuses connections."""

    def __init__(self, network, *, dead=False, tls=None):
        self.seen, self.checks = [], []  # The checks for pages of its own are kept apart.
        self._network, self._tls, self._server = network, tls, None
        self._held = self._bind(0)
        self.port = self._held.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        if not dead:
            self.revive()

    def _bind(self, port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, port != 0)
        bound.bind(("127.0.0.1", port))
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        return bound

    def revive(self):
        start = asyncio.start_server(
            self._serve, sock=self._bind(self.port), ssl=self._tls, backlog=1024
        )
        self._server = self._network.call(start)

    def kill(self):
        async def close():
            self._server.close()

        if self._server:
            self._network.call(close())

    def close(self):
        self.kill()
        self._held.close()

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            try:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, _, v in (x.partition(":") for x in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                seen = Seen(*first.split()[:2], headers, body, time.monotonic())
                (self.checks if NOWHERE in seen.target else self.seen).append(seen)
                writer.write(await self.answer(seen, reader, writer) or b"")
                await writer.drain()
            finally:
                writer.close()


class Site(Server):
    """Answers by `respond(seen)`, or as the site at `behind` does. None means never."""

    def __init__(self, network, respond=None, *, behind=None, tls=None):
        self.respond = respond or (lambda seen: reply(200, f"the site's page {seen.target}"))
        self.behind = behind
        super().__init__(network, tls=tls)
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def hits(self, prefix="/"):
        return [seen.target for seen in self.seen if seen.target.startswith(prefix)]

    @property
    def direct(self):
        """The plain HTTP requests that came through no proxy."""
        return [seen.target for seen in self.seen if "via" not in seen.headers]

    async def answer(self, seen, reader, writer):
        if self.behind:
            return await _fetch(urlsplit(self.behind).netloc, seen.relayed())
        return self.respond(seen) or await _hang(reader)


class MockProxy(Server):
    """Its `mode` may change at any time; see `answer`. Bytes are sent as they are."""

    def __init__(
        self, network, mode="good", *, login=None, delay=0, poses_as=None, looks_up_first=False
    ):
        self.looks_up_first = looks_up_first
        self.poses_as = poses_as  # The address of a site at which every tunnel ends.
        self.mode, self.login, self.delay = mode, login, delay
        super().__init__(network, dead=mode == "dead")
        self.member = _member(self.address, login)

    async def answer(self, seen, reader, writer):
        if self.login and seen.login != self.login:
            return reply(407, Proxy_Authenticate="Basic")
        await asyncio.sleep(self.delay)
        if self.looks_up_first and NOWHERE in seen.target:
            return reply(502, "No such host")
        match self.mode:
            case bytes():
                return self.mode
            case "hang":
                return await _hang(reader)
            case "drop":
                return None
            case "notice":
                return reply(200, NOTICE)
            case "zipped notice":
                return reply(200, gzip.compress(NOTICE.encode()), Content_Encoding="gzip")
            case "gateway":
                return reply(502, "Bad gateway")
        try:
            if seen.method == "CONNECT":
                return await _tunnel(self.poses_as or seen.target, reader, writer)
            via = f"1.1 {self.port}"
            return await _fetch(urlsplit(seen.target).netloc, seen.relayed(via=via))
        except ConnectionRefusedError:
            return reply(502, "Bad gateway")


class Tinyproxy:
    def __init__(self, folder, login=None):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.member = _member(self.address, login)
        config = Path(folder, f"tinyproxy-{self.port}.conf")
        lines = [f"Port {self.port}", "Listen 127.0.0.1", "Timeout 60", "MaxClients 64"]
        lines += ["LogLevel Connect"] + [f"BasicAuth {(login or '').replace(':', ' ')}"] * bool(
            login
        )
        config.write_text("\n".join(lines) + "\n")
        self._log = config.with_suffix(".log")
        with self._log.open("w") as log:
            command = [program("tinyproxy"), "-d", "-c", config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._listens, "tinyproxy")

    @property
    def seen(self):
        return [line for line in self._log.read_text().splitlines() if "Request (" in line]

    def _listens(self):
        assert self.process.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self.process.kill()
        self.process.wait()


class Network:
    """Runs the servers on one thread."""

    def __init__(self, folder):
        self.folder, self._stack = Path(folder), ExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def proxy(self, mode="good", **options):
        return self._own(MockProxy(self, mode, **options))

    def tinyproxy(self, login=None):
        return self._own(Tinyproxy(self.folder, login))

    def site(self, respond=None, *, behind=None, https=False, name="127.0.0.1"):
        tls = self._tls(name) if https else None
        return self._own(Site(self, respond, behind=behind, tls=tls))

    def mostly_bad(self, slow=3):
        """50 proxies as (good, bad): 10 work, and 40 fail in eight ways."""
        good = [self.tinyproxy(), self.tinyproxy("tiny:s3cret-tiny"), self.tinyproxy()]
        good += [self.proxy(login=f"user{n}:s3cret-{n}" if n % 2 else None) for n in range(7)]
        modes = ["dead"] * 12 + ["hang", "notice", "zipped notice", "gateway", "drop"] * 4
        bad = [self.proxy(mode) for mode in modes] + [self.proxy(delay=slow) for _ in range(4)]
        for locked in [self.tinyproxy("tiny:other"), *(self.proxy(login="a:b") for _ in range(3))]:
            locked.member = f"tiny:s3cret-wrong@{locked.address}"
            bad.append(locked)
        return good, bad

    def write_list(self, proxies):
        path = self.folder / "proxies.txt"
        path.write_text("".join(f"{proxy.member}\n" for proxy in proxies))
        return path

    @cached_property
    def _authority(self):
        import trustme

        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        return authority

    def _tls(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert(name).configure_cert(context)
        return context

    def _own(self, server):
        self._stack.callback(server.close)
        return server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        async def cancel():
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._stack.close()
        self.call(cancel())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _member(address, login):
    return f"{quote(login, safe=':')}@{address}" if login else address


async def _hang(reader):
    await reader.read()


async def _open(address):
    host, _, port = address.partition(":")
    if host not in ("127.0.0.1", "localhost"):
        raise ConnectionRefusedError(address)
    return await asyncio.open_connection("127.0.0.1", int(port))


async def _fetch(address, request):
    reader, writer = await _open(address)
    try:
        writer.write(request)
        answer = await reader.read()
    finally:
        writer.close()
    return answer.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)


async def _tunnel(address, reader, writer):
    far_reader, far_writer = await _open(address)
    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")

    async def pipe(source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
        sink.close()

    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as servers:
        yield servers
