"""The process that parses files, so that a crash, a hang or a bomb costs only that process.

Its argument is the limits, as JSON. A request is a line `[name, size, done]` and the bytes. The
answer is JSON lines: a name as it turns to a file, a FileText's fields, and null at the end.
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
    _limit_memory(limits.memory_bytes)
    _say(None)  # Ready: what goes wrong from here on is a file's fault.
    for line in sys.stdin.buffer:
        name, size, done = json.loads(line)
        _die_in(limits.seconds + 10)
        data = partial(bytes, sys.stdin.buffer.read(size))
        for text in Unpacker(limits, done, announce=_say).read(name, data):
            _say(astuple(text))
        _die_in(0)
        _say(None)


def _say(value: object) -> None:
    line = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    sys.stdout.buffer.writelines([line, b"\n"])
    sys.stdout.buffer.flush()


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
