"""The crawl-task service: single URLs in, their content out, on any number of workers."""

from scrapy_nhsa.core.extras import require

for _module in ("pydantic", "jwt"):
    require(_module, extra="web")
