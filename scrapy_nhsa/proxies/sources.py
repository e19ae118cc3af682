"""Where proxies come from: files, URLs, settings and the user's own classes."""

import asyncio
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from scrapy.utils.conf import closest_scrapy_cfg
from scrapy.utils.misc import load_object

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.threads import Background
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists import MAX_BYTES, ProxyList, decode, read_list

if TYPE_CHECKING:
    from aiohttp import ClientSession

MAX_PAGES = 1000
_TRIES = 3
_URL = re.compile(r"\s*(https?):/+", re.IGNORECASE)  # A `Path` keeps one slash of the two.
_URL_LIKE = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?[/?]|.*[?&].*=")
_PLAIN_WORD = re.compile(r"[a-z]{1,11}")
_SHORTEST_KEY = 6


class BaseCrawler:
    """A source of proxies. Name its `urls`, and override `parse` unless they return lists."""

    urls: Sequence[str] = ()
    headers: Mapping[str, str] = {}

    def parse(self, html: str) -> Iterable[object]:
        """Yield each proxy of one reply, as a `Proxy` or as a line of a list. Runs on a thread."""
        return read_list(html).proxies

    @cached_property
    def name(self) -> str:
        """The source's name in logs and listings. It holds no secret."""
        return type(self).__name__

    async def collect(self, session: "ClientSession", listing: ProxyList) -> None:
        """Fill `listing`, which keeps what came before a failure or a time-out."""
        for first in self.urls:
            url, seen = first, set[str]()
            try:
                while url not in seen and len(seen) < MAX_PAGES:
                    seen.add(url)
                    data = await self._fetch(session, url)
                    page = await self._thread.run(self._read, data)
                    listing.extend(page)
                    # The headers may hold a key, so paging stays with the one server.
                    url = urljoin(url, page.next_url or "")
                    if urlsplit(url)[:2] != urlsplit(first)[:2]:
                        raise ProxyListError("its next page is on another server")
            except Exception as error:  # One bad page costs only itself.
                listing.fail(error, self._keys(first))

    def _keys(self, url: str) -> list[str]:
        """The parts of a request that may be a vendor's key, which its errors may repeat."""
        server, _, rest = url.partition("://")[2].partition("/")
        path, _, query = rest.partition("?")
        parts = [part for part in path.split("/") if not _PLAIN_WORD.fullmatch(part)]
        parts += [part.partition("=")[2] or part for part in query.split("&")]
        parts += server.rpartition("@")[0].split(":")
        parts += " ".join(self.headers.values()).split()
        return [key for part in parts for key in {part, unquote(part)} if len(key) >= _SHORTEST_KEY]

    def close(self) -> None:
        if "_thread" in vars(self):
            self._thread.close()

    @cached_property
    def _thread(self) -> Background:
        """The source's own thread, so that a hanging `parse` or file holds up no other."""
        return Background("proxy-source")

    def _read(self, data: bytes) -> ProxyList:
        if type(self).parse is BaseCrawler.parse:  # Keep the bad lines and the next page too.
            return read_list(decode(data))
        return _listed(self.parse(decode(data)) or ())

    async def _fetch(self, session: "ClientSession", url: str) -> bytes:
        from aiohttp import ClientError  # Slow to import, and most crawls have no source.

        for attempt in range(_TRIES):
            await asyncio.sleep(attempt / 2)
            try:
                async with session.get(url, headers=self.headers) as response:
                    if response.status == 200:
                        data = bytearray()
                        async for chunk in response.content.iter_any():
                            data += chunk
                            if len(data) > MAX_BYTES:
                                break
                        return bytes(data)
                    problem = f"it answered HTTP {response.status}"
                    if response.status < 500:
                        break
            except (ClientError, OSError, ValueError) as error:
                # Only the kind of error: its text quotes the URL, and with that the vendor's key.
                problem = f"it could not be fetched ({type(error).__name__})"
                problem += certificate_advice(error)
        raise ProxyListError(problem)


