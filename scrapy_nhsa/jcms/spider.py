"""The spider of a site that runs JCMS, and whose columns go by their numbers."""

from collections.abc import Mapping
from typing import ClassVar

from scrapy_nhsa.core.options import Options
from scrapy_nhsa.jcms import links, nhsa  # noqa: F401  The codec finds only what is imported.
from scrapy_nhsa.jcms.articles import parse_article
from scrapy_nhsa.jcms.cursor import Jcms
from scrapy_nhsa.jcms.urls import JcmsSite
from scrapy_nhsa.sites.arguments import read_base, read_columns
from scrapy_nhsa.sites.cursor import Column
from scrapy_nhsa.sites.spider import SiteSpider


class JcmsSpider(SiteSpider):
    """The spider of a JCMS site. A subclass gives a `name`, the site's `home` and `categories`."""

    categories: ClassVar[Mapping[int, str]]
    """The columns to read by default: the name of each, by its number."""
    full_reading_days = 0
    read_article = staticmethod(parse_article)

    @classmethod
    def make_site(cls, options: Options) -> JcmsSite:
        return JcmsSite(
            cls.home,
            read_base(options, cls.home),
            hosts=tuple(cls.hosts),
            only_linked=tuple(cls.only_linked),
        )

    @classmethod
    def column_names(cls) -> Mapping[int, str]:
        return {**(nhsa.FURTHER_COLUMNS if cls.home == nhsa.HOME else {}), **cls.categories}

    @classmethod
    def choose_columns(cls, text: str) -> list[int]:
        return read_columns(text, cls.categories, cls.column_names())

    @classmethod
    def column(cls, number: int) -> Column:
        return Column(cls.column_names().get(number, ""), f"/col/col{number}/index.html", Jcms())
