"""What a project that comes from scrapy-redis needs. No other crawl depends on it."""
