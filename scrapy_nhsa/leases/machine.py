"""Finds the dead workers of this machine, without waiting for their leases to run out."""

import json
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from redis import ResponseError

from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.redis.connection import Connection


def this_process() -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": os.getpid(), "machine": _machine()}


def dead_workers(connection: Connection, keys: Keys) -> list[str]:
    """The ids of the crawl's workers that ran here, and whose processes are gone."""
    return [
        worker
        for worker, info in _workers(connection, keys)
        if info.get("machine") == _machine() and not _exists(info.get("pid"))
    ]


def _workers(connection: Connection, keys: Keys) -> Iterator[tuple[str, dict[str, Any]]]:
    records: dict[Any, Any] = {}
    with connection.explained(), suppress(ResponseError):  # The scripts name a wrong type.
        records = connection.client.hgetall(keys["workers"])
    for worker, text in records.items():
        with suppress(ValueError, TypeError):
            yield worker.decode(), dict(json.loads(text))


def this_boot() -> str:
    """An id of this machine, which its containers share. It may change at a restart."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return f"{socket.gethostname()}/{uuid.getnode()}"


@cache
def _machine() -> str:
    """An id that two processes share only if a pid means the same to both: containers differ."""
    try:
        return f"{this_boot()}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return this_boot()


def _exists(pid: Any) -> bool:
    """Whether a process runs: a zombie does not. The scheduler has to do without psutil."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except ProcessLookupError:
        return False
    except (OSError, OverflowError, TypeError):
        return True
