"""The pool's routes, as the clients of two popular pools expect them.

A route that hands out a proxy hands out its login too, so it needs the role `write`.
"""

import random
import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.responses import PlainTextResponse

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.proxies.errors import AmbiguousNameError, ProxyListError
from scrapy_nhsa.proxies.pool import ProxyPool, ScoredProxy, best
from scrapy_nhsa.web.auth import needs_write
from scrapy_nhsa.web.services import Services

MAX_COUNT = 10_000

Key = Annotated[str, Query(description="Another pool's Redis key, beginning with `proxies:`")]
Area = Annotated[str, Query(description="Only proxies whose list named this country")]
Kind = Annotated[str, Query(alias="type", description="`https`: only those that passed over HTTPS")]
Name = Annotated[str, Query(description="Its id, in full, or as listings show it")]

_NO_PROXY = {"code": 0, "src": "no proxy"}
_WITH_LOGINS = [Depends(needs_write)]


def router(services: Services) -> APIRouter:
    pool = ProxyPool.from_options(services.connection, services.options)
    routes = APIRouter(prefix="/proxies", tags=["proxies"])
    routes.include_router(_text_routes(pool))
    routes.include_router(_json_routes(pool), prefix="/json")

    @routes.get("")
    def list_proxies() -> list[dict[str, Any]]:
        """The pool, best first, with an id for each proxy and passwords masked."""
        return pool.listing()

    @routes.delete("", responses={409: {"description": "The name fits several proxies."}})
    def delete_proxy(proxy: Name) -> dict[str, int]:
        """Remove a proxy, and keep it out: no source adds it again."""
        return {"removed": _remove(pool, proxy, keep_out=True)}

    @routes.get("/removed")
    def list_removed() -> list[dict[str, Any]]:
        """The proxies that are kept out."""
        return pool.listing(removed=True)

    @routes.delete("/removed", responses={409: {"description": "The pool is full."}})
    def restore_proxy(proxy: Annotated[str, Query(description="Its id")]) -> dict[str, int]:
        """Put a proxy that is kept out back into the pool."""
        added = pool.restore(proxy)
        if added.left_out:
            raise HTTPException(409, "The pool is full (NHSA_PROXY_MAX).")
        return {"added": added.new}

    return routes


def _text_routes(main: ProxyPool) -> APIRouter:
    """The routes that clients of Python3WebSpider/ProxyPool call."""
    routes = APIRouter(default_response_class=PlainTextResponse)

    def named(key: str) -> ProxyPool:
        if key in ("", main.key):
            return main
        if not re.fullmatch(r"[\w:-]{1,64}", key, re.ASCII):
            raise HTTPException(400, "`key` must be 1 to 64 of a-z A-Z 0-9 _ : -")
        # The database holds crawls and tasks too, which this route must not read out.
        return ProxyPool(main.connection, key if key.startswith("proxies:") else f"proxies:{key}")

    @routes.get("/", include_in_schema=False)
    def greeting() -> str:
        return "The proxy pool of scrapy-nhsa: /random, /all, /count"

    @routes.get("/random", dependencies=_WITH_LOGINS, responses={404: {"description": "Empty"}})
    def random_proxies(
        key: Key = "", area: Area = "", count: Annotated[int, Query(le=MAX_COUNT)] = 1
    ) -> str:
        """Distinct proxies, one a line. An empty sub-pool falls back to the main pool."""
        pool, count = named(key), max(count, 1)
        pool = pool if pool.count() else main
        if entries := _draw(_in_area(pool, area), count) if area else pool.draw(count):
            return "\n".join(entry.proxy.member for entry in entries)
        raise HTTPException(404, f"The proxy pool is empty{' for this area' * bool(area)}.")

    @routes.get("/all", dependencies=_WITH_LOGINS)
    def all_proxies(key: Key = "", area: Area = "") -> str:
        return "".join(f"{entry.proxy.member}\n" for entry in _in_area(named(key), area))

    @routes.get("/count")
    def count_proxies(key: Key = "") -> str:
        return str(named(key).count())

    @routes.get("/delete", dependencies=_WITH_LOGINS)
    def delete_named(proxy: Name, key: Key = "") -> str:
        """Remove a proxy from the pool, and answer with the number removed."""
        return str(_remove(named(key), proxy))

    return routes


