"""The spider of `worker.py` for Crawlee's `ParselCrawler`, with its storage in memory."""

import asyncio
import json
import sys
from urllib.parse import urljoin

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient

from benchmarks.rig.peer import PeerMeter


async def work(url, style="follow", **_):
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(16, 16, desired_concurrency=16),
        configure_logging=False,
    )
    meter = PeerMeter()

    @crawler.router.default_handler
    async def parse(context):
        title = context.selector.css("title::text").get()
        await context.push_data({"url": context.request.url, "title": title})
        if style == "rule":
            await context.enqueue_links()
        else:
            links = context.selector.css("a::attr(href)").getall()
            await context.add_requests([urljoin(context.request.url, link) for link in links])
        meter.page()

    meter.report((await crawler.run([f"{url}/page/0"])).requests_failed)


if __name__ == "__main__":
    asyncio.run(work(**json.loads(sys.argv[1])))
