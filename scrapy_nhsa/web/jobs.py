"""The service's background work: the tasks' upkeep, the index, the daily run and the alerts."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from scrapy_nhsa.core.periodic import PeriodicJob
from scrapy_nhsa.daily.schedule import TICK_SECONDS
from scrapy_nhsa.web.alerts.rules import watchers
from scrapy_nhsa.web.services import Services

_STOP_SECONDS = 5


@contextmanager
def running_jobs(services: Services) -> Iterator[None]:
    """Run the background jobs for the length of the block.

    Each has a daemon thread, so one that is stuck holds up neither another nor the exit.
    """
    alerts = watchers(services)
    jobs: list[tuple[str, Callable[[], None], float]] = [
        ("upkeep", services.tasks.reconciler.step, 1),
        ("store", services.tasks.announce_store, 1),
        ("index", services.index.update, 60),
        ("daily", services.daily.tick, TICK_SECONDS),
        *(("alert", watcher.check, watcher.interval) for watcher in alerts),
    ]
    stop = threading.Event()
    threads = [
        _start(partial(PeriodicJob(name, seconds).run_blocking, job, stop))
        for name, job, seconds in jobs
    ]
    try:
        yield
    finally:
        stop.set()
        _join(threads)
        _join([_start(watcher.close) for watcher in alerts])


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _join(threads: list[threading.Thread]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
