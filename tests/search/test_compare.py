"""Comparing two documents."""

import json
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_nhsa.archive.rows import Comparer, compare
from scrapy_nhsa.archive.rows.alignment import replacements
from scrapy_nhsa.core.errors import NhsaError
from tests.support import SHARED, needs_shared
from tests.support.annexes import docx, pdf, xlsx, zipped
from tests.support.catalogues import Catalogue, made_up_catalogue, squeezed
from tests.support.fixed_pages import Text, placed_pdf, ruled
from tests.support.installations import Installation

CATALOGUE = SHARED / "samples" / "catalogue-2024.xlsx"


def cells_of(change):
    return [(cell.column, squeezed(cell.old), squeezed(cell.new)) for cell in change.cells]


@pytest.fixture
def compared(archive):
    def compared(old, new):
        ids = [archive.add(number, **fields) for number, fields in enumerate((old, new), 1)]
        return compare(archive.index, *ids)

    return compared


@pytest.mark.slow
@pytest.mark.parametrize(
    "load", [made_up_catalogue, pytest.param(CATALOGUE.read_bytes, marks=needs_shared)]
)
def test_exactly_the_edits_of_a_seeded_and_renumbered_copy_are_found(compared, load):
    catalogue = Catalogue(data := load())
    edits = catalogue.edit(seed=15, each=30)
    old, new = {"2024年.xlsx": data}, {"2025年.xlsx": catalogue.save()}

    found = compared({"files": old, "content": "正文。"}, {"files": new, "content": "正文。"})

    changes = [(c.change, c.row.sheet, squeezed(c.name), cells_of(c)) for c in found.rows]
    assert sorted(changes) == sorted(edits)
    assert (found.sentences, found.caveats) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["另存.xlsx", "打印.pdf"])
def test_a_catalogue_that_is_saved_otherwise_or_printed_has_not_changed(compared, name):
    catalogue = Catalogue(data := made_up_catalogue())
    copy = catalogue.printed() if name.endswith("pdf") else catalogue.saved_otherwise()

    found = compared(
        *({"files": files, "content": "正文。"} for files in ({"目录.xlsx": data}, {name: copy}))
    )

    assert (found.rows, found.sentences, found.caveats) == ([], [], [])
    assert found.counts["rows"]["unchanged"] > 400


