"""The public name of `sites.politeness.PolitenessMiddleware`."""

from scrapy_nhsa.sites.politeness import PolitenessMiddleware as PolitenessMiddleware
