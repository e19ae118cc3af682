"""Turns one worker's Scrapy stats into changes to the run's."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine.codec import values
from scrapy_nhsa.leases.ops import MergeRule, MergeStats

_HIGHEST = re.compile(r"(^|[/_])max$|^memusage/|^elapsed_time_seconds$")
_LOWEST = re.compile(r"(^|[/_])min$|(^|[/_])start_time$")


class StatsChanges:
    """Finds the stats that have changed, each with the rule by which Redis merges it.

    Numbers add up, but for the extremes. Of times the latest is kept, but for `start_time`. Of
    anything else, the last written.
    """

    def __init__(self) -> None:
        self._sent: dict[str, Any] = {}

    def op(self, stats: Mapping[str, Any]) -> MergeStats | None:
        changes = []
        for name, value in stats.items():
            rule = _rule(str(name), value)
            now = value if rule == "add" else _text(value)
            before = self._sent.get(name)
            if now != before:
                self._sent[name] = now
                if rule == "add":
                    now = repr(value - (before if isinstance(before, int | float) else 0))
                changes.append((redact(str(name)), rule, now))
        return MergeStats(changes) if changes else None


def read_stats(texts: Mapping[str, str]) -> dict[str, Any]:
    """The values in the result of `RunAdmin.stats`, without those that cannot be read here."""
    stats = {}
    for name, text in texts.items():
        with suppress(values.CodecError):
            stats[name] = values.loads(text)
    return stats


def _rule(name: str, value: object) -> MergeRule:
    number = type(value) is int or (type(value) is float and math.isfinite(value))
    if not number and not isinstance(value, datetime):
        return "set"
    if _LOWEST.search(name):
        return "min"
    return "add" if number and not _HIGHEST.search(name) else "max"


def _text(value: object) -> str:
    try:
        return values.dumps(value.astimezone(UTC) if isinstance(value, datetime) else value)
    except values.CodecError:
        return values.dumps(repr(value))
