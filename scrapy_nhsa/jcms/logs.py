"""The public name of `sites.logs.LogFormatter`."""

from scrapy_nhsa.sites.logs import LogFormatter as LogFormatter
