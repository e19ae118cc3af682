"""Editions, partial repeals, lists of repeals, and marks. All documents are made up."""

import csv
import json
from datetime import date

import pytest

from scrapy_nhsa.archive.copying import copy_documents
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.validity.marks import MarkError, marks_in, set_mark
from tests.support.annexes import xlsx, zipped
from tests.support.installations import Installation
from tests.support.storage import made_up_document, options_of

RULES = "示例门诊统筹管理办法"
FIRST = "（2001年6月13日示例院令第9号公布"
AMENDED = f"{FIRST}\u3000根据2010年3月1日《示例院关于修改〈{RULES}〉的决定》修订）"
BEGINS = "第九条 本办法自2001年10月1日起施行。"


def add(archive, number, day, content="正文。", title=RULES, **fields):
    return archive.add(number, title=title, publish_date=day, content=content, **fields)


def of(archive, id, day=None):
    return archive.index.on(day and date.fromisoformat(day)).validities().of(id)


def statuses(archive, *ids, day=None):
    return [of(archive, id, day).status for id in ids]


@pytest.fixture
def chain(archive):
    return [
        add(archive, 1, "2001-06-13", f"{RULES}\n{FIRST}）\n{BEGINS}"),
        add(archive, 2, "2010-03-01", f"{RULES}\n{AMENDED}\n{BEGINS}"),
        add(archive, 3, "2020-05-01", "本办法自2020年7月1日起施行。", f"关于印发《{RULES}》的通知"),
    ]


def test_each_edition_applies_until_the_next_takes_effect(archive, chain):
    first, second, third = chain
    validity = of(archive, first)
    assert (validity.status, validity.since) == ("superseded", "2010-03-01")
    assert (validity.by, validity.successor, validity.current) == (second, second, third)
    assert archive.find(RULES) == [third, second, first]
    assert archive.find(RULES, in_force=True) == [third]
    assert of(archive, second, "2020-06-30").coming == "superseded"
    applied = {
        "2001-09-30": [],
        "2010-02-28": [first],
        "2020-06-30": [second],
        "2020-07-01": [third],
    }
    for day, ids in applied.items():
        assert archive.index.on(date.fromisoformat(day)).ids(RULES, in_force=True) == ids


def test_an_amended_text_takes_effect_with_the_decision_that_amends_it(archive, chain):
    text = f"决定对《{RULES}》作如下修改：\n一、删去第三条。\n本决定自2010年5月1日起施行。"
    decision = add(archive, 4, "2010-03-01", text, f"示例院关于修改《{RULES}》的决定")
    assert of(archive, chain[1], "2010-04-30").status == "pending"
    (change,) = (validity := of(archive, chain[0])).amendments
    assert (validity.since, change.kind, change.by) == ("2010-05-01", "amended", decision)


def test_the_day_of_an_amendment_is_not_given_as_its_date_of_effect(archive, chain):
    assert [of(archive, id).or_later for id in chain] == [True, False, False]
    assert of(archive, chain[1], "2010-02-28").or_later
    add(archive, 4, "2010-03-01", "本决定自公布之日起施行。", f"示例院关于修改《{RULES}》的决定")
    assert not of(archive, chain[0]).or_later


RENAMED = "示例门诊共济保障办法"


