import codecs
import csv
import io
import json
import weakref
from datetime import datetime

import feedparser
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from scrapy_nhsa.archive.exports import WRITERS, export
from scrapy_nhsa.archive.exports.sheets import CUT_MARK, MAX_CELL
from scrapy_nhsa.archive.model import FIELDS, Record
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.storage.errors import StorageError
from tests.support.storage import made_up_document, made_up_file

AWKWARD = '关于"甲, 乙"，\n丙的通知'
FORMULAS = ['=HYPERLINK("http://127.0.0.1/","x")', "+1", "-1", "@A1", "\t=1", "{=1}"]


def record(number=1, change="new", **fields):
    at = datetime.fromisoformat("2026-03-01T00:30:00+08:00")
    document = made_up_document(number, **fields)
    return Record(seq=1, change=change, version=1, at=at, spider="nhsa", run="", document=document)


def written(suffix, records):
    stream = io.BytesIO()
    WRITERS[suffix](iter(records), stream)
    return stream.getvalue()


def csv_rows(records):
    text = written(".csv", records).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def xlsx_rows(records, sheet="文件"):
    header, *rows = openpyxl.load_workbook(io.BytesIO(written(".xlsx", records)))[sheet].rows
    return [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows]


def test_a_csv_opens_in_a_spreadsheet():
    records = [record(n, title=AWKWARD, content=f"\ufeff{AWKWARD}\r\n完") for n in (1, 2)]
    data = written(".csv", records)
    assert data.startswith(codecs.BOM_UTF8) and data.count(codecs.BOM_UTF8) == 1
    assert [(row["id"], row["title"], row["content"]) for row in csv_rows(records)] == [
        (f"104_{n}", AWKWARD, f"{AWKWARD}\r\n完") for n in (1, 2)
    ]


def test_json_shows_the_characters_themselves_and_marks_the_withdrawn():
    records = [record(1, title=AWKWARD), record(2, "withdrawn")]
    lines = written(".jsonl", records).decode()
    assert "关于" in lines and "\\u" not in lines
    current, withdrawn = items = [json.loads(line) for line in lines.splitlines()]
    assert tuple(current) == (*FIELDS, "site") and current["title"] == AWKWARD
    assert withdrawn["withdrawn_at"] == "2026-03-01T00:30:00+08:00"
    assert json.loads(written(".json", records)) == items
    assert json.loads(written(".json", [])) == []


@given(st.text() | st.text('\x00\x0b\x85\u2028\ufeff\uffff\r\n",<&'))
def test_any_text_gives_one_record_in_each_text_format(text):
    records = [record(title=text, content=text, attachments=[made_up_file() | {"name": text}])]
    (line,) = written(".jsonl", records).decode().splitlines()
    assert json.loads(line)["content"] == text
    assert [row["id"] for row in csv_rows(records)] == ["104_1"]
    feed = feedparser.parse(io.BytesIO(written(".atom", records)))
    assert not feed.bozo and len(feed.entries) == 1


def test_a_workbook_has_chinese_headers_real_dates_links_and_a_frozen_header():
    files = [made_up_file(), made_up_file("附件2", None)]
    records = [
        record(1, title=AWKWARD, index="2026-02-00024", attachments=files),
        record(2, "withdrawn", publish_date="", url="file:///x", crawled_at="2026-01-20T16:30:00Z"),
    ]
    first, second = xlsx_rows(records)
    assert first["标题"].value == AWKWARD and first["索引号"].value == "2026-02-00024"
    assert first["发布日期"].value == datetime(2026, 1, 5)
    assert first["链接"].hyperlink.target == records[0].document.url
    assert first["链接"].parent.freeze_panes == "A2"
    assert second["发布日期"].value is None and second["链接"].hyperlink is None
    assert second["抓取时间"].value == datetime(2026, 1, 21, 0, 30)
    assert (first["撤回时间"].value, second["撤回时间"].value) == (
        None,
        datetime(2026, 3, 1, 0, 30),
    )
    assert [
        (r["链接"].hyperlink.target, r["保存位置"].value) for r in xlsx_rows(records, "附件")
    ] == [
        (files[0]["url"], files[0]["path"]),
        (files[1]["url"], "未能下载：HTTP 404"),
    ]


def test_text_that_looks_like_a_formula_or_markup_stays_text():
    titles = [*FORMULAS, "<r><t>甲</t></r>", "007"]
    cells = [row["标题"] for row in xlsx_rows(record(title=title) for title in titles)]
    assert [(cell.data_type, cell.value) for cell in cells] == [("s", title) for title in titles]
    rows = csv_rows(record(title=title) for title in FORMULAS[:-1])
    assert [row["title"] for row in rows] == [f"'{title}" for title in FORMULAS[:-1]]


