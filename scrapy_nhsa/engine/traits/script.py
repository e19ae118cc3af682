"""Judges what the script that runs a crawl may get from it, or has wiped before it."""

import dis
import inspect
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import Any

from scrapy import Spider

from scrapy_nhsa.core.command_line import is_crawl_command
from scrapy_nhsa.engine.state.snapshot import is_own
from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import Call, CallFinder
from scrapy_nhsa.engine.traits.reading import parts_of, phases, texts_in, variables_of
from scrapy_nhsa.engine.traits.usage import Usage, has_mode, scan
from scrapy_nhsa.engine.traits.writes import Writes

_FILE_NAME = re.compile(r"[^/\\{}%*]+\.\w+$")
_NO_DATABASES = (".csv", ".html", ".jl", ".json", ".jsonl", ".log", ".txt", ".xlsx", ".xml")


class Script:
    """The project's code that runs the crawl, and may go on after it, without its classes."""

    def __init__(self) -> None:
        tops = [] if is_crawl_command() else sys._current_frames().values()  # noqa: SLF001
        frames = [frame for top in tops for frame, _ in traceback.walk_stack(top)]
        self._frames = [frame for frame in frames if _is_own(frame.f_globals)]
        self._is_running = bool(frames)

    @cached_property
    def code(self) -> Usage:
        code = self._read(so_far=False)
        if self._is_running:  # Any cell of a notebook has these.
            code.variables.update(vars(sys.modules["__main__"]))
        return code

    def has(self, value: Any) -> bool:
        """Whether `value` is the script's: its function, a variable of it, or a part of one."""
        while isinstance(value, partial):
            value = value.func
        if isinstance(value, FunctionType):
            return any(value.__globals__ is frame.f_globals for frame in self._frames)
        value = getattr(value, "__self__", value) if inspect.isroutine(value) else value
        held = [x for frame in self._frames for x in (frame.f_globals | frame.f_locals).values()]
        held += [part for each in held for part in _members(each)]
        is_a_constant = value is None or isinstance(value, str | bytes | int | float | tuple)
        return not is_a_constant and any(each is value for each in held)

    def has_emptied(self, working: Usage, opening: Usage) -> bool:
        """Whether it may have emptied, before the crawl, the place to which `working` writes."""
        done = self._read(so_far=True)
        removed = [_files_in(call) for call in done.calls if _removes(call)]
        adding = [call for call in (*opening.calls, *working.calls) if _opens(call, "a")]
        if working.opens_file("a") or opening.opens_file("a"):
            emptied = removed + [_files_in(call) for call in done.calls if _opens(call, "wx")]
            files = list(map(_files_in, adding)) or [set()]
            if any(_may_be_one(one, other) for one in emptied for other in files):
                return True
        writes = Writes(working, opening, Usage())
        if not (writes.stores(working) or writes.doubtful):
            return False
        return (
            any(not files or any(not f.endswith(_NO_DATABASES) for f in files) for files in removed)
            or any(call.name in names.DROPS and call.use != "kept" for call in done.calls)
            or any(map(names.ERASING_SQL.search, done.texts))
            or (":memory:" in done.texts and bool(working.objects | opening.objects))
        )

    def _read(self, *, so_far: bool) -> Usage:
        """Read the running frames, and the project's functions that they name."""
        code, running = Usage(), {frame.f_code: frame for frame in self._frames}
        unread = [(body, frame.f_globals | frame.f_locals) for body, frame in running.items()]
        seen = set(running)
        while unread:
            body, variables = unread.pop()
            end = running[body].f_lasti if so_far and body in running else sys.maxsize
            named: set[str] = set()
            for part, steps in _blocks(body, end):
                scan(steps, code, set())
                named.update(*map(_loaded_by, steps))
                code.keywords.update(*(each for each in part.co_consts if isinstance(each, tuple)))
                code.calls += CallFinder(part, texts_in(variables)).calls_in(steps)
            for function in _functions(named, variables):
                if function.__code__ not in seen:
                    seen.add(function.__code__)
                    unread.append((function.__code__, variables_of(function)))
        return code


