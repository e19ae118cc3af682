"""The web service's settings, read and checked once. Its tokens are read by `tokens`."""

from ipaddress import ip_network

from scrapy_nhsa.core.options import Options

_MAX_METRICS_WINDOW = 3600


class WebSettings:
    """What `docs/settings.md` lists for the web service. Times are in seconds."""

    def __init__(self, options: Options) -> None:
        self.host = options.text("NHSA_API_HOST", "127.0.0.1")
        self.port = options.integer("NHSA_API_PORT", 8081)
        self.tls_cert = options.text("NHSA_API_TLS_CERT")
        self.tls_key = options.text("NHSA_API_TLS_KEY")
        self.allow_http = options.flag("NHSA_API_ALLOW_HTTP")
        self.trusted_proxies = _trusted_proxies(options)
        self.rate_limit = options.number("NHSA_API_RATE_LIMIT", 1000)
        self.max_body_bytes = options.integer("NHSA_API_MAX_BODY_BYTES", 10 * 2**20, minimum=1)
        self.audit_days = options.integer("NHSA_AUDIT_DAYS", 190, minimum=1)
        self.metrics_window = _metrics_window(options)
        self.alert_to = options.strings("NHSA_ALERT_TO")
        self.alert_interval = options.number("NHSA_ALERT_INTERVAL", 5, minimum=0.05)
        self.alert_failure_percent = options.number("NHSA_ALERT_FAILURE_PERCENT", 10)
        self.alert_queue_length = options.integer("NHSA_ALERT_QUEUE_LENGTH", 1000)
        self.alert_mean_seconds = options.number("NHSA_ALERT_MEAN_SECONDS", 60)
        self.alert_busy_seconds = options.number("NHSA_ALERT_BUSY_SECONDS", 300)


def _trusted_proxies(options: Options) -> list[str]:
    """Read the reverse proxies' networks. uvicorn would accept a typing error, and match nobody."""
    name = "NHSA_API_TRUSTED_PROXIES"
    if (given := options.strings(name)) == ["*"]:
        return given
    try:
        return [str(ip_network(each, strict=False)) for each in given]
    except ValueError:
        raise options.invalid(name, "addresses or networks, such as 127.0.0.1,10.0.0.0/8") from None


def _metrics_window(options: Options) -> int:
    seconds = options.integer("NHSA_METRICS_WINDOW", 300, minimum=1)
    if seconds > _MAX_METRICS_WINDOW:
        raise options.invalid("NHSA_METRICS_WINDOW", f"at most {_MAX_METRICS_WINDOW} seconds")
    return seconds
