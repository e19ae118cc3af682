from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.diffs import diff, diff_of
from scrapy_nhsa.archive.revisions import fill_gaps_from_previous, is_revised
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.annexes import ROWS, pdf, xlsx, zipped
from tests.support.fixed_pages import Text, placed_pdf, ruled
from tests.support.storage import made_up_document as document
from tests.support.storage import made_up_file as file
from tests.support.storage import options_of

GOOD = {"content": "限额\t1\t23。", "index": "2026-02-00024", "attachments": [file()]}


@pytest.mark.parametrize(
    "reading",
    [
        {"content": "\u3000限额 1  23。\u200b\r\n"},
        {"markdown": "**另一种写法**"},
        {"url": "https://127.0.0.1/moved.html"},
        {"index": "", "publish_date": ""},
        {"attachments": [file("换了地址")]},
        {"attachments": [file(data=None)]},
    ],
)
def test_what_a_reader_would_not_notice_is_no_revision(reading):
    old = document(**GOOD)
    new = fill_gaps_from_previous(old, document(**GOOD | reading))
    assert not is_revised(old, new)
    assert diff(old, new) == []


@pytest.mark.parametrize(
    ("reading", "shown"),
    [
        ({"content": "限额\t12\t3。"}, "+ 限额\t12\t3。"),
        ({"title": "新标题"}, "+ title: 新标题"),
        ({"document_number": "示例发〔2026〕1号"}, "+ document_number: 示例发〔2026〕1号"),
        ({"publish_date": "2026-01-06"}, "- publish_date: 2026-01-05"),
        ({"attachments": [file(data=b"other bytes")]}, "+ file: 附件1 (11 bytes, "),
        ({"attachments": []}, "- file: 附件1 ("),
        ({"attachments": [file(), file("附件2", None)]}, "+ file: 附件2 (missing)"),
        ({"images": [file("第1页", b"picture")]}, "+ file: 第1页 ("),
    ],
)
def test_a_real_change_is_a_revision_and_shows_in_the_diff(reading, shown):
    old = document(**GOOD)
    new = fill_gaps_from_previous(old, document(**GOOD | reading))
    assert is_revised(old, new)
    assert any(line.startswith(shown) for line in diff(old, new))


def test_a_diff_shows_only_the_sentences_that_changed():
    old = document(content="第一句。比例为70%；第三句。\n第四句。")
    new = document(content="第一句。比例为75%；第三句。\n第四句。\n第五句。")
    assert diff(old, new) == ["- 比例为70%；", "+ 比例为75%；", "+ 第五句。"]


@given(*[st.lists(st.sampled_from(["甲。", "乙。", "丙；", "1 2。"]))] * 2)
def test_a_diff_accounts_for_every_sentence(old, new):
    lines = diff(document(content="".join(old)), document(content="".join(new)))
    removed, added = ([line[2:] for line in lines if line[0] == sign] for sign in "-+")
    assert Counter(old + added) == Counter(new + removed)
    assert bool(lines) == (old != new)


def test_a_changed_row_of_a_table_shows_whole():
    row = "阿司匹林\t限：1.门诊；2.住院。"
    new = document(content=f"\t说明。\n{row.replace('住院', '急诊')}")
    assert diff(document(content=f"\t说明。已删去。\n{row}"), new) == [
        "- 已删去。",
        f"- {row}",
        "+ 阿司匹林\t限：1.门诊；2.急诊。",
    ]


def test_corrections_far_apart_in_a_very_long_text_show_alone():
    text = "".join(f"第{n}条。" for n in range(15_000))
    new = document(content=text.replace("第1条", "第一条").replace("第14000条。", ""))
    assert diff(document(content=text), new) == ["- 第1条。", "+ 第一条。", "- 第14000条。"]


