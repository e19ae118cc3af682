"""Tells a page that a proxy has made up, such as "Your plan has expired", from the site's.

Such a proxy gives the same page whatever it is asked. So it is asked for a host that cannot exist,
which costs the site nothing, and the two answers are compared.
"""

import re
from collections.abc import Mapping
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
    "|代理|余额|欠费|充值|续费|套餐|白名单|到期|过期"
)
_NOTICE = re.compile(b"|".join(map(_NOTICE_WORDS.encode, ("utf-8", "gbk"))), re.IGNORECASE)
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
    """Whether the proxy gives this same answer for a host that does not exist."""
    if 300 <= answer.status < 400 and not answer.leads_to:
        return False  # The page that it leads to is judged.
    asked = urlsplit(answer.url)
    session = ClientSession(
        headers=headers, timeout=ClientTimeout(seconds), cookie_jar=DummyCookieJar()
    )
    try:
        async with session:
            url = f"{asked.scheme}://{NOWHERE}/nothing"
            other = await fetch(session, url, proxy, server_name=asked.hostname)
    except (ClientError, OSError, ValueError):
        return False
    return other.status == answer.status and other.gist == answer.gist


class OwnPageDetector:
    """Checks those of a crawl's responses that may be a proxy's own.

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
        kind = _kind(proxy, response)
        is_worded = len(response.body) < _NOTICE_BYTES and _NOTICE.search(response.body)
        if kind in self._cleared and not is_worded:
            return False
        sent = request.headers.to_unicode_dict()
        headers = {n: sent[n] for n in ("User-Agent", "Accept", "Accept-Language") if n in sent}
        if await is_made_up(Answer.of(response), proxy, headers, self._seconds):
            self._cleared.pop(kind, None)
            return True
        self._cleared[kind] = True
        return False


def _kind(proxy: Proxy, response: Response) -> int:
    """What stays the same from one of a server's pages to the next."""
    headers = response.headers
    source = (headers.get("Server"), headers.get("Content-Type"), frozenset(headers))
    target = Answer.of(response).leads_to if "Location" in headers else ""
    return hash((proxy, response.status, source, target))
