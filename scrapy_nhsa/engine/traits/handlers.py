"""Judges whether a signal's handler, an extension or a spider may hold items in its process."""

import inspect
from functools import partial
from typing import Any

from scrapy_nhsa.engine.state.snapshot import is_framework
from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import OWNERS
from scrapy_nhsa.engine.traits.reading import function_of, phases, read
from scrapy_nhsa.engine.traits.script import Script
from scrapy_nhsa.engine.traits.writes import Writes

_OF_A_RESPONSE = names.words("meta cb_kwargs request status headers body text css xpath")
_HARMLESS = names.REPORTS | names.words("update close_spider close_spider_async")


def may_keep(handler: Any) -> bool:
    """Whether a signal's handler may keep what it is given in its own process.

    Any may, unless it only logs and counts, or is seen or declared to store each item for good.
    """
    while isinstance(handler, partial):
        handler = handler.func
    if not inspect.isroutine(handler):
        handler = handler.__call__
    owner = getattr(handler, "__self__", handler)
    if (declared := getattr(owner, "writes_through", None)) is not None:
        return not declared
    if not (function := function_of(handler)):
        return True
    cls = type("", (), {"__module__": function.__module__}) if owner is handler else type(owner)
    if is_framework(cls):
        return False
    code, (opening, _, closing) = read(cls, [function]), phases(cls)
    writes = Writes(code, opening, closing)
    if not (inspect.signature(function).parameters.keys() - OWNERS) & code.variables:
        return False
    if code.fills or code.sets_keys or code.assigns or writes.buffered or writes.doubtful:
        return True
    if writes.are_lasting and not Script().has_emptied(code, opening):
        return False
    calls = {call.name for call in code.calls if not writes.only_computes(call)}
    return bool(calls - _HARMLESS) or "file" in code.keywords  # As in `print(item, file=out)`.


def reads_the_response(handler: Any) -> bool:
    """Whether a method uses more of a response than its URL, which is all that the journal has."""
    function = function_of(handler)
    return not function or bool(
        read(type(handler.__self__), [function]).of_response & _OF_A_RESPONSE
    )


def starts_afresh(extension: type) -> bool:
    """Whether it empties a file or a table as it opens, which only one worker may do."""
    return phases(extension)[0].begins_afresh


def stores_as_it_closes(spider: type) -> str | None:
    """The call with which a spider stores, only as it closes, what its callbacks have written."""
    _, working, closing = phases(spider)
    return min(closing.names & {"commit", "flush"} - working.names, default=None)
