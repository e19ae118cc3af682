"""The names of `scrapy_redis.picklecompat`."""

from scrapy_nhsa.compat.pickles import dumps, loads

__all__ = ["dumps", "loads"]
