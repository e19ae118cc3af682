"""Scrapy components on Redis: many machines share one crawl, and no page is lost."""
