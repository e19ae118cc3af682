"""Passes a callback's output through Scrapy's own spider middlewares in one loop.

Scrapy nests some twenty asynchronous generators for this, anew for each page.
"""

from collections.abc import AsyncIterator
from typing import Any

from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.depth import DepthMiddleware

from scrapy_nhsa.core.stock import is_stock_class
from scrapy_nhsa.engine import internals


def install(crawler: Crawler) -> None:
    """Does nothing if the project has a spider middleware of its own, or has patched one."""
    if not internals.allows(crawler, "chain"):
        return
    manager: Any = crawler.engine.scraper.spidermw
    if not all(is_stock_class(type(each)) for each in manager.middlewares):
        return
    middlewares = [step.__self__ for step in manager.methods["process_spider_output"] if step]
    if not all(isinstance(each, BaseSpiderMiddleware) for each in middlewares):
        return
    depths = [each for each in middlewares if isinstance(each, DepthMiddleware)]

    async def passed(response: Response, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            for middleware in depths:
                middleware._init_depth(response)
            async for value in output:
                for middleware in middlewares:
                    if (value := middleware._get_processed(value, response)) is None:
                        break
                else:
                    yield value
        except Exception as error:
            async for value in manager._process_spider_exception(response, error):
                yield value

    async def process(response: Response, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return passed(response, output)

    manager._process_callback_output = process
