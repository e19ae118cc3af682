"""An article's page: its facts, its body, and the files and pictures that it links to."""

import re
from dataclasses import dataclass

from lxml.html import HtmlElement

from scrapy_nhsa.archive.revisions import fingerprint
from scrapy_nhsa.documents.html.body import Body, as_shown, read_body, tidy
from scrapy_nhsa.documents.html.signature import read_date
from scrapy_nhsa.documents.html.text import LayoutError, clean, clean_field, find_date, parse_html
from scrapy_nhsa.documents.model import BodyTable
from scrapy_nhsa.jcms.baseline import baseline_text
from scrapy_nhsa.jcms.layout import find_body, find_zoom, has_too_many_tags, meta
from scrapy_nhsa.sites.urls import Site, file_name, is_file, is_picture, known_suffix

PARSER_VERSION = 2
"""Raise it whenever a page comes to be read differently, or that would count as a revision."""

# A page of pictures may carry this many characters of caption, and still not be the policy.
_CAPTION_LENGTH = 200
# Lines that say nothing of their own: "文件下载链接：", "附件：1.", and the agency's fraud hotline.
_FILLER = re.compile(r".{0,12}[:：][\W\d]*|(附件)?[\W\d]*|.{0,60}举报电话.{0,80}")
# Attachments may stand below the body. Those in the site's own frame belong to no article.
_LINKS_BELOW = """following::a[@href][not(ancestor::footer or ancestor::nav
    or ancestor::div[contains(@class, 'foot') or contains(@id, 'foot')])]"""


@dataclass(frozen=True, slots=True)
class FileLink:
    url: str
    name: str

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


def parse_article(html: str, *, url: str, site: Site) -> Article:
    """Raise LayoutError if the body is missing or blank, so that no error page is a document."""
    page, body = find_body(html)
    facts = _facts(page)
    heading = page.xpath("string(//*[contains(@class, 'atricle-title')])")  # So spelled.
    dateline = page.xpath("string(//*[contains(@class, 'wzy-rq')])")
    title = meta(page, "ArticleTitle") or clean(heading) or facts.get("名称", "")
    day = find_date(f"{facts.get('发布日期', '')}; {meta(page, 'PubDate')}; {dateline}")

    shown = as_shown(body)
    tidy(body)  # Files count even where they are hidden: a script may show them.
    _link_media(body)
    anchors = [*body.iter("a"), *body.xpath(_LINKS_BELOW)]
    _resolve([*anchors, *body.iter("img")], url, site)
    images = _images(body)
    attachments = _attachments(anchors, images)
    has_prose = _has_prose(body, images) and _has_prose(shown, images)
    read = _read(shown, url, site)
    if not (read.text or images or attachments):
        read = read_body(body)  # All its text waits for a script, or is the closing line.
    if not (read.text or images or attachments):
        raise LayoutError("the article's body (div#zoom) is blank")
    return Article(
        title=title,
        category=meta(page, "ColumnName"),
        index=facts.get("索引号", ""),
        document_number=facts.get("发文字号", ""),
        publish_date=day,
        issuer=facts.get("发文机关") or facts.get("发布机构", ""),
        signed_date=read_date(facts.get("成文日期", "")),
        text=read.text,
        markdown=read.markdown,
        tables=read.tables,
        fingerprint=_fingerprint(html, body),
        attachments=attachments,
        images=images,
        text_files=() if has_prose else _text_files(attachments),
    )


def file_article(link: FileLink) -> Article:
    """The article of a list row that links straight to a file."""
    return Article(attachments=(link,), text_files=_text_files((link,)))


def _fingerprint(html: str, body: HtmlElement) -> str:
    """The checksum of `#zoom` as release 0.1.0 found it, cut short or not; else that of `body`."""
    if (zoom := find_zoom(parse_html(html))) is not None:
        tidy(body := zoom)
        _link_media(body)
    return fingerprint(baseline_text(body))


