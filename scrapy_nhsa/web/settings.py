"""The web service's settings, read and checked once. Its tokens are read by `tokens`."""

from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Self

from scrapy_nhsa.core.options import Options

_MAX_METRICS_WINDOW = 3600


@dataclass(frozen=True, slots=True)
class WebSettings:
    """What `docs/settings.md` lists for the web service. Times are in seconds."""

    host: str
    port: int
    tls_cert: str | None
    tls_key: str | None
    allow_http: bool
    trusted_proxies: tuple[str, ...]
    rate_limit: float
    max_body_bytes: int
    audit_days: int
    metrics_window: int
    alert_to: tuple[str, ...] = field(repr=False)
    alert_interval: float
    alert_failure_percent: float
    alert_queue_length: int
    alert_mean_seconds: float
    alert_busy_seconds: float

    @classmethod
    def from_options(cls, options: Options) -> Self:
        return cls(
            host=options.text("NHSA_API_HOST", "127.0.0.1"),
            port=options.integer("NHSA_API_PORT", 8081),
            tls_cert=options.text("NHSA_API_TLS_CERT"),
            tls_key=options.text("NHSA_API_TLS_KEY"),
            allow_http=options.flag("NHSA_API_ALLOW_HTTP"),
            trusted_proxies=_trusted_proxies(options),
            rate_limit=options.number("NHSA_API_RATE_LIMIT", 1000),
            max_body_bytes=options.integer("NHSA_API_MAX_BODY_BYTES", 10 * 2**20, minimum=1),
            audit_days=options.integer("NHSA_AUDIT_DAYS", 190, minimum=1),
            metrics_window=_metrics_window(options),
            alert_to=tuple(options.strings("NHSA_ALERT_TO")),
            alert_interval=options.number("NHSA_ALERT_INTERVAL", 5, minimum=0.05),
            alert_failure_percent=options.number("NHSA_ALERT_FAILURE_PERCENT", 10),
            alert_queue_length=options.integer("NHSA_ALERT_QUEUE_LENGTH", 1000),
            alert_mean_seconds=options.number("NHSA_ALERT_MEAN_SECONDS", 60),
            alert_busy_seconds=options.number("NHSA_ALERT_BUSY_SECONDS", 300),
        )


def _trusted_proxies(options: Options) -> tuple[str, ...]:
    """Read the reverse proxies' networks. uvicorn would accept a typing error, and match nobody."""
    name = "NHSA_API_TRUSTED_PROXIES"
    if (given := options.strings(name)) == ["*"]:
        return ("*",)
    try:
        return tuple(str(ip_network(each, strict=False)) for each in given)
    except ValueError:
        raise options.invalid(name, "addresses or networks, such as 127.0.0.1,10.0.0.0/8") from None


def _metrics_window(options: Options) -> int:
    seconds = options.integer("NHSA_METRICS_WINDOW", 300, minimum=1)
    if seconds > _MAX_METRICS_WINDOW:
        raise options.invalid("NHSA_METRICS_WINDOW", f"at most {_MAX_METRICS_WINDOW} seconds")
    return seconds
