"""When an errback has dealt with a failure."""

import json

from scrapy import Request
from scrapy.http import HtmlResponse
from scrapy.spiders import CrawlSpider, Rule

from scrapy_nhsa.engine.internals import has_own_errback

ERRBACKS = """
    async def start(self):
        for name in ("returns", "yields", "awaits", "passes_on", "raises_late", "none"):
            yield scrapy.Request(f"{self.site}/{name}", errback=getattr(self, name, None))

    def returns(self, failure):
        pass

    def yields(self, failure):
        yield {"path": "/yields"}

    async def awaits(self, failure):
        yield {"path": "/awaits"}

    def passes_on(self, failure):
        return failure

    def raises_late(self, failure):
        yield {"path": "/raises_late"}
        failure.raiseException()
"""


def test_only_a_failure_whose_errback_returns_is_handled(crawl, tree, redis):
    failing = {"/passes_on", "/raises_late", "/none"}
    tree.answers = dict.fromkeys(failing | {"/returns", "/yields", "/awaits"}, 403)

    crawl.fail(ERRBACKS, NHSA_TRUST_ERRBACKS=True)

    failed = {json.loads(text)["member"] for text in redis.hvals("spider:tree:failed")}
    assert failed == {tree.url + path for path in failing}
    assert set(crawl.items) == {"/yields", "/awaits", "/raises_late"}


def test_by_default_only_an_item_made_of_a_refusal_handles_it(crawl, tree, redis):
    tree.answers = {"/returns": 403, "/yields": 403, "/awaits": 401, "/raises_late": 403}

    crawl.fail(ERRBACKS)

    failed = {json.loads(text)["member"] for text in redis.hvals("spider:tree:failed")}
    assert failed == {tree.url + path for path in ("/returns", "/awaits", "/raises_late")}


def test_a_crawl_spiders_rule_has_an_errback_only_if_the_user_gave_one():
    def followed(rule):
        url = "http://site.test/"
        page = HtmlResponse(url, body=b'<a href="/a">a</a>', request=Request(url))
        spider = type("Rules", (CrawlSpider,), {"name": "rules", "rules": [rule]})()
        return next(spider._requests_to_follow(page))

    assert not has_own_errback(followed(Rule()))
    assert has_own_errback(followed(Rule(errback=print)))
