"""Makes a document of a list's link, its page and the page's files."""

from collections.abc import Mapping

from scrapy_nhsa.archive.model import Document
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.documents.html.markdown import text_to_markdown
from scrapy_nhsa.documents.html.signature import find_signature
from scrapy_nhsa.sites.articles import Article, FileLink
from scrapy_nhsa.sites.downloads import Download
from scrapy_nhsa.sites.links import Link


def link_document(id: str, link: Link, target: str) -> Document:
    """The document of a row that leads to another site, or to a whole column: only its link."""
    article = Article(title=link.title or link.url, markdown=f"<{target}>")
    return assemble(id, link, article, {})


def assemble(id: str, link: Link, article: Article, saved: Mapping[FileLink, Download]) -> Document:
    """The page has the last word, unless it yields to the row. Each fills the other's gaps."""
    text, markdown = article.text, article.markdown
    if article.text_files:
        text = "\n\n".join(saved[file].text for file in article.text_files).strip()
        markdown = f"{markdown}\n\n{text_to_markdown(text)}".strip()
    title, day = article.title or link.title, article.publish_date or link.publish_date
    if article.yields_to_row:
        stem = link.title.rstrip(".…")
        is_cut_short = stem != link.title and stem[:-1] in title
        title, day = title if is_cut_short else link.title or title, link.publish_date or day
    signature = find_signature(text)
    return Document(
        id=id,
        url=link.url,
        category=link.category or article.category,
        column_id=link.column_id,
        title=title,
        index=article.index or link.index,
        document_number=article.document_number or link.document_number,
        publish_date=day,
        crawled_at=now().isoformat(timespec="seconds"),
        content=text,
        markdown=markdown,
        text_source="none" if not text else "attachment" if article.text_files else "page",
        attachments=[saved[file].file for file in article.attachments],
        images=[saved[file].file for file in article.images],
        issuer=article.issuer or signature.issuer,
        signed_date=article.signed_date or signature.signed_date,
        tables=[] if article.text_files else list(article.tables),
    )
