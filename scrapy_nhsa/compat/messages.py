"""Reads a start message as scrapy-redis's producers write it."""

import json
import re

from scrapy import FormRequest

_URL = re.compile(r"([a-z][a-z0-9+.-]*://|about:|data:).+", re.IGNORECASE)


def request_from(message: str) -> FormRequest:
    """A URL, or a JSON object of `url`, `method`, `meta` and form fields. Else `ValueError`."""
    text = message.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        if not _URL.fullmatch(text):
            raise ValueError("it is neither one URL with a scheme nor a JSON object")
        return FormRequest(text, dont_filter=True)
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    url, method, meta = (fields.pop(name, None) for name in ("url", "method", "meta"))
    if not isinstance(url, str) or not _URL.fullmatch(url := url.strip()):
        raise ValueError('its "url" must be a URL with a scheme')
    if not isinstance(method := method or "GET", str) or not re.fullmatch("[A-Za-z-]+", method):
        raise ValueError('its "method" must be an HTTP method')
    if not isinstance(meta := meta or {}, dict):
        raise ValueError('its "meta" must be a JSON object')
    for name, value in fields.items():
        parts = value if isinstance(value, list | dict) else [value]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(f"{name!r} is a form field, so it must be text or a list of texts")
    return FormRequest(url, method=method, formdata=fields, meta=meta, dont_filter=True)