@pytest.mark.parametrize(
    "text",
    [
        "职工医保\n级别\t比例\n三级\t{}\n居民医保\n级别\t比例\n三级\t{}",
        "级别\t比例\n一、职工医保\t\n三级\t{}\n二、居民医保\t\n三级\t{}",
    ],
)
def test_a_row_is_not_taken_for_its_namesake_that_had_the_same_figure(compared, text):
    found = compared({"content": text.format("70%", "60%")}, {"content": text.format("80%", "70%")})
    assert [*map(cells_of, found.rows)] == [[("比例", "70%", "80%")], [("比例", "60%", "70%")]]


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("序号|名称|价 1|甲|5 2|乙|6", "价|序号|名称 6|1|乙 5|2|甲", []),
        ("1|甲药|5 2|乙药|6", "1|丙药|7 2|甲药|5 3|乙药|6", [("added", "丙药", [])]),
        ("名称|备注 甲（片）|限DRG", "名称|支付范围 甲(片)|限ＤＲＧ", []),
        ("名称|价 甲|10⁹", "名称|价 甲|109", [("changed", "甲", [("价", "10⁹", "109")])]),
        ("名称|价 甲|5 甲|5", "名称|价 甲|5", [("removed", "甲", [])]),
        (
            "名称|甲|乙 药|有|",
            "名称|甲|乙 药||有",
            [("changed", "药", [("甲", "有", ""), ("乙", "", "有")])],
        ),
        ("名称|价 甲|5", "名称|价|备注 甲|5|限", [("changed", "甲", [("备注", "", "限")])]),
        ("编号|名称 A01|甲", "编号|名称 A02|甲", [("added", "甲", []), ("removed", "甲", [])]),
        (
            "DRG编码|DRG名称|权重 AB19|肝移植|9 AC19|胰肾移植|8",
            "DRG编码|DRG名称|权重 AB19|肝脏移植术|9 AC19|胰肾移植|8",
            [("changed", "肝脏移植术", [("DRG名称", "肝移植", "肝脏移植术")])],
        ),
        ("编码|名称 33.10|甲", "编码|名称 33.1|甲", [("added", "甲", []), ("removed", "甲", [])]),
        ("名称|价 甲|5", "医保编码|名称|价 |甲|5", []),
        (
            "分类代码|名称 XA01|甲 XA01|乙 XA01|丙",
            "分类代码|名称 XA01|甲 XA01|乙 XA02|丙",
            [("changed", "丙", [("分类代码", "XA01", "XA02")])],
        ),
        ("名称|价|量|率 甲|2.10|1290|0.7", "名称|价|量|率 甲|¥2.1|1,290|70%", []),
        ("名称|价|日 甲|63.00元/支|2024/1/5", "名称|价|日 甲|63元/支|2024年01月05日", []),
        ("名称|价 甲|2.10", "名称|价 甲|21.0", [("changed", "甲", [("价", "2.10", "21.0")])]),
        ("名称|注 甲|1.10岁", "名称|注 甲|1.1岁", [("changed", "甲", [("注", "1.10岁", "1.1岁")])]),
        (
            "药名|产地|价|量 甲|京|5|1 乙|沪|6|2 丙|津|7|3",
            "件数|来源|单价|药物 1|京|5|甲 2|沪|6|乙 3|津|8|丙",
            [("changed", "丙", [("单价", "7", "8")])],
        ),
        (
            "名称|2024年价 甲|5",
            "名称|2025年价 甲|6",
            [("changed", "甲", [("2025年价", "5", "6")])],
        ),
        (
            "中文名称|英文名称|价 甲|a|5 乙|b|6",
            "英文名称|中文名称|价 a|甲|7 b|乙|6",
            [("changed", "甲", [("价", "5", "7")])],
        ),
        ("名称|规格|价 甲|1g|5 甲|2g|9", "名称|规格|价 甲|1g|5 |2g|9", []),
        (
            "企业名称|通用名 一厂|甲",
            "企业名称|通用名 二厂|甲",
            [("changed", "甲", [("企业名称", "一厂", "二厂")])],
        ),
        (
            "名称|剂型|价 甲|片|5 甲|针|9",
            "名称|剂型|价 甲|针|5 甲|片|9",
            [("changed", "甲", [("价", "9", "5")]), ("changed", "甲", [("价", "5", "9")])],
        ),
    ],
)
def test_rows_are_matched_by_name_and_columns_by_heading(compared, old, new, changes):
    sides = ({"content": text.replace(" ", "\n").replace("|", "\t")} for text in (old, new))

    assert [(c.change, c.name, cells_of(c)) for c in compared(*sides).rows] == changes


def test_columns_that_match_by_neither_heading_nor_content_are_named_as_not_compared(compared):
    found = compared({"content": "名称\t价\n甲\t5"}, {"content": "名称\t产地\n甲\t京"})

    assert found.rows == []
    assert [(each.id, each.reason.split()[-1]) for each in found.caveats] == [
        ("104_1", "价"),
        ("104_2", "产地"),
    ]


def test_an_annex_may_change_its_name_and_format(compared):
    rows = [["序号", "名称", "价格"], ["1", "甲胰岛素", "5"], ["2", "乙单抗", "6"]]
    old = {"附件1.pdf": placed_pdf(ruled([rows[0], ["1", "甲胰\n岛素", "5"], rows[2]]))}

    found = compared(
        {"files": old}, {"files": {"目录.docx": docx([*rows[:2], ["2", "乙单抗", "4"]])}}
    )

    assert [(each.name, cells_of(each)) for each in found.rows] == [
        ("乙单抗", [("价格", "6", "4")])
    ]
    assert found.counts["rows"] == {"added": 0, "removed": 0, "changed": 1, "unchanged": 1}


def price_list(price="6", title="虚构药品目录"):
    rows = [["1", "甲胰岛素", "5"], ["2", "乙单抗", price], ["3", "丙片", "7"]]
    return [[title, "", ""], ["序号", "名称", "价格"], *rows]


def ruled_pdf(rows):
    return placed_pdf([Text(rows[0][0], 50, 140), *ruled(rows[1:])])


def attached(**files):
    return {"content": "正文。", "files": {k.replace("_", "."): v for k, v in files.items()}}


