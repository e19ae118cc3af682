"""Decides whether a closing spider finishes the requests that Scrapy has taken."""

import asyncio
from collections.abc import Awaitable, Callable

from scrapy.crawler import Crawler

from scrapy_nhsa.engine.held.in_step import InStep
from scrapy_nhsa.engine.worker.gate import DownloadGate

INTERRUPTIONS = ("shutdown", "stopped", "memusage_exceeded")
"""The reasons to close that leave a run to be resumed."""


class Closing:
    """Has a spider that closes itself finish all that plain Scrapy would have taken by then.

    Plain Scrapy takes requests at once, and ours come after a round trip. So the engine stays open
    for one more. An interruption does not wait, and has the gate hand requests back.
    """

    def __init__(
        self,
        crawler: Crawler,
        gate: DownloadGate,
        step: InStep | None,
        asks_answered: Callable[[], Awaitable[None]],
    ) -> None:
        self._crawler, self._gate, self._step = crawler, gate, step
        self._asks_answered = asks_answered
        self._last_ask: asyncio.Future[None] | None = None

    @property
    def is_asking(self) -> bool:
        """Whether the engine is kept open for a last ask."""
        has_begun = self._step is not None and self._step.stays
        return has_begun and not (self._last_ask and self._last_ask.done())

    def stop(self, reason: str) -> None:
        """Take no more requests, but for those of a last ask."""
        self._gate.interrupted |= reason in INTERRUPTIONS
        if self._gate.interrupted or not self.is_asking:
            self._gate.stop()

    def close(
        self, close: Callable[..., Awaitable[None]], reason: str = "cancelled"
    ) -> Awaitable[None]:
        """Wrap the engine's closing. As in Scrapy, asks end only when the result is awaited."""
        engine = self._crawler.engine
        is_first = engine.running and not self._gate.stopping
        if self._step and is_first and reason not in INTERRUPTIONS and not engine.spider_is_idle():
            self._step.stay_in_step()
        return self._close(close, reason)

    async def _close(self, close: Callable[..., Awaitable[None]], reason: str) -> None:
        if self._step and self._step.stays and not self._last_ask:
            if reason == "closespider_itemcount":
                self._step.ask()  # In plain Scrapy, a page's links are taken before its items end.
            self._step.ask_no_more()
            self._last_ask = asyncio.ensure_future(self._asks_answered())
        self.stop(reason)
        if self._last_ask and self.is_asking:
            await asyncio.shield(self._last_ask)
            self._gate.stop()
            if not self._crawler.engine.spider:  # An earlier caller has closed it.
                return
        await close(reason=reason)
