"""What the extractors read from any page's HTML: its `meta` elements, its date and its links."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from urllib.parse import urldefrag, urljoin, urlsplit

from lxml.html import HtmlElement
from scrapy.http import Response

from scrapy_nhsa.core.text import without_end_tags
from scrapy_nhsa.documents.html.text import clean, find_date, page_text, parse_html
from scrapy_nhsa.tasks.errors import UnfitError
from scrapy_nhsa.tasks.model import MAX_RESULT_BYTES

MAX_LINKS = 10_000
MAX_TAGS = 300_000  # Time and memory go by the markup, not by the bytes.
MAX_TEXT_BYTES = MAX_RESULT_BYTES // 2  # A result has it twice, as text and as Markdown.

_SHOWN = "//text()[not(parent::script or parent::style)]"


def markup_of(response: Response) -> str:
    """The page's HTML. Raises UnfitError if it has too many tags, or too much text."""
    if (tags := response.body.count(b"<")) > MAX_TAGS:
        raise UnfitError(f"the page has {tags:,} tags; the limit is {MAX_TAGS:,}")
    html = without_end_tags(page_text(response))
    if len(response.body) > MAX_TEXT_BYTES:
        check_size(sum(len(text.strip().encode()) for text in parse_html(html).xpath(_SHOWN)))
    return html


def check_size(text_bytes: int) -> None:
    """Refuse a text that no result can hold, before time goes into its Markdown."""
    if text_bytes > MAX_TEXT_BYTES:
        raise UnfitError(f"the text has {text_bytes:,} bytes; the limit is {MAX_TEXT_BYTES:,}")


def meta_of(page: HtmlElement) -> dict[str, str]:
    """The page's `meta` elements that have a value, by name in lower case."""
    return {
        name.lower(): value
        for tag in page.iter("meta")
        if (name := tag.get("name") or tag.get("property"))
        and (value := clean(tag.get("content", "")))
    }


def published(meta: Mapping[str, str]) -> str | None:
    given = meta.get("pubdate") or meta.get("article:published_time", "")
    if ":" in given:
        with suppress(ValueError):
            return datetime.fromisoformat(given).isoformat()
    return find_date(given) or None


def absolute(base: str, targets: Iterable[str]) -> list[str]:
    urls: dict[str, None] = {}
    for target in dict.fromkeys(target.strip() for target in targets):
        with suppress(ValueError):
            url = urldefrag(urljoin(base, target)).url
            if target[:1] not in ("", "#") and urlsplit(url).scheme in ("http", "https"):
                urls[url] = None
    return list(urls)[:MAX_LINKS]
