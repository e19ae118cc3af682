"""Names classes in stored text, and finds them again without importing anything."""

import sys
from typing import Any


class CodecError(ValueError):
    """A value cannot be stored, or stored text cannot be read.

    When a value is refused, the message names only its kind, so that each kind is logged once.
    """


class MissingClassError(CodecError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the class {name} is not one that this worker has imported")
        self.module = name.partition(":")[0]
        self.is_imported = self.module in sys.modules


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def loaded_class(name: str) -> type:
    """The class of a `class_name`, if the process has already imported it."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise MissingClassError(name)
    return found


def findable_name(cls: type) -> str:
    """The `class_name` of `cls`. Refuses one that the name does not lead to, as a local class."""
    name = class_name(cls)
    try:
        if loaded_class(name) is cls:
            return name
    except CodecError:
        pass
    raise CodecError(f"the class {name} cannot be found by its name")


def state_of(value: object) -> dict[str, Any]:
    """All the attributes of an instance, those in slots too."""
    state: Any = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)
    return {name: part[name] for part in parts if part for name in part}
