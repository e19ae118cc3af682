"""`NHSA_SHARED_COOKIES`: the jars of Scrapy's cookie middleware belong to the run."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from http import cookiejar
from http.cookiejar import Cookie

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from scrapy_nhsa.engine.codec import values

logger = logging.getLogger(__name__)

_REMOVED = ""


class SharedCookies:
    """Shares the cookie jars between workers, as one shared value for each cookie.

    A site that sets a cookie while the spider is opening is one that the spider logs in to on each
    worker. That site's cookies in that jar stay the worker's own.
    """

    def __init__(self, middleware: CookiesMiddleware, is_opening: Callable[[], bool]) -> None:
        self._is_opening = is_opening
        self._changes: dict[str, str] = {}
        self._known: dict[str, str] = {}
        """What the run has of each cookie, so that one that is set again is not sent again."""
        self._own_domains: dict[Hashable, set[str]] = {}
        self._jars = _WatchedJars(self._watch)
        for key, jar in middleware.jars.items():
            self._jars[key] = jar
        middleware.jars = self._jars

    def take_changes(self) -> dict[str, str]:
        changes, self._changes = self._changes, {}
        return changes

    def apply(self, name: str, text: str) -> None:
        try:
            key, domain, path, cookie_name = values.loads(name)
            if self._is_own(key, domain):
                return
            self._known[name] = text
            # Through the class, because the instance's methods would report it as a change.
            jar = self._jars[key].jar
            if text != _REMOVED:
                cookiejar.CookieJar.set_cookie(jar, Cookie(**json.loads(text)))
            else:
                with suppress(KeyError):
                    cookiejar.CookieJar.clear(jar, domain, path, cookie_name)
        except (TypeError, ValueError) as error:
            logger.warning("A cookie of the run cannot be read, and is left out: %s", error)

    def take_out(self) -> list[tuple[Hashable, Cookie]]:
        """Empty this worker's jars of the run's cookies, and give those."""
        taken = [
            (key, cookie)
            for key, jar in self._jars.items()
            for cookie in jar
            if not self._is_own(key, cookie.domain)
        ]
        for key, cookie in taken:
            cookiejar.CookieJar.clear(self._jars[key].jar, *_place_of(cookie))
        return taken

    def put_back(self, cookies: list[tuple[Hashable, Cookie]], *, replace: bool) -> None:
        """Undo `take_out`. With `replace`, also for the cookies that have been set since."""
        present = {(key, _place_of(cookie)) for key, jar in self._jars.items() for cookie in jar}
        for key, cookie in cookies:
            if replace or (key, _place_of(cookie)) not in present:
                self._set(key, self._jars[key], cookie)

    def _watch(self, key: Hashable, jar: CookieJar) -> None:
        vars(jar.jar).update(
            set_cookie=partial(self._set, key, jar), clear=partial(self._clear, key, jar)
        )

    def _set(self, key: Hashable, jar: CookieJar, cookie: Cookie) -> None:
        cookiejar.CookieJar.set_cookie(jar.jar, cookie)
        if self._is_opening():
            self._own_domains.setdefault(key, set()).add(_dotted(cookie.domain))
        else:
            fields = {name.lstrip("_"): value for name, value in vars(cookie).items()}
            self._record(key, cookie.domain, cookie.path, cookie.name, json.dumps(fields))

    def _clear(
        self,
        key: Hashable,
        jar: CookieJar,
        domain: str | None = None,
        path: str | None = None,
        name: str | None = None,
    ) -> None:
        if domain is not None and path is not None and name is not None:
            removed = [(domain, path, name)]
        else:
            removed = [
                (each.domain, each.path, each.name)
                for each in jar
                if domain in (None, each.domain) and path in (None, each.path)
            ]
        cookiejar.CookieJar.clear(jar.jar, domain, path, name)
        for place in removed:
            self._record(key, *place, _REMOVED)

    def _record(self, key: Hashable, domain: str, path: str, name: str, text: str) -> None:
        if not self._is_opening() and not self._is_own(key, domain):
            # If the jar's key cannot be stored, neither can the requests that use it.
            with suppress(values.CodecError):
                place = values.dumps([key, domain, path, name])
                if self._known.get(place) != text:
                    self._changes[place] = self._known[place] = text

    def _is_own(self, key: Hashable, domain: str) -> bool:
        domain = _dotted(domain)
        return any(
            own.endswith(domain) or domain.endswith(own) for own in self._own_domains.get(key, ())
        )


class _WatchedJars(defaultdict[Hashable, CookieJar]):
    def __init__(self, watch: Callable[[Hashable, CookieJar], None]) -> None:
        super().__init__(CookieJar)
        self._watch = watch

    def __setitem__(self, key: Hashable, jar: CookieJar) -> None:
        self._watch(key, jar)
        super().__setitem__(key, jar)


def cookie_names(request: Request, response: Response) -> set[bytes]:
    """The names of the cookies that were sent or set in one transfer."""
    sent = (request.headers.get("Cookie") or b"").split(b";")
    texts = [*sent, *response.headers.getlist("Set-Cookie")]
    return {text.partition(b"=")[0].strip() for text in texts if text}


def _place_of(cookie: Cookie) -> tuple[str, str, str]:
    return cookie.domain, cookie.path, cookie.name


def _dotted(domain: str) -> str:
    return "." + domain.lstrip(".")
