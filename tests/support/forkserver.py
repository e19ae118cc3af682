"""Starts `scrapy` processes by forking one that has already imported the libraries.

Imports take about a second of each start, and the tests start hundreds of processes. Only
third-party libraries are loaded ahead: the child imports this package and the project itself,
runs `scrapy` as `python -m scrapy` does, and exits without a last garbage collection.

This file is both the client, `ForkServer`, and the server's script.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

PRELOADED = """
    scrapy.cmdline scrapy.core.engine scrapy.core.downloader.handlers.http11 scrapy.spiders
    aiohttp aiohttp.web filelock itemadapter lxml.html protego redis rich.progress
    sqlite3 tldextract botocore.session fastapi jwt prometheus_client pymongo trafilatura uvicorn
"""


class ForkServer:
    """The server starts at the first `spawn`, with `env`, and ends when it is closed."""

    def __init__(self, env):
        self.env, self._server, self._lock = env, None, threading.Lock()

    def spawn(self, arguments, *, cwd, env, stdout, stderr):
        """Run `scrapy ARGUMENTS`, with its output in the files at `stdout` and `stderr`."""
        order = {"arguments": arguments, "cwd": cwd, "env": env, "files": [stdout, stderr]}
        with self._lock:
            if not self._server:
                self._exits = tempfile.TemporaryDirectory()
                command = [sys.executable, "-P", __file__, self._exits.name]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                self._server = subprocess.Popen(command, env=self.env, **pipes)
            print(json.dumps(order, default=str), file=self._server.stdin, flush=True)
            return Forked(int(self._server.stdout.readline()), Path(self._exits.name))

    def close(self):
        if self._server:
            self._server.stdin.close()
            self._server.stdout.close()
            self._server.wait()
            self._exits.cleanup()


class Forked:
    """The part of `subprocess.Popen` that the tests use, for a child of the server."""

    def __init__(self, pid, exits):
        self.pid, self.returncode, self._exit = pid, None, exits / str(pid)

    def poll(self):
        if self.returncode is None:
            with suppress(FileNotFoundError):
                self.returncode = int(self._exit.readlink().name)
                self._exit.unlink()
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired("scrapy", timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve(exits):
    """Fork for each order on standard input. Returns the order in the child, None at the end."""

    def record_exits(*_):
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:  # A link appears whole, a file not.
                (exits / str(ended[0])).symlink_to(str(os.waitstatus_to_exitcode(ended[1])))

    for module in PRELOADED.split():
        with suppress(ModuleNotFoundError):  # One of an extra.
            import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, record_exits)
    signal.signal(signal.SIGALRM, record_exits)
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)  # For a signal just before a read began.
    for line in sys.stdin:
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            return json.loads(line)
        print(pid, flush=True)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def _become_scrapy(arguments, cwd, env, files):
    for descriptor, path in enumerate([os.devnull, *files]):
        with Path(path).open("r+b") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv[1:] = arguments
    sys.orig_argv[1:] = ["-m", "scrapy", *arguments]
    atexit.register(gc.freeze)  # Python's last collections cost more than most tests' crawls.
    runpy.run_module("scrapy", run_name="__main__", alter_sys=True)


if __name__ == "__main__" and (job := _serve(Path(sys.argv[1]))):
    _become_scrapy(**job)
