"""Gives scrapy-redis's settings their meaning, or says what to do instead."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from scrapy import Spider
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_nhsa import defaults
from scrapy_nhsa import queue as queues
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine.scrapy_redis_subclasses import overrides
from scrapy_nhsa.engine.spec import RunSpec
from scrapy_nhsa.redis.connection import REDIS_ERRORS, Connection

logger = logging.getLogger(__name__)

_ONLY_MIGRATE = "Only `scrapy nhsa migrate` reads it"
_WITHOUT_EFFECT = {
    "SCHEDULER_QUEUE_KEY": f"{_ONLY_MIGRATE}. To name the keys, set NHSA_KEY_PREFIX.",
    "SCHEDULER_DUPEFILTER_KEY": f"{_ONLY_MIGRATE}. To name the keys, set NHSA_KEY_PREFIX.",
    "SCHEDULER_SERIALIZER": f"{_ONLY_MIGRATE}. Requests are stored as JSON; remove it.",
    "SCHEDULER_IDLE_BEFORE_CLOSE": "A worker waits as long as any other has work. To wait "
    "longer, set NHSA_KEEP_WAITING, or MAX_IDLE_TIME_BEFORE_CLOSE for a RedisSpider.",
    "STATS_KEY": "The stats are in the crawl's `stats` key. To name it, set NHSA_KEY_PREFIX.",
    "REDIS_START_URLS_BATCH_SIZE": "Set the spider's redis_batch_size instead.",
}


@dataclass(frozen=True, slots=True)
class Order:
    """The order in which waiting requests are taken."""

    lifo: bool
    by_priority: bool

    @classmethod
    def read(cls, options: Options) -> Self:
        """From `SCHEDULER_QUEUE_CLASS`, unless `NHSA_QUEUE_ORDER` is set."""
        if options.get("NHSA_QUEUE_ORDER"):
            return cls(options.choice("NHSA_QUEUE_ORDER", "", ("fifo", "lifo")) == "lifo", True)
        queue = _queue_class(options) or queues.PriorityQueue
        return cls(queue.lifo, queue.by_priority)


def warn_of_settings(options: Options, spider: Spider) -> None:
    for message in _warnings(options, spider):
        logger.warning("%s", message)


def warn_of_old_crawl(options: Options, spider: Spider, connection: Connection) -> None:
    """Point to `migrate` if scrapy-redis has left requests. This blocks."""
    pattern = options.text("SCHEDULER_QUEUE_KEY", defaults.SCHEDULER_QUEUE_KEY)
    with suppress(*REDIS_ERRORS):  # An ACL user may be denied the key.
        if connection.client.exists(key := pattern.replace("%(spider)s", spider.name)):
            logger.warning(
                "%s holds requests of scrapy-redis, which this crawl does not read. To take them "
                "over, stop it and run: scrapy nhsa migrate %s",
                key,
                spider.name,
            )


def uses_scrapy_redis_names(options: Options) -> bool:
    """Whether the project names a filter or a queue as one written for scrapy-redis does."""
    names = _lineage(options.settings["DUPEFILTER_CLASS"])
    return "scrapy_nhsa.dupefilter.RFPDupeFilter" in names or bool(
        options.get("SCHEDULER_QUEUE_CLASS")
    )


def _warnings(options: Options, spider: Spider) -> Iterator[str]:
    own_filter = load_object(options.settings["DUPEFILTER_CLASS"])
    for name, advice in _WITHOUT_EFFECT.items():
        if name == "SCHEDULER_DUPEFILTER_KEY" and overrides(own_filter, "from_spider"):
            continue
        if options.get(name) not in (None, 0, "0", getattr(defaults, name, None)):
            yield f"{name} has no effect on this crawl. {advice}"
    queue = _queue_class(options)
    if options.get("SCHEDULER_QUEUE_CLASS") and (not queue or queue.__module__ != queues.__name__):
        yield (
            "SCHEDULER_QUEUE_CLASS names a class whose code is never run. Use PriorityQueue, "
            "FifoQueue or LifoQueue of scrapy_nhsa.queue, and order requests by their priority."
        )
    try:
        params = options.settings.getdict("REDIS_PARAMS")
    except (TypeError, ValueError):
        return  # Connecting names the mistake.
    if "redis_cls" in params:
        yield (
            "The redis_cls of REDIS_PARAMS has no effect on the scheduler. For Sentinel or "
            "Cluster, set REDIS_URL to a redis+sentinel:// or redis+cluster:// URL."
        )
    if options.flag("NHSA_PROXY_ENABLED") and not _lists_proxy_middleware(options):
        yield (
            "NHSA_PROXY_ENABLED is set, but requests go direct: the scheduler alone brings no "
            "ProxyMiddleware. Set ADDONS = {'scrapy_nhsa.Addon': 500}."
        )
    if "scrapy_redis.dupefilter.RFPDupeFilter" in _lineage(options.settings["DUPEFILTER_CLASS"]):
        yield (
            "DUPEFILTER_CLASS is still scrapy-redis's, which here forgets everything when a "
            "worker closes. Use scrapy_nhsa.dupefilter.RFPDupeFilter."
        )
    if not uses_scrapy_redis_names(options):
        return
    if options.get("SCHEDULER_PERSIST") is None:
        yield (
            "SCHEDULER_PERSIST is not set. Unlike in scrapy-redis it is on, so the next run skips "
            "the pages of this one. Set it to True or False."
        )
    named = any(options.get(f"REDIS_{name}") is not None for name in ("URL", "HOST", "PORT", "DB"))
    named |= bool(params.keys() & {"url", "host", "port", "db", "unix_socket_path"})
    if not named and RunSpec.of(spider).private_redis:
        yield (
            "No Redis is named, so this crawl runs a private one, where scrapy-redis would use "
            "the local one. For that, set REDIS_URL to redis://localhost:6379."
        )


def _lists_proxy_middleware(options: Options) -> bool:
    return any(
        order is not None and "scrapy_nhsa.middlewares.ProxyMiddleware" in _lineage(name)
        for name, order in options.settings.getdict("DOWNLOADER_MIDDLEWARES").items()
    )


def _lineage(component: Any) -> set[str]:
    """The full names of a class and of its bases."""
    return {global_object_name(cls) for cls in getattr(load_object(component), "__mro__", ())}


def _queue_class(options: Options) -> type[queues.Base] | None:
    named: Any = options.get("SCHEDULER_QUEUE_CLASS", queues.PriorityQueue)
    if isinstance(named, str):  # scrapy-redis itself may be gone.
        named = named.replace("scrapy_redis.queue.", f"{queues.__name__}.")
    with suppress(ImportError, NameError, TypeError, ValueError):
        if issubclass(cls := load_object(named), queues.Base):
            return cls  # type: ignore[no-any-return]
    return None
