"""The spider of a site that runs JCMS."""

from scrapy_nhsa.sites.spider import SiteSpider


class JcmsSpider(SiteSpider):
    """A subclass gives a `name`, the site's `home` and its `categories`."""
