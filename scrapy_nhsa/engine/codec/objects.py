"""Takes items and a few other plain objects apart, and puts them together without running them.

An object is stored only if its fields are all that there is to it.
"""

from dataclasses import is_dataclass
from typing import Any

from itemadapter import ItemAdapter
from scrapy import Item

from scrapy_nhsa.engine.codec.classes import (
    CodecError,
    class_name,
    findable_name,
    loaded_class,
    state_of,
)

_RECORDS = {"scrapy.link:Link", "scrapy_playwright.page:PageMethod"}
"""Classes that are no items, and whose instances are only data."""
_MODEL_STATE = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")


def take_apart(value: Any) -> tuple[str, list[Any]]:
    """The name of the reader of `value` in `READERS`, and the parts that this reader needs."""
    cls = type(value)
    if _is_named_tuple(cls) and not getattr(value, "__dict__", None):
        return "named_tuple", [findable_name(cls), list(value)]
    if _is_model(cls):
        return "model", [findable_name(cls), [getattr(value, n, None) for n in _MODEL_STATE]]
    if class_name(cls) in _RECORDS:
        return "record", [class_name(cls), state_of(value)]
    if isinstance(value, Item):
        fields, others = dict(value), state_of(value).keys() - {"_values"}
    elif (is_dataclass(cls) or hasattr(cls, "__attrs_attrs__")) and cls.__new__ is object.__new__:
        fields = state_of(value)
        others = fields.keys() - _field_names(cls)
    else:
        raise CodecError(f"a value of type {cls.__name__} cannot be stored as JSON")
    if others:
        raise CodecError(f"a {cls.__name__} has the attribute {min(others)}, which is no field")
    return "item", [findable_name(cls), fields]


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _is_model(cls: type) -> bool:
    return hasattr(cls, "model_construct") and hasattr(cls, "__pydantic_fields_set__")


def _field_names(cls: type) -> set[str]:
    return set(ItemAdapter.get_field_names_from_class(cls) or ())


def _filled(cls: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


def _item(stored: list[Any]) -> Any:
    cls, fields = loaded_class(stored[0]), stored[1]
    if not ItemAdapter.is_item_class(cls):
        raise CodecError(f"{stored[0]} is not an item class")
    if unknown := fields.keys() - _field_names(cls):
        raise CodecError(f"{stored[0]} has no field {min(unknown)}")
    if issubclass(cls, Item):
        item = cls.__new__(cls)
        Item.__init__(item)
        for name, value in fields.items():
            Item.__setitem__(item, name, value)  # A subclass's own may change the value again.
        return item
    if hasattr(cls, "model_construct"):  # Format 1 stored a pydantic model as its fields.
        return cls.model_construct(**fields)
    return _filled(cls, fields)


def _model(stored: list[Any]) -> Any:
    if not _is_model(cls := loaded_class(stored[0])):
        raise CodecError(f"{stored[0]} is not a pydantic model")
    state = dict(zip(_MODEL_STATE, stored[1], strict=True))
    if getattr(cls, "__pydantic_root_model__", False):  # It has no extra or private attributes.
        state = {name: part for name, part in state.items() if part is not None}
    return _filled(cls, state)


def _named_tuple(stored: list[Any]) -> Any:
    if not _is_named_tuple(cls := loaded_class(stored[0])):
        raise CodecError(f"{stored[0]} is not a named tuple")
    return tuple.__new__(cls, stored[1])


def _record(stored: list[Any]) -> Any:
    if stored[0] not in _RECORDS:
        raise CodecError(f"{stored[0]} is not a class that is stored")
    return _filled(loaded_class(stored[0]), stored[1])


READERS = {"item": _item, "model": _model, "named_tuple": _named_tuple, "record": _record}
