"""Waits for the writes that a pipeline gives to Twisted's threads, as adbapi's `runInteraction`.

Many pipelines return the item without waiting for those. Its page would be done while the write
still stood in a queue in memory.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from twisted.internet import threads
from twisted.internet.defer import Deferred

_started: ContextVar[list[Deferred[Any]] | None] = ContextVar("nhsa_thread_calls", default=None)


async def with_its_threads(processing: Awaitable[Any]) -> Any:
    """Await `processing`, and then each call that it has given to a thread."""
    _watch()
    calls: list[Deferred[Any]] = []
    token = _started.set(calls)
    try:
        return await processing
    finally:
        _started.reset(token)
        while calls:
            await _end_of(calls.pop())


async def _end_of(call: Deferred[Any]) -> None:
    """The outcome stays with `call`, for the pipeline's own handlers or Twisted's log."""
    ended = asyncio.Event()

    def end(outcome: Any) -> Any:
        ended.set()
        return outcome

    call.addBoth(end)
    await ended.wait()


@cache
def _watch() -> None:
    """adbapi and `deferToThread` both go through this one function."""
    plain: Callable[..., Deferred[Any]] = threads.deferToThreadPool

    @wraps(plain)
    def watched(*args: Any, **kwargs: Any) -> Deferred[Any]:
        call = plain(*args, **kwargs)
        if (calls := _started.get()) is not None:
            calls.append(call)
        return call

    threads.deferToThreadPool = watched