@pytest.mark.parametrize(
    "notice",
    [
        lambda rows: attached(目录_pdf=ruled_pdf(rows), 目录_xlsx=xlsx(rows)),
        lambda rows: attached(附件1_pdf=ruled_pdf(rows), 下载_xlsx=xlsx(rows)),
        lambda rows: attached(目录_xlsx=xlsx(rows), 全部_zip=zipped({"目录.xlsx": xlsx(rows)})),
        lambda rows: attached(目录_pdf=ruled_pdf(rows), 目录_docx=docx(rows), 目录_et=xlsx(rows)),
        lambda rows: (
            attached(目录_pdf=ruled_pdf(rows))
            | {"content": "\n".join("\t".join(row).strip() for row in rows)}
        ),
    ],
    ids=["one name", "two names", "again in a ZIP", "three formats", "on the page too"],
)
def test_an_annex_that_a_notice_has_twice_counts_once(compared, notice):
    for old in (notice(price_list()), attached(旧_xlsx=xlsx(price_list()))):
        found = compared(old, notice(price_list("4")))

        assert [*map(cells_of, found.rows)] == [[("价格", "6", "4")]]
        assert (found.counts["rows"]["unchanged"], found.caveats) == (2, [])


def test_a_text_that_the_page_and_an_annex_both_have_counts_once(compared):
    def notice(share):
        text = f"职工比例为{share}。\n自愿参加。"
        return {"content": text, "files": {"通知.pdf": pdf(f"{text}\n另有附则。")}}

    found = compared(notice("70%"), notice("80%"))

    assert found.counts["sentences"] == {"added": 0, "removed": 0, "changed": 1, "unchanged": 2}


def test_what_only_one_copy_of_an_annex_has_is_compared_or_named(compared):
    copy = ruled_pdf([*price_list("9"), ["4", "丁散", "8"]])
    files = {"附件1：目录（PDF版）.pdf": copy, "目录.xlsx": xlsx(price_list())}

    found = compared({"files": {"目录.xlsx": xlsx(price_list())}}, {"files": files})

    assert [(each.change, each.name) for each in found.rows] == [("added", "丁散")]
    assert [each.reason for each in found.caveats] == [
        "1 row(s), such as 乙单抗, differ from those of 目录.xlsx, which are compared instead"
    ]


def test_two_annexes_that_have_the_same_rows_under_other_titles_both_count(compared):
    def notice(price):
        own, other = price_list(price, "居民目录"), price_list(title="职工目录")
        return attached(居民_pdf=ruled_pdf(own), 职工_xlsx=xlsx(other))

    found = compared(notice("6"), notice("4"))

    assert found.counts["rows"] == {"added": 0, "removed": 0, "changed": 1, "unchanged": 5}


def test_a_row_that_goes_to_another_table_has_changed(compared):
    page = "谈判药品\n名称\t价\n甲\t1\n{}常规药品\n名称\t价\n{}丙\t3"

    found = compared(
        {"content": page.format("乙\t2\n", "")}, {"content": page.format("", "乙\t2\n")}
    )

    ((moved,), sentences) = found.rows, found.sentences
    assert (moved.moved, moved.old.sheet, moved.new.sheet) == (True, "谈判药品", "常规药品")
    assert sentences == []


def test_sentences_are_compared_without_their_numbers_and_across_reordered_files(compared):
    one, two = "甲办法。\n职工比例为70%。".encode(), "乙办法。\n自愿参加。".encode()
    old = "第一条 总则。\n第二条 起付线为500元；封顶线不变。\n（一）原有规定。\n1.5倍支付。"
    new = "第一条 总则。\n第二条 增设门诊统筹。\n第三条 起付线为300元；封顶线 不变。\n2.5倍支付。"

    found = compared(
        {"content": old, "files": {"1.txt": one, "2.txt": two}},
        {"content": new, "files": {"1.txt": two, "2.txt": one.replace(b"70", b"80")}},
    )

    assert sorted((each.change, each.old, each.new) for each in found.sentences) == [
        ("added", "", "第二条 增设门诊统筹。"),
        ("changed", "1.5倍支付。", "2.5倍支付。"),
        ("changed", "第二条 起付线为500元；", "第三条 起付线为300元；"),
        ("changed", "职工比例为70%。", "职工比例为80%。"),
        ("removed", "（一）原有规定。", ""),
    ]


