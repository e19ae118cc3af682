"""Several sites in one archive. Every document here is made up."""

import pytest

from scrapy_nhsa.archive.filters import Filter, FilterError
from tests.support.storage import made_up_document

RULES = "门诊统筹管理办法"
TEXT = "第一条 为做好门诊保障，制定本办法。第二条 报销比例为六成。第三条 本办法由医保部门解释。"


def put(archive, site, number, title, content=TEXT, day="2020-01-10", **facts):
    facts = {"document_number": "", "index": "", "url": f"http://{site}.test/{number}", **facts}
    document = made_up_document(
        number, id=f"{site}_{number}", title=title, content=content, publish_date=day, **facts
    )
    archive.store.put(document, spider=site)
    return document.id


def repeal(archive, site, cited, **facts):
    text = f"本通知自印发之日起施行，{cited}同时废止。"
    return put(archive, site, 99, "关于清理文件的通知", text, "2023-05-01", **facts)


def test_a_search_shows_the_site_and_filters_by_it(archive):
    for site in ("nhsa", "jin", "lu"):
        put(archive, site, 1, f"{site} 示例通知")
    assert {hit.site for hit in archive.index.search("门诊").hits} == {"nhsa", "jin", "lu"}
    assert sorted(archive.find("门诊", Filter.parse(sites=["jin，lu"]))) == ["jin_1", "lu_1"]
    with pytest.raises(FilterError, match="no site 'jn'; it has: nhsa, jin, lu"):
        archive.find("门诊", Filter.parse(sites=["jn"]))


@pytest.mark.parametrize(
    ("own", "cited"),
    [
        ({}, f"《{RULES}》"),
        ({"issuer": "省医疗保障局"}, f"《{RULES}》"),
        ({"document_number": "市医保发〔2020〕1号"}, f"《{RULES}》（市医保发〔2020〕1号）"),
    ],
)
def test_a_repeal_stays_with_its_issuer(archive, own, cited):
    ours, _ = (put(archive, site, 1, RULES, **own) for site in ("jin", "lu"))
    put(archive, "nhsa", 1, RULES, "第一条 全国另有规定。", issuer="国家医疗保障局")
    repeal(archive, "jin", cited, issuer=own.get("issuer", ""))
    assert archive.index.validities().lapsed == {ours}
    assert archive.index.original("lu_1") is None


def test_a_province_does_not_repeal_a_national_text_that_it_has_reposted(archive):
    facts = {"document_number": "医保发〔2020〕1号", "issuer": "国家医疗保障局"}
    for site in ("nhsa", "jin"):
        put(archive, site, 1, RULES, **facts)
    repeal(archive, "jin", f"《{RULES}》", issuer="山西省医疗保障局")
    assert not archive.index.validities().lapsed


@pytest.mark.parametrize(
    "facts", [{"document_number": "医保发〔2020〕1号"}, {"issuer": "省医保局"}]
)
def test_a_reposting_is_the_same_text_and_ends_with_its_original(archive, facts):
    copy = put(archive, "jin", 1, RULES, day="2020-03-01", **facts)
    original = put(archive, "nhsa", 1, RULES, document_number="医保发〔2020〕1号")
    hits = archive.index.search("门诊").hits
    assert {hit.id: hit.same_as for hit in hits} == {original: None, copy: original}
    assert [(x.id, x.relation) for x in archive.index.related(original)] == [(copy, "same_text")]
    repeal(archive, "nhsa", f"《{RULES}》（医保发〔2020〕1号）")
    assert archive.index.validities().lapsed == {original, copy}
