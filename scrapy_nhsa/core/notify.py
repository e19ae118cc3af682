"""Send text to people: a DingTalk, WeCom or Feishu group, a plain webhook, or e-mail.

A destination is one URL. Its path tells the kind of bot, or a prefix such as ``wecom+https://``
does; ``#secret=...`` adds the signing secret. Everything here blocks.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import smtplib
import ssl
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from http.client import HTTPException
from typing import Any, ClassVar
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.tls import certificate_advice

TIMEOUT_SECONDS = 20
MAX_TITLE = 100
MAX_REPLY_BYTES = 65_536


class DeliveryError(NhsaError):
    """A message did not arrive. The text holds no credential."""


class Channel(ABC):
    """One destination. `name` is safe to log; `key` tells it from others, and is safe to store."""

    limit: ClassVar[int]
    """The most bytes of text in one message, as `_size` counts them."""

    def __init__(self, name: str, identity: str) -> None:
        self.name = name
        self.key = hashlib.sha256(identity.encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def send(self, title: str, text: str = "", data: Mapping[str, Any] | None = None) -> None:
        """Deliver one message, cut to fit, or raise DeliveryError. Only webhooks get `data`."""
        for _ in self.deliver(title, [text], data):
            pass

    def deliver(
        self, title: str, blocks: Sequence[str], data: Mapping[str, Any] | None = None
    ) -> Iterator[range]:
        """Send the blocks in as few messages as fit, and yield the positions of each that arrived.

        A block is never divided between messages: one that is too long alone is cut with a mark.
        """
        title = " ".join(title.split())[:MAX_TITLE]
        room = self.limit - self._size(f"{title} (9999/9999)\n\n")
        blocks = [self._cut(block, room) for block in blocks]
        parts = list(_pack([self._size(block + "\n\n") for block in blocks], room))
        for number, part in enumerate(parts, 1):
            heading = title if len(parts) == 1 else f"{title} ({number}/{len(parts)})"
            try:
                self._transmit(heading, "\n\n".join(blocks[i] for i in part), data or {})
            except (OSError, HTTPException) as error:
                reason = _reason(error) + certificate_advice(error)
                raise DeliveryError(f"cannot send to {self.name}: {reason}") from None
            yield part

    def _size(self, text: str) -> int:
        return len(_json(text))

    def _cut(self, text: str, room: int) -> str:
        while (size := self._size(text)) > room:
            text = text[: len(text) * room // size - 1] + "…"
        return text

    @abstractmethod
    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None: ...


class Webhook(Channel):
    """A plain webhook, which gets `{"title": ..., "text": ..., **data}`. Any 2xx is a delivery."""

    kind: ClassVar[str] = "webhook"
    limit = 500_000

    def __init__(self, url: SplitResult, secret: str) -> None:
        host = url.netloc.rpartition("@")[2]
        self._url = url._replace(netloc=host, fragment="")
        super().__init__(f"{self.kind} at {host}", self._url.geturl())
        self._secret = secret
        self._headers = {"Content-Type": "application/json; charset=utf-8"}
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        self._post({**data, "title": title, "text": text})

    def _post(self, body: Mapping[str, Any], query: Mapping[str, str] | None = None) -> bytes:
        url = self._url._replace(
            query="&".join(filter(None, [self._url.query, urlencode(query or {})]))
        )
        # No redirect handler: it would turn the POST into a GET, which then looks like success.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        address = quote(url.geturl(), safe="%/:=&?~+!$,;'@()*[]")
        request = urllib.request.Request(address, _json(body), self._headers)
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            if not 200 <= response.status < 300:
                raise DeliveryError(f"{self.name} answered HTTP {response.status}")
            reply: bytes = response.read(MAX_REPLY_BYTES)
        return reply


class Bot(Webhook):
    """A group bot. It gets plain text, and refuses with HTTP 200 and a code in the body."""

    path: ClassVar[str]
    rates: ClassVar[tuple[tuple[int, float], ...]] = ((20, 61),)
    """At most so many messages in so many seconds."""
    busy_codes: ClassVar[tuple[int, ...]] = (-1,)
    busy_pauses: ClassVar[tuple[float, ...]] = (1, 2)
    """The seconds to wait before each further try, while the bot answers with a busy code."""

    def __init__(self, url: SplitResult, secret: str) -> None:
        super().__init__(url, secret)
        self._sent: list[float] = []

    @abstractmethod
    def _say(self, text: str) -> bytes: ...

    def _size(self, text: str) -> int:
        return super()._size(_inert(text))

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        for pause in (0, *self.busy_pauses):
            time.sleep(max(pause, self._wait()))
            try:
                code, reason = self._verdict(self._say(_inert(f"{title}\n\n{text}".strip())))
            finally:
                self._sent = [*self._sent[-100:], time.monotonic()]
            if code not in self.busy_codes:
                break
        if code != 0:
            raise DeliveryError(f"{self.name} refused the message: {reason} (code {code})")

    def _wait(self) -> float:
        free = [self._sent[-most] + span for most, span in self.rates if len(self._sent) >= most]
        return max(free, default=0) - time.monotonic()

    def _verdict(self, body: bytes) -> tuple[int, str]:
        try:
            reply = json.loads(body)
            code = next(int(reply[f]) for f in ("errcode", "code", "StatusCode") if f in reply)
            reason = str(reply.get("errmsg") or reply.get("msg") or "no reason given")
        except (ValueError, TypeError, StopIteration):
            raise DeliveryError(f"{self.name} did not answer as a bot does") from None
        token = self._url.path.rpartition("/hook/")[2]
        for credential in (self._secret, token, *dict(parse_qsl(self._url.query)).values()):
            reason = reason.replace(credential, "***") if credential else reason
        return code, reason[:300]


class DingTalk(Bot):
    """A DingTalk (钉钉) group bot."""

    kind, path, limit = "dingtalk", "/robot/send", 19_500

    def _say(self, text: str) -> bytes:
        query = {}
        if self._secret:
            now = str(int(time.time() * 1000))
            query = {"timestamp": now, "sign": _sign(self._secret, f"{now}\n{self._secret}")}
        return self._post({"msgtype": "text", "text": {"content": text}}, query)


class WeCom(Bot):
    """A WeCom (企业微信) group bot."""

    kind, path, limit = "wecom", "/cgi-bin/webhook/send", 2_048

    def _say(self, text: str) -> bytes:
        return self._post({"msgtype": "text", "text": {"content": text}})


class Feishu(Bot):
    """A Feishu (飞书) group bot."""

    kind, path, limit = "feishu", "/open-apis/bot/v2/hook/", 19_500
    rates = ((100, 61), (5, 1.1))
    # Feishu answers 11232 in the rush on the hour and half hour, even to a bot's first message.
    busy_codes, busy_pauses = (-1, 11232), (2, 8, 20, 40)

    def _say(self, text: str) -> bytes:
        body: dict[str, Any] = {"msg_type": "text", "content": {"text": text}}
        if self._secret:
            now = str(int(time.time()))
            body |= {"timestamp": now, "sign": _sign(f"{now}\n{self._secret}", "")}
        return self._post(body)


class Email(Channel):
    """Mail to one recipient, so that one refusal neither hides nor repeats the others' mail."""

    limit = 500_000

    def __init__(self, url: SplitResult, sender: str, recipient: str) -> None:
        super().__init__(f"e-mail to {recipient}", f"mailto:{recipient}")
        self._url, self._sender, self._recipient = url, sender, recipient

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        mail = EmailMessage()
        mail["Subject"], mail["From"], mail["To"] = title, self._sender, self._recipient
        mail["Date"] = formatdate(localtime=True)
        mail["Message-ID"] = make_msgid(domain=self._sender.rpartition("@")[2])
        mail.set_content(text, cte="base64")
        host, tls = self._url.hostname or "", ssl.create_default_context()
        if self._url.scheme == "smtps":
            port = self._url.port or 465
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                host, port, timeout=TIMEOUT_SECONDS, context=tls
            )
        else:
            server = smtplib.SMTP(host, self._url.port or 25, timeout=TIMEOUT_SECONDS)
        with closing(server):
            if self._url.username:
                if self._url.scheme == "smtp":
                    server.starttls(context=tls)  # A password never travels in the clear.
                server.login(unquote(self._url.username), unquote(self._url.password or ""))
            server.send_message(mail)
            # The mail is accepted, whatever follows. QQ Mail answers QUIT with NUL bytes.
            with suppress(OSError):
                server.quit()


