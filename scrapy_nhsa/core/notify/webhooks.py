"""Plain webhooks, and the group bots of DingTalk, WeCom and Feishu."""

import base64
import hmac
import json
import re
import time
import urllib.request
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_fixed

from scrapy_nhsa.core.notify.channel import (
    TIMEOUT_SECONDS,
    BusyError,
    Channel,
    ContentError,
    DeliveryError,
    to_json,
)

MAX_REPLY_BYTES = 65_536
# What Slack, Mattermost, Discord and Google Chat act on in the text of a plain webhook.
_LIVE = re.compile(r"<(?=[!@#]|\w+:|users/|at\b)|(?<![A-Za-z0-9])@(?=channel|everyone|here|all)")


_Reply = tuple[int, bytes]
"""An HTTP status, and the body."""


class Webhook(Channel):
    """A plain webhook, which gets `{"title": ..., "text": ..., **data}`. Any 2xx is a delivery."""

    kind: ClassVar[str] = "webhook"
    limit = 500_000
    busy_pauses: ClassVar[tuple[float, ...]] = (2, 10, 60)
    """The seconds to wait before each further try. Together they outlast a limit by the minute."""

    def __init__(self, url: SplitResult, secret: str = "", keyword: str = "") -> None:
        host = url.netloc.rpartition("@")[2]
        self._url = url._replace(netloc=host, fragment="")
        super().__init__(f"{self.kind} at {host}", self._url.geturl())
        self._secret, self._keyword = secret, keyword
        self._sent: list[float] = []
        self._headers = {"Content-Type": "application/json; charset=utf-8"}
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def _transmit(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        patiently = Retrying(
            retry=retry_if_exception_type(BusyError),
            stop=stop_after_attempt(len(self.busy_pauses) + 1),
            wait=wait_chain(*map(wait_fixed, self.busy_pauses)),
            sleep=time.sleep,
            reraise=True,
        )
        patiently(self._try, self._inert(title), self._inert(text), data)

    def _try(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        self._check(self._post({**data, "title": title, "text": text})[0])

    def _inert(self, text: str) -> str:
        return _LIVE.sub(lambda found: {"<": "＜", "@": "＠"}[found[0]], text)

    def _size(self, text: str) -> int:
        return super()._size(self._inert(text))

    def _check(self, status: int) -> None:
        if not 200 <= status < 300:
            raise (BusyError if status == 429 else DeliveryError)(
                f"{self.name} answered HTTP {status}"
            )

    def _post(self, body: Mapping[str, Any], query: Mapping[str, str] | None = None) -> _Reply:
        url = self._url._replace(
            query="&".join(filter(None, [self._url.query, urlencode(query or {})]))
        )
        # No redirect handler: it would turn the POST into a GET, which then looks like success.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        address = quote(url.geturl(), safe="%/:=&?~+!$,;'@()*[]")
        request = urllib.request.Request(address, to_json(body), self._headers)
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            return response.status, response.read(MAX_REPLY_BYTES)


class Bot(Webhook):
    """A group bot. It gets plain text, and refuses with a code in the reply's body."""

    path: ClassVar[str]
    rates: ClassVar[tuple[tuple[int, float], ...]] = ((20, 61),)
    """At most so many messages in so many seconds."""
    busy_codes: ClassVar[tuple[int, ...]]
    content_codes: ClassVar[tuple[int, ...]] = ()

    @abstractmethod
    def _say(self, text: str) -> _Reply: ...

    def _inert(self, text: str) -> str:
        """Disarm `<at ...>`, `<@name>` and `<a href>`, on which bots act even in plain text."""
        return text.replace("<", "＜")

    def _try(self, title: str, text: str, data: Mapping[str, Any]) -> None:
        message = f"{title}\n\n{text}".strip()
        time.sleep(max(0, self._wait()))
        try:
            code, reason = self._verdict(
                *self._say(message if self._keyword in message else f"{message}\n\n{self._keyword}")
            )
        finally:
            self._sent = [*self._sent[-100:], time.monotonic()]
        refusal = f"{self.name} refused the message: {reason} (code {code})"
        if code in self.busy_codes:
            raise BusyError(refusal)
        if code in self.content_codes:
            raise ContentError(refusal)
        if code in (310000, 19024) and re.search("(?i)key ?word|关键[词字]", reason):
            refusal += "; add #keyword=WORD to its URL"
        if code != 0:
            raise DeliveryError(refusal)

    def _wait(self) -> float:
        free = [self._sent[-most] + span for most, span in self.rates if len(self._sent) >= most]
        return max(free, default=0) - time.monotonic()

    def _verdict(self, status: int, body: bytes) -> tuple[int, str]:
        try:
            reply = json.loads(body)
            code = next(int(reply[f]) for f in ("errcode", "code", "StatusCode") if f in reply)
            reason = str(reply.get("errmsg") or reply.get("msg") or "no reason given")
        except (ValueError, TypeError, StopIteration):
            self._check(status)
            raise DeliveryError(f"{self.name} did not answer as a bot does") from None
        if status == 429 or code == 0:
            self._check(status)
        token = self._url.path.rpartition("/hook/")[2]
        for credential in (self._secret, token, *dict(parse_qsl(self._url.query)).values()):
            reason = reason.replace(credential, "***") if credential else reason
        return code, reason[:300]


class DingTalk(Bot):
    """A DingTalk (钉钉) group bot."""

    kind, path, limit = "dingtalk", "/robot/send", 19_500
    busy_codes, content_codes = (-1, 410100, 130101), (430101, 430102, 430103, 430104)

    def _say(self, text: str) -> _Reply:
        query = {}
        if self._secret:
            now = str(int(time.time() * 1000))
            query = {"timestamp": now, "sign": _sign(self._secret, f"{now}\n{self._secret}")}
        return self._post({"msgtype": "text", "text": {"content": text}}, query)


class WeCom(Bot):
    """A WeCom (企业微信) group bot."""

    kind, path, limit = "wecom", "/cgi-bin/webhook/send", 2_048
    busy_codes = (-1, 45009)

    def _say(self, text: str) -> _Reply:
        return self._post({"msgtype": "text", "text": {"content": text}})


class Feishu(Bot):
    """A Feishu (飞书) group bot."""

    kind, path, limit = "feishu", "/open-apis/bot/v2/hook/", 19_500
    rates = ((100, 61), (5, 1.1))
    # Feishu answers 11232 in the rush on the hour and half hour, even to a bot's first message.
    busy_codes, busy_pauses = (-1, 11232, 9499, 99991400), (2, 8, 20, 40)

    def _say(self, text: str) -> _Reply:
        body: dict[str, Any] = {"msg_type": "text", "content": {"text": text}}
        if self._secret:
            now = str(int(time.time()))
            body |= {"timestamp": now, "sign": _sign(f"{now}\n{self._secret}", "")}
        return self._post(body)


def _sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()