@pytest.mark.parametrize(
    ("text", "decision", "is_edition"),
    [
        (f"{RENAMED}\n{AMENDED}\n", "", True),
        (f"我局对《{RULES}》进行了修订，形成《{RENAMED}》，现予印发。", "", True),
        (f"在《{RULES}》的基础上修订形成了《{RENAMED}》。", "", True),
        (f"《{RULES}》现更名为《{RENAMED}》。", "", True),
        ("", f"一、将《{RULES}》的名称修改为《{RENAMED}》。", True),
        ("", f"三、修改《{RULES}》\n1.将名称修改为：\n“{RENAMED}”。", True),
        ("", f"决定对《{RULES}》作如下修改：\n一、将名称修改为“{RENAMED}”。", True),
        ("", f"对《{RULES}》作如下修改：\n一、将《{RULES}》修改为：“《{RENAMED}》。”", True),
        ("", f"将第三条中的《{RULES}》修改为《{RENAMED}》。", False),
        ("", f"拟对《{RULES}》进行修订，形成《{RENAMED}》。", False),
        (f"对《{RULES}》第三条进行修订，形成《{RENAMED}》。", "", False),
        (f"根据《{RULES}》，制定《{RENAMED}》。", "", False),
    ],
)
def test_a_renamed_text_is_the_next_edition_if_that_is_said(archive, text, decision, is_edition):
    old = add(archive, 1, "2001-06-13", f"{RULES}\n{FIRST}）\n{BEGINS}")
    new = add(archive, 2, "2010-03-01", f"{text}本办法自2010年6月1日起施行。", RENAMED)
    add(archive, 3, "2010-03-01", decision or "正文。", "示例院关于修改部分规章的决定")
    assert statuses(archive, old, new, day="2010-05-31") == ["unrepealed", "pending"]
    found = of(archive, old)
    right = ("superseded", "2010-06-01", new) if is_edition else ("unrepealed", "2001-10-01", None)
    assert (found.status, found.since, found.current) == right


def test_a_history_without_brackets_is_read_too(archive):
    head = f"{RULES}\n2001年6月13日 示例会议通过\n"
    old = add(archive, 1, "2001-06-13", head + BEGINS)
    new = add(archive, 2, "2010-03-01", f"{head}2010年3月1日 示例会议修正\n{BEGINS}")
    assert statuses(archive, old, new) == ["superseded", "unrepealed"]


def test_an_old_edition_that_is_posted_late_stays_the_old_one(archive, chain):
    again = add(archive, 4, "2024-01-05", f"{RULES}\n{AMENDED}\n{BEGINS}")
    assert statuses(archive, again, chain[2]) == ["superseded", "unrepealed"]


def test_a_yearly_catalogue_is_superseded_from_the_day_of_the_next(archive):
    old = add(
        archive, 1, "2023-12-13", title="关于印发《示例医疗、工伤和生育药品目录（2023年）》的通知"
    )
    title = "关于印发《示例医疗、生育和工伤药品目录》以及《示例创新药品目录》（2024年）的通知"
    new = add(archive, 2, "2024-11-28", "《2024年药品目录》自2025年1月1日起正式执行。", title)
    assert statuses(archive, old, new, day="2024-12-31") == ["unrepealed", "pending"]
    assert statuses(archive, old, new, day="2025-01-01") == ["superseded", "unrepealed"]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"title": "关于做好示例参保工作的通知"},) * 2,
        ({"title": "关于修改部分示例规章的决定"},) * 2,
        ({"title": "关于公布示例中选药品目录的通知"},) * 2,
        (
            {"title": "关于印发《2020年示例申报规则》的通知"},
            {"title": "关于印发《2022年示例申报规则》的通知"},
        ),
        ({"document_number": "示例发〔2020〕1号"},) * 2,
        ({"signed_date": "2020-01-02"},) * 2,
        (
            {"content": "本办法自2020年3月1日起施行。"},
            {"content": "转载。本办法自2020年3月1日起施行。"},
        ),
        ({"content": f"总则。原《{RULES}》同时废止。"},) * 2,
        ({}, {"content": "", "markdown": "<http://127.0.0.1/art/2026/1/5/art_104_2.html>"}),
        ({"issuer": "甲省医疗保障局"}, {"issuer": "乙省医疗保障局"}),
        ({}, {"title": f"甲省医保局关于印发《{RULES}》的通知"}),
        ({}, {"title": f"{RULES}（征求意见稿）"}),
        ({}, {"title": f"《{RULES}》政策解读"}),
    ],
)
def test_a_namesake_a_second_posting_or_a_draft_is_no_edition(archive, earlier, later):
    add(archive, 1, "2020-01-05", **{"content": "甲。", **earlier})
    add(archive, 2, "2022-01-05", **{"content": "乙。", **later})
    assert archive.index.validities().lapsed == set()


def test_another_sites_text_of_the_same_title_is_neither_replaced_nor_repealed(archive):
    add(archive, 1, "2020-01-05")
    other = made_up_document(2, title=RULES, content=f"原《{RULES}》同时废止。")
    archive.store.put(other, spider="shanxi")
    assert archive.index.validities().lapsed == set()


