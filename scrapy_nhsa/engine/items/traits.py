"""Finds out how a pipeline or a signal's handler keeps items, from its compiled code.

That must be known before the pipeline is built: a second copy of one that opens a file would
empty it. And watching could not tell an open transaction from a committed one. Every doubt is
settled for the slower way, and for a repeat rather than a loss.
"""

import builtins
import dis
import inspect
import logging
import os
import re
import sys
import time
import traceback
import urllib.parse
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from itemadapter import ItemAdapter
from scrapy.pipelines.media import MediaPipeline

from scrapy_nhsa.core.command_line import is_crawl_command
from scrapy_nhsa.engine.items.calls import calls_in
from scrapy_nhsa.engine.state.snapshot import is_framework, is_own


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPENS = re.compile(r"^(__init__|from_crawler|from_settings)$|(^|_)(open|opened|started)(_|$)")
_CLOSES = re.compile(r"^__del__$|(^|_)(close|closed|stopped)(_|$)")
_ENDINGS = _words("spider_closed engine_stopped spider_idle atexit")
_CHANGES = _words("add append appendleft extend insert pop put put_nowait setdefault update")
_CONTAINERS = _words("set dict list defaultdict deque Counter OrderedDict")
_COMMITS = _words(
    "commit runInteraction runOperation insert_one insert_many update_one update_many replace_one "
    "find_one_and_update bulk_write bulk_create get_or_create update_or_create put_object post"
)
"""Calls that are known to store for good."""
_STORES = _COMMITS | _words(
    "execute executemany insert upsert bulk hset hmset lpush rpush sadd zadd xadd put_item"
)
"""Calls that put an item into a database or a service, where a second call would repeat it."""
_FILE_WRITES = _words("write writelines writerow writerows export_item dump print flush")
_HANDS_OVER = _words("write writelines writerow writerows export_item send produce publish")
"""Calls on a file or a client that may leave the item in its buffer."""
_STARTS = _words(
    "create_task ensure_future run_coroutine_threadsafe call_soon call_later submit apply_async "
    "Thread Timer callInThread callLater"
)
"""Calls that start work and return. `threads.py` waits for Twisted's other ways to a thread."""
_WAITS = _words("gather wrap_future result TaskGroup")
_OF_A_RESPONSE = _words("meta cb_kwargs request status headers body text css xpath")
_ERASES = _words("drop drop_all drop_collection delete_many unlink remove rmtree truncate flushdb")
_ERASING_SQL = re.compile(r"\b(drop\s+table|delete\s+from|truncate)\b", re.IGNORECASE)
_DISCONNECTS = _words("close aclose wait_closed disconnect dispose quit")
_LOGS = _words("print log debug info warning error exception get_value set_value inc_value")
_REPORTS = _LOGS | _words(
    "warn critical max_value min_value pprint set_description set_postfix labels inc observe"
)
_ONLY_TIDIES = (_DISCONNECTS | _LOGS) | _words(
    "rollback hasattr getattr super len format name Exception logger logging crawler stats"
)
_IN_THE_BACKGROUND = _words("runInteraction runOperation deferToThread") | _STARTS
_TIMERS = _words("LoopingCall create_looping_call") | _STARTS
_LEAVES_NOTHING = (_ONLY_TIDIES | _REPORTS | _CHANGES | _STORES | _FILE_WRITES | _ERASES) | _words(
    "__init__ process_item setattr delattr sort reverse clear discard sleep raise_for_status "
    "addCallback addCallbacks addErrback addBoth deferToThread mkdir makedirs write_text "
    "write_bytes copy copyfile move rename urlretrieve save get request set create index sendmail "
    "add_value send_catch_log ping begin"
)
"""Calls that have done their work when they return, or that another rule judges."""
_CHECKS = re.compile(r"validat|check|verify|assert|clean", re.IGNORECASE)
_COMPUTES = _words(
    "ItemAdapter getLogger dumps loads decode group groups groupdict md5 sha1 sha256 hexdigest "
    "uuid4 unescape remove_tags css xpath getall"
).union(*map(dir, (builtins, str, re, time, datetime, os.path, urllib.parse, ItemAdapter)))
"""Calls that only work out their result."""
_READS = re.compile(
    r"[A-Z]|(get|find|fetch|look|search|select|query|read|parse|extract|normali[sz]e|convert)"
    r"|(is|has|to|from)_"
)
"""How the name of a class begins, or that of a call which is made for its result."""
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, date, os.PathLike, re.Pattern, type(None))
_HOLDS_NO_ITEMS = (*_CONSTANTS, type, ModuleType, FunctionType, logging.Logger)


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


