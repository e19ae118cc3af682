"""Scrapy components on Redis: many machines share one crawl, and no page is lost."""

from typing import Any

from scrapy_nhsa.addon import Addon

__all__ = ["Addon"]


def __getattr__(name: str) -> Any:
    """scrapy-redis's two functions, imported late: every `scrapy` command loads this module."""
    if name in ("get_redis", "get_redis_from_settings"):
        from scrapy_nhsa.compat import clients

        return getattr(clients, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
