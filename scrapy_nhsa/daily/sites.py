"""Finds the sites of a project: its spiders that are a `SiteSpider`."""

import importlib
import pkgutil
from dataclasses import dataclass, field

from scrapy import Spider
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.spider import iter_spider_classes

from scrapy_nhsa.archive.model import DEFAULT_SPIDER
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.project import load_spider
from scrapy_nhsa.sites.spider import SiteSpider


@dataclass(slots=True)
class Sites:
    """The site spiders of a project."""

    spiders: dict[str, type[SiteSpider]]
    """By name, with NHSA first."""
    broken: dict[str, str] = field(default_factory=dict)
    """Why a spider's file cannot be imported, by the file's name without `.py`."""


def find_sites(options: Options) -> Sites:
    """Look anew, so that a service finds a site that was added. SettingError if there is none."""
    importlib.invalidate_caches()
    broken: dict[str, str] = {}
    try:
        loader = get_spider_loader(options.settings)
        found = [loader.load(name) for name in loader.list()]
    except Exception:  # Importing runs the project's own code.
        found = []
        for package in options.settings.getlist("SPIDER_MODULES"):
            found += _import_each(package, broken)
    found.sort(key=lambda spider: (spider.name != DEFAULT_SPIDER, spider.name))
    spiders = {spider.name: spider for spider in found if issubclass(spider, SiteSpider)}
    if not spiders:
        load_spider(options, DEFAULT_SPIDER)  # It says what is wrong.
        raise SettingError("the project has no site; add one with `scrapy nhsa add URL`")
    return Sites(spiders, broken)


def _import_each(name: str, broken: dict[str, str]) -> list[type[Spider]]:
    """Scrapy's loader gives up on all spiders at the first file that it cannot import."""
    try:
        module = importlib.import_module(name)
    except Exception as error:
        broken[name.rpartition(".")[2]] = f"{name} cannot be imported: {error}"
        return []
    found = [*iter_spider_classes(module)]
    for inner in pkgutil.iter_modules(getattr(module, "__path__", ())):
        found += _import_each(f"{name}.{inner.name}", broken)
    return found