KINDS: dict[str, type[Webhook]] = {c.kind: c for c in (Webhook, DingTalk, WeCom, Feishu)}


def open_channels(urls: Iterable[str], setting: str) -> list[Channel]:
    """The distinct channels of these URLs. A bad one raises SettingError, naming `setting`."""
    channels: dict[str, Channel] = {}
    for number, url in enumerate(urls, 1):
        try:
            channels |= {channel.key: channel for channel in _parse(url.strip())}
        except ValueError as error:
            raise SettingError(f"{setting}: destination {number} {error}") from None
    return list(channels.values())


def _parse(text: str) -> list[Channel]:
    try:
        url = urlsplit(text)
        _ = url.port, (url.hostname or "").encode("idna")
    except ValueError:  # Its message may quote a part of the password.
        raise ValueError("is not a valid URL (percent-encode a password's / ? #)") from None
    kind, _plus, scheme = url.scheme.rpartition("+")
    if url.hostname and url.scheme in ("smtp", "smtps"):
        return _mailboxes(url)
    if not url.hostname or scheme not in ("http", "https"):
        raise ValueError("must be an http://, https://, smtp:// or smtps:// URL")
    kind = kind or next(
        (b.kind for b in (DingTalk, WeCom, Feishu) if b.path in url.path), "webhook"
    )
    if kind not in KINDS:
        raise ValueError(f"has the unknown kind {kind!r}; use one of {', '.join(KINDS)}")
    if url.fragment and not (url.fragment.startswith("secret=") and kind in ("dingtalk", "feishu")):
        raise ValueError("has a # part; only DingTalk and Feishu take one, as #secret=...")
    return [KINDS[kind](url._replace(scheme=scheme), unquote(url.fragment.removeprefix("secret=")))]