def _facts(page: HtmlElement) -> dict[str, str]:
    """The table above the body. Its values share their classes, so they go by their labels."""
    return {
        clean(label.text_content()).rstrip(":："): clean_field(label.getnext().text_content())
        for label in page.find_class("mu-tit-hui")
        if isinstance(label.getnext(), HtmlElement)
    }


def _read(shown: HtmlElement, page_url: str, site: Site) -> Body:
    _link_media(shown)
    _resolve([*shown.iter("a", "img")], page_url, site)
    _images(shown)
    return read_body(shown)


def _link_media(body: HtmlElement) -> None:
    """Make a link of each player, so that a page with only a film is not blank."""
    for player in list(body.iter("video", "audio", "embed", "iframe")):
        if source := player.xpath("string(descendant-or-self::*/@src)"):
            player.clear(keep_tail=True)
            player.tag, player.text = "a", source.rpartition("/")[2] or source
            player.set("href", source)


def _resolve(elements: list[HtmlElement], page_url: str, site: Site) -> None:
    """Make addresses absolute, and drop those that are none, such as `javascript:`."""
    for element in elements:
        name = "src" if element.tag == "img" else "href"
        written = element.attrib.pop(name, "").strip()
        if written and not written.startswith("#") and (url := site.resolve(written, page_url)):
            element.set(name, url.replace("(", "%28").replace(")", "%29"))  # For Markdown's sake.


def _images(body: HtmlElement) -> tuple[FileLink, ...]:
    """The body's pictures at full size: a thumbnail stands inside a link to the original."""
    found: dict[str, FileLink] = {}
    for image in list(body.iter("img")):
        target = image.xpath("string(ancestor::a/@href)", smart_strings=False)
        url = target if is_picture(target) else image.get("src")
        label = clean(image.attrib.pop("title", "")) or clean(image.attrib.pop("alt", ""))
        if not url or "/module/jslib/" in url:  # The editor puts its icons before attachments.
            image.drop_tree()
            continue
        image.attrib.clear()
        image.set("src", url)
        found.setdefault(url, FileLink(url, label or file_name(url)))
    return tuple(found.values())


def _attachments(anchors: list[HtmlElement], images: tuple[FileLink, ...]) -> tuple[FileLink, ...]:
    pictures = {image.url for image in images}
    names: dict[str, str] = {}
    previous = None
    for anchor in anchors:
        url, label = anchor.get("href"), anchor.text_content()
        if not url or url in pictures or not (url in names or is_file(url, label)):
            continue
        # The editor splits one name over adjacent links when its styling changes.
        adjacent = previous is not None and previous.getnext() is anchor and not previous.tail
        if not names.get(url, "").strip():
            names[url] = label
        elif adjacent and label != names[url]:
            names[url] += label
        previous = anchor
    return tuple(FileLink(url, clean(name) or file_name(url)) for url, name in names.items())


def _has_prose(body: HtmlElement, images: tuple[FileLink, ...]) -> bool:
    lines = baseline_text(body, links=False).splitlines()
    length = sum(len(line) for line in lines if not _FILLER.fullmatch(line))
    return length > (_CAPTION_LENGTH if images else 0)


def _text_files(attachments: tuple[FileLink, ...]) -> tuple[FileLink, ...]:
    return tuple(link for link in attachments if link.suffix == ".txt")


def is_challenge(html: str) -> bool:
    """Whether a page is only scripts: what a firewall sends to make a client prove itself."""
    if has_too_many_tags(html):
        return False
    page = parse_html(html)
    shown = "//text()[normalize-space()][not(ancestor::script or ancestor::style"
    shown += " or ancestor::title or ancestor::noscript)] | //img | //*[@id='zoom']"
    return page.find(".//script") is not None and not page.xpath(shown)


def is_web_page(body: bytes) -> bool:
    """Whether a download is a web page. Word and Excel files saved as HTML are not."""
    head = body[:2048].lower()
    opens_as_html = re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|script)", head)
    return bool(opens_as_html) and b"urn:schemas-microsoft-com" not in head
