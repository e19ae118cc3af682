"""Requests that releases up to 0.2.0 left in Redis name their `Link` by this module."""

from scrapy_nhsa.sites.links import Link as Link
