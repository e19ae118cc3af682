"""The add-on: one line that turns the components on."""

import logging

from scrapy.settings import BaseSettings, Settings
from scrapy.utils.misc import load_object

from scrapy_nhsa.core.command_line import is_inspection_command
from scrapy_nhsa.core.crawl_arguments import record_arguments
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.tls import provide_roots

logger = logging.getLogger(__name__)

_SCHEDULER = "scrapy_nhsa.scheduler.Scheduler"


class Addon:
    """The Scrapy add-on that turns on the four components. The project's own settings win."""

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        """Have the spider's arguments recorded. This is Scrapy's only call before it is made."""
        record_arguments()

    def update_settings(self, settings: Settings) -> None:
        from scrapy_nhsa.proxies.settings import is_pool_on

        provide_roots()
        _add(settings, "DOWNLOADER_MIDDLEWARES", "scrapy_nhsa.middlewares.ProxyMiddleware", 585)
        if is_pool_on(Options(settings)):  # Or a proxy could answer in any site's name.
            settings.set("DOWNLOAD_VERIFY_CERTIFICATES", True, "addon")
        if is_inspection_command():
            return
        settings.set("SCHEDULER", _SCHEDULER, "addon")
        # Not issubclass, which any scheduler passes.
        if load_object(_SCHEDULER) not in load_object(settings["SCHEDULER"]).__mro__:
            logger.warning(
                "SCHEDULER is set to %s, which overrides the scrapy-nhsa add-on: this crawl is not "
                "shared through it. To share it, remove that setting.",
                settings["SCHEDULER"],
            )
            return
        settings.set("DUPEFILTER_CLASS", "scrapy_nhsa.dupefilter.DupeFilter", "addon")
        settings.set("ITEM_PROCESSOR", "scrapy_nhsa.engine.items.routing.ItemProcessor", "addon")
        add_stats_extension(settings)


def add_stats_extension(settings: Settings) -> None:
    _add(settings, "EXTENSIONS", "scrapy_nhsa.extensions.StatsExtension", 500)


def _add(settings: Settings, name: str, component: str, order: int) -> None:
    """Unless the project lists the component, or a subclass."""
    cls, listed = load_object(component), settings.getdict(name)
    for other in listed:
        if listed[other] is None and other in (cls, component):
            return
        if listed[other] is not None and cls in getattr(load_object(other), "__mro__", ()):
            return
    settings[name][component] = order
