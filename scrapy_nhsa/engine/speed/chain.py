"""Passes a callback's output through Scrapy's own spider middlewares in one loop.

Scrapy nests some twenty asynchronous generators for this, anew for each page.
"""

from collections.abc import AsyncIterator
from typing import Any

from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.spidermiddlewares.depth import DepthMiddleware

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.speed.origin import is_a_librarys


def install(crawler: Crawler) -> None:
    """Does nothing if the project has a middleware of its own for the output or its errors."""
    if not internals.allows(crawler, "chain"):
        return
    manager: Any = crawler.engine.scraper.spidermw
    handlers = [each for each in manager.methods["process_spider_exception"] if each]
    steps = [each for each in manager.methods["process_spider_output"] if each]
    if not all(map(_is_scrapys, handlers + steps)):
        return
    middlewares = [step.__self__ for step in steps]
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


def _is_scrapys(method: Any) -> bool:
    owner = type(getattr(method, "__self__", None))
    return is_a_librarys(method) and owner.__module__.startswith("scrapy.spidermiddlewares.")
