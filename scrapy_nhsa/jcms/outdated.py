"""The public name of `sites.outdated.OutdatedListMiddleware`."""

from scrapy_nhsa.sites.outdated import OutdatedListMiddleware as OutdatedListMiddleware
