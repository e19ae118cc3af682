"""Runs a page's scripts, with Crawl4AI, in a Chromium that has no network of its own.

Every request of the page is handed to a `Fetch`, which is Scrapy's downloader. So the address
guard, the proxies, the rate limit and cancellation hold in the browser as they do outside it.
"""

import asyncio
import json
import os
import shlex
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, cast

from scrapy import Request
from scrapy.http import HtmlResponse, Response
from scrapy.spidermiddlewares.httperror import HttpError
from w3lib.encoding import html_to_unicode

from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.documents.html.text import content_type
from scrapy_nhsa.tasks.cookies import Jar
from scrapy_nhsa.tasks.frames import with_frames
from scrapy_nhsa.tasks.settings import TaskSettings
from scrapy_nhsa.tasks.urls import endpoint

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Frame, Page, Route

Fetch = Callable[[Request], Awaitable[Response]]

MAX_REQUESTS = 1000
_QUIET_SECONDS = 5
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_OFFLINE = (
    "--host-resolver-rules=MAP * ~NOTFOUND",  # Numeric addresses too, so WebSockets fail.
    "--no-proxy-server",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # The headless shell's name.
    "--disable-background-networking",
    "--disable-component-update",
)
_AS_NOBODY = """#!/bin/sh
for each; do case $each in --user-data-dir=*) profile=${{each#*=}} ;; esac; done
chown nobody "$profile" && cd "$profile" || exit
exec env -i PATH="$PATH" HOME="$profile" \\
    setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups {program} "$@"
"""
_WITHOUT_TEXT = ("image", "media", "font", "ping", "eventsource")
_HAS_SHADOW_TEXT = """[...document.querySelectorAll('*')].some(element =>
    [...element.shadowRoot?.children ?? []].some(part => part.checkVisibility()
        && part.innerText?.trim().length > 20))"""
_LEND_BODY = """document.body?.localName == 'frameset'
    && document.documentElement.append(document.createElement('body'))"""
"""Crawl4AI waits 30 s for a `body`, which a frameset lacks."""
_TAKE_BODY_BACK = "document.querySelector('frameset ~ body:empty')?.remove()"
_CORS = "access-control-allow-origin"
_TRANSPORT = ("content-length", "content-encoding", "transfer-encoding", "set-cookie")


class Renderer:
    """One browser, started at first use, with a fresh profile for each page."""

    def __init__(self, settings: TaskSettings) -> None:
        self._program, self._sandbox = settings.render_browser, settings.render_sandbox
        self._seconds, self._wait_seconds = settings.render_timeout, settings.render_wait_timeout
        self._slots = asyncio.Semaphore(settings.render_concurrency)
        self._starting = asyncio.Lock()
        self._opened = AsyncExitStack()
        self._browser: Browser | None = None

    async def render(
        self, response: Response, *, wait_for: str | None, jar: Jar, fetch: Fetch
    ) -> tuple[HtmlResponse, list[str]]:
        """The document that `response` builds, frames included, and what may be missing from it."""
        assert response.request
        agent = (response.request.headers.get("User-Agent") or b"").decode() or None
        async with self._slots:
            browser = await self._running()
            context = await browser.new_context(
                user_agent=agent, service_workers="block", accept_downloads=False
            )
            visit = _Visit(context, response, jar, fetch)
            try:
                async with asyncio.timeout(self._seconds):
                    return await visit.load(wait_for, self._wait_seconds), visit.unread
            except TimeoutError:
                raise TimeoutError(f"rendering took over {self._seconds:g} seconds") from None
            finally:
                await context.close()

    async def close(self) -> None:
        await self._opened.aclose()

    async def _running(self) -> "Browser":
        async with self._starting:
            if not self._browser or not self._browser.is_connected():
                await self._opened.aclose()
                self._browser = await self._launch()
            return self._browser

    async def _launch(self) -> "Browser":
        await asyncio.to_thread(require, "crawl4ai", extra="render")
        from playwright.async_api import Error, async_playwright

        playwright = await self._opened.enter_async_context(async_playwright())
        names = [self._program] if self._program else _PROGRAMS
        program = next(filter(None, map(shutil.which, names)), self._program)
        if self._sandbox and os.geteuid() == 0:
            folder = self._opened.enter_context(TemporaryDirectory())
            program = _as_nobody(program or playwright.chromium.executable_path, Path(folder))
        try:
            return await playwright.chromium.launch(
                executable_path=program,
                chromium_sandbox=self._sandbox,
                args=_OFFLINE,
                handle_sigint=False,  # The worker first finishes the pages that it holds.
                handle_sigterm=False,
            )
        except Error as error:
            raise NhsaError(
                "Chromium does not start. Install it (apt install chromium), and let it make its "
                f"sandbox: in Docker, that takes a seccomp profile. {error.message}"
            ) from None


def _as_nobody(program: str, folder: Path) -> str:
    """Write a script that starts Chromium as the user `nobody`, since it has no sandbox as root."""
    script = folder / "chromium"
    script.write_text(_AS_NOBODY.format(program=shlex.quote(program)))
    script.chmod(0o700)
    return str(script)


async def _lend_body(page: "Page", **_: Any) -> None:
    from playwright.async_api import Error

    with suppress(Error):  # A script may be leaving for another page.
        await page.evaluate(_LEND_BODY)


