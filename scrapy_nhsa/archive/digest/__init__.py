"""Digests: tell each destination, once, what the site has published, revised and withdrawn."""

from scrapy_nhsa.archive.digest.news import Interest
from scrapy_nhsa.archive.digest.sender import Digest, Report

__all__ = ["Digest", "Interest", "Report"]
