"""What `benchmarks.tasks` compares a worker with. Both do the worker's own extraction."""

from pathlib import Path

import requests
from scrapy import Spider
from scrapy.http import HtmlResponse

from scrapy_nhsa.tasks.extract import generic

_session = requests.Session()


class PlainSpider(Spider):
    """In memory, with as many requests at once as a worker has tasks. `-o` keeps its items."""

    name = "plain"
    custom_settings = {
        "CONCURRENT_REQUESTS": 5,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "INFO",
    }

    def __init__(self, urls):
        super().__init__()
        self.start_urls = Path(urls).read_text().split()

    def parse(self, response):
        return dict(generic(response))


def fetch(url):
    """An RQ job. RQ keeps what it returns in Redis."""
    reply = _session.get(url, timeout=30)
    return dict(generic(HtmlResponse(url, body=reply.content, headers=dict(reply.headers))))
