"""The spider's arguments and its base URL, read as people type them."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import date, timedelta
from urllib.parse import urlsplit

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options

WITHDRAW = "^([0-9]{1,9}(-[0-9a-f]{8})?)?$"
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def read_base(options: Options, home: str) -> str:
    if not (base := origin_of(options.text("NHSA_BASE_URL", home))):
        raise options.invalid("NHSA_BASE_URL", f"a scheme and a host, such as {home}")
    return base


def origin_of(text: str) -> str:
    """The one form of a scheme and a host; nothing, if the text is anything else."""
    text = text.lower()
    try:
        parts = urlsplit(text)
        host = parts.netloc.removesuffix(_DEFAULT_PORTS[parts.scheme])
        is_origin = parts.port != 0 and text.rstrip("/") == f"{parts.scheme}://{parts.netloc}"
    except (KeyError, ValueError):
        is_origin = False
    if not is_origin or not re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII):
        return ""
    return f"{parts.scheme}://{host}"


def read_columns(
    text: str,
    categories: Mapping[int, str],
    further: Mapping[int, str] | None = None,
    *,
    any_number: bool = True,
) -> list[int]:
    """From numbers or names, such as `104,113` or `政策法规，105`.

    Nothing means those of `categories`, and `all` adds the `further` ones that are known by name.
    """
    known = dict(sorted({**(further or {}), **categories}.items()))
    numbers = {unicodedata.normalize("NFKC", name): number for number, name in known.items()}
    text = unicodedata.normalize("NFKC", text).strip()
    columns: set[int] = set()
    for word in [text] if text in numbers else re.findall(r"[^\s,;、]+", text):
        if word.lower() == "all":
            columns.update(known)
        elif word in numbers:
            columns.add(numbers[word])
        elif re.fullmatch("[1-9][0-9]{0,8}", word) and (any_number or int(word) in known):
            columns.add(int(word))
        else:
            choices = ", ".join(f"{number} {name}" for number, name in known.items())
            raise SettingError(
                f"there is no column {word!r}; give a column's number, `all`, or one of: {choices}"
            )
    return sorted(columns or categories)


def read_withdraw(text: str) -> str:
    """What the operator confirms: a run's `confirmation`, or a bare number for any so many."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if not re.fullmatch(WITHDRAW, text):
        raise SettingError(f"withdraw must be a number, or what the last crawl gave, not {text!r}")
    return text.lstrip("0")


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
