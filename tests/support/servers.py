"""Real Redis servers on loopback."""

import fcntl
import os
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from redis import Redis, RedisError

from tests.support import skip_if_quick, wait_until

_claims = []

needs_redis_7 = pytest.mark.skipif(
    "' v=6.' in os.popen('redis-server --version').read()", reason="redis-server is older than 7"
)


def program(name):
    """The path of an optional server. Its absence skips the test, and in CI fails it."""
    if name != "redis-server":
        skip_if_quick(name)
    if path := shutil.which(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not on PATH")
    pytest.skip(f"{name} is not on PATH")


def free_port():
    """A port that stays this process's own, even while no server listens on it.

    It lies below the range of outgoing connections, and a lock keeps parallel tests off it.
    The port 10,000 above, which a cluster node takes for its bus, is given to nobody else.
    """
    folder = Path(tempfile.gettempdir(), f"scrapy-nhsa-ports-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    while True:
        port = random.SystemRandom().randrange(11_000, 21_000)
        claim = (folder / str(port)).open("w")
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port


class RedisServer:
    """A server that can be stopped, killed and started again on the same port and files."""

    def __init__(self, folder, *config, executable="redis-server", **login):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = Redis("127.0.0.1", self.port, decode_responses=True, retry=None, **login)
        lines = ["bind 127.0.0.1", f"port {self.port}", 'save ""', *config]
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")
        self.command = [program(executable), "redis.conf"]
        if any(line.startswith("sentinel ") for line in config):
            self.command.append("--sentinel")
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        wait_until(self._answers, "redis-server")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.client.ping()
        except RedisError:
            return False

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def snapshot(self):
        """Copy what it holds. Gives a function that kills it, and starts it from that copy."""
        self.stop()
        earlier = shutil.copytree(self.folder, f"{self.folder}-earlier")
        self.start()

        def roll_back():
            self.kill()
            shutil.rmtree(self.folder)
            shutil.copytree(earlier, self.folder)
            self.start()

        return roll_back

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()


@pytest.fixture
def redis_server(tmp_path):
    """A new, empty server that keeps its data over a restart."""
    with RedisServer(tmp_path / "redis-server", "appendonly yes") as server:
        yield server


@pytest.fixture
def redis(redis_server):
    """A client of `redis_server` that returns text."""
    return redis_server.client
