"""Notices changes to all the data that some objects can reach, and undoes them.

A snapshot keeps a shallow copy of each dict, list and set on the way, and of each object's
attributes. Comparing those is quick, because equal parts are nearly always the same object.
"""

import io
import itertools
import sqlite3
import sys
import sysconfig
from collections import deque
from collections.abc import (
    Callable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
)
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property, partial
from operator import length_hint
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
)
from typing import Any

from scrapy_nhsa.engine.closures import cells_of

MOST_OBJECTS = 200_000
_QUICK_PARTS = 1500
_QUICK_SIZES = 100

_ATOMS = frozenset({type(None), str, bytes, int, float, bool})
_LIBRARIES = tuple(
    sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")
)
_FRAMEWORK = ("scrapy", "scrapy_nhsa")
_HOLDERS = frozenset(
    {"Item", "ItemLoader", "BaseModel", "SimpleNamespace", "Queue", "Workbook", "Worksheet"}
)
"""The classes of libraries whose attributes are a project's data, as any collection's are."""
_COLLECTIONS = (MutableMapping, MutableSequence, MutableSet)
_MOST_CELLS = 10_000
_ITERATORS = tuple(type(iter(each)) for each in ([0], (0,), range(1), {0: 0}, {0: 0}.items(), {0}))
_UNREADABLE = (ValueError, OSError, AttributeError, sqlite3.Error)
"""What reading an object raises once it has been closed or emptied."""
_ABSENT = object()


@dataclass(slots=True)
class _Container:
    """A dict, list or set, or the attributes of an object, class or module."""

    name: str
    live: Any
    copy: Any
    owner: Any = None

    def changes(self) -> list[str]:
        if self.owner is None:
            return [] if _equal(self.live, self.copy) else [self.name]
        return [f"{self.name}.{key}" for key in self._changed_attributes()]

    def restore(self) -> bool:
        if self.owner is not None:
            for key in self._changed_attributes():
                _assign(self.owner, key, self.copy.get(key, _ABSENT))
        elif not _equal(self.live, self.copy):
            self.live.clear()
            (self.live.update if isinstance(self.copy, dict | set) else self.live.extend)(self.copy)
        return True

    def _changed_attributes(self) -> list[str]:
        live, copy = self.live, self.copy
        return [
            key
            for key in ([] if _equal(live, copy) else dict.fromkeys([*copy, *live]))
            if not _equal([live.get(key, _ABSENT)], [copy.get(key, _ABSENT)])
            and not key.startswith("__")
            and not isinstance(live.get(key), ModuleType)
            and not isinstance(getattr(type(self.owner), key, None), cached_property)
        ]


@dataclass(slots=True)
class _Reading:
    """What has no content to copy, such as the position of a file or an iterator."""

    name: str
    read: Callable[[], Any]
    value: Any
    write: Callable[[Any], None] | None = None

    def changes(self) -> list[str]:
        with suppress(*_UNREADABLE):
            return [] if _equal([self.read()], [self.value]) else [self.name]
        return [self.name]

    def restore(self) -> bool:
        if self.write:
            self.write(self.value)
        return not self.changes()


