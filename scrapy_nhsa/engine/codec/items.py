"""Items as the journal holds them: all that `values` stores, and the project's own objects.

As there, reading calls no constructor that the data names.
"""

import sys
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timezone
from functools import cache, partial
from importlib import import_module
from typing import Any

from itemadapter import ItemAdapter
from scrapy import Field, Item, Spider
from scrapy.utils.serialize import ScrapyJSONEncoder

from scrapy_nhsa.engine.codec import objects, values
from scrapy_nhsa.engine.codec.classes import (
    CodecError,
    MissingClassError,
    class_name,
    findable_name,
    loaded_class,
    state_of,
)

_BASES = (OrderedDict, dict, list, set, frozenset, tuple, str, bytes, int, float, object)
_LIVE = {"scrapy", "twisted", "parsel", *sys.stdlib_module_names} - {
    "collections",
    "fractions",
    "ipaddress",
}
"""Packages whose objects are parts of a running program, and not data."""
_FROM_TEXT = {f"pydantic_core._pydantic_core:{name}" for name in ("Url", "MultiHostUrl")}
"""Classes that are not written in Python, and whose instances their text makes again."""


def dumps(item: Any, *, for_export: bool) -> str:
    """One line of JSON. Raises `CodecError` for a live object, such as a response or a socket.

    In an item `for_export`, such an object becomes the text that an exporter would write.
    """
    return values.dumps(item, partial(_take_apart, for_export=for_export))


def loads(text: str, spider: Spider) -> Any:
    """Imports a module that the item needs only if it is of the spider's own package."""
    try:
        return values.loads(text, _READERS)
    except MissingClassError as error:
        package = type(spider).__module__.partition(".")[0]
        if error.module.partition(".")[0] != package or error.is_imported:
            raise
        import_module(error.module)
        return loads(text, spider)


def _take_apart(value: Any, *, for_export: bool) -> tuple[str, Any]:
    cls: type = type(value)
    if isinstance(value, datetime):
        value = _plain_datetime(value)
    with suppress(CodecError):
        return values.take_apart(value)
    with suppress(CodecError):
        if (base := _base_of(cls)) and not isinstance(value, defaultdict):
            content = None if base is object else base(_content(value, base))
            return "object", [findable_name(cls), content, state_of(value)]
    if class_name(cls) in _FROM_TEXT:
        return "from_text", [class_name(cls), str(value)]
    if isinstance(value, Mapping):  # Such as an item whose class was made during the crawl.
        return "same", dict(value)
    if isinstance(value, date):
        return "same", date(value.year, value.month, value.day)
    if not for_export:
        raise CodecError(f"a value of type {cls.__name__} cannot be stored")
    if ItemAdapter.is_item(value):
        return "same", dict(ItemAdapter(value))
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return "same", value.tolist()
    try:
        return "same", ScrapyJSONEncoder().default(value)
    except TypeError:
        return "same", str(value)


def _plain_datetime(moment: datetime) -> datetime:
    """`moment` without the classes of pytz, dateutil and their like. Its zone keeps its name."""
    zone = moment.tzinfo
    if type(zone).__module__ not in ("builtins", "datetime", "zoneinfo"):
        offset = moment.utcoffset()
        zone = None if offset is None else timezone(offset, moment.tzname() or "")
    return datetime.combine(moment.date(), moment.time(), zone)


def _content(value: Any, base: type) -> Any:
    return str.__str__(value) if base is str else value  # A subclass may print as something else.


@cache
def _base_of(cls: type) -> Any:
    """The built-in type that holds all of an instance but its attributes. None if none does."""
    is_live = cls.__module__.partition(".")[0] in _LIVE or hasattr(cls, "__del__")
    if is_live and cls is not Field:
        return None
    base: Any = next(base for base in _BASES if issubclass(cls, base))
    try:
        base.__new__(cls)
    except TypeError:  # A part of it is written in C.
        return None
    return base


def _object(stored: list[Any]) -> Any:
    cls, content, attributes = loaded_class(stored[0]), stored[1], stored[2]
    if (base := _base_of(cls)) is None:
        raise CodecError(f"{stored[0]} is not a class that is stored")
    if base in (OrderedDict, dict, list, set, object):
        instance = base.__new__(cls)
    else:
        instance = base.__new__(cls, content)
    if base is OrderedDict:
        for key, part in content.items():
            OrderedDict.__setitem__(instance, key, part)
    elif base in (dict, list, set):
        base.__init__(instance, content)
    for name, part in attributes.items():
        object.__setattr__(instance, name, part)
    return instance


def _item(stored: list[Any]) -> Any:
    """An item, even if its class gained fields in the worker that made it."""
    if issubclass(cls := loaded_class(stored[0]), Item):
        for name in stored[1]:
            if name not in cls.fields:
                cls.fields[name] = Field()
    return objects.READERS["item"](stored)


def _from_text(stored: list[Any]) -> Any:
    if stored[0] not in _FROM_TEXT:
        raise CodecError(f"{stored[0]} is not a class that is stored")
    return loaded_class(stored[0])(stored[1])


_READERS = values.READERS | {
    "from_text": _from_text,
    "object": _object,
    "item": _item,
    "same": lambda value: value,
}
