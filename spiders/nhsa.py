from types import MappingProxyType

from scrapy_nhsa.jcms.spider import JcmsSpider


class NhsaSpider(JcmsSpider):
    """The National Healthcare Security Administration (国家医疗保障局)."""

    name = "nhsa"
    home = "https://www.nhsa.gov.cn"
    categories = MappingProxyType(
        {104: "政策法规", 105: "政策解读", 109: "通知公告", 110: "建议提案"}
    )
