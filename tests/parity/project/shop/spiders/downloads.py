"""Spiders that download more than their pages, or in other ways."""

import shutil

import scrapy
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy_playwright.page import PageMethod

from shop import SITE
from shop.items import product
from shop.spiders import classes


class Files(classes.Pager):
    name = "files"
    custom_settings = {
        "ITEM_PIPELINES": {
            "scrapy.pipelines.files.FilesPipeline": 1,
            "shop.pipelines.Database": 900,
        },
        "FILES_STORE": "media",
    }

    def parse_product(self, response):
        url = response.urljoin(response.css("a.manual::attr(href)").get())
        yield product(response) | {"file_urls": [url]}


class Images(classes.Pager):
    name = "images"
    custom_settings = {
        "ITEM_PIPELINES": {
            "scrapy.pipelines.images.ImagesPipeline": 1,
            "shop.pipelines.Database": 900,
        },
        "IMAGES_STORE": "media",
        "IMAGES_THUMBS": {"small": (4, 4)},
    }

    def parse_product(self, response):
        url = response.urljoin(response.css("img::attr(src)").get())
        yield product(response) | {"image_urls": [url]}


class Inline(classes.Pager):
    name = "inline"

    async def parse_product(self, response):
        manual = await self.crawler.engine.download_async(response.follow(response.css("a")[0]))
        yield product(response) | {"manual": manual.text}


class Redirects(classes.Pager):
    name = "redirects"
    start_urls = [f"{SITE}/moved/list/1"]

    def parse_product(self, response):
        yield product(response) | {"from": response.meta["redirect_urls"], "url": response.url}


class Errback(scrapy.Spider):
    name = "errback"
    start_urls = [f"{SITE}/guarded/list/1"]

    def parse(self, response):
        yield from response.follow_all(css="a.product", callback=self.found, errback=self.refused)
        yield from response.follow_all(css="a.page")

    def found(self, response):
        yield product(response)

    def refused(self, failure):
        if failure.check(HttpError):
            yield {"url": failure.request.url, "status": failure.value.response.status}


class Browser(scrapy.Spider):
    name = "browser"
    start_urls = [f"{SITE}/app/list/1"]
    custom_settings = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_DEFAULT_NAVIGATION_TIMEOUT": 0,
        "PLAYWRIGHT_LAUNCH_OPTIONS": {
            "executable_path": shutil.which("chromium-headless-shell") or shutil.which("chromium"),
            "args": [
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--disable-gpu",
                "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
            ],
        },
    }

    def parse(self, response):
        for link in response.css("a.product")[:16]:
            steps = [PageMethod("click", "button"), PageMethod("wait_for_selector", ".price")]
            meta = {
                "playwright": True,
                "playwright_include_page": True,
                "playwright_page_methods": steps,
            }
            yield response.follow(link, self.parse_product, meta=meta)

    async def parse_product(self, response):
        page = response.meta["playwright_page"]
        buttons = await page.locator("button").count()
        await page.close()
        yield product(response) | {"buttons": buttons}
