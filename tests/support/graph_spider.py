"""A spider for `TreeSite` whose downloads outlast its callbacks, however busy the machine is."""

import asyncio
import os

from scrapy import Request, Spider
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.exceptions import CloseSpider


class SlowerThanCallbacks(HTTP11DownloadHandler):
    one_at_a_time = asyncio.Lock()
    """A slot of 1 begins two downloads if the process is held up for longer than its delay."""

    async def download_request(self, request):
        async with self.one_at_a_time:
            response = await super().download_request(request)
            spider = self.crawler.spider
            while not spider.is_waiting():
                await asyncio.sleep(0.001)
            spider.answered.add(request)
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

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.answered = set()

    def is_waiting(self):
        """Whether each answered page is done, or has come as far as the download of its file.

        A page counts from the moment its download ends, some turns of the loop before its callback.
        """
        engine = self.crawler.engine
        files = sum(request.url.endswith("/file") for request in engine.downloader.active)
        self.answered &= engine._slot.inprogress
        return self.has_started and len(self.answered) <= files and not engine._slot.nextcall._call

    async def start(self):
        for number in range(int(self.starts)):
            yield Request(f"{self.site}/{number}", dont_filter=True)
        self.has_started = True

    def parse(self, response):
        if "items" in self.links:
            yield {"url": response.url}
        for link in response.json():
            number = int(link[1:])
            is_other = "hosts" in self.links and number % 3 == 0
            site = self.site.replace("127.0.0.1", "localhost") if is_other else self.site
            priority = number % 2 if "priorities" in self.links else 0
            meta = {"live": object()} if "local" in self.links and number % 3 == 1 else {}
            if "unfiltered" in self.links and number % 7 == 0:
                yield Request(f"{site}/leaf{number}", dont_filter=True)
            yield Request(site + link, priority=priority, meta=meta)
        if "closes" in self.links and response.meta.get("depth") == 1:
            raise CloseSpider("enough")
        if response.url.endswith(("1", "5")):
            yield {"file_urls": [f"{response.url}/file"]}
