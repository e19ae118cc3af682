"""Where a hit stands, and words as people really type them. All documents are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.search.query import numerals
from scrapy_nhsa.archive.validity.dates import read_number
from tests.support.annexes import pdf, xlsx, zipped
from tests.support.installations import Installation

LAW = "第八条 骗保的，予以通报。\n" + "其他事项。" * 40
LAW += (
    "\n第九条 有下列情形的：\n（一）骗取医保基金的，依照\n第八条的规定，并处2倍罚款。\n附件\n名单"
)


def places(archive, words):
    hit = archive.index.search(words, near=True).hits[0]
    return [(each.attachment, each.place) for each in hit.snippets]


def test_the_snippet_is_the_article_with_most_of_the_words(archive):
    archive.add(1, content=LAW)
    assert places(archive, "通报") == [("", "第八条")]
    assert places(archive, "骗保被抓到罚几倍") == places(archive, "骗保 罚款") == [("", "第九条")]
    assert places(archive, "名单") == [("", "")]


def test_a_file_names_its_sheet_and_row_or_its_page(archive, tmp_path, capsys):
    files = {
        "甲.zip": zipped({"表.xlsx": xlsx([["药品", "价格"], [], ["甲药", 1], ["乙药", 2]])}),
        "乙.pdf": pdf("总则", "第三条 开始", "接上页的丙药"),
        "丙.csv": "药品,价格\n\n丁药,3\n".encode(),
    }
    id = archive.add(1, files=files)
    assert places(archive, "乙药") == [("甲.zip/表.xlsx", "西药 第4行")]
    assert places(archive, "总则") == [("乙.pdf", "第1页")]
    assert places(archive, "丙药") == [("乙.pdf", "第三条（第3页）")]
    assert places(archive, "丁药") == [("丙.csv", "第3行")]
    Installation(tmp_path).command("cite", id, "--at", "乙药")
    assert "通知, 甲.zip/表.xlsx 西药 第4行[EB/OL]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "near"),
    [
        ("第11批", False),
        ("第11批集采", True),
        ("示例保险法", False),
        ("《中华人民共和国示例保险法》", False),
        ("国家医保局令第5号", False),
        ("国家医保局第5号令", False),
        ("（国家医疗保障局令第5号）。", False),
        ("人流", True),
        ("自费 门槛费", True),
    ],
)
def test_words_as_people_type_them_find_the_document_first(archive, words, near):
    text = "第十一批药品集中带量采购。人工流产的个人负担不计入起付标准。"
    facts = {"title": "中华人民共和国示例保险法", "document_number": "国家医疗保障局令第5号"}
    id = archive.add(1, content=text, **facts)
    archive.add(
        2, title="关于适用示例保险法的决定", content="第十二批集采。国家医疗保障局令第6号。"
    )
    assert archive.find(words, near=near)[:1] == [id]


@given(st.integers(1, 99))
def test_an_ordinal_is_the_same_in_figures_and_in_words(number):
    figures, words = numerals(f"第{number}批")
    assert read_number(words[1:-1]) == number
    assert numerals(words) == [words, figures]


def test_a_policy_with_long_attachments_is_neither_cut_nor_put_under_its_explanation(archive):
    annex = {"附件.txt": ("其他内容。" * 20_000 + "甲药限于门诊使用").encode()}
    policy = archive.add(1, title="示例用药管理办法", files=annex)
    explainer = archive.add(2, 105, title="《示例用药管理办法》解读", content="甲药限于门诊使用")
    for number in range(3, 80):
        archive.add(number, content=f"甲药。{'无关。' * 60}限于。{'无关。' * 60}门诊使用。")
    assert archive.find("甲药限于门诊") == [policy, explainer]
    assert archive.find("甲药是不是限于门诊使用", near=True)[:2] == [policy, explainer]
