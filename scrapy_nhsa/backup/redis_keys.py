"""The Redis keys of the crawls, the tasks and the proxy pool. No other key is read or changed."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any

from redis.exceptions import ResponseError

from scrapy_nhsa.backup.bundle import BackupPart, Bundle
from scrapy_nhsa.core.errors import FormatError, NhsaError, UnavailableError
from scrapy_nhsa.core.project import spider_names
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.machine import dead_workers
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.redis.connection import Connection, connect
from scrapy_nhsa.redis.scripts import Script
from scrapy_nhsa.tasks.keys import LANES, TaskKeys
from scrapy_nhsa.tasks.queue import TaskQueue

_DUMP, _RESTORE = Script(__package__, "dump"), Script(__package__, "restore")
_ANY = "\0"
_SCAN = 10_000
_MARKS = ("crawled_urls", "visited_urls", "links_queue", "url_queue", "checkpoint")

Groups = dict[str, list[str]]
"""Keys that are read, and written, at one instant; by the name that they share."""


class RedisKeys(BackupPart):
    """Backs up this package's Redis keys."""

    def save(self, bundle: Bundle) -> int:
        with connect(self.options) as connection, connection.explained():
            groups = self._groups(connection)
            for number, keys in enumerate(groups.values()):
                for position, dump in enumerate(_DUMP(connection.client, keys)):
                    if dump:
                        bundle.zip.writestr(f"redis/{number}-{position}", dump)
            bundle.manifest["redis"] = {"names": self._names(connection), "groups": groups}
        return len(bundle.below("redis"))

    def would_overwrite(self, bundle: Bundle) -> bool:
        with connect(self.options) as connection, connection.explained():
            then, names = bundle.manifest["redis"]["names"], self._names(connection)
            if differing := [
                f"{name} {then[name]!r}" for name in names if names[name] != then[name]
            ]:
                raise NhsaError(
                    f"the backup's keys were named by {', '.join(differing)}, which differs here "
                    "(a cluster adds braces); set the same, or add --skip redis"
                )
            return any(connection.client.exists(*keys) for keys in _saved(bundle).values())

    def refuse_live_workers(self) -> None:
        """They and the API write to the other stores too. Without Redis, none can be at work."""
        with suppress(UnavailableError), connect(self.options) as redis, redis.explained():
            for keys in [*self._crawls(redis), TaskKeys.from_options(self.options, redis)]:
                if _has_workers(redis, keys):
                    raise NhsaError(f"workers of {keys.prefix} are running; stop them first")
            if TaskQueue(self.options, redis).is_api_running():
                raise NhsaError("the web service is running; stop it first")

    def restore(self, bundle: Bundle) -> None:
        members = set(bundle.below("redis"))
        with connect(self.options) as connection, connection.explained():
            groups = list(bundle.manifest["redis"]["groups"])
            for number, keys in _saved(bundle).items():
                if (queue := Keys(groups[number]))["meta"] in keys:
                    # An older backup does not name the keys of a later format, which must go too.
                    keys = list(dict.fromkeys([*keys, *queue.all]))
                names = [f"{number}-{position}" for position in range(len(keys))]
                dumps = [bundle.zip.read(f"redis/{n}") if n in members else b"" for n in names]
                try:
                    _RESTORE(connection.client, keys, dumps)
                except ResponseError as error:
                    if "payload version" not in str(error):
                        raise
                    raise FormatError(
                        f"Redis at {connection.address} cannot read the backup's keys; use the "
                        "version that made them or a later one, or add --skip redis"
                    ) from None
            self._rebuild_status_cache(connection)

    def _rebuild_status_cache(self, connection: Connection) -> None:
        """The old one tells of a later time than the restored tasks have reached."""
        queue = TaskQueue(self.options, connection)
        cached = connection.client.scan_iter(_pattern(queue.keys.status(_ANY)), count=_SCAN)
        while keys := list(islice(cached, 500)):
            connection.client.unlink(*keys)
        queue.cache_waiting()

    def _names(self, connection: Connection) -> dict[str, str]:
        return {
            "NHSA_KEY_PREFIX": Keys.of("%(spider)s", self.options, connection, job="").prefix,
            "NHSA_TASK_KEY_PREFIX": TaskKeys.from_options(self.options, connection).deployment,
            "NHSA_PROXY_KEY": ProxyPool.from_options(connection, self.options).key,
        }

    def _groups(self, connection: Connection) -> Groups:
        tasks = TaskKeys.from_options(self.options, connection)
        pool = ProxyPool.from_options(connection, self.options)
        return {
            **{keys.prefix: keys.all for keys in self._crawls(connection)},
            tasks.prefix: [*tasks.all, *map(tasks.lane, LANES), tasks.dead_letters],
            pool.key: pool.keys,
        }

    def _crawls(self, connection: Connection) -> list[Keys]:
        prefix = Keys.of(_ANY, self.options, connection, job="").prefix
        keys = connection.client.scan_iter(_pattern(f"{prefix}:{_ANY}"), count=_SCAN)
        split = (key.decode(errors="replace").rpartition(":") for key in keys)
        heads = {head for head, _, end in split if end in _MARKS}
        # One with more colons has another prefix, unless they are in a name of this project's.
        odd = {head for head in heads if head.count(":") != prefix.count(":")}
        names = [name for name in spider_names(self.options) if ":" in name] if odd else []
        foreign = {head for head in odd if not any(_is_of(name, head, prefix) for name in names)}
        return [Keys(head) for head in sorted(heads - foreign)]


def _is_of(spider: str, head: str, prefix: str) -> bool:
    """Whether `head` begins the keys of this spider, or of one of its jobs."""
    return re.sub(r"@[\w.-]+", "", head) == prefix.replace(_ANY, spider)


def _saved(bundle: Bundle) -> dict[int, list[str]]:
    """The groups of which the backup holds a key, by number. Others may be another project's."""
    held = {int(member.partition("-")[0]) for member in bundle.below("redis")}
    groups: Groups = bundle.manifest["redis"]["groups"]
    return {number: keys for number, keys in enumerate(groups.values()) if number in held}


def _pattern(key: str) -> str:
    """For SCAN: `_ANY` matches anything, and all else only itself."""
    return re.sub(r"[\\*?[]", r"\\\g<0>", key).replace(_ANY, "*")


def _has_workers(connection: Connection, keys: Keys) -> bool:
    client: Any = connection.client
    seconds, _ = client.time()
    alive = {
        each.decode() for each in client.zrangebyscore(keys["heartbeats"], seconds * 1000, "+inf")
    }
    return bool(alive.difference(dead_workers(connection, keys)))
