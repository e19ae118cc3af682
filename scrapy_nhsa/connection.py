"""The names of `scrapy_redis.connection`."""

from scrapy_nhsa.compat.clients import get_redis, get_redis_from_settings

from_settings = get_redis_from_settings

__all__ = ["from_settings", "get_redis", "get_redis_from_settings"]
