"""The proxy keys of a request's `meta`: those set for one attempt, and its history."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from scrapy import Request

from scrapy_nhsa.proxies.address import Proxy

_TEMPORARY = "_pool_proxy"
_LOGIN_FOR = "_auth_proxy"  # Where Scrapy notes the proxy that a login header is meant for.
_HISTORY = "_proxy_trail"
_REMEMBERED = 50
_CHEAP_PER_RETRY = 10


@dataclass
class ProxyHistory:
    """What a request remembers of its attempts, on any worker. Proxies are opaque ids here."""

    failed: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    """Proxies whose answer may have been their own or the site's."""
    refused: list[str] = field(default_factory=list)
    """Proxies that got a 403 or 429, which may be a ban or the site's answer to everyone."""
    broken: list[str] = field(default_factory=list)
    """Working proxies through which this page hung or was cut off, maybe by its own fault."""
    spent: int = 0
    settled: bool = False
    """Several proxies have agreed that the site itself fails this page."""

    @classmethod
    def of(cls, request: Request) -> Self:
        """A copy of the request's history, since a retry shares its parent's `meta` values."""
        history = cls(**request.meta.get(_HISTORY, {}))
        history.failed = history.failed[-_REMEMBERED:]
        history.suspects = history.suspects[-_REMEMBERED:]
        history.refused = history.refused[-_REMEMBERED:]
        history.broken = history.broken[-_REMEMBERED:]
        return history

    def attach(self, request: Request) -> None:
        if self == ProxyHistory():
            request.meta.pop(_HISTORY, None)
        else:
            request.meta[_HISTORY] = asdict(self)

    @property
    def avoid(self) -> set[str]:
        return {*self.failed, *self.suspects, *self.refused}

    def suspect(self, proxy_id: str) -> None:
        self.suspects.append(proxy_id)
        self.spend(cheap=True)

    def spend(self, *, cheap: bool) -> None:
        self.spent += 1 if cheap else _CHEAP_PER_RETRY

    def exceeds(self, retries: int) -> bool:
        return self.spent > retries * _CHEAP_PER_RETRY


def set_for_attempt(request: Request, **values: Any) -> None:
    """Set keys of `meta` until `restore` is called."""
    before = dict(request.meta.get(_TEMPORARY, {}))
    for key, value in values.items():
        before.setdefault(key, [value, request.meta.get(key)])
    request.meta.update(values, **{_TEMPORARY: before})


def use_proxy(request: Request, proxy: Proxy) -> None:
    """Send the request through `proxy`. The login goes into a header, never into `meta`."""
    set_for_attempt(request, proxy=proxy.url)
    drop_login(request)
    if proxy.authorization:
        request.headers["Proxy-Authorization"] = proxy.authorization


def is_set_for_attempt(request: Request, key: str) -> bool:
    return key in request.meta.get(_TEMPORARY, ())


def restore(request: Request, only: str | None = None) -> None:
    """Undo `set_for_attempt`, as for a retry, a redirect or any request with a copy of `meta`."""
    changes = request.meta.pop(_TEMPORARY, {})
    if only:
        request.meta[_TEMPORARY] = {key: each for key, each in changes.items() if key != only}
        changes = {only: changes[only]}
    for key, (value, before) in changes.items():
        if key in request.meta and request.meta[key] == value:  # Else the spider has set it.
            del request.meta[key]
            if before is not None:
                request.meta[key] = before
            if key == "proxy":
                drop_login(request)


def drop_login(request: Request) -> None:
    request.meta.pop(_LOGIN_FOR, None)
    request.headers.pop("Proxy-Authorization", None)
