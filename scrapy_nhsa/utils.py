"""The names of `scrapy_redis.utils`."""

from scrapy_nhsa.compat.text import bytes_to_str, convert_bytes_to_str, is_dict

__all__ = ["bytes_to_str", "convert_bytes_to_str", "is_dict"]
