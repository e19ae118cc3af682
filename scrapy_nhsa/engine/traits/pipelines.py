"""Judges how a pipeline keeps its items, and so where it may run."""

from dataclasses import dataclass, replace
from typing import Any

from scrapy.pipelines.media import MediaPipeline

from scrapy_nhsa.engine.state.snapshot import is_framework
from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.reading import phases
from scrapy_nhsa.engine.traits.script import keeps_for_script
from scrapy_nhsa.engine.traits.writes import Writes


@dataclass(frozen=True, slots=True)
class Traits:
    """How a pipeline keeps its items. The defaults are those of one that only changes them."""

    reason: str | None = None
    """Why it must run on one worker, fed from the journal. None if it may run on each."""
    stores: bool = False
    """Whether what it has stored outlives it, so that its successor need not replay that."""
    delays: bool = False
    """Whether it may store an item only after it has returned it."""
    buffers: frozenset[str] = frozenset()
    """The attributes in which it gathers a batch. Once they are emptied, all is stored."""
    alters: bool = False
    """Whether it may change or drop an item."""
    appends: bool = False
    """Whether it stores by adding to an open file."""


def traits_of(cls: Any, spider: object = None) -> Traits:
    found = _examine(cls, spider) if isinstance(cls, type) else Traits("is not a class")
    declared = getattr(cls, "writes_through", None)
    if declared:
        return Traits(stores=found.stores or found.reason is not None, alters=found.alters)
    if isinstance(cls, type) and keeps_for_script(cls):
        return Traits("may keep items for its script")
    if declared is None or found.reason:
        return found
    return replace(found, reason="has writes_through = False")


def _examine(cls: type, spider: object) -> Traits:
    opening, working, closing = phases(cls)
    writes = Writes(working, opening, closing, spider)
    containers = (opening.emptied | working.emptied) & working.names
    state = sorted(working.changed - writes.sessions) + sorted(containers)
    buffers = frozenset(state) & closing.names
    own_names = opening.assigned | working.assigned | opening.emptied | closing.emptied
    at_close = (
        closing.names - names.ONLY_TIDIES - own_names - {f.__name__ for f in closing.functions}
    )
    gathers = bool(buffers - working.assigned or containers & closing.names)
    if writes.commits and not gathers:
        at_close &= writes.stores(closing) | names.FILE_WRITES  # The rest only reports.
    only_at_close = at_close - working.names - writes.for_each_item
    inherits = any(is_framework(base) and "process_item" in vars(base) for base in cls.__mro__)
    stores = inherits or working.opens_file("a") or bool(writes.for_each_item)
    alters = working.sets_keys or "DropItem" in working.names or issubclass(cls, MediaPipeline)

    if opening.opens_file("wx") or (state and working.opens_file("wx")):
        return Traits("writes a file afresh")
    if opening.erases:
        return Traits("erases its store as it opens")
    if writes.unawaited:  # Not even its closing proves that the work has ended.
        return Traits(f"may not wait for what it starts with `{min(writes.unawaited)}`")
    if state and (timers := opening.names & names.TIMERS):
        in_background = (opening.names | working.names) & names.IN_THE_BACKGROUND
        if in_background or opening.called("awaited"):  # An empty batch may still be on its way.
            return Traits(f"may write in the background with `{min(timers)}`")
    if calls := writes.doubtful:
        return Traits(f"calls `{min(calls)}`, which may not store an item at once")
    if "open" in opening.names and working.names & names.FILE_WRITES - {"print"}:
        if not opening.opens_file("a") or only_at_close - names.FILE_WRITES:
            return Traits("keeps a file open")
        return Traits("keeps a file open", True, True, buffers, alters, appends=True)
    if only_at_close:
        last_writes = only_at_close & writes.stores(closing)
        reason = f"uses `{min(last_writes or only_at_close)}` only as it closes"
        is_database = last_writes and not closing.opens_file("wx")
        return Traits(reason, True, True, alters=alters) if is_database else Traits(reason)
    if state:
        delays = bool(at_close) and (gathers or working.compares)
        delays |= writes.commits_now_and_then
        return Traits(f"changes `{state[0]}`", stores, delays, buffers, alters)
    if writes.commits_now_and_then:
        return Traits("commits only now and then", stores, True, alters=alters)
    if closing.names & names.DISCONNECTS and not (stores or working.opens_file("wx")):
        return Traits("may write only as it closes")
    if calls := writes.buffered:
        return Traits(f"may leave items in a buffer with `{min(calls)}`")
    return Traits(stores=stores, alters=alters)
