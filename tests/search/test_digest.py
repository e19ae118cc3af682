import re
from datetime import timedelta
from itertools import count

import pytest

from scrapy_nhsa.archive.digest import Digest, Interest
from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.listings import Listing, Listings, ListPart
from scrapy_nhsa.core import notify
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.documents.ocr import reader as ocr
from tests.support.annexes import xlsx
from tests.support.pictures import drawn, encoded
from tests.support.storage import made_up_document

REFUSAL = 200, {"errcode": 93004, "errmsg": "bot disabled"}
RUNS = count(1)


def crawl(archive, numbers=(), status="completed", column=104, message="", **fields):
    run = f"run{next(RUNS)}"
    archive.store.start_run(run)
    for number in numbers:
        archive.add(number, column, run=run, **{"publish_date": "2020-01-05", **fields})
    if status != "running":
        archive.store.finish_run(run, status, message)
    return run


@pytest.fixture
def send(bot_server, monkeypatch):
    """Sends a digest, and gives the text that arrived."""
    monkeypatch.setattr(notify.webhooks.Bot, "_wait", lambda self: 0)

    def send(archive, kind="wecom", **how):
        (channel,) = notify.open_channels([bot_server.url(kind)], "TO")
        bot_server.texts[kind].clear()
        send.report = Digest(archive.index, **how).send(channel)
        return "\n".join(bot_server.texts[kind])

    return send


def listed(text):
    return [
        (kind, int(n)) for kind, n in re.findall(r"【(新增|修订|撤回)】【示例】第(\d+)号", text)
    ]


def test_the_few_old_documents_that_a_first_crawl_missed_are_no_news(any_archive, send):
    crawl(any_archive, range(10), status="error")
    send(any_archive)
    crawl(any_archive, [10, 11])
    late = send(any_archive)
    assert "已归档 2 份" in late and "新增" not in late


def test_imported_files_are_counted_as_imports(archive, send):
    archive.store.put(made_up_document(1), spider="import")
    text = send(archive)
    assert "【导入】已导入 1 份文件" in text and "首次抓取" not in text


def test_the_first_crawl_is_one_line_and_later_changes_are_listed_once(any_archive, send):
    crawl(any_archive, range(50))
    first = send(any_archive)
    assert "已归档 50 份" in first
    assert listed(first) == []

    crawl(any_archive, [50])
    run = crawl(any_archive, [1], content="报销比例为75%。")
    any_archive.store.withdraw("104_2", run=run)
    second = send(any_archive)

    assert listed(second) == [("新增", 50), ("修订", 1), ("撤回", 2)]
    assert second.startswith("医保政策动态：新增 1，修订 1，撤回 1")
    assert "- 报销比例为70%。\n+ 报销比例为75%。" in second
    assert "art_104_50.html" in second
    assert "已归档" not in second
    assert send(any_archive) == ""
    assert "没有新的变化" in send(any_archive, always=True)
    assert listed(send(any_archive, "feishu")) == listed(second)


def test_changed_facts_and_files_are_named_in_chinese(archive, send):
    crawl(archive, [1], title="旧标题", files={"目录(一).txt": b"old"})
    crawl(archive, [1], title="新标题", files={"目录(二).txt": b"new"})

    assert send(archive).endswith(
        "- 标题：旧标题\n- old\n+ 标题：新标题\n+ new\n"
        "删除附件：目录(一).txt\n新增附件：目录(二).txt"
    )


def test_changed_pictures_are_counted(archive, send):
    for names in (["a", "b"], ["c", "d", "e"]):
        images = [
            archive.files.save("104_1", name.encode(), url=f"http://127.0.0.1/{name}", name=name)
            for name in names
        ]
        crawl(archive, [1], images=images)

    assert send(archive).endswith("\n更换图片 2 张\n新增图片 1 张")


def test_a_replaced_annex_shows_its_rows_and_those_with_a_watched_word_first(archive, send):
    drugs = ["甲药", "乙药", "丙药", "丁药"]
    for price in (10, 12):
        crawl(archive, [1], files={"目录.xlsx": xlsx([[drug, price] for drug in drugs])})

    assert send(archive).endswith(
        "- 甲药 10\n- 乙药 10\n+ 甲药 12\n+ 乙药 12\n更换附件：目录.xlsx\n另有 4 行改动"
    )
    assert "- 丁药 10\n- 甲药 10\n+ 丁药 12\n" in send(archive, interest=Interest(("丁药",)))


