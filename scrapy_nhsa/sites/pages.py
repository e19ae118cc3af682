"""Keeps the page that an article was read from, and reads a kept page again."""

from urllib.parse import urlsplit

from scrapy.http import Response

from scrapy_nhsa.archive.model import Page
from scrapy_nhsa.archive.pages import load_intact, save_page
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.documents.html.text import LayoutError, content_type, decode_page
from scrapy_nhsa.sites.articles import PARSER_VERSION, Article, ArticleReader
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import FileStore


def keep_page(
    store: DocumentStore,
    files: FileStore,
    id: str,
    response: Response,
    article: Article,
    site: Site,
    read: ArticleReader,
) -> Page:
    """Keep the page, unless the one already kept says the same.

    A page may differ at every visit, as by a counter, and the archive must not grow by that.
    """
    page = Page(
        url=response.url,
        path="",
        sha256="",
        size=len(response.body),
        content_type=content_type(response),
        home=site.home,
        parser=PARSER_VERSION,
        fingerprint=article.fingerprint,
    )
    if site.body is not None:
        page["body"] = site.body
    page = as_read(page, article)
    last = store.get(id)
    if last and (kept := last.document.page) and (data := load_intact(files, kept)):
        same: Page = {**page, "path": kept["path"], "sha256": kept["sha256"], "size": kept["size"]}
        same["content_type"] = kept["content_type"]
        before = article if data == response.body else _reading(same, data, read)
        if before == article:
            return same
        if before and article.indirect and kept["parser"] != PARSER_VERSION:
            # What the kept page lacks was not missed by its parser: the site has added it.
            page["indirect"] = [url for url in article.indirect if url in before.indirect]
    page["path"], page["sha256"] = save_page(files, id, response.body)
    return page


def parse_page(page: Page, data: bytes, read: ArticleReader) -> Article:
    """Read a kept page as the crawl would. Raises LayoutError."""
    address = urlsplit(page["url"])
    site = Site(page["home"], f"{address.scheme}://{address.netloc}", body=page.get("body"))
    return read(decode_page(data, page["content_type"]), url=page["url"], site=site)


def as_read(page: Page, article: Article) -> Page:
    """Note on a kept page that today's parser has read it."""
    page = {**page, "parser": PARSER_VERSION, "fingerprint": article.fingerprint}
    return {**page, "indirect": [*article.indirect]} if article.indirect else page


def _reading(page: Page, data: bytes, read: ArticleReader) -> Article | None:
    try:
        return parse_page(page, data, read)
    except LayoutError:
        return None
