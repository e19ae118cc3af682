"""Spares the making of log records that no handler wants.

Scrapy's loggers take every level, and `LOG_LEVEL` is applied by its handler. So two records are
made for each page, only to be dropped.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

_BUSY = ("scrapy.core.engine", "scrapy.core.scraper")


@contextmanager
def only_wanted_records() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in _BUSY]
    for logger in loggers:
        vars(logger).setdefault("isEnabledFor", partial(_is_wanted, logger))
    try:
        yield
    finally:
        for logger in loggers:
            if getattr(logger.isEnabledFor, "func", None) is _is_wanted:
                del vars(logger)["isEnabledFor"]


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    """Whether a filter or a handler would see a record of `level`. They can change at any time."""
    if not type(logger).isEnabledFor(logger, level):
        return False
    if level > logging.DEBUG or logger.filters:
        return True
    above: logging.Logger | None = logger
    while above:
        for handler in above.handlers:
            if handler.level <= level:
                return True
        above = above.parent if above.propagate else None
    return False
