"""Tells a page that a proxy has made up, such as "Your plan has expired", from the site's.

Such a proxy gives the same page whatever it is asked. So it is asked for a host that cannot exist,
which costs the site nothing, and the two answers are compared. Some look the host up first, so
an answer in a notice's own words is also compared with the site's robots.txt.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urljoin, urlsplit

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar
from scrapy import Request
from scrapy.http import Response
from scrapy.utils.datatypes import LocalCache

from scrapy_nhsa.proxies.address import Proxy

NOWHERE = f"{'n' * 64}.invalid"
"""A label has 63 letters at most, so the proxy cannot even put this name to a DNS server."""
MAX_BODY = 2**20

_NOTICE_BYTES = 20_000
_NOTICE_WORDS = (
    "proxy|balance|billing|expired|top.?up|subscription|white.?list|quota|traffic|bandwidth"
    "|exceeded|exhausted|insufficient|suspended|payment|limit reached|allow.?list|authori[sz]ed"
    "|代理|余额|欠费|充值|续费|套餐|白名单|到期|过期|流量|额度|授权"
)
_NOTICE = re.compile(b"|".join(map(_NOTICE_WORDS.encode, ("utf-8", "gbk"))), re.IGNORECASE)
_NOTICE_LETTERS = 1500
_SENTENCE = re.compile(
    r"(?i)\b(?:plan|subscription|account|package|trial|order|proxy|balance|credits?|funds|quota"
    r"|traffic|bandwidth|limit|ip)\b[^。!\n]{0,40}\b(?:expired|ended|exceeded|exhausted|reached"
    r"|used up|run out|suspended|too low|insufficient|not enough|not.{1,12}(?:(?:white|allow).?list"
    r"|authori[sz]ed))|(?:insufficient|out of) (?:balance|credit|funds|traffic|bandwidth)"
    r"|payment required|(?:renew|top.?up) your"
    r"|(?:套餐|订单|[账帐][户号]|代理|服务|流量|余额|额度)[^。！\n]{0,12}(?:[到过]期|欠费|不足|用[完尽]|耗尽|超[限出])"
    r"|(?:不在|未加|添加|加入).{0,8}白名单|ip.{0,20}未授权|请.{0,4}(?:充值|续费)"
)
_NOTICE_PLACE = re.compile(
    r"(?i)expired|billing|payment|top.?up|recharge|renew|suspended|whitelist"
)
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>")
_URL = re.compile(rb"""(?i)https?(?::|%3A)[^\s"'<>]*""")
_NUMBERED = re.compile(rb"(?i)(?<![\w-])[a-z_-]*+\d[\w-]*+")


@dataclass(frozen=True)
class Answer:
    """A reply that came through a proxy, with the first `MAX_BODY` bytes of its body."""

    url: str
    status: int
    location: str
    body: bytes

    @classmethod
    def of(cls, response: Response) -> Self:
        location = (response.headers.get("Location") or b"").decode("latin-1")
        return cls(response.url, response.status, location, response.body[:MAX_BODY])

    @property
    def leads_to(self) -> str:
        """The other host that a redirect names, if it names one."""
        try:
            target = urlsplit(urljoin(self.url, self.location)).netloc
        except ValueError:
            return ""
        return target if 300 <= self.status < 400 and target != urlsplit(self.url).netloc else ""

    @property
    def is_notice(self) -> bool:
        """Whether it says little but that a plan has ended, or leads to an address that does."""
        if self.leads_to:
            return bool(_NOTICE_PLACE.search(self.location.partition(self.leads_to)[2]))
        if not _is_worded(self.body):
            return False
        texts = (self.body.decode(name, "replace") for name in ("utf-8", "gbk"))
        shown = (" ".join(_MARKUP.sub(" ", text).split()) for text in texts)
        return any(len(text) < _NOTICE_LETTERS and _SENTENCE.search(text) for text in shown)

    @property
    def gist(self) -> tuple[int, str | bytes]:
        """The answer without what a notice varies: addresses, times and ids."""
        asked, page = urlsplit(self.url), _URL.sub(b"", self.body)
        page = page.replace(asked.netloc.encode(), b"").replace(str(asked.hostname).encode(), b"")
        return self.status, self.leads_to or _NUMBERED.sub(b"", page)


