"""Starts `scrapy` processes by forking one that has already done the imports.

Imports take most of a short command's time, and the tests start over a thousand. The child
imports only the project, and runs `scrapy` as `python -m scrapy` does.

This file is the server's script, and `Forked` is its client. It imports only the standard library.
"""

import atexit
import fcntl
import gc
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

PRELOADED = """
    scrapy.cmdline scrapy.commands.* scrapy.core.* scrapy.downloadermiddlewares.*
    scrapy.extensions.* scrapy.spidermiddlewares.* scrapy.spiders.* scrapy.pipelines.files
    scrapy.dupefilters scrapy.exporters scrapy.loader scrapy.logformatter scrapy.pqueues
    scrapy.robotstxt scrapy.squeues scrapy.statscollectors twisted.enterprise.adbapi
    anyio._backends._asyncio botocore.session markdown_it protego pymongo pytest trafilatura
    uvicorn.protocols.http.auto scrapy_nhsa.*
"""
"""None may install a reactor or start a thread. A star stands for all modules in the package."""
SELDOM_USED = ("scrapy_nhsa.documents.", "scrapy_nhsa.web.mcp", "scrapy_nhsa.commands.service.mcp")


@contextmanager
def fork_server(address, env):
    """Listen at the path `address`. The imports wait for the first client."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(address))
        listener.listen()
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        server = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
        )
    with server:
        yield


class Forked:
    """`scrapy ARGUMENTS` as a child of the server, with a part of `subprocess.Popen`'s methods.

    `files` maps its descriptors to ours. It is killed if this process ends first.
    """

    def __init__(self, address, arguments, *, cwd, env, files):
        self.returncode = None
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._server.connect(str(address))
        order = [str(address), arguments, str(cwd), env, list(files)]
        socket.send_fds(self._server, [json.dumps(order).encode()], list(files.values()))
        self.pid = int(self._server.recv(16))

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            (poll := select.poll()).register(self._server, select.POLLIN)
            if not poll.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired("scrapy", timeout)
            self.returncode = int(self._server.recv(16, socket.MSG_PEEK))  # For other threads too.
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._server.close()


def _preload():
    gc.disable()
    show, warnings.showwarning = warnings.showwarning, lambda *_: None
    for pattern in PRELOADED.split():
        _import(pattern.removesuffix(".*"), whole=pattern.endswith(".*"))
    warnings.showwarning = show
    assert "twisted.internet.reactor" not in sys.modules
    # Scrapy reads the metadata of every installed package at each start.
    commands, versions = sys.modules["scrapy.cmdline"], sys.modules["scrapy.utils.versions"]
    commands.entry_points, versions.version = cache(commands.entry_points), cache(versions.version)
    commands.entry_points(group="scrapy.commands")
    versions.get_versions()
    gc.freeze()
    gc.enable()


def _import(name, *, whole):
    with suppress(ImportError):  # It needs an extra. A child that wants it will say so.
        module = import_module(name)
        for part in pkgutil.iter_modules(getattr(module, "__path__", []) if whole else []):
            if not f"{name}.{part.name}".startswith(SELDOM_USED):
                _import(f"{name}.{part.name}", whole=True)


def _serve(listener):
    """Fork for each client until standard input ends. Returns the order, but only in the child."""
    if sys.stdin in select.select([sys.stdin, listener], [], [])[0]:
        return None
    _preload()
    woken, waker = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children = {}
    while sys.stdin not in (
        ready := select.select([sys.stdin, listener, woken, *children], [], [])[0]
    ):
        with suppress(BlockingIOError):
            os.read(woken, 4096)
        for client, pid in list(children.items()):
            if client in ready:  # It has hung up.
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, 0 if client in ready else os.WNOHANG)
            if ended:
                del children[client]
                with client, suppress(OSError):
                    client.send(b"%d" % os.waitstatus_to_exitcode(status))
        if listener in ready:
            client = listener.accept()[0]
            order, files, *_ = socket.recv_fds(client, 200_000, 16)
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, client, *children):
                    each.close()
                os.close(woken)
                os.close(waker)
                return *json.loads(order), files
            children[client] = pid
            for file in files:
                os.close(file)
            with suppress(OSError):
                client.send(b"%d" % pid)
    return None


def _become_scrapy(address, arguments, cwd, env, numbers, files):
    spares = [fcntl.fcntl(file, fcntl.F_DUPFD, max(numbers) + 1) for file in files]
    for file in files:
        os.close(file)
    for number, spare in zip(numbers, spares, strict=True):
        os.dup2(spare, number)
        os.close(spare)
    for name in ("stdin", "stdout", "stderr"):  # Each remembers what kind of file it had.
        old = getattr(sys, name)
        how = {"encoding": old.encoding, "errors": old.errors, "closefd": False}
        new = os.fdopen(old.fileno(), old.mode, 1 if name == "stderr" else -1, **how)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.path.insert(0, str(Path.cwd()))
    sys.argv[1:] = arguments
    sys.orig_argv[1:] = ["-m", "scrapy", *arguments]
    if arguments[:2] != ["nhsa", "run"]:  # How that one treats its processes is what is tested.
        _fork_own_commands(address)
    try:
        runpy.run_module("scrapy", run_name="__main__", alter_sys=True)
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        _exit_without_teardown(end.code)


def _exit_without_teardown(code):
    """Python's own exit up to where it frees the modules, which costs more than most commands."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _fork_own_commands(address):
    """Make the `python -m scrapy` that this process starts, as for a daily run, a `_stand_in`."""

    class Popen(subprocess.Popen):
        def __init__(self, args, *rest, **options):
            if list(args)[:3] == [sys.executable, "-m", "scrapy"]:
                args = [sys.executable, "-IS", __file__, address, *args[1:]]
            super().__init__(args, *rest, **options)

    subprocess.Popen = Popen


def _stand_in(address, arguments):
    """Have the command forked with this process's files, pass signals on, and end as it does."""
    numbers = [int(path.name) for path in list(Path("/proc/self/fd").iterdir()) if path.exists()]
    passed_on = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
    files = {number: number for number in numbers}
    child = Forked(address, arguments, cwd=Path.cwd(), env=dict(os.environ), files=files)
    for number in passed_on:
        signal.signal(number, lambda number, _: child.send_signal(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, passed_on)
    if (code := child.wait()) < 0:
        if -code in passed_on:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


if __name__ == "__main__":
    if sys.argv[2:4] == ["-m", "scrapy"]:
        _stand_in(sys.argv[1], sys.argv[4:])
    elif job := _serve(socket.socket(fileno=int(sys.argv[1]))):
        _become_scrapy(*job)
