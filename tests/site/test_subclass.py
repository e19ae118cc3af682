from tests.support.checks import assert_complete

SPIDER = """
from scrapy_nhsa.jcms.spider import JcmsSpider

class ProvinceSpider(JcmsSpider):
    name = "province"
    home = "{home}"
    categories = {{104: "政策法规", 105: "政策解读", 109: "通知公告", 110: "建议提案"}}
"""


def test_another_site_is_a_short_subclass_with_its_own_keys(nhsa_project, small_site, redis):
    (nhsa_project.path / "spiders/province.py").write_text(SPIDER.format(home=small_site.url))
    nhsa_project.scrapy("crawl", "province", NHSA_BASE_URL="").succeed()
    assert_complete(nhsa_project, small_site)
    assert redis.scard("spider:province:crawled_urls") == 9 and not redis.keys("spider:nhsa:*")
