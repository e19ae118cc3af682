"""Real attachments, which are kept beside the checkout."""

import re
from collections import Counter

import pypdfium2
import pytest

from tests.support import SHARED

SAMPLES = SHARED / "samples"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples are not at hand")


@pytest.fixture
def sample(read):
    return lambda name: read(name, (SAMPLES / name).read_bytes())


def chinese(text):
    return Counter(re.findall("[\u4e00-\u9fff]", text))


@pytest.mark.parametrize("name", ["plan", "form", "table"])
def test_a_doc_gives_the_chinese_that_libreoffice_does(sample, name):
    file, wanted = sample(f"{name}.doc"), chinese((SAMPLES / f"{name}.txt").read_text("utf-8"))

    assert file.status == "ok"
    found = chinese(file.text)
    assert (found & wanted).total() >= 0.99 * (found | wanted).total()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table.doc", "\t经济类型\t说 明\n"),
        ("form.doc", "\n出院诊断\t疾病编码\t入院病情\t出院诊断\t疾病编码\t入院病情\n"),
        ("reply.ofd", "\n路卫发〔2011〕76号\n"),
        ("symbols.docx", "规格50μg，限年龄≥18岁"),
        (
            "numbered.docx",
            "\n第一条 为规范结算，制定本办法。\n第二条 本办法适用于定点机构。\n第三条 ",
        ),
    ],
)
def test_a_sample_holds_its_text(sample, name, text):
    assert text in sample(name).text


@pytest.mark.parametrize("name", ["garbled-standard.pdf", "no-unicode-map.pdf"])
def test_a_garbled_pdf_gives_no_text(sample, name):
    file = sample(name)

    assert (file.status, file.text) == ("no_text", "")
    assert "garbled" in file.reason


def test_a_long_ruled_table_gives_each_row_whole_under_its_header(sample):
    tables = [each for each in sample("data-set.pdf").tables if "数据子集" in each.name]

    assert [table.rows[0][:3:2] for table in tables] == [["内部标识码", "数据元名称"]] * 9
    rows = [row for table in tables for row in table.rows[1:]]
    pages = [*pypdfium2.PdfDocument(SAMPLES / "data-set.pdf")][6:40]
    stored = "".join(page.get_textpage().get_text_range() for page in pages)
    assert [row[0] for row in rows] == re.findall(r"HDSC00\.06\.\d+", stored)
    assert {len(row) for row in rows} == {7}
    assert rows[64][6].endswith("4烈军属，9其他")
    assert rows[55][2] == "参合地电话号码"


def test_short_tables_with_one_header_stay_apart(sample):
    tables = sample("code-tables.pdf").tables

    assert [dict(table.rows)["1"] for table in tables[:3]] == ["男性", "未婚", "汉族"]
    assert (len(tables), tables[2].places[-1]) == (33, 4)


def test_text_that_is_outlined_printed_twice_or_clipped_reads_as_it_shows(sample):
    permit, cover = sample("outlined.ofd").text, sample("overprinted.pdf").text

    assert ("合同工期" in permit, "建设规模" in permit, "~~" in permit) == (True, True, False)
    assert (cover.count("ANHUI ANLI"), "\n股票代码：300218\n" in cover) == (1, True)
    assert "26406576" in sample("clipped.pdf").tables[0].rows[2]


def test_a_scanners_own_text_waits_for_ocr(sample):
    file = sample("bad-text-layer.pdf")

    assert (file.status, file.ocr, file.pictures) == ("partial", True, 1)


def test_a_rar_names_its_pdf(sample):
    file = sample("standard.rar")

    assert file.name == "standard.rar/WS 300-2008 丁型病毒性肝炎诊断标准.pdf"
    assert file.pictures == 5


def test_a_drug_of_the_catalogue_is_one_row_under_its_header(sample):
    table = next(each for each in sample("catalogue-2024.xlsx").tables if each.name == "协议西药")

    (row,) = (row for row in table.rows if "注射用艾普拉唑钠" in row)

    cells = dict(zip(table.rows[1], row, strict=True))
    assert cells["医保支付标准"] == "63.00元(10mg/支)"
    assert cells["协议有效期"] == "2024年1月1日至 2025年12月31日"
