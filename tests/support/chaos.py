"""The stages of the chaos run, which `benchmarks/chaos.py` describes."""

import json
import random
import signal
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from redis import Redis, RedisError

from tests.support import wait_until
from tests.support.checks import entry_in
from tests.support.processes import Scrapy
from tests.support.servers import RedisServer
from tests.support.topologies import Cluster, SentinelGroup
from tests.support.tree import Crawl, TreeSite

WORKERS = 4
STAGES = ("sentinel", "cluster", "scrapy-redis")
# Each worker passes for another machine, so its death is known only when its lease runs out.
OURS = """
    def __init__(self):
        from scrapy_nhsa.leases import machine
        machine._machine = lambda: str(os.getpid())
    from tests.support import faulty
    custom_settings = tree_spider.TreeSpider.custom_settings | {
        "DUPEFILTER_CLASS": faulty.ChaosFilter,
        "FEEDS": {"items.json": {"format": "json", "overwrite": True}},
    }
    def on_page(self, path):
        assert not self.faulty.strikes("callback", path)
    async def before_storing(self, item):
        assert not self.faulty.strikes("pipeline", item["path"])
"""
THEIRS = """
    custom_settings = tree_spider.TreeSpider.custom_settings | {
        "ADDONS": {},
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
    }
"""


class Stage:
    """Four supervised workers of scrapy-redis, and the kills."""

    spider = THEIRS

    def __init__(self, redis, site, folder, lease):
        self.redis, self.site, self.lease = redis, site, lease
        self.crawl = Crawl(partial(Scrapy, cwd=folder), site, redis.url, folder)
        self.struck = folder / "struck"
        self.struck.mkdir()
        self.unaccounted = set()
        self.workers = [self.start() for _ in range(WORKERS)]
        self.faults, self.excused = Counter(), Counter()

    def start(self):
        return self.crawl.start(self.spider, NHSA_LEASE_SECONDS=self.lease, LOG_LEVEL="WARNING")

    def run(self, faults):
        """`faults` are (requests seen by the site, method name, arguments), in order."""
        try:
            for due, name, *arguments in faults:
                if self.supervise(lambda due=due: len(self.site.hits) >= due):
                    getattr(self, name)(*arguments)
            self.supervise(lambda: False)
            self.fetch_failed()
        finally:
            for worker in self.workers:
                worker.kill()

    def supervise(self, condition):
        """Restart workers that left early until `condition` holds. False if the crawl ends."""
        while not condition():
            self.tend()
            if not any(worker.running for worker in self.workers):
                return False
            time.sleep(0.02)
        return True

    def tend(self):
        for number, worker in enumerate(self.workers):
            if not worker.running and self.left_early(worker):
                self.workers[number] = self.start()

    def left_early(self, worker):
        return self.redis.client.exists("tree:requests")

    def at_work(self, number):
        """The first worker from `number` on that is fetching pages, once there is one."""

        def busy():
            names = {hit.worker for hit in self.site.hits[-100:]}
            order = [(number + step) % WORKERS for step in range(WORKERS)]
            return [n for n in order if self.workers[n].name in names and self.is_awake(n)]

        return busy()[0] if self.supervise(busy) else None

    def is_awake(self, number):
        return self.workers[number].running

    def kill(self, number):
        if (number := self.at_work(number)) is not None:
            self.workers[number].kill()
            self.excuse(self.workers[number])
            self.workers[number] = self.start()
            self.faults["kills"] += 1

    def excuse(self, worker=None):
        pass

    def fetch_failed(self):
        pass


