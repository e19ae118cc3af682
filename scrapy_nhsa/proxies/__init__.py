"""The proxy pool: its storage, its sources and its tester."""

from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.errors import PoolEmptyError, ProxyError
from scrapy_nhsa.proxies.pool import ProxyPool
from scrapy_nhsa.proxies.sources import BaseCrawler

__all__ = ["BaseCrawler", "PoolEmptyError", "Proxy", "ProxyError", "ProxyPool"]
