"""Repeals, dates of effect and terms. All documents are made up."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.search import SearchIndex, Validity
from scrapy_nhsa.archive.text import FileText
from scrapy_nhsa.archive.validity.statements import read_statements
from tests.search import repeal_sentences
from tests.search.repeal_sentences import AN, BN, OLDER, A, B, C
from tests.support.annexes import pdf, xlsx
from tests.support.storage import made_up_document


@pytest.fixture
def on(monkeypatch):
    """Sets the day. It is 2026-06-01 at first."""

    def on(day):
        moment = datetime.fromisoformat(day)
        monkeypatch.setattr("scrapy_nhsa.archive.search.index.now", lambda: moment)

    on("2026-06-01")
    return on


@pytest.fixture
def older(archive, on):
    """The letter of each document of OLDER, by its id."""
    letters = {}
    for number, (letter, (title, issued)) in enumerate(OLDER.items(), 1):
        facts = {"title": title, "document_number": issued, "publish_date": "2020-03-01"}
        letters[archive.add(number, **facts)] = letter
    return letters


def validity(archive, id):
    return archive.index.validities().of(id)


def repealed(archive, older):
    return "".join(older[id] for id in older if validity(archive, id).status == "repealed")


@pytest.mark.parametrize(
    "batch", ["TUNING", "HELD_OUT", "SECOND_HELD_OUT", "THIRD_HELD_OUT", "DOUBTFUL", "LATER"]
)
def test_each_sentence_repeals_just_the_documents_of_its_label(archive, older, batch):
    misread = []
    for text, label in getattr(repeal_sentences, batch):
        archive.add(99, content=text)
        if (found := repealed(archive, older)) != label:
            misread.append((text, label, found))
    assert not misread, "\n".join(map(str, misread))


def test_a_repeal_keeps_its_sentence_and_holds_from_its_day(archive, older, on):
    sentence = f"本办法自二〇二六年七月一日起施行，{AN}同时废止。"
    new = archive.add(99, title="示例门诊结算新规", content=f"第一条 总则。\n{sentence}\n附件")

    assert validity(archive, "104_1") == Validity("unrepealed", "2026-07-01", new, sentence)
    assert validity(archive, new) == Validity("pending", "2026-07-01", None, sentence)
    assert archive.find("门诊结算", in_force=True) == ["104_1"]
    on("2026-07-01")
    assert validity(archive, "104_1") == Validity("repealed", "2026-07-01", new, sentence)
    assert validity(archive, new).status == "unrepealed"
    assert archive.find("门诊结算") == [new, "104_1"]
    assert archive.find("门诊结算", in_force=True, near=True) == [new]
    assert archive.find("医保发〔2020〕11号")[0] == "104_1"


def test_another_process_sees_a_repeal_come_and_go(archive, older):
    with SearchIndex(archive.store, archive.files, archive.folder) as other:
        for text, lapsed in ((f"{AN}同时废止。", {"104_1"}), ("已更正。", set())):
            archive.add(99, content=text)
            archive.index.update()
            assert other.validities().lapsed == lapsed


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("办法.pdf", lambda: pdf(f"第九条 {A}\n（医保发〔2020〕11号）同时废\n止。")),
        ("附件1：废止的文件目录.xlsx", lambda: xlsx([["文号"], ["医保发〔2020〕11号"]])),
        ("附件.xlsx", lambda: xlsx([["予以废止的文件"], ["序号", "名称"], [1, AN]])),
        ("清理结果.csv", lambda: f"文件名称,清理意见\n{AN},废止\n{BN},保留\n".encode("gbk")),
        (
            "废止的文件目录.xlsx",
            lambda: xlsx(
                [["序号", "名称", "备注"], [1, AN], [2, C, "仅废止收费标准"], [3, BN]],
                merged=["C3:C4"],
            ),
        ),
        (
            "清理结果.xlsx",
            lambda: xlsx(
                [
                    ["序号", "名称", "结果"],
                    ["", "", "废止", "保留"],
                    [1, AN, "√"],
                    [2, BN, "", "√"],
                ],
                merged=["A1:A2", "B1:B2", "C1:D1"],
            ),
        ),
    ],
)
def test_a_repeal_is_read_from_an_attachment(archive, older, name, data):
    files = {name: data(), "附件2：保留的文件目录.xlsx": xlsx([[1, BN]])}
    archive.add(99, files=files)
    assert repealed(archive, older) == "A"
    assert "医保发〔2020〕11号" in validity(archive, "104_1").quote


@pytest.mark.parametrize(
    "fields",
    [
        {"title": "关于《示例新办法（征求意见稿）》公开征求意见的公告"},
        {"title": "《示例新办法》政策解读"},
        {"title": "对示例第1号建议的答复"},
        {"content": "见附件。", "files": {"新办法（草案）.txt": f"{AN}同时废止。".encode()}},
    ],
)
def test_a_draft_an_explanation_or_a_reply_repeals_nothing(archive, older, fields):
    archive.add(99, **{"content": f"{AN}同时废止。", **fields})
    assert repealed(archive, older) == ""


def test_an_annex_without_a_heading_is_read_under_the_title_of_its_notice(archive, older):
    files = {"附件1.xlsx": xlsx([[1, AN]]), "附件2：继续有效的文件.xlsx": xlsx([[1, BN]])}
    archive.add(99, title="关于废止部分规范性文件的通知", files=files)
    assert repealed(archive, older) == "A"
    archive.add(99, title="关于修改和废止部分规范性文件的通知", files=files)
    assert repealed(archive, older) == ""


def test_a_title_can_repeal(archive, older):
    archive.add(99, title=f"国家医保局关于废止{B}的通知")
    assert repealed(archive, older) == "B"


@pytest.mark.parametrize("text", [f"{BN}自2027年1月1日起停止执行。", f"{BN}第三条停止执行。"])
def test_a_title_repeals_no_more_and_no_sooner_than_its_text(archive, older, text):
    archive.add(99, title=f"国家医保局关于停止执行{B}的通知", content=text)
    assert repealed(archive, older) == ""


def test_an_annex_repeals_no_sooner_than_it_begins(archive, older):
    files = {"办法.txt": f"本办法自2027年1月1日起施行。由示例局解释。{AN}同时废止。".encode()}
    archive.add(99, content="本通知自印发之日起执行。", files=files)
    assert validity(archive, "104_1").since == "2027-01-01"


def test_a_new_edition_repeals_the_last_one_and_not_itself_or_its_copy(archive, older):
    fields = {"title": OLDER["A"][0], "content": f"原{A}同时废止。"}
    archive.add(98, 109, publish_date="2026-01-04", **fields)
    archive.add(99, **fields)
    assert archive.index.validities().lapsed == {"104_1"}


@pytest.mark.parametrize(
    ("text", "status", "since"),
    [
        ("本办法自2021年4月1日起实施，有效期5年。", "expired", "2026-04-01"),
        ("本办法自2024年4月1日起实施，有效期5年。", "unrepealed", "2024-04-01"),
        ("本办法自2021年6月2日起实施，有效期5年。", "unrepealed", "2021-06-02"),
        ("本通知自印发之日起执行，有效期两年。", "expired", "2023-01-05"),
        ("本细则自2021年2月1日起施行。有效期为3年。", "expired", "2024-02-01"),
        ("本意见有效期至2025年12月31日。", "expired", "2026-01-01"),
        ("本方案有效期自2021年3月1日起至2023年2月28日止。", "expired", "2023-03-01"),
        ("本规程由示例局负责解释，自发布之日起30日后施行。", "unrepealed", "2021-02-04"),
        ("《示例管理办法》已经审议通过，现予公布，自2027年1月1日起施行。", "pending", "2027-01-01"),
        ("《办法》自2027年1月起施行。", "pending", "2027-01-01"),
        ("本办法自2021年2月30日起施行。", "unrepealed", None),
        ("谈判药品协议有效期至2023年12月31日。", "unrepealed", None),
        ("本次谈判支付标准有效期至2023年12月31日。", "unrepealed", None),
        ("本省增补目录执行至2022年12月31日。", "unrepealed", None),
        ("本通知有效期2年，期满后自动延续。", "unrepealed", None),
        ("本通知试行期2年，期满后未作调整的继续执行。", "unrepealed", None),
        ("本通知试行2年。试行期满无新规定的，继续执行。", "unrepealed", None),
        ("本通知试行2年。期满后需继续执行的，重新发布。", "expired", "2023-01-05"),
        ("本通知自2021年3月1日起执行，暂定2年。", "expired", "2023-03-01"),
        ("本协议自2021年2月1日起生效，有效期1年。", "unrepealed", None),
        ("本办法自2021年2月1日起施行，备案有效期6个月。", "unrepealed", "2021-02-01"),
        ("《另一个办法》自2027年1月1日起施行，有效期1年。", "unrepealed", None),
    ],
)
def test_dates_of_effect_and_terms(archive, on, text, status, since):
    id = archive.add(1, title="示例管理办法", content=text, publish_date="2021-01-05")
    found = validity(archive, id)
    assert (found.status, found.since, found.by) == (status, since, None)
    assert found.quote in text if since else found.quote is None


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("上述价格自2021年3月1日起执行，试行一年。", "2022-03-01"),
        ("上述价格为最高限价，试行一年。", "2022-01-05"),
        ("以上项目价格自2021年3月1日起试行，试行期半年。", "2021-09-01"),
    ],
)
def test_the_term_of_the_prices_is_that_of_a_notice_about_prices(archive, on, text, end):
    facts = {"content": text, "publish_date": "2021-01-05"}
    prices = archive.add(1, title="关于核定示例医疗服务项目价格的通知", **facts)
    other = archive.add(2, title="关于做好示例门诊保障工作的通知", **facts)
    assert validity(archive, prices) == Validity("expired", end, None, text)
    assert validity(archive, other).status == "unrepealed"


def test_an_extended_term_ends_on_its_new_day(archive, on):
    facts = {"title": OLDER["A"][0], "publish_date": "2020-03-01"}
    id = archive.add(1, content="本办法有效期3年。", **facts)
    extension = archive.add(2, content=f"{A}的有效期延长至2026年12月31日。")
    assert validity(archive, id).status == "unrepealed"
    on("2027-01-01")
    assert (validity(archive, id).status, validity(archive, id).by) == ("expired", extension)


def test_a_row_may_repeal_a_part(archive, older):
    rows = [["文件名称", "清理意见"], [AN, "部分废止"], [BN, "失效"]]
    archive.add(99, files={"清理结果.xlsx": xlsx(rows)})

    assert repealed(archive, older) == "B"
    assert [each.kind for each in validity(archive, "104_1").amendments] == ["partly_repealed"]


def test_another_document_may_set_a_term_and_a_third_extend_it(archive, older, on):
    sentence = f"原{AN}执行至2026年3月31日止。"
    new = archive.add(99, content=f"{sentence}试点地区，{BN}执行至2026年3月31日。")
    assert validity(archive, "104_1") == Validity("expired", "2026-04-01", new, sentence)
    assert validity(archive, "104_2").status == "unrepealed"

    archive.add(98, content=f"{AN}有效期延长至2026年12月31日。")
    assert validity(archive, "104_1").status == "unrepealed"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("医保发〔2020〕10号、11号文件同时废止。", "A"),
        ("原医保发〔2020〕11号、〔2024〕32号和33号文件同时废止。", "AD"),
        ("医保发〔2020〕11号、33号文件同时废止。", "A"),
        ("医保发〔2020〕10号、11号文件第三条同时废止。", ""),
    ],
)
def test_numbers_in_a_row_share_their_issuer_and_year(archive, older, text, label):
    archive.add(99, content=text)
    assert repealed(archive, older) == label


PIECES = [
    AN,
    B,
    "《",
    "》",
    "（",
    "）",
    "，",
    "。",
    "\n",
    "\t",
    "1.",
    "同时废止",
    "废止目录",
    "本办法",
]
PIECES += ["自", "9999年12月31日", "0000年十十月", "起施行", "99日后", "有效期", "至", "99年", "\0"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
def test_any_text_can_be_read_and_each_statement_has_a_quote(text):
    statements = read_statements(made_up_document(content=text), [FileText(text, "ok", text)])
    assert all(each.quote for each in statements)


def test_a_notice_about_package_inserts_is_no_explanatory_note(archive, older):
    archive.add(99, title="关于规范药品说明书的通知", content=f"{AN}同时废止。")
    assert repealed(archive, older) == "A"
