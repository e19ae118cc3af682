"""Turns a request as scrapy-redis stores it into one of ours."""

from functools import cache
from typing import Any

from scrapy import Request, Spider

from scrapy_nhsa.engine.codec.classes import loaded_class
from scrapy_nhsa.engine.codec.requests import RequestCodec
from scrapy_nhsa.leases.ops import Push


def push_of(fields: Any, spider_class: type[Spider] | None) -> Push:
    """The operation that queues `Request.to_dict()`'s `fields`. Nothing is imported for them.

    Raises `ValueError` or `TypeError` for what is not a request of the spider, if that is known.
    """
    if not isinstance(fields, dict) or "url" not in fields:
        raise ValueError("it is not a request")
    name = ":".join(str(fields.get("_class", "scrapy.Request")).rsplit(".", 1))
    if not issubclass(cls := loaded_class(name), Request):
        raise ValueError(f"{cls.__name__} is not a kind of Request")
    methods = {role: str(fields[role]) for role in ("callback", "errback") if fields.get(role)}
    for role, method in methods.items():
        if spider_class and not hasattr(spider_class, method):
            raise ValueError(f"the spider has no {role} named {method!r}")
    spider, requests = _stand_in(*methods.values())
    fields = fields | {role: getattr(spider, method) for role, method in methods.items()}
    return requests.push(cls(**{name: fields[name] for name in cls.attributes if name in fields}))


@cache
def _stand_in(*methods: str) -> tuple[Spider, RequestCodec]:
    """A spider with methods of these names. The real one may need arguments, or be out of reach."""
    members = {name: lambda *_: None for name in methods if not name.startswith("__")}
    spider = type("StandIn", (Spider,), members)("stand-in")
    return spider, RequestCodec(spider)
