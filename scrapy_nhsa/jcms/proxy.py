"""Tells the site's pages from those that a proxy sends in their place."""

import re
from collections.abc import Sequence

from scrapy import Request
from scrapy.http import Response

from scrapy_nhsa.core.filetypes import file_type
from scrapy_nhsa.core.http import GONE
from scrapy_nhsa.documents.html.text import decode_page
from scrapy_nhsa.engine import HandedBack, run_of
from scrapy_nhsa.jcms.spider import JcmsSpider
from scrapy_nhsa.middlewares import ProxyMiddleware
from scrapy_nhsa.proxies import PoolEmptyError
from scrapy_nhsa.sites.replies import is_challenge, is_web_page
from scrapy_nhsa.sites.spider import SiteSpider

# Each of the CMS's pages and list replies has one of these.
CMS_MARKS = re.compile(r"""<datastore|["'](ArticleTitle|SiteName|zoom)["']""")
# How vendors word an unpaid bill, a missing login or an address that is not on their list.
NOTICE = re.compile(
    r"(?i)proxy|balance|billing|expired|top.?up|subscription|white.?list|quota"
    r"|代理(?:ip|服务)|余额不足|欠费|充值|续费|套餐|白名单"
)
PAGE = re.compile(r"(\.s?html?|/|dataproxy\.jsp)$")
FILE = re.compile(r"(?i)\.(pdf|docx?|xlsx?|pptx?|wps|et|ofd|zip|rar|jpe?g|png|gif)$")


class JcmsProxyMiddleware(ProxyMiddleware):
    """Changes proxy only for a proxy's own faults. A refusal by the site is passed on."""

    site_marks: Sequence[str] = ()
    """Words that only the site's own pages hold and that a redesign keeps, such as its name."""

    def response_is_ban(self, request: Request, response: Response) -> bool | None:
        if not isinstance(self.crawler.spider, JcmsSpider):  # A task, say, for any other site.
            return super().response_is_ban(request, response)
        if self.is_tunnelled(request):  # The certificate vouches for it.
            return False
        if self.is_proxy_error(request, response):
            return super().response_is_ban(request, response)
        if 300 <= response.status < 400:
            target = response.urljoin((response.headers.get("Location") or b"").decode("latin-1"))
            if _host(target) == _host(request.url):
                return False
            return None if self.is_proven(request) else True
        if response.status >= 500:
            return super().response_is_ban(request, response)

        text = decode_page(response.body[:300_000])
        if response.status == 412 or CMS_MARKS.search(text):
            return False
        if any(mark in text for mark in self.site_marks):
            return False
        if is_web_page(response.body) and is_challenge(text):  # The site's firewall.
            return False
        if response.status < 300:
            return self._is_substitute(request, response, text)
        # The site and a proxy may refuse in the same words, but a proven proxy does not refuse.
        if response.status in GONE or self.is_proven(request):
            return False
        return None

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """With no proxy left, end the run so that it can resume, and fail no page."""
        if isinstance(exception, PoolEmptyError) and isinstance(self.crawler.spider, SiteSpider):
            run_of(self.crawler).abort("no_proxy", request.url, str(exception))
            raise HandedBack(str(exception))
        return super().process_exception(request, exception)

    def _is_substitute(self, request: Request, response: Response, text: str) -> bool | None:
        """Whether a 200 with none of the site's marks is the proxy's own; None if in doubt."""
        path = request.url.partition("?")[0]
        if path.endswith("/robots.txt") and re.search(r"(?im)^\s*(user-agent:|sitemap:|#)", text):
            return False
        if not text.strip():
            return None
        if PAGE.search(path):
            return True
        if b"\0" in response.body[:2048] or file_type(response.body):
            return False
        kind = (response.headers.get("Content-Type") or b"text/").lower()
        if not re.match(rb"text/|application/json", kind):
            return False
        if len(text) < 10_000 and NOTICE.search(text):
            return True
        # A text where a file should be: the site's own error page, or a notice in other words.
        unlike_file = is_web_page(response.body) or FILE.search(request.url)
        return None if unlike_file or not self.is_proven(request) else False


def _host(url: str) -> str:
    return re.split(r"[/?#]", url.partition("://")[2])[0].lower()
