"""Finds the project's code that a class or a function may run, and reads it."""

import dis
import inspect
import logging
import os
import re
import sys
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import date
from types import CodeType, FunctionType, ModuleType
from typing import Any

from scrapy_nhsa.engine.closures import cells_of
from scrapy_nhsa.engine.state.snapshot import is_framework, is_own
from scrapy_nhsa.engine.traits.calls import OWNERS, CallFinder
from scrapy_nhsa.engine.traits.names import MODELS, STORES_ONLY_IN, words
from scrapy_nhsa.engine.traits.usage import Usage, scan

_OPENS = re.compile(r"^(__init__|from_crawler|from_settings)$|(^|_)(open|opened|started)(_|$)")
_CLOSES = re.compile(r"^__del__$|(^|_)(close|closed|stopped)(_|$)")
_ENDINGS = words("spider_closed engine_stopped spider_idle atexit")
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
    code.methods.update(*(vars(base) for base in cls.__mro__ if is_framework(base)))
    own_methods = [function for _, function in _methods(cls)]
    classes = [cls, *_helper_classes(cls, [*own_methods, *unread])]
    methods = [pair for each in classes for pair in _methods(each)]
    while unread:
        if (function := unread.pop()) in code.functions:
            continue
        code.functions.add(function)
        outer = set(function.__code__.co_freevars) - {"__class__"}
        names = _names_in(function)
        for part in parts_of(function.__code__):
            scan(list(dis.get_instructions(part)), code, outer)
            code.keywords.update(*(each for each in part.co_consts if isinstance(each, tuple)))
            is_reached = part is not function.__code__ or function not in own_methods
            code.own |= {part.co_name} - set(part.co_names) if is_reached else set()
        unread += [f for name, f in methods if name in names and name not in skip]
        code.names |= outer
        for name, value in _named_by(function, cls).items():
            code.values[name] = value
            code.packages |= _packages_of(value)
            if not (isinstance(value, _HOLDS_NO_ITEMS) or _is_a_library_function(value)):
                code.objects.add(name)
            if isinstance(value, type) and value in classes:
                unread += [f for method, f in _methods(value) if method == "__init__"]
            elif isinstance(value, FunctionType) and _is_near(value, cls):
                unread.append(inspect.unwrap(value))
        for name in names | outer:
            members = (inspect.getattr_static(owner, name, None) for owner in classes)
            for each in (code.values.get(name), *members):
                if isinstance(each, dict | list | set | deque) and not each:
                    code.emptied.add(name)
                elif isinstance(each, str):
                    code.texts.add(each)
                elif callable(each) or hasattr(each, "__dict__"):
                    code.packages |= _packages_of(each)
    _find_calls(code, cls)
    return code


def function_of(member: Any) -> FunctionType | None:
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return inspect.unwrap(member) if isinstance(member, FunctionType) else None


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


def _find_calls(code: Usage, cls: type) -> None:
    """Find the calls again until it is known which functions are given a whole item."""
    takers: set[str] = set()
    while not (found := {c.name for c in code.calls if c.given.has_item} | {""}) <= takers:
        takers, code.calls = takers | found, []
        for function in code.functions:
            body = function.__code__
            given = [name for name in body.co_varnames[: body.co_argcount] if name not in OWNERS]
            items = {"item", *given[: body.co_name == "process_item"]}
            items.update(given if body.co_name in takers else ())
            texts = texts_in(_named_by(function, cls))
            for part in parts_of(body):
                finder = CallFinder(items, texts)
                code.calls += finder.calls_in(list(dis.get_instructions(part)))
                code.origins |= finder.attributes
    code.packages |= {each.path[0] for each in code.origins.values() if each.path}
    code.packages |= {call.root for call in code.calls}  # As a function may import them itself.
    if any("models" in call.function.path for call in code.calls):
        code.packages |= MODELS & sys.modules.keys()


def _names_in(function: FunctionType) -> set[str]:
    return {name for part in parts_of(function.__code__) for name in part.co_names}


def _named_by(function: FunctionType, cls: type) -> dict[str, Any]:
    """The variables that a function names, also in the project's modules that it names."""
    names = _names_in(function).union(function.__code__.co_freevars)
    found, scopes = dict[str, Any](), [variables_of(function)]
    for scope in scopes:
        new = {name: scope[name] for name in (names & scope.keys()) - found.keys()}
        found |= new
        scopes += [vars(x) for x in new.values() if isinstance(x, ModuleType) and _is_near(x, cls)]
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
    """The classes of the project that a pipeline names, such as a wrapper of a database.

    One that builds on a library's class, as a model does, counts as that library's.
    """
    values = (value for function in functions for value in _named_by(function, cls).values())
    classes = {value if isinstance(value, type) else type(value) for value in values}
    return {
        each
        for each in classes - set(cls.__mro__)
        if _is_near(each, cls) and not _packages_of(each) & STORES_ONLY_IN["save"]
    }


def _packages_of(value: Any) -> set[str]:
    bases = (value if isinstance(value, type) else type(value)).__mro__
    return set(map(package_of, (value, *bases)))


def _is_a_library_function(value: Any) -> bool:
    """Whether it is one that is written in C, or cached. A bound method is not."""
    owner = getattr(value, "__self__", None) if inspect.isroutine(value) else value
    return owner is None or isinstance(owner, ModuleType)


def _is_near(value: Any, cls: type) -> bool:
    """Whether `value` is of the class's package, or of another that is the project's."""
    return is_own(package_of(value), frozenset({package_of(cls)}))
