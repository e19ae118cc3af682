"""One entry of a list: a line's worth of text, a row of cells, or a record with named fields."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrapy_nhsa.proxies.address import MAX_LENGTH, Proxy, require_http
from scrapy_nhsa.proxies.errors import ListError

Entries = Iterator[tuple[str, object]]
"""Each entry with its place in the list, such as `line 3`."""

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
_COMMENT = re.compile(r"^[#;].*|\s(?:#|//).*")
_DOTTED = r"(?:[\w-]{1,63}(?:\.[\w-]{1,63}){1,9}|localhost|\[[\w:]{2,39}\]):\d{1,5}"
_AFTER_ADDRESS = re.compile(rf"((?<![\w.-]){_DOTTED}|@[\w-]{{1,63}}:\d{{1,5}})/?[\"']?[,;|]+")
_BEFORE_ADDRESS = re.compile(rf"\n|[,;|](?=[\"']?(?:\w{{1,9}}://|{_DOTTED}))")


def proxy_of(entry: object) -> Proxy:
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


def is_proxy(text: str) -> bool:
    with suppress(ListError):
        return bool(Proxy.parse(text))
    return False


def split_line(line: str) -> Iterator[object]:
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


def is_header(cells: Iterable[str]) -> bool:
    return not {_name(cell) for cell in cells}.isdisjoint(_FIELDS["host"].split())
