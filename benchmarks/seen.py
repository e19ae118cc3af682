"""What finished pages cost Redis under each `NHSA_SEEN`. docs/benchmarks.md has the method.

    python -m benchmarks.seen [--pages 20000 10000000] [--convert 200000]

The exit code is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time

from redis import Redis
from scrapy.settings import Settings

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin
from scrapy_nhsa.leases.client import QueueClient
from scrapy_nhsa.leases.keys import Keys
from scrapy_nhsa.leases.ops import JoinOptions, Leave
from scrapy_nhsa.redis.connection import connect
from tests.support.servers import RedisServer

KEYS = Keys("spider:seen")
MOST_BYTES, MOST_MS, BATCH = 24, 50, 500


def finish_pages(admin, count):
    """Mark URLs of 100 characters as visited and crawled, by the Lua that a crawl uses."""
    for first in range(0, count, BATCH):
        urls = [f"https://site.test/{n:082}" for n in range(first, min(first + BATCH, count))]
        if admin.count_seen(urls, add=True) + admin.count_seen(urls, "crawled_urls", add=True):
            raise SystemExit("a new page was taken for seen")


def longest_ms(redis):
    """The longest command since the last call; 0 if none took a millisecond."""
    with Redis("127.0.0.1", redis.port) as client:  # The log cuts arguments, so they are not text.
        client.set_response_callback("SLOWLOG GET", lambda entries, **_: [x[2] for x in entries])
        microseconds = client.execute_command("SLOWLOG GET", -1)
        client.slowlog_reset()
    return max(microseconds, default=0) / 1000


def measure(args, redis, connection):
    """Yields each row's name, pages, bytes a page, longest command and seconds."""
    admin = RunAdmin(connection, KEYS)

    def join(compact):
        client = QueueClient(connection, KEYS, 3600)
        client.join(JoinOptions(compact=compact))
        return client

    def row(name, pages, began, *, flush=True):
        seconds, longest = time.monotonic() - began, longest_ms(redis)
        status = admin.status()
        if not status["links_collected"] == status["details_crawled"] == pages:
            raise SystemExit(f"{name}: Redis does not count {pages} pages")
        used = sum(redis.client.memory_usage(key, samples=0) for key in redis.client.scan_iter())
        redis.client.slowlog_reset()  # Adding up every member takes long.
        if flush:
            admin.flush(force=True)
        return name, pages, used / pages, max(longest, longest_ms(redis)), seconds

    for pages in args.pages:
        began = time.monotonic()
        join(True).exchange(leave=Leave())
        finish_pages(admin, pages)
        yield row("compact", pages, began)
    began = time.monotonic()
    join(False).exchange(leave=Leave())
    finish_pages(admin, args.convert)
    yield row("urls", args.convert, began, flush=False)
    began, client = time.monotonic(), join(True)
    while client.exchange().tidying:
        pass
    yield row("urls, converted", args.convert, began)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pages", type=int, nargs="+", default=[20_000, 1_000_000])
    parser.add_argument("--convert", type=int, default=200_000)
    args, met = parser.parse_args(), True
    log = ("slowlog-log-slower-than 1000", "slowlog-max-len 1000000")
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, *log) as redis,
        connect(Options(Settings({"REDIS_URL": redis.url}))) as connection,
    ):
        print(f"| `NHSA_SEEN` | Pages | Bytes a page | Longest command | Took |\n{'|---' * 5}|")
        for name, pages, size, ms, seconds in measure(args, redis, connection):
            print(f"| {name} | {pages:,} | {size:.1f} | {ms:.0f} ms | {seconds:.1f} s |")
            met &= name == "urls" or (size <= MOST_BYTES and ms <= MOST_MS)
    if not met:
        sys.exit("A target is missed.")


if __name__ == "__main__":
    main()
