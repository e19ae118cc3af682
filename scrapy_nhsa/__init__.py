"""Scrapy components on Redis: many machines share one crawl, and no page is lost."""

from scrapy_nhsa.addon import Addon

__all__ = ["Addon"]