def test_a_correction_late_in_a_long_sentence_is_not_cut_off(archive, send):
    for share in (70, 75):
        crawl(archive, [1], content=f"{'各地应当统筹考虑，' * 30}报销比例为{share}%。")

    assert re.search("\n- ….+比例为70%。\n\\+ ….+比例为75%。$", send(archive))


def test_a_first_crawl_in_several_runs_or_of_a_further_column_does_not_flood(archive, send):
    crawl(archive, range(10), "error")
    send(archive)
    crawl(archive, [100], "stopped", publish_date=str(now().date()))
    crawl(archive, range(10, 40))
    crawl(archive, range(200, 220), column=109)

    text = send(archive)

    assert "已归档 50 份已有文件（政策法规 30，通知公告 20）" in text
    assert listed(text) == [("新增", 100)]


def test_the_first_document_of_an_empty_column_is_listed(archive, send):
    crawl(archive, range(10))
    send(archive)
    lists = Listings(archive.store, "nhsa")
    for reading, keys in (("first", []), ("second", ["105_10"])):
        lists.add_part(105, 0, ListPart(reading, len(keys), keys))
        lists.join_parts(105, Listing(reading), attempt=reading, end=len(keys), whole=True)
    crawl(archive, [10], column=105)
    assert listed(send(archive)) == [("新增", 10)]


def test_what_the_site_adds_during_a_failing_first_crawl_is_news_whatever_its_date(archive, send):
    lists = Listings(archive.store, "nhsa")
    for reading, rows, fetched in (("first", 3, [0, 1]), ("second", 4, [2, 3])):
        lists.add_part(104, 0, ListPart(reading, rows, [f"104_{n}" for n in range(rows)][::-1]))
        lists.join_parts(104, Listing(reading), attempt=reading, end=rows, whole=True)
        crawl(archive, fetched, "error", publish_date="2018-05-06")
    text = send(archive)
    assert listed(text) == [("新增", 3)] and "已归档 3 份" in text


def test_a_new_destination_gets_only_the_last_week(archive, send):
    crawl(archive, range(10), at=now() - timedelta(30))
    crawl(archive, [10], at=now() - timedelta(8))
    crawl(archive, [11], at=now() - timedelta(6))
    assert listed(send(archive)) == [("新增", 11)]


@pytest.mark.parametrize("arriving", [0, 1, 2])
def test_what_was_not_delivered_is_sent_next_time_and_only_that(
    any_archive, send, bot_server, arriving
):
    crawl(any_archive, range(10))
    crawl(any_archive, range(10, 70))
    bot_server.script = [None] * arriving + [REFUSAL]

    first = send(any_archive)
    assert "93004" in send.report.error
    assert (send.report.messages, len(send.report.changes)) == (arriving, len(listed(first)))
    crawl(any_archive, [70])
    both = first + send(any_archive)

    assert listed(both) == [("新增", number) for number in range(10, 71)]
    assert both.count("已归档") == 1
    assert send(any_archive) == ""


def test_watched_words_are_sought_in_attachments_and_in_what_a_revision_removed(archive, send):
    crawl(archive, range(10), content="集采品种")
    interest = Interest(("阿司匹林", "集采"))
    send(archive, interest=interest)
    crawl(archive, [10], files={"目录.xlsx": xlsx()})
    crawl(archive, [11])
    crawl(archive, [1], content="已删去")

    text = send(archive, interest=interest)

    assert listed(text) == [("新增", 10), ("修订", 1)]
    assert re.findall("关注词：(.*)", text) == ["阿司匹林", "集采"]
    assert len(listed(send(archive))) == 3, "each interest has its own cursor"
    assert send(archive, interest=Interest(where=Filter(columns=(105,)))) == ""


@pytest.mark.parametrize(
    ("status", "word"), [("error", "抓取失败"), ("stopped", "抓取中止"), ("running", "抓取未完成")]
)
def test_a_crawl_that_did_not_complete_is_never_nothing_new(any_archive, send, status, word):
    crawl(any_archive, range(10))
    watch = {"interest": Interest(("无人提及",))}
    crawl(any_archive, status=status, message="HTTP 412")

    text = send(any_archive, **watch)

    assert text.startswith(f"医保政策动态：{word}")
    assert ("HTTP 412" in text) == (status != "running")
    assert send(any_archive, **watch) == ""
    again = send(any_archive, always=True, **watch)
    assert word in again
    assert "没有新的变化" not in again


