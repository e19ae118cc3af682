"""Keeps Python's garbage collector from walking through the imported modules during a crawl.

A fast crawl sets off a full collection every second or so, and nearly all that it visits has been
there since the process started.
"""

import gc

from scrapy import signals
from scrapy.crawler import Crawler

from scrapy_nhsa.core.options import Options

_are_imports_spared = False


def spare_imports() -> None:
    """Leave the objects that exist now out of all collections, those of Python's exit too.

    Call it before a project's code is loaded: a file that one of them holds might never be closed.
    """
    global _are_imports_spared
    _are_imports_spared = True
    gc.freeze()


def spare_old_objects(crawler: Crawler) -> None:
    """Leave the objects that exist now out of collections, until the crawler's spider closes."""
    if not _are_imports_spared and Options(crawler.settings).flag("NHSA_SPEED_UPS", True):
        gc.freeze()
        crawler.signals.connect(_include_old_objects, signals.spider_closed)


def _include_old_objects() -> None:
    gc.unfreeze()
