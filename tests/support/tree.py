"""A site of numbered pages, and workers that crawl it with `tree_spider.py`."""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import wait_until


def long_delay():
    """A `DOWNLOAD_DELAY` that lets only the first request through while a test runs.

    Scrapy counts the first request's delay from the machine's start, and adds up to half.
    """
    return time.monotonic() / 2


@dataclass
class Hit:
    time: float
    path: str
    headers: Message
    body: bytes

    @property
    def worker(self):
        return self.headers["User-Agent"]


class TreeSite(ThreadingHTTPServer):
    """Page `/n` links to its `fanout` children and back to `/0`, as a JSON list.

    `answers[path]` overrides a page: a status, a list of links, or a function that returns one
    of these or None. `held[path]` is an event that the page waits for.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, pages=200, fanout=10, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.fanout, self.delay = pages, fanout, delay
        self.hits, self.answers, self.held = [], {}, {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def paths(self):
        return {f"/{number}" for number in range(self.pages)}

    @property
    def counts(self):
        return Counter(hit.path for hit in list(self.hits))

    @property
    def repeats(self):
        return {path for path, count in self.counts.items() if count > 1}

    def hold(self, path):
        self.held[path] = threading.Event()
        return self.held[path]

    def wait_for(self, what):
        """A path to be asked for, or a number of requests."""
        if isinstance(what, str):
            return wait_until(lambda: [hit for hit in self.hits if hit.path == what], what)[-1]
        return wait_until(lambda: len(self.hits) >= what, f"{what} requests")

    def answer(self, path):
        if path in self.held:
            self.held[path].wait(120)
        time.sleep(self.delay)
        answer = self.answers.get(path)
        if (answer := answer() if callable(answer) else answer) is not None:
            return (answer, []) if isinstance(answer, int) else (200, answer)
        if not path[1:].isdigit():
            return 200, []
        first = int(path[1:]) * self.fanout + 1
        return 200, ["/0", *(f"/{n}" for n in range(first, min(first + self.fanout, self.pages)))]

    def handle_error(self, *_):
        pass  # Killed workers drop their connections.

    def __exit__(self, *_):
        for event in self.held.values():
            event.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.hits.append(Hit(time.monotonic(), self.path, self.headers, sent))
        status, links = self.server.answer(self.path)
        body = json.dumps(links).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 302:
            self.send_header("Location", f"{self.path}/moved")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Crawl:
    """One crawl of `site` by the spider `tree`."""

    def __init__(self, scrapy, site, redis_url, folder):
        self.scrapy, self.site, self.redis_url, self.folder = scrapy, site, redis_url, folder
        self.count = 0

    def start(self, body="", wrapper=(), arguments=(), cold=False, **settings):
        """Start a worker. `body` is source for a subclass of `TreeSpider`."""
        self.count += 1
        name = f"worker{self.count}"
        spider = self.folder / f"{name}.py"
        spider.write_text(
            "import asyncio, os, time, scrapy\nfrom tests.support import tree_spider\n"
            "from scrapy_nhsa.engine import RunSpec\n"
            f"class Spider(tree_spider.TreeSpider):\n    name = 'tree'\n{_indented(body)}"
        )
        settings = {"REDIS_URL": self.redis_url, "USER_AGENT": name, **settings}
        options = [f"-s{key}={value}" for key, value in settings.items() if value is not None]
        options += [f"-a{argument}" for argument in arguments]
        env = {"SITE": self.site.url, "ITEMS": self.item_file}
        worker = self.scrapy("runspider", spider, *options, wrapper=wrapper, cold=cold, **env)
        worker.name = name
        return worker

    def run(self, body="", **settings):
        return self.start(body, **settings).succeed()

    def fail(self, body="", **settings):
        """Run a worker whose run is to end as `error`."""
        return self.start(body, **settings).fail()

    def command(self, name, *arguments):
        return self.scrapy("nhsa", name, "tree", *arguments, REDIS_URL=self.redis_url)

    @property
    def item_file(self):
        return self.folder / "items"

    @property
    def items(self):
        """How often each page's item was delivered."""
        return Counter(self.item_file.read_text().split() if self.item_file.exists() else [])

    def assert_whole(self):
        assert self.site.paths <= set(self.items)

    def assert_once(self):
        self.assert_whole()
        assert not self.site.repeats


def _indented(body):
    lines = body.strip("\n").splitlines()
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    return "".join(f"    {line[margin:]}\n" for line in lines)


@pytest.fixture
def tree():
    with TreeSite() as site:
        yield site


@pytest.fixture
def crawl(scrapy, tree, redis_server, tmp_path):
    return Crawl(scrapy, tree, redis_server.url, tmp_path)
