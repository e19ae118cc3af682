"""A spider for `TreeSite` whose downloads outlast its callbacks, however busy the machine is."""

import asyncio
import os

from scrapy import Request, Spider
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler


class SlowerThanCallbacks(HTTP11DownloadHandler):
    async def download_request(self, request):
        response = await super().download_request(request)
        spider = self.crawler.spider
        while not spider.is_waiting():
            await asyncio.sleep(0.001)
        return response


class GraphSpider(Spider):
    """Its argument `links` names what is special about some of its links."""

    name, site, starts, links, has_started = "tree", os.environ.get("SITE"), 1, "", False
    custom_settings = {
        "DOWNLOAD_HANDLERS": {"http": SlowerThanCallbacks},
        "NHSA_STATELESS": True,
        "REMOTE_CONTROL_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
    }

    def is_waiting(self):
        """Whether each page that is in hand has come as far as the download of its file."""
        engine = self.crawler.engine
        files = sum(request.url.endswith("/file") for request in engine.downloader.active)
        return self.has_started and len(engine.scraper.slot.active) <= files

    async def start(self):
        for number in range(int(self.starts)):
            yield Request(f"{self.site}/{number}", dont_filter=True)
        self.has_started = True

    def parse(self, response):
        for link in response.json():
            number = int(link[1:])
            is_other = "hosts" in self.links and number % 3 == 0
            site = self.site.replace("127.0.0.1", "localhost") if is_other else self.site
            priority = number % 2 if "priorities" in self.links else 0
            meta = {"live": object()} if "local" in self.links and number % 3 == 1 else {}
            if "unfiltered" in self.links and number % 7 == 0:
                yield Request(f"{site}/leaf{number}", dont_filter=True)
            yield Request(site + link, priority=priority, meta=meta)
        if response.url.endswith(("1", "5")):
            yield {"file_urls": [f"{response.url}/file"]}