def traits_of(cls: Any) -> Traits:
    found = _examine(cls) if isinstance(cls, type) else Traits("is not a class")
    declared = getattr(cls, "writes_through", None)
    if declared:
        return Traits(stores=found.stores or found.reason is not None, alters=found.alters)
    if isinstance(cls, type) and keeps_for_script(cls):
        return Traits("may keep items for its script")
    if declared is None or found.reason:
        return found
    return replace(found, reason="has writes_through = False")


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
    if not (function := _function(handler)):
        return True
    cls = type("", (), {"__module__": function.__module__}) if owner is handler else type(owner)
    if is_framework(cls):
        return False
    code = _read(cls, [function])
    given = inspect.signature(function).parameters.keys() - {"self", "cls", "spider"}
    if not given & code.variables:
        return False
    if code.fills or code.sets_keys or code.assigns or code.buffered:
        return True
    if code.writes_through(_script()):
        return False
    harmless = _REPORTS | code.own_calls(cls) | _words("update close_spider close_spider_async")
    computes = (_COMPUTES - _LEAVES_NOTHING) | _words("get len format getattr hasattr super")
    calls = code.bare | code.awaited | (code.kept - computes)
    return bool(calls - harmless) or "file" in code.keywords  # As in `print(item, file=out)`.


def reads_the_response(handler: Any) -> bool:
    """Whether a method uses more of a response than its URL, which is all that the journal has."""
    function = _function(handler)
    return not function or bool(
        _read(type(handler.__self__), [function]).of_response & _OF_A_RESPONSE
    )


def filled_for_script(cls: type) -> str | None:
    """What a spider fills or calls as it works, and the running script names."""
    working = _phases(cls)[1]
    given = {name[1:] for name in working.bare if name.startswith(".")} - set(dir(cls))
    return min(((working.changed | given) - working.assigned) & _script().words, default=None)


def keeps_for_script(cls: type) -> bool:
    """Whether a pipeline may leave items where the running script finds them afterwards."""
    (opening, working, _), script = _phases(cls), _script()
    if working.opens_file("a") and script.begins_afresh:
        return True
    counts = set() if working.assigns else working.assigned
    shared = (working.changed | working.emptied) - counts - (opening.emptied & opening.assigned)
    if not working.writes_through(script):
        objects = opening.objects | working.objects
        shared |= objects if working.fills else objects & (opening.handled | working.handled)
    return bool(shared & script.words)


def stores_as_it_closes(spider: type) -> str | None:
    """The call with which a spider stores, only as it closes, what its callbacks have written."""
    _, working, closing = _phases(spider)
    return min(closing.names & {"commit", "flush"} - working.names, default=None)


def starts_afresh(cls: type) -> bool:
    """Whether it empties a file or a table as it opens, which only one worker may do."""
    return _phases(cls)[0].begins_afresh


