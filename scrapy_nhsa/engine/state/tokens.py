"""Renews the tokens that waiting requests carry, as a run logs in again.

A new token is put in only as a request is sent. The spider and the queue keep the old one, so a
page that was fetched with that is still a repeat.
"""

import hashlib
import re
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from scrapy import Request
from scrapy.http import Response

from scrapy_nhsa.engine import internals

_HEADER = re.compile(rb"auth|token|key|session|[cx]srf|cookie|ticket", re.IGNORECASE)
_WORD = re.compile(rb"[\w.~+/%-]{12,}")
_FIELD = re.compile(
    rb"(?<![\w-])(?![\w-]{0,30}(?:page|next|cursor|continu))"
    rb"[\w-]{0,30}(?:token|ticket|auth|[cx]srf|api_?key|session(?:_?id|_?key)?|(?<![a-z])sid)"
    rb'(?:=|": ?")(%b)' % _WORD.pattern,
    re.IGNORECASE,
)
"""A token in a query, a form or JSON. One that only says where a list goes on is none."""
_MOST = 50


class Tokens:
    """The tokens that the site gave, as one shared value each: all its forms, in order.

    A token is named after the first request that carried it, and its place there. If one page gives
    two tokens of one name, they cannot be told apart, and the name has no forms.
    """

    def __init__(self) -> None:
        self._renewed: dict[bytes, bytes] = {}
        """The latest form of each outdated token."""
        self._forms: dict[str, list[bytes]] = {}
        self._found_in: dict[str, list[bytes]] = {}
        self._changed: set[str] = set()

    def find(self, request: Request, answers: list[bytes]) -> bool:
        """Note the new tokens of `request` that stand in one of `answers`. True if it has any."""
        count = len(self._forms)
        for name, word in _words_of(request):
            if any(word in forms for forms in self._forms.values()):
                continue
            if self._found_in.get(name) is answers:
                self._set(name, [])
            elif name not in self._forms and len(self._forms) < _MOST and _has(answers, word):
                self._found_in[name] = answers
                self._set(name, [word])
        return len(self._forms) > count

    def renew(self, request: Request) -> None:
        """Take the new forms of tokens from a request that was made again."""
        for name, word in _words_of(request):
            if (forms := self._forms.get(name)) and word != forms[-1]:
                self._set(name, [*forms, word])

    async def send_renewed(self, send: internals.Transfer, request: Request) -> Response:
        """Send `request` with the latest form of each token."""
        if not self._renewed:
            return await send(request)
        for header, values in list(request.headers.items()):
            request.headers.setlist(header, list(map(self._latest, values)))
        url = self._latest(request.url.encode()).decode()
        with internals.sent_as(request, url, self._latest(request.body)):
            response = await send(request)
        return response.replace(url=request.url) if request.url != url == response.url else response

    def take_changes(self) -> dict[str, str]:
        changed, self._changed = self._changed, set()
        return {name: b" ".join(self._forms[name]).decode() for name in changed}

    def apply(self, name: str, text: str) -> None:
        self._forms[name] = forms = text.encode().split()
        if forms:
            self._renewed |= dict.fromkeys(forms[:-1], forms[-1])

    def _latest(self, text: bytes) -> bytes:
        for old, new in self._renewed.items():
            text = text.replace(old, new)
        return text

    def _set(self, name: str, forms: list[bytes]) -> None:
        self.apply(name, b" ".join(forms).decode())
        self._changed.add(name)


def _has(answers: list[bytes], word: bytes) -> bool:
    return any(form in text for form in {word, unquote_to_bytes(word)} for text in answers)


def _words_of(request: Request) -> Iterator[tuple[str, bytes]]:
    """What may be tokens in it, each with a name that is the same in every session."""
    text = b"%b %b" % (request.url.encode(), request.body)
    places = {b"": _FIELD.findall(text)} | {
        header: _WORD.findall(b" ".join(values))
        for header, values in request.headers.items()
        if _HEADER.search(header)
    }
    for place, words in places.items():
        for number, word in enumerate(words):
            name = _FIELD.sub(b"", text), place, number
            yield hashlib.sha256(ascii(name).encode()).hexdigest()[:16], word
