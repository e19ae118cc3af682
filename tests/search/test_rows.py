"""Finding table rows, each whole and under its header."""

import json
import random

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_nhsa.archive.rows import find_rows
from scrapy_nhsa.archive.rows.headers import sections_of
from scrapy_nhsa.archive.rows.search import MORE_DOCUMENTS
from scrapy_nhsa.archive.text import Table
from scrapy_nhsa.core.errors import NhsaError
from tests.support import SHARED, needs_shared
from tests.support.annexes import docx, xlsx, zipped
from tests.support.catalogues import Catalogue, made_up_catalogue, squeezed
from tests.support.fixed_pages import placed_pdf, ruled
from tests.support.installations import Installation

CATALOGUE = SHARED / "samples" / "catalogue-2024.xlsx"


def table(text):
    return Table("", [line.split("|") for line in text.split()])


def read(*tables):
    """Each row as `heading=cell` pairs."""
    return [
        " ".join(f"{heading}={cell}" for heading, cell in zip(section.header, row, strict=True))
        for section in sections_of(map(table, tables))
        for row in section.rows
    ]


@pytest.mark.parametrize(
    ("tables", "rows"),
    [
        (["附件1|| 表|表|表 ||单位：元 名称|价|量 甲药|5|5"], ["名称=甲药 价=5 量=5"]),
        (["填报单位：|日期： 地区|2024 北京|70%"], ["地区=北京 2024=70%"]),
        (["地区|比例|比例 地区|职工|居民 京|70%|70%"], ["地区=京 比例 / 职工=70% 比例 / 居民=70%"]),
        (["地区|比例| |职工|居民 京|70%|60%"], ["地区=京 比例 / 职工=70% 比例 / 居民=60%"]),
        (["名称|价 甲药|5 名称|价 乙药|6"], ["名称=甲药 价=5", "名称=乙药 价=6"]),
        (["序号|名称 1|甲药 序号|企业 1|乙厂"], ["序号=1 名称=甲药", "序号=1 企业=乙厂"]),
        (
            ["名称|剂型 甲药|片", "乙药|丸 丙药|散"],
            ["名称=甲药 剂型=片", "名称=乙药 剂型=丸", "名称=丙药 剂型=散"],
        ),
        (["附件1||单位：元 名称|价|量 甲药|5|6"], ["名称=甲药 价=5 量=6"]),
        (["1|甲药 2|乙药"], ["=1 =甲药", "=2 =乙药"]),
        (["分类|分类|名称 |甲|某药"], ["分类=甲 名称=某药"]),
        (["分类||名称 |甲|某药"], ["分类=甲 名称=某药"]),
        (["分类||名称 西药|甲|某药"], ["分类=西药 =甲 名称=某药"]),
        (
            ["名称|省|市|县 某药|是|是|是 注|注|注|注"],
            ["名称=某药 省=是 市=是 县=是", "名称=注 省= 市= 县="],
        ),
        (["药品名称 甲药 乙药"], ["药品名称=甲药", "药品名称=乙药"]),
        (
            ["序号|名称|规格|注 1|甲药|1g|限 2||2g| 3|乙药|| 4||合计|"],
            [
                "序号=1 名称=甲药 规格=1g 注=限",
                "序号=2 名称=甲药 规格=2g 注=",
                "序号=3 名称=乙药 规格= 注=",
                "序号=4 名称= 规格=合计 注=",
            ],
        ),
        (
            ["地区|编码|名称 京|A1|甲 ||乙"],
            ["地区=京 编码=A1 名称=甲", "地区=京 编码= 名称=乙"],
        ),
        (["名称|级|数 甲|三|1 ||9"], ["名称=甲 级=三 数=1", "名称= 级= 数=9"]),
        (
            ["系列名称|等级名称 教师| |讲师 |助教 医师|"],
            [
                "系列名称=教师 等级名称=",
                "系列名称= 等级名称=讲师",
                "系列名称= 等级名称=助教",
                "系列名称=医师 等级名称=",
            ],
        ),
        (["名称|价 甲|1 甲|2 |3"], ["名称=甲 价=1", "名称=甲 价=2", "名称= 价=3"]),
        (
            ["名称|价|名称|价 甲|1|丙|3 乙|2||"],
            ["名称=甲 价=1", "名称=乙 价=2", "名称=丙 价=3"],
        ),
        (["医院名称|级||药店名称|址 甲|三||乙|京"], ["医院名称=甲 级=三", "药店名称=乙 址=京"]),
    ],
)
def test_rows_stand_under_the_header_that_a_reader_sees(tables, rows):
    assert read(*tables) == rows


CELLS = st.sampled_from(["", "", "序号", "名称", "备注", "甲", "乙药", "1", "70%", "单位：元"])
GRIDS = st.integers(1, 5).flatmap(
    lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width).filter(any), max_size=7)
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(GRIDS, max_size=2))
def test_no_cell_is_lost_whatever_is_taken_for_the_header(grids):
    sections = [*sections_of(Table("", grid) for grid in grids)]

    kept = " ".join(cell for each in sections for row in each.top + each.rows for cell in row)
    assert {*kept.split()} == {cell for grid in grids for row in grid for cell in row} - {""}
    assert all(len(row) == len(each.header) for each in sections for row in each.rows)


