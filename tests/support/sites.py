"""Sites to crawl on loopback, and a project to crawl them with.

    def test_something(nhsa_project, demo_site):
        nhsa_project.crawl(demo_site).succeed()
        demo_site.publish(104, count=3)

Both sites have the same controls: `expected`, `hits`, `publish`, `revise`, `withdraw`, `answer`.
"""

import base64
import json
import math
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.commands.site.init import write_project
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.demo.documents import NAMES
from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import SIZES, DemoSite, Reply
from tests.support import SHARED, wait_until
from tests.support.servers import free_port

HTML = {"Content-Type": "text/html"}


class Demo:
    """The demo site, served from this process, with faults on demand."""

    url = None

    def __init__(self, sizes=SIZES):
        self.site = DemoSite(sizes)
        self.requests = []
        """The target (path and query) of every request, in order."""
        self.before = lambda target: None
        """Called before each answer, on the server's thread. It may block."""
        self.after = lambda target, reply: reply
        """Gives the reply to send in place of the site's own."""
        self._answers, self._counted, self._lock = {}, 0, threading.RLock()

    def respond(self, target, fields):
        self.requests.append(target)
        self.before(target)
        with self._lock:
            for match, (reply, times) in self._answers.items():
                if match in target and times > 0:
                    self._answers[match] = reply, times - 1
                    return reply
            return self.after(target, self.site.reply(urlsplit(target).path, fields))

    def answer(self, match, status=200, body=b"", *, times=math.inf, headers=HTML):
        """Answer so wherever the target holds `match`. `times=0` ends it."""
        body = body.encode() if isinstance(body, str) else body
        with self._lock:
            self._answers[match] = Reply(status, body, headers), times

    def hits(self):
        """Requests by path, since the last call."""
        new = self.requests[self._counted :]
        self._counted += len(new)
        return Counter(urlsplit(target).path for target in new)

    def expected(self):
        """Every document: its fields, `path`, `files`, and a `phrase` that its text must hold."""
        return [_described(document) for document in self.site.documents.values()]

    def publish(self, column=104, count=1, position=0, path=""):
        with self._lock:
            documents = [self.site.publish(column, now().date(), position) for _ in range(count)]
            documents[0].listed_as = path
        return [_described(document) for document in documents]

    def revise(self, id):
        self.site.documents[id].revision += 1

    def withdraw(self, id):
        with self._lock:
            self.site.withdraw(self.site.documents[id])


def _described(document):
    names = ("id", "path", "column_id", "title", "index", "document_number", "phrase", "files")
    described = {name: getattr(document, name) for name in names}
    return described | {"category": NAMES[document.column_id], "publish_date": str(document.day)}


@contextmanager
def serve_demo(sizes=SIZES):
    """`sizes` gives each column's length, such as `{104: 100}`; the others are empty."""
    demo = Demo(sizes)
    with serve(demo.respond, free_port()) as demo.url:
        yield demo


class Replay:
    """The captured pages as a site of 1,525 documents, in a process of its own."""

    def __init__(self, url):
        self.url = url

    def _control(self, action, **order):
        with urlopen(f"{self.url}/_site/{action}", json.dumps(order).encode(), 90) as reply:
            return json.load(reply)

    def answer(self, match, status=200, body=b"", *, times=10**9, headers=HTML):
        body = base64.b64encode(body.encode() if isinstance(body, str) else body).decode()
        self._control("answer", match=match, status=status, body=body, times=times, headers=headers)

    def hits(self):
        return Counter(self._control("hits"))

    def expected(self):
        return self._control("expected")

    def publish(self, column=104, count=1, **where):
        return self._control("publish", column=column, count=count, **where)

    def revise(self, id):
        self._control("revise", id=id)

    def withdraw(self, id):
        self._control("withdraw", id=id)


_SHORTENED = """
import runpy, sys
site, half = runpy.run_path(sys.argv.pop(1)), int(sys.argv.pop(1)) // 2
for columns in (site["COLUMNS"], site["FURTHER"]):
    columns |= {id: (name, min(size, half)) for id, (name, size) in columns.items()}
sys.argv.append("--scale=2")  # Only then does it rewrite the totals in its captured pages.
site["main"]()
"""


@contextmanager
def serve_replay(*options, rows=None):
    """`options` are the replay site's own, such as `--plain-ids` or `--scale=10`.

    `rows` shortens the columns by made-up rows. A list page has 45, and the first is captured.
    """
    port, script = free_port(), SHARED / "nhsa/replay_site.py"
    start = ["-c", _SHORTENED, script, str(rows)] if rows else [script]
    command = [sys.executable, *start, f"--port={port}", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        replay = Replay(f"http://127.0.0.1:{port}")

        def answers():
            assert process.poll() is None, "the replay site did not start"
            try:
                return replay.hits() is not None
            except OSError:
                return False

        try:
            wait_until(answers, "the replay site")
            yield replay
        finally:
            process.kill()


class Project:
    """What `scrapy nhsa init` writes, set to crawl at full speed. `env` goes to every command."""

    def __init__(self, path, start, **env):
        write_project(path)
        self.path, self.data, self._start = path, path / "data", start
        self.env = {"NHSA_RATE_LIMIT": "0", "NHSA_BACKOFF_SECONDS": "0.05", **env}

    def scrapy(self, *arguments, **env):
        """Start `scrapy ARGUMENTS` in the project."""
        return self._start(*arguments, cwd=self.path, **{**self.env, **env})

    def crawl(self, site, *arguments, **env):
        """Start `scrapy crawl nhsa`; end it with `.succeed()` or `.wait()`."""
        return self.scrapy("crawl", "nhsa", *arguments, **{"NHSA_BASE_URL": site.url, **env})

    @property
    def options(self):
        return Options(Settings({"NHSA_DATA_DIR": str(self.data), **self.env}))

    def store(self):
        return open_store(self.options)

    def documents(self):
        """The archive's documents as dicts, by id."""
        with self.store() as store:
            return {record.id: record.document.to_dict() for record in store.documents()}


@pytest.fixture
def demo_site():
    """90 documents; column 104 is longer than its page."""
    with serve_demo() as site:
        yield site


@pytest.fixture
def small_site():
    """The demo site with 9 documents."""
    with serve_demo({104: 6, 105: 1, 109: 1, 110: 1}) as site:
        yield site


@pytest.fixture
def replay_site():
    """Every captured row, and a second page in each column. Mark the test `@needs_shared`."""
    with serve_replay(rows=60) as site:
        yield site


@pytest.fixture
def nhsa_project(tmp_path, scrapy, redis_server):
    """On `redis_server`. For the private server, set `env["REDIS_URL"]` to nothing."""
    return Project(tmp_path / "project", scrapy, REDIS_URL=redis_server.url)
