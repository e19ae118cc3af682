"""Logs a resumed run in again, as its session may have ended meanwhile.

The run notes its first pages, and which of them opened a session or gave a token. To log in again,
a worker follows `start()` through those pages, and drops all else that their callbacks yield.
"""

import hashlib
import logging
from collections import deque
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl, urlparse
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from scrapy_nhsa.engine import internals
from scrapy_nhsa.engine.held.lease import Lease, parent_lease
from scrapy_nhsa.engine.state.cookies import cookie_names
from scrapy_nhsa.engine.state.tokens import Tokens
from scrapy_nhsa.engine.worker.ack import describe
from scrapy_nhsa.engine.worker.worker import Worker
from scrapy_nhsa.leases.ops import Push

logger = logging.getLogger(__name__)

FIRST_PAGES = 50
_NEEDED = "needed"
"""The value that `lib/solo.lua` looks for."""
_ON_THE_WAY, _BY_RESPONSE, _BY_CALLBACK = "0", "1", "2"
"""Whether a page opens a session: not, by its response, or by what its callback does."""


class LogIn:
    """Records a run's first pages, as one shared value each, and repeats those that log in."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._cookies = worker, worker.cookies
        self._tokens = Tokens()
        self._answers: WeakKeyDictionary[object, list[bytes]] = WeakKeyDictionary()
        """What the site has sent to each of the first pages, or under `self` to `start()`."""
        self._pages: dict[str, str] = {}
        self._changes: dict[str, str] = {}
        self._names: set[object] = set()
        self._left = FIRST_PAGES if worker.snapshot.pages < FIRST_PAGES else 0
        self._is_repeating = False

    def install(self) -> None:
        self._worker.sync.shared.parts |= {"login": self, "token": self._tokens}
        self._worker.enqueuer.listeners.append(self._pushed)
        internals.around_transfer(self._worker.crawler, self._transfer)

    def take_changes(self) -> dict[str, str]:
        if _NEEDED not in self._pages:
            return {}
        changes, self._changes = self._changes, {}
        return changes

    def apply(self, name: str, text: str) -> None:
        self._pages[name] = max(text, self._pages.get(name, text))

    async def repeat(self, start: AsyncIterator[Any]) -> None:
        """Log in. If that fails, the run goes on with the cookies that it had."""
        before, has_failed = self._cookies.take_out() if self._cookies else [], False
        self._is_repeating = True
        try:
            count = await self._follow(start)
        except Exception as error:
            logger.warning("Could not log in again, so the old session stays: %s", describe(error))
            has_failed = True
        else:
            logger.info("Repeated %d first request(s) of the run, for a new session.", count)
        finally:
            self._is_repeating = False
        if self._cookies:
            self._cookies.put_back(before, replace=has_failed)

    async def _follow(self, start: AsyncIterator[Any]) -> int:
        crawler, count = self._worker.crawler, 0
        pages = {name: how for name, how in self._pages.items() if name != _NEEDED}
        waiting: deque[Request] = deque()

        def is_done() -> bool:
            return all(how == _ON_THE_WAY for how in pages.values())

        async for value in start:
            if isinstance(value, Request):
                self._tokens.renew(value)
                if _name_of(value) not in self._pages:
                    break
                waiting.append(value)
            while waiting and not is_done():
                request = waiting.popleft()
                if (how := pages.pop(_name_of(request), None)) is None:
                    continue
                response, count = await crawler.engine.download_async(request), count + 1
                if response.status >= 400 and how != _ON_THE_WAY:
                    raise OSError(f"HTTP {response.status}")
                if response.status < 400 and (how == _BY_CALLBACK or not is_done()):
                    async for each in internals.call_callback(crawler, response):
                        if isinstance(each, Request):
                            self._tokens.renew(each)
                            waiting.append(each)
            if is_done():
                break
        return count

    async def _transfer(self, send: internals.Transfer, request: Request) -> Response:
        response = await self._tokens.send_renewed(send, request)
        if self._left and not self._is_repeating and self._worker.crawler.engine.running:
            self._left -= 1
            self._note(request, response)
        return response

    def _pushed(self, request: Request, push: Push, local: Lease | None) -> None:
        if not self._answers:
            return
        page = parent.request if (parent := parent_lease()) else None
        answers = self._answers.get(page or self)
        if answers and self._tokens.find(request, answers) and page:
            self._set(self._first_name(page), _BY_CALLBACK)
            self._set(_NEEDED, _ON_THE_WAY)

    def _note(self, request: Request, response: Response) -> None:
        place = request.meta.get("cookiejar"), urlparse(request.url).hostname
        names = {(repr(place), name) for name in cookie_names(request, response)}
        names = names if self._cookies else set()
        opens = bool(names - self._names or (names and request.method == "POST"))
        self._names |= names
        receiver: object = self
        if request in self._worker.held.leases:
            self._set(self._first_name(receiver := request), _BY_RESPONSE if opens else _ON_THE_WAY)
        elif (parent := parent_lease()) and (page := parent.request):
            self._set(self._first_name(receiver := page), _BY_CALLBACK if opens else _ON_THE_WAY)
        elif request.url.endswith("/robots.txt"):
            return
        else:
            opens = True  # `start()` may be getting a token.
        self._answers.setdefault(receiver, []).extend([response.body, response.headers.to_string()])
        if opens:
            self._set(_NEEDED, _ON_THE_WAY)

    def _first_name(self, request: Request) -> str:
        """The name of the request that a callback made, before any redirect."""
        if not (urls := request.meta.get("redirect_urls")):
            return _name_of(request)
        posted = _name_of(request, urls[0], "POST")
        return posted if posted in self._pages else _name_of(request, urls[0])

    def _set(self, name: str, how: str) -> None:
        if how > self._pages.get(name, ""):
            self._pages[name] = self._changes[name] = how


def _name_of(request: Request, url: str = "", method: str = "") -> str:
    """What is the same in each session: not the values of a query, which may be tokens."""
    parts = urlparse(url or request.url)
    keys = sorted(key for key, _ in parse_qsl(parts.query, keep_blank_values=True))
    callback = getattr(request.callback, "__name__", "")
    name = method or request.method, parts.netloc, parts.path, keys, callback
    return hashlib.sha256(ascii((name, request.meta.get("cookiejar"))).encode()).hexdigest()[:16]
