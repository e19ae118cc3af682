"""Finds the project's code that a class or a function may run, and reads it."""

import dis
import inspect
import logging
import os
import re
from collections import ChainMap, defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from scrapy_nhsa.engine.closures import cells_of
from scrapy_nhsa.engine.state.snapshot import is_framework, is_own
from scrapy_nhsa.engine.traits.calls import IMPORTED, INTO, Call, CallFinder, Path, Value
from scrapy_nhsa.engine.traits.names import PURE, STORAGE, words
from scrapy_nhsa.engine.traits.outlines import imported
from scrapy_nhsa.engine.traits.usage import Usage, scan

_OPENS = re.compile(r"^(__init__|from_crawler|from_settings)$|(^|_)(open|opened|started)(_|$)")
_CLOSES = re.compile(r"^__del__$|(^|_)(close|closed|stopped)(_|$)")
_ENDINGS = words("spider_closed engine_stopped spider_idle atexit")
_UNNAMED = words("__init__ __enter__ __exit__ __aenter__ __aexit__")
"""The methods that run where their class is used."""
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, date, os.PathLike, re.Pattern, type(None))
_HOLDS_NO_ITEMS = (*_CONSTANTS, type, ModuleType, FunctionType, logging.Logger)
_MOST_BYTECODE = 60_000
"""How many bytes of it are read beyond a class's own methods: some thousands of lines."""
_MOST_FUNCTIONS = 1000
"""How many are searched for the classes that they name."""


def phases(cls: type) -> tuple[Usage, Usage, Usage]:
    """The code that runs as a pipeline opens, for each item, and as it closes."""
    methods = _methods(cls)
    opens = {name for name, _ in methods if _OPENS.search(name)}
    closes = {name for name, _ in methods if _CLOSES.search(name)} - opens
    for name, function in methods:  # A handler of a signal may have any name.
        if name in opens and _ENDINGS.intersection(names := function.__code__.co_names):
            closes |= {other for other, _ in methods if other in names} - opens
    opening = read(cls, (f for name, f in methods if name in opens), skip=closes)
    closing = read(cls, (f for name, f in methods if name in closes), skip=opens)
    known = opening.functions | closing.functions
    working = read(cls, (f for name, f in methods if name == "process_item" or f not in known))
    return opening, working, closing


def read(cls: type, roots: Iterable[FunctionType], skip: Container[str] = ()) -> Usage:
    """Read `roots`, and what they name in `cls` and in the project, but for methods in `skip`."""
    code, unread = Usage(), list(roots)
    own_methods = [function for _, function in _methods(cls)]
    helpers, code.is_partial = _helper_classes(cls, [*own_methods, *unread])
    classes, size = [cls, *helpers], 0
    code.classes, always = classes, {*own_methods, *unread}
    methods, members = defaultdict(list), defaultdict(list)
    for owner in classes:
        for name, method in _methods(owner):
            methods[name].append(method)
        for name, member in ChainMap(*map(dict, map(vars, owner.__mro__))).items():
            members[name].append(member)
    for function in unread:
        if function in code.functions:
            continue
        if function not in always:
            size += sum(len(part.co_code) for part in parts_of(function.__code__))
            code.is_partial |= size > _MOST_BYTECODE
            if size > _MOST_BYTECODE:
                continue
        code.functions.add(function)
        outer = set(function.__code__.co_freevars) - {"__class__"}
        names, named = _names_in(function), _named_by(function, cls)
        in_use: set[str] = set()
        for part in parts_of(function.__code__):
            scan(steps := list(dis.get_instructions(part)), code, outer)
            code.keywords.update(*(each for each in part.co_consts if isinstance(each, tuple)))
            finder = CallFinder(part, texts_in(named))
            code.calls += (calls := list(finder.calls_in(steps)))
            in_use |= _in_use(calls, [value for _, value in finder.origins])
            code.origins.update(finder.origins)
        for name in sorted(names - _UNNAMED):
            unread += [] if name in skip else methods.pop(name, [])
        code.names |= outer
        for name, value in named.items():
            code.values[name] = value
            if not (isinstance(value, _HOLDS_NO_ITEMS) or _is_a_library_function(value)):
                code.objects.add(name)
            if isinstance(value, type) and value in classes and name in in_use:
                unread += [f for method, f in _methods(value) if method in _UNNAMED]
            elif (reached := function_of(value)) and is_near(reached, cls):
                unread.append(reached)
        for name in names | outer:
            for each in (code.values.get(name), *members[name]):
                if isinstance(each, dict | list | set | deque) and not each:
                    code.emptied.add(name)
                elif isinstance(each, str):
                    code.texts.add(each)
    return code


