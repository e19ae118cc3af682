"""Keeps a page that is tried again from queueing its `dont_filter` requests again.

No filter would drop those, so a pager would fork, and give all its later pages twice. Redis
records a *digest* of each with its page, and delivers them with a later try: see
`leases/lua/lib/children.lua`.
"""

import re
from collections import Counter
from hashlib import blake2b

from scrapy import Request

from scrapy_nhsa.leases.ops import Push

_URL, _PATH = slice(16, 32), slice(32, 48)
"""The parts of a digest that are of its URL and body, and of its path. Both cover its callback."""
_AFTER_PATH = re.compile("[?;#]")


def digest_of(request: Request, push: Push, local_parent: str = "") -> str:
    """The digest of a child. Under a local request, it is told apart by that one's URL too."""
    maker = f"{local_parent} {getattr(request.callback, '__name__', '')} "
    parts = f"{push.member} {push.payload}", push.member, _AFTER_PATH.split(push.member, 1)[0]
    return "".join(
        blake2b((maker + part).encode(errors="replace"), digest_size=8).hexdigest()
        for part in parts
    )


class Children:
    """The unfiltered children that a page's earlier tries have queued, and those that wait.

    A child may differ between tries, by a time or a token. So one that has only the path of an
    earlier child waits for the page's end. If as many wait as earlier ones have not come again,
    they are taken for those. In any other case they are queued, as a repeat is better than a loss.
    """

    def __init__(self, digests: str = "") -> None:
        self.waiting: list[tuple[str, Push]] = []
        """The pushes that wait for the page's end, with their digests."""
        self._earlier = Counter(digests.split())
        self._paths = {digest[_PATH] for digest in self._earlier}

    def claim(self, digest: str) -> bool:
        """Whether an earlier try has queued this very child. Each is claimed once."""
        if is_queued := self._earlier[digest] > 0:
            self._earlier[digest] -= 1
        return is_queued

    def has_path(self, digest: str) -> bool:
        return digest[_PATH] in self._paths

    def new_pushes(self) -> list[Push]:
        """At the page's end: those of `waiting` that stand for no earlier child."""
        earlier, waiting = list(self._earlier.elements()), self.waiting
        for part in (_URL, _PATH):
            surplus = Counter(digest[part] for digest, _ in waiting)
            surplus.subtract(digest[part] for digest in earlier)
            earlier = [digest for digest in earlier if surplus[digest[part]]]
            waiting = [(digest, push) for digest, push in waiting if surplus[digest[part]]]
        return [push for _, push in waiting]
