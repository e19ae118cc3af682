"""What a JCMS site's addresses mean."""

import re
from urllib.parse import urlsplit

from scrapy_nhsa.sites.urls import Site, digest

_ARTICLE = re.compile(r"/art_([0-9]{1,9})_([0-9A-Za-z]{1,40})\.html$")
_COLUMN = re.compile(r"/col/col([0-9]{1,9})/(?:index\.html)?$")


class JcmsSite(Site):
    """A site whose columns and articles are known by the numbers in their URLs."""

    def document_id(self, url: str, column: int) -> str:
        """`104_21472` for an article. Any other address is named by its column and a digest."""
        if self.owns(url) and (found := _ARTICLE.search(urlsplit(url).path)):
            return "_".join(found.groups())
        return f"{column}_{digest(url.removeprefix(self.base))}"

    def article_column(self, url: str) -> int | None:
        found = _ARTICLE.search(urlsplit(url).path)
        return int(found[1]) if found else None

    def listed_column(self, url: str) -> int | None:
        found = _COLUMN.search(urlsplit(url).path)
        return int(found[1]) if found else None
