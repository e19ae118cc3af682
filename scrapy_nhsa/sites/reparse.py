"""Reads the archive's kept pages again with today's parser, without asking the site."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.model import IMPORTED, Document, DocumentError, Record
from scrapy_nhsa.archive.pages import load_intact
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.documents.html.text import LayoutError
from scrapy_nhsa.sites.articles import ArticleReader, FileLink
from scrapy_nhsa.sites.documents import assemble
from scrapy_nhsa.sites.downloads import Download, save_embedded
from scrapy_nhsa.sites.links import Link
from scrapy_nhsa.sites.pages import as_read, parse_page
from scrapy_nhsa.storage.files import FileStore

ReparseResult = Literal["amended", "unchanged", "no_page", "withdrawn", "failed"]

_MEND = "run `scrapy nhsa verify --repair`"


@dataclass(frozen=True, slots=True)
class Reparsed:
    """The outcome of parsing one kept page again."""

    id: str
    outcome: ReparseResult
    reason: str = ""
    """Why it `failed`. The archived copy then stays as it was."""


def reparse(
    store: DocumentStore, files: FileStore, where: Filter, read: ArticleReader, limit: int
) -> Iterator[Reparsed]:
    """Amend each document that today's parser reads differently. A crawl may run meanwhile.

    An embedded file is saved if it has at most `limit` bytes.
    """
    for known in sorted(store.known(where)):  # Not `documents`, whose order a new date would move.
        if (record := store.get(known.id)) and record.site != IMPORTED:
            try:
                yield Reparsed(record.id, _reparse(record, store, files, read, limit))
            except (DocumentError, LayoutError) as error:
                yield Reparsed(record.id, "failed", str(error))


def _reparse(
    record: Record, store: DocumentStore, files: FileStore, read: ArticleReader, limit: int
) -> ReparseResult:
    old = record.document
    if record.withdrawn:
        return "withdrawn"
    if not old.page:
        return "no_page"
    if (data := load_intact(files, old.page)) is None:
        raise DocumentError(f"its kept page {old.page['path']} is lost or altered; {_MEND}")
    article = parse_page(old.page, data, partial(read, title=old.title))
    saved = {
        link: _stored(link, old, files, limit, read=link in article.text_files)
        for link in (*article.attachments, *article.images)
    }
    new = assemble(old.id, Link.of(old), article, saved)
    new = replace(new, crawled_at=old.crawled_at, page=as_read(old.page, article))
    return "amended" if store.amend(record, new) else "unchanged"


def _stored(
    link: FileLink, document: Document, files: FileStore, limit: int, *, read: bool
) -> Download:
    """The archived copy of a file that the page links to, with its text if `read`."""
    if link.embedded:
        return save_embedded(link, files, document.id, limit)
    if not (file := next((x.copy() for x in document.files if x["url"] == link.url), None)):
        return Download.missing(link, f"no crawl has asked for it yet; {_MEND}")
    file["name"] = link.name
    if not (read and file["path"]):
        return Download(file)
    if files.condition(file) != "sound":
        raise DocumentError(f"its file {file['path']} is lost or altered; {_MEND}")
    return Download.with_text(file, files.get(file["path"]))