@dataclass(slots=True)
class _Code:
    """What some functions, and those of the project that they name, make use of."""

    functions: set[FunctionType] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    emptied: set[str] = field(default_factory=set)
    """The attributes and variables that are given, or have, an empty container."""
    changed: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    """What it uses of the objects that it keeps, such as `write` of `self.file`."""
    calls_on: set[tuple[str, str]] = field(default_factory=set)
    """The same, each after the name of its object."""
    bare: set[str] = field(default_factory=set)
    """The calls whose result it neither uses nor awaits."""
    awaited: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)
    """The calls whose result it uses without awaiting it."""
    forwarded: set[str] = field(default_factory=set)
    """The functions that call another object's method of their own name, as a wrapper does."""
    variables: set[str] = field(default_factory=set)
    keywords: set[object] = field(default_factory=set)
    objects: set[str] = field(default_factory=set)
    """The variables of its module, or of an enclosing function, that could hold items."""
    handled: set[str] = field(default_factory=set)
    """The variables in which it does more than look something up."""
    of_response: set[str] = field(default_factory=set)
    """What it uses of a variable named `response`."""
    fills: bool = False
    """Whether it may put something into a container."""
    sets_keys: bool = False
    assigns: bool = False
    """Whether it sets what outlives the call to something that a local variable gives."""
    reaches_in: bool = False
    """Whether it may call an object that it holds by way of a local variable or a key."""
    compares: bool = False
    """Whether it may count up to the size of a batch."""

    @property
    def words(self) -> set[Any]:
        return self.names | self.variables | self.keywords

    @property
    def erases(self) -> bool:
        return bool(self.names & _ERASES) or any(map(_ERASING_SQL.search, self.texts))

    @property
    def unawaited(self) -> set[str]:
        """The calls that start work for which it may not wait."""
        starts = _STARTS | {"run_in_executor"}
        lets_go = self.bare & (starts | {"start", "add_done_callback"})
        if "TaskGroup" in self.names or (self.names & _WAITS and not (lets_go or self.changed)):
            return set()
        return self.names & (_STARTS if self.awaited and not lets_go else starts)

    @property
    def buffered(self) -> set[str]:
        """The calls that may leave an item in the buffer of a file or a client."""
        calls = self.calls - (self.awaited - self.bare - self.kept)
        return set() if "flush" in self.calls else calls & _HANDS_OVER

    def own_calls(self, cls: type) -> set[str]:
        """The names under which the functions that were read are called."""
        methods = {function for _, function in _methods(cls)}
        plain = {each.__name__ for each in self.functions - methods}
        return (plain - self.forwarded) | {f".{each.__name__}" for each in self.functions}

    def unknown(self, cls: type) -> set[str]:
        """The calls that may have an effect which nothing here tells of."""
        own = self.own_calls(cls)
        holders = self.objects | {"self", "cls", "spider"}
        on_held = {call for name, call in self.calls_on if name in holders} | self.objects
        kept = {x for x in self.kept - own if self.reaches_in or x in on_held or x.startswith(".")}
        kept = {name.lstrip(".") for name in kept} - _COMPUTES - _STARTS - _WAITS
        names = {name for name in kept if not _READS.match(name)}
        names |= {name.lstrip(".") for name in self.bare - own}
        return {name for name in names - _LEAVES_NOTHING if not _CHECKS.search(name)}

    def writes_through(self, script: "_Code") -> bool:
        """Whether it is seen to store for good, in a place that `script` does not begin afresh."""
        may_batch = self.compares and self.changed
        commits = self.names & _COMMITS or self.opens_file("a")
        return bool(commits) and not (may_batch or script.begins_afresh)

    @property
    def begins_afresh(self) -> bool:
        return self.opens_file("wx") or self.erases or ":memory:" in self.texts

    def opens_file(self, modes: str) -> bool:
        has_mode = any(re.fullmatch(f"[{modes}][bt+]{{0,2}}", text) for text in self.texts)
        return has_mode and bool(self.names & {"open", "GzipFile", "ZipFile"})


