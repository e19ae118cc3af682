"""Which URLs a task may have, judged from their text alone."""

import re
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from w3lib.http import basic_auth_header
from w3lib.url import safe_url_string

MAX_URL_LENGTH = 8192

_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]+", re.ASCII)


def clean_url(text: str) -> str:
    """Return the URL without the space around it, or raise a ValueError that says what is wrong."""
    url = text.strip()
    if not re.match("https?://", url, re.IGNORECASE):
        raise ValueError("the URL must begin with http:// or https://")
    if re.search(r"[\x00-\x1f\x7f]", url):
        raise ValueError("the URL holds a control character")
    if re.search(r"(?i)(?:\s|[，；、]|^[^?]*[,;])https?://", url):
        raise ValueError("the URL is two addresses; submit each by itself")
    endpoint(url)
    return url


@lru_cache(maxsize=256)  # A task's URL is asked about several times.
def endpoint(url: str) -> tuple[str, int]:
    """The host, in ASCII, and the port that Scrapy connects to for an http(s) URL."""
    try:
        parts = urlsplit(safe_url_string(url))
        host, port = parts.hostname, parts.port
    except ValueError:  # Its text may quote the password.
        host = port = None
    if not host or port == 0 or len(host) > 254 or not _HOST.fullmatch(host):
        raise ValueError("the URL has no valid host and port")
    return host, port or (443 if parts.scheme == "https" else 80)


def split_login(url: str) -> tuple[str, str | None]:
    """The URL without its `user:password@`, and that pair."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    return url.replace(parts.netloc, host, 1), pair if login else None


def authorization(login: str) -> bytes:
    """The `Authorization` header for a `user:password`."""
    user, _, password = login.partition(":")
    return basic_auth_header(user, password, "utf-8")
