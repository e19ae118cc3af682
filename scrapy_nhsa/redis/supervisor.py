"""Runs the private server for as long as any process uses it.

A program of its own, started by `private_server.py` as `supervisor.py FOLDER SOCKET PROGRAM`. Both
locks are `flock`s, which the kernel drops when a process dies, however it dies:

- `server.lock` is held by the supervisor and the server, so two servers never open the same files;
- `users.lock` is shared by the users. Once the supervisor gets it alone, the last one has gone.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.2


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _end_with_supervisor() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def supervise(folder: Path, socket: str, program: str) -> int:
    """Run the server. Returns 1 if it died, and 0 if it ended or another supervisor has it."""
    with (folder / "server.lock").open("a") as own, (folder / "users.lock").open("a") as users:
        if not try_lock(own):
            return 0
        config = {
            "port": "0",
            "unixsocket": socket,
            "unixsocketperm": "600",
            "appendonly": "yes",
            "save": "",
        }
        with (folder / "server.log").open("w") as log:
            server = subprocess.Popen(
                [
                    program,
                    *(part for name, value in config.items() for part in (f"--{name}", value)),
                ],
                cwd=folder,
                env={**os.environ, "LC_ALL": "C"},  # Redis 7.2 exits on a locale that is missing.
                umask=0o077,
                stdout=log,
                stderr=log,
                pass_fds=[own.fileno()],
                preexec_fn=_end_with_supervisor,
            )
        while not try_lock(users):
            if server.poll() is not None:
                return 1
            time.sleep(_POLL_SECONDS)
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:  # It refuses to stop while it cannot write its file.
            server.kill()
        return 0


if __name__ == "__main__":
    sys.exit(supervise(Path(sys.argv[1]), sys.argv[2], sys.argv[3]))
