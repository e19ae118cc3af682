"""The public names for writing a site's spider: `SiteSpider`, `Column` and the paging profiles."""

from scrapy_nhsa.jcms.cursor import Jcms
from scrapy_nhsa.profiles.endpoints import (
    Gkmlpt,
    JcmsXxgk,
    Jpaas,
    JsonList,
    Lonsun,
    TrsSearch,
    UcapQuery,
    UcapSearch,
)
from scrapy_nhsa.profiles.linked import CountDown, NextLink, Numbered, OnePage, Trs, Ucap
from scrapy_nhsa.sites.cursor import Column
from scrapy_nhsa.sites.spider import SiteSpider

__all__ = [
    "Column",
    "CountDown",
    "Gkmlpt",
    "Jcms",
    "JcmsXxgk",
    "Jpaas",
    "JsonList",
    "Lonsun",
    "NextLink",
    "Numbered",
    "OnePage",
    "SiteSpider",
    "Trs",
    "TrsSearch",
    "Ucap",
    "UcapQuery",
    "UcapSearch",
]
