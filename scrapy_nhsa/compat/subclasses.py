"""Tells for which of the two packages a project's subclass was written."""

import inspect


def overrides(cls: type, name: str) -> bool:
    """Whether a class of the project's, among `cls` and its bases, defines `name`."""
    ours = ("scrapy_nhsa", "scrapy", "builtins")
    return any(
        name in vars(base) for base in cls.__mro__ if base.__module__.partition(".")[0] not in ours
    )


def takes_server(cls: type) -> bool:
    """Whether the project gave `cls` a constructor like scrapy-redis's, with a server first."""
    names = [*inspect.signature(cls).parameters, ""] if overrides(cls, "__init__") else [""]
    return names[0] == "server" or "key" in names[:2]


def is_built_from_server(cls: type) -> bool:
    """Whether a filter class has a constructor that was written for scrapy-redis."""
    return overrides(cls, "from_spider") or overrides(cls, "from_settings") or takes_server(cls)
