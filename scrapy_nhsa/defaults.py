"""The names of `scrapy_redis.defaults`."""

from scrapy_nhsa.compat.defaults import *  # noqa: F403