def keeps_for_script(cls: type) -> bool:
    """Whether a pipeline may leave items where the running script finds them afterwards."""
    (opening, working, closing), script = phases(cls), Script()
    if script.has_emptied(working, opening):
        return True
    counts = set() if working.assigns else working.assigned
    shared = (working.changed | working.emptied) - counts - (opening.emptied & opening.assigned)
    if not Writes(working, opening, closing).are_lasting:
        objects = opening.objects | working.objects
        shared |= objects if working.fills else objects & (opening.handled | working.handled)
    return bool(shared & script.code.words)


def filled_for_script(spider: object) -> str | None:
    """What a spider changes or calls as it works, and the running script can reach."""
    (opening, working, closing), script = phases(type(spider)), Script()
    calls = Writes(working, opening, closing).fillers() - {"crawler", *dir(Spider)}
    filled = (working.changed | calls) - working.assigned
    methods = {each.__name__ for each in working.functions} - set(dir(Spider))
    if script.code.attributes & (methods | {"spider"}):
        return min(filled | working.assigned, default=None)
    given = {name for name in filled if script.has(inspect.getattr_static(spider, name, None))}
    named = filled & script.code.words | working.assigned & script.code.attributes
    return min(given | named, default=None)


def _is_own(variables: Mapping[str, Any]) -> bool:
    return is_own(variables.get("__name__", ""), frozenset({"__main__"}))


def _blocks(body: CodeType, end: int) -> Iterator[tuple[CodeType, list[dis.Instruction]]]:
    """The instructions up to `end`. A function that they define counts only if there is no end."""
    steps = [step for step in dis.get_instructions(body) if step.offset <= end]
    yield body, steps
    for inner in (step.argval for step in steps if isinstance(step.argval, CodeType)):
        is_run = end == sys.maxsize or inner.co_name.startswith("<")
        if is_run and inner.co_flags & inspect.CO_OPTIMIZED:
            for part in parts_of(inner, classes=False):
                yield part, list(dis.get_instructions(part))


def _loaded_by(step: dis.Instruction) -> Iterable[Any]:
    if not step.opname.startswith("LOAD_") or step.opname == "LOAD_CONST":
        return ()
    return step.argval if isinstance(step.argval, tuple) else [step.argval]


def _functions(named: set[str], variables: Mapping[str, Any]) -> Iterator[FunctionType]:
    """The project's functions that have one of those names, also in a module that has one."""
    values = [variables.get(name) for name in named]
    modules = [vars(each) for each in values if inspect.ismodule(each) and _is_own(vars(each))]
    for value in (*values, *(module.get(name) for module in modules for name in named)):
        function = inspect.unwrap(value) if isinstance(value, FunctionType) else None
        if isinstance(function, FunctionType) and _is_own(function.__globals__):
            yield function


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return value
    is_data = not isinstance(value, type | Spider) and type(value).__dictoffset__
    return list(vars(value).values()) if is_data else ()


def _opens(call: Call, modes: str) -> bool:
    if call.name in ("write_text", "write_bytes"):
        return "w" in modes
    return call.name in names.OPENS_A_FILE and has_mode(call.given.texts, modes)


def _removes(call: Call) -> bool:
    is_of_a_list = call.name == "remove" and call.function.path[-2:-1] not in ((), ("os",))
    return call.name in names.REMOVES and not is_of_a_list


def _files_in(call: Call) -> set[str]:
    """The names of the files that a call is seen to be about, without their folders."""
    texts = call.function.texts | (frozenset() if "write" in call.name else call.given.texts)
    return {found[0] for text in texts if (found := _FILE_NAME.search(text))}


def _may_be_one(some: set[str], others: set[str]) -> bool:
    """Whether two files may be the same. Only the end of a name may have been seen, or nothing."""
    pairs = [(one, other) for one in some for other in others]
    return not pairs or any(one.endswith(other) or other.endswith(one) for one, other in pairs)
