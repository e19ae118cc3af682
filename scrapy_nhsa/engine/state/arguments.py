"""Finds a spider's arguments, which all workers of a run must share, and the label of its job."""

import dis
import hashlib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from typing import Any
from uuid import UUID

from scrapy import Spider
from scrapy.crawler import Crawler

from scrapy_nhsa.core.crawl_arguments import arguments_of
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.keys import AUTO_JOB, JOB_LABEL, read_job

SCALARS = (str, bytes, int, float, Decimal, date, time, timedelta, UUID, PurePath, Enum, range)


class Arguments:
    """What a crawler's spider was given."""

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
        spider, given = self._crawler.spider, self._given
        assert spider
        return {
            name: text
            for name, value in (_stored_arguments(spider) if given is None else given).items()
            if not name.startswith("_") and (text := _written(value))  # Scrapyd adds `_job`.
        }


def _stored_arguments(spider: Spider) -> dict[str, Any]:
    """The attributes that seem to be arguments, in a script whose settings lack the add-on.

    There `crawl()` is called before this package is loaded, and a spider with other arguments must
    still not resume the run. What the spider's own code assigns is left out, as it may differ
    between processes, unless `__init__` has a parameter of that name. `start_urls` stands in for
    a parameter that is used and not stored.
    """
    attributes, assigned = vars(spider), set(assigned_names(type(spider).__mro__))
    arguments = {name: value for name, value in attributes.items() if name not in assigned}
    for name, parameter in inspect.signature(type(spider).__init__).parameters.items():
        if name in ("self", "name") or parameter.kind.name.startswith("VAR_"):
            continue
        if name not in attributes:
            arguments["start_urls"] = getattr(spider, "start_urls", None) or None
        elif _written(attributes[name]) != _written(parameter.default):
            arguments[name] = attributes[name]
    return arguments


def assigned_names(classes: Iterable[type]) -> Iterator[str]:
    """The names after which any method of the classes writes `.name = ...`."""
    for base in classes:
        for member in vars(base).values():
            if inspect.isfunction(function := getattr(member, "__func__", member)):
                steps = dis.get_instructions(inspect.unwrap(function))
                yield from (step.argval for step in steps if step.opname == "STORE_ATTR")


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
