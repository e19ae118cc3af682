"""Turns a downloaded page into a result. A task's `platform` picks the extractor."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

from lxml.etree import strip_elements, strip_tags
from lxml.html import HtmlElement
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.utils.misc import load_object
from trafilatura import bare_extraction
from trafilatura.settings import Document
from trafilatura.xml import xmltotxt

from scrapy_nhsa.core.errors import NhsaError, SettingError
from scrapy_nhsa.core.filetypes import DOCUMENTS, file_type
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.text import PAGE_END, without_end_tags
from scrapy_nhsa.documents.html.markdown import text_to_markdown
from scrapy_nhsa.documents.html.passages import complete, missing_frames
from scrapy_nhsa.documents.html.text import clean, content_type, find_date, page_text, parse_html
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.documents.reader import TextReader
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.filenames import suffix_of
from scrapy_nhsa.tasks.model import Result

Extractor = Callable[[Response], Result | Mapping[str, Any]]

MAX_LINKS = 10_000
MAX_UNREAD = 20
MAX_TAGS = 300_000  # Time and memory go by the markup, not by the bytes.
SETTING = "NHSA_TASK_EXTRACTORS"
RENDERED = "rendered"
"""The flag of a response whose scripts have run."""
_NO_TEXT = "the page has no text; if a script or a frame holds it, submit it with render: true"
_SCRIPTED = "a script may build more of the page's text; submit it with render: true"
_FEW_CHARACTERS = 100
_APPLICATION = "//div[@id='app' or @id='root' or @id='__next'][not(normalize-space())]"
_NEXT_PAGE = re.compile(r"(?i)\W*(?:下一?页|next\s+page)\W*")
_SCRIPT_CALL = re.compile(r"(?i)\s*javascript:\s*(?!void)\w")


class UnfitError(NhsaError):
    """The page cannot be read or is past a limit, and would be so at another try."""


class Extractors:
    """Reads a response with the extractor of a task's platform, and checks the result."""

    def __init__(self, options: Options) -> None:
        self._by_platform: dict[str, Extractor] = {"nhsa": nhsa}
        given = options.get(SETTING, {})
        try:
            if not hasattr(given, "items"):
                given = dict(pair.split("=") for pair in options.strings(SETTING))
            self._by_platform |= {name: load_object(path) for name, path in given.items()}
        except (ImportError, NameError, TypeError, ValueError) as error:
            raise SettingError(
                f"{SETTING} must map platforms to functions, as in news=my.module.extract: {error}"
            ) from None

    def __call__(self, platform: str, response: Response) -> Result:
        result = Result.model_validate(self._by_platform.get(platform, generic)(response))
        try:
            return result.checked()
        except ValueError as error:
            raise UnfitError(str(error)) from None


def generic(response: Response) -> Result:
    """The main text of any page, or the text of a file such as a PDF."""
    if not isinstance(response, HtmlResponse):
        return _file(response)
    page = parse_html(_markup(response))
    facts = _facts(page)
    base = next(iter(_absolute(response.url, page.xpath("//base/@href"))), response.url)
    links = _absolute(base, page.xpath("//a/@href"))
    images = _absolute(base, page.xpath("//img[not(@data-src)]/@src | //img/@data-src"))
    document = _main_text(page, response.url)
    body = deepcopy(document.body)
    strip_tags(body, "ref", "hi")
    strip_elements(body, "graphic", with_tail=False)
    # ArticleTitle and PubDate are prescribed for China's government sites.
    title = facts.get("articletitle") or clean(document.title or page.xpath("string(//title)"))
    text = complete(
        page,
        _tidy(xmltotxt(body, include_formatting=False), "\n"),
        _tidy(document.text or "", "\n\n"),
        title=title,
        base=base,
    )
    unread = text.unread + [f"the text goes on at {url}" for url in _next_page(page, base)]
    if not text.content:
        unread.insert(0, _NO_TEXT)
        if not (images or links):
            raise NhsaError("; ".join(unread[:MAX_UNREAD]))
    elif RENDERED not in response.flags and _awaits_script(page, text.content):
        unread.insert(0, _SCRIPTED)
    tags = (tag for given in document.tags or () for tag in re.split("[,，;；、]", given))
    return Result(
        title=title,
        content=text.content,
        markdown=text.markdown,
        author=document.author or facts.get("author"),
        publish_time=_published(facts) or document.date,
        tags=list(dict.fromkeys(filter(None, map(clean, tags)))),
        images=images,
        links=links,
        extra={"unread": unread[:MAX_UNREAD]} if unread else {},
    )


def nhsa(response: Response) -> Result:
    """An article of the site, by the parser that the crawl uses. Its files are read as any file."""
    if not isinstance(response, HtmlResponse):
        return _file(response)
    html, origin = _markup(response), urljoin(response.url, "/").removesuffix("/")
    article = parse_article(html, url=response.url, site=Site(origin, origin))
    page = parse_html(html)
    facts, files = _facts(page), [file.url for file in article.attachments]
    unread = [*missing_frames(page.xpath("//*[@id='zoom']//iframe"))][:MAX_UNREAD]
    return Result(
        title=article.title,
        content=article.text,
        markdown=article.markdown,
        author=facts.get("author") or facts.get("contentsource"),
        publish_time=_published(facts) or article.publish_date or None,
        tags=[article.category] if article.category else [],
        images=[image.url for image in article.images],
        links=_absolute(response.url, page.xpath("//*[@id='zoom']//a/@href") + files),
        extra={
            "index": article.index,
            "document_number": article.document_number,
            "attachments": [{"url": file.url, "name": file.name} for file in article.attachments],
            **({"unread": unread} if unread else {}),
        },
    )


