"""A spider for `TreeSite` that writes down all that a project could observe of its output."""

import asyncio
import json
import os
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals
from scrapy.spidermiddlewares.referer import DefaultReferrerPolicy

from scrapy_nhsa.engine import scheduler_of

exec(os.environ.get("PATCH", ""))


def sighting(request):
    referer = request.headers.get("Referer", b"").decode()
    return f"{urlsplit(request.url).path} from {urlsplit(referer).path} {request.meta.get('depth')}"


class SlowPipeline:
    """Holds the items of `/0` until as many are inside as `CONCURRENT_ITEMS` allows."""

    writes_through = True

    def __init__(self, crawler):
        self.crawler, self.inside, self.full = crawler, 0, asyncio.Event()

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    async def process_item(self, item):
        seen = self.crawler.spider.seen
        if "number" in item:
            seen["pipeline"].append([dict(item), self.crawler.spider.yielded])
            self.inside += 1
            seen["most_inside"] = max(seen["most_inside"], self.inside)
            if self.inside == self.crawler.settings.getint("CONCURRENT_ITEMS"):
                asyncio.get_running_loop().call_later(0.05, self.full.set)
            await self.full.wait()
            self.inside -= 1
        return item


class Middleware:
    async def process_spider_output(self, response, result):
        async for value in result:
            if isinstance(value, Request):
                Observed.seen["middleware"][sighting(value)] += 1
            yield value


class CountingPolicy(DefaultReferrerPolicy):
    def referrer(self, response_url, request_url):
        Observed.seen["referrers"] += 1
        return super().referrer(response_url, request_url)


class Observed(Spider):
    name = "observed"
    allowed_domains = ["127.0.0.1"]
    custom_settings = {
        "ITEM_PIPELINES": {SlowPipeline: 1},
        "CONCURRENT_ITEMS": 5,
        "DEPTH_STATS_VERBOSE": True,
        "REFERRER_POLICY": f"{__name__}.CountingPolicy",
        "REMOTE_CONTROL_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
    }
    seen = {"pipeline": [], "most_inside": 0, "referrers": 0}
    seen |= {"middleware": Counter(), "signal": Counter(), "pages": Counter()}
    listen, respell, verbatim, yielded = None, None, None, 0

    async def start(self):
        if self.listen:
            self.crawler.signals.connect(self.heard, getattr(signals, self.listen))
        yield Request(f"{self.site}/0")

    def heard(self, request):
        self.seen["signal"][sighting(request)] += 1

    def parse(self, response):
        path = urlsplit(response.url).path
        self.seen["pages"][sighting(response.request)] += 1
        yield None
        if path == "/0":
            for self.yielded in range(30):
                yield (item := {"number": self.yielded})
                item["filled_in_later"] = True
            yield Request("data:,offsite", self.leaf, meta={"allow_offsite": True})
        yield from response.follow_all(response.json(), self.later if path == "/0" else None)
        yield Request("data:,offsite", self.leaf)
        if path == "/1" and self.respell:
            for link, callback in ("/0#top", None), ("/0#end", lambda _: None):
                if self.respell == "forgotten":  # So that only Redis knows of the repeat.
                    getattr(scheduler_of(self.crawler).df, "_forget_recent", list)()
                yield response.follow(link, callback)
        if path == "/1" and self.verbatim:
            yield response.follow("/2?b&a", self.twice)
        if path == "/5":
            yield Request(f"{self.site}/0", self.leaf, dont_filter=True)
            raise ValueError("after its links")

    async def later(self, response):
        for value in self.parse(response):
            await asyncio.sleep(0)
            yield value

    def twice(self, response):
        yield Request(response.url, self.leaf, meta={"verbatim_url": True})

    def leaf(self, response):
        yield {"url": response.url}

    def closed(self, reason):
        counted = ("dupefilter", "request_depth", "depth", "offsite", "item_", "spider_exceptions")
        stats = {k: v for k, v in self.crawler.stats.get_stats().items() if k.startswith(counted)}
        stats["enqueued"] = self.crawler.stats.get_value("scheduler/enqueued")
        Path(self.report).write_text(json.dumps(self.seen | {"stats": stats}))
