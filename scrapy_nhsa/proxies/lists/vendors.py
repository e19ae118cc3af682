"""Finds the entries of JSON: vendors' replies, bare arrays and JSON Lines."""

import json
import re
from typing import Any

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists.entries import Entries, has_column

_LIST_FIELDS = ("data", "proxy_list", "results", "proxies", "list", "items", "result", "obj", "msg")
_SUCCESS = {"0", "200", "success", "ok"}


def read_json(text: str) -> tuple[Entries, str | None]:
    """The entries, and the URL of the next page if the reply names one."""
    try:
        reply = json.loads(text)
    except RecursionError:
        raise ProxyListError("its JSON is nested too deeply") from None
    except ValueError as error:
        if re.match(r"\s*\{.*\},?\s*\n\s*\{", text):
            return _json_lines(text), None
        raise ProxyListError(f"it is not valid JSON: {error}") from None
    envelope = _in_lower_case(reply) if isinstance(reply, dict) else {}
    entries = _unwrapped(reply)
    if not (entries and isinstance(entries, list)):
        _raise_vendor_error(envelope)
    if not isinstance(entries, list):
        raise ProxyListError(f"its JSON has no list of proxies under {', '.join(_LIST_FIELDS)}")
    numbered = ((f"entry {number}", entry) for number, entry in enumerate(entries, 1))
    return numbered, url if isinstance(url := envelope.get("next"), str) else None


def _json_lines(text: str) -> Entries:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield f"line {number}", json.loads(line.rstrip(", ") or '""')
        except (ValueError, RecursionError):
            yield f"line {number}", None


def _unwrapped(value: Any) -> Any:
    """The list inside a reply's envelopes. One record alone is a list too."""
    while isinstance(value, dict):
        inner = map(_in_lower_case(value).get, _LIST_FIELDS)
        if (found := next((x for x in inner if isinstance(x, list | dict)), None)) is None:
            return [value] if has_column(value) else None
        value = found
    return value


def _in_lower_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in fields.items()}


def _raise_vendor_error(reply: dict[str, Any]) -> None:
    code = reply.get("code", "0")
    if str(code).lower() not in _SUCCESS or reply.get("success") is False or "detail" in reply:
        message = reply.get("msg") or reply.get("message") or reply.get("detail") or ""
        said = redact(f"{code!r} {message!r}")[:200]
        raise ProxyListError(f"the vendor reports an error: {said}")
