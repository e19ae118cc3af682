"""The task service's settings, read and checked once.

Three kinds are read by the module that gives them their meaning: the secret keys by `vault`, the
allowed hosts by `guard`, and the extractors, which only a worker may import, by `extract`.
"""

import os
import socket
from dataclasses import dataclass
from typing import Self

from scrapy_nhsa.core.options import Options


@dataclass(frozen=True, slots=True)
class TaskSettings:
    """What `docs/settings.md` lists for tasks. Times are in seconds, but for `keep_days`."""

    key_prefix: str
    lease_seconds: float
    retry_delay: float
    keep_days: float
    worker_id: str
    concurrency: int
    timeout: float
    render_concurrency: int
    render_timeout: float
    render_wait_timeout: float
    render_browser: str | None
    render_sandbox: bool

    @classmethod
    def from_options(cls, options: Options) -> Self:
        return cls(
            key_prefix=options.text("NHSA_TASK_KEY_PREFIX", "").removesuffix(":"),
            lease_seconds=options.number("NHSA_LEASE_SECONDS", 30, minimum=0.1),
            retry_delay=options.number("NHSA_TASK_RETRY_DELAY", 5),
            keep_days=min(options.number("NHSA_TASK_KEEP_DAYS", 30), 100_000),
            worker_id=options.text("NHSA_WORKER_ID", f"{socket.gethostname()}-{os.getpid()}"),
            concurrency=options.integer("NHSA_TASK_CONCURRENCY", 5, minimum=1),
            timeout=options.number("NHSA_TASK_TIMEOUT", 30, minimum=0.1),
            render_concurrency=options.integer("NHSA_RENDER_CONCURRENCY", 3, minimum=1),
            render_timeout=options.number("NHSA_RENDER_TIMEOUT", 30, minimum=1),
            render_wait_timeout=options.number("NHSA_RENDER_WAIT_TIMEOUT", 10, minimum=0.1),
            render_browser=options.text("NHSA_RENDER_BROWSER"),
            render_sandbox=options.flag("NHSA_RENDER_SANDBOX", True),
        )