def test_a_failure_that_was_not_delivered_outlasts_a_later_success(archive, send, bot_server):
    crawl(archive, status="error", message="HTTP 412")
    bot_server.script = [REFUSAL]
    assert send(archive) == ""
    crawl(archive)

    assert "HTTP 412\n此后已再次抓取" in send(archive)
    assert send(archive) == ""


def test_a_watched_word_is_found_under_its_other_names(archive, send):
    crawl(archive, [0])
    crawl(archive, [1], content="开展集中带量采购。")
    crawl(archive, [2], content="集中学习，采购设备。")
    text = send(archive, interest=Interest(("集采",)))
    assert listed(text) == [("新增", 1)]
    assert "关注词：集采" in text


def test_a_repeal_is_told_once_and_also_to_those_who_watch_the_repealed_document(archive, send):
    crawl(archive, [1], title="胰岛素管理办法", document_number="示例发〔2020〕1号")
    watching = {"kind": "feishu", "interest": Interest(("胰岛素",))}
    send(archive), send(archive, **watching)

    sentence = "自2026年3月1日起，示例发〔2020〕1号文件停止执行。"
    crawl(archive, [2], content=sentence)
    told = f"废止：胰岛素管理办法（示例发〔2020〕1号，自 2026-03-01 起）\n原文：{sentence}"
    assert told in send(archive)
    assert told in send(archive, **watching)

    crawl(archive, [2], content=f"{sentence}更正一处。")
    assert "废止：" not in (revision := send(archive))
    assert listed(revision) == [("修订", 2)]
    assert send(archive, **watching) == ""


def test_what_a_file_brings_is_told_even_if_the_file_failed_at_first(archive, send):
    lost = {"url": "http://127.0.0.1/a.txt", "name": "a.txt", "path": "", "sha256": "", "size": 0}
    failing = {"attachments": [lost | {"error": "HTTP 503"}]}
    watching = {"kind": "feishu", "interest": Interest(("司美格鲁肽",))}
    crawl(archive, [1], document_number="示例发〔2020〕1号")
    crawl(archive, [2, 3, 4], **failing)
    crawl(archive, [5], column=109, **failing)
    assert ("新增", 2) in listed(send(archive))
    assert send(archive, **watching).count("a.txt（未能下载）") == 3

    drug = {"a.txt": "司美格鲁肽".encode()}
    crawl(archive, [2], files=drug)
    crawl(archive, [3], files={"a.txt": "示例发〔2020〕1号文件同时废止。".encode()})
    crawl(archive, [4], files={"a.txt": b"nothing"})
    crawl(archive, [5], column=109, files=drug)  # Of a first crawl, and so no news.
    assert listed(send(archive, **watching)) == [("新增", 2)]
    assert listed(repeal := send(archive)) == [("新增", 3)] and "废止：" in repeal
    assert send(archive) == send(archive, **watching) == ""


def test_a_word_in_a_picture_is_told_once_ocr_has_read_it(archive, send, bot_server, monkeypatch):
    watching = {"interest": Interest(("司美格鲁肽",))}
    crawl(archive, [1])
    for number in (2, 3):
        picture = encoded(drawn(f"Page {number}"))
        image = archive.files.save("104_2", picture, url="http://127.0.0.1/1.png", name="1.png")
        crawl(archive, [number], images=[image])

    first = send(archive, **watching)
    assert first.count("【未能检索】") == first.count("1.png（等待 OCR）") == 2
    assert send(archive, **watching) == ""

    readings = iter(["别的药品", "司美格鲁肽"])  # Newest first.
    monkeypatch.setattr(ocr.Ocr, "recognize", lambda *_: next(readings))
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    archive.index.update(ocr=True)
    bot_server.script = [(200, {"errcode": 93000, "errmsg": "invalid webhook url"})]
    assert send(archive, **watching) == ""
    late = send(archive, **watching)
    assert listed(late) == [("新增", 2)] and "关注词：司美格鲁肽\n（补报" in late
    assert send(archive, **watching) == ""
