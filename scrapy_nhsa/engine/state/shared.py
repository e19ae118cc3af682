"""Keeps a worker's copy of the run's shared values in step with Redis."""

from collections.abc import Mapping
from typing import Protocol

from scrapy_nhsa.leases.ops import Sharing
from scrapy_nhsa.leases.replies import Shared


class SharedPart(Protocol):
    """One kind of shared values, each a named text."""

    def take_changes(self) -> Mapping[str, str]:
        """What this worker has changed since the last call."""

    def apply(self, name: str, text: str) -> None:
        """Take over a value from Redis. It may be this worker's own."""


class SharedValues:
    """Sends changes with the next round trip, and so no later than the requests that need them.

    Redis leases nothing to a worker before it has read all the changes of the others.
    """

    def __init__(self) -> None:
        self.parts: dict[str, SharedPart] = {}
        """The parts by their kind, which begins the names of their values in Redis."""
        self._unsent: dict[str, str] = {}
        self._version = 0

    def outgoing(self, *, read: bool) -> Sharing | None:
        if not self.parts:
            return None
        self._unsent = self._unsent | self._take_changes()
        return Sharing(self._unsent, self._version if read else None)

    def receive(self, shared: Shared | None) -> None:
        """Take the reply to `outgoing`. What has changed here meanwhile is newer, and stays."""
        self._unsent = self._take_changes()
        if shared:
            self._version = shared.version
            for field, text in shared.changes.items():
                kind, _, name = field.partition(":")
                if kind in self.parts and field not in self._unsent:
                    self.parts[kind].apply(name, text)

    def read_afresh(self) -> None:
        """Read all values again: after Redis has lost writes, it uses their versions anew."""
        self._version = 0

    def _take_changes(self) -> dict[str, str]:
        return {
            f"{kind}:{name}": text
            for kind, part in self.parts.items()
            for name, text in part.take_changes().items()
        }
