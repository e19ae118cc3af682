"""Reads lists of proxies as people hold them: lines, CSV, vendors' JSON and HTML tables.

No problem quotes its line, since the line may hold a password.
"""

import re
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.core.text import INVISIBLE, decode_text
from scrapy_nhsa.proxies.address import Proxy
from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists.entries import proxy_of, split_line
from scrapy_nhsa.proxies.lists.tables import html_entries, text_entries
from scrapy_nhsa.proxies.lists.vendors import read_json

MAX_BYTES = 16 * 2**20
MAX_ENTRIES = 200_000

# A comment, a fence around pasted text, or Excel's hint. `#,` begins a header.
_SKIPPED_LINE = re.compile(r"^[ \t]*(?:(?:#(?![,;\t])|//|```).*|sep=.)$", re.MULTILINE)


@dataclass
class ProxyList:
    """The proxies that were read from a list, and the problems of its other entries."""

    proxies: list[Proxy] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Such as `line 3: the port is not a number from 1 to 65535`."""
    next_url: str | None = None
    """The next page of a vendor's reply."""
    failure: str | None = None
    """Why a whole file or page is missing from it."""
    entries: int = 0

    def count(self, entries: int) -> None:
        self.entries += entries
        if self.entries > MAX_ENTRIES:
            raise ProxyListError(f"it has more than {MAX_ENTRIES:,} entries")

    def extend(self, page: "ProxyList") -> None:
        self.count(page.entries)
        self.proxies += page.proxies
        self.problems += page.problems

    def fail(self, error: Exception, secrets: Iterable[str] = ()) -> None:
        """Note why a file or page is missing, with each of `secrets` masked."""
        text = str(error) if isinstance(error, ProxyListError) else _describe(error)
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        self.failure = redact(text)[:300]

    def take(self, place: str, entry: object) -> None:
        """Add a `Proxy`, the proxies of a line, or the one that a record describes."""
        for part in split_line(entry) if isinstance(entry, str) else [entry]:
            self.count(1)
            try:
                self.proxies.append(proxy_of(part))
            except ProxyListError as problem:
                if self.problems[-1:] != [text := f"{place}: {problem}"]:
                    self.problems.append(text)


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ProxyListError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if file_type(data):
        raise ProxyListError(
            "it is a spreadsheet, a document or an archive; save it as CSV or text"
        )
    try:
        return decode_text(data).replace("\0", "")
    except ValueError as error:
        raise ProxyListError(f"it is {error}; save it as UTF-8") from None


def read_list(text: str) -> ProxyList:
    """Read a list in any format. A bad entry is a problem; an unreadable whole raises."""
    text = _SKIPPED_LINE.sub("", re.sub(r"\r{0,2}\n|\r", "\n", INVISIBLE.sub("", text)))
    listing = ProxyList()
    if re.match(r"\s*(?:\{|\[(?![0-9a-f:.]+\]:))", text, re.IGNORECASE):
        entries, listing.next_url = read_json(text)
    elif text.lstrip().startswith("<"):
        entries = html_entries(text)
    else:
        entries = text_entries(text)
    for place, entry in entries:
        listing.take(place, entry)
    return listing


def _describe(error: Exception) -> str:
    """An error of a source's own code, and where it arose. A `ValueError` quotes the list."""
    text = re.sub(r"(?s)['\"].*", "...", str(error)) if isinstance(error, ValueError) else error
    last = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in last)
    return f"{type(error).__name__}{place}: {text}"
