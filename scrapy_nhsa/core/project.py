"""Finds the spiders and settings of the Scrapy project that a command runs in."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options


def default_spider(options: Options) -> str:
    """The spider that a command means when it names none: the project's only one, or `nhsa`."""
    try:
        names = get_spider_loader(options.settings).list()
    except Exception as error:  # Importing runs the project's own code.
        raise SettingError(
            f"Name the spider, as the project's spiders cannot be imported: {error}"
        ) from error
    return names[0] if len(names) == 1 else "nhsa"


def spider_names(options: Options) -> list[str]:
    """The names of the project's spiders; none, if they cannot be imported."""
    with suppress(Exception):  # Importing runs the project's own code.
        return get_spider_loader(options.settings).list()
    return []


def load_spider(options: Options, name: str) -> type[Spider]:
    """Return the project's spider of this name, or raise SettingError that says what to do."""
    try:
        return get_spider_loader(options.settings).load(name)
    except KeyError:
        known = spider_names(options)
    except (ImportError, SyntaxError) as error:
        raise SettingError(f"the project's spiders cannot be imported: {error}") from error
    problem = f"there is no spider {name!r}"
    if known:
        problem += f"; the project has: {', '.join(known)}"
    if name == "nhsa" or not known:
        problem += (
            "; run this in the NHSA project's folder, "
            "or write that project with `scrapy nhsa init DIR`"
        )
    raise SettingError(problem)


def refuse_shadowed(options: Options) -> None:
    """Raise SettingError if Python takes the project's settings or spiders from elsewhere.

    Scrapy puts the project's folder last on the path, so a command could act on another project.
    """
    if not (config := closest_scrapy_cfg()):
        return
    modules = [
        os.environ.get("SCRAPY_SETTINGS_MODULE"),
        *options.settings.getlist("SPIDER_MODULES"),
    ]
    for top in (name.partition(".")[0] for name in modules if name):
        own = Path(config).resolve().parent / top
        places = [x.resolve() for x in (own, own.with_suffix(".py")) if _is_code(x)]
        if places and (spec := find_spec(top)):
            found = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
            if found.resolve() not in places:
                raise SettingError(
                    f"Python imports {top!r} from {found}, not from this project;"
                    f" take {found.parent} out of PYTHONPATH, or put {own.parent} before it"
                )


def _is_code(path: Path) -> bool:
    return path.is_file() or any(path.glob("*.py"))


def crawl_settings(options: Options, spider: type[Spider]) -> Settings:
    """The settings that a crawl of `spider` would have, with its own and those of add-ons."""
    crawler = Crawler(spider, Settings(options.settings))
    crawler.addons.load_settings(crawler.settings)
    return crawler.settings


def overruled(settings: BaseSettings, values: Mapping[str, Any]) -> Settings:
    """A copy of `settings` in which these values stand in place of the project's."""
    copy = Settings(settings)
    for name, value in values.items():
        copy.pop(name, None)  # Or a dict would be merged with the project's.
        copy.set(name, value, "cmdline")
    return copy


def typed_settings(settings: BaseSettings) -> list[str]:
    """Return the settings that were given with `-s`, as options for another `scrapy` command."""
    typed = []
    for name, value in settings.items():
        if settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]:
            text = json.dumps(value.copy_to_dict()) if isinstance(value, BaseSettings) else value
            typed.append(f"--set={name}={text}")
    return typed
