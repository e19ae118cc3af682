"""Scrapy settings for a worker that obeys robots.txt, and keeps it for no time at all."""

from scrapy_nhsa.tasks import middlewares

middlewares.ROBOTS_SECONDS = 0
ROBOTSTXT_OBEY = True
