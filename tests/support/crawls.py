"""Crawls that the tests run on the demo site, and `benchmarks.nhsa` at full size."""

import json
import random
import threading
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from scrapy_nhsa.demo.server import serve
from scrapy_nhsa.demo.site import Reply
from scrapy_nhsa.redis.supervisor import try_lock
from scrapy_nhsa.storage.files import open_files
from tests.support import wait_until
from tests.support.checks import articles, assert_matches, key
from tests.support.servers import free_port


@contextmanager
def relayed(site):
    """The site at another URL, where `before(target)` sees each request first."""
    relay = SimpleNamespace(expected=site.expected, before=lambda target: None)

    def respond(target, fields):
        relay.before(target)
        try:
            reply = urlopen(site.url + target, urlencode(fields).encode(), 90)
        except HTTPError as error:
            reply = error
        with reply:
            return Reply(
                reply.status, reply.read(), {"Content-Type": reply.headers["Content-Type"]}
            )

    with serve(respond, free_port()) as relay.url:
        yield relay


def plan(seed, *, lists, details):
    """Each of `lists` and `details` is (kills, the most requests of that phase before a kill)."""
    chance = random.Random(seed)
    phases = {"lists": lists, "details": details}
    return [(name, chance.randint(1, most)) for name, (n, most) in phases.items() for _ in range(n)]


def crawl_through(kills, project, site):
    """Kill a crawl at each (phase, request number), and then let one finish."""
    for phase, number in kills:
        kill_at(phase, number, project, site)
    site.before = lambda target: None
    project.crawl(site).succeed(timeout=600)


def kill_at(phase, number, project, site, *arguments):
    """Start a crawl, and kill it at that request for the `lists` or the `details`."""
    requests, due, dead = [], threading.Event(), threading.Event()

    def count(target):
        is_list = target.startswith("/col/") or "dataproxy" in target
        if target != "/robots.txt" and is_list == (phase == "lists"):
            requests.append(target)
            if len(requests) >= number:
                due.set()
                dead.wait(90)

    site.before = count
    crawl = project.crawl(site, *arguments)
    wait_until(lambda: due.is_set() or not crawl.running, f"request {number} of the {phase}")
    assert crawl.running, crawl.log
    crawl.kill()
    dead.set()
    if number % 2 and not project.env.get("REDIS_URL"):
        # Otherwise the next crawl meets a server that is shutting down.
        wait_until(lambda: server_is_gone(project), "the private server to stop")


def crawl_together(project, upstream, redis):
    """Three workers share the site. Returns about how many documents each archived."""
    requests, all_joined, done = [], threading.Event(), defaultdict(list)

    def watch(target):
        if "startrecord=4" in target:  # Short columns end meanwhile, and their links must wait.
            all_joined.wait(50)
        requests.append(target)
        if articles({target: 1}):
            for worker, record in redis.hgetall(key("workers")).items():
                done[worker].append(json.loads(record)["done"])

    with relayed(upstream) as site, open_files(project.options) as files:
        site.before = watch
        workers = [project.crawl(site) for _ in range(3)]
        wait_until(lambda: redis.hlen(key("workers")) == 3, "three workers")
        all_joined.set()
        for worker in workers:
            worker.succeed(timeout=900)
        assert_matches(project.documents(), site, files.get)

    total = len(upstream.expected())
    assert list(articles(upstream.hits()).values()) == [1] * total
    last_list = max(n for n, target in enumerate(requests) if "dataproxy" in target)
    assert not articles(dict.fromkeys(requests[:last_list]))
    with project.store() as store:
        assert store.last_seq() == total and store.last_run().status == "completed"
    assert len(done) == 3
    return [max(counts) - min(counts) for counts in done.values()]


def timeless(documents):
    """Without what differs between two visits: the time, and the page with its visit counter."""
    return {id: document | {"crawled_at": "", "page": None} for id, document in documents.items()}


def server_is_gone(project):
    """The private server and its keeper hold this lock for as long as either lives."""
    [path] = project.data.rglob("server.lock")
    with path.open() as lock:
        return try_lock(lock)
