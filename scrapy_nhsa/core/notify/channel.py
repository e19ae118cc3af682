"""What all destinations share: cutting a text into messages, and delivering them in order."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPException
from typing import Any, ClassVar

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.tls import certificate_advice

TIMEOUT_SECONDS = 20
MAX_TITLE = 100
_LEFT_OUT = "（机器人拒收此条的内容，请用 scrapy nhsa changes 查看）"


class DeliveryError(NhsaError):
    """A message did not arrive. The text holds no credential."""


class BusyError(DeliveryError):
    """The destination limits its rate, so the same message may pass a little later."""


class ContentError(DeliveryError):
    """The destination refuses something in this text, and always will."""


class Channel(ABC):
    """One destination. `name` is safe to log; `key` tells it from others, and is safe to store."""

    limit: ClassVar[int]
    """The most bytes of text in one message, as `_size` counts them."""
    _keyword = ""

    def __init__(self, name: str, identity: str) -> None:
        self.name = name
        self.key = hashlib.sha256(identity.encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def send(self, title: str, text: str = "", data: Mapping[str, Any] | None = None) -> None:
        """Deliver one message, cut to fit, or raise DeliveryError. Only webhooks get `data`."""
        for _ in self.deliver(title, [text], data):
            pass

    def deliver(
        self, title: str, blocks: Sequence[str], data: Mapping[str, Any] | None = None
    ) -> Iterator[range]:
        """Send the blocks in as few messages as fit, and yield the positions of each that arrived.

        A block is never divided between messages: one that is too long alone is cut with a mark,
        and one whose content is refused is replaced by a note that says so.
        """
        title = " ".join(title.split())[:MAX_TITLE]
        room = self.limit - self._size(f"{title} (9999/9999)\n\n\n\n{self._keyword}")
        blocks = [self._cut(block, room) for block in blocks]
        parts = list(_pack([self._size(block + "\n\n") for block in blocks], room))
        for number, part in enumerate(parts, 1):
            heading = title if len(parts) == 1 else f"{title} ({number}/{len(parts)})"
            try:
                yield from self._deliver_part(heading, blocks, part, data or {})
            except (OSError, HTTPException) as error:
                reason = self._reason(error) + certificate_advice(error)
                raise DeliveryError(f"cannot send to {self.name}: {reason}") from None

    def _deliver_part(
        self, title: str, blocks: Sequence[str], part: range, data: Mapping[str, Any]
    ) -> Iterator[range]:
        try:
            self._transmit(title, "\n\n".join(blocks[i] for i in part), data)
        except ContentError:
            if half := len(part) // 2:
                yield from self._deliver_part(title, blocks, part[:half], data)
                yield from self._deliver_part(title, blocks, part[half:], data)
                return
            first_line = "".join(blocks[i] for i in part).partition("\n")[0][:MAX_TITLE]
            try:
                self._transmit(title, f"{first_line}\n{_LEFT_OUT}", data)
            except ContentError:
                self._transmit(title, _LEFT_OUT, data)
        yield part

    def _size(self, text: str) -> int:
        return len(to_json(text))

    def _reason(self, error: Exception) -> str:
        return str(getattr(error, "reason", error))

    def _cut(self, text: str, room: int) -> str:
        while (size := self._size(text)) > room:
            text = text[: len(text) * room // size - 1] + "…"
        return text

    @abstractmethod
    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None: ...


def _pack(sizes: Sequence[int], room: int) -> Iterator[range]:
    start = used = 0
    for position, size in enumerate(sizes):
        if used and used + size > room:
            yield range(start, position)
            start, used = position, 0
        used += size
    yield range(start, len(sizes))


def to_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
