"""The limits on request rate, heavy work, body size and JSON nesting."""

import asyncio
import json
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from typing import Any

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

MAX_NESTING = 32
BODY_SECONDS = 60
_MAX_CALLERS = 10_000
_PARSE_ON_LOOP_BYTES = 64 * 1024


class RateLimit:
    """A token bucket for each caller, holding two seconds' worth. It is per process."""

    def __init__(self, per_second: float) -> None:
        self._rate = per_second
        self._burst = max(1.0, 2 * per_second)
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def check(self, caller: str) -> None:
        """Count one request, or raise a 429."""
        if not self._rate:
            return
        now = time.monotonic()
        left, then = self._buckets.pop(caller, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._rate)
        self._buckets[caller] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MAX_CALLERS:
            self._buckets.popitem(last=False)
        if left < 1:
            raise HTTPException(
                429,
                f"More than {self._rate:g} requests a second (NHSA_API_RATE_LIMIT).",
                {"Retry-After": str(math.ceil((1 - left) / self._rate))},
            )


def at_once(most: int) -> Any:
    """A dependency that lets in so many requests at a time, for routes that do heavy work.

    Those that wait hold none of the threads that the other routes need.
    """
    turns = asyncio.Semaphore(most)

    async def turn() -> AsyncIterator[None]:
        async with turns:
            yield

    return Depends(turn, scope="function")


async def read_body(request: Request, limit: int) -> bytes:
    """Read the whole body, giving up as soon as it is known to be too large."""
    too_large = HTTPException(413, f"The body is over {limit} bytes (NHSA_API_MAX_BODY_BYTES).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {BODY_SECONDS} s.") from None
    return bytes(body)


async def check_json(body: bytes) -> None:
    """Raise a 400 unless `body` is JSON that every store and every reply can hold."""
    if len(body) <= _PARSE_ON_LOOP_BYTES:
        problem = json_problem(body)
    else:
        problem = await run_in_threadpool(json_problem, body)
    if problem:
        raise HTTPException(400, problem)


def json_problem(body: bytes) -> str | None:
    try:
        return _problem(json.loads(body), ("body",))
    except json.JSONDecodeError as error:
        return f"body is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
    except UnicodeDecodeError as error:
        return f"body is not valid JSON: byte {error.start} is not UTF-8."
    except RecursionError:
        return f"body is nested more than {MAX_NESTING} levels deep."
    except ValueError:
        return "body holds a number that does not fit in 64 bits."


def _problem(value: object, path: tuple[object, ...]) -> str | None:
    if isinstance(value, dict | list):
        if len(path) > MAX_NESTING:
            return f"{_spell(path[:2])} is nested more than {MAX_NESTING} levels deep."
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if problem := _problem(key, path) or _problem(item, (*path, key)):
                return problem
    elif isinstance(value, float) and not math.isfinite(value):
        return f"{_spell(path)} is not a finite number."
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        return f"{_spell(path)} does not fit in 64 bits."
    elif isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            return f"{_spell(path)} holds half of a surrogate pair, which is not text."
    return None


def _spell(path: tuple[object, ...]) -> str:
    return ".".join(str(part)[:80] for part in path)
