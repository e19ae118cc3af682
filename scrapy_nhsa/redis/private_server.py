"""The private server: a Redis on a Unix socket, shared by the users of one data folder."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from redis import ConnectionPool, Redis, UnixDomainSocketConnection
from redis.exceptions import BusyLoadingError, RedisError, ResponseError
from redis.exceptions import ConnectionError as RedisConnectionError

from scrapy_nhsa.core.disks import full_disk_message, is_full
from scrapy_nhsa.core.errors import DiskFullError, NhsaError, UnavailableError
from scrapy_nhsa.core.permissions import private_folder
from scrapy_nhsa.redis.recovery import recover

_START_SECONDS = 20
_NO_SPACE = re.compile("MISCONF.*(No space left|quota exceeded)")
_NO_PROGRAM = (
    "REDIS_URL is not set, and neither redis-server nor valkey-server is on PATH. Install one "
    "(apt install redis-server, brew install redis, or conda install -c conda-forge "
    "redis-server), or set REDIS_URL."
)


class PrivateServer:
    """A claim on the server of `folder`, which runs until the last claim is released."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._socket = _socket_path(folder)
            private_folder(folder)
            self._claim = (folder / "users.lock").open("a")
        except OSError as error:
            raise self._unusable(error) from None
        fcntl.flock(self._claim, fcntl.LOCK_SH)  # Waits for a server that is shutting down.
        self.address = f"unix://{self._socket}"
        try:
            self._start()
        except NhsaError:
            self.release()
            raise

    def client(self, params: dict[str, Any]) -> Redis:
        """A client that starts the server again if it has died, and raises `DiskFullError`."""
        server = self

        class Reviving(UnixDomainSocketConnection):
            def _connect(self) -> Any:
                try:
                    server._start()
                except UnavailableError as error:
                    raise RedisConnectionError(error) from None
                return super()._connect()  # type: ignore[no-untyped-call]

            def read_response(self, *args: Any, **kwargs: Any) -> Any:
                try:
                    return super().read_response(*args, **kwargs)
                except ResponseError as error:
                    if not _NO_SPACE.search(str(error)):
                        raise
                    self.disconnect()  # type: ignore[no-untyped-call]  # Replies may be unread.
                    raise DiskFullError(full_disk_message(server._folder)) from None

        own = {name: params[name] for name in ("socket_timeout", "retry")}
        return Redis.from_pool(ConnectionPool(Reviving, path=self._socket, **own))

    def release(self) -> None:
        self._claim.close()

    def _start(self) -> None:
        supervisor: subprocess.Popen[bytes] | None = None
        failures, deadline = 0, time.monotonic() + _START_SECONDS
        with Redis(unix_socket_path=self._socket, socket_timeout=5, retry=None) as probe:  # type: ignore[arg-type]
            while time.monotonic() < deadline:
                try:
                    probe.ping()
                    return
                except BusyLoadingError:
                    deadline = time.monotonic() + _START_SECONDS
                except RedisConnectionError:
                    if supervisor is None or supervisor.poll() is not None:
                        if self._recover():
                            failures = 0
                        elif supervisor and supervisor.returncode:
                            failures += 1  # Once may be while another process mends the files.
                        if failures > 1:
                            break
                        supervisor = self._start_supervisor()
                except RedisError:  # It runs; the caller's own command meets the same error.
                    return
                time.sleep(0.02)
        if is_full(self._folder):
            raise DiskFullError(full_disk_message(self._folder))
        log = self._folder / "server.log"
        last = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else ""
        raise UnavailableError(f"The private Redis server did not start (see {log}): {last}")

    def _recover(self) -> bool:
        try:
            return recover(self._folder, _program())
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> NhsaError:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return DiskFullError(full_disk_message(error.filename or self._folder))
        return UnavailableError(f"Cannot use the data folder {self._folder.parent}: {error}")

    def _start_supervisor(self) -> "subprocess.Popen[bytes]":
        supervisor = Path(__file__).with_name("supervisor.py")
        return subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor, self._folder, self._socket, _program()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C must reach the crawl first, and the server after it.
        )


def _program() -> str:
    # `make` links a server that it has installed into the virtual environment.
    path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    program = shutil.which("redis-server", path=path) or shutil.which("valkey-server", path=path)
    if not program:
        raise UnavailableError(_NO_PROGRAM)
    return program


def _socket_path(folder: Path) -> str:
    """A socket's path has about 100 bytes at most, so it cannot lie in the data folder."""
    home = Path(f"/tmp/scrapy-nhsa-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    facts = home.lstat()
    if facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise PermissionError(f"{home} must be a folder that only this user can open")
    return str(home / f"{hashlib.sha256(bytes(folder)).hexdigest()[:16]}.sock")
