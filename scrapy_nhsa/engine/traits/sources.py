"""Traces a call to the library that it belongs to, through the project's own code."""

import builtins
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import dropwhile, islice, product
from types import CodeType, FunctionType, ModuleType
from typing import Any

from scrapy import Spider

from scrapy_nhsa.engine.state.snapshot import is_framework
from scrapy_nhsa.engine.traits import names
from scrapy_nhsa.engine.traits.calls import (
    IMPORTED,
    INTO,
    NESTED,
    OUT_OF,
    TRUE,
    UNTRACED,
    Call,
    Path,
    Value,
)
from scrapy_nhsa.engine.traits.reading import function_of, is_near, package_of, parts_of
from scrapy_nhsa.engine.traits.usage import Usage

OWN = "self"
"""The library of the project's code that was read."""
DATA = ""
"""The library of an item, a literal, or a parameter that no call is seen to give."""
TOO_FAR = "<too far>"
"""The library of every call, if there is too much code to read or to trace."""

_FOUND = "<library>"
"""What a path begins with once it has been traced."""
_MODULE = "<module>"
"""What stands for a module of the project, whose variables are among those that were read."""
_HELD = "<held>"
"""In a path, what stands before this outlives the call."""
_STEPS = (_HELD, INTO, OUT_OF)
_OF_SCRAPY = names.words("crawler name settings").union(dir(Spider))
_ELEMENTS = 100
_MOST_STEPS = 50_000
"""How many paths are followed in all. As names are merged, a large library has billions."""


@dataclass(frozen=True, slots=True)
class Source:
    """A function as its library names it, such as `sqlite3`, `connect`, `cursor`, `execute`."""

    path: Path

    @property
    def library(self) -> str:
        part = ".".join(self.path[:2])
        if names.LOADS.intersection(self.path[:-1]):
            return UNTRACED
        return part if part in names.STORAGE else self.path[0]

    @property
    def name(self) -> str:
        return next(name for name in reversed(self.path) if name not in _STEPS)

    @property
    def held(self) -> Path:
        """The part of the path that leads to an object that outlives the call."""
        return self.path[: max((n for n, name in enumerate(self.path) if name == _HELD), default=0)]

    @property
    def is_plain(self) -> bool:
        """Whether it is of no client, known or unknown."""
        library = self.library
        is_known = library in names.PLAIN or library in names.PURE or library == DATA
        return is_known and library not in names.STORAGE


