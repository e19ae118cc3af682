"""Crawls of many hosts. docs/benchmarks.md has the method.

    python -m benchmarks.hosts behind|paced [options]

The hosts are made up. One server on loopback answers for them all, as the requests' proxy, so no
name is looked up. The exit code is 1 if a target is missed.
"""

import argparse
import asyncio
import multiprocessing
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import islice, pairwise
from statistics import median

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.exceptions import CloseSpider
from scrapy.settings import Settings

from benchmarks.rig.figures import check
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import Leave, Push
from scrapy_nhsa.redis.connection import connect
from tests.support.servers import RedisServer

KEYS = Keys("spider:hosts")
SLOW, BUSY = "slow.test", "busy.test"
SETTINGS = {
    "CONCURRENT_REQUESTS": 16,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 8,
    "DOWNLOAD_DELAY": 0,
    "DOWNLOADER_MIDDLEWARES": {"benchmarks.hosts.ThroughTheSite": 1},
    "LOG_LEVEL": "ERROR",
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}
JITTER = 0.1
"""Seconds by which a request may come early: a turn keeps its place for 40 ms, and the way to the
site does not always take the same time."""
SPAWN = multiprocessing.get_context("spawn")


class ThroughTheSite:
    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.site = crawler.settings["SITE"]
        return middleware

    def process_request(self, request):
        request.meta["proxy"] = self.site