def test_a_pdf_whose_lines_break_elsewhere_differs_only_in_its_words(compared):
    def printed(share, width):
        text = f"参保人员在定点医疗机构发生的住院费用，按{share}支付。"
        text += "异地就医人员应当事先备案，备案后可以在就医地直接结算，不再返回参保地报销。"
        lines = ["一、待遇", *(text[at : at + width] for at in range(0, len(text), width))]
        marks = [Text(line, 50, 150 + 20 * at) for at, line in enumerate(lines)]
        return {"files": {"办法.pdf": placed_pdf(marks)}, "content": "正文。"}

    (changed,) = compared(printed("七成", 16), printed("八成", 22)).sentences

    assert changed.new == "参保人员在定点医疗机构发生的住院费用，按八成支付。"


def test_figures_that_swap_places_are_a_difference(compared):
    page = "职工\n比例为{}%。\n居民\n比例为{}%。"

    assert compared({"content": page.format(70, 80)}, {"content": page.format(80, 70)}).sentences


def test_the_command_reports_what_it_could_not_read_and_writes_excel(archive, tmp_path, capsys):
    old = archive.add(1, document_number="示例发〔2020〕1号", files={"目录.xlsx": xlsx()})
    rows = [["药品名称", "支付标准"], ["阿司匹林肠溶片", 11], ["新药", 3]]
    files = {"目录.xlsx": xlsx(rows), "扫描.pdf": pdf(None)}
    new = archive.add(2, content="示例发〔2020〕1号同时废止。", files=files)
    archive.add(2, content="示例发〔2020〕1号同时废止。补充。", files=files)

    def run(*arguments):
        Installation(tmp_path).command(*arguments)
        return capsys.readouterr().out

    assert f"scrapy nhsa compare {old} {new}" in run("search", "二甲双胍")
    shown = run("compare", old, new)
    assert "支付标准: 12.5 → 11" in shown and "- 二甲双胍缓释片" in shown
    assert "Rows: 1 added, 1 removed, 1 changed, 0 unchanged." in shown
    assert f"Not compared in full: {new} 扫描.pdf (no_text" in shown
    versions = json.loads(run("compare", f"{new}@1", new, "--json"))
    assert ([each["new"] for each in versions["sentences"]], versions["rows"]) == (["补充。"], [])
    run("compare", old, new, "--output", tmp_path / "比较.xlsx")
    book = openpyxl.load_workbook(tmp_path / "比较.xlsx")
    assert [row[:5] for row in book["表格行"].values][1:] == [
        ("修改", "阿司匹林肠溶片", "支付标准", "12.5", "11"),
        ("新增", "新药", None, None, "药品名称：新药 | 支付标准：3"),
        ("删除", "二甲双胍缓释片", None, "药品名称：二甲双胍缓释片 | 支付标准：2000", None),
    ]
    assert "扫描.pdf" in [*book["概要"].values][-1][1]
    for name, cause in [("104_9", "no document '104_9'"), (f"{new}@7", "its latest is 2")]:
        with pytest.raises(NhsaError, match=cause):
            run("compare", old, name)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from([2, 30, 10**6]), st.integers(0, 60))
def test_the_replacements_turn_the_old_sequence_into_the_new(rng, kinds, edits):
    old = [str(rng.randrange(kinds)) for _ in range(400)]
    new = [*old]
    for _ in range(edits):
        at = rng.randrange(len(new))
        new[at : at + rng.randint(0, 1)] = [str(rng.randrange(kinds))] * rng.randint(0, 1)

    found = [*replacements(old, new)]

    if kinds > 400:
        assert sum(len(old[gone]) + len(new[come]) for gone, come in found) <= 2 * edits
    for gone, come in reversed(found):
        old[gone] = new[come]
    assert old == new


def test_a_comparison_is_computed_once_for_all_who_ask_until_a_document_changes(archive):
    ids = [archive.add(n, content=f"名称\t价\n甲\t{n}") for n in (1, 2)]
    comparer = Comparer(archive.index)

    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(lambda _: comparer.compare(*ids), range(4))
    assert all(each.rows is first.rows for each in others)

    archive.add(2, content="名称\t价\n甲\t9")
    assert cells_of(comparer.compare(*ids).rows[0]) == [("价", "1", "9")]