def test_rows_come_from_sheets_word_pdf_and_the_page_and_hold_all_the_words(archive):
    rows = [["名称", "备注"], ["甲胰岛素", "限糖尿病"], ["乙单抗", "限乳腺癌"]]
    files = {"一.zip": zipped({"表.xlsx": xlsx(rows)}), "二.docx": docx(rows)}
    files["三.pdf"] = placed_pdf(ruled([*rows[:1], ["甲胰\n岛素", "限糖尿病"], *rows[2:]]))
    archive.add(1, files=files, content="\n".join(["名单", *map("\t".join, rows)]))
    archive.add(2, content="胰岛素用于糖尿病。")

    found = find_rows(archive.index, "胰岛素 糖尿病")

    assert [row.attachment for row in found.rows] == ["", "一.zip/表.xlsx", "二.docx", "三.pdf"]
    for row in found.rows:
        assert (row.header, [*map(squeezed, row.cells)]) == (rows[0], rows[1])
    assert (found.total, found.elsewhere) == (4, 1)
    assert find_rows(archive.index, "胰岛素 乳腺癌").rows == []
    assert find_rows(archive.index, "岛素限").rows == []
    assert find_rows(archive.index, "胰岛素，糖尿病").total == 4


LISTS = """药品分类|药品名称|剂型
甲|二甲双胍|口服常释剂型
乙|二甲双胍 二甲双胍Ⅱ|缓释控释剂型
乙|美沙拉秦(美沙拉嗪)|栓剂
病组
DRG名称|权重|费用
肝移植|21.5|12,800.00
肾移植|2.15|1280"""


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("盐酸二甲双胍片", [("口服常释剂型", ["salt", "form"])]),
        ("二甲双胍缓释片（Ⅱ）", [("缓释控释剂型", ["form"])]),
        ("二甲双胍咀嚼片", []),
        ("二甲双胍 甲类", [("口服常释剂型", ["class"])]),
        ("二甲双胍 胶囊", [("口服常释剂型", ["form"])]),
        ("美沙拉嗪栓", [("栓剂", ["form", "other_name"])]),
        ("肝移植 权重", [("12,800.00", ["heading"])]),
        ("肝移植 剂型", []),
        ("12800", [("12,800.00", ["figure"])]),
        ("1,280.0", [("1280", ["figure"])]),
        ("21.50", [("12,800.00", ["figure"])]),
        ("2.10", []),
    ],
)
def test_a_row_is_found_as_it_is_typed_and_says_how(archive, words, found):
    archive.add(1, content=LISTS.replace("|", "\t"))

    rows = find_rows(archive.index, words).rows

    assert [(row.cells[-1], [each.how for each in row.near]) for row in rows] == found
    assert find_rows(archive.index, words, exact=True).rows == []


def test_the_first_page_of_a_common_word_does_not_read_every_document(archive):
    for number in range(MORE_DOCUMENTS + 20):
        archive.add(number, content="名称\t价\n甲药\t1")

    some, every = (find_rows(archive.index, "甲药", enough=n) for n in (5, None))

    assert (some.complete, every.complete, every.total) == (False, True, MORE_DOCUMENTS + 20)
    assert 5 < some.total < every.total and some.rows == every.rows[: some.total]


def test_the_first_row_of_a_table_with_no_header_is_found(archive):
    archive.add(1, files={"表.xlsx": xlsx([["甲药", "集中带量采购"], ["乙药", "谈判"]])})

    assert [row.cells for row in find_rows(archive.index, "甲药").rows] == [
        ["甲药", "集中带量采购"]
    ]
    assert [find_rows(archive.index, "集采", near=near).total for near in (False, True)] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "names"),
    [(made_up_catalogue, 20), pytest.param(CATALOGUE.read_bytes, 20, marks=needs_shared)],
)
def test_rows_equal_a_plain_scan_for_seeded_names(archive, load, names):
    catalogue = Catalogue(data := load())
    archive.add(1, files={"目录.xlsx": data})

    for *_, name in random.Random(15).sample(catalogue.drugs(), names):
        rows = find_rows(archive.index, name, exact=True).rows
        assert [(row.sheet, squeezed("".join(row.cells))) for row in rows] == catalogue.scan(name)
        assert all("药品名称" in row.header for row in rows)


def test_the_command_prints_json_and_text_and_writes_excel(archive, tmp_path, capsys):
    rows = [["'=名称", "备注"], ["甲药\x1b[2J", "+1"], ["甲药片", "限儿童"]]
    data = "\n".join(map(",".join, rows)).replace("'", "").encode()
    archive.add(1, files={"表.csv": data}, content="企业\t备注\n甲药厂\t停产")

    def search(*arguments):
        Installation(tmp_path).command("search", *arguments)
        return capsys.readouterr().out

    assert json.loads(search("甲药片", "--rows", "--json")) == [
        {
            "id": "104_1",
            "attachment": "表.csv",
            "sheet": "",
            "header": ["=名称", "备注"],
            "cells": rows[2],
            "place": 3,
            "unit": "row",
            "near": [],
            "site": "nhsa",
        }
    ]
    shown = search("甲药", "--rows", "--limit", 2)
    assert "企业: 甲药厂 | 备注: 停产" in shown and "\x1b" not in shown
    assert "3 row(s) found. These are the first 2" in shown
    assert "Wrote 3 row(s)" in search("甲药", "--rows", "--output", tmp_path / "行.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "行.xlsx").active
    assert [row[:4] for row in sheet.values][::3] == [
        ("企业", "备注", "=名称", "所在附件"),
        (None, "限儿童", "甲药片", "表.csv"),
    ]
    assert not any(cell.data_type == "f" for row in sheet for cell in row)
    for arguments, cause in [
        (["--rows"], "needs search words"),
        (["甲药", "--output", "a.xlsx"], "needs --rows"),
        (["甲药", "--rows", "--output", "a.csv"], "end the name with .xlsx"),
    ]:
        with pytest.raises(NhsaError, match=cause):
            search(*arguments)
