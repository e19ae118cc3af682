"""JSON that gives back the Python values that went in, with their types, or refuses them.

Plain JSON values stay as they are. Any other is `{"$": kind, "v": value}`. Reading never imports
a module and never calls a constructor that the data names.
"""

import base64
import json
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from functools import partial
from pathlib import Path, PurePosixPath
from time import struct_time
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from scrapy.http import Headers

from scrapy_nhsa.engine.codec import objects
from scrapy_nhsa.engine.codec.classes import CodecError, findable_name, loaded_class

__all__ = ["MAX_DEPTH", "READERS", "CodecError", "dumps", "loads", "take_apart"]

MAX_DEPTH = 100

Splitter: TypeAlias = Callable[[Any], tuple[str, Any]]
Readers: TypeAlias = dict[str, Callable[[Any], Any]]

_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_FACTORIES = {
    factory.__name__: factory for factory in (list, dict, set, int, float, str, bool, Counter)
}


class _Kind(NamedTuple):
    """How the values of one type are stored: `write` gives simpler values, which `read` gets."""

    name: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def dumps(value: Any, split: Splitter | None = None) -> str:
    """Raises `CodecError` unless `loads` would give back an equal value of the same types."""
    plain = _plain(value, MAX_DEPTH, split or take_apart)
    try:
        text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
        text.encode()
    except UnicodeEncodeError:  # A lone surrogate survives only as an escape.
        if _SURROGATE_PAIR.search(text):
            raise CodecError("a text holds surrogates that JSON would join") from None
        return json.dumps(plain, separators=(",", ":"))
    except ValueError:
        raise CodecError("a number has too many digits") from None
    return text


def loads(text: str | bytes, readers: Readers | None = None) -> Any:
    try:
        return json.loads(text, object_hook=partial(_rich, readers or READERS))
    except CodecError:
        raise
    except Exception as error:
        raise CodecError(f"not readable JSON ({type(error).__name__}: {error})") from None


def _plain(value: Any, depth: int, split: Splitter) -> Any:
    cls = type(value)
    if value is None or cls in (str, int, bool, float):
        return value
    if (depth := depth - 1) < 0:
        raise CodecError(f"a value is nested more than {MAX_DEPTH} deep, or holds itself")
    if cls is list:
        return [_plain(part, depth, split) for part in value]
    if cls is dict and "$" not in value and all(type(key) is str for key in value):
        return {key: _plain(part, depth, split) for key, part in value.items()}
    if isinstance(value, str) and cls.__module__ == "lxml.etree":
        return str(value)  # The one change of type: every request of a CrawlSpider holds one.
    name, parts = split(value)
    return {"$": name, "v": _plain(parts, depth + 1, split)}


def take_apart(value: Any) -> tuple[str, Any]:
    """The name of the reader of `value` in `READERS`, and the simpler values that this gets."""
    cls = type(value)
    if cls in (datetime, time) and (value.fold or not _is_bare_offset(value.tzinfo)):
        return "zoned", [value.replace(tzinfo=None, fold=0), value.tzinfo, value.fold]
    if kind := _KINDS.get(cls):
        return kind.name, kind.write(value)
    if isinstance(value, Flag):
        return "flag", [findable_name(cls), value.value]
    if isinstance(value, Enum) and cls.__members__.get(value.name) is value:
        return "enum", [findable_name(cls), value.name]
    return objects.take_apart(value)


def _is_bare_offset(zone: Any) -> bool:
    """Whether ISO 8601 says all that there is to say of a time zone."""
    if type(zone) is not timezone:
        return zone is None
    offset = zone.utcoffset(None)
    return not offset.microseconds and zone.tzname(None) == timezone(offset).tzname(None)


def _pairs(mapping: Any) -> list[list[Any]]:
    return [[key, value] for key, value in mapping.items()]


def _in_order(members: Any) -> list[Any]:
    """A set's members in a fixed order, so that it and its copy give the same text."""
    return sorted(members, key=repr)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _zone_key(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise CodecError("a time zone that was read from a file has no name")
    return zone.key


def _write_defaultdict(mapping: defaultdict[Any, Any]) -> list[Any]:
    for name, factory in _FACTORIES.items():
        if mapping.default_factory is factory:
            return [name, dict(mapping)]
    raise CodecError(f"a defaultdict's factory is none of {', '.join(_FACTORIES)}")


def _write_headers(headers: Headers) -> list[Any]:
    return [headers.encoding, {name: headers.getlist(name) for name in headers}]


def _member(stored: list[Any], base: type[Enum]) -> Enum:
    if not issubclass(cls := loaded_class(stored[0]), base):
        raise CodecError(f"{stored[0]} is not an enumeration")
    return cls(stored[1]) if base is Flag else cls[stored[1]]


_KINDS: dict[type, _Kind] = {
    bytes: _Kind("bytes", _base64, base64.b64decode),
    bytearray: _Kind("bytearray", bytes, lambda v: bytearray(memoryview(v))),
    datetime: _Kind("datetime", datetime.isoformat, datetime.fromisoformat),
    date: _Kind("date", date.isoformat, date.fromisoformat),
    time: _Kind("time", time.isoformat, time.fromisoformat),
    timedelta: _Kind(
        "timedelta", lambda d: [d.days, d.seconds, d.microseconds], lambda v: timedelta(*v)
    ),
    timezone: _Kind(
        "offset", lambda z: [z.utcoffset(None), z.tzname(None)], lambda v: timezone(*v)
    ),
    ZoneInfo: _Kind("zone", _zone_key, ZoneInfo),
    struct_time: _Kind("struct_time", lambda t: [*t, t.tm_zone, t.tm_gmtoff], struct_time),
    range: _Kind("range", lambda r: [r.start, r.stop, r.step], lambda v: range(*v)),
    complex: _Kind("complex", lambda c: [c.real, c.imag], lambda v: complex(*v)),
    Decimal: _Kind("decimal", str, Decimal),
    UUID: _Kind("uuid", str, UUID),
    type(Path()): _Kind("path", str, Path),
    PurePosixPath: _Kind("pure_path", str, PurePosixPath),
    tuple: _Kind("tuple", list, tuple),
    set: _Kind("set", _in_order, set),
    frozenset: _Kind("frozenset", _in_order, frozenset),
    deque: _Kind("deque", lambda d: [list(d), d.maxlen], lambda v: deque(*v)),
    dict: _Kind("dict", _pairs, dict),
    OrderedDict: _Kind("ordered_dict", dict, OrderedDict),
    Counter: _Kind("counter", dict, Counter),
    defaultdict: _Kind(
        "defaultdict", _write_defaultdict, lambda v: defaultdict(_FACTORIES[v[0]], v[1])
    ),
    Headers: _Kind("headers", _write_headers, lambda v: Headers(v[1], encoding=v[0])),
}
READERS: Readers = {
    **{kind.name: kind.read for kind in _KINDS.values()},
    **objects.READERS,
    "zoned": lambda v: v[0].replace(tzinfo=v[1], fold=v[2]),
    "enum": lambda v: _member(v, Enum),
    "flag": lambda v: _member(v, Flag),
}


def _rich(readers: Readers, mapping: dict[str, Any]) -> Any:
    return readers[mapping["$"]](mapping["v"]) if "$" in mapping else mapping
