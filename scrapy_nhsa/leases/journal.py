"""Reads a run's journals of items, in blocking calls. `lua/lib/journal.lua` has their format."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from scrapy_nhsa.leases import scripts
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.ops import JournalName
from scrapy_nhsa.redis.scripts import Script

_READ = Script(__package__, "read_journal")
_PACK = Script(__package__, "pack_journal")


@dataclass(frozen=True, slots=True)
class Claim:
    """The answer to a worker that asks to write an output; see `lua/output.lua`."""

    granted: bool = False
    settled: bool = False
    """Whether a closing worker may leave without it: its items are written, or will be."""
    length: int = 0
    cursors: dict[str, int] = field(default_factory=dict)
    is_late: bool = False
    """Whether the journal lacks the items of the run's first pages."""
    is_retried: bool = False
    """Whether failed pages were queued again. Only then are the next two filled."""
    doubtful: dict[str, int] = field(default_factory=dict)
    """The items of pages that are not done since they failed, counted by `digest_of`."""
    replaced: dict[str, int] = field(default_factory=dict)
    """Likewise, the items for which a later try of their page has given others."""


@dataclass(frozen=True, slots=True)
class Journal:
    """One journal, as one worker sees it. Items are added by `Ack` and its like."""

    client: QueueClient
    name: JournalName

    def claim(self, names: Sequence[str], *, closing: bool) -> Claim:
        return Claim(**self._call("output", names=names, closing=closing))

    def release(self, names: Sequence[str], *, done: int | None) -> None:
        """Give up outputs: closed with `done` items, or failed."""
        self._call("output", names=names, release=-1 if done is None else done)

    def size_before(self, file: str, size: int) -> tuple[int, bool]:
        """The size that `file` had before this run, and whether this is the first call for it."""
        reply = self._call("size_before", file=file, size=size)
        return int(reply["size"]), reply["is_first"]

    def read(self, position: int) -> Iterator[tuple[int, list[str]]]:
        """Some entries after `position`: how many items came before each, and its own.

        Only the call blocks. The entries are unpacked one at a time.
        """
        return map(_unpack, self._entries(position))

    def pack(self, position: int) -> int | None:
        """Compress some entries after `position`, and say up to where. None if there are none."""
        if not (entries := self._entries(position)):
            return None
        if done := [end for end, kind, _ in map(_split, entries) if kind == b"z"]:
            return done[-1]
        end, text = _split(entries[-1])[0], b"\n".join(_split(entry)[2] for entry in entries)
        digest = hashlib.sha1(b"".join(entries), usedforsecurity=False).hexdigest()
        packed = b"%d:z%b" % (end, zlib.compress(text))
        with self.client.connection.explained():
            keys = [self._key, self.client.keys["meta"]]
            _PACK(self.client.connection.client, keys, [self.name, position, end, digest, packed])
        return end

    @property
    def _key(self) -> str:
        return self.client.keys[f"{self.name}_journal"]

    def _entries(self, position: int) -> list[bytes]:
        with self.client.connection.explained():
            return list(_READ(self.client.connection.client, [self._key], [position]))

    def _call(self, script: str, **args: Any) -> dict[str, Any]:
        client = self.client
        args |= {"worker": client.id, "journal": self.name, "watch_keys": client.watch_keys}
        return scripts.call(client.connection, client.keys, script, **args)


def digest_of(item: str) -> str:
    """The name under which `lua/lib/journal.lua` knows an item."""
    return hashlib.sha1(item.encode(), usedforsecurity=False).hexdigest()[:16]


def _split(entry: bytes) -> tuple[int, bytes, bytes]:
    end, _, rest = entry.partition(b":")
    return int(end), rest[:1], rest[1:]


def _unpack(entry: bytes) -> tuple[int, list[str]]:
    end, kind, data = _split(entry)
    items = (zlib.decompress(data) if kind == b"z" else data).decode().split("\n")
    return end - len(items), items
