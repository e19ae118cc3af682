"""The conditions of the six alerts."""

from collections.abc import Iterator
from contextlib import suppress

from scrapy_nhsa.archive.digest.wording import DEFAULT_TITLE
from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.notify import open_channels
from scrapy_nhsa.tasks.queue import TaskFigures
from scrapy_nhsa.web.alerts.ledger import RedisLedger, store_ledger
from scrapy_nhsa.web.alerts.watcher import AlertWatcher, Condition
from scrapy_nhsa.web.services import Services
from scrapy_nhsa.web.settings import WebSettings


def task_conditions(seen: TaskFigures, settings: WebSettings) -> Iterator[Condition]:
    """Compare the task figures with the thresholds of the four task alerts."""
    lately = f"in the last {seen.seconds} s"
    yield Condition(
        "failure_rate",
        f"失败率过高 Failure rate over {settings.alert_failure_percent:g}%",
        seen.failed * 100 > seen.ended * settings.alert_failure_percent,
        f"{seen.failed} of the {seen.ended} tasks that ended {lately} failed.",
    )
    yield Condition(
        "queue_length",
        f"队列积压 Queue over {settings.alert_queue_length:,}",
        seen.waiting > settings.alert_queue_length,
        f"{seen.waiting:,} tasks are waiting.",
    )
    yield Condition(
        "mean_time",
        f"任务过慢 Mean time over {settings.alert_mean_seconds:g} s",
        seen.seconds_spent > seen.tries * settings.alert_mean_seconds,
        f"{seen.tries} tries took {seen.seconds_spent:.1f} s in all {lately}.",
    )
    yield Condition(
        "workers_busy",
        f"无空闲工作进程 All workers busy for {settings.alert_busy_seconds:g} s",
        # Tasks that wait with no worker alive are as stuck as those behind busy ones.
        seen.busy_workers == len(seen.workers) and bool(seen.workers or seen.waiting),
        f"{seen.busy_workers} of {len(seen.workers)} live workers have no free slot, "
        f"and {seen.waiting:,} tasks are waiting.",
        patience=settings.alert_busy_seconds,
    )


def watchers(services: Services) -> list[AlertWatcher]:
    """The alert watchers, or none if no destination is set.

    The alert that Redis is down keeps its ledger in the store; the others keep theirs in Redis.
    """
    settings, queue = services.settings, services.tasks.queue
    # A bot that demands a keyword is mostly set up to let the digests through.
    keyword = services.options.text("NHSA_DIGEST_TITLE", DEFAULT_TITLE)
    if not (channels := open_channels(settings.alert_to, "NHSA_ALERT_TO", keyword=keyword)):
        return []

    def of_redis() -> Iterator[Condition]:
        yield _outage("redis_down", "Redis 不可用 Redis down", services.redis_problem())

    def of_the_rest() -> Iterator[Condition]:
        yield _outage("store_down", "存储不可用 Store down", services.store_problem())
        with suppress(UnavailableError):  # Not knowing neither begins nor ends an alert.
            yield from task_conditions(queue.figures(settings.metrics_window), settings)

    in_redis = RedisLedger(services.connection, queue.keys["alerts"])
    return [
        AlertWatcher(
            of_redis, store_ledger(services.options), channels, interval=settings.alert_interval
        ),
        AlertWatcher(of_the_rest, in_redis, channels, interval=settings.alert_interval),
    ]


def _outage(alert: str, title: str, problem: str | None) -> Condition:
    return Condition(alert, title, bool(problem), problem or "It works again.")
