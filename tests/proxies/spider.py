"""Fetches the pages that it is given, and reports on each. It logs every request that is queued."""

import json
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals

from scrapy_nhsa.middlewares import ProxyMiddleware


class NoticeMiddleware(ProxyMiddleware):
    def response_is_ban(self, request, response):
        if b"balance" in response.body or b"/billing" in response.headers.get("Location", b""):
            return True
        return super().response_is_ban(request, response)


class PagesSpider(Spider):
    name = "pages"
    custom_settings = {
        "DOWNLOADER_MIDDLEWARES": {NoticeMiddleware: 585},
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "RETRY_GIVE_UP_LOG_LEVEL": "INFO",
    }

    async def start(self):
        self.crawler.signals.connect(self.queued, signals.request_scheduled)
        for page in json.loads(self.pages):
            page = {"url": page} if isinstance(page, str) else page
            yield Request(**page, errback=self.failed, dont_filter=True)

    def queued(self, request):
        self.logger.info("Queued %s %s %s", request.url, request.meta, dict(request.headers))

    def parse(self, response):
        yield self.result(response.request, text=response.text)
        if url := response.meta.pop("then", None):
            yield Request(url, meta=response.meta, headers=response.request.headers)

    def failed(self, failure):
        status = getattr(getattr(failure.value, "response", None), "status", None)
        yield self.result(failure.request, error=failure.getTraceback(), status=status)

    def result(self, request, **more):
        meta = request.meta
        path = urlsplit(meta.get("redirect_urls", [request.url])[0]).path
        return {
            "path": path,
            "proxy": meta.get("proxy"),
            "retries": meta.get("retry_times", 0),
            **more,
        }
