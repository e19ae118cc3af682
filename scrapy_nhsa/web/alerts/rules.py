"""The conditions of the six alerts."""

from collections.abc import Iterator
from contextlib import suppress

from scrapy_nhsa.archive.digest.wording import DEFAULT_TITLE
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.notify import open_channels
from scrapy_nhsa.web.alerts.ledger import RedisLedger, store_ledger
from scrapy_nhsa.web.alerts.watcher import Condition, Watcher
from scrapy_nhsa.web.metrics import Figures
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.settings import WebSettings


class TaskRules:
    """Compares the task figures with the thresholds of the four task alerts."""

    def __init__(self, settings: WebSettings) -> None:
        self._failure_percent = settings.alert_failure_percent
        self._queue_length = settings.alert_queue_length
        self._mean_seconds = settings.alert_mean_seconds
        self._busy_seconds = settings.alert_busy_seconds

    def read(self, figures: Figures) -> Iterator[Condition]:
        seen, lately = figures.seen, f"in the last {figures.seconds} s"
        yield Condition(
            "failure_rate",
            f"失败率过高 Failure rate over {self._failure_percent:g}%",
            seen.failed * 100 > figures.ended * self._failure_percent,
            f"{seen.failed} of the {figures.ended} tasks that ended {lately} failed.",
        )
        yield Condition(
            "queue_length",
            f"队列积压 Queue over {self._queue_length:,}",
            figures.waiting > self._queue_length,
            f"{figures.waiting:,} tasks are waiting.",
        )
        yield Condition(
            "mean_time",
            f"任务过慢 Mean time over {self._mean_seconds:g} s",
            figures.mean_seconds > self._mean_seconds,
            f"{figures.tries} tries took {seen.seconds_spent:.1f} s in all {lately}.",
        )
        yield Condition(
            "workers_busy",
            f"无空闲工作进程 All workers busy for {self._busy_seconds:g} s",
            # Tasks that wait with no worker alive are as stuck as those behind busy ones.
            seen.busy_workers == len(seen.workers) and bool(seen.workers or figures.waiting),
            f"{seen.busy_workers} of {len(seen.workers)} live workers have no free slot, "
            f"and {figures.waiting:,} tasks are waiting.",
            patience=self._busy_seconds,
        )


def watchers(services: Services) -> list[Watcher]:
    """The alert watchers, or none if no destination is set.

    The alert that Redis is down keeps its ledger in the store; the others keep theirs in Redis.
    """
    settings = services.settings
    rules, window, interval = TaskRules(settings), settings.metrics_window, settings.alert_interval
    # A bot that demands a keyword is mostly set up to let the digests through.
    keyword = services.options.text("NHSA_DIGEST_TITLE", DEFAULT_TITLE)
    if not (channels := open_channels(settings.alert_to, "NHSA_ALERT_TO", keyword=keyword)):
        return []

    def of_redis() -> Iterator[Condition]:
        yield _outage("redis_down", "Redis 不可用 Redis down", services.redis_problem())

    def of_the_rest() -> Iterator[Condition]:
        yield _outage("store_down", "存储不可用 Store down", services.store_problem())
        with suppress(UnavailableError):  # Not knowing neither begins nor ends an alert.
            yield from rules.read(Figures(services.tasks.snapshot(window), window))

    in_redis = RedisLedger(services.connection, services.tasks.queue.keys["alerts"])
    return [
        Watcher(of_redis, store_ledger(services.options), channels, interval=interval),
        Watcher(of_the_rest, in_redis, channels, interval=interval),
    ]


def _outage(alert: str, title: str, problem: str | None) -> Condition:
    return Condition(alert, title, bool(problem), problem or "It works again.")
