"""The Scrapy components and settings that a site's spider brings with it."""

from scrapy.settings import BaseSettings
from scrapy.utils.misc import load_object

from scrapy_nhsa.sites.forwarding import ForwardingMiddleware
from scrapy_nhsa.sites.logs import LogFormatter
from scrapy_nhsa.sites.outdated import OutdatedListMiddleware
from scrapy_nhsa.sites.politeness import PolitenessMiddleware

_MIDDLEWARES = {OutdatedListMiddleware: 90, PolitenessMiddleware: 560, ForwardingMiddleware: 582}


def install(settings: BaseSettings) -> None:
    """Add each middleware, unless the project names it or a subclass, if only to turn it off."""
    listed = settings.getdict("DOWNLOADER_MIDDLEWARES")
    named = [each for each in map(load_object, listed) if isinstance(each, type)]
    for cls, order in _MIDDLEWARES.items():
        if not any(issubclass(each, cls) for each in named):
            listed[_path(cls)] = order
    _overrule(settings, "DOWNLOADER_MIDDLEWARES", listed)
    settings.set("LOG_FORMATTER", _path(LogFormatter), "command")
    settings.set("METAREFRESH_MAXDELAY", 10, "command")  # A page that stays longer is to be read.
    # A callback yields one thing at most, and Scrapy would start 100 tasks to take it.
    settings.set("CONCURRENT_ITEMS", 1, "command")
    if not settings.getbool("REMOTE_CONTROL_ENABLED"):  # Scrapy would import aiohttp to learn that.
        extensions = settings.getdict("EXTENSIONS_BASE")
        extensions.pop("scrapy.extensions.remote_control.RemoteControl", None)
        settings.set("EXTENSIONS_BASE", extensions, "command")


def guard(settings: BaseSettings) -> None:
    """Send every request through the task service's check of its address."""
    handlers = dict.fromkeys(("http", "https"), "scrapy_nhsa.tasks.download.GuardedHandler")
    _overrule(settings, "DOWNLOAD_HANDLERS", settings.getdict("DOWNLOAD_HANDLERS") | handlers)


def _overrule(settings: BaseSettings, name: str, value: object) -> None:
    """Set it above its present priority, at which `scrapy crawl` would put the project's back."""
    settings.set(name, value, (settings.getpriority(name) or 0) + 1)


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"
