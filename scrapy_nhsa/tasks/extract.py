"""Turns a downloaded page into a result. A task's `platform` picks the extractor."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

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
from scrapy_nhsa.core.text import PAGE_END
from scrapy_nhsa.documents.html.body import as_shown, read_body
from scrapy_nhsa.documents.html.main_body import find_main_body
from scrapy_nhsa.documents.html.markdown import text_to_markdown
from scrapy_nhsa.documents.html.passages import MainText, complete
from scrapy_nhsa.documents.html.text import (
    LayoutError,
    clean,
    content_type,
    page_text,
    parse_html,
)
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.documents.reader import TextReader
from scrapy_nhsa.storage.filenames import suffix_of
from scrapy_nhsa.tasks.errors import UnfitError
from scrapy_nhsa.tasks.markup import MAX_LINKS, absolute, check_size, markup_of, meta_of, published
from scrapy_nhsa.tasks.model import MAX_RESULT_BYTES, Result

Extractor = Callable[[Response], Result | Mapping[str, Any]]

MAX_UNREAD = 20
SETTING = "NHSA_TASK_EXTRACTORS"
RENDERED = "rendered"
"""The flag of a response whose scripts have run."""
_NO_TEXT = "the page has no text; if a script or a frame holds it, submit it with render: true"
_SCRIPTED = "a script may build more of the page's text; submit it with render: true"
_NOT_TEXT = "the body is in pictures or attached files, which were not read"
_FEW_CHARACTERS = 100
_SENTENCE_END = re.compile(r"[。！？]|[.!?](?:\s|$)")
_FILE = re.compile(r"\.(?:pdf|docx?|xlsx?|pptx?|wps|et|ofd|rtf|txt|csv|zip|rar|7z)")
_PICTURES = ".//img[not(@data-src)]/@src | .//img/@data-src | .//graphic/@src"
_MARKED_BODY = "//meta[@name='ContentStart']/parent::*[not(self::head)] | //*[@id='zoom']"
"""How China's government sites mark an article's body."""
_APPLICATION = "//div[@id='app' or @id='root' or @id='__next'][not(normalize-space())]"
_NEXT_PAGE = re.compile(r"(?i)\W*(?:下一?页|next\s+page)\W*")
_SCRIPT_CALL = re.compile(r"(?i)\s*javascript:\s*(?!void)\w")


class Extractors:
    """Reads a response with the extractor of a task's platform, and checks the result."""

    def __init__(self, options: Options) -> None:
        self._by_platform: dict[str, Extractor] = {
            "nhsa": load_object("scrapy_nhsa.jcms.extractor.nhsa")
        }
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
    page = parse_html(markup_of(response))
    meta = meta_of(page)
    base = next(iter(absolute(response.url, page.xpath("//base/@href"))), response.url)
    strip_elements(page, "base", with_tail=False)  # lxml would apply it again, and unchecked.
    links = absolute(base, page.xpath("//a/@href"))
    images = absolute(base, page.xpath(_PICTURES))
    document = _main_text(page, response.url)
    body = deepcopy(document.body)
    strip_tags(body, "ref", "hi")
    strip_elements(body, "graphic", with_tail=False)
    # ArticleTitle and PubDate are prescribed for China's government sites.
    title = meta.get("articletitle") or clean(document.title or page.xpath("string(//title)"))
    text = complete(
        page,
        _tidy(xmltotxt(body, include_formatting=False), "\n"),
        _tidy(document.text or "", "\n\n"),
        title=title,
        base=base,
    )
    if "articletitle" in meta:
        text = _as_a_crawl_reads(text, page, title, base)
    marked = next(iter(page.xpath(_MARKED_BODY)), None)
    files = _files_in(page if marked is None else marked, base)
    pictures = absolute(base, (document.body if marked is None else marked).xpath(_PICTURES))
    if is_attached := marked is not None and bool(files or pictures):
        with suppress(LayoutError):
            shown = as_shown(marked)
            shown.make_links_absolute(base, resolve_base_href=False, handle_failures="discard")
            # With no prose to find, the search for the main text has settled on the toolbar.
            if _is_wordless((own := read_body(shown)).text, files.values()):
                text = replace(text, content=own.text, markdown=own.markdown)
    unread = text.unread + [f"the text goes on at {url}" for url in _next_page(page, base)]
    if not (text.content or is_attached):
        unread.insert(0, _NO_TEXT)
        if not (images or links):
            raise NhsaError("; ".join(unread[:MAX_UNREAD]))
    elif RENDERED not in response.flags and not is_attached and _awaits_script(page, text.content):
        unread.insert(0, _SCRIPTED)
    tags = (tag for given in document.tags or () for tag in re.split("[,，;；、]", given))
    result = Result(
        title=title,
        content=text.content,
        markdown=text.markdown,
        author=document.author or meta.get("author"),
        publish_time=published(meta) or document.date,
        tags=list(dict.fromkeys(filter(None, map(clean, tags)))),
        images=images,
        links=links,
        extra={"unread": unread[:MAX_UNREAD]} if unread else {},
    )
    return with_files(result, files, pictures)


def _as_a_crawl_reads(text: MainText, page: HtmlElement, title: str, base: str) -> MainText:
    """A government's article has the text that the archive would have."""
    with suppress(LayoutError):
        shown = as_shown(find_main_body(deepcopy(page), title).element)
        shown.make_links_absolute(base, resolve_base_href=False, handle_failures="discard")
        if (body := read_body(shown)).text:
            return replace(text, content=body.text, markdown=body.markdown)
    return text


def with_files(result: Result, files: Mapping[str, str], pictures: list[str]) -> Result:
    """The result with the body's `files`, which are names by URL, under `extra.attachments`.

    Where the body is little else, `extra.pictures` has its pictures, and `unread` says so.
    """
    extra = dict(result.extra)
    if files:
        extra["attachments"] = [{"url": url, "name": name} for url, name in files.items()]
    if not ((files or pictures) and _is_wordless(result.content, files.values())):
        return result.model_copy(update={"extra": extra})
    result = result.model_copy(update={"extra": extra | {"pictures": pictures}})
    return with_unread(result, [_NOT_TEXT])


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


def _is_wordless(text: str, names: Iterable[str]) -> bool:
    """Whether a text is a few words with no sentence, apart from these names of files."""
    for name in names:
        text = text.replace(name, "")
    return len(text) < _FEW_CHARACTERS and not _SENTENCE_END.search(text)


def _files_in(body: HtmlElement, base: str) -> dict[str, str]:
    """The names of the documents that `body` links to, by URL."""
    return {
        url: name or url
        for link in body.xpath(".//a[@href]")[:MAX_LINKS]
        for url in absolute(base, [link.get("href")])
        if _FILE.fullmatch(suffix_of(url, name := clean(link.text_content())))
    }


def _file(response: Response) -> Result:
    if not response.body:
        raise NhsaError("the answer is empty")
    if isinstance(response, TextResponse):
        if len(response.body) > MAX_RESULT_BYTES:  # Too large in any encoding.
            check_size(len(response.body))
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
    check_size(len(text.encode()))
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
    return absolute(base, targets)[:1] or scripted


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


def _tidy(text: str, gap: str) -> str:
    return re.sub(r"\n\s*\n", gap, text).strip()
