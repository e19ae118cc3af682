"""What a JCMS site's addresses mean."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from w3lib.url import safe_url_string

from scrapy_nhsa.storage.filenames import suffix_of

_PICTURES = "bmp|gif|jpe?g|png|svg|tiff?|webp"
_OFFICE = "ceb|csv|docx?|dps|et|od[st]|ofd|pdf|pptx?|rtf|txt|wps|xls[mx]?"
_SUFFIX = re.compile(rf"\.(?:{_PICTURES}|{_OFFICE}|7z|gz|mp[34]|rar|zip)\Z")
_ARTICLE = re.compile(r"/art_([0-9]{1,9})_([0-9A-Za-z]{1,40})\.html$")
_COLUMN = re.compile(r"/col/col([0-9]{1,9})/(?:index\.html)?$")


@dataclass(frozen=True, slots=True)
class Site:
    """A site that calls itself `home` and is read at `base`, which may be a mirror."""

    home: str
    base: str

    def resolve(self, href: str, page_url: str = "") -> str | None:
        """The absolute URL of a link, or None if it is no web address.

        Links to the site itself get the scheme and host of `base`, so that a page has one URL.
        """
        try:
            url = safe_url_string(urljoin(page_url or f"{self.base}/", href.strip()))
            parts = urlsplit(url)
        except ValueError:
            return None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            return None
        base = urlsplit(self.base)
        if parts.netloc.lower() in (base.netloc, urlsplit(self.home).netloc):
            parts = parts._replace(scheme=base.scheme, netloc=base.netloc)
        return parts._replace(fragment="").geturl()

    def owns(self, url: str) -> bool:
        """Whether a resolved URL is on the site."""
        return url.startswith(f"{self.base}/")

    def column_url(self, column: int) -> str:
        return f"{self.base}/col/col{column}/index.html"

    def document_id(self, url: str, column: int) -> str:
        """`104_21472` for an article. Any other address is named by its column and a digest."""
        if self.owns(url) and (found := _ARTICLE.search(urlsplit(url).path)):
            return "_".join(found.groups())
        digest = hashlib.sha256(url.removeprefix(self.base).encode()).hexdigest()
        return f"{column}_{digest[:16]}"


def article_column(url: str) -> int | None:
    """The column that an article's URL names; None for other URLs."""
    found = _ARTICLE.search(urlsplit(url).path)
    return int(found[1]) if found else None


def listed_column(url: str) -> int | None:
    """The column whose list page this is; None for other URLs."""
    found = _COLUMN.search(urlsplit(url).path)
    return int(found[1]) if found else None


def known_suffix(name: str) -> str:
    """The suffix of a file name, if it is that of a known kind of file."""
    suffix = suffix_of("", name)
    return suffix if _SUFFIX.match(suffix) else ""


def file_name(url: str) -> str:
    """The name of the file behind a URL, from its path or a download script's query."""
    parts = urlsplit(url)
    paths = [unquote(parts.path), *(value for _, value in parse_qsl(parts.query))]
    return next((re.split(r"[/\\]", path)[-1] for path in paths if known_suffix(path)), "")


def is_file(url: str, label: str = "") -> bool:
    """By its name; or, for a download script that has none, by its path or the link's text."""
    parts = urlsplit(url)
    if re.search(r"(?i)(\.s?html?|/)$", parts.path or "/"):
        return False
    is_named = label.strip().startswith("附件") or known_suffix(label)
    is_script = parts.query and (is_named or re.search("(?i)down|attach", parts.path))
    return bool(is_script or file_name(url))


def is_picture(url: str) -> bool:
    return bool(re.fullmatch(_PICTURES, known_suffix(file_name(url))[1:]))
