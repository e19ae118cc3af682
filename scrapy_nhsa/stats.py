"""The names of `scrapy_redis.stats`."""

from scrapy_nhsa.compat.collector import RedisStatsCollector

__all__ = ["RedisStatsCollector"]