class UrlSource(BaseCrawler):
    """A list of proxies at a URL."""

    def __init__(self, url: str) -> None:
        self.urls = [url]
        # The host alone, because vendors put keys in the path as well as in the query.
        host = re.split(r"[/?#]", url.partition("://")[2])[0].rpartition("@")[2]
        # A password with a / in it is cut short there, and looks like a port.
        self.name = host if re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host) else "a URL"


class LocalSource(BaseCrawler):
    """A list of proxies on this machine: in a file, in a setting or on standard input."""

    def __init__(self, name: str, read: Callable[[], ProxyList]) -> None:
        self.name, self._read_list = name, read

    async def collect(self, session: "ClientSession", listing: ProxyList) -> None:
        listing.extend(await self._thread.run(self._read_list))


def stdin_source() -> LocalSource:
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    return LocalSource("standard input", lambda: read_list(decode(data)))


def _file_source(given: Path) -> LocalSource:
    """A relative path starts in the current folder, or beside `scrapy.cfg`."""
    path = given.expanduser()

    def read() -> ProxyList:
        beside_project = Path(closest_scrapy_cfg()).parent / path
        try:
            with (path if path.exists() else beside_project).open("rb") as file:
                return read_list(decode(file.read(MAX_BYTES + 1)))
        except OSError as error:
            raise ProxyListError(f"it cannot be read ({error.strerror})") from None

    if _URL_LIKE.match(path.as_posix()) and not path.exists():  # Its name may hold a key.
        return LocalSource("a source that is no file and does not begin with http", read)
    return LocalSource(path.name, read)


def configured_sources(options: Options) -> list[BaseCrawler]:
    given = options.get("NHSA_PROXY_SOURCES", ())
    if isinstance(given, str):  # A URL's own commas stay, as in `fields=ip,port`.
        given = _split_sources(given)
    elif not isinstance(given, list | tuple | set):
        given = [given]
    sources = [source(entry) for entry in given]
    # As in scrapy-rotating-proxies, the file wins over the list.
    if path := options.text("ROTATING_PROXY_LIST_PATH"):
        sources.append(source(path if "://" in path else Path(path)))
    elif lines := options.get("ROTATING_PROXY_LIST"):
        lines = lines.splitlines() if isinstance(lines, str) else list(lines)
        sources.append(LocalSource("ROTATING_PROXY_LIST", partial(_listed, lines)))
    return sources


def source(entry: object) -> BaseCrawler:
    """The source that a URL, a file's path, a class or a class's path stands for."""
    if isinstance(entry, str | Path) and (url := _URL.match(str(entry))):
        return UrlSource(f"{url[1]}://{str(entry)[url.end() :].strip()}")
    if isinstance(entry, str):
        if "://" in entry or re.search(r":\d+(:|$)|:[^/\\].*@", entry):
            raise SettingError(
                "a source of proxies is a file, an http(s) URL of a list, or a class; "
                "single proxies go into a file or ROTATING_PROXY_LIST"
            )
        if not re.fullmatch(r"(\w+\.)+[A-Z]\w*[a-z]\w*", entry) or Path(entry).exists():
            return _file_source(Path(entry))
        try:
            entry = load_object(entry)
        except (ImportError, NameError) as error:
            raise SettingError(f"the proxy source {entry} cannot be imported: {error}") from None
    if isinstance(entry, Path):
        return _file_source(entry)
    if isinstance(entry, type) and issubclass(entry, BaseCrawler):
        return entry()
    kind = getattr(entry, "__name__", type(entry).__name__)
    raise SettingError(f"the proxy source {kind} is not a subclass of BaseCrawler")


def _split_sources(text: str) -> list[str]:
    entries: list[str] = []
    for part in text.split(","):
        if entries and "?" in entries[-1] and re.match(r"[^./ ]*(&|$)", part):
            entries[-1] += f",{part}"
        elif part.strip():
            entries.append(part.strip())
    return entries


def _listed(entries: Iterable[object]) -> ProxyList:
    listing = ProxyList()
    for number, entry in enumerate(entries, 1):
        listing.take(f"entry {number}", entry)
    return listing
