"""The task extractor `nhsa`: an article of the site, read by the parser that the crawl uses."""

from urllib.parse import urljoin

from scrapy.http import HtmlResponse, Response

from scrapy_nhsa.documents.html.passages import missing_frames
from scrapy_nhsa.documents.html.text import parse_html
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.sites.urls import Site
from scrapy_nhsa.tasks.extract import generic, with_files, with_unread
from scrapy_nhsa.tasks.markup import absolute, markup_of, meta_of, published
from scrapy_nhsa.tasks.model import Result


def nhsa(response: Response) -> Result:
    if not isinstance(response, HtmlResponse):
        return generic(response)
    html, origin = markup_of(response), urljoin(response.url, "/").removesuffix("/")
    article = parse_article(html, url=response.url, site=Site(origin, origin))
    page = parse_html(html)
    meta, files = meta_of(page), {x.url: x.name for x in article.attachments if not x.embedded}
    result = Result(
        title=article.title,
        content=article.text,
        markdown=article.markdown,
        author=meta.get("author") or meta.get("contentsource"),
        publish_time=published(meta) or article.publish_date or None,
        tags=[article.category] if article.category else [],
        images=[image.url for image in article.images if not image.embedded],
        links=absolute(response.url, [*page.xpath("//*[@id='zoom']//a/@href"), *files]),
        extra={
            "index": article.index,
            "document_number": article.document_number,
            "attachments": [],
        },
    )
    unread = [*missing_frames(page.xpath("//*[@id='zoom']//iframe"))]
    if count := sum(bool(x.embedded) for x in (*article.attachments, *article.images)):
        unread.append(f"{count} picture(s) or file(s) have no web address, and are not read.")
    return with_unread(with_files(result, files, result.images), unread)