async def fetch(
    session: ClientSession, url: str, proxy: Proxy, *, server_name: str | None = None
) -> Answer:
    """Get `url` through the proxy, and follow no redirect. With `server_name`, verify nothing."""
    login = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
    # Inside a tunnel, a header would reach the site; outside one, it is how a proxy gets it.
    tunnel = url.lower().startswith("https:")
    async with session.get(
        url,
        proxy=proxy.url,
        proxy_headers=login if tunnel else None,
        headers=None if tunnel else login,
        allow_redirects=False,
        ssl=server_name is None,
        server_hostname=server_name if tunnel else None,
    ) as response:
        body = bytearray()
        while len(body) < MAX_BODY and (chunk := await response.content.readany()):
            body += chunk
        location = response.headers.get("Location", "")
        return Answer(url, response.status, location, bytes(body[:MAX_BODY]))


async def is_made_up(
    answer: Answer, proxy: Proxy, headers: Mapping[str, str], seconds: float
) -> bool:
    """Whether the proxy gives such an answer where the site cannot have given it."""
    if 300 <= answer.status < 400 and not answer.leads_to:
        return False  # The page that it leads to is judged.
    asked = urlsplit(answer.url)
    session = ClientSession(
        headers=headers, timeout=ClientTimeout(seconds), cookie_jar=DummyCookieJar()
    )

    async def ask(url: str) -> Answer | None:
        with suppress(ClientError, OSError, ValueError):
            other = await fetch(session, url, proxy, server_name=asked.hostname)
            return other if other.status == answer.status else None
        return None

    async with session:
        other = await ask(f"{asked.scheme}://{NOWHERE}/nothing")
        if other and other.gist == answer.gist:
            return True
        if answer.is_notice and not (other and other.is_notice):
            other = await ask(urljoin(answer.url, "/robots.txt"))
    return bool(other and other.is_notice and answer.is_notice)


class OwnPageDetector:
    """Checks the responses that a proxy may have sent in place of the site's.

    They are the first with each set of headers through each proxy, since a notice comes from
    another server than the site's pages, and every short page in a vendor's words.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._cleared: LocalCache[int, bool] = LocalCache(100_000)

    def is_new_redirect(self, proxy: Proxy, response: Response) -> bool:
        """Whether `is_own` must judge this redirect before it is followed."""
        return bool(Answer.of(response).leads_to) and _kind(proxy, response) not in self._cleared

    async def is_own(self, proxy: Proxy, request: Request, response: Response) -> bool:
        if "cached" in response.flags:
            return False  # It was judged before it was stored.
        kind, answer = _kind(proxy, response), Answer.of(response)
        is_notice = answer.is_notice
        if is_notice:  # Asking costs the site a request, so once is enough for one wording.
            kind = hash((kind, urlsplit(answer.url).netloc, answer.gist))
        if kind in self._cleared and (is_notice or not _is_worded(answer.body)):
            return False
        sent = request.headers.to_unicode_dict()
        headers = {n: sent[n] for n in ("User-Agent", "Accept", "Accept-Language") if n in sent}
        if await is_made_up(answer, proxy, headers, self._seconds):
            self._cleared.pop(kind, None)
            return True
        self._cleared[kind] = True
        return False


def _is_worded(body: bytes) -> bool:
    return len(body) < _NOTICE_BYTES and bool(_NOTICE.search(body))


def _kind(proxy: Proxy, response: Response) -> int:
    """What stays the same from one of a server's pages to the next."""
    headers = response.headers
    source = (headers.get("Server"), headers.get("Content-Type"), frozenset(headers))
    target = Answer.of(response).leads_to if "Location" in headers else ""
    return hash((proxy, response.status, source, target))