def with_unread(result: Result, unread: list[str]) -> Result:
    """The result with more sentences in `extra.unread`, which says what its text lacks."""
    known = result.extra.get("unread", [])
    if not (unread and isinstance(known, list)):
        return result
    extra = result.extra | {"unread": (known + unread)[:MAX_UNREAD]}
    return result.model_copy(update={"extra": extra})


def signs_of_a_cut(response: Response) -> list[str]:
    """A sentence for `extra.unread`, if the reply is or may be only a part of the page."""
    if response.status == 206:
        return ["the server sent only a part (HTTP 206)"]
    has_no_length = "partial" in response.flags and isinstance(response, HtmlResponse)
    if has_no_length and not PAGE_END.search(response.text):
        return ["the page came with no length and no closing tag, so it may be cut off"]
    return []


def by_its_bytes(response: Response) -> Response:
    """The response as a binary one, if its first bytes are those of a file.

    Scrapy takes a PDF with no control byte for text, and download scripts call anything HTML.
    """
    if isinstance(response, TextResponse) and file_type(response.body):
        kept = {name: getattr(response, name) for name in Response.attributes}
        return Response(**kept)
    return response


def page_suffix(response: Response) -> str:
    if isinstance(response, HtmlResponse):
        return ".html"
    suffix = suffix_of(response.url, "", content_type(response))
    mislabelled = suffix in (".htm", ".html", ".txt") and file_type(response.body)
    return "" if mislabelled else suffix


def _markup(response: Response) -> str:
    if (tags := response.body.count(b"<")) > MAX_TAGS:
        raise UnfitError(f"the page has {tags:,} tags; the limit is {MAX_TAGS:,}")
    return without_end_tags(page_text(response))


def _file(response: Response) -> Result:
    if not response.body:
        raise NhsaError("the answer is empty")
    if isinstance(response, TextResponse):
        text, remarks = page_text(response), []
    else:
        with TextReader() as reader:
            parts = reader.read(f"file{page_suffix(response)}", response.body)
        text = "\n\n".join(part.text for part in parts if part.text)
        remarks = [_remark(part) for part in parts if part.status != "ok"]
        # A picture or a video is fetched for its bytes; a document, for its text.
        is_damaged = any(part.status == "damaged" for part in parts)
        if (is_damaged or file_type(response.body) in DOCUMENTS) and not text.strip():
            kind = NhsaError if any(part.retry for part in parts) else UnfitError
            raise kind(
                f"the file gave no text ({'; '.join(remarks[:MAX_UNREAD]) or 'it is blank'})"
            )
    extra = {"unread": remarks} if remarks else {}
    return Result(content=text, markdown=text_to_markdown(text), extra=extra)


def _remark(part: FileText) -> str:
    """Why a file, or a named file inside an archive, was not read whole."""
    member = part.name.partition("/")[2]
    return f"{part.status}: {part.reason}" + f" ({member})" * bool(member)


def _awaits_script(page: HtmlElement, content: str) -> bool:
    """Whether a page has scripts, and hardly any text or an empty place for an application."""
    has_scripts = page.xpath("//script[not(contains(@type, 'ld+json'))]")
    return bool(has_scripts and (len(content) < _FEW_CHARACTERS or page.xpath(_APPLICATION)))


def _next_page(page: HtmlElement, base: str) -> list[str]:
    """Where the following part is, if the text is split over pages."""
    links = (link for link in page.iter("a") if _NEXT_PAGE.fullmatch(link.text_content()))
    targets = [link.get("href", "") for link in links]
    scripted = ["a page that a script opens"] if any(map(_SCRIPT_CALL.match, targets)) else []
    return _absolute(base, targets)[:1] or scripted


def _main_text(page: HtmlElement, url: str) -> Document:
    for precise in (True, False):  # The precise reading drops toolbars, and sometimes everything.
        found = bare_extraction(
            page,
            url=url,
            favor_precision=precise,
            with_metadata=True,
            include_comments=False,
            include_formatting=True,
            include_images=True,
            include_links=True,
            # Its wider search takes any date on the page, such as a copyright year.
            date_extraction_params={"extensive_search": False, "original_date": True},
        )
        if isinstance(found, Document) and found.text:
            return found
    return Document()


def _facts(page: HtmlElement) -> dict[str, str]:
    """The page's `meta` elements that have a value, by name in lower case."""
    return {
        name.lower(): value
        for meta in page.iter("meta")
        if (name := meta.get("name") or meta.get("property"))
        and (value := clean(meta.get("content", "")))
    }


def _published(facts: Mapping[str, str]) -> str | None:
    given = facts.get("pubdate") or facts.get("article:published_time", "")
    if ":" in given:
        with suppress(ValueError):
            return datetime.fromisoformat(given).isoformat()
    return find_date(given) or None


def _absolute(base: str, targets: Iterable[str]) -> list[str]:
    urls: dict[str, None] = {}
    for target in dict.fromkeys(target.strip() for target in targets):
        with suppress(ValueError):
            url = urldefrag(urljoin(base, target)).url
            if target[:1] not in ("", "#") and urlsplit(url).scheme in ("http", "https"):
                urls[url] = None
    return list(urls)[:MAX_LINKS]


def _tidy(text: str, gap: str) -> str:
    return re.sub(r"\n\s*\n", gap, text).strip()
