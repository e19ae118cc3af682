"""Scrapy components on Redis: many machines share one crawl, and no page is lost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scrapy_nhsa.core.redact import redact_logged_settings

if TYPE_CHECKING:
    from scrapy_nhsa.addon import Addon

__all__ = ["Addon"]

redact_logged_settings()  # On import, as Scrapy logs them before it builds most components.

_MODULES = {
    "Addon": "scrapy_nhsa.addon",
    "get_redis": "scrapy_nhsa.connection",
    "get_redis_from_settings": "scrapy_nhsa.connection",
}


def __getattr__(name: str) -> Any:
    """Import a public name at its first use: a process that only reads a file needs no Scrapy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
