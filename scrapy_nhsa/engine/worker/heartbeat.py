"""Keeps a worker's leases alive, and tells Redis when the worker has stalled."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import Problem, Stall

logger = logging.getLogger(__name__)

_CLOSE_SECONDS = 10


class Heartbeat:
    """Renews a worker's leases on its own thread, so a callback that blocks the loop loses none.

    A worker that holds requests and moves none for a lease period is reported as stalled. After
    `stall_seconds`, unless that is 0, it loses its leases and `on_stall` is called on the loop.
    Nothing can cancel a hung callback, so if the crawl then does not close, the process is ended.
    """

    def __init__(
        self,
        client: QueueClient,
        *,
        held_urls: Callable[[], list[str]],
        stall_seconds: float,
        is_moving: Callable[[], bool],
        on_stall: Callable[[str], None],
    ) -> None:
        self._client, self._held_urls = client, held_urls
        self._is_moving, self._on_stall = is_moving, on_stall
        self._limit = stall_seconds or float("inf")
        self._notice = min(client.lease_seconds, self._limit)
        self._interval = self._notice / 3  # One missed renewal must not lose the leases.
        self._moved = True
        self._ended = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._watching = asyncio.create_task(self._watch())
        threading.Thread(target=self._beat, name="nhsa-heartbeat", daemon=True).start()

    def close(self) -> None:
        self._ended.set()
        self._watching.cancel()

    async def _watch(self) -> None:
        while True:
            if self._is_moving():
                self._moved = True
            await asyncio.sleep(min(self._interval / 2, 0.5))

    def _beat(self) -> None:
        still = 0.0  # Counted in beats, so that a suspended process is not taken for stalled.
        while not self._ended.wait(self._interval):
            urls = self._held_urls()
            still, self._moved = 0 if self._moved or not urls else still + self._interval, False
            stall = self._stall(still, urls) if still >= self._notice else None
            with suppress(NhsaError):  # The exchange meets the same error, and reports it.
                self._client.renew(stall)
                if stall and stall.give_up:
                    return self._give_up(stall.problem.message)
        return None

    def _stall(self, seconds: float, urls: list[str]) -> Stall:
        info, give_up = self._client.info, seconds >= self._limit
        message = (
            f"{info['host']} pid {info['pid']} has moved none of its {len(urls)} request(s) for "
            f"{seconds:.0f} s, the first of them {urls[0]}"
        )
        ending = ", and loses them (NHSA_STALL_SECONDS)" if give_up else ""
        return Stall(Problem("stalled", urls[0], message + ending), give_up)

    def _give_up(self, message: str) -> None:
        self._loop.call_soon_threadsafe(self._on_stall, message)
        if not self._ended.wait(_CLOSE_SECONDS):
            logger.critical("Ending the process, as a callback or pipeline hangs: %s", message)
            os._exit(1)
