"""Reads lists of proxies as people hold them: lines, CSV, vendors' JSON and HTML tables.

No problem quotes its line, since the line may hold a password.
"""

import codecs
import csv
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from parsel import Selector

from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.proxies.address import MAX_LENGTH, Proxy, require_http
from scrapy_nhsa.proxies.errors import ListError

MAX_BYTES = 16 * 2**20
MAX_ENTRIES = 200_000

# Names of columns and JSON fields, in lower case and without punctuation; the surest first.
_FIELDS = {
    "host": "server proxy proxyurl ipport hostport proxyaddress host hostname proxyhost ip "
    "ipaddress address addr proxyip url 代理 代理地址 代理ip ip地址 地址 主机 服务器",
    "port": "port proxyport httpport portnumber 端口 端口号",
    "username": "username user login proxyuser proxyusername account 用户名 用户 账号 帐号",
    "password": "password pass pwd passwd proxypass proxypassword 密码",
    "kind": "protocol protocols scheme type proxytype version 协议 类型",
    "region": "countrycode country code region 国家",
}
_LIST_FIELDS = ("data", "proxy_list", "results", "proxies", "list", "items", "result", "obj")
_SUCCESS = {"0", "200", "success", "ok"}
# A comment, a fence around pasted text, or Excel's hint. `#,` begins a header.
_SKIPPED_LINE = re.compile(r"^[ \t]*(?:(?:#(?![,;\t])|//|```).*|sep=.)$", re.MULTILINE)
_COMMENT = re.compile(r"^[#;].*|\s(?:#|//).*")
_DOTTED = r"(?:[\w-]{1,63}(?:\.[\w-]{1,63}){1,9}|localhost|\[[\w:]{2,39}\]):\d{1,5}"
_AFTER_ADDRESS = re.compile(rf"((?<![\w.-]){_DOTTED}|@[\w-]{{1,63}}:\d{{1,5}})/?[\"']?[,;|]+")
_BEFORE_ADDRESS = re.compile(rf"\n|[,;|](?=[\"']?(?:\w{{1,9}}://|{_DOTTED}))")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060\x1a"))
_CELL_LINES = 5
_HEADER_LENGTH = 10_000
_DELIMITERS = ",;\t|，"


@dataclass
class Listing:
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
            raise ListError(f"it has more than {MAX_ENTRIES:,} entries")

    def extend(self, page: "Listing") -> None:
        self.count(page.entries)
        self.proxies += page.proxies
        self.problems += page.problems

    def fail(self, error: Exception) -> None:
        kind = "" if isinstance(error, ListError) else f"{type(error).__name__}: "
        self.failure = redact(f"{kind}{error}")[:300]

    def take(self, place: str, entry: object) -> None:
        """Add a `Proxy`, the proxies of a line, or the one that a record describes."""
        for part in _split(entry) if isinstance(entry, str) else [entry]:
            self.count(1)
            try:
                self.proxies.append(_proxy(part))
            except ListError as problem:
                if self.problems[-1:] != [text := f"{place}: {problem}"]:
                    self.problems.append(text)


def decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ListError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF")):
        raise ListError("it is a spreadsheet, a document or an archive; save it as CSV or text")
    encodings = ["utf-8-sig", "gb18030", "cp1252"]
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif data.count(0) > len(data) / 8:
        encodings = ["utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"]
    for encoding in encodings:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    return data.decode(encodings[0], "replace")  # A damaged line must not cost the others.


def read_list(text: str) -> Listing:
    """Raise `ListError` if the whole is unreadable; a bad entry is one of the `problems`."""
    text = _SKIPPED_LINE.sub("", re.sub(r"\r{0,2}\n|\r", "\n", text.translate(_INVISIBLE)))
    listing = Listing()
    if re.match(r"\s*(?:\{|\[(?![0-9a-f:.]+\]:))", text, re.IGNORECASE):
        entries = _json_entries(text, listing)
    elif text.lstrip().startswith("<"):
        entries = _html_entries(text)
    else:
        entries = _text_entries(text)
    for place, entry in entries:
        listing.take(place, entry)
    return listing


# One entry


def _proxy(entry: object) -> Proxy:
    if isinstance(entry, Proxy):
        return entry
    if isinstance(entry, str):
        return Proxy.parse(entry)
    if isinstance(entry, Mapping):
        return _record(entry)
    if isinstance(entry, list | tuple) and len(entry) in (2, 4):
        return _record(dict(zip(_FIELDS, entry, strict=False)))
    raise ListError("neither an address nor a record with one")


def _record(record: Mapping[Any, Any]) -> Proxy:
    given = {_name(key): value for key, value in record.items() if value not in (None, "")}
    host, port, username, password, kind, region = (
        next((str(given[name]).strip() for name in names.split() if name in given), "")
        for names in _FIELDS.values()
    )
    if not host:
        raise ListError("no host")
    # In a column, "HTTPS" says that the proxy reaches HTTPS sites, so only SOCKS is refused.
    if "http" not in kind.lower() and (socks := re.search(r"socks\w{0,2}", kind.lower())):
        require_http(socks[0])
    host = _plain(host[: MAX_LENGTH + 1])
    if port and not re.search(r"[.\]a-z].*:\d+/?$", host, re.IGNORECASE):
        port = re.sub(r"[,' ](?=\d{3}\b)|[.,]0{1,2}$", "", _plain(port))  # As a spreadsheet has it.
        bare = host.count(":") > 1 and "[" not in host and "@" not in host
        host = f"[{host}]:{port}" if bare else f"{host}:{port}"
    proxy = replace(Proxy.parse(host), region=region[:64] if region.isprintable() else "")
    return replace(proxy, username=username, password=password) if username or password else proxy


def _name(label: object) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", _plain(str(label)[:100]).lower())


