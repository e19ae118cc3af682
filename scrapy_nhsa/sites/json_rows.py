"""Finds the rows of a list in JSON: the like objects that each have a title and an address."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from scrapy_nhsa.core.clock import BEIJING
from scrapy_nhsa.documents.html.text import LayoutError, clean, clean_field, find_date
from scrapy_nhsa.sites.cursor import ListReply, ListRow

# The names that content systems give these fields, in lower case and the likeliest first.
_TITLE = ("title", "doctitle", "showtitle")
_URL = ("url", "link", "docpuburl", "urls")
_DATE = (
    *("first_publish_time", "publishedtimestr", "publishdate", "pubtimestr", "docrelpubtime"),
    *("pubdate", "docreltime", "publishtime", "publish_time", "create_time"),
)
_NUMBER = ("document_number", "filenum", "pcode", "fileno")
_MARKUP = re.compile(r"(?i)</?(?:br|em|font|span)\b[^<>]*>")


def load(reply: ListReply) -> Any:
    try:
        return json.loads(reply.text, strict=False)
    except (ValueError, RecursionError):
        raise LayoutError(f"the list's reply is not JSON: {clean(reply.text[:60])!r}") from None


def json_rows(data: Any, reply: ListReply) -> list[ListRow]:
    groups: dict[str, list[ListRow]] = defaultdict(list)
    for path, fields in _objects(data):
        if fields.keys() & set(_TITLE) and fields.keys() & set(_URL):
            groups[path].append(_row(fields, reply))
    return max(groups.values(), key=len, default=[])


def json_count(data: Any, *names: str) -> int | None:
    """The outermost whole number under one of these names, which are in lower case."""
    found = (str(_first(fields, names)) for _, fields in _objects(data))
    return next((int(text) for text in found if re.fullmatch("[0-9]{1,9}", text)), None)


def _objects(data: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object and its path, outermost first, but for those inside a row."""
    pending = [("", data)]
    for path, value in pending:
        if isinstance(value, list):
            pending += [(path, each) for each in value]
        elif isinstance(value, dict):
            yield path, (fields := {name.lower(): each for name, each in value.items()})
            if not (fields.keys() & set(_TITLE) and fields.keys() & set(_URL)):
                pending += [(f"{path}/{name}", each) for name, each in fields.items()]


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), "")


def _row(fields: Mapping[str, Any], reply: ListReply) -> ListRow:
    written = str(_first(fields, _URL))
    if by_device := re.search(r'"pc"\s*:\s*"([^"]+)"', written):
        written = by_device[1].replace("\\/", "/")
    return ListRow(
        url=reply.resolve(written),
        title=clean(_MARKUP.sub("", str(_first(fields, _TITLE)))),
        document_number=clean_field(str(_first(fields, _NUMBER))),
        publish_date=_day(str(_first(fields, _DATE))),
    )


def _day(text: str) -> str:
    """Of a date, or of a Unix time in seconds or milliseconds."""
    if re.fullmatch("[0-9]{9,13}", text):
        with suppress(ValueError, OverflowError):
            seconds = int(text) / (1000 if len(text) > 10 else 1)
            return datetime.fromtimestamp(seconds, BEIJING).date().isoformat()
    return find_date(text)
