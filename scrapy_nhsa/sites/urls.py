"""What a site's addresses mean."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from w3lib.url import safe_url_string

from scrapy_nhsa.storage.filenames import suffix_of

_PICTURES = "bmp|gif|jpe?g|png|svg|tiff?|webp"
_OFFICE = "ceb|csv|docx?|dps|et|od[st]|ofd|pdf|pptx?|rtf|txt|wps|xls[mx]?"
_SUFFIX = re.compile(rf"\.(?:{_PICTURES}|{_OFFICE}|7z|gz|mp[34]|rar|zip)\Z")
_PLAIN_URL = re.compile(
    r"(https?://[a-z0-9.-]+(?::[1-9]\d{3}|:[1-5]\d{4})?)(?:/[\w-]+)+\.\w+", re.ASCII
)
_SESSION = re.compile(r"(?i);jsessionid=[^/?]*")


@dataclass(frozen=True, slots=True)
class Site:
    """A site that calls itself `home` and is read at `base`, which may be a mirror."""

    home: str
    base: str
    name: str = ""
    """Its spider's name, with which the ids of its documents begin."""
    hosts: tuple[str, ...] = ()
    """Further hosts that hold its pages or files."""
    body: str | None = None
    """A CSS selector of its articles' body; empty if that is found by itself. None for JCMS."""
    only_linked: tuple[str, ...] = ()
    """Parts of the URLs of its pages that are no articles."""

    def resolve(self, href: str, page_url: str = "") -> str | None:
        """The absolute URL of a link, or None if it is no web address.

        Links to the site itself get the scheme and host of `base`, so that a page has one URL.
        """
        is_from_root = href.startswith("/") and (
            not page_url or page_url.startswith(self.base + "/")
        )
        plain = _PLAIN_URL.fullmatch(self.base + href if is_from_root else href)
        if plain and plain[1] == self.base:  # Most links are, and the rest is slow.
            return plain[0]
        try:
            url = safe_url_string(urljoin(page_url or f"{self.base}/", href.strip()))
            parts = urlsplit(url)
        except ValueError:
            return None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            return None
        base = urlsplit(self.base)
        if _host(parts.netloc) in (_host(base.netloc), _host(urlsplit(self.home).netloc)):
            parts = parts._replace(scheme=base.scheme, netloc=base.netloc)
        return parts._replace(path=_SESSION.sub("", parts.path), fragment="").geturl()

    def owns(self, url: str) -> bool:
        """Whether a resolved URL is on the site."""
        return url.startswith(f"{self.base}/") or urlsplit(url).netloc in self.hosts

    def fetches_file(self, url: str) -> bool:
        """From the site or another government host. A page could name any, even our own."""
        return self.owns(url) or (is_governments(self.base) and is_governments(url))

    def has_content(self, url: str) -> bool:
        """Whether a row's URL is ours to archive: not another site, a list or the home page."""
        if any(part in url for part in self.only_linked):
            return False
        return self.owns(url) and not self.listed_column(url) and url != f"{self.base}/"

    def document_id(self, url: str, column: int) -> str:
        """The same in whichever column the page is listed, over HTTP or HTTPS."""
        return f"{self.name}_{digest(re.sub('^https?:', '', url.removeprefix(self.base)))}"

    def article_column(self, url: str) -> int | None:
        """The column that an article's URL names, on a site whose URLs do."""
        return None

    def listed_column(self, url: str) -> int | None:
        """The column whose list page this is, on a site whose URLs tell."""
        return None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def is_governments(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(".gov.cn")


def _host(netloc: str) -> str:
    return re.sub(r"^www\.|:(?:80|443)$", "", netloc.lower())


def known_suffix(name: str) -> str:
    """The suffix of a file name, if it is that of a known kind of file."""
    suffix = suffix_of("", name)
    return suffix if _SUFFIX.match(suffix) else ""


@lru_cache(maxsize=64)  # Reading a page asks several times for each of its files.
def file_name(url: str) -> str:
    """The name of the file behind a URL, from its path or a download script's query."""
    parts = urlsplit(url)
    paths = [unquote(parts.path), *(value for _, value in parse_qsl(parts.query))]
    return next((re.split(r"[/\\]", path)[-1] for path in paths if known_suffix(path)), "")


def is_file(url: str, label: str = "") -> bool:
    """Whether a URL names a file: by its name, or for a download script by its path or `label`."""
    parts = urlsplit(url)
    if re.search(r"(?i)(\.s?html?|/)$", parts.path or "/"):
        return False
    if "share" in parts.path and "url=" in parts.query and is_picture(url):
        return False  # A button that shares the page, with a picture of it.
    is_named = label.strip().startswith("附件") or known_suffix(label)
    is_script = parts.query and (is_named or re.search("(?i)down|attach", parts.path))
    return bool(is_script or file_name(url))


def is_picture(url: str) -> bool:
    return bool(re.fullmatch(_PICTURES, known_suffix(file_name(url))[1:]))