def _examine(cls: type) -> Traits:
    opening, working, closing = _phases(cls)
    containers = (opening.emptied | working.emptied) & working.names
    state = sorted(working.changed) + sorted(containers)
    buffers = frozenset(state) & closing.names
    own_names = opening.assigned | working.assigned | opening.emptied | closing.emptied
    at_close = closing.names - _ONLY_TIDIES - own_names - {f.__name__ for f in closing.functions}
    gathers = bool(buffers - working.assigned or containers & closing.names)
    if working.names & _COMMITS and not gathers:
        at_close &= _STORES | _FILE_WRITES  # The rest only reports.
    only_at_close = at_close - working.names
    inherits = any(is_framework(base) and "process_item" in vars(base) for base in cls.__mro__)
    stores = inherits or working.opens_file("a") or bool(working.names & _STORES)
    alters = working.sets_keys or "DropItem" in working.names or issubclass(cls, MediaPipeline)

    if opening.opens_file("wx") or (state and working.opens_file("wx")):
        return Traits("writes a file afresh")
    if opening.erases:
        return Traits("erases its store as it opens")
    if working.unawaited:  # Not even its closing proves that the work has ended.
        return Traits(f"may not wait for what it starts with `{min(working.unawaited)}`")
    if state and (timers := opening.names & _TIMERS):
        in_background = (opening.names | working.names) & _IN_THE_BACKGROUND
        if in_background or opening.awaited:  # An empty batch may still be on its way.
            return Traits(f"may write in the background with `{min(timers)}`")
    if stores and (calls := working.buffered - _FILE_WRITES):
        return Traits(f"may leave items in a buffer with `{min(calls)}`")
    if "open" in opening.names and working.names & _FILE_WRITES - {"print"}:
        if not opening.opens_file("a") or only_at_close - _FILE_WRITES:
            return Traits("keeps a file open")
        return Traits("keeps a file open", True, True, buffers, alters, appends=True)
    if only_at_close:
        reason = f"uses `{min(only_at_close & _STORES or only_at_close)}` only as it closes"
        is_database = only_at_close & _STORES and not closing.opens_file("wx")
        return Traits(reason, True, True, alters=alters) if is_database else Traits(reason)
    if state:
        delays = bool(at_close) and (gathers or working.compares)
        return Traits(f"changes `{state[0]}`", stores, delays, buffers, alters)
    if "save" in working.calls and "Workbook" in opening.names:
        return Traits("writes a file afresh")
    stores |= "save" in working.names
    if closing.names & _DISCONNECTS and not (stores or working.opens_file("wx")):
        return Traits("may write only as it closes")
    if calls := working.buffered:
        return Traits(f"may leave items in a buffer with `{min(calls)}`")
    calls = working.unknown(cls)
    if stores or "flush" in working.calls:  # Then only a further client, which it closes, may wait.
        clients = {name for name, call in closing.calls_on if call in _DISCONNECTS}
        clients -= {name for name, call in working.calls_on if call in _STORES | {"flush"}}
        calls &= {call for name, call in working.calls_on if name in clients}
    if calls:
        return Traits(f"calls `{min(calls)}`, which may not store an item at once")
    return Traits(stores=stores, alters=alters)


def _phases(cls: type) -> tuple[_Code, _Code, _Code]:
    """The code that runs as a pipeline opens, for each item, and as it closes."""
    methods = _methods(cls)
    opens = {name for name, _ in methods if _OPENS.search(name)}
    closes = {name for name, _ in methods if _CLOSES.search(name)} - opens
    for name, function in methods:  # A handler of a signal may have any name.
        if name in opens and _ENDINGS.intersection(names := function.__code__.co_names):
            closes |= {other for other, _ in methods if other in names} - opens
    opening = _read(cls, (f for name, f in methods if name in opens), skip=closes)
    closing = _read(cls, (f for name, f in methods if name in closes), skip=opens)
    known = opening.functions | closing.functions
    working = _read(cls, (f for name, f in methods if name == "process_item" or f not in known))
    return opening, working, closing


