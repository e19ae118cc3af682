"""Settings of the NHSA project.

Those that begin with NHSA_ or REDIS_ may also come from the environment. `-s NAME=VALUE` wins
over that, and that over this file.
"""

BOT_NAME = "scrapy-nhsa"
SPIDER_MODULES = ["spiders"]
COMMANDS_MODULE = "scrapy_nhsa.commands.crawl"

ADDONS = {"scrapy_nhsa.Addon": 500}
ITEM_PIPELINES = {"scrapy_nhsa.archive.pipeline.ArchivePipeline": 500}
DOWNLOADER_MIDDLEWARES = {"middlewares.proxy.ProxyMiddleware": 585}

# Without these, the crawl runs a Redis of its own and keeps its archive in ./data.
# REDIS_URL = "redis://localhost:6379"
# NHSA_STORE_URL = "mongodb://localhost/nhsa"

# A polite guest.
USER_AGENT = "scrapy-nhsa (an archive of public policy documents)"
ROBOTSTXT_OBEY = True
NHSA_RATE_LIMIT = 2
CONCURRENT_REQUESTS = 8
CONCURRENT_REQUESTS_PER_DOMAIN = 8

# The proxy pool is on once NHSA_PROXY_SOURCES names a list. Its tester asks for this page.
NHSA_PROXY_SITE_PAGE = {"path": "/col/col104/index.html", "text": "<datastore>"}

# The site needs no cookies, and nobody needs a console into the crawler.
COOKIES_ENABLED = False
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
DOWNLOAD_VERIFY_CERTIFICATES = True

DOWNLOAD_TIMEOUT = 60
NHSA_STALL_SECONDS = 900  # So that a hung crawl ends, and the next day's can run.
FEED_EXPORT_ENCODING = "utf-8"
LOG_LEVEL = "INFO"