@pytest.mark.parametrize("line", ["{}\t{}\t{}", "{}. {}，{}元"])
def test_one_drug_inserted_in_a_numbered_list_does_not_hide_the_price_that_changed(line):
    def listed(drugs):
        return document(content="\n".join(line.format(n, *each) for n, each in enumerate(drugs, 1)))

    old = [(f"示例{n}号片", "2.10") for n in range(300)]
    new = [(name, "2.1") for name, _ in old]
    new[200] = (new[200][0], "3")
    new.insert(20, ("虚构新药", "9"))

    assert diff(listed(old), listed(new)) == [
        "+ " + line.format(21, "虚构新药", "9"),
        "- " + line.format(201, "示例200号片", "2.10"),
        "+ " + line.format(202, "示例200号片", "3"),
    ]


def test_a_replaced_attachment_shows_what_changed_inside_it(tmp_path):
    files = FolderFiles(tmp_path)
    dearer = [ROWS[0], ["阿司匹林肠溶片", 13], ROWS[2]]
    versions = [
        {"目录.xlsx": xlsx(), "说明.pdf": pdf("旧说明")},
        {"说明.pdf": pdf(None), "目录.xlsx": xlsx(dearer), "新附件.pdf": pdf("新附件")},
    ]
    with open_store(options_of(NHSA_DATA_DIR=tmp_path)) as store:
        for version in versions:
            saved = [files.save("104_1", data, url=n, name=n) for n, data in version.items()]
            store.put(document(attachments=saved))
        lines = diff_of(store, files, store.get("104_1"))
    assert lines[:2] == ["- 阿司匹林肠溶片\t12.5", "+ 阿司匹林肠溶片\t13"]
    assert [line[:7] for line in lines[2:]] == ["- file:"] * 2 + ["+ file:"] * 3


@pytest.mark.parametrize(
    ("title", "printed", "typed", "prices"),
    [
        ("目录", "4.00", "4", ["4"]),
        ("目录", "9", "4", ["9", "4"]),
        ("目录", "4", "6", ["4"]),
        ("另一名单", "4", "4", ["4", "4"]),
    ],
    ids=["one edit", "the copies disagree", "one copy is edited", "two annexes"],
)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_edit_in_both_copies_of_an_annex_is_listed_once(
    tmp_path, title, printed, typed, prices, is_zipped
):
    def rows(price):
        return [
            ["序号", "名称", "价格"],
            ["1", "甲片", "5"],
            ["2", "乙单抗", price],
            ["3", "丙散", "7"],
        ]

    files = FolderFiles(tmp_path)
    with open_store(options_of(NHSA_DATA_DIR=tmp_path)) as store:
        for a, b in (("6", "6"), (printed, typed)):
            annexes = {
                f"{title}.pdf": placed_pdf([Text(title, 50, 140), *ruled(rows(a))]),
                "目录.xlsx": xlsx([["目录", "", ""], *rows(b)]),
            }
            annexes = {"全部.zip": zipped(annexes)} if is_zipped else annexes
            saved = [files.save("104_1", data, url=n, name=n) for n, data in annexes.items()]
            store.put(document(attachments=saved))
        lines = diff_of(store, files, store.get("104_1"))

    assert [line for line in lines if "file:" not in line] == [
        f"{sign} 2\t乙单抗\t{x}" for price in prices for sign, x in (("-", 6), ("+", price))
    ]


@pytest.mark.parametrize(
    "lines",
    [
        [
            "- 一级医院报销70%。",
            "+ 一级医院报销80%。",
            "- 二级医院报销60%。",
            "+ 二级医院报销70%。",
        ],
        ["+ 另行规定。", "- 起付线为800元。", "+ 起付线为900元。", "- 本条删去。"],
        ["- 一级医院报销70%。", "- 二级医院报销60%。", "+ 二级医院报销65%。"],
        ["+ 一级医院报销70%。", "- 二级医院报销60%。", "+ 二级医院报销65%。"],
    ],
)
def test_the_new_form_of_a_sentence_follows_the_old_one(lines):
    old, new = ("".join(line[2:] for line in lines if line[0] == sign) for sign in "-+")
    assert diff(document(content=old), document(content=new)) == lines


def test_one_correction_in_a_very_long_text_is_two_lines():
    text = "".join(f"第{n}条。" for n in range(15_000))
    new = document(content=text.replace("第7000条", "第七千条"))
    assert diff(document(content=text), new) == ["- 第7000条。", "+ 第七千条。"]