def _script() -> _Code:
    """The project's code that runs the crawl, and may go on after it, without its classes."""
    if is_crawl_command():
        return _Code()
    script = _Code(variables=set(vars(sys.modules["__main__"])))  # Any cell of a notebook has them.
    for top in sys._current_frames().values():  # noqa: SLF001
        for frame, _ in traceback.walk_stack(top):
            if is_own(frame.f_globals.get("__name__", ""), frozenset({"__main__"})):
                for part in _parts(frame.f_code, classes=False):
                    _scan(part, script, set())
    return script


def _methods(cls: type) -> list[tuple[str, FunctionType]]:
    """The project's functions in `cls` and its bases, overridden ones too."""
    return [
        (name, function)
        for base in cls.__mro__
        if not is_framework(base)
        for name, member in vars(base).items()
        if (function := _function(member))
    ]


def _function(member: Any) -> FunctionType | None:
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return inspect.unwrap(member) if isinstance(member, FunctionType) else None


def _read(cls: type, roots: Iterable[FunctionType], skip: Container[str] = ()) -> _Code:
    """Read `roots`, and what they name in `cls` and in its package, but for methods in `skip`."""
    classes, code, unread = [cls, *_helper_classes(cls)], _Code(), list(roots)
    methods = [pair for each in classes for pair in _methods(each)]
    while unread:
        if (function := unread.pop()) in code.functions:
            continue
        code.functions.add(function)
        outer = set(function.__code__.co_freevars) - {"__class__"}
        names = {name for part in _parts(function.__code__) for name in _scan(part, code, outer)}
        unread += [f for name, f in methods if name in names and name not in skip]
        variables = function.__globals__ | _enclosed(function)
        code.names |= outer
        for name in names | outer:
            value = variables.get(name)
            if not isinstance(value, _HOLDS_NO_ITEMS):
                code.objects.add(name)
            if isinstance(value, type) and value in classes:
                unread += [f for method, f in _methods(value) if method == "__init__"]
            elif isinstance(value, FunctionType) and _is_near(value, cls):
                unread.append(value)
            for each in (value, *(inspect.getattr_static(owner, name, None) for owner in classes)):
                if isinstance(each, dict | list | set | deque) and not each:
                    code.emptied.add(name)
                elif isinstance(each, str):
                    code.texts.add(each)
    return code