def test_a_repeal_that_dates_its_target_spares_a_later_text_of_that_title(archive):
    old, new = add(archive, 1, "1997-01-02", "甲。"), add(archive, 2, "2020-01-05", "乙。")
    add(archive, 3, "2023-01-05", f"1997年1月2日国务院发布的《{RULES}》同时废止。", "示例条例")
    assert statuses(archive, old, new) == ["superseded", "unrepealed"]


def test_a_repeal_of_the_first_edition_ends_its_amended_text(archive, chain):
    add(archive, 4, "2015-01-05", f"2001年6月13日示例院发布的《{RULES}》同时废止。", "示例条例")
    assert statuses(archive, *chain) == ["superseded", "repealed", "unrepealed"]


X = f"《{RULES}》"
DATED = "（2001年6月13日示例院令第9号公布）"


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        (
            f"决定废止以下行政法规：\n一、示例旧条例（1990年1月1日发布）\n二、{RULES}{DATED}",
            "repealed",
        ),
        (f"根据关于修改某法的决定，现决定废止下列规章：\n一、{RULES}{DATED}", "repealed"),
        (f"附件2\n示例院决定废止的行政法规\n一、{RULES}{DATED}", "repealed"),
        (
            f"决定废止的部分解释\n及相关文件的目录\n序号\t标题\t发文日期及文号\t理由\n"
            f"1\t{RULES}\t2001年6月13日示（民）发〔2001〕13号\t与某法第三条冲突",
            "repealed",
        ),
        (f"本通知自2025年1月1日起执行，原{X}等门诊相关政策同时废止。", "repealed"),
        (f"自2025年1月1日起，{X}失效并停止执行。", "repealed"),
        (f"本通知所定“两病”政策自2025年1月1日起执行，{X}同时废止。", "repealed"),
        (f"本办法自发布之日起施行，由示例局负责解释，{X}同时废止。", "repealed"),
        (f"2001年6月13日示例大会第四次会议通过的{X}同时废止。", "repealed"),
        (f"{X}同时废止。其余事项继续执行《示例别的办法》。", "repealed"),
        (f"{X}同时废止。其余待遇继续沿用{X}。", "partly_repealed"),
        (f"{X}同时废止，其余病种继续沿用《管理办法》。", "partly_repealed"),
        (f"{X}第三条第一款同时废止。", "partly_repealed"),
        (f"{X}中有关起付线的规定停止执行。", "partly_repealed"),
        (f"除第三章外，{X}同时废止。", "partly_repealed"),
        (f"{X}同时废止，但其附件继续有效。", "partly_repealed"),
        (f"一、将{X}第七条中的“甲”修改为“乙”。", "amended"),
        (f"二、删去{X}第六条。", "amended"),
        (f"拟将{X}第七条中的“甲”修改为“乙”。", ""),
        (f"将《示例别的办法》第一条中的“{X}”修改为“民法典”。", ""),
        (f"建议废止{X}第三条。", ""),
        (f"决定修改的行政法规\n一、{RULES}{DATED}", ""),
        (f"决定废止以下规章：\n一、{RULES}（2001年6月13日公布，仅第三条）", ""),
        (f"决定废止以下规章：\n一、{RULES}（1985年6月13日公布）", ""),
    ],
)
def test_what_a_passage_does_to_a_text(archive, text, finding):
    id = add(archive, 1, "2001-06-13")
    add(archive, 2, "2024-01-05", text, "示例文件")
    validity = of(archive, id)
    found = [validity.status] if validity.is_lapsed else [each.kind for each in validity.amendments]
    assert "".join(found) == finding


def test_a_sites_label_in_a_title_counts(archive):
    assert of(archive, add(archive, 1, "2020-01-05", title=f"【已废止】{RULES}")).is_lapsed


