"""A real `scrapy nhsa serve`."""

import json
import secrets
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from tests.support.processes import Scrapy
from tests.support.servers import free_port


class Service(Scrapy):
    """The web service, listening by the time this returns. Keyword arguments are its settings.

    `client` carries the token and `anonymous` does not. `env` gives a worker, a command or a
    second service the same settings.
    """

    def __init__(self, *arguments, cwd, port=None, verify=None, **env):
        self.env = {
            "NHSA_DATA_DIR": Path(cwd, "data"),
            "NHSA_API_TOKEN": secrets.token_hex(),
            **env,
        }
        self.data_dir, self.token = Path(self.env["NHSA_DATA_DIR"]), self.env["NHSA_API_TOKEN"]
        self.port = port or free_port()
        self.url = f"{'https' if verify else 'http'}://127.0.0.1:{self.port}"
        super().__init__("nhsa", "serve", "--port", self.port, *arguments, cwd=cwd, **self.env)
        try:
            self.wait_for_log("Application startup complete")
        except BaseException:
            self.kill()
            raise
        self.token = self.token or (self.data_dir / "api_token").read_text().strip()
        options = {"base_url": self.url, "timeout": 90, "verify": verify or False}
        self.anonymous = httpx.Client(**options)
        self.client = httpx.Client(**options, headers={"Authorization": f"Bearer {self.token}"})

    def audit(self):
        """The entries of the audit log, oldest first."""
        paths = sorted(self.data_dir.glob("audit/*.jsonl"))
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.anonymous.close()
        self.kill()


@pytest.fixture
def serve(tmp_path):
    """Starts services, by default on the private Redis and SQLite in `tmp_path / "data"`."""
    with ExitStack() as stack:

        def start(*arguments, cwd=tmp_path, **env):
            return stack.enter_context(Service(*arguments, cwd=cwd, **env))

        yield start


@pytest.fixture
def service(serve):
    return serve()
