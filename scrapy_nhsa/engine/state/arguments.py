"""Finds a spider's arguments, which all workers of a run must share, and the label of its job."""

import hashlib
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from typing import Any
from uuid import UUID

from scrapy.crawler import Crawler

from scrapy_nhsa.core.crawl_arguments import arguments_of
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.keys import AUTO_JOB, JOB_LABEL, read_job

SCALARS = (str, bytes, int, float, Decimal, date, time, timedelta, UUID, PurePath, Enum, range)


class Arguments:
    """What a crawler's spider was given.

    That is unknown only in a script whose own settings do not name the add-on.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @property
    def public(self) -> Mapping[str, Any]:
        """The spider's `run_arguments`, or else a digest of each: one may be a password."""
        declared: Mapping[str, Any] | None = getattr(self._crawler.spider, "run_arguments", None)
        if declared is not None:
            return declared
        return {name: "#" + _digest(text)[:6] for name, text in self._texts.items()}

    @cached_property
    def job(self) -> str:
        """`NHSA_JOB`, with `auto` replaced by a digest of the arguments, or by Scrapyd's job."""
        if (job := read_job(Options(self._crawler.settings))) != AUTO_JOB:
            return job
        if self._given is None:
            raise SettingError(
                "NHSA_JOB=auto needs the spider's arguments. Give the script's own settings "
                "ADDONS = {'scrapy_nhsa.Addon': 500}, or give NHSA_JOB a label."
            )
        if self._texts:
            return self.label
        job = str((arguments_of(self._crawler) or {}).get("_job", ""))
        return job if not job or JOB_LABEL.fullmatch(job) else _digest(ascii(job))[:12]

    @property
    def label(self) -> str:
        """A label for a job, which is the same for equal arguments."""
        return _digest(ascii(sorted(self._texts.items())))[:12]

    @property
    def _given(self) -> Mapping[str, Any] | None:
        return getattr(self._crawler.spider, "run_arguments", arguments_of(self._crawler))

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {
            name: text
            for name, value in (self._given or {}).items()
            if not name.startswith("_") and (text := _written(value))  # Scrapyd adds `_job`.
        }


def _written(value: object) -> str:
    """Text that is the same for equal values in every process. Empty for None and live objects."""
    if isinstance(value, SCALARS):
        return ascii(value)
    if isinstance(value, Mapping):
        parts = sorted(f"{_written(key)}: {_written(part)}" for key, part in value.items())
    elif isinstance(value, set | frozenset):
        parts = sorted(map(_written, value))
    elif isinstance(value, list | tuple):
        parts = list(map(_written, value))
    else:
        return ""
    return f"[{', '.join(parts)}]"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
