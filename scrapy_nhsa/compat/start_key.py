"""Where a spider's start messages are, and how it takes them."""

import codecs
from dataclasses import dataclass
from typing import Any, Literal, Self

from redis import Redis
from redis.crc import key_slot
from scrapy import Spider
from scrapy.settings import BaseSettings

from scrapy_nhsa import defaults
from scrapy_nhsa.compat.keys import key_from
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.redis.scripts import Script

_POP_LIST = Script(__package__, "pop_list")


@dataclass(frozen=True, slots=True)
class StartKey:
    """The Redis key that holds a spider's start messages, and how to read them."""

    key: str
    kind: Literal["list", "set", "zset"]
    batch_size: int
    encoding: str
    as_text: bool
    max_idle_time: float

    @classmethod
    def read(cls, spider: Spider, options: Options) -> Self:
        """Read the key's settings. The spider's attributes win over the project's settings."""
        names = ("redis_batch_size", "redis_encoding", "max_idle_time")
        own = Options(BaseSettings({name: getattr(spider, name) for name in names}, "cmdline"))
        if (pattern := getattr(spider, "redis_key", None)) is None:
            pattern = options.text("REDIS_START_URLS_KEY", defaults.START_URLS_KEY)
        encoding = own.text("redis_encoding") or options.text("REDIS_ENCODING", "utf-8")
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise SettingError(f"REDIS_ENCODING must be an encoding, not {encoding!r}") from None
        as_set = options.flag("REDIS_START_URLS_AS_SET")
        as_zset = options.flag("REDIS_START_URLS_AS_ZSET")
        concurrency = options.settings.getint("CONCURRENT_REQUESTS")
        decodes = options.settings.getdict("REDIS_PARAMS").get("decode_responses")
        return cls(
            key=key_from("redis_key or REDIS_START_URLS_KEY", pattern, name=spider.name),
            kind="set" if as_set else "zset" if as_zset else "list",
            batch_size=own.integer("redis_batch_size", concurrency or 16, minimum=1),
            encoding=encoding,
            as_text=options.flag("REDIS_DECODE_RESPONSES") or bool(decodes),
            max_idle_time=own.number(
                "max_idle_time", options.number("MAX_IDLE_TIME_BEFORE_CLOSE", 0)
            ),
        )

    def check_slot(self, keys: Keys) -> None:
        """Refuse a key in another cluster slot than the crawl's, as one script must use both."""
        if key_slot(self.key.encode()) != key_slot(keys["meta"].encode()):
            tag = self.key if "{" in self.key else f"{{{self.key}}}"
            raise SettingError(
                f"On a cluster, the crawl's keys must be in the slot of {self.key}. "
                f"Set NHSA_KEY_PREFIX to spider:{tag}"
            )

    def pop(self, server: Redis, key: str, count: int) -> list[Any]:
        """Take messages without a lease. This blocks."""
        if self.kind == "zset":
            return [pair[0] for pair in server.zpopmax(key, count)]
        if self.kind == "set":
            return list(server.spop(key, count) or ())
        return list(_POP_LIST(server, [key], [count]))

    def size(self, server: Redis, key: str) -> int:
        return {"list": server.llen, "set": server.scard, "zset": server.zcard}[self.kind](key)
