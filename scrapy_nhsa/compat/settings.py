"""Gives scrapy-redis's settings their meaning, or says what to do instead."""

from contextlib import suppress
from typing import Any

from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_nhsa import defaults, queue
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.engine import Order

_NAME_THE_KEYS = "Only `migrate` reads it. To name the keys, set NHSA_KEY_PREFIX."
_WITHOUT_EFFECT = {
    "SCHEDULER_QUEUE_KEY": _NAME_THE_KEYS,
    "SCHEDULER_DUPEFILTER_KEY": _NAME_THE_KEYS,
    "SCHEDULER_SERIALIZER": "Only `migrate` reads it. Requests are stored as JSON.",
    "SCHEDULER_IDLE_BEFORE_CLOSE": "A worker waits as long as any other has work. To wait "
    "longer, set NHSA_KEEP_WAITING, or MAX_IDLE_TIME_BEFORE_CLOSE for a RedisSpider.",
    "REDIS_START_URLS_BATCH_SIZE": "Set the spider's redis_batch_size instead.",
}


def advice(options: Options) -> dict[str, str]:
    """For each setting that does not mean what it did in scrapy-redis, what to do."""
    found = {
        name: text
        for name, text in _WITHOUT_EFFECT.items()
        if options.get(name) not in (None, 0, "0", getattr(defaults, name, None))
    }
    params = options.settings.getdict("REDIS_PARAMS")
    is_queue_ours = getattr(_queue_class(options), "__module__", None) == queue.__name__
    if options.get("SCHEDULER_QUEUE_CLASS") and not is_queue_ours:
        found["SCHEDULER_QUEUE_CLASS"] = (
            "Its code is never run. Name a class of scrapy_nhsa.queue, and order by priority."
        )
    if "redis_cls" in params:
        found["REDIS_PARAMS"] = (
            "The scheduler ignores redis_cls. Give REDIS_URL as redis+sentinel:// or "
            "redis+cluster://."
        )
    if "scrapy_redis.dupefilter.RFPDupeFilter" in _filter_classes(options):
        found["DUPEFILTER_CLASS"] = (
            "It is still scrapy-redis's. Name scrapy_nhsa.dupefilter.RFPDupeFilter."
        )
    if not params.keys() & {"url", "host", "port", "db", "unix_socket_path"} and all(
        options.get(f"REDIS_{name}") is None for name in ("URL", "HOST", "PORT", "DB")
    ):
        found["REDIS_URL"] = (
            "Unset, a plain spider runs a private server. Set it to redis://localhost:6379."
        )
    return found


def is_scrapy_redis_project(options: Options) -> bool:
    """Whether the project names a filter or a queue as one written for scrapy-redis does."""
    return bool(options.get("SCHEDULER_QUEUE_CLASS")) or any(
        name.endswith(".RFPDupeFilter") and name.startswith(("scrapy_nhsa.", "scrapy_redis."))
        for name in _filter_classes(options)
    )


def queue_order(options: Options) -> Order | None:
    """The order of scrapy-redis's queue class, in a project that was written for that."""
    if not is_scrapy_redis_project(options):
        return None
    cls = _queue_class(options) or queue.PriorityQueue
    return Order(cls.lifo, cls.by_priority)


def _filter_classes(options: Options) -> set[str]:
    """The full names of `DUPEFILTER_CLASS` and of its bases."""
    with suppress(ImportError):  # scrapy-redis itself may be gone.
        cls = load_object(options.settings["DUPEFILTER_CLASS"])
        return set(map(global_object_name, getattr(cls, "__mro__", ())))
    return {options.settings["DUPEFILTER_CLASS"]}


def _queue_class(options: Options) -> type[queue.Base] | None:
    named: Any = options.get("SCHEDULER_QUEUE_CLASS")
    if isinstance(named, str):
        named = named.replace("scrapy_redis.queue.", f"{queue.__name__}.")
    with suppress(ImportError, NameError, TypeError, ValueError):
        if issubclass(cls := load_object(named), queue.Base):
            return cls  # type: ignore[no-any-return]
    return None
