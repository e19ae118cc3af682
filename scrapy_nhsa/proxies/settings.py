"""The settings of the proxy pool, read and checked once. Its sources are read by `sources`."""

from contextlib import suppress
from urllib.parse import urlsplit

from scrapy_nhsa.core.options import Options

DEFAULT_KEY = "proxies:universal"
DEFAULT_LIMIT = 50_000
_SOURCES = ("NHSA_PROXY_SOURCES", "ROTATING_PROXY_LIST_PATH", "ROTATING_PROXY_LIST")


def is_pool_on(options: Options) -> bool:
    """Whether requests go through the pool: as `NHSA_PROXY_ENABLED` says, or if it has a source."""
    return options.flag("NHSA_PROXY_ENABLED", any(map(options.get, _SOURCES)))


class ProxySettings:
    """What `docs/settings.md` lists for proxies, and what the tester shares with the crawl.

    Times are in seconds.
    """

    def __init__(self, options: Options) -> None:
        self.key = options.text("NHSA_PROXY_KEY", DEFAULT_KEY)
        self.limit = options.integer("NHSA_PROXY_MAX", DEFAULT_LIMIT, minimum=1)
        self.source_interval = options.number("NHSA_PROXY_SOURCE_INTERVAL", 100, minimum=0.1)
        self.source_timeout = options.number("NHSA_PROXY_SOURCE_TIMEOUT", 30, minimum=0.1)
        self.test_url = _http_url(options, "NHSA_PROXY_TEST_URL")
        self.test_text = options.text("NHSA_PROXY_TEST_TEXT", "")
        self.site_page = options.settings.getdict("NHSA_PROXY_SITE_PAGE")
        self.base_url = "" if self.test_url else _http_url(options, "NHSA_BASE_URL").rstrip("/")
        self.test_interval = options.number("NHSA_PROXY_TEST_INTERVAL", 300, minimum=0.1)
        self.test_concurrency = options.integer("NHSA_PROXY_TEST_CONCURRENCY", 200, minimum=1)
        self.timeout = options.number("NHSA_PROXY_TIMEOUT", 10, minimum=0.1)
        self.retry_times = options.integer("NHSA_PROXY_RETRY_TIMES", 5)
        self.rest_seconds = options.number("NHSA_PROXY_REST_SECONDS", 10, minimum=0.1)
        self.wait_seconds = options.number("NHSA_PROXY_WAIT_SECONDS", 120)
        self.direct_fallback = options.flag("NHSA_PROXY_DIRECT_FALLBACK")
        self.rate_limit = options.number("NHSA_RATE_LIMIT", 0)
        self.user_agent = options.settings.get("USER_AGENT") or "Scrapy"
        self.verify_certificates = options.settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")


def _http_url(options: Options, name: str) -> str:
    """Read a setting that is empty or an http(s) URL."""
    url = options.text(name, "")
    with suppress(ValueError):
        parts = urlsplit(url)
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return url
    raise options.invalid(name, "an http:// or https:// URL")
