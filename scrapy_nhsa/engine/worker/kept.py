"""Keeps the responses of a spider that runs on one worker, so that starting over is quick.

Only pages that gave items and led no further are kept. The others are fetched again, so that
sessions, tokens and signed links are fresh.
"""

import hashlib
import json
import logging
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from twisted.internet.defer import Deferred

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.permissions import private_folder
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.engine.state.cookies import cookie_names
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import Push

logger = logging.getLogger(__name__)

MOST_BYTES = 2**30
_OF_THE_SESSION = (b"Cookie", b"Authorization", b"Proxy-Authorization", b"Referer", b"User-Agent")
_OF_ANY_DOWNLOAD = {"download_latency", "download_slot"}


class KeptResponses:
    """A cache of responses, one file each in the data folder, until the run has ended."""

    def __init__(self, worker: Worker, is_wanted: Callable[[], bool]) -> None:
        self._worker, self._is_wanted = worker, is_wanted
        place = f"{worker.client.connection.address} {worker.client.keys.prefix}"
        self._runs = Options(worker.crawler.settings).data_dir / "responses" / _digest(place)
        self._folder = self._runs / worker.snapshot.run
        self._earlier: set[str] = set()
        self._written: set[str] = set()
        self._size = 0
        self._cookies: set[bytes] = set()
        self._pending: WeakKeyDictionary[Request, tuple[str, Response]] = WeakKeyDictionary()
        self._thread: Background | None = None

    def install(self) -> None:
        crawler = self._worker.crawler
        crawler.signals.connect(self._remove, signals.engine_stopped)
        if internals.allows(crawler, "replay"):
            internals.around_download(crawler, self._download)
            internals.around_handling(crawler, self._handle)
            self._worker.enqueuer.listeners.append(self._pushed)

    def start_over(self) -> None:
        self._written, self._cookies, sizes = set(), set(), {}
        with suppress(OSError):
            sizes = {path.name: path.stat().st_size for path in self._folder.iterdir()}
        self._earlier, self._size = set(sizes), sum(sizes.values())

    async def _download(self, download: internals.Transfer, request: Request) -> Response:
        if not (self._is_wanted() and request in self._worker.held.leases):
            return await download(request)
        self._thread = self._thread or Background("nhsa-responses")
        name, keys = self._name_of(request), set(request.meta)
        is_first = name not in self._written  # A page that is asked for twice may have changed.
        self._written.add(name)
        if is_first and name in self._earlier:
            with suppress(OSError, ValueError, zlib.error):
                response = await self._thread.run(_read, self._folder / name)
                request.meta.setdefault("download_latency", 0.0)
                self._worker.crawler.stats.inc_value("downloader/response_replayed")
                return response
        response = await download(request)
        cookies = cookie_names(request, response)
        is_plain = request.meta.keys() - keys <= _OF_ANY_DOWNLOAD  # A browser leaves its page.
        if is_first and is_plain and response.status == 200 and cookies <= self._cookies:
            self._pending[request] = name, response.replace(request=None)
        self._cookies |= cookies
        return response

    def _pushed(self, request: Request, push: Push, local: Lease | None) -> None:
        if self._pending and (parent := parent_lease()) and parent.request:
            self._pending.pop(parent.request, None)

    def _handle(
        self, handle: internals.Handle, result: internals.DownloadResult, request: Request
    ) -> Deferred[None] | None:
        if not (self._pending and request in self._pending):
            return handle(result, request)
        lease = self._worker.held.leases[request]

        def keep(outcome: Any) -> Any:
            page = self._pending.pop(request, None)
            if page and self._thread and lease.gave_item and lease.has_succeeded:
                self._thread.send(self._write, *page)
            return outcome

        handling = handle(result, request)
        return handling and handling.addBoth(keep)

    def _name_of(self, request: Request) -> str:
        headers = sorted(pair for pair in request.headers.items() if pair[0] not in _OF_THE_SESSION)
        fingerprint = self._worker.crawler.request_fingerprinter.fingerprint(request)
        jar = request.meta.get("cookiejar"), request.cookies
        return _digest(ascii((fingerprint, request.url, headers, jar)))

    def _write(self, name: str, response: Response) -> None:
        if self._size > MOST_BYTES:
            return
        headers = {
            key.decode("latin-1"): [value.decode("latin-1") for value in values]
            for key, values in response.headers.items()
            if key != b"Set-Cookie"
        }
        head = json.dumps([response.url, headers]).encode()
        try:
            private_folder(self._runs.parent)
            self._folder.mkdir(parents=True, exist_ok=True)
            # A file that a kill has cut short fails its checksum.
            data = zlib.compress(head + b"\n" + response.body, 1)
            self._size += (self._folder / name).write_bytes(data)
        except OSError as error:
            self._size = MOST_BYTES + 1
            logger.info("No more responses are kept, so starting over would be slower: %s", error)

    async def _remove(self) -> None:
        """Remove what no resumed run, and no retry of failures, could use."""
        run = self._worker.snapshot
        is_over = run.flushed or (run.phase == "completed" and not run.failed)
        if self._thread:
            await self._thread.run(lambda: None)
            self._thread.close()
        with suppress(OSError):
            for folder in self._runs.iterdir():
                if is_over or folder != self._folder:
                    shutil.rmtree(folder)
            for folder in (self._runs, self._runs.parent):
                folder.rmdir()


def _read(path: Path) -> Response:
    head, _, body = zlib.decompress(path.read_bytes()).partition(b"\n")
    url, texts = json.loads(head)
    headers = Headers(texts, encoding="latin-1")
    cls = responsetypes.from_args(headers=headers, url=url, body=body)
    return cls(url, headers=headers, body=body, flags=["replayed"])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