@pytest.mark.parametrize(
    ("text", "begins", "ends"),
    [
        (f"我们制定了{X}（以下简称《办法》），并从2021年5月1日起实施。", "2021-05-01", None),
        ("本办法自2021年2月1日起施行，试行期2年。", "2021-02-01", "2023-02-01"),
        ("本办法自2021年2月1日起试行两年。", "2021-02-01", "2023-02-01"),
        ("本通知自2021年2月1日起执行至2024年12月31日。", "2021-02-01", "2025-01-01"),
        ("本通知自2021年2月1日起执行，暂执行至2024年12月31日。", "2021-02-01", "2025-01-01"),
        ("本通知执行时间为2021年2月1日至2021年12月31日。", "2021-02-01", "2022-01-01"),
        ("本办法自2021年2月1日至2022年1月31日试行。", "2021-02-01", "2022-02-01"),
        ("上述政策自2021年3月1日零时起在全省执行。", "2021-03-01", None),
        ("本办法自2021年2月1日起施行，试行2年后评估。", "2021-02-01", None),
    ],
)
def test_dates_and_terms(archive, text, begins, ends):
    id = add(archive, 1, "2021-01-05", f"总则。\n五、执行时间\n{text}")
    validity = of(archive, id)
    assert archive.index.validities().begins(id) == begins
    assert (validity.since if validity.status == "expired" else None) == ends
    assert validity.quote == text, "without the heading above it"


def test_a_mark_overrides_the_sentences_until_it_is_taken_back(any_archive):
    archive = any_archive
    old, new = add(archive, 1, "2020-01-05", "甲。"), add(archive, 2, "2022-01-05", "乙。")
    assert archive.find(RULES, in_force=True) == [new]
    set_mark(archive.store, old, "in_force", "两者并行", user="示例")
    set_mark(archive.store, new, "repealed", "见局函", since=date(2024, 1, 1))
    assert archive.find(RULES, in_force=True) == [old]
    assert (of(archive, old).quote, of(archive, old).marked.user) == ("两者并行", "示例")
    assert of(archive, new, "2023-12-31").coming == "repealed"
    set_mark(archive.store, old, "auto")
    assert statuses(archive, old, new) == ["superseded", "repealed"]
    for mistake in (("104_9", "repealed", "理由"), (old, "repealed", " ")):
        with pytest.raises(MarkError):
            set_mark(archive.store, *mistake)


def test_marks_are_copied_even_into_another_archive(archive, tmp_path):
    set_mark(archive.store, add(archive, 1, "2020-01-05"), "expired", "理由")
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "other")) as target:
        target.put(made_up_document(7))
        copy_documents(archive.store, target, until=archive.store.last_seq())
        assert marks_in(target.notes())["104_1"].status == "expired"


@pytest.mark.slow
def test_the_commands_and_every_export_tell_the_status(archive, chain, tmp_path, capsys):
    files = {"附件.zip": zipped({"甲.txt": "```附件正文".encode(), "乙.xlsx": xlsx()})}
    marked = archive.add(4, files=files)
    installation = Installation(tmp_path)

    def run(*arguments):
        installation.command(*arguments)
        return capsys.readouterr().out

    assert "Marked." in run(
        "mark", marked, "已废止", "--reason", "=见局函", "--since", "2026年2月1日"
    )
    shown = run("search", RULES)
    assert "Superseded since 2010-03-01" in shown and "scrapy nhsa compare 104_1 104_3" in shown
    then = json.loads(run("search", RULES, "--in-force", "--on", "2015-1-1", "--json"))
    assert [hit["id"] for hit in then] == [chain[1]]

    for name in ("a.jsonl", "a.csv", "a.atom", "notes"):
        run("export", str(tmp_path / name))
    item, *_, first = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert (first["validity"]["status"], item["validity"]["quote"]) == ("superseded", "=见局函")
    assert "[附件.zip/甲.txt]\n```附件正文" in item["attachments"][0]["text"]
    rows = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines(keepends=True))
    assert [row["validity"] for row in rows] == ["repealed", "unrepealed", *["superseded"] * 2]
    assert 'term="superseded" label="已被替代"' in (tmp_path / "a.atom").read_text()
    page = next(tmp_path.glob("notes/*/*104_4.md")).read_text()
    assert "> 【已废止（人工标注）】" in page and "````\n[附件.zip/" in page and "阿司匹林" in page