@pytest.mark.parametrize("character", ["字", "𠮷"])
def test_long_text_is_cut_with_a_mark(character):
    records = [record(1, content=character * 40_000), record(2, content="字" * MAX_CELL)]
    in_xlsx = [row["正文"].value for row in xlsx_rows(records)]
    assert in_xlsx == [row["content"] for row in csv_rows(records)]
    cut, whole = in_xlsx
    assert cut.endswith(character + CUT_MARK) and whole == "字" * MAX_CELL
    assert MAX_CELL - 1 <= len(cut.encode("utf-16-le")) // 2 <= MAX_CELL


def test_a_feed_reader_sees_text_dates_and_stable_ids():
    records = [
        record(1, title="<script>甲</script>", attachments=[made_up_file()]),
        record(2, "withdrawn", publish_date=""),
    ]
    feed = feedparser.parse(io.BytesIO(written(".atom", records)))
    first, second = feed.entries
    assert (feed.version, feed.bozo) == ("atom10", False)
    assert (first.title, first.title_detail.type) == ("<script>甲</script>", "text/plain")
    assert first.published == "2026-01-05T00:00:00+08:00" and "published" not in second
    assert (first.link, first.enclosures[0].href) == (
        records[0].document.url,
        made_up_file()["url"],
    )
    assert second.title.startswith("【已撤回】")
    revised = feedparser.parse(io.BytesIO(written(".atom", [record(1, "revised")])))
    assert revised.entries[0].id == first.id != second.id


def test_markdown_is_one_file_a_document_inside_the_folder(tmp_path):
    title, table = "../../<b>甲</b> [乙](x)", "| 项目 |\n| --- |\n| 门诊 |"
    records = [record(n, title=title, markdown=table, attachments=[made_up_file()]) for n in (1, 2)]
    assert export(records, tmp_path / "out") == export(records, tmp_path / "out") == 2
    pages = sorted(tmp_path.rglob("*.md"))
    assert [page.parent for page in pages] == [tmp_path / "out/政策法规"] * 2
    _, front, body = pages[0].read_text().split("---\n", 2)
    facts = {k: json.loads(v) for k, v in (line.split(": ", 1) for line in front.splitlines())}
    assert (facts["title"], facts["publish_date"]) == (title, "2026-01-05") and "<" not in front
    html = MarkdownIt("commonmark").enable("table").render(body)
    assert "<h1>../../&lt;b&gt;甲&lt;/b&gt; [乙](x)</h1>" in html
    assert "<td>门诊</td>" in html and ">附件1</a>" in html


def test_markdown_keeps_no_file_under_a_former_title_and_touches_no_other(tmp_path):
    export([record(1, title="旧"), record(2, title="另")], tmp_path)
    (old,) = tmp_path.rglob("*旧*")
    old.with_name("我的笔记.md").write_bytes(old.read_bytes())
    export([record(1, title="新", category="通知公告")], tmp_path)
    names = {path.name.removeprefix("2026-01-05 ") for path in tmp_path.rglob("*.md")}
    assert names == {"新 104_1.md", "另 104_2.md", "我的笔记.md"}


def test_html_in_stored_markdown_is_not_exported_live(tmp_path):
    export([record(1, markdown="```\n```\n<img src=x>\n```", content="<img src=x>")], tmp_path)
    (page,) = tmp_path.rglob("*.md")
    assert "<p>&lt;img src=x&gt;</p>" in MarkdownIt().render(page.read_text())


@pytest.mark.parametrize("suffix", [*WRITERS, ""])
def test_an_export_lets_go_of_each_document(tmp_path, suffix):
    class Files(list):
        pass

    held = []

    def records():
        for number in range(20):
            files = Files()
            held.append(weakref.ref(files))
            yield record(number, attachments=files)
            assert sum(each() is not None for each in held) <= 2

    assert export(records(), tmp_path / f"out{suffix}") == 20


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_failed_export_keeps_the_earlier_file(tmp_path, suffix):
    def records():
        yield record()
        raise StorageError("the store went away")

    target = tmp_path / f"out{suffix.upper()}"
    target.write_bytes(b"earlier")
    with pytest.raises(StorageError):
        export(records(), target)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_target_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(NhsaError, match=r"cannot export to \.xls: .*\.xlsx"):
        export([record()], tmp_path / "out.xls")
    (tmp_path / "taken.csv").mkdir()
    with pytest.raises(NhsaError, match=r"taken\.csv: Is a directory"):
        export([record()], tmp_path / "taken.csv")