def serve(pipe, slow_seconds, seconds):
    """Sends its port; then, for each message, every host's times of arrival since the last."""
    arrivals, loop = defaultdict(list), asyncio.new_event_loop()
    answer = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 14\r\n\r\n"
    answer += b"<p>Made up</p>"

    class Visitor(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.unread = transport, b""

        def data_received(self, data):
            *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
            for request in requests:
                arrivals[host := request.split(b"/", 3)[2].decode()].append(time.monotonic())
                delay = slow_seconds if host == SLOW else seconds
                loop.call_later(delay, self.transport.write, answer)

    def report():
        pipe.recv()
        pipe.send(dict(arrivals))
        arrivals.clear()

    server = loop.run_until_complete(loop.create_server(Visitor, "127.0.0.1", 0))
    pipe.send(server.sockets[0].getsockname()[1])
    loop.add_reader(pipe, report)
    loop.run_forever()


@contextmanager
def servers(slow_seconds=0, seconds=0):
    """Gives Redis, the settings of Scrapy alone and with the add-on, and the site's pipe."""
    pipe, theirs = SPAWN.Pipe()
    site = SPAWN.Process(target=serve, args=(theirs, slow_seconds, seconds), daemon=True)
    site.start()
    try:
        with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
            plain = SETTINGS | {"SITE": f"http://127.0.0.1:{pipe.recv()}"}
            ours = plain | {"ADDONS": {"scrapy_nhsa.Addon": 500}, "REDIS_URL": redis.url}
            yield redis, plain, ours, pipe
    finally:
        site.kill()


def _crawl(settings, pages, urls):
    result = {"fetched": 0}

    class Hosts(Spider):
        name = "hosts"

        async def start(self):
            for url in urls:  # Without a pause, so that all wait before the first is fetched.
                self.crawler.engine.crawl(Request(url))
            return
            yield

        def parse(self, response):
            if SLOW not in response.url:
                result["fetched"] += 1
                result.setdefault("cpu_began", time.process_time())
                if result["fetched"] == pages:
                    result["ended"] = time.monotonic()
                    result["cpu"] = time.process_time() - result["cpu_began"]
                    raise CloseSpider

    process = AsyncCrawlerProcess(settings)
    process.crawl(Hosts)
    process.start()
    return result


def crawl(settings, pages, site, urls=()):
    """Crawl until `pages` of hosts other than the slow one are in. Returns the seconds from the
    first request of any host, and each host's times of arrival."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        result = pool.submit(_crawl, settings, pages, urls).result()
    if result["fetched"] != pages:
        raise SystemExit(f"fetched {result['fetched']} pages of {pages}")
    site.send(None)
    arrivals = site.recv()
    seconds = result["ended"] - min(times[0] for times in arrivals.values())
    print(f"{pages:,} pages in {seconds:.1f} s, {result['cpu']:.2f} s of CPU", file=sys.stderr)
    return seconds, arrivals


def queue(redis, pushes):
    """Queue requests as a worker does, without crawling them."""
    with connect(Options(Settings({"REDIS_URL": redis.url}))) as connection:
        client, pushes = QueueClient(connection, KEYS, 600), iter(pushes)
        client.join()
        while batch := list(islice(pushes, 1000)):
            client.exchange(batch)
        client.exchange(leave=Leave())


def behind(args):
    """The pages of 50 hosts, queued behind many of one slow host."""
    others = [f"http://h{n % 50}.test/{n}" for n in range(args.pages)]

    def slow(count):
        return (f"http://{SLOW}/{n}" for n in range(count))

    times = defaultdict(list)
    with servers(1, 0.05) as (redis, plain, ours, site):
        for database, backlog in enumerate(args.backlogs):
            queue(redis, map(Push, slow(backlog)))
            for key in list(redis.client.scan_iter()):  # Set aside, as filling takes long.
                redis.client.move(key, database + 1)
        for _ in range(args.rounds):
            urls = [*slow(args.backlogs[0]), *others]
            times["in-memory", args.backlogs[0]].append(crawl(plain, args.pages, site, urls)[0])
            for database, backlog in enumerate(args.backlogs):
                redis.client.swapdb(0, database + 1)
                queue(redis, map(Push, others))
                times["scrapy-nhsa", backlog].append(crawl(ours, args.pages, site)[0])
                redis.client.swapdb(0, database + 1)
    ratios = {
        key: median(times["in-memory", args.backlogs[0]]) / median(x) for key, x in times.items()
    }
    print("| Scheduler | Behind | Seconds (range) | Times as fast |\n|---|---|---|---|")
    for (name, backlog), runs in times.items():
        print(
            f"| {name} | {backlog:,} | {median(runs):.1f} ({min(runs):.1f}-{max(runs):.1f}) "
            f"| {ratios[name, backlog]:.2f} |"
        )
    slowest = min(ratios["scrapy-nhsa", backlog] for backlog in args.backlogs)
    return check("times as fast as in-memory Scrapy", slowest, least=1)


def paced(args):
    """Two pages of each of many hosts, and more of an urgent one, with a limit and without."""
    pushes = [Push(f"http://{BUSY}/{n}", priority=1) for n in range(2 + args.hosts // 2000)]
    pushes += [Push(f"http://h{n // 2}.test/{n}") for n in range(2 * args.hosts)]
    speeds, gaps = defaultdict(list), defaultdict(list)
    with servers() as (redis, _, ours, site):
        for number in range(args.rounds):
            for rate in (0, 1)[:: -1 if number % 2 else 1]:
                redis.client.flushall()
                queue(redis, pushes)
                seconds, arrivals = crawl(ours | {"NHSA_RATE_LIMIT": rate}, len(pushes), site)
                speeds[rate].append(len(pushes) / seconds)
                gaps[rate] += [b - a for times in arrivals.values() for a, b in pairwise(times)]
    print(
        "| `NHSA_RATE_LIMIT` | Hosts | Pages/s (range) | Of the speed without "
        "| Shortest gap at any host |\n|---|---|---|---|---|"
    )
    for rate, runs in speeds.items():
        print(
            f"| {rate or 'none'} | {args.hosts:,} "
            f"| {median(runs):.0f} ({min(runs):.0f}-{max(runs):.0f}) "
            f"| {median(runs) / median(speeds[0]):.2f} | {min(gaps[rate]):.3f} s |"
        )
    is_fast = check("of the speed without", median(speeds[1]) / median(speeds[0]), least=0.88)
    return check("shortest gap in seconds", min(gaps[1]), least=1 - JITTER) and is_fast


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    for measure, size, default in [(behind, "--pages", 1000), (paced, "--hosts", 10_000)]:
        command = commands.add_parser(measure.__name__, help=measure.__doc__)
        command.set_defaults(measure=measure)
        command.add_argument(size, type=int, default=default)
        command.add_argument("--rounds", type=int, default=3)
        if measure is behind:
            command.add_argument("--backlogs", type=int, nargs="+", default=[50_000, 1_000_000])
    args = parser.parse_args()
    if not args.measure(args):
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