class _Visit:
    """One page in one profile. To Crawl4AI it is the browser manager, which supplies the tab."""

    def __init__(
        self, context: "BrowserContext", response: Response, jar: Jar, fetch: Fetch
    ) -> None:
        self._context, self._jar, self._fetch = context, jar, fetch
        self._url = response.url
        self._ready: dict[Frame | None, Response] = {None: response}
        """Downloaded documents, each for a frame's next navigation. None is the main frame."""
        self._trouble: Exception | None = None
        self._requests = 0
        self._failed_frames: set[Frame] = set()
        self.unread: list[str] = []
        """Why the document may lack some of its text, a sentence for each cause."""

    async def get_page(self, **_: Any) -> "tuple[Page, BrowserContext]":
        return await self._context.new_page(), self._context

    async def load(self, wait_for: str | None, wait_seconds: float) -> HtmlResponse:
        from crawl4ai import BrowserConfig, CrawlerRunConfig
        from crawl4ai.async_crawler_strategy import AsyncPlaywrightCrawlerStrategy

        await self._context.route("**/*", self._serve)
        loader = AsyncPlaywrightCrawlerStrategy(BrowserConfig(verbose=False))
        loader.browser_manager = self
        html = ""

        async def read(page: "Page", **_: Any) -> None:
            nonlocal html
            await self._settle(page, "load" if wait_for else "networkidle")
            await page.evaluate(_TAKE_BODY_BACK)
            html = await with_frames(page.main_frame, self._failed_frames)
            if await page.evaluate(_HAS_SHADOW_TEXT):
                self._note("text inside the page's web components (shadow DOM) is missing")

        loader.set_hook("after_goto", _lend_body)
        loader.set_hook("before_retrieve_html", read)
        config = CrawlerRunConfig(
            # Without the prefix, Crawl4AI runs what is no valid selector as a script.
            wait_for=wait_for and f"css:{wait_for.removeprefix('css:')}",
            wait_for_timeout=int(wait_seconds * 1000),
            page_timeout=0,
            body_visibility_timeout=1000,
            verbose=False,
        )
        try:
            page = await loader.crawl(self._url, config)
        except Exception as error:
            raise self._trouble or error from None
        if self._trouble:
            raise self._trouble
        self._jar.adopt(await self._context.cookies())
        # The mark outweighs whatever charset the document declares, in the stored page too.
        return HtmlResponse(page.redirected_url or self._url, body=html.encode("utf-8-sig"))

    async def _settle(self, page: "Page", state: Literal["load", "networkidle"]) -> None:
        """Wait briefly for the page's frames to load or, for `networkidle`, all its requests."""
        from playwright.async_api import Error

        try:
            await page.wait_for_load_state(state, timeout=_QUIET_SECONDS * 1000)
        except Error:
            self._note(
                f"the page was still loading after {_QUIET_SECONDS} s, so text may be missing"
            )

    def _note(self, problem: str) -> None:
        if problem not in self.unread:
            self.unread.append(problem)

    def _note_failure(self, route: "Route", reason: str) -> None:
        asked = route.request
        if asked.is_navigation_request():
            self._failed_frames.add(asked.frame)  # The extractor names it, if it is shown.
        elif asked.resource_type in ("xhr", "fetch", "script"):
            url = redact(asked.url.partition("?")[0])[:200]
            self._note(f"the page's request for {url} failed ({reason}), so text may be missing")

    async def _serve(self, route: "Route") -> None:
        from playwright.async_api import Error

        with suppress(Error):  # The tab may have been closed meanwhile.
            asked = route.request
            main = asked.is_navigation_request() and not asked.frame.parent_frame
            try:
                await self._answer(route, main)
            except Exception as error:
                if main:
                    self._trouble = error
                self._note_failure(route, type(error).__name__)
                await route.abort()

    async def _answer(self, route: "Route", main: bool) -> None:
        asked = route.request
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            self._note(f"the page made over {MAX_REQUESTS:,} requests, so text may be missing")
        if asked.resource_type in _WITHOUT_TEXT or self._requests > MAX_REQUESTS:
            return await route.abort()
        if asked.is_navigation_request() and (
            ready := self._ready.pop(None if main else asked.frame, None)
        ):
            return await self._deliver(route, ready)
        self._jar.adopt(await self._context.cookies())
        request = Request(
            asked.url, method=asked.method, headers=asked.headers, body=asked.post_data_buffer
        )
        response = await self._fetch(request)
        if main and response.status >= 300:
            raise HttpError(response)
        if response.status >= 400:
            self._note_failure(route, f"HTTP {response.status}")
        # Scrapy has followed any redirect. The browser would do that by itself, past this handler.
        if asked.is_navigation_request() and response.url != request.url:
            self._ready[None if main else asked.frame] = response
            target = json.dumps(response.url).replace("<", "\\u003c")
            onward = f"<script>location.replace({target})</script>"
            return await route.fulfill(content_type="text/html", body=onward)
        foreign = endpoint(response.url) != endpoint(request.url) and _CORS not in response.headers
        if foreign and asked.resource_type not in ("script", "stylesheet"):
            self._note_failure(route, "redirected to another origin")
            return await route.abort()  # The page would read it as its own.
        return await self._deliver(route, response)

    async def _deliver(self, route: "Route", response: Response) -> None:
        for cookie in self._jar.unseen():
            with suppress(Exception):  # Chromium refuses some cookies that Python takes.
                await self._context.add_cookies([cast("Any", cookie)])
        headers = {
            str(name).lower(): value
            for name, value in response.headers.to_unicode_dict().items()
            if name.lower() not in _TRANSPORT
        }
        if route.request.is_navigation_request() and isinstance(response, HtmlResponse):
            # Where a page names no charset, Chromium would take UTF-8 for Windows-1252.
            encoding = html_to_unicode(content_type(response), response.body)[0]
            if encoding in ("utf-8", "gbk", "gb18030"):
                media = headers.get("content-type", "text/html").partition(";")[0]
                headers["content-type"] = f"{media}; charset={encoding}"
        # Without this header, Playwright lets any origin read it.
        headers.setdefault(_CORS, "https://nobody.invalid")
        await route.fulfill(status=response.status, headers=headers, body=response.body)