class Snapshot:
    """A copy of the data that `roots` reach, to compare with and to restore.

    The way leads through containers, and through the objects, classes, functions and modules of the
    project: code that is not installed as a library, and the `packages` named. Of a library's
    objects, it knows collections, tables and SQLite's transactions. With `code` off, it keeps to
    the data.
    """

    def __init__(
        self, roots: Mapping[str, Any], packages: frozenset[str], *, code: bool = True
    ) -> None:
        self._packages, self._code = packages, code
        self._containers: list[_Container] = []
        self._readings: list[_Reading] = []
        self._found: dict[int, Any] = {}
        self._namespaces: set[int] = set()
        self._roots = set(map(id, roots.values())) if code else set()
        unread = deque(roots.items())
        while unread and len(self._found) < MOST_OBJECTS:
            name, value = unread.popleft()
            if type(value) not in _ATOMS and id(value) not in self._found:
                self._found[id(value)] = value
                unread.extend(self._enter(name, value))
        self._choose_quick_parts()

    def holds(self, value: object) -> bool:
        return id(value) in self._found

    def quick_changes(self) -> list[str]:
        """Like `changes`, in microseconds. It sees all if `is_small`, and else the nearest data."""
        if (
            _equal(self._live, self._copies)
            and list(map(len, self._large)) == self._sizes
            and not any(reading.changes() for reading in self._readings[:_QUICK_SIZES])
        ):
            return []
        if not (changes := self.changes()):  # Python has added to a class or a module.
            for container in self._containers:
                if container.owner is not None:
                    container.copy = dict(container.live)
            self._choose_quick_parts()
        return changes

    def changes(self) -> list[str]:
        """The names of what has changed, the nearest first."""
        parts: list[_Container | _Reading] = [*self._containers, *self._readings]
        return [name for part in parts for name in part.changes()]

    def can_restore(self) -> bool:
        return not any(each.changes() for each in self._readings if not each.write)

    def restore(self) -> list[str]:
        """Undo the changes, and give the names of those that cannot be undone."""
        parts: list[_Container | _Reading] = [*self._containers, *self._readings]
        return [part.name for part in parts if not part.restore()]

    def _choose_quick_parts(self) -> None:
        room, small, large = _QUICK_PARTS, [], []
        for container in self._containers:
            if (size := len(container.copy) + 5) <= room:
                room -= size
                small.append(container)
            else:
                large.append(container)
        self.is_small = not large and len(self._readings) <= _QUICK_SIZES
        self._live, self._copies = [each.live for each in small], [each.copy for each in small]
        self._large = [each.live for each in large[:_QUICK_SIZES]]
        self._sizes = [len(each.copy) for each in large[:_QUICK_SIZES]]

    def _enter(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Keep what is needed of `value`, and yield its parts."""
        cls = type(value)
        if issubclass(cls, dict | list | set | deque | tuple):
            base = next(b for b in (dict, list, set, deque, tuple) if issubclass(cls, b))
            copy = dict(dict.items(value)) if base is dict else base(value)
            if base is not tuple:
                self._containers.append(_Container(name, value, copy))
            parts = copy.values() if isinstance(copy, dict) else copy
            if not _ATOMS.issuperset(map(type, parts)):
                yield from ((name, part) for part in parts if type(part) not in _ATOMS)
        elif cls is partial:
            yield from ((name, part) for part in (value.func, value.args, value.keywords))
        elif cls in (MethodType, BuiltinMethodType):  # Such as a script's `results.append`.
            yield from ((name, part) for part in (value.__self__, getattr(value, "__func__", None)))
        elif cls in (staticmethod, classmethod, property):
            yield name, value.fget if cls is property else value.__func__
        elif cls is FunctionType:
            yield from self._enter_function(value)
        elif issubclass(cls, type):
            if self._code and self._is_own(value.__module__):
                yield from self._enter_attributes(value.__name__, value)
                yield from ((name, base) for base in value.__bases__)
        elif read := _position_of(value) or _content_of(value):
            with suppress(*_UNREADABLE):
                self._readings.append(_Reading(name, read, read()))
        elif cls is not ModuleType and (id(value) in self._roots or self._holds_data(cls)):
            yield from self._enter_attributes(name, value)
            yield name, cls

    def _enter_attributes(self, name: str, owner: Any) -> Iterator[tuple[str, Any]]:
        attributes = dict(getattr(owner, "__dict__", {}))
        if hasattr(owner, "__dict__"):
            self._containers.append(_Container(name, vars(owner), dict(attributes), owner))
        for key in getattr(type(owner), "__slots__", ()):
            if not key.startswith("__") and hasattr(owner, key):
                attributes[key] = self._keep_attribute(f"{name}.{key}", owner, key)
        for key, value in attributes.items():
            if key == "_values":  # The fields of an item.
                yield name, value
            elif not key.startswith("__") or key == "__call__":
                yield f"{name}.{key}", value

    def _enter_function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        yield function.__name__, getattr(function, "__wrapped__", None)
        if not self._is_own(module := function.__globals__.get("__name__")):
            return
        for name, cell in cells_of(function):
            yield name, self._keep_attribute(name, cell, "cell_contents")
        if not self._code:
            return
        yield f"the defaults of {function.__name__}", function.__defaults__
        names, modules = _names_in(function.__code__), [sys.modules.get(str(module))]
        for each in modules:
            variables = vars(each) if each else function.__globals__
            if each and id(each) not in self._namespaces:
                self._namespaces.add(id(each))
                self._containers.append(_Container(each.__name__, variables, dict(variables), each))
            for name in sorted(names & variables.keys()):
                if type(value := variables[name]) is not ModuleType:
                    yield f"{variables['__name__']}.{name}", value
                elif value not in modules and self._is_own(value.__name__):
                    modules.append(value)

    def _keep_attribute(self, name: str, owner: Any, key: str) -> Any:
        value = getattr(owner, key)
        read, write = partial(getattr, owner, key), partial(_assign, owner, key)
        self._readings.append(_Reading(name, read, value, write))
        return value

    def _holds_data(self, cls: type) -> bool:
        if any(base.__name__ == "Spider" for base in cls.__mro__):
            return False
        return (
            self._is_own(cls.__module__)
            or any(base.__name__ in _HOLDERS for base in cls.__mro__)
            or (issubclass(cls, _COLLECTIONS) and not is_framework(cls))
            or (is_dataclass(cls) and not self._code)
        )

    def _is_own(self, module: object) -> bool:
        return is_own(str(module), self._packages)


def is_own(module: str, packages: frozenset[str]) -> bool:
    """Whether a module is the project's: in one of its `packages`, or not installed."""
    package = module.partition(".")[0]
    return package not in _FRAMEWORK and (package in packages or _is_local(package))


def is_framework(cls: type) -> bool:
    """Whether a class is Scrapy's or ours."""
    return cls.__module__.partition(".")[0] in _FRAMEWORK


def packages_of(spider: object) -> frozenset[str]:
    """The packages in which a spider's classes are written, though they may be installed."""
    packages = {cls.__module__.partition(".")[0] for cls in type(spider).__mro__}
    return frozenset(packages - sys.stdlib_module_names)


@cache
def _is_local(package: str) -> bool:
    """Whether a package is neither Python's own nor installed."""
    module = sys.modules.get(package)
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
    is_installed = place.startswith(_LIBRARIES) or "-packages" in place
    return bool(place) and not is_installed and package not in sys.stdlib_module_names


def _position_of(value: Any) -> Callable[[], Any] | None:
    """What tells how far a file or an iterator has got, if `value` is one."""
    cls = type(value)
    if issubclass(cls, io.IOBase) and value not in (sys.stdout, sys.stderr):
        return partial(cls.tell, value)
    if cls is GeneratorType:
        return lambda: (frame := value.gi_frame) and (frame.f_lasti, dict(frame.f_locals))
    if cls is itertools.count:
        return partial(repr, value)
    return partial(length_hint, value) if cls in _ITERATORS else None


def _content_of(value: Any) -> Callable[[], Any] | None:
    """What tells of a change to a library's object that has no attributes to compare."""
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "pandas", "DataFrame" | "Series":
            copy = value.copy() if value.size <= _MOST_CELLS else None
            return lambda: (value.shape, copy is None or value.equals(copy))
        case "numpy", "ndarray":
            return lambda: value.tobytes() if value.size <= _MOST_CELLS else value.shape
        case ("array", "array") | ("builtins", "bytearray"):
            return partial(bytes if len(value) <= _MOST_CELLS else len, value)
        case ("xml", "Element") | ("lxml", "_Element"):
            return partial(len, value)
        case "_queue", "SimpleQueue":
            return partial(type(value).qsize, value)
        case "sqlite3", "Cursor":
            return _content_of(value.connection)
        case "sqlite3", "Connection":  # What it has committed to a file outlives the process.
            with suppress(sqlite3.Error):
                has_file = value.execute("PRAGMA database_list").fetchone()[2]
                return lambda: (value.in_transaction, has_file or value.total_changes)
    return None


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _assign(owner: Any, key: str, value: Any) -> None:
    base: Any = type if isinstance(owner, type) else object  # Its own methods may do more.
    if value is _ABSENT:
        base.__delattr__(owner, key)
    else:
        base.__setattr__(owner, key, value)


def _equal(live: Any, copy: Any) -> bool:
    try:
        return bool(live == copy)
    except Exception:  # A part has been replaced by one that cannot be compared, such as an array.
        return False
