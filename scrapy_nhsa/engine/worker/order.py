"""The order in which waiting requests are taken."""

from dataclasses import dataclass
from typing import Self

from scrapy_nhsa.core.options import Options


@dataclass(frozen=True, slots=True)
class Order:
    lifo: bool
    by_priority: bool

    @classmethod
    def read(cls, options: Options, default: Self | None = None) -> Self:
        """`NHSA_QUEUE_ORDER` if it is set, or else `default`."""
        if options.get("NHSA_QUEUE_ORDER"):
            return cls(options.choice("NHSA_QUEUE_ORDER", "", ("fifo", "lifo")) == "lifo", True)
        return default or cls(lifo=False, by_priority=True)
