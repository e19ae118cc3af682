"""Shows a crawl's two phases: as bars on a terminal, and as log lines elsewhere."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from scrapy_nhsa.engine import run_of
from scrapy_nhsa.leases.replies import RunSnapshot
from scrapy_nhsa.sites.progress import columns_of
from scrapy_nhsa.sites.spider import SiteSpider

if TYPE_CHECKING:
    from rich.progress import Progress

BAR_SECONDS = 0.2
LOG_SECONDS = 10

logger = logging.getLogger(__name__)


class Phase(NamedTuple):
    """The progress of one phase of a crawl."""

    name: str
    done: int
    total: int | None
    """None while it is not known."""


def phases(snapshot: RunSnapshot) -> tuple[Phase, Phase]:
    """The progress of both phases, over all workers. Documents of earlier runs count as done."""
    columns = columns_of(snapshot)
    read, listed = sum(x.read for x in columns), sum(x.total or 0 for x in columns)
    if any(x.read > (x.total or 0) for x in columns):  # A list that counts no rows is being read.
        listed = 0
    crawled = snapshot.details_crawled
    is_known = snapshot.phase in ("detail_crawling", "completed")
    documents = crawled + snapshot.queued + snapshot.leased if is_known else None
    return Phase("Lists", read, listed or None), Phase("Documents", crawled, documents)


def new_bars(*, redirect_stdout: bool = False) -> "Progress":
    from rich.console import Console  # Slow to import, and a log needs none of it.
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True)
    return Progress(*columns, console=console, redirect_stdout=redirect_stdout)


@contextmanager
def watching(crawler: Crawler) -> Iterator[None]:
    """Show a crawl's progress. Enter it before the crawl starts, so that logs go above the bars."""
    if not issubclass(crawler.spidercls, SiteSpider):
        yield
        return
    run = run_of(crawler)

    def log() -> None:
        done = (f"{x.name}: {x.done} of {x.total}" for x in phases(run.snapshot) if x.total)
        logger.info("%s", ". ".join([*done, f"Errors: {run.snapshot.errors}."]))

    if not sys.stderr.isatty():
        with _every(LOG_SECONDS, log, crawler):
            yield
        return

    bars = new_bars()
    tasks = [bars.add_task(x.name, total=None, visible=False) for x in phases(run.snapshot)]

    def draw() -> None:
        for task, (name, done, total) in zip(tasks, phases(run.snapshot), strict=True):
            name += " (paused)" * run.snapshot.paused
            shown = bool(total) or (task == tasks[0] and run.snapshot.phase == "link_collection")
            bars.update(task, description=name, completed=done, total=total, visible=shown)

    with bars, _every(BAR_SECONDS, draw, crawler):
        yield


@contextmanager
def _every(seconds: float, show: Callable[[], None], crawler: Crawler) -> Iterator[None]:
    def start() -> None:  # Signals hold their receivers weakly; this frame keeps it alive.
        loop = create_looping_call(show)
        loop.start(seconds, now=False)
        crawler.signals.connect(loop.stop, signals.engine_stopped)

    crawler.signals.connect(start, signals.engine_started)
    yield
    if run_of(crawler).snapshot.run:
        show()
