"""The pace that a site sees from four workers, and how soon they obey.

python -m benchmarks.steering
"""

import json
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.support import wait_until
from tests.support.processes import Scrapy
from tests.support.servers import RedisServer
from tests.support.tree import Crawl, TreeSite

WORKERS, RATE, SECONDS, OBEY_SECONDS = 4, 20, 20, 2
STATE = "spider:tree:state"


def seconds_until(order, condition):
    began = time.monotonic()
    order()
    wait_until(condition)
    return time.monotonic() - began


def measure(site, redis, workers):
    wait_until(lambda: len({hit.worker for hit in site.hits}) == WORKERS)
    began = time.monotonic()
    time.sleep(SECONDS)
    seen = Counter(int(hit.time - began) for hit in site.hits if hit.time >= began)
    rates = [seen[second] for second in range(SECONDS)]
    mean = sum(rates) / SECONDS
    print(f"Limit {RATE}: the site saw {mean:.1f} a second ({min(rates)} to {max(rates)})")
    yield 18 <= mean <= 21

    def all_fetch_again(since):
        return len({hit.worker for hit in site.hits[since:]}) == WORKERS

    link = json.dumps({"url": f"{site.url}/link"})
    orders = {
        "pause, until all are quiet": lambda: seconds_until(
            lambda: redis.hset(STATE, "paused", 1), lambda: redis.hget(STATE, "status") == "paused"
        ),
        "resume, until all have fetched": lambda: seconds_until(
            lambda: redis.hdel(STATE, "paused"), partial(all_fetch_again, len(site.hits))
        ),
        "ZADD, until it is fetched": lambda: seconds_until(
            lambda: redis.zadd("spider:tree:url_queue", {f"{site.url}/url": 0}),
            lambda: site.counts["/url"],
        ),
        "LPUSH, until it is fetched": lambda: seconds_until(
            lambda: redis.lpush("spider:tree:links_queue", link), lambda: site.counts["/link"]
        ),
        "stop, until all have exited": lambda: seconds_until(
            lambda: redis.hset(STATE, "status", "stopping"),
            lambda: not any(worker.running for worker in workers),
        ),
    }
    for name, order in orders.items():
        print(f"{name}: {(seconds := order()):.2f} s")
        yield seconds <= OBEY_SECONDS


def main():
    with tempfile.TemporaryDirectory() as name, RedisServer(name) as server, TreeSite(5000) as site:
        crawl = Crawl(partial(Scrapy, cwd=name), site, server.url, Path(name))
        workers = [crawl.start(NHSA_RATE_LIMIT=RATE) for _ in range(WORKERS)]
        try:
            return not all([*measure(site, server.client, workers)])
        finally:
            for worker in workers:
                worker.kill()


if __name__ == "__main__":
    sys.exit(main())