def function_of(member: Any) -> FunctionType | None:
    """The function behind a method, a property or a decorator."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    is_code = inspect.isroutine(member)
    found = inspect.unwrap(getattr(member, "__func__", member)) if is_code else None
    return found if isinstance(found, FunctionType) else None


def variables_of(function: FunctionType) -> dict[str, Any]:
    return function.__globals__ | {name: cell.cell_contents for name, cell in cells_of(function)}


def parts_of(code: CodeType, *, classes: bool = True) -> Iterator[CodeType]:
    """A block of bytecode, and those that are defined inside it."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and (classes or inner.co_flags & inspect.CO_OPTIMIZED):
            yield from parts_of(inner, classes=classes)


def texts_in(variables: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(x) for name, x in variables.items() if isinstance(x, str | os.PathLike)}


def package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else None
    owner = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
    return str(name or getattr(owner, "__module__", "")).partition(".")[0]


def is_near(value: Any, cls: type) -> bool:
    """Whether `value` is the project's. A copy of a library that only computes is not."""
    package, own = package_of(value), package_of(cls)
    return is_own(package, frozenset({own})) and (package == own or package not in PURE)


def _in_use(calls: Sequence[Call], kept: list[Value]) -> set[str]:
    """The names that are called or passed on. A class that is only tested for is never built."""
    given = [each for call in calls if call.name != "isinstance" for each in call.arguments]
    passed = {name for each in kept + given for path in each.paths for name in _last_of(path)}
    return passed.union(*(path for call in calls for path in call.function.paths))


def _last_of(path: Path) -> Path:
    return path[-2:] if path[-1:] == (INTO,) else path[-1:]


def _names_in(function: FunctionType) -> set[str]:
    return {name for part in parts_of(function.__code__) for name in part.co_names}


def _named_by(function: FunctionType, cls: type) -> dict[str, Any]:
    """The variables that a function names, also in the project's modules that it names."""
    names = _names_in(function).union(function.__code__.co_freevars)
    found = dict(_imported_by(function, cls))
    scopes = [*map(vars, found.values()), variables_of(function)]
    for name in found.keys() & set().union(*scopes[:-1]):  # As in `from shop.db import db`.
        del found[name]
    for scope in scopes:
        new = {name: scope[name] for name in sorted((names & scope.keys()) - found.keys())}
        found |= new
        scopes += [vars(x) for x in new.values() if isinstance(x, ModuleType) and is_near(x, cls)]
    return found


def _imported_by(function: FunctionType, cls: type) -> Iterator[tuple[str, Any]]:
    """The project's modules that a function imports itself, by the names that lead to them."""
    place = function.__globals__.get("__package__") or ""
    for part in parts_of(function.__code__):
        if dis.opmap["IMPORT_NAME"] not in part.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = "." * level.argval + step.argval
                wanted = dict.fromkeys([IMPORTED + step.argval, *step.argval.split(".")[1:]], name)
                wanted |= {x: f"{name}{'.' * bool(step.argval)}{x}" for x in members.argval or ()}
                for key, each in wanted.items():
                    if (module := imported(each, place, package_of(cls))) and is_near(module, cls):
                        yield key, module


def _methods(cls: type) -> list[tuple[str, FunctionType]]:
    """The project's functions in `cls` and its bases, overridden ones too."""
    return [
        (name, function)
        for base in cls.__mro__
        if not is_framework(base)
        for name, member in vars(base).items()
        if (function := function_of(member))
    ]


def _helper_classes(cls: type, functions: Iterable[FunctionType]) -> tuple[list[type], bool]:
    """The project's classes that a pipeline leads to, and whether there may be more.

    One may be a wrapper of a database. A model counts as its library's.
    """
    found, unread = list[type](), list(functions)
    for function in unread:
        for value in _named_by(function, cls).values():
            each = value if isinstance(value, type) else type(value)
            if (reached := function_of(value)) and is_near(reached, cls):
                unread += [] if reached in unread else [reached]
            elif (
                is_near(each, cls) and each not in {*found, *cls.__mro__} and not _is_a_model(each)
            ):
                found.append(each)
                unread += [method for _, method in _methods(each) if method not in unread]
            if len(unread) > _MOST_FUNCTIONS:
                return found, True
    return found, False


def _is_a_model(cls: type) -> bool:
    bases = (base for base in cls.__mro__ if not is_near(base, cls))
    return not STORAGE.isdisjoint(map(package_of, bases))


def _is_a_library_function(value: Any) -> bool:
    """Whether it is one that is written in C, or cached. A bound method is not."""
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else value
    return owner is None or isinstance(owner, ModuleType)
