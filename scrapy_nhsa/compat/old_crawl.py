"""Reads the keys of a scrapy-redis crawl. It never writes, and every call blocks."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, cast

from scrapy_nhsa import picklecompat
from scrapy_nhsa.compat.keys import old_key
from scrapy_nhsa.core.errors import FormatError, NhsaError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import Connection

BATCH = 200

_PICKLERS = ("pickle", "scrapy_redis.picklecompat", "scrapy_nhsa.picklecompat")


class OldCrawl:
    """The queue and the fingerprints that scrapy-redis has left for one spider."""

    def __init__(self, connection: Connection, spider: str, options: Options) -> None:
        self.connection, self.spider = connection, spider
        self.queue_key = old_key("SCHEDULER_QUEUE_KEY", spider, options)
        self.seen_key = old_key("SCHEDULER_DUPEFILTER_KEY", spider, options)
        self.loads = _loader(options)
        self._kind = self._type(self.queue_key, "SCHEDULER_QUEUE_KEY", "zset", "list")
        seen_kind = self._type(self.seen_key, "SCHEDULER_DUPEFILTER_KEY", "set")
        if self._kind == seen_kind == "none":
            raise NhsaError(
                f"Redis at {connection.address} has neither {self.queue_key} nor {self.seen_key}. "
                "Check the spider's name and REDIS_URL. Without SCHEDULER_PERSIST = True, "
                "scrapy-redis deletes both when it closes."
            )

    def state(self) -> tuple[object, ...]:
        """A value that changes while a worker of scrapy-redis is at work."""
        client = self.connection.client
        with self.connection.explained():
            size = (client.llen if self._kind == "list" else client.zcard)(self.queue_key)
            return size, client.scard(self.seen_key), self._range(0, 0), self._range(-1, -1)

    def entries(self) -> Iterator[list[bytes]]:
        """The waiting requests in batches: of a list the oldest first, else the next first."""
        first = 0
        while batch := self._batch(first):
            yield batch
            first += BATCH

    def fingerprints(self) -> Iterator[list[bytes]]:
        cursor = None
        while cursor != 0:
            with self.connection.explained():
                cursor, batch = self.connection.client.sscan(self.seen_key, cursor or 0, count=1000)
            if batch:
                yield cast("list[bytes]", batch)

    def _batch(self, first: int) -> list[bytes]:
        with self.connection.explained():
            if self._kind == "list":
                return self._range(-first - BATCH, -first - 1)[::-1]
            return self._range(first, first + BATCH - 1)

    def _range(self, first: int, last: int) -> list[bytes]:
        command = "LRANGE" if self._kind == "list" else "ZRANGE"
        client: Any = self.connection.client
        return list(client.execute_command(command, self.queue_key, first, last))

    def _type(self, key: str, setting: str, *wanted: str) -> str:
        with self.connection.explained():
            found = cast("bytes", self.connection.client.type(key)).decode()
        if found not in (*wanted, "none"):
            raise FormatError(
                f"The Redis key {key} is a {found}, where scrapy-redis keeps a "
                f"{' or a '.join(wanted)}. Check {setting}."
            )
        return found


def _loader(options: Options) -> Callable[[bytes], Any]:
    """`SCHEDULER_SERIALIZER`'s `loads`, or in place of pickle's, the one for plain data."""
    serializer = options.get("SCHEDULER_SERIALIZER", "pickle")
    if getattr(serializer, "__name__", serializer) in _PICKLERS:
        return picklecompat.loads
    try:
        module = import_module(serializer) if isinstance(serializer, str) else serializer
        return cast("Callable[[bytes], Any]", module.loads)
    except (ImportError, AttributeError):
        raise options.invalid("SCHEDULER_SERIALIZER", "a module that has loads()") from None
