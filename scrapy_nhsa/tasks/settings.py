"""The task service's settings, read and checked once.

Three kinds are read by the module that gives them their meaning: the secret keys by `vault`, the
allowed hosts by `guard`, and the extractors, which only a worker may import, by `extract`.
"""

import os
import socket

from scrapy_nhsa.core.options import Options


class TaskSettings:
    """What `docs/settings.md` lists for tasks. Times are in seconds, but for `keep_days`."""

    def __init__(self, options: Options) -> None:
        self.key_prefix = options.text("NHSA_TASK_KEY_PREFIX", "").removesuffix(":")
        self.lease_seconds = options.number("NHSA_LEASE_SECONDS", 30, minimum=0.1)
        self.retry_delay = options.number("NHSA_TASK_RETRY_DELAY", 5)
        self.keep_days = min(options.number("NHSA_TASK_KEEP_DAYS", 30), 100_000)
        self.worker_id = options.text("NHSA_WORKER_ID", f"{socket.gethostname()}-{os.getpid()}")
        self.concurrency = options.integer("NHSA_TASK_CONCURRENCY", 5, minimum=1)
        self.timeout = options.number("NHSA_TASK_TIMEOUT", 30, minimum=0.1)
        self.render_concurrency = options.integer("NHSA_RENDER_CONCURRENCY", 3, minimum=1)
        self.render_timeout = options.number("NHSA_RENDER_TIMEOUT", 30, minimum=1)
        self.render_wait_timeout = options.number("NHSA_RENDER_WAIT_TIMEOUT", 10, minimum=0.1)
        self.render_browser = options.text("NHSA_RENDER_BROWSER")
        self.render_sandbox = options.flag("NHSA_RENDER_SANDBOX", True)
