"""Spiders whose callbacks depend on what other callbacks have done."""

import scrapy

from shop import SITE
from shop.items import product
from shop.pipelines import insert
from shop.spiders import classes

STOCK = {}


class Counter(classes.Pager):
    name = "counter"
    page = 1

    def parse(self, response):
        if links := response.css("a.product"):
            self.page += 1
            yield response.follow(f"/shop/list/{self.page}", priority=-1)
            yield from response.follow_all(links, self.parse_product)


class Token(scrapy.Spider):
    name = "token"
    start_urls = [f"{SITE}/signed/token"]

    def parse(self, response):
        self.token = response.text
        yield response.follow(f"/signed/list/1?token={self.token}", self.parse_list)

    def parse_list(self, response):
        for selector, callback in {"a.product": self.found, "a.page": self.parse_list}.items():
            for link in response.css(selector):
                yield response.follow(f"{link.attrib['href']}?token={self.token}", callback)

    def found(self, response):
        yield product(response)


class Table(classes.Pager):
    name = "table"

    def parse(self, response):
        for row in response.css("li"):
            STOCK[response.urljoin(row.css("a").attrib["href"])] = row.css("span::text").get()
        yield from super().parse(response)

    def parse_product(self, response):
        yield product(response) | {"stock": STOCK.get(response.url)}


class Backlog(classes.Pager):
    name = "backlog"
    custom_settings = {"SPIDER_MIDDLEWARES": {"shop.middlewares.FewAtATime": 100}}


class Parts(classes.Pager):
    name = "parts"

    def parse(self, response):
        for link in response.css("a.product::attr(href)").getall():
            item = {}
            for part in ("product", "manual", "photo"):
                url = link.replace("product", part)
                yield response.follow(url, self.add, cb_kwargs={"item": item, "part": part})
        yield from response.follow_all(css="a.page")

    def add(self, response, item, part):
        item[part] = product(response) if part == "product" else len(response.body)
        if len(item) == 3:
            yield item


class Basket:
    def __init__(self):
        self.products = []


class Totals(classes.Pager):
    name = "totals"

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.basket = Basket()

    def parse_product(self, response):
        self.basket.products.append(product(response))

    def closed(self, reason):
        insert(each | {"of": len(self.basket.products)} for each in self.basket.products)
