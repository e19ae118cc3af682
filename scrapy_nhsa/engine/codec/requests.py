"""A request as Redis holds it: a member of `url_queue`, and a JSON payload with the rest."""

import inspect
import json
import re
from typing import Any

from scrapy import Request, Spider
from scrapy.spidermiddlewares.referer import ReferrerPolicy

from scrapy_nhsa.engine.codec import values
from scrapy_nhsa.engine.codec.classes import CodecError, findable_name, loaded_class, state_of
from scrapy_nhsa.engine.codec.identity import suffix
from scrapy_nhsa.leases.ops import Push

MAX_PAYLOAD = 16 * 2**20
SPENT = {"retry_times", "redirect_times", "redirect_ttl", "download_latency"}

_WEB_URL = re.compile(r"https?://[^\s/?#]+(?:[/?][^#\r\n]*)?", re.IGNORECASE)
_ESCAPED_URL = re.compile(r"https?://[a-z0-9.-]+(?::[1-9]\d*)?/[\w./%~+,=&?:-]*(?<!\?)", re.ASCII)
_BASE_STATE = frozenset(state_of(Request("data:,")))
_DEFAULTS: dict[str, Any] = {
    "callback": None,
    "errback": None,
    "method": "GET",
    "headers": {},
    "body": b"",
    "cookies": {},
    "meta": {},
    "encoding": "utf-8",
    "priority": 0,
    "dont_filter": False,
    "flags": [],
    "cb_kwargs": {},
}


class RequestCodec:
    """Writes and reads one spider's requests.

    Stored text can name only the spider's own methods, and classes that are already imported.
    """

    def __init__(self, spider: Spider) -> None:
        self._methods = {
            name: getattr(spider, name)
            for name, _ in inspect.getmembers(type(spider), inspect.isroutine)
            if name in ("parse", "_parse") or not (hasattr(Spider, name) or name.startswith("__"))
        }
        self._names = {method: name for name, method in self._methods.items() if callable(method)}

    def push(self, request: Request) -> Push:
        """The operation that queues `request`. Raises `CodecError` unless `read` gives it back."""
        payload = self._payload(request)
        if len(payload) > MAX_PAYLOAD:
            raise CodecError(f"it is larger than {MAX_PAYLOAD >> 20} MiB")
        push = bare_push(request)
        push.payload = payload
        if not _is_ordinary(request):
            self._check_copy(request, push)
        return push

    def read(self, member: bytes, payload: bytes | None) -> Request:
        """Raises `ValueError` or `TypeError` for what is not a request of this spider."""
        fields = values.loads(payload or b"{}")
        if not isinstance(fields, dict):
            raise CodecError("its payload is not a JSON object")
        if "url" not in fields:
            fields["url"] = member.decode().partition("#")[0].strip()
            if not _WEB_URL.fullmatch(fields["url"]):
                raise CodecError("it is not an http or https URL")
        cls = loaded_class(fields.pop("class")) if "class" in fields else Request
        if not issubclass(cls, Request):
            raise CodecError(f"{cls.__name__} is not a kind of Request")
        for name in fields.keys() & ("callback", "errback"):
            if fields[name] not in self._methods:
                raise CodecError(f"the spider has no {name} named {fields[name]!r}")
            fields[name] = self._methods[fields[name]]
        fields["headers"] = {
            name.encode("latin-1"): [value.encode("latin-1") for value in texts]
            for name, texts in fields.get("headers", {}).items()
        }
        fields = _DEFAULTS | fields
        request = cls(**{name: fields[name] for name in cls.attributes if name in fields})
        _check_referrer_policy(request.meta.get("referrer_policy"))
        return request

    def _payload(self, request: Request) -> str:
        url = request.url
        fields = {} if _WEB_URL.fullmatch(url) else {"url": url}
        if type(request) is not Request:
            fields["class"] = findable_name(type(request))
        for name in request.attributes:
            value = getattr(request, name)
            if name not in _DEFAULTS:
                if name != "url":
                    fields[name] = value
            elif value != (default := _DEFAULTS[name]) or (
                name != "headers" and type(value) is not type(default)
            ):
                fields[name] = self._write(name, value)
        return values.dumps(fields)

    def _check_copy(self, request: Request, push: Push) -> None:
        """Read `push` back, because a constructor may change or forget what it is given."""
        kind = type(request).__name__
        try:
            copy = self.read(push.member.encode(), push.payload.encode())
        except Exception as error:
            raise CodecError(f"a {kind} cannot be made again ({type(error).__name__})") from None
        if copy.url != request.url or self._payload(copy) != push.payload:
            raise CodecError(f"a {kind} is changed by being made again")
        mine, copied = _own_attributes(request), _own_attributes(copy)
        for name in sorted(mine.keys() | copied.keys()):
            if (name in mine) != (name in copied) or (
                values.dumps(mine[name]) != values.dumps(copied[name])
            ):
                raise CodecError(f"{kind}.attributes does not list {name}")

    def _write(self, name: str, value: Any) -> Any:
        if name == "headers":
            return {
                header.decode("latin-1"): [part.decode("latin-1") for part in value.getlist(header)]
                for header in value
            }
        if name not in ("callback", "errback"):
            return value
        try:
            return self._names[value]
        except (KeyError, TypeError):
            kind = type(value).__name__
            raise CodecError(f"its {name} is a {kind}, and not a method of the spider") from None


def bare_push(request: Request) -> Push:
    """The operation that names `request` to Redis, without a payload."""
    member = request.url.partition("#")[0] + suffix(request)
    return Push(member, priority=int(request.priority))


def _own_attributes(request: Request) -> dict[str, Any]:
    """The attributes that a subclass or a caller has added to those of `Request`."""
    return {name: value for name, value in state_of(request).items() if name not in _BASE_STATE}


def _is_ordinary(request: Request) -> bool:
    """Whether it is sure to come back as it is, which spares nearly all requests a trial."""
    return (
        type(request) is Request
        and _ESCAPED_URL.fullmatch(request.url) is not None
        and request.method in ("GET", "POST")
        and isinstance(request.priority, int)
        and (bool(request.cookies) or type(request.cookies) is dict)
        and type(request.meta) is type(request.cb_kwargs) is dict
        and type(request.flags) is list
        and "referrer_policy" not in request.meta
        and _BASE_STATE.issuperset(getattr(request, "__dict__", ()))
    )


def reset_retries(payload: bytes) -> str:
    """The payload of a request, as if it had used none of its retries and redirects."""
    fields = json.loads(payload)
    fields["meta"] = {k: v for k, v in fields.get("meta", {}).items() if k not in SPENT}
    return json.dumps(fields, separators=(",", ":"))


def _check_referrer_policy(policy: object) -> None:
    """Refuse a `referrer_policy` that is none: Scrapy imports and calls whatever it names."""
    if isinstance(policy, str) and "." in policy:
        policy = loaded_class(":".join(policy.rsplit(".", 1)))
    if isinstance(policy, type) and not issubclass(policy, ReferrerPolicy):
        raise CodecError(f"{policy.__name__} is not a referrer policy")
