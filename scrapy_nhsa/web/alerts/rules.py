"""When each of the six alerts holds."""

from collections.abc import Iterator

from scrapy_nhsa.core.errors import UnavailableError
from scrapy_nhsa.core.notify import open_channels
from scrapy_nhsa.web.alerts.ledger import RedisLedger, store_ledger
from scrapy_nhsa.web.alerts.watcher import Reading, Watcher
from scrapy_nhsa.web.metrics import Figures, window_seconds
from scrapy_nhsa.web.services import Services


class Rules:
    def __init__(self, services: Services) -> None:
        options = services.options
        self._services = services
        self._window = window_seconds(options)
        self._failure_percent = options.number("NHSA_ALERT_FAILURE_PERCENT", 10)
        self._queue_length = options.integer("NHSA_ALERT_QUEUE_LENGTH", 1000)
        self._mean_seconds = options.number("NHSA_ALERT_MEAN_SECONDS", 60)
        self._busy_seconds = options.number("NHSA_ALERT_BUSY_SECONDS", 300)

    def of_redis(self) -> Iterator[Reading]:
        problem = self._services.redis_problem()
        yield Reading(
            "redis_down", "Redis 不可用 Redis down", bool(problem), problem or "It answers."
        )

    def of_the_rest(self) -> Iterator[Reading]:
        problem = self._services.store_problem()
        yield Reading(
            "store_down", "存储不可用 Store down", bool(problem), problem or "It answers."
        )
        try:
            seen = self._services.tasks.snapshot(self._window)
        except UnavailableError:
            return  # Not knowing neither begins nor ends an alert.
        yield from self.of_tasks(Figures(seen, self._window))

    def of_tasks(self, figures: Figures) -> Iterator[Reading]:
        seen, lately = figures.seen, f"in the last {figures.seconds} s"
        yield Reading(
            "failure_rate",
            f"失败率过高 Failure rate over {self._failure_percent:g}%",
            seen.failed * 100 > figures.ended * self._failure_percent,
            f"{seen.failed} of the {figures.ended} tasks that ended {lately} failed.",
        )
        yield Reading(
            "queue_length",
            f"队列积压 Queue over {self._queue_length:,}",
            figures.waiting > self._queue_length,
            f"{figures.waiting:,} tasks are waiting.",
        )
        yield Reading(
            "mean_time",
            f"任务过慢 Mean time over {self._mean_seconds:g} s",
            figures.mean_seconds > self._mean_seconds,
            f"{figures.tries} tries took {seen.seconds_spent:.1f} s in all {lately}.",
        )
        yield Reading(
            "workers_busy",
            f"无空闲工作进程 All workers busy for {self._busy_seconds:g} s",
            # Tasks that wait with no worker alive are as stuck as those behind busy ones.
            seen.busy_workers == len(seen.workers) and bool(seen.workers or figures.waiting),
            f"{seen.busy_workers} of {len(seen.workers)} live workers have no free slot, "
            f"and {figures.waiting:,} tasks are waiting.",
            patience=self._busy_seconds,
        )


def watchers(services: Services) -> list[Watcher]:
    """None without a destination. That Redis is down is noted in the store, the rest in Redis."""
    options = services.options
    rules, urls = Rules(services), options.strings("NHSA_ALERT_TO")
    interval = options.number("NHSA_ALERT_INTERVAL", 5, minimum=0.05)
    if not (channels := open_channels(urls, "NHSA_ALERT_TO")):
        return []
    in_redis = RedisLedger(services.connection, services.tasks.queue.keys["alerts"])
    return [
        Watcher(rules.of_redis, store_ledger(options), channels, interval=interval),
        Watcher(rules.of_the_rest, in_redis, channels, interval=interval),
    ]
