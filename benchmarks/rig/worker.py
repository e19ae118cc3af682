"""One worker of one contender. Prints a line when it is ready, starts when it reads one, and
prints its figures at the end. All contenders run the same spider with the same settings."""

import asyncio
import json
import random
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from redis.connection import AbstractConnection
from scrapy import Request, Spider, signals
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

from benchmarks.rig import CHECKOUT, JOBDIR, MEMORY, OURS, THEIRS

COMMON = {
    "CONCURRENT_REQUESTS": 16,
    "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
    "DOWNLOAD_DELAY": 0,
    "LOG_LEVEL": "ERROR",
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}
CHARACTERS = [chr(code) for code in range(0x4E00, 0x4E00 + 500)]
CONTENDERS = {
    MEMORY: {},
    JOBDIR: {"JOBDIR": "job"},
    THEIRS: {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "SCHEDULER_PERSIST": True,
    },
    OURS: {"ADDONS": {"scrapy_nhsa.Addon": 500}},
    CHECKOUT: {"ADDONS": {"scrapy_nhsa.Addon": 500}},
}


class Pages(Spider):
    """Follows every link. With `fill`, it queues that many requests instead, and stops."""

    name = "speed"

    async def start(self):
        if not self.fill:
            yield Request(f"{self.url}/page/0")
            return
        for n in range(self.fill):  # Shaped like followed links.
            referer = {"Referer": f"{self.url}/page/{n // 10}"}
            yield Request(f"{self.url}/page/{n}", self.parse, headers=referer, meta={"depth": 3})
        closing = asyncio.create_task(self.crawler.engine.close_spider_async(reason="filled"))
        self.crawler.closing = closing  # In the spider it would be state, and a resume start over.

    def parse(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}
        for number in range(1, self.items):
            yield {"url": f"{response.url}#{number}", "title": made_up_title(), "price": number}
        yield from self.links(response)

    def links(self, response):
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link, self.parse)


class Joined(Pages):
    def links(self, response):
        for link in response.css("a::attr(href)").getall():
            yield Request(response.urljoin(link), self.parse)


class FollowedAll(Pages):
    def links(self, response):
        return response.follow_all(css="a", callback=self.parse)


class Ruled(CrawlSpider):
    name = "speed"
    rules = (Rule(LinkExtractor(), "parse_start_url", follow=True),)

    async def start(self):
        yield Request(f"{self.url}/page/0")

    def parse_start_url(self, response):
        yield {"url": response.url, "title": response.css("title::text").get()}


STYLES = {"follow": Pages, "urljoin": Joined, "follow_all": FollowedAll, "rule": Ruled}


def made_up_title():
    return "".join(random.choices(CHARACTERS, k=20))


class Meter:
    """Counts every write to Redis as a round trip: a pipeline is one, as it is on the wire."""

    def __init__(self, crawler):
        self.round_trips = 0
        send = AbstractConnection.send_packed_command

        def counted(*args, **kwargs):
            self.round_trips += 1
            return send(*args, **kwargs)

        AbstractConnection.send_packed_command = counted
        crawler.signals.connect(self.begin, signals.spider_opened)
        crawler.signals.connect(self.end, signals.engine_stopped)

    def begin(self):
        self.began, self.cpu = time.monotonic(), time.process_time()

    def end(self):
        self.ended, self.cpu = time.monotonic(), time.process_time() - self.cpu
        # Linux only. `ru_maxrss` would start at the size of the parent process.
        peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        self.peak_mib = int(peak[1]) / 1024


def work(
    contender, url, port, fill=0, limit=0, checkout=None, items=1, settings=None, style="follow"
):
    if checkout:
        sys.path.insert(0, checkout)
        assert Path(import_module("scrapy_nhsa").__file__).is_relative_to(checkout)
    own = {"REDIS_URL": f"redis://127.0.0.1:{port}", "CLOSESPIDER_PAGECOUNT": limit}
    process = AsyncCrawlerProcess(COMMON | CONTENDERS[contender] | own | (settings or {}))
    crawler = process.create_crawler(STYLES[style])
    meter = Meter(crawler)
    print("null", flush=True)
    sys.stdin.readline()
    process.crawl(crawler, url=url, fill=fill, items=items)
    process.start()
    stats = crawler.stats.get_stats()
    counts = {
        "pages": stats.get("item_scraped_count", 0),
        "errors": stats.get("log_count/ERROR", 0),
    }
    print(json.dumps(vars(meter) | counts), flush=True)


if __name__ == "__main__":
    work(**json.loads(sys.argv[1]))
