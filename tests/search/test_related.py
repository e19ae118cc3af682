import csv

import pytest

from tests.support import SHARED, needs_shared
from tests.support.storage import made_up_document

POLICY = "国家医保局 财政部关于印发《【示例】门诊结算管理办法（试行）》的通知"


def related(archive, id):
    return [(each.relation, each.id, *each.via) for each in archive.index.related(id)]


@pytest.mark.parametrize(
    "title",
    [
        "《【示例】门诊结算管理办法（试行）》政策解读",
        "《关于印发【示例】门诊结算管理办法(试行)的通知》的政策解读",
        "《国家医疗保障局关于印发〈【示例】门诊结算管理办法（试行）〉的通知》解读",
        "有关负责人就《【示例】门诊结算管理办法（试行）》答记者问",
        "一图读懂：【示例】门诊结算管理办法（试行）",
        f"{POLICY}政策解读",
        POLICY,
    ],
)
def test_a_policy_and_its_explanation_find_each_other_by_title(archive, title):
    explanation = archive.add(2, 105, title=title)
    archive.index.update()  # The order of arrival does not matter.
    policy = archive.add(1, title=POLICY)
    archive.add(3, title="关于印发《【示例】住院结算管理办法（试行）》的通知")

    assert related(archive, policy) == [("explained_by", explanation, "title")]
    assert related(archive, explanation) == [("explains", policy, "title")]


def test_citations_by_link_number_and_title_in_bodies_and_attachments(any_archive):
    add = any_archive.add
    policy = add(
        1, title=POLICY, document_number="医保发〔2024〕22号", content="医保发〔2024〕22号"
    )
    link = add(2, markdown="见[此文](https://elsewhere.example/art/2026/1/5/art_104_1.html#top)")
    number = add(3, 110, content="我局根据医保发[2024]22号文件办理。")
    annex = "按《【示例】门诊结算\n管理办法（试行）》（医保发〔２０２４〕 22 号）执行"
    both = add(4, 109, files={"a.txt": annex.encode()})
    add(
        5, content="京医保发〔2024〕22号、医保办发〔2024〕22号、医保发〔2024〕222号、[坏](http://[)"
    )

    assert related(any_archive, policy) == [
        ("cited_by", number, "number"),
        ("cited_by", both, "number", "title"),
        ("cited_by", link, "link"),
    ]
    assert related(any_archive, both) == [("cites", policy, "number", "title")]
    add(3, 110, content="不再引用。")
    assert related(any_archive, number) == related(any_archive, "unknown") == []


def test_an_explanation_with_a_headline_explains_the_recent_policy_and_cites_the_old(archive):
    old = archive.add(1, document_number="国发〔2020〕5号", publish_date="2020-03-05")
    recent = archive.add(2, title=POLICY)
    text = "为落实国发〔2020〕5号文件，印发《【示例】门诊结算管理办法（试行）》。"
    explanation = archive.add(3, 105, title="【示例】看门诊更方便了", content=text)

    assert related(archive, explanation) == [
        ("explains", recent, "title"),
        ("cites", old, "number"),
    ]


def test_a_policy_that_links_to_its_explanation(archive):
    explanation = archive.add(2, 105)
    policy = archive.add(1, markdown="[政策解读](/art/2026/1/5/art_105_2.html)")
    assert related(archive, explanation) == [("explains", policy, "link")]


def test_a_title_that_returns_every_year_means_that_years_document(archive):
    earlier = archive.add(1, title=POLICY, publish_date="2025-01-05")
    policy = archive.add(2, title=POLICY)
    explanation = archive.add(3, 105, title=f"《{POLICY}》解读")

    assert related(archive, explanation) == [("explains", policy, "title")]
    assert related(archive, earlier) == []


@needs_shared
def test_the_real_titles_pair_up(archive):
    with (SHARED / "nhsa/rows.tsv").open(encoding="utf-8") as rows:
        for row in csv.DictReader(rows, delimiter="\t", quoting=csv.QUOTE_NONE):
            _, column, number = row["url"].removesuffix(".html").split("_")
            facts = {name: row[name] for name in ("title", "document_number", "publish_date")}
            archive.add(int(number), int(column), **facts)

    pairs = {
        (known.id, each.id)
        for known in archive.store.known()
        for each in archive.index.related(known.id)
        if each.relation == "explains"
    }

    # Model-labelled: all pairs among these rows whose titles name the same policy.
    numbers = """16354:16355 16990:16988 17575:17573 18022:18020 19295:19293 19542:19540
        19592:19590 19933:19931 20493:20494 21829:21827 21909:21907 22143:22141"""
    assert pairs == {(f"105_{pair[:5]}", f"104_{pair[6:]}") for pair in numbers.split()}


def test_a_title_means_the_text_of_the_same_site(archive):
    own = archive.add(1, title="示例门诊统筹办法")
    archive.store.put(made_up_document(2, title="示例门诊统筹办法"), spider="shanxi")
    citing = archive.add(3, content="根据《示例门诊统筹办法》。")
    assert [each.id for each in archive.index.related(citing)] == [own]