def _plain(text: str) -> str:
    """Full-width forms as ASCII, and no spaces around the colon after a host."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("。", ".")
    return re.sub(r"(\.\w{1,63}) {0,9}: {0,9}(?=\d)", r"\1:", text.strip())


def _is_proxy(text: str) -> bool:
    with suppress(ListError):
        return bool(Proxy.parse(text))
    return False


def _split(line: str) -> Iterator[object]:
    """The entries of one line, without its comment and the notes after an address."""
    line = _COMMENT.sub("", _plain(line))
    cells = [cell.strip("\"'") for cell in re.split(r"[,;|\s]+", line.strip(",;|"))]
    if len(cells) in (2, 4) and "." in cells[0] and ":" not in cells[0] and cells[1].isdigit():
        yield cells  # Columns with no header: host, port and perhaps the login.
        return
    noted = False
    for word in line.split():
        # A comma or a bar may belong to a password, so only those beside an address separate.
        parts = _BEFORE_ADDRESS.split(_AFTER_ADDRESS.sub("\\1\n", word))
        for position, part in enumerate(parts):
            if ":" in part:
                yield re.sub(r"^[^:]*[,;|]", "", part).strip("\"'")
            elif position:
                noted = True
            elif part.strip(",;|") and not noted and (part.isascii() or part == line):
                yield part


# Whole lists, as (place, entry)

Entries = Iterator[tuple[str, object]]


def _is_header(cells: Iterable[str]) -> bool:
    return not {_name(cell) for cell in cells}.isdisjoint(_FIELDS["host"].split())


def _text_entries(text: str) -> Entries:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for position, (_, line) in enumerate(lines[:10]):
        if len(line) > _HEADER_LENGTH or re.search(r"[.:]\d{2}", line):
            continue
        delimiter = max(_DELIMITERS, key=line.count)
        if delimiter not in line and re.search(r"(?i)\s(port|端口)\b", line):
            delimiter = " "
        rows = _rows(lines[position:], delimiter)
        _, header = next(rows)
        if _is_header(header):
            # What stands above a header is a title, unless it is a proxy.
            yield from ((f"line {n}", top) for n, top in lines[:position] if _is_proxy(top))
            for number, cells in rows:
                yield from _row(f"line {number}", header, cells)
            return
    yield from ((f"line {number}", line) for number, line in lines)


def _rows(lines: Sequence[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may run over a few lines. A quote that never closes costs only its own."""
    position = 0
    while position < len(lines):
        number, line = lines[position]
        window = (f"{text.strip(' ')}\n" for _, text in lines[position : position + _CELL_LINES])
        reader = csv.reader(window, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield number, next(reader)
            position += reader.line_num
        except csv.Error:
            yield number, [cell.strip(' "') for cell in line.split(delimiter)]
            position += 1


def _row(place: str, header: Sequence[str], cells: Sequence[str]) -> Entries:
    if any(cell.strip() for cell in cells) and cells != header:
        yield place, dict(zip(header, cells, strict=False))


def _html_entries(text: str) -> Entries:
    page, found = Selector(text=text, type="html"), False
    for table in page.xpath("//table"):
        header: list[str] = []
        for number, row in enumerate(table.xpath("tr|*/tr"), 1):
            cells = [cell.xpath("normalize-space()").get("") for cell in row.xpath("td|th")]
            if header:
                yield from _row(f"row {number}", header, cells)
            elif _is_header(cells):
                header, found = cells, True
            elif cells and re.fullmatch(r"[\d.]{7,15}(:\d+)?", cells[0]):
                found = True
                yield f"row {number}", cells[0] if ":" in cells[0] else cells[:2]
    if not found:
        pieces = page.xpath("//body//text()[not(parent::script|parent::style)]").getall()
        lines = [line for line in "\n".join(pieces).split() if "." in line and _is_proxy(line)]
        if not lines:
            raise ListError("it is a web page with no table of proxies")
        yield from ((f"entry {number}", line) for number, line in enumerate(lines, 1))


def _json_entries(text: str, listing: Listing) -> Entries:
    try:
        reply = json.loads(text)
    except RecursionError:
        raise ListError("its JSON is nested too deeply") from None
    except ValueError as error:
        if not re.match(r"\s*\{.*\},?\s*\n\s*\{", text):
            raise ListError(f"it is not valid JSON: {error}") from None
        for number, line in enumerate(text.split("\n"), 1):  # JSON Lines.
            try:
                yield f"line {number}", json.loads(line.rstrip(", ") or '""')
            except (ValueError, RecursionError):
                yield f"line {number}", None
        return
    entries = reply
    while isinstance(entries, dict) and (name := _list_field(entries)):
        entries = entries[name]
    if isinstance(entries, dict) and _is_header(entries):
        entries = [entries]
    if isinstance(reply, dict):
        if not (entries and isinstance(entries, list)):
            _raise_vendor_error(reply)
        if isinstance(reply.get("next"), str):
            listing.next_url = reply["next"]
    if not isinstance(entries, list):
        raise ListError(f"its JSON has no list of proxies under {', '.join(_LIST_FIELDS)}")
    yield from ((f"entry {number}", entry) for number, entry in enumerate(entries, 1))


def _list_field(reply: dict[str, Any]) -> str | None:
    return next((name for name in _LIST_FIELDS if isinstance(reply.get(name), list | dict)), None)


def _raise_vendor_error(reply: dict[str, Any]) -> None:
    code = reply.get("code", "0")
    if str(code).lower() not in _SUCCESS or reply.get("success") is False or "detail" in reply:
        message = reply.get("msg") or reply.get("message") or reply.get("detail") or ""
        raise ListError(f"the vendor reports an error: {redact(f'{code!r} {message!r}')[:200]}")
