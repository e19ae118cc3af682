"""Real `scrapy` processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, wait_until


class Scrapy:
    """`scrapy ARGUMENTS` running in `cwd`. Keyword arguments are environment variables."""

    def __init__(self, *arguments, cwd, wrapper=(), **env):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [*wrapper, sys.executable, "-m", "scrapy", *map(str, arguments)],
                cwd=cwd,
                env={**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in env.items()}},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def log(self):
        """Standard error, so far."""
        return self._err.read_text(errors="replace")

    @property
    def running(self):
        return self.process.poll() is None

    def json(self):
        return json.loads(self.succeed().stdout)

    def wait(self, timeout=180):
        """The exit code."""
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running:\n{self.log[-5000:]}") from None

    def succeed(self, timeout=180):
        assert self.wait(timeout) == 0, self.log[-5000:]
        return self

    def wait_for_log(self, text):
        wait_until(lambda: not self.running or text in self.log, repr(text))
        assert text in self.log, self.log[-5000:]

    def signal(self, number=signal.SIGTERM):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def scrapy(tmp_path):
    """Starts `Scrapy` processes, in `tmp_path` by default, and kills any left at the end."""
    started = []

    def start(*arguments, cwd=tmp_path, **env):
        started.append(Scrapy(*arguments, cwd=cwd, **env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
