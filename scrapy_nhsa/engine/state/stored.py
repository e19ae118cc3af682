"""Remembers what pipelines have stored, so that a run that starts over does not store it again."""

import hashlib
import re
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from scrapy_nhsa.engine.codec import items
from scrapy_nhsa.engine.codec.classes import CodecError
from scrapy_nhsa.leases.replies import RunSnapshot

_BEFORE_STATE = 1000
"""How many items a worker remembers in case its spider turns out to keep state."""
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?|\b[12]\d{9}(?:\.\d+|\d{3})?\b")
_JUST_NOW_SECONDS = 60


class StoredItems:
    """The items that a pipeline has stored for good, as one shared digest each."""

    def __init__(self, run: Callable[[], RunSnapshot], keeps_state: Callable[[], bool]) -> None:
        self.run, self._keeps_state = run, keeps_state
        self._new: dict[int, list[str]] = {}
        self._texts: dict[str, str] = {}
        self._counted: set[str] = set()
        self._earlier: Counter[str] = Counter()
        self._attempt = 0
        self._is_counted = True
        self._left = _BEFORE_STATE

    def digest(self, pipeline: str, item: Any) -> str | None:
        """The item's digest. None if there is no need to remember the item, or no way to."""
        self._left -= 1
        if self._left >= 0 or self._keeps_state():
            with suppress(CodecError):
                text = without_recent_times(items.dumps(item, for_export=True), time.time())
                data = f"{pipeline} {text}".encode(errors="replace")
                return hashlib.sha256(data).hexdigest()[:16]
        return None

    def take(self, digest: str | None) -> bool:
        """Whether an earlier attempt stored it. That is true as often as it was stored."""
        if (attempt := self.run().attempt) != self._attempt:
            self._attempt, self._is_counted = attempt, False
            self._counted, self._earlier = set(), Counter()
        if not self._is_counted:
            self._is_counted = True
            for name in self._texts.keys() - self._counted:
                if int(name.partition(":")[0]) < attempt:
                    self._counted.add(name)
                    self._earlier.update(self._texts[name].split())
        if digest is None or not self._earlier[digest]:
            return False
        self._earlier[digest] -= 1
        return True

    def unless_altered(self, digest: str, pipeline: str, result: Any, matters: bool) -> list[str]:
        """A pipeline cannot be passed by for an item if what it makes of that is needed."""
        return [] if matters and self.digest(pipeline, result) != digest else [digest]

    def add(self, digests: list[str]) -> None:
        if digests:
            self._new.setdefault(self.run().attempt, []).extend(digests)

    def take_changes(self) -> dict[str, str]:
        if not (self._new and self._keeps_state()):
            return {}
        new, self._new = self._new, {}
        return {f"{attempt}:{secrets.token_hex(6)}": " ".join(new[attempt]) for attempt in new}

    def apply(self, name: str, text: str) -> None:
        self._texts[name] = text
        self._is_counted &= int(name.partition(":")[0]) >= self._attempt


def without_recent_times(text: str, since: float) -> str:
    """Leave out the times from `since` to now, as an item that is made again has others."""

    def unless_recent(found: re.Match[str]) -> str:
        word, moments = found[0], []
        if "-" not in word:
            moments = [float(word[:10])]
        else:
            with suppress(ValueError, OverflowError):
                moment = datetime.fromisoformat(word)
                moments = [moment.timestamp(), moment.replace(tzinfo=UTC).timestamp()]
        start, end = since - _JUST_NOW_SECONDS, time.time() + _JUST_NOW_SECONDS
        return "" if any(start < each < end for each in moments) else word

    return _TIME.sub(unless_recent, text)
