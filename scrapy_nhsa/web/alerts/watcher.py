"""Sends each alert once when it begins and once when it ends, however many processes watch."""

import json
import logging
import socket
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.notify import Channel, DeliveryError
from scrapy_nhsa.web.alerts.ledger import Ledger

logger = logging.getLogger(__name__)

_SENDING_SECONDS = 180  # More than a slow bot's pauses and time-outs together.


@dataclass(frozen=True, slots=True)
class Condition:
    """One alert's condition now. The alert fires once it has been `bad` for `patience` seconds."""

    alert: str
    title: str
    bad: bool
    detail: str
    patience: float = 0


class AlertWatcher:
    """Checks some alerts. Every process checks, but only the owner of the ledger sends.

    While the ledger is down, its last owner goes on from memory, and has first claim afterwards.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[Condition]],
        ledger: Ledger,
        channels: Sequence[Channel],
        *,
        interval: float,
    ) -> None:
        self._read, self._ledger, self._channels = read, ledger, channels
        self.interval = interval
        self._term = max(6 * interval, 5)
        self._id = uuid.uuid4().hex
        self._owner = False
        self._told: set[str] = set()
        self._may_claim_at = 0.0
        self._since: dict[str, tuple[bool, float]] = {}
        self._retry_at: dict[str, float] = {}

    def close(self) -> None:
        """Give up the ledger, so that another process can take over at once."""
        if self._owner:
            self._hold(0)
        self._ledger.close()

    def check(self) -> None:
        settled = [condition for condition in self._read() if self._is_settled(condition)]
        if self._hold(self._term):
            for condition in settled:
                for channel in self._channels:
                    self._tell(channel, condition)

    def _is_settled(self, condition: Condition) -> bool:
        """Whether a change has held for two checks in a row, so that one blip wakes nobody."""
        moment = time.monotonic()
        was, since = self._since.get(condition.alert, (None, moment))
        if was != condition.bad:
            self._since[condition.alert] = condition.bad, moment
            return False
        return not condition.bad or moment - since >= condition.patience

    def _tell(self, channel: Channel, condition: Condition) -> None:
        entry = f"{condition.alert} {channel.key}"
        is_news = condition.bad != (entry in self._told)
        if not is_news or time.monotonic() < self._retry_at.get(channel.key, 0):
            return
        if not self._hold(_SENDING_SECONDS):
            return
        status, word = ("firing", "告警 ALERT") if condition.bad else ("resolved", "恢复 RESOLVED")
        title = f"[scrapy-nhsa] {word}: {condition.title}"
        when = now().isoformat(timespec="seconds")
        data = {"alert": condition.alert, "status": status, "timestamp": when}
        facts = {"action": "alert", "status": status}
        try:
            channel.send(title, f"{condition.detail}\n{when}, from {socket.gethostname()}", data)
        except DeliveryError as error:
            self._retry_at[channel.key] = time.monotonic() + self._term
            logger.error("Not sent, to be tried again: %s", title, extra={**facts, "error": error})
        else:
            self._told ^= {entry}
            logger.warning("Sent to %s: %s. %s", channel.name, title, condition.detail, extra=facts)
        self._hold(self._term)

    def _hold(self, seconds: float) -> bool:
        """Store which alerts were sent, and return whether this process owns the ledger."""
        try:
            if not self._owner and time.monotonic() < self._may_claim_at:
                self._ledger.ping()
                return False
            told = self._ledger.hold(self._id, seconds, json.dumps(sorted(self._told)))
        except UnavailableError:
            self._may_claim_at = time.monotonic() + self._term
            return self._owner
        self._owner, self._told = told is not None, set(json.loads(told or "[]"))
        return self._owner
