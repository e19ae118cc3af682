"""Keeps an object that several requests hold one object, as when each adds a part to an item.

A stored request comes back with copies of what it held. That is harmless while callbacks only read
them. So the payload says which of its objects are *aliased*, which is held by another request or by
the spider too, and a callback that changes one of those has changed the spider's state. The worker
that made such a request remembers it, and uses it in place of the copy.
"""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from types import FunctionType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from scrapy import Item, Request

from scrapy_nhsa.engine.closures import cells_of
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.leases.ops import Push

_MARK = '"aliased":'
_ATOMS = frozenset({type(None), str, bytes, int, float, bool})
_DEPTH, _MOST_PARTS = 4, 200
_RECENT, _REMEMBERED = 1000, 10_000

_Path: TypeAlias = tuple[str | int, ...]


@dataclass(slots=True)
class Aliased:
    """The aliased objects of one request."""

    objects: dict[_Path, Any] = field(default_factory=dict)
    are_copies: bool = False
    """Whether another holder would not see a change to them."""

    def by_name(self) -> dict[str, Any]:
        named: dict[str, list[Any]] = {}
        for path, value in self.objects.items():
            named.setdefault(_name_of(path), []).append(value)
        return named


@dataclass(slots=True)
class _Holder:
    request: Request
    push: Push
    payload: str
    parent: Lease | None
    batch: int
    aliased: Aliased = field(default_factory=Aliased)
    key: str = ""


class Aliases:
    """Finds the aliased objects of new requests, and tells those of a leased one."""

    def __init__(self, is_state: Callable[[object], bool]) -> None:
        self.keeps_all = False
        """Whether this worker gets back every request that it makes, and so remembers them all."""
        self.batch = 0
        """Grows when the pushes so far may have been sent."""
        self._is_state = is_state
        self._recent: dict[int, tuple[Any, _Path, _Holder]] = {}
        """The first holder of each of the latest objects. Keeping an object keeps its `id`."""
        self._originals: dict[str, _Holder] = {}
        self._of_request: WeakKeyDictionary[Request, Aliased] = WeakKeyDictionary()
        self._keys = (f"{name}-{n}" for name in [secrets.token_hex(4)] for n in count())

    def of(self, request: Request) -> Aliased | None:
        return self._of_request.get(request) if self._of_request else None

    def pushed(self, request: Request, push: Push, local: Lease | None) -> None:
        if not (parts := list(islice(_changeable_parts(request), _MOST_PARTS))):
            return
        parent = parent_lease()
        holder = _Holder(request, push, push.payload, parent, self.batch)
        inherited = (parent and parent.request and self.of(parent.request)) or Aliased()
        known = set(map(id, inherited.objects.values()))
        for path, value in parts:
            _, first_path, first = self._recent.get(id(value), (None, (), holder))
            if id(value) in known or self._is_state(value):
                holder.aliased.objects[path] = value
                holder.aliased.are_copies |= inherited.are_copies
            elif first is not holder and first.parent is parent and not self.keeps_all:
                holder.aliased.objects[path] = value
                if first.batch != self.batch and not (first.key or first.push.local):
                    holder.aliased.are_copies = True  # The first has gone without a mark.
                elif first_path not in first.aliased.objects:
                    first.aliased.objects[first_path] = value
                    self._mark(first)
            else:
                self._recent[id(value)] = value, path, holder
        if holder.aliased.objects or self.keeps_all:
            self._mark(holder)
        if len(self._recent) > 2 * _RECENT:
            self._recent = dict(islice(self._recent.items(), _RECENT, None))

    def delivered(self, stored: Request, payload: bytes | None) -> Request:
        """The request to use for a stored one: the original, if this worker has it."""
        if not (payload and _MARK.encode() in payload):
            return stored
        key, paths = json.loads(payload).get("aliased", ("", []))
        if holder := self._originals.pop(key, None):
            request = copy(holder.request)  # The same one may have been yielded twice.
            self._of_request[request] = holder.aliased
            return request
        parts = dict(islice(_changeable_parts(stored), _MOST_PARTS))
        objects = {path: parts[path] for path in map(tuple, paths) if path in parts}
        self._of_request[stored] = Aliased(objects, are_copies=True)
        return stored

    def clear(self) -> None:
        self._recent, self._originals = {}, {}

    def _mark(self, holder: _Holder) -> None:
        if holder.push.local:
            self._of_request[holder.request] = holder.aliased
            return
        holder.key = holder.key or next(self._keys)
        self._originals[holder.key] = holder
        if len(self._originals) > _REMEMBERED and not self.keeps_all:
            del self._originals[next(iter(self._originals))]
        if holder.batch == self.batch:
            mark = json.dumps([holder.key, list(holder.aliased.objects)], separators=(",", ":"))
            holder.push.payload = f"{holder.payload[:-1]},{_MARK}{mark}}}"


def _changeable_parts(request: Request) -> Iterator[tuple[_Path, Any]]:
    """The objects in a request that a callback could change, the outermost first."""
    places = {"meta": request.meta, "cb_kwargs": request.cb_kwargs}
    unread: list[tuple[_Path, Any]] = [
        ((place, str(key)), value)
        for place, values in places.items()
        for key, value in values.items()
        if type(value) not in _ATOMS and not str(key).startswith("redirect_")
    ]
    if isinstance(request.callback, partial | FunctionType):
        unread.append((("callback",), request.callback))
    for path, value in unread:
        cls: Any = type(value)
        is_container = cls.__hash__ is None or isinstance(value, Item)
        is_object = hasattr(value, "__dict__") and cls.__hash__ is object.__hash__
        if is_container or (is_object and not callable(value)):
            yield path, value
        if len(path) <= _DEPTH and len(unread) < _MOST_PARTS:
            inner = islice(_parts_of(value), _MOST_PARTS)
            unread += [((*path, key), part) for key, part in inner if type(part) not in _ATOMS]


def _parts_of(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, Mapping):
        yield from ((str(key), part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, partial):
        yield from enumerate(value.args)
        yield from value.keywords.items()
    elif isinstance(value, FunctionType):
        yield from enumerate(value.__defaults__ or ())
        for name, cell in cells_of(value):
            if not hasattr(cell.cell_contents, "crawler"):  # That is `self`.
                yield name, cell.cell_contents
    elif type(value).__hash__ is None:  # Such as a dataclass.
        yield from getattr(value, "__dict__", {}).items()


def _name_of(path: _Path) -> str:
    """Only the first key is named, as the further ones may be the site's data."""
    return f"{path[0]}[{path[1]!r}]" if len(path) > 1 else str(path[0])
