"""The spider's arguments and its base URL, read as people type them."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import date, timedelta
from urllib.parse import urlsplit

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.jcms.urls import Site

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def read_site(options: Options, home: str) -> Site:
    text = options.text("NHSA_BASE_URL", home).lower()
    try:
        parts = urlsplit(text)
        host = parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])
        is_origin = parts.port != 0 and text.rstrip("/") == f"{parts.scheme}://{parts.netloc}"
    except (KeyError, ValueError):
        is_origin = False
    if not is_origin or not re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII):
        raise options.invalid("NHSA_BASE_URL", f"a scheme and a host, such as {home}")
    return Site(home, f"{parts.scheme}://{host}")


def read_columns(text: str, categories: Mapping[int, str]) -> list[int]:
    """From numbers or names, such as `104,105` or `政策法规，105`. Nothing means all."""
    known = {word: number for number, name in categories.items() for word in (str(number), name)}
    words = re.findall(r"[^\s,;、]+", unicodedata.normalize("NFKC", text))
    for word in words:
        if word not in known:
            choices = ", ".join(f"{number} {name}" for number, name in categories.items())
            raise SettingError(f"there is no column {word!r}; the columns are {choices}")
    return sorted({known[word] for word in words} or categories)


def read_refresh(text: str, today: date) -> str | None:
    """The earliest `publish_date` to read again: empty for all documents, None for none."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if not text:
        return None
    if text == "all":
        return ""
    if re.fullmatch("[0-9]{1,5}", text):
        return (today - timedelta(days=int(text))).isoformat()
    raise SettingError(f"refresh must be `all` or a number of days, not {text!r}")
