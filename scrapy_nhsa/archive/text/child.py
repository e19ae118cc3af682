"""The process that parses files, so that a crash, a hang or a bomb costs only that process.

Its argument is the limits, as JSON. For each file it reads a line `[name, size]` and the bytes,
then writes a JSON line for each FileText, and an empty line.
"""

from __future__ import annotations

import json
import signal
import sys
from contextlib import suppress
from dataclasses import astuple
from functools import partial

from scrapy_nhsa.archive.text.model import Limits
from scrapy_nhsa.archive.text.unpack import Unpacker


def main() -> None:
    limits = Limits(**json.loads(sys.argv[1]))
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    _limit_memory(limits.memory_bytes)
    print(flush=True)  # Ready: what goes wrong from here on is a file's fault.
    for line in source:
        name, size = json.loads(line)
        data = source.read(size)
        _die_in(limits.seconds + 10)
        for text in Unpacker(limits).read(name, partial(bytes, data)):
            sink.write(json.dumps(astuple(text), ensure_ascii=False).encode(errors="replace"))
            print(flush=True)
        print(flush=True)
        _die_in(0)


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # The limit is lower already, or macOS refuses it.
            resource.setrlimit(resource.RLIMIT_AS, (size, size))


def _die_in(seconds: int) -> None:
    """The parent keeps the time limit. This ends a hang when the parent has been killed."""
    if sys.platform != "win32":
        signal.alarm(seconds)


if __name__ == "__main__":
    main()
