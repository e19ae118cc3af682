"""An article's page: its facts, its body, and the files and pictures that it links to."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Protocol

from lxml import etree
from lxml.html import Element, HtmlElement

from scrapy_nhsa.documents.html.body import as_shown, read_body, tidy, to_text
from scrapy_nhsa.documents.html.images import source_of
from scrapy_nhsa.documents.html.links import files_in_code, target_of, viewed_file
from scrapy_nhsa.documents.html.text import LayoutError, clean
from scrapy_nhsa.documents.model import BodyTable
from scrapy_nhsa.sites.embedded import Embedded, embedded_file
from scrapy_nhsa.sites.urls import Site, file_name, is_file, is_picture, known_suffix

PARSER_VERSION = 4
"""Raise it whenever a page comes to be read differently, or that would count as a revision."""

NEXT_PAGE = "<!--scrapy-nhsa: the next page-->"
"""Stands between the pages of one article, which are kept as one."""

# A page of pictures may carry this many characters of caption, and still not be the policy.
_CAPTION_LENGTH = 200
# Lines that say nothing of their own: "文件下载链接：", "附件：1.", and the agency's fraud hotline.
_FILLER = re.compile(r".{0,12}[:：][\W\d]*|(附件)?[\W\d]*|.{0,60}举报电话.{0,80}")
# Attachments may stand below the body. Those in the site's own frame belong to no article.
_BELOW = etree.XPath("""following::*[not(ancestor-or-self::footer or ancestor-or-self::nav
    or ancestor-or-self::div[contains(@class, 'foot') or contains(@id, 'foot')])]""")
_PLAYERS = ("video", "audio", "embed", "object", "iframe")
_SOURCE = """string((descendant-or-self::*/@*[name()='src' or name()='data' or name()='data-src']
    | .//param[contains('src url file movie SRC URL FILE', @name)]/@value)
    [normalize-space() and not(starts-with(., 'about:'))])"""
_ICON = re.compile(
    r"(?i)/module/jslib/|/fileTypeImages/|/sysimage/|/(?:icon_?\w{2,5}|pdf|docx?|xlsx?)\.(?:gif|png)$"
)


@dataclass(frozen=True, slots=True)
class FileLink:
    """A link from an article to an attachment or a picture."""

    url: str
    name: str
    embedded: Embedded | None = field(default=None, repr=False)
    """What the page holds of a file that has no web address."""

    @property
    def suffix(self) -> str:
        return known_suffix(file_name(self.url)) or known_suffix(self.name)


@dataclass(frozen=True, slots=True)
class Article:
    """What a page says. A field that it lacks is empty."""

    title: str = ""
    category: str = ""
    index: str = ""
    document_number: str = ""
    publish_date: str = ""
    issuer: str = ""
    signed_date: str = ""
    text: str = ""
    markdown: str = ""
    tables: tuple[BodyTable, ...] = ()
    fingerprint: str = ""
    """A checksum of the wording, on which all versions of the parser agree."""
    attachments: tuple[FileLink, ...] = ()
    images: tuple[FileLink, ...] = ()
    text_files: tuple[FileLink, ...] = ()
    """The `.txt` attachments that hold the text, when the body has none of its own."""
    indirect: tuple[str, ...] = ()
    """The URLs of the files that no plain address names, and of the placeholders for them."""
    yields_to_row: bool = False
    """Whether the list's title and date are to be believed over these."""
    further_pages: tuple[str, ...] = ()
    """Where its text goes on."""


class ArticleReader(Protocol):
    """Reads a page, to which a list gave that `title`. Raises LayoutError if it is no article."""

    def __call__(self, html: str, *, url: str, site: Site, title: str = "") -> Article: ...


def article_of(
    body: HtmlElement,
    *,
    url: str,
    site: Site,
    around: list[HtmlElement] | None = None,
    fingerprint: Callable[[HtmlElement], str] = lambda body: "",
) -> Article:
    """What a page's body holds, and the files `around` it or else below it.

    `fingerprint` is given the body once it is tidy, and otherwise unchanged. The caller adds the
    page's facts. Raises LayoutError if the body is blank.
    """
    shown, below = as_shown(body), _BELOW(body) if around is None else around
    coded = _links_in_code([*body.iter("*"), *below])
    checksum = fingerprint(tidy(body))
    addresses = _Addresses(url, site)
    for each in (body, shown):  # Files count even where they are hidden: a script may show them.
        _link_players(each)
        addresses.resolve([*each.iter("a", "img")])
    others = [*(each for each in below if each.tag == "a"), *coded]
    addresses.resolve(others)
    images = _images(body, addresses)
    _images(shown, addresses)
    attachments = _attachments([*body.iter("a"), *others], images, addresses)
    text_files = _text_files(attachments)
    if text_files and _has_prose(body, images) and _has_prose(shown, images):
        text_files = ()
    read = read_body(shown)
    if not (read.text or images or attachments):
        read = read_body(deepcopy(body))  # All its text waits for a script, or is the closing line.
    if not (read.text or images or attachments):
        raise LayoutError("the article's body is blank")
    return Article(
        text=read.text,
        markdown=read.markdown,
        tables=read.tables,
        fingerprint=checksum,
        attachments=attachments,
        images=images,
        text_files=text_files,
        indirect=tuple(sorted({*addresses.embedded, *addresses.replaced})),
    )


def file_article(link: FileLink) -> Article:
    """The article of a list row that links straight to a file."""
    return Article(attachments=(link,), text_files=_text_files((link,)))


def _links_in_code(elements: list[HtmlElement]) -> list[HtmlElement]:
    """A link for each document that only a script, or a viewer's attribute, names."""
    links = []
    for element in elements:
        for address, label in files_in_code(element):
            links.append(Element("a", href=address))
            links[-1].text = label
    return links


def _link_players(body: HtmlElement) -> None:
    """Make a link of each player and frame, so that a page with only a film is not blank."""
    for player in list(body.iter(*_PLAYERS)):
        if source := player.xpath(_SOURCE):
            is_document = player.get("type", "").lower() in ("application/pdf", "application/ofd")
            # The parser lets an `embed`, which has no end tag, hold all that follows it.
            following = (player.text, [*player]) if player.tag == "embed" else (None, [])
            link = Element("a", href=source, **({"download": ""} if is_document else {}))
            link.text = "" if _is_data(source) else source.rpartition("/")[2] or source
            link.tail = following[0]
            player.clear(keep_tail=True)
            player.extend([link, *following[1]])
            player.tag = "span"
    etree.strip_tags(body, "span")


def _is_data(text: str) -> bool:
    return text.lstrip()[:5].lower() == "data:"


class _Addresses:
    """Resolves a page's links and pictures, and keeps the files that are embedded in them."""

    def __init__(self, page_url: str, site: Site) -> None:
        self._page_url, self._site = page_url, site
        self.embedded: dict[str, Embedded] = {}
        self.replaced: set[str] = set()
        """The URLs of placeholders, and of the pictures that take their place."""

    def resolve(self, elements: list[HtmlElement]) -> None:
        """Make addresses absolute, and drop those that are none. A viewer stands for its file."""
        for element in elements:
            name = "src" if element.tag == "img" else "href"
            written = source_of(element, self._is_own) if name == "src" else target_of(element)
            plain = element.attrib.pop(name, "").strip()
            url = self._web_url(written) or self._embed(written, element)
            if name == "src" and written != plain:
                self.replaced.update(filter(None, (url, self._web_url(plain))))
            elif name == "href" and url and (file := viewed_file(url)):
                url = self._web_url(file) or url
                element.set("download", "")
            if url:
                element.set(name, url)

    def link(self, url: str, label: str) -> FileLink:
        name = "" if _is_data(label) else clean(label)
        return FileLink(url, name or file_name(url), self.embedded.get(url))

    def _is_own(self, written: str) -> bool:
        return self._site.fetches_file(self._web_url(written))

    def _web_url(self, written: str) -> str:
        url = written and not _is_data(written) and self._site.resolve(written, self._page_url)
        return url.replace("(", "%28").replace(")", "%29") if url else ""  # For Markdown's sake.

    def _embed(self, written: str, element: HtmlElement) -> str:
        name = element.get("download", "")
        if not (file := embedded_file(written, name, is_picture=element.tag == "img")):
            return ""
        self.embedded[file.url] = file
        element.set("download", name)
        return file.url


def _images(body: HtmlElement, addresses: _Addresses) -> tuple[FileLink, ...]:
    """The body's pictures at full size: a thumbnail stands inside a link to the original."""
    found: dict[str, FileLink] = {}
    for image in list(body.iter("img")):
        target = [*filter(None, (each.get("href") for each in image.iterancestors("a")))]
        url = target[-1] if target and is_picture(target[-1]) else image.get("src")
        label = clean(image.attrib.pop("title", "")) or image.attrib.pop("alt", "")
        if not url or _ICON.search(url):  # Editors put their icons before attachments.
            image.drop_tree()
            continue
        image.attrib.clear()
        image.set("src", url)
        found.setdefault(url, addresses.link(url, label))
    return tuple(found.values())


def _attachments(
    anchors: list[HtmlElement], images: tuple[FileLink, ...], addresses: _Addresses
) -> tuple[FileLink, ...]:
    pictures = {image.url for image in images}
    names: dict[str, str] = {}
    previous = None
    for anchor in anchors:
        url, label = anchor.get("href"), anchor.text_content()
        if not url or url in pictures:
            continue
        if not (url in names or "download" in anchor.attrib or is_file(url, label)):
            continue
        # The editor splits one name over adjacent links when its styling changes.
        adjacent = previous is not None and previous.getnext() is anchor and not previous.tail
        if not names.get(url, "").strip():
            names[url] = label
        elif adjacent and label != names[url]:
            names[url] += label
        previous = anchor
    return tuple(addresses.link(url, name) for url, name in names.items())


def _has_prose(body: HtmlElement, images: tuple[FileLink, ...]) -> bool:
    etree.strip_elements(unlinked := deepcopy(body), "a", with_tail=False)
    lines = to_text(unlinked).splitlines()
    length = sum(len(line) for line in lines if not _FILLER.fullmatch(line))
    return length > (_CAPTION_LENGTH if images else 0)


def _text_files(attachments: tuple[FileLink, ...]) -> tuple[FileLink, ...]:
    return tuple(link for link in attachments if link.suffix == ".txt")
