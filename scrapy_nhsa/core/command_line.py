"""Reads the `scrapy` command that this process runs. Scrapy tells its components nothing of it."""

import sys
from itertools import pairwise
from pathlib import Path

_PROGRAMS = ("scrapy", "scrapy.cmdline", "scrapyd.runner")


def is_inspection_command() -> bool:
    """Whether this is `scrapy shell` or the like, which must not take a live crawl's requests."""
    return _command() in ("shell", "fetch", "view", "parse", "check")


def is_crawl_command() -> bool:
    """Whether this is `scrapy crawl` or `runspider`, and not a script that goes on afterwards."""
    return _command() in ("crawl", "runspider")


def _command() -> str | None:
    words = [Path(word).name for word in sys.orig_argv if not word.startswith("-")]
    return next((word for program, word in pairwise(words[:4]) if program in _PROGRAMS), None)
