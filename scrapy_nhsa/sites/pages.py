"""Keeps the page that an article was read from, and reads a kept page again."""

from urllib.parse import urlsplit

from scrapy.http import Response

from scrapy_nhsa.archive.model import Page
from scrapy_nhsa.archive.pages import load_page, save_page
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.documents.html.text import LayoutError, content_type, decode_page
from scrapy_nhsa.jcms.articles import PARSER_VERSION, Article, parse_article
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.storage.files import FileStore


def keep_page(
    store: DocumentStore,
    files: FileStore,
    id: str,
    response: Response,
    article: Article,
    site: Site,
) -> Page:
    """Keep the page, unless the one already kept says the same.

    A page may differ at every visit, as by a counter, and the archive must not grow by that.
    """
    last = store.get(id)
    if last and (kept := last.document.page) and (data := load_page(files, kept)):
        page: Page = {**kept, "url": response.url, "home": site.home}
        if data == response.body or _reads_as(article, page, data):
            return as_read(page, article)
    path, sha256 = save_page(files, id, response.body)
    return Page(
        url=response.url,
        path=path,
        sha256=sha256,
        size=len(response.body),
        content_type=content_type(response),
        home=site.home,
        parser=PARSER_VERSION,
        fingerprint=article.fingerprint,
    )


def parse_page(page: Page, data: bytes) -> Article:
    """Read a kept page as the crawl would. Raises LayoutError."""
    address = urlsplit(page["url"])
    site = Site(page["home"], f"{address.scheme}://{address.netloc}")
    return parse_article(decode_page(data, page["content_type"]), url=page["url"], site=site)


def as_read(page: Page, article: Article) -> Page:
    """Note on a kept page that today's parser has read it."""
    return {**page, "parser": PARSER_VERSION, "fingerprint": article.fingerprint}


def _reads_as(article: Article, page: Page, data: bytes) -> bool:
    try:
        return parse_page(page, data) == article
    except LayoutError:
        return False
