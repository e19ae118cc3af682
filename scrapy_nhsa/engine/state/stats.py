"""Keeps a worker's Scrapy stats and the run's in step, so that the run has one total."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeGuard

from scrapy.statscollectors import StatsCollector

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.engine.codec import values
from scrapy_nhsa.leases.ops import MergeRule, MergeStats

_WRITERS: dict[str, MergeRule] = {"set_value": "set", "max_value": "max", "min_value": "min"}
_OF_ONE_PROCESS = re.compile(r"^memusage/|^elapsed_time_seconds$|^finish_|_per_minute$")
_FEW = 200
_SECONDS = 0.5


class SharedStats:
    """Sends the stats that have changed, each with the rule by which Redis merges it.

    Counts add up, and `max_value` and `min_value` keep the extreme. Of times the latest is kept,
    but for `start_time`. Of anything else, the last written.
    """

    def __init__(self, stats: StatsCollector, run: str | None) -> None:
        """`run` is the run's id, which is its start. Without it, the worker sees only its own."""
        self.wants_totals = bool(run) and stats.get_stats() is stats.get_stats()
        self._stats = stats
        self._start_time = datetime.fromtimestamp(int(run) / 1000, UTC) if run else None
        self._sent: dict[str, Any] = {}
        self._rules: dict[str, MergeRule] = {}
        self._from_others: dict[str, float] = {}
        self._sent_at = 0.0
        self._at_opening: dict[str, Any] = {}
        for method, rule in _WRITERS.items():
            write = partial(self._write, getattr(stats, method), rule)
            vars(stats).update({method: write, f"_cached_{method}": write})  # Scrapy reads either.
        if started := stats.get_value("start_time"):
            stats.set_value("start_time", started)

    def own(self, name: str) -> float:
        """This worker's share of a count."""
        return float(self._stats.get_value(name, 0) - self._from_others.get(name, 0))

    def note_opening(self) -> None:
        self._at_opening = dict(self._stats.get_stats())

    def start_over(self) -> None:
        """Go back to the stats of `note_opening`. An old count could close the spider too soon."""
        self._stats.set_stats(dict(self._at_opening))
        self._sent, self._from_others = {}, {}

    def changes(self, *, has_ops: bool = False, now: bool = False) -> MergeStats | None:
        """What to send. A few stats go with every batch of operations, and many twice a second."""
        stats = self._stats.get_stats()
        is_due = time.monotonic() - self._sent_at > _SECONDS
        if not (now or is_due or (has_ops and len(stats) <= _FEW)):
            return None
        self._sent_at, changes = time.monotonic(), []
        for name, value in stats.items():
            before = self._sent.get(name)
            if type(value) is int and value == before:
                continue
            rule = self._rule(name, value)
            sent: Any = value if _is_number(value) else _text(value)
            if sent != before:
                self._sent[name] = sent
                if rule == "add" and _is_number(before):
                    sent -= before
                changes.append((redact(str(name)), rule, str(sent)))
        return MergeStats(changes) if changes else None

    def receive(self, texts: Mapping[str, str]) -> None:
        """Add what other workers have counted. `texts` must include all that was sent."""
        stats = self._stats.get_stats()
        for name, total in read_stats(texts).items():
            if _OF_ONE_PROCESS.search(name) or name == "start_time":
                continue
            mine, before = stats.get(name), self._sent.get(name, 0)
            if name not in stats:
                stats[name], self._sent[name] = total, total if _is_number(total) else texts[name]
                if _is_number(total):
                    self._from_others[name] = total
            elif _is_number(total) and _is_number(mine) and _is_number(before):
                if (rule := self._rule(name, mine)) == "add":
                    stats[name] += total - before
                    self._from_others[name] = self._from_others.get(name, 0) + total - before
                    self._sent[name] = total
                elif rule != "set":
                    stats[name] = max(mine, total) if rule == "max" else min(mine, total)

    def _write(
        self,
        write: Callable[..., None],
        rule: MergeRule,
        key: str,
        value: Any,
        *rest: Any,
        **more: Any,
    ) -> None:
        if key == "start_time" and self._start_time:
            value, self._start_time = self._start_time, None
        if rule != "set" or not _is_number(value) or value:  # A 0 only begins a count.
            self._rules[key] = rule
        write(key, value, *rest, **more)

    def _rule(self, name: str, value: object) -> MergeRule:
        if isinstance(value, datetime):
            return "min" if str(name).endswith("start_time") else "max"
        if not _is_number(value):
            return "set"
        return "max" if _OF_ONE_PROCESS.search(str(name)) else self._rules.get(name, "add")


def read_stats(texts: Mapping[str, str]) -> dict[str, Any]:
    """The values in the result of `RunAdmin.stats`, without those that cannot be read here."""
    stats = {}
    for name, text in texts.items():
        with suppress(values.CodecError):
            stats[name] = values.loads(text)
    return stats


def _is_number(value: object) -> TypeGuard[float]:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _text(value: object) -> str:
    try:
        return values.dumps(value.astimezone(UTC) if isinstance(value, datetime) else value)
    except values.CodecError:
        return values.dumps(repr(value))
