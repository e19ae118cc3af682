"""Finds the project's code that a class or a function may run, and reads it."""

import dis
import inspect
import logging
import os
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from scrapy_nhsa.engine.closures import cells_of
from scrapy_nhsa.engine.state.snapshot import is_framework, is_own
from scrapy_nhsa.engine.traits.calls import INTO, Call, CallFinder, Path, Value
from scrapy_nhsa.engine.traits.names import DATABASES, words
from scrapy_nhsa.engine.traits.usage import Usage, scan

_OPENS = re.compile(r"^(__init__|from_crawler|from_settings)$|(^|_)(open|opened|started)(_|$)")
_CLOSES = re.compile(r"^__del__$|(^|_)(close|closed|stopped)(_|$)")
_ENDINGS = words("spider_closed engine_stopped spider_idle atexit")
_UNNAMED = words("__init__ __enter__ __exit__ __aenter__ __aexit__")
"""The methods that run where their class is used."""
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, date, os.PathLike, re.Pattern, type(None))
_HOLDS_NO_ITEMS = (*_CONSTANTS, type, ModuleType, FunctionType, logging.Logger)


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
    classes = code.classes = [cls, *_helper_classes(cls, [*own_methods, *unread])]
    methods = [pair for each in classes for pair in _methods(each)]
    while unread:
        if (function := unread.pop()) in code.functions:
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
        wanted = names - _UNNAMED
        unread += [f for name, f in methods if name in wanted and name not in skip]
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
            members = (inspect.getattr_static(owner, name, None) for owner in classes)
            for each in (code.values.get(name), *members):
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
    """Whether `value` is of the class's package, or of another that is the project's."""
    return is_own(package_of(value), frozenset({package_of(cls)}))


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
    found, scopes = dict[str, Any](), [variables_of(function)]
    for scope in scopes:
        new = {name: scope[name] for name in (names & scope.keys()) - found.keys()}
        found |= new
        scopes += [vars(x) for x in new.values() if isinstance(x, ModuleType) and is_near(x, cls)]
    return found


def _methods(cls: type) -> list[tuple[str, FunctionType]]:
    """The project's functions in `cls` and its bases, overridden ones too."""
    return [
        (name, function)
        for base in cls.__mro__
        if not is_framework(base)
        for name, member in vars(base).items()
        if (function := function_of(member))
    ]


def _helper_classes(cls: type, functions: Iterable[FunctionType]) -> set[type]:
    """The classes of the project that a pipeline leads to, such as a wrapper of a database.

    A model counts as its library's.
    """
    found, unread = set[type](), list(functions)
    for function in unread:
        for value in _named_by(function, cls).values():
            each = value if isinstance(value, type) else type(value)
            if (reached := function_of(value)) and is_near(reached, cls):
                unread += [] if reached in unread else [reached]
            elif (
                is_near(each, cls) and each not in {*found, *cls.__mro__} and not _is_a_model(each)
            ):
                found.add(each)
                unread += [method for _, method in _methods(each)]
    return found


def _is_a_model(cls: type) -> bool:
    bases = (base for base in cls.__mro__ if not is_near(base, cls))
    return not DATABASES.isdisjoint(map(package_of, bases))


def _is_a_library_function(value: Any) -> bool:
    """Whether it is one that is written in C, or cached. A bound method is not."""
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else value
    return owner is None or isinstance(owner, ModuleType)
