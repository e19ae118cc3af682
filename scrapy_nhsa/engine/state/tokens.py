"""Renews the tokens that waiting requests carry in their headers, as a run logs in again."""

import hashlib
import re
from collections.abc import Iterator

from scrapy import Request

_HEADER = re.compile(rb"auth|token|key|session|[cx]srf|cookie|ticket", re.IGNORECASE)
_WORD = re.compile(rb"[\w.~+/%-]{12,}")
_MOST = 50


class HeaderTokens:
    """The tokens that the site gave, as one shared value each: all its forms, in order.

    A token is named after the first request and header that carried it.
    """

    def __init__(self, renewed: dict[bytes, bytes]) -> None:
        """`renewed` is kept filled with the latest form of each outdated token."""
        self._renewed = renewed
        self._forms: dict[str, list[bytes]] = {}
        self._changed: set[str] = set()

    def find(self, request: Request, answers: list[bytes]) -> bool:
        """Note the new tokens of `request` that stand in one of `answers`. True if it has any."""
        count = len(self._forms)
        for name, word in _words_of(request):
            is_new = not any(name == each or word in forms for each, forms in self._forms.items())
            if is_new and len(self._forms) < _MOST and any(word in text for text in answers):
                self._set(name, [word])
        return len(self._forms) > count

    def renew(self, request: Request) -> None:
        """Take the new forms of tokens from a request that was made again."""
        for name, word in _words_of(request):
            if name in self._forms and word != self._forms[name][-1]:
                self._set(name, [*self._forms[name], word])

    def take_changes(self) -> dict[str, str]:
        changed, self._changed = self._changed, set()
        return {name: b" ".join(self._forms[name]).decode() for name in changed}

    def apply(self, name: str, text: str) -> None:
        self._forms[name] = forms = text.encode().split()
        self._renewed.update(dict.fromkeys(forms[:-1], forms[-1]))

    def _set(self, name: str, forms: list[bytes]) -> None:
        self.apply(name, b" ".join(forms).decode())
        self._changed.add(name)


def _words_of(request: Request) -> Iterator[tuple[str, bytes]]:
    """What may be tokens in its headers, each with a name that is the same in every session."""
    for header, values in request.headers.items():
        words = _WORD.findall(b" ".join(values)) if _HEADER.search(header) else []
        for number, word in enumerate(words):
            place = request.url, request.body, header, number
            yield hashlib.sha256(ascii(place).encode()).hexdigest()[:16], word
