"""A child process for work on untrusted files: both the parent's handle and the child's helpers.

The two talk in lines of JSON, and a line may be followed by as many raw bytes as it announces.
"""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import fields
from typing import Any

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.model import MIB, Limits, UnreadableError

_GRACE_SECONDS = 10
_NO_MEMORY = re.compile(r"(?i)out of memory|memory alloc|bad.alloc|(can.?n?o?t|to) allocate")


class ChildProcess:
    """Runs a module as a program, from the first `start` until `close`. For one thread.

    The module says `null` once it is ready.
    """

    def __init__(self, module: str, limits: Limits, *, job: str) -> None:
        self._command = [sys.executable, "-m", module, json.dumps(field_values(limits))]
        self._limits, self._job = limits, job
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is None:
            return self._process
        self.close()
        # In its own session, Ctrl-C does not reach it, and so is not blamed on a file.
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdout and self._process.stderr
        complaints = self._process.stderr.read().decode(errors="replace").strip()
        if not self._process.stdout.readline():
            cause = complaints.rpartition("\n")[2] or f"exit code {self._process.wait()}"
            raise NhsaError(f"{self._job} does not start: {cause}")
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def exchange(self, seconds: float, *message: bytes) -> Any:
        """Send the message, if any, and return the child's next line.

        Raises StoppedError if the child dies first, or is killed because it takes too long.
        """
        process, late = self._process, threading.Event()
        assert process and process.stdin and process.stdout

        def kill() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(seconds, kill)
        timer.start()
        try:
            with suppress(OSError):
                process.stdin.writelines(message)
                process.stdin.flush()
            if (answer := process.stdout.readline()).endswith(b"\n"):
                return json.loads(answer)
            raise StoppedError(process.wait(), self._limits, late=late.is_set())
        finally:
            timer.cancel()

    def receive(self, size: int) -> bytes:
        """The raw bytes that the child's last line announced."""
        assert self._process and self._process.stdout
        if len(data := self._process.stdout.read(size)) < size:
            raise StoppedError(self._process.wait(), self._limits, late=False)
        return data


class StoppedError(UnreadableError):
    """The child ended before it answered. The machine may be at fault, so no file is."""

    def __init__(self, code: int, limits: Limits, *, late: bool) -> None:
        self.late = late
        if late or code == -signal.SIGALRM:
            reason = f"it took over {limits.seconds} s"
        elif code == -signal.SIGABRT:  # How native code answers a refused allocation.
            reason = str(out_of_memory(limits))
        else:
            reason = f"its reader ended with code {code}"
        super().__init__("interrupted", reason)


def out_of_memory(limits: Limits) -> UnreadableError:
    most = limits.memory_bytes // MIB
    return UnreadableError("interrupted", f"memory ran out (the limit is {most} MiB)")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether lack of memory caused an error. Native libraries say so only in their messages."""
    while error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            return True
        error = error.__cause__ or error.__context__
    return False


def failure(error: UnreadableError) -> list[object]:
    """The answer that stands for a picture's text if OCR fails."""
    return [error.status, str(error), error.retry]


def picture_text(answer: str | list[Any]) -> str:
    """The text that an answer holds. Raises UnreadableError for a `failure`."""
    if isinstance(answer, str):
        return answer
    status, reason, retry = answer
    raise UnreadableError(status, reason, retry=retry)


def field_values(value: Any) -> list[object]:
    """A dataclass for JSON, as `dataclasses.astuple` gives it, which would copy every cell."""
    return [getattr(value, field.name) for field in fields(value)]


def line(value: object) -> bytes:
    return (
        json.dumps(value, ensure_ascii=False, default=field_values).encode(errors="replace") + b"\n"
    )


def say(value: object, data: bytes = b"") -> None:
    """In the child: send a line to the parent, and any raw bytes after it."""
    sys.stdout.buffer.writelines([line(value), data])
    sys.stdout.buffer.flush()


def say_ready() -> None:
    """In the child: end the start. Its stderr, which told why a start fails, is now dropped."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # An exception would be blamed on the file.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    say(None)


def take_limits() -> Limits:
    """In the child: read its limits, cap its address space, and write no core file."""
    limits = Limits(*json.loads(sys.argv[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is lower already, or macOS refuses it.
        resource.setrlimit(resource.RLIMIT_AS, (limits.memory_bytes, limits.memory_bytes))
    return limits


def die_after(seconds: int | None) -> None:
    """In the child: end a hang even if the parent, which keeps the time limit, has been killed."""
    signal.alarm(seconds + _GRACE_SECONDS if seconds else 0)