class Tracer:
    """Replaces the start of a path by what was assigned to it, until a library stands there.

    Attributes and parameters of one name count as one, so a call may have several sources.
    """

    def __init__(self, phases: Sequence[Usage], spider: object) -> None:
        self._cls, self._spider = phases[0].classes[0], spider
        self._values = {name: value for code in phases for name, value in code.values.items()}
        self._functions = {function for code in phases for function in code.functions}
        self._owners = [cls for code in phases for cls in code.classes]
        self._owners += [each for each in self._values.values() if type(each) in self._owners]
        self._origins: defaultdict[str, set[Path]] = defaultdict(set)
        self._given: defaultdict[str, set[Value]] = defaultdict(set)
        self._starts_of = cache(partial(self._starts, owners=self._owners))
        bodies = [part for function in self._functions for part in parts_of(function.__code__)]
        self._bodies: defaultdict[str, list[CodeType]] = defaultdict(list)
        for body in bodies:
            self._bodies[body.co_name].append(body)
        self._names = set(self._bodies)
        self._containers = {name for code in phases for name in code.emptied}
        self._variables = {name for body in bodies for name in body.co_cellvars}
        self._defaults = {each.__code__: _defaults_of(each) for each in self._functions}
        for defaults in self._defaults.values():  # A default is an origin too.
            for name, value in defaults.items():
                self._origins[f"<{name}>"].update(self._paths_to(value))
        self._steps_left = -1 if any(code.is_partial for code in phases) else _MOST_STEPS
        for code in phases:
            for name, value in code.origins:
                self._origins[name] |= value.paths
                self._given[name].add(value)
            for call in code.calls:
                self._note_arguments(call)
        called = {call.function.paths for code in phases for call in code.calls}
        self._found = {paths: set(self._trace(paths)) for paths in called}
        for call in filter(self.is_own, phases[0].calls):
            self._note_given(call)

    def sources_of(self, call: Call) -> set[Source]:
        """The functions that it may call. Beside a client, a plain value is only its container."""
        if self._steps_left < 0:
            return {Source((TOO_FAR, _HELD, call.name))}
        found = self._found[call.function.paths] or {Source((UNTRACED, _HELD, call.name))}
        clients = {each for each in found if not each.is_plain and each.library != OWN}
        possible = {x for x in found if x.library != DATA or x.name in names.OF_DATA}
        return clients or possible or found

    def is_own(self, call: Call) -> bool:
        return all(each.library == OWN for each in self.sources_of(call))

    def may_be_an_item(self, value: Value) -> bool:
        """Whether a whole item may have gone into `value`, and not only its fields."""
        unread = list(value.wholes)
        for name in unread:
            if name == "item" or not (given := self._given[f"<{name}>"]):
                return True
            unread += {whole for each in given for whole in each.wholes}.difference(unread)
        return False

    def is_set(self, flag: str) -> bool:
        """Whether a call that is made for each item gives `True` to the parameter `flag`."""
        return TRUE in self._given[f"<{flag}>"]

    def holders_of(self, value: Value) -> set[str]:
        """The names that `value` comes from, as a cursor does from that of its connection."""
        unread = list({name for path in value.paths for name in path})
        for name in unread:
            unread += {each for path in self._origins[name] for each in path}.difference(unread)
        return set(unread)

    def _note_arguments(self, call: Call) -> None:
        """Take them as origins of the parameters, or of the container that they go into."""
        path, arguments = call.function.path, call.arguments
        if call.name in names.CHANGES | {"__setitem__"} and arguments:
            for container in self._containers.intersection(path):
                self._origins[container] |= {(*each, INTO) for each in arguments[-1].paths}
        is_a_class = path[-1] == "cls" or isinstance(self._values.get(path[-1]), type)
        for body in self._bodies["__init__" if is_a_class else path[-1]]:
            self._steps_left -= 1
            if self._steps_left < 0:
                return
            for parameter, argument in _bound(call, body):
                self._origins[f"<{parameter}>"] |= argument.paths

    def _note_given(self, call: Call) -> None:
        """Note what a call of the project's own code gives to each parameter, or leaves to it."""
        for body in self._bodies[call.name]:
            defaults = self._defaults.get(body, {})
            left = {name: TRUE if value is True else Value() for name, value in defaults.items()}
            for parameter, argument in (left | dict(_bound(call, body))).items():
                self._given[f"<{parameter}>"].add(argument)

    def _trace(self, paths: frozenset[Path]) -> Iterator[Source]:
        unread, seen = sorted(paths), set()
        for path in unread:
            if self._steps_left < 0:
                return
            if not path or (key := (path[:4], path[-3:], _HELD in path)) in seen:
                continue
            seen.add(key)  # The middle of a path would grow without end in `node = node.parent`.
            before, last = ["", *(name for name in path if name != _HELD)][-2:]
            if before == INTO and last not in _STEPS and path[0] != DATA:
                continue  # It is a method of the container, which has a path of its own.
            if path[0] in (_FOUND, DATA):
                yield Source(path[path[0] == _FOUND :])
            else:
                unread += (following := sorted(self._replace_start(path[0], path[1:])))
                self._steps_left -= len(following)

    def _replace_start(self, root: str, rest: Path) -> list[Path]:
        name = root.strip("<>")
        if root in ("self", "cls", "super", NESTED):
            return self._own_member(_bare(rest))
        if root == "spider":
            return self._spiders_member(_bare(rest))
        if root == IMPORTED:
            is_read = IMPORTED + rest[0] in self._values
            return [(_MODULE, *rest[1:]) if is_read else _imported((*_parts(rest[0]), *rest[1:]))]
        if root == _MODULE:
            return [rest if self._values.keys() & rest[:1] else (_FOUND, UNTRACED, *rest)]
        if root in ("None", "<item>"):
            return [] if root == "None" else [(DATA, *rest)]
        if root in self._values:
            starts = self._paths_to(self._values[root])
            starts += [(*path, _HELD) for path in self._origins[root] if root not in self._names]
        elif name in ("crawler", "settings"):
            starts = [("spider", name)]
        elif root != name or root in self._variables:
            given = self._origins[f"<{name}>"] - {(name,), (f"<{name}>",)}
            starts = [*given] if given else [(DATA,)]
        else:
            starts = [(_FOUND, "builtins" if hasattr(builtins, root) else UNTRACED, root)]
        return [(*start, *rest) for start in starts]

    def _own_member(self, path: Path) -> list[Path]:
        """Where `path` leads from one of the project's objects."""
        if not path or (path[0] in self._names and not _bare(path[1:])):
            return [(_FOUND, OWN)]
        base = next(filter(is_framework, self._cls.__mro__), None)
        inherited = [(_FOUND, package_of(base), _HELD, *path)] if base else []
        entered = self._origins["__enter__"] | self._origins["__aenter__"]  # A `with` gives these.
        entered = {(*each, *path) for each in entered}
        return [(*start, *path[1:]) for start in self._starts_of(path[0])] or [*inherited, *entered]

    def _spiders_member(self, path: Path) -> list[Path]:
        """Where `path` leads from the spider, whose methods are not read."""
        name, rest = "".join(path[:1]), _bare(path[1:])
        if name == "crawler" and rest[:1] in (("spider",), ("settings",)):
            return [rest]
        if name in _OF_SCRAPY:
            return [(DATA, _HELD, *path) if name == "settings" else (_FOUND, "scrapy", *path)]
        starts = self._starts(name, [self._spider]) if path else []
        return [(*start, *path[1:]) for start in starts] or [(_FOUND, UNTRACED, *path)]

    def _starts(self, name: str, owners: Sequence[object]) -> list[Path]:
        """What the attribute `name` of those owners stands for."""
        held = () if name in self._names else (_HELD,)
        starts = [(*each, *held) for each in self._origins[name]]
        for value in (inspect.getattr_static(owner, name, None) for owner in owners):
            if function_of(value) not in self._functions:
                starts += [(*each, _HELD) for each in self._paths_to(value)]
        return list(set(starts))

    def _paths_to(self, value: Any) -> list[Path]:
        """What an object that exists already stands for, by its real type."""
        if value is None:
            return []
        if isinstance(value, ModuleType):
            return [(_MODULE,) if is_near(value, self._cls) else (_FOUND, *_parts(value.__name__))]
        if inspect.isroutine(value) or function_of(value):
            return self._paths_to_function(value)
        if type(value).__module__ == "builtins" and not isinstance(value, type):
            parts = value.values() if isinstance(value, dict) else value
            first = islice(parts if isinstance(value, dict | list | tuple) else (), _ELEMENTS)
            inner = [each for each in first if not isinstance(each, dict | list | tuple)]
            return [
                (DATA, _HELD),
                *((*path, INTO) for each in inner for path in self._paths_to(each)),
            ]
        cls, held = (value, ()) if isinstance(value, type) else (type(value), (_HELD,))
        bases = [base for base in cls.__mro__ if not is_near(base, self._cls)]
        found = [Source((*_parts(base.__module__), base.__name__)) for base in bases]
        if is_near(cls, self._cls):  # It may be a model, or build on a client.
            found = [each for each in found if not each.is_plain]
            found = [each for each in found if each.library in names.STORAGE] or found
        return [(_FOUND, *found[0].path, *held) if found else (OWN,)]

    def _paths_to_function(self, value: Any) -> list[Path]:
        name, owner = getattr(value, "__name__", ""), getattr(value, "__self__", None)
        if not isinstance(owner, ModuleType | None):
            return [(*path, name) for path in self._paths_to(owner)]
        if (function := function_of(value)) and is_near(function, self._cls):
            return [(OWN, name) if function in self._functions else (_FOUND, UNTRACED, name)]
        module = getattr(function or value, "__module__", None) or "builtins"
        return [(_FOUND, *_parts(module), name)]


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    taken = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = zip(taken[::-1], (function.__defaults__ or ())[::-1], strict=False)
    return dict(defaults) | (function.__kwdefaults__ or {})


def _bound(call: Call, body: CodeType) -> Iterable[tuple[str, Value]]:
    """The parameters of a function, each with what `call` may give it."""
    taken = body.co_varnames[: body.co_argcount + body.co_kwonlyargcount]
    taken = taken[taken[:1] in (("self",), ("cls",)) :]
    if call.keywords is None:
        return product(taken, [each.member(OUT_OF) for each in call.arguments])
    parameters = (*taken[: len(call.arguments) - len(call.keywords)], *call.keywords)
    return zip(parameters, call.arguments, strict=False)


def _imported(path: Path) -> Path:
    """Where a function's own import leads, if that is to no module that was read."""
    package = path[0]
    spec = find_spec(package) if package and package not in sys.modules else None
    is_installed = "-packages" in str(spec or sys.modules.get(package))
    if is_installed or package in names.PLAIN | names.PURE | names.STORAGE:
        return (_FOUND, *path)
    models = names.MODELS & sys.modules.keys() if "models" in path else ()
    return (_FOUND, min(models, default=UNTRACED), *path)


def _bare(path: Path) -> Path:
    """The path from its first name on."""
    return tuple(dropwhile(_STEPS.__contains__, path))


def _parts(module: object) -> Path:
    return tuple(str(module).split("."))
