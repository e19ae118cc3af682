"""Spares Scrapy work that it repeats for every page. No result changes."""
