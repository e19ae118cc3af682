"""One proxy: how it is written, stored and shown."""

import hashlib
import ipaddress
import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from urllib.parse import quote, unquote

from scrapy_nhsa.proxies.errors import ProxyListError

MAX_LENGTH = 1024

_HOST = r"\[[^\]]*\]|[^:@\s]*"
_SCHEME = re.compile(r"([a-z][a-z0-9]{1,9})://", re.IGNORECASE)
_NAME = re.compile(r"(?:[\w-]{1,63}\.)*[a-z_][\w-]{0,62}\.?", re.ASCII)
_IP = re.compile(r"[\d.]+|\[.*")
_ADDRESS = rf"(?P<host>{_HOST}):(?P<port>[^:@]*)"
_DOTTED = r"(?P<host>\[[^\]]*\]|[^:@\s.]+\.[^:@\s]+):(?P<port>\d+)"
_LOGIN = r"(?P<user>[^:]*):(?P<password>.*)"
_URL_FORM = re.compile(rf"(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?{_ADDRESS}")
# In order of likelihood. A password may hold a colon or an @, so one text can match several.
_FORMS = (
    re.compile(rf"{_DOTTED}:{_LOGIN}"),
    _URL_FORM,
    re.compile(rf"{_LOGIN}:{_DOTTED}"),
    re.compile(rf"{_DOTTED}@{_LOGIN}"),
    re.compile(rf"{_ADDRESS}:{_LOGIN}"),
)


@dataclass(frozen=True, repr=False)
class Proxy:
    """An HTTP proxy. `str()` and `repr()` mask its password. A bad part raises `ValueError`."""

    host: str
    port: int
    username: str = ""
    password: str = ""
    region: str = field(default="", compare=False)
    """The country, if its list names one."""
    stored_as: str = field(default="", compare=False)
    """Its member in a pool that another program filled, which may spell it differently."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "host", _host(str(self.host)))
        object.__setattr__(self, "port", _port(str(self.port)))
        login = self.username + self.password
        if ":" in self.username or not login.isprintable():
            raise ProxyListError("the user name holds a colon, or the login a control character")
        if len(self.host + login) > MAX_LENGTH:
            raise ProxyListError(f"longer than {MAX_LENGTH} characters")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read any one-line form. The login is percent-decoded only where an @ follows it."""
        if len(text) > MAX_LENGTH:
            raise ProxyListError(f"longer than {MAX_LENGTH} characters")
        text = text.strip()
        if scheme := _SCHEME.match(text):
            if (kind := scheme[1].lower()) != "http":
                raise unsupported(kind)
            text = re.sub(r"^([^:]*:\d+|.*@[^:]*:\d+)/$", r"\1", text[scheme.end() :])
        problems, readings = [], {}
        for form in _FORMS:
            if match := form.fullmatch(text):
                login = [match["user"] or "", match["password"] or ""]
                if form is _URL_FORM:
                    login = [_decode(part) for part in login]
                try:
                    readings[form] = cls(match["host"], _port(match["port"]), *login)
                except ProxyListError as problem:
                    problems.append(problem)
        if readings:
            return cls._surest(readings, is_url=bool(scheme))
        if problems:
            raise problems[0]
        raise ProxyListError("not host:port, user:password@host:port or host:port:user:password")

    @classmethod
    def _surest(cls, readings: dict[re.Pattern[str], Self], *, is_url: bool) -> Self:
        """The likeliest reading of a line. A login such as `j.doe:1234` looks like a host."""
        url = readings.get(_URL_FORM)
        if url and is_url:
            return url
        likely = [p for p in readings.values() if _IP.fullmatch(p.host)] or [*readings.values()]
        if url and url in likely and "." in url.host:
            return url
        first, *others = likely
        if any(other.address != first.address for other in others):
            raise ProxyListError("it can be read in two ways; write http://user:password@host:port")
        return first

    @classmethod
    def from_member(cls, member: str) -> Self:
        text = member.removeprefix("http://")
        if _SCHEME.match(text) or not (match := _URL_FORM.fullmatch(text)):
            raise ProxyListError("not host:port or user:password@host:port")
        user, password = (_decode(match[part] or "") for part in ("user", "password"))
        return cls(match["host"], _port(match["port"]), user, password, stored_as=member)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def member(self) -> str:
        """The proxy as the pool stores it, with its password. `http://` before it makes a URL."""
        if self.stored_as or not (self.username or self.password):
            return self.stored_as or self.address
        return f"{_encode(self.username)}:{_encode(self.password)}@{self.address}"

    @property
    def url(self) -> str:
        """The proxy's URL, without the login."""
        return f"http://{self.address}"

    @cached_property
    def id(self) -> str:
        """An opaque name for the proxy, which is the same on all workers and safe to queue.

        A vendor's exits may differ only in their passwords, so one byte depends on that: too
        little to confirm a guess.
        """
        shown, whole = (hashlib.sha256(x.encode()).hexdigest() for x in (str(self), self.member))
        return shown[:12] + whole[:2]

    @property
    def authorization(self) -> str | None:
        """The `Proxy-Authorization` header: Latin-1 as in Scrapy, or UTF-8 if that cannot be."""
        if not (self.username or self.password):
            return None
        login = f"{self.username}:{self.password}"
        encoding = "latin-1" if max(login) <= "\xff" else "utf-8"
        return f"Basic {b64encode(login.encode(encoding)).decode()}"

    def __str__(self) -> str:
        if self.password:
            return f"{_encode(self.username)}:***@{self.address}"
        # A user name with no password is an API key.
        return f"***@{self.address}" if self.username else self.address

    def __repr__(self) -> str:
        return f"<Proxy {self}>"


def unsupported(kind: str) -> ProxyListError:
    """The refusal of a scheme that Scrapy's default download handler cannot use for every site."""
    if kind == "https":
        return ProxyListError(
            "https:// proxies (TLS to the proxy itself) are not supported by Scrapy's download "
            "handler; an ordinary proxy that reaches HTTPS sites is written http://"
        )
    return ProxyListError(f"{kind} proxies are not supported by Scrapy's download handler")


def _host(text: str) -> str:
    text = text.strip().lower()
    with suppress(ValueError):
        address = ipaddress.ip_address(text.removeprefix("[").removesuffix("]"))
        if "%" not in text:
            return f"[{address}]" if address.version == 6 else str(address)
    if _NAME.fullmatch(text):
        return text
    raise ProxyListError("the host is neither an IP address nor a host name")


def _port(text: str) -> int:
    if re.fullmatch(r"[0-9]{1,5}", text := text.strip()) and 0 < int(text) < 65536:
        return int(text)
    raise ProxyListError("the port is not a number from 1 to 65535")


def _encode(text: str) -> str:
    return quote(text, safe="!$&'()*+=")


def _decode(text: str) -> str:
    try:
        decoded = unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
    return decoded if decoded.isprintable() else text  # Then the % was meant as it stands.
