"""One entry of a list: a line's worth of text, a row of cells, or a record with named fields."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrapy_nhsa.proxies.address import MAX_LENGTH, Proxy, unsupported
from scrapy_nhsa.proxies.errors import ProxyListError

Entries = Iterator[tuple[str, object]]
"""Each entry with its place in the list, such as `line 3`. It may be a `ProxyListError`."""

# Names of columns and JSON fields, in lower case and without punctuation; the surest first.
_FIELDS = {
    "host": "server proxy proxyurl ipport hostport proxyaddress host hostname proxyhost ip "
    "ipaddress address addr proxyip url 代理 代理地址 代理ip ip地址 地址 主机 服务器",
    "port": "port proxyport httpport porthttp portnumber 端口 端口号",
    "username": "username user login proxyuser proxyusername proxylogin account "
    "用户名 用户 账号 帐号 账户 帐户",
    "password": "password pass pwd passwd proxypass proxypassword proxypwd 密码 口令",
    "kind": "protocol protocols scheme type proxytype version 协议 类型",
    "region": "countrycode country code region 国家",
}
_BLANKS = {"", "-", "n/a", "null", "none", "无"}
# What public lists put where others have the login: a protocol, a grade, a country or an address.
_DESCRIPTION = re.compile(
    r"(?i:https?(/https)?|elite|anonymous|transparent)|[高普]?匿名?|透明|[A-Z]{2}|\d+(\.\d+){3}"
)
_COMMENT = re.compile(r"^[#;].*|\s(?:#|//).*")
# Between addresses: a vendor's line break for browsers, or the time at which a proxy expires.
_FILLER = re.compile(r"(?i)</?br ?/?>|(?<=[\s,;|])\d{4}[-/]\d\d?[-/]\d\d?[ T]\d\d?(:\d\d){1,2}\b")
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
    if isinstance(entry, list | tuple):
        return _columns(entry)
    if isinstance(entry, ProxyListError):
        raise entry
    raise ProxyListError("neither an address nor a record with one")


def _columns(cells: Sequence[object]) -> Proxy:
    """Read a row of a table with no header: host, port and perhaps the login."""
    if len(cells) not in (2, 4) or any(_DESCRIPTION.fullmatch(str(cell)) for cell in cells[2:]):
        raise ProxyListError(
            "its columns are not clearly host, port, user and password; name them in a first line"
        )
    return _record(dict(zip(_FIELDS, cells, strict=False)))


def _record(record: Mapping[Any, Any]) -> Proxy:
    given = {_name(key): value for key, value in record.items() if value not in (None, "")}
    hosts, *others = (
        [str(given[name]).strip() for name in names.split() if name in given] or [""]
        for names in _FIELDS.values()
    )
    # Beside an `ip`, a `proxy` may be a yes or no, and a `server` the name of a program.
    host = next((host for host in hosts if re.search("[.:．。：]", host)), hosts[0])
    port, username, password, kind, region = (values[0] for values in others)
    if not host:
        raise ProxyListError("no host")
    if refusal := _only_socks(re.findall(r"\w+", kind)):
        raise refusal
    host = _plain(host[: MAX_LENGTH + 1])
    if port and not re.search(r"[.\]a-z].*:\d+/?$", host, re.IGNORECASE):
        port = re.sub(r"[,' ](?=\d{3}\b)|[.,]0{1,2}$", "", _plain(port))  # As a spreadsheet has it.
        bare = host.count(":") > 1 and "[" not in host and "@" not in host
        host = f"[{host}]:{port}" if bare else f"{host}:{port}"
    proxy = replace(Proxy.parse(host), region=region[:64] if region.isprintable() else "")
    if {username.lower(), password.lower()} <= _BLANKS:
        return proxy
    return replace(proxy, username=username, password=password)


def _only_socks(words: Sequence[str]) -> ProxyListError | None:
    """Whether a protocol cell or a note rules the proxy out.

    "HTTPS" there says that the proxy reaches HTTPS sites, so such a proxy may stay.
    """
    words = [word.lower().strip("()[]") for word in words]
    socks = next((word for word in words if re.fullmatch(r"socks\w{0,2}", word)), None)
    return unsupported(socks) if socks and {"http", "https"}.isdisjoint(words) else None


def _name(label: object) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", _plain(str(label)[:100]).lower())


def _plain(text: str) -> str:
    """Full-width forms as ASCII, and no spaces around the colon after a host."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("。", ".").replace("、", ",")
    return re.sub(r"(\.\w{1,63}) {0,9}: {0,9}(?=\d)", r"\1:", text.strip())


def is_proxy(text: str) -> bool:
    with suppress(ProxyListError):
        return bool(Proxy.parse(text))
    return False


def split_line(line: str) -> Iterator[object]:
    """The entries of one line, without its comment and the notes after an address."""
    line = _FILLER.sub(" ", _COMMENT.sub("", _plain(line))).strip()
    cells = [cell.strip("\"'") for cell in re.split(r"[,;|\s]+", line.strip(",;|"))]
    if refusal := _only_socks(cells):
        yield refusal
    elif len(cells) > 1 and "." in cells[0] and ":" not in cells[0] and cells[1].isdigit():
        yield cells
    else:
        yield from _addresses(line)


def _addresses(line: str) -> Iterator[str]:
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


def has_column(cells: Iterable[str], field: str = "host") -> bool:
    """Whether `cells` are a header that names `field`."""
    return not {_name(cell) for cell in cells}.isdisjoint(_FIELDS[field].split())
