"""Real `scrapy` processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support import ROOT, skip_if_quick, wait_until
from tests.support.forkserver import Forked, fork_server

_EARLY = ("PYTHON", "LANG", "LC_", "LD_", "HOME", "TMP", "SSL_", "OPENSSL_", "TLDEXTRACT_")
"""Prefixes of the environment variables that Python or a library reads only at its start."""

_FORK_SERVERS = "FORK_SERVERS"
"""The environment variable that names their folder, so that pytest's workers share them."""
_turns = cycle("ab")
_at_start = {}


def _can_fork(env):
    return _FORK_SERVERS in env and _early(env) == _at_start


def _early(env):
    return {name: value for name, value in env.items() if name.startswith(_EARLY)}


@contextmanager
def forking():
    """Within the block, `Scrapy` processes are forked where their environment allows it.

    Two servers take turns, so that the workers of one test differ in their hash seeds.
    """
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    _at_start.update(_early(env))
    with ExitStack() as stack:
        if _FORK_SERVERS not in env:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            for name in "ab":
                stack.enter_context(fork_server(Path(folder, name), env))
            stack.enter_context(patch.dict(os.environ, {_FORK_SERVERS: folder}))
        yield


class Scrapy:
    """`scrapy ARGUMENTS` running in `cwd`. Keyword arguments are environment variables.

    With `cold=True` it is a new interpreter, for a test of how a process starts or exits.
    """

    def __init__(self, *arguments, cwd, wrapper=(), cold=False, **env):
        skip_if_quick("a scrapy process")
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name, name) for name in ("out", "err"))
        arguments = list(map(str, arguments))
        env = {**os.environ, "PYTHONPATH": str(ROOT), **{k: str(v) for k, v in env.items()}}
        with (
            self._out.open("w") as out,
            self._err.open("w") as err,
            Path(os.devnull).open() as nothing,
        ):
            if not (cold or wrapper) and _can_fork(env):
                server = Path(env[_FORK_SERVERS], next(_turns))
                files = {0: nothing.fileno(), 1: out.fileno(), 2: err.fileno()}
                self.process = Forked(server, arguments, cwd=cwd, env=env, files=files)
            else:
                command = [*wrapper, sys.executable, "-m", "scrapy", *arguments]
                self.process = subprocess.Popen(
                    command, cwd=cwd, env=env, stdin=nothing, stdout=out, stderr=err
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

    def fail(self, timeout=180):
        assert self.wait(timeout) == 1, self.log[-5000:]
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
