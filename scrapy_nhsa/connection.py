"""scrapy-redis's clients for a project's own code. They never lead to the private server."""

from typing import Any
from urllib.parse import urlsplit

from redis import Redis
from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_nhsa import defaults
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import connect


def get_redis(*, url: str | None = None, redis_cls: Any = Redis, **params: Any) -> Redis:
    """A client that connects when it is first used."""
    cls = load_object(redis_cls)
    client: Redis = cls.from_url(url, **params) if url else cls(**params)
    return client


def get_redis_from_settings(settings: BaseSettings) -> Redis:
    """A client of the server that the settings name, or else of localhost:6379."""
    options = Options(settings)
    params: dict[str, Any] = defaults.REDIS_PARAMS | settings.getdict("REDIS_PARAMS")
    given = {
        "url": options.text("REDIS_URL"),
        "host": options.text("REDIS_HOST"),
        "port": options.integer("REDIS_PORT", 0),
        "db": options.integer("REDIS_DB", 0),
        "encoding": options.text("REDIS_ENCODING"),
        "decode_responses": options.flag("REDIS_DECODE_RESPONSES"),
    }
    params |= {name: value for name, value in given.items() if value}
    scheme = urlsplit(params.get("url") or "").scheme
    if "+" in scheme:  # Sentinel or Cluster
        return connect(options, private=False).client
    if scheme == "unix":
        for name in ("host", "port"):
            params.pop(name, None)
    return get_redis(**params)


from_settings = get_redis_from_settings