def _mailboxes(url: SplitResult) -> list[Channel]:
    fields = parse_qsl(url.query.replace("+", "%2B"))
    recipients = [to for name, value in fields if name == "to" for to in value.split(",")]
    sender = dict(fields).get("from") or unquote(url.username or "")
    if not recipients or any(name not in ("to", "from") for name, _ in fields):
        raise ValueError("must end in ?to=ADDRESS, and may add more &to= and one &from=")
    if not all("@" in a and a.isprintable() and " " not in a for a in (sender, *recipients)):
        raise ValueError("needs e-mail addresses in to= and in from= (or as the user name)")
    if not unquote(f"{url.username}{url.password}").isascii():
        raise ValueError("has a login that is not ASCII, which SMTP cannot send")
    return [Email(url, sender, recipient) for recipient in recipients]


def _reason(error: Exception) -> str:
    """Why sending failed. A mail server's refusal is in its own words, which may be GBK."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if not isinstance(error, smtplib.SMTPResponseException):
        return str(getattr(error, "reason", error))
    reply = error.smtp_error
    try:
        words = reply if isinstance(reply, str) else reply.decode()
    except UnicodeDecodeError as undecoded:
        words = undecoded.object.decode("gb18030", "replace")
    return f"{error.smtp_code} {' '.join(words.split())}"


def _pack(sizes: Sequence[int], room: int) -> Iterator[range]:
    start = used = 0
    for position, size in enumerate(sizes):
        if used and used + size > room:
            yield range(start, position)
            start, used = position, 0
        used += size
    yield range(start, len(sizes))


def _inert(text: str) -> str:
    """Disarm `<at ...>`, `<@name>` and `<a href>`, on which bots act even in plain text."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")


def _sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()