class OurStage(Stage):
    spider = OURS
    frozen = None

    def key(self, name):
        return (
            f"spider:{{tree}}:{name}" if isinstance(self.redis, Cluster) else f"spider:tree:{name}"
        )

    def left_early(self, worker):
        """As when it was started while Redis was away. The run's failures also give exit code 1."""
        if worker.wait() == 0:
            return False
        try:
            return self.redis.primary.client.hget(self.key("state"), "phase") != "completed"
        except RedisError:
            return True

    def is_awake(self, number):
        return super().is_awake(number) and self.workers[number] is not self.frozen

    def ids_of(self, worker):
        records = self.redis.primary.client.hgetall(self.key("workers"))
        return {i for i, text in records.items() if json.loads(text)["pid"] == worker.process.pid}

    def excuse(self, worker=None):
        """Note the pages that `worker`, or anyone, holds."""
        ids = worker and self.ids_of(worker)
        for lease in map(entry_in, self.redis.primary.client.hvals(self.key("leases"))):
            if worker is None or lease["worker"] in ids:
                self.excused[lease["member"].removeprefix(self.site.url)] += 1

    def fetch_failed(self):
        """Note the pages that are missing without a word, then run until nothing is failed."""
        client = self.redis.primary.client
        failed = {json.loads(text)["member"] for text in client.hvals(self.key("failed"))}
        assert client.hget(self.key("state"), "status") == ("error" if failed else "completed")
        for path in self.site.paths - set(self.crawl.items):
            if not failed & {f"{self.site.url}/{page}" for page in self.ancestry(int(path[1:]))}:
                self.unaccounted.add(path)
        while client.exists(self.key("failed")):
            self.crawl.command("retry").succeed()
            self.start().wait()
        for file in self.struck.iterdir():
            place, page = file.name.split("-")
            fails_parent = place in ("filter", "script")
            self.excused[f"/{self.ancestry(int(page))[fails_parent]}"] += 1
            self.faults["exceptions"] += 1

    def ancestry(self, page):
        """The page, the one that links to it, and so on up to page 0."""
        return [page, *self.ancestry((page - 1) // self.site.fanout)] if page else [0]

    def freeze(self, number):
        self.frozen = self.workers[self.at_work(number)]
        self.frozen.signal(signal.SIGSTOP)
        time.sleep(0.1)  # Its last round trip may still be on the way.
        self.excuse(self.frozen)

    def tend(self):
        super().tend()
        if self.frozen and not self.ids_of(self.frozen):  # Its lease has run out.
            self.frozen.signal(signal.SIGCONT)
            self.frozen = None
            self.faults["freezes"] += 1

    def restart_redis(self):
        self.excuse()
        self.redis.restart()
        self.faults["Redis restarts"] += 1

    def fail_over(self):
        """Cut the replica off for a while first, so that answered writes really are lost."""
        primary, replica = self.redis.primary, self.redis.replica
        self.redis.wait_for_replica()
        replica.process.send_signal(signal.SIGSTOP)
        primary.client.client_kill_filter(_type="replica")
        cut, until = len(self.site.hits), time.monotonic() + 1
        wait_until(lambda: len(self.site.hits) > cut + 200 or time.monotonic() > until)
        primary.client.client_pause(60_000, all=False)
        self.excuse()
        done = primary.client.smembers(self.key("crawled_urls"))
        primary.kill()
        replica.process.send_signal(signal.SIGCONT)
        with Redis.from_url(replica.url, decode_responses=True, single_connection_client=True) as r:
            if isinstance(self.redis, Cluster):
                r.readonly()
            undone = done - r.smembers(self.key("crawled_urls"))
        self.excused.update(url.removeprefix(self.site.url) for url in undone)
        self.redis.fail_over()
        self.faults["failovers"] += 1
        self.faults["acknowledgements undone"] += len(undone)


def plan(stage, pages, kills, seed):
    """The faults, within the first four fifths of the crawl. The kills are the same for all."""
    chance = random.Random(seed)

    def moment():
        return chance.randrange(pages // 50, pages * 4 // 5)

    faults = [(moment(), "kill", chance.randrange(WORKERS)) for _ in range(kills)]
    if stage != "scrapy-redis":
        faults.append((moment() // 2, "freeze", chance.randrange(WORKERS)))
        restarts = [moment() // 2 for _ in range(3 * (stage == "sentinel"))]
        faults += [(due, "restart_redis") for due in restarts]
        faults.append((pages * 2 // 5 + moment() // 2, "fail_over"))
    return sorted(faults)


def wrong_in_feed(folder, site):
    """How many items the feed lacks, or has more than once."""
    found = Counter(item["path"] for item in json.loads((folder / "items.json").read_text()))
    return ((found - Counter(site.paths)) + (Counter(site.paths) - found)).total()


def run_stage(stage, *, pages, kills, seed, lease, delay=0.02):
    with tempfile.TemporaryDirectory() as name, TreeSite(pages, delay=delay) as site:
        folder = Path(name)
        if stage == "scrapy-redis":
            redis, kind = RedisServer(folder, "appendonly yes"), Stage
        elif stage == "sentinel":
            redis, kind = SentinelGroup(folder), OurStage
        else:
            redis, kind = Cluster(folder, "spider:{tree}"), OurStage
        with redis:
            (crawl := kind(redis, site, folder, lease)).run(plan(stage, pages, kills, seed))
        repeats = site.counts - Counter(site.paths)
        return {
            "faults": dict(crawl.faults),
            "lost": len(site.paths - set(crawl.crawl.items) | crawl.unaccounted),
            "repeated": repeats.total(),
            "wrong in feed": None if kind is Stage else wrong_in_feed(folder, site),
            "unexcused": (repeats - crawl.excused).total(),
        }