def _enclosed(function: FunctionType) -> dict[str, Any]:
    """The variables that it has from the functions around it."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not set yet.
            values[name] = cell.cell_contents
    return values


def _helper_classes(cls: type) -> set[type]:
    """The classes of its own package that a pipeline names, such as a wrapper of a database."""
    return {
        value
        for _, function in _methods(cls)
        for name in function.__code__.co_names
        if isinstance(value := function.__globals__.get(name), type) and _is_near(value, cls)
    }


def _is_near(code: Any, cls: type) -> bool:
    return str(code.__module__).partition(".")[0] == cls.__module__.partition(".")[0]


def _parts(code: CodeType, *, classes: bool = True) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and (classes or inner.co_flags & inspect.CO_OPTIMIZED):
            yield from _parts(inner, classes=classes)


def _is_a_count(steps: list[dis.Instruction]) -> bool:
    """Whether they begin a call with nothing or one whole number, as on a progress bar."""
    is_number = steps[0].opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(steps[0].argval) is int
    return steps[is_number].opname in ("PRECALL", "CALL")


def _is_a_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def _after_lookup(steps: list[dis.Instruction]) -> list[dis.Instruction]:
    """If `steps` begin by looking a key up in the value just loaded, those that follow that."""
    if steps[0].opname == "CONTAINS_OP" or steps[0].argval in ("get", "items", "keys", "values"):
        return steps[1:]
    depth = 0
    for number, step in enumerate(steps):
        if depth == 1 and _is_a_subscript(step):
            return steps[number + 1 :]
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        if depth < 1 or steps[0].opname in _ATTRIBUTES:
            break
    return []


def _scan(part: CodeType, code: _Code, outer: set[str]) -> tuple[str, ...]:
    """Add to `code` what one block of bytecode does, and give the names that it uses.

    `outer` has the variables of enclosing functions, which outlive a call as global ones do.
    """
    chain: list[str] = []  # Such as `self.seen.add`, while it begins at `self` or a global name.
    is_empty, has_local, previous, variable = False, False, "", ""
    steps = list(dis.get_instructions(part))
    for number, step in enumerate(steps):
        op, value = step.opname, step.argval
        is_attribute, rest = op in _ATTRIBUTES, steps[number + 1 : number + 30]
        if op in ("LOAD_GLOBAL", "LOAD_DEREF") and not _after_lookup(rest):
            code.handled.add(value)
        if is_attribute and value == part.co_name:
            code.forwarded.add(value)
        fills = is_attribute and value in _CHANGES
        fills = fills and not (value == "update" and _is_a_count(steps[number + 1 : number + 3]))
        code.fills |= fills
        if step.starts_line and previous.startswith(("STORE_", "POP_TOP")):  # A new statement.
            is_empty = has_local = False
        if op.startswith(("LOAD_FAST", "LOAD_DEREF")):
            variable = value[-1] if isinstance(value, tuple) else value
            chain = [variable] if variable in {"self", "cls", "spider", *outer} else []
        elif op == "LOAD_GLOBAL":
            chain, is_empty = [value], is_empty or value in _CONTAINERS
        elif is_attribute and chain:
            is_empty |= value in _CONTAINERS
            if chain[-1] not in ("self", "cls", "stdout", "stderr"):
                code.calls.add(value)
                code.calls_on.update((name, value) for name in chain)
                code.changed |= {chain[-1]} if fills else set()
            chain.append(value)
            if chain[0] in ("self", "cls"):
                is_called = any(each.opname in _ATTRIBUTES for each in _after_lookup(rest)[:1])
                code.reaches_in |= is_called or rest[0].opname.startswith("STORE_FAST")
        elif is_attribute and variable == "response":
            code.of_response.add(value)
        elif op in ("STORE_ATTR", "STORE_GLOBAL") or (op == "STORE_DEREF" and value in outer):
            if chain or previous == "SWAP" or op != "STORE_ATTR":  # `SWAP` ends a `+=`.
                code.assigns |= has_local
                code.changed.add(value)
                code.assigned.add(value)
                code.emptied |= {value} if is_empty else set()
            else:
                code.sets_keys = True
        elif op == "LOAD_CONST" and isinstance(value, str):
            code.texts.add(value)
        if op in ("BUILD_LIST", "BUILD_MAP", "BUILD_SET"):
            is_empty |= not value
        elif op.endswith(("_EXTEND", "_UPDATE")):  # It fills the one just built.
            is_empty = False
        code.compares |= op == "COMPARE_OP" or (op, step.argrepr) == ("BINARY_OP", "%")
        code.fills |= (previous, op) == ("BUILD_LIST", "BINARY_OP")  # As in `into += [item]`.
        if "LOAD_FAST" in op or op in ("LOAD_DEREF", "LOAD_CLOSURE"):
            code.variables.update(loaded := value if isinstance(value, tuple) else [value])
            has_local |= not {"self", "cls", "spider", *outer}.issuperset(loaded)
        code.sets_keys |= op in ("STORE_SUBSCR", "DELETE_SUBSCR")
        if not op.startswith(
            ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD")
        ):
            chain = []
        previous = op
    code.names.update(part.co_names)
    code.keywords.update(*(each for each in part.co_consts if isinstance(each, tuple)))
    for name, use in calls_in(part):
        {"ignored": code.bare, "awaited": code.awaited, "kept": code.kept}[use].add(name)
    return part.co_names
