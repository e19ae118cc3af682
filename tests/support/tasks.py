"""Pages for tasks to fetch, and the task service in this process or as real processes."""

import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlsplit

import pytest

from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.tasks import store_base
from scrapy_nhsa.tasks.service import TaskService
from scrapy_nhsa.tasks.vault import Vault
from tests.support import wait_until
from tests.support.processes import Scrapy
from tests.support.servers import RedisServer, free_port, program
from tests.support.service import Service
from tests.support.storage import MongoServer, Server, options_of

TASKS = "/api/v1/crawl/tasks"
SECRET_KEY = "a made-up key for the tests"


def article(text="示例正文", title="示例页面"):
    return (
        f'<html><head><meta charset="utf-8"><title>{title}</title></head><body><article>'
        f"<p>{text}。这是为测试编造的页面，不是真实文件。</p></article></body></html>"
    )


class Pages(ThreadingHTTPServer):
    """A loopback site whose pages a test adds. `hits[path]` holds the headers of each request."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host="127.0.0.1", port=None):
        super().__init__((host, port or free_port()), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.answers, self.hits, self.order = {}, defaultdict(list), []
        self.connections = 0
        self._numbers = count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def add(self, body=None, status=200, headers=(), *, gate=None, path=None):
        """The URL of a new page. `status` may be a list, one for each request and then the last.

        The answer waits until `gate`, an Event, is set.
        """
        path = path or f"/{next(self._numbers)}"
        body = article() if body is None else body
        statuses = status if isinstance(status, list) else [status]
        self.answers[path] = (statuses, dict(headers), body, gate)
        return self.url + path

    def asked(self, url):
        return self.hits[urlsplit(url).path]

    def process_request(self, *arguments):
        self.connections += 1
        super().process_request(*arguments)

    def handle_error(self, *_):
        """Workers are killed in mid-request."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.hits[path].append(self.headers)
        self.server.order.append(self.server.url + path)
        statuses, headers, body, gate = self.server.answers.get(path, ([404], {}, "", None))
        status = statuses[min(len(self.server.hits[path]), len(statuses)) - 1]
        if gate:
            gate.wait(300)
        body = body.encode() if isinstance(body, str) else body
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "text/html", **headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class ShardedMongo(ExitStack):
    """Two shards behind a `mongos`, with `crawl_tasks` spread by its hashed `_id`.

    `kill` and `start` act on one shard.
    """

    def __init__(self, folder):
        from pymongo import MongoClient

        super().__init__()

        def replica_set(name, role):
            server = self.enter_context(MongoServer(folder / name, role, f"--replSet={name}"))
            members = [{"_id": 0, "host": f"127.0.0.1:{server.port}"}]
            with MongoClient(server.url, directConnection=True) as client:
                client.admin.command("replSetInitiate", {"_id": name, "members": members})
                wait_until(lambda: client.admin.command("hello")["isWritablePrimary"], name)
            return server, f"{name}/127.0.0.1:{server.port}"

        self._router = _Mongos(folder / "mongos", replica_set("config", "--configsvr")[1])
        self.enter_context(self._router)
        self._admin = self.enter_context(MongoClient(self._router.url)).admin
        for name in ("one", "two"):
            shard, address = replica_set(name, "--shardsvr")
            self._admin.command("addShard", address)
        self.kill, self.start = shard.kill, shard.start

    def new_url(self):
        url = self._router.new_url()
        collection = f"{url.rpartition('/')[2]}.crawl_tasks"
        self._admin.command("shardCollection", collection, key={"_id": "hashed"})
        return url


class _Mongos(MongoServer):
    def __init__(self, folder, config):
        Server.__init__(self, folder)
        self.url = f"mongodb://127.0.0.1:{self.port}"
        self.command = [program("mongos"), f"--configdb={config}", f"--port={self.port}"]
        self.command += ["--bind_ip=127.0.0.1", "--nounixsocket", "--quiet"]
        self.start()


class Deployment(ExitStack):
    """A Redis and an API, to which a test adds workers. Keyword arguments are settings."""

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder = folder
        with ExitStack() as stack:
            self.redis_server = stack.enter_context(RedisServer(folder / "redis", "appendonly yes"))
            self.redis = self.redis_server.client
            defaults = {
                "REDIS_URL": self.redis_server.url,
                "NHSA_SECRET_KEY": SECRET_KEY,
                "NHSA_TASK_ALLOW_HOSTS": "127.0.0.1",
                "NHSA_TASK_RETRY_DELAY": 0.05,
                "SCRAPY_SETTINGS_MODULE": "tests.support.task_settings",
            }
            self.api = stack.enter_context(Service(cwd=folder, **defaults | settings))
            self.push(stack.pop_all())
        self.client = self.api.client
        self.jwt = {"Authorization": f"Bearer {Vault([SECRET_KEY]).issue_jwt('tester', 3600)}"}

    def worker(self, **settings):
        worker = Scrapy("nhsa", "worker", cwd=self.folder, **self.api.env | settings)
        self.callback(worker.kill)
        worker.wait_for_log("Waiting for tasks")
        return worker

    def submit(self, url, **fields):
        reply = self.client.post(TASKS, json={"url": url, **fields})
        assert reply.status_code == 201, reply.text
        return reply.json()["id"]

    def task(self, task_id):
        return self.client.get(f"{TASKS}/{task_id}").json()

    def wait(self, task_id, *statuses):
        """The task, once it has one of `statuses`; by default, once it has ended."""
        wanted = statuses or ("completed", "failed", "cancelled")

        def reached():
            task = self.task(task_id)
            return task if task.get("status") in wanted else None

        return wait_until(reached, f"task {task_id} to be {' or '.join(wanted)}", every=0.1)

    def run(self, url, **fields):
        return self.wait(self.submit(url, **fields))

    def wait_until_drained(self):
        keys = [f"crawl_tasks:{lane}_priority" for lane in ("high", "normal", "low")]
        keys += ["retry_tasks", "task_queue:leases", "task_queue:recovered"]
        wait_until(lambda: not self.redis.exists(*keys), "an empty queue")


@pytest.fixture
def pages():
    with Pages() as server:
        yield server


@pytest.fixture
def private_pages():
    """A site at an address that the tests' workers are not allowed."""
    with Pages("127.0.0.2") as server:
        yield server


@pytest.fixture
def gate():
    """For `Pages.add`. It opens at the end of the test, so that no worker is left waiting."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def deploy(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Deployment(tmp_path, **settings))


@pytest.fixture
def open_tasks(redis_server, tmp_path, monkeypatch):
    """Opens `TaskService`s in this process. Keyword arguments are settings."""
    monkeypatch.setattr(store_base, "LOCKED_SECONDS", 60)  # A busy machine is no locked store.
    with ExitStack() as stack:

        def open_service(**settings):
            defaults = {"REDIS_URL": redis_server.url, "NHSA_DATA_DIR": tmp_path / "data"}
            options = options_of(**defaults | settings)
            connection = stack.enter_context(connect(options))
            return stack.enter_context(TaskService(options, connection))

        yield open_service
