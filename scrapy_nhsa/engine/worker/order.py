"""The order in which waiting requests are taken."""

from dataclasses import dataclass
from typing import Self

from scrapy import Request

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.ops import Push, StartOrder


@dataclass(frozen=True, slots=True)
class Order:
    """A queue's order: by priority or not, and first or last in, first out."""

    lifo: bool = False
    by_priority: bool = True
    start: StartOrder | None = None
    """The order of the start requests, if they come after the others of their priority."""
    rotates_hosts: bool = False
    """Whether a worker that takes one request at a time serves the hosts in turn."""

    @classmethod
    def read(cls, options: Options, default: Self | None = None) -> Self:
        """`NHSA_QUEUE_ORDER` if it is set, or else `default`, or else that of Scrapy's queues."""
        if options.get("NHSA_QUEUE_ORDER"):
            return cls(options.choice("NHSA_QUEUE_ORDER", "", ("fifo", "lifo")) == "lifo")
        kind = "DISK" if options.settings["JOBDIR"] else "MEMORY"
        queue, start = (options.settings[f"SCHEDULER_{x}{kind}_QUEUE"] for x in ("", "START_"))
        rotates = "DownloaderAware" in str(options.settings["SCHEDULER_PRIORITY_QUEUE"])
        return default or cls(
            _of(queue) == "lifo", start=_of(start) if start else None, rotates_hosts=rotates
        )

    def place(self, request: Request, push: Push) -> None:
        if not self.by_priority:
            push.priority = 0
        if self.start and request.meta.get("is_start_request"):
            push.start_order = self.start


def _of(queue_class: object) -> StartOrder:
    return "fifo" if "fifo" in str(queue_class).lower() else "lifo"