def _json_routes(pool: ProxyPool) -> APIRouter:
    """The routes that clients of jhao104/proxy_pool call."""
    routes = APIRouter()

    def route(path: str, **options: Any) -> Callable[[Callable[..., Any]], object]:
        """Register a route with and without its last slash, as clients write both."""
        bare = routes.get(path, include_in_schema=False, **options)
        return lambda function: bare(routes.get(f"{path}/", **options)(function))

    def of_kind(kind: str) -> list[ScoredProxy]:
        entries = pool.entries()
        return [e for e in entries if e.facts.get("https")] if kind.lower() == "https" else entries

    def draw(kind: str) -> list[ScoredProxy]:
        if kind.lower() == "https":
            return _draw(of_kind(kind), 1)
        return pool.with_facts(pool.draw(1))

    @route("")
    def json_index() -> dict[str, Any]:
        return {
            "url": [
                {"url": "/get", "params": "type: https or nothing", "desc": "one proxy"},
                {"url": "/pop", "params": "type: https or nothing", "desc": "one, and remove it"},
                {"url": "/delete", "params": "proxy: host:port", "desc": "remove a proxy"},
                {"url": "/all", "params": "type: https or nothing", "desc": "every proxy"},
                {"url": "/count", "params": "", "desc": "how many there are"},
            ]
        }

    @route("/get", dependencies=_WITH_LOGINS)
    def json_get(kind: Kind = "") -> dict[str, Any]:
        return next(map(_record, draw(kind)), _NO_PROXY)

    @route("/pop", dependencies=_WITH_LOGINS)
    def json_pop(kind: Kind = "") -> dict[str, Any]:
        """One proxy, which leaves the pool. No two callers get the same."""
        while entries := draw(kind):
            if pool.remove(entries[0].proxy):
                return _record(entries[0])
        return _NO_PROXY

    @route("/all", dependencies=_WITH_LOGINS)
    def json_all(kind: Kind = "") -> list[dict[str, Any]]:
        return [_record(entry) for entry in of_kind(kind)]

    @route("/delete", dependencies=_WITH_LOGINS)
    def json_delete(proxy: Name = "") -> dict[str, int]:
        try:
            return {"code": 0, "src": pool.remove_named(proxy)}
        except (ProxyListError, AmbiguousNameError):  # Clients pass on anything, even nothing.
            return {"code": 0, "src": 0}

    @route("/count")
    def json_count() -> dict[str, Any]:
        facts = [entry.facts for entry in pool.entries()]
        return {
            "http_type": Counter("https" if known.get("https") else "http" for known in facts),
            "source": Counter(known.get("source") or "unknown" for known in facts),
            "count": len(facts),
        }

    @route("/refresh", response_class=PlainTextResponse)
    def json_refresh() -> str:
        """Do nothing, as this route of jhao104/proxy_pool does."""
        return "success"

    return routes


def _in_area(pool: ProxyPool, area: str) -> list[ScoredProxy]:
    entries = pool.entries()
    return [e for e in entries if area.upper() in ("", e.facts.get("region", "").upper())]


def _draw(entries: list[ScoredProxy], count: int) -> list[ScoredProxy]:
    entries = best(entries)
    return random.sample(entries, min(count, len(entries)))


def _remove(pool: ProxyPool, name: str, *, keep_out: bool = False) -> int:
    try:
        return pool.remove_named(name, keep_out=keep_out)
    except ProxyListError as error:
        raise HTTPException(422, f"`proxy`: {error}") from None


def _record(entry: ScoredProxy) -> dict[str, Any]:
    facts, tested_at = entry.facts, entry.facts.get("tested_at")
    return {
        "proxy": entry.proxy.member,
        "https": facts.get("https", False),
        "fail_count": facts.get("failures", 0),
        "region": facts.get("region", ""),
        "anonymous": "",
        "source": facts.get("source", ""),
        "check_count": facts.get("tests", 0),
        "last_status": facts.get("passed", False),
        "last_time": f"{datetime.fromtimestamp(tested_at, BEIJING):%F %T}" if tested_at else "",
        "score": entry.score,
    }
