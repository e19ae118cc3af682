"""An article in the templates of JCMS."""

import re
from dataclasses import replace

from lxml.html import HtmlElement

from scrapy_nhsa.core.text import PAGE_END
from scrapy_nhsa.documents.html.body import tidy
from scrapy_nhsa.documents.html.signature import read_date
from scrapy_nhsa.documents.html.text import clean, clean_field, find_date, meta, parse_html
from scrapy_nhsa.jcms.baseline import baseline_fingerprint
from scrapy_nhsa.jcms.layout import find_body, find_zoom
from scrapy_nhsa.sites.articles import Article, article_of
from scrapy_nhsa.sites.urls import Site

_STRAY_END = re.compile(rf"{PAGE_END.pattern}\s*+(?!</html\s*>|\Z)")


def parse_article(html: str, *, url: str, site: Site, title: str = "") -> Article:
    """Raise LayoutError if the body is missing or blank. The `title` is not needed."""
    page, body = find_body(html)
    facts = _facts(page)
    title = meta(page, "ArticleTitle") or clean(_text_of(page, "atricle-title"))  # So spelled.
    day = find_date(facts.get("发布日期", "")) or find_date(meta(page, "PubDate"))
    day = day or find_date(_text_of(page, "wzy-rq"))
    # The body as release 0.1.0 found it, cut short or not. Only a stray end tag makes that another.
    is_same = body.get("id") == "zoom" and not _STRAY_END.search(html)
    zoom = None if is_same else find_zoom(parse_html(html))

    def fingerprint(tidy_body: HtmlElement) -> str:
        return baseline_fingerprint(tidy_body if zoom is None else tidy(zoom))

    return replace(
        article_of(body, url=url, site=site, fingerprint=fingerprint),
        title=title or facts.get("名称", ""),
        category=meta(page, "ColumnName"),
        index=facts.get("索引号", ""),
        document_number=facts.get("发文字号", ""),
        publish_date=day,
        issuer=facts.get("发文机关") or facts.get("发布机构", ""),
        signed_date=read_date(facts.get("成文日期", "")),
    )


def _text_of(page: HtmlElement, name: str) -> str:
    return str(page.xpath("string(//*[contains(@class, $name)])", name=name))


def _facts(page: HtmlElement) -> dict[str, str]:
    """The table above the body. Its values share their classes, so they go by their labels."""
    return {
        clean(label.text_content()).rstrip(":："): clean_field(label.getnext().text_content())
        for label in page.iterfind(".//*[@class]")
        if "mu-tit-hui" in label.get("class").split() and isinstance(label.getnext(), HtmlElement)
    }
