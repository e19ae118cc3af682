"""An ordinary spider for `TreeSite`. It knows nothing of Redis."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request, Spider


class Pipeline:
    writes_through = True  # Nothing shows what the spider does with an item.

    async def process_item(self, item):
        await self.crawler.spider.before_storing(item)
        with Path(os.environ["ITEMS"]).open("a") as file:
            file.write(item["path"] + "\n")
        return item

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.crawler = crawler
        return pipeline


class TreeSpider(Spider):
    site = os.environ.get("SITE")
    custom_settings = {
        "ADDONS": {"scrapy_nhsa.Addon": 500},
        "ITEM_PIPELINES": {Pipeline: 100},
        "CONCURRENT_REQUESTS_PER_DOMAIN": 16,
        "LOG_LEVEL": "INFO",
        "REMOTE_CONTROL_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
    }

    async def start(self):
        yield Request(f"{self.site}/0")

    def parse(self, response):
        path = urlsplit(response.url).path
        self.on_page(path)
        yield from response.follow_all(response.json())
        yield {"path": path}

    def on_page(self, path):
        pass

    async def before_storing(self, item):
        pass
