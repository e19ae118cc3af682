"""Text is read once and stored; OCR and second tries are done by an update, never by a search.

Most of these tests put a counting stand-in in the engine's place. `test_ocr.py` has the real one.
"""

import gzip
import hashlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import openpyxl
import pytest

from scrapy_nhsa.archive import text_store as store
from scrapy_nhsa.archive.copying import copy_files
from scrapy_nhsa.archive.exports.ocr import with_ocr
from scrapy_nhsa.archive.search import SearchIndex, tables
from scrapy_nhsa.archive.text import FileText, Limits, TextReader
from scrapy_nhsa.documents import reader
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.ocr import reader as ocr
from scrapy_nhsa.documents.pictures import Picture, PictureTally
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import FolderFiles
from scrapy_nhsa.web.dashboard.library import Library
from scrapy_nhsa.web.mcp import Tools
from tests.support.annexes import xlsx, zipped
from tests.support.installations import Installation
from tests.support.pictures import NOTICE, docx_with_picture, drawn, encoded, needs_ocr, scanned_pdf

pytestmark = [pytest.mark.slow, pytest.mark.oldest]  # Each test starts processes that read.

PAGES = [encoded(drawn(f"Page {number}")) for number in range(3)]


@pytest.fixture
def engine(monkeypatch):
    """Reads the nth picture as 图n字, unless `before(n)` raises or gives another text."""
    engine = SimpleNamespace(calls=0, before=lambda number: None)

    def recognize(_, picture):
        text = engine.before(engine.calls + 1)
        engine.calls += 1
        return f"图{engine.calls}字" if text is None else text

    monkeypatch.setattr(ocr.Ocr, "recognize", recognize)
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    return engine


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that have been parsed."""
    read, names = TextReader.read, []
    monkeypatch.setattr(TextReader, "read", lambda *a: names.append(a[1]) or read(*a))
    return names


def add_pictures(archive, number, *pictures, **fields):
    images = [
        archive.files.save(f"104_{number}", data, url=f"http://127.0.0.1/{n}.png", name=f"{n}.png")
        for n, data in enumerate(pictures)
    ]
    return archive.add(number, images=images, **fields)


def unread(archive):
    return [(file.name, file.status) for _, file in archive.index.unread()]


def texts(archive, id):
    return {f.name: f.text.split() for each in archive.index.attachments(id).values() for f in each}


def test_pictures_are_listed_until_an_update_reads_each_in_its_place(archive, engine):
    files = {
        "甲.pdf": scanned_pdf("First", PAGES[0], "Last"),
        "乙.zip": zipped(
            {"丙.docx": docx_with_picture("前文", PAGES[1], "后文"), "丁.png": PAGES[2]}
        ),
    }
    id = add_pictures(archive, 1, NOTICE, files=files, content="", text_source="none")
    archive.add(2)

    assert unread(archive) == [
        ("甲.pdf", "partial"),
        ("乙.zip/丙.docx", "partial"),
        ("乙.zip/丁.png", "no_text"),
        ("0.png", "no_text"),
    ]
    before = archive.index.coverage()
    assert (before.percent, before.unread, engine.calls) == (50, {"needs_ocr": 4}, 0)

    steps = []
    archive.index.update(ocr=True, ocr_progress=lambda *step: steps.append(step))

    assert texts(archive, id) == {
        "甲.pdf": ["First", "图1字", "Last"],
        "乙.zip/丙.docx": ["前文", "图2字", "后文"],
        "乙.zip/丁.png": ["图3字"],
        "0.png": ["图4字"],
    }
    assert [*dict.fromkeys(steps)] == [(done, 4) for done in range(5)]
    (snippet,) = archive.index.search("图4字").hits[0].snippets
    assert (snippet.attachment, snippet.ocr) == ("0.png", True)
    after = archive.index.coverage()
    assert (after.percent, after.by_ocr, after.unread) == (100, 4, {})


def test_pictures_beside_a_long_txt_give_what_it_lacks(archive, engine):
    line = "参保人员的住院起付线为500元，按比例支付。"
    pages = [
        f"{line.replace('人', '入')}\n— 1 —",
        f"{line[:9]}\n{line[9:]}\n附表\n级别\t比例\n三级\t70%",
        line.replace("5", "8"),
    ]
    engine.before = lambda number: pages[number - 1]
    id = add_pictures(archive, 1, *PAGES, content=line * 30, text_source="attachment")
    assert archive.index.coverage().unread == {"needs_ocr": 3}

    archive.index.update(ocr=True)

    new = ["附表", "级别", "比例", "三级", "70%"]
    assert texts(archive, id) == {"1.png": new, "2.png": [pages[2]]}
    assert (archive.find("附表"), unread(archive)) == ([id], [])
    (record,) = with_ocr(archive.store.documents(), archive.files)
    assert record.document.content.split()[-6:] == [*new, pages[2]]
    assert record.document.content.count(line[:9]) == 31


def test_a_photograph_beside_text_is_not_unread(archive, engine):
    engine.before = lambda _: ""
    add_pictures(archive, 2, PAGES[1], content="见图", text_source="attachment")
    add_pictures(archive, 3, PAGES[2], content="", text_source="none")

    archive.index.update(ocr=True)

    ((entry, file),) = archive.index.unread()
    assert (entry.id, file.reason, engine.calls) == ("104_3", "OCR finds no text in it", 2)


def test_ocr_resumes_at_the_page_where_it_stopped_and_no_search_waits(archive, engine):
    id = archive.add(1, content="集采", files={"a.pdf": scanned_pdf(*PAGES)})

    def search_then_interrupt(number):
        assert pool.submit(archive.find, "集采").result(timeout=60) == [id]
        if number == 3:
            raise KeyboardInterrupt

    engine.before = search_then_interrupt
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        archive.index.update(ocr=True)
    engine.before = lambda _: None
    archive.index.update(ocr=True, seconds=0)
    assert (unread(archive), engine.calls) == ([("a.pdf", "no_text")], 2)

    archive.index.update(ocr=True)

    assert texts(archive, id) == {"a.pdf": ["图1字", "图2字", "图3字"]}


def test_a_revision_during_ocr_is_not_overwritten(archive, engine):
    files = {"a.png": PAGES[0]}
    id = archive.add(1, content="旧比例", files=files)

    def revise(_):
        archive.add(1, content="新比例", files=files)
        archive.index.update()

    engine.before = revise
    archive.index.update(ocr=True)
    assert (archive.find("旧比例"), archive.find("新比例")) == ([], [id])
    archive.index.update(ocr=True)
    assert (archive.find("新比例 图1字"), engine.calls) == ([id], 1)


def test_a_page_that_fails_is_marked_and_alone_is_tried_again(archive, engine):
    def time_out(number):
        if number == 2:
            engine.before = lambda _: None
            raise UnreadableError("interrupted", "it takes over 300 s")

    id = archive.add(1, files={"a.pdf": scanned_pdf(*PAGES)})
    engine.before = time_out
    archive.index.update(ocr=True)
    ((_, file),) = archive.index.unread()
    assert (file.status, file.reason) == (
        "partial",
        "OCR fails on 1 picture(s): it takes over 300 s",
    )

    archive.index.update(ocr=True)

    assert (texts(archive, id), unread(archive)) == ({"a.pdf": ["图1字", "图3字", "图2字"]}, [])


def test_a_garbled_page_that_is_drawn_blank_is_not_taken_as_read():
    tally = PictureTally(lambda picture: "")
    tally.text(Picture(bytes, "garbled page"))
    marked = tally.mark(FileText("a.pdf", "ok", "其他页"))
    assert (marked.status, "font" in marked.reason) == ("partial", True)


def test_exact_text_beside_a_photograph_is_not_marked_as_ocr():
    tally = PictureTally(lambda picture: "")
    tally.text(Picture(bytes))
    assert tally.mark(exact := FileText("a.docx", "ok", "正文")) == exact


def test_mcp_says_which_text_came_from_ocr(archive, engine):
    id = add_pictures(archive, 1, PAGES[0], files={"a.txt": b"exact"})
    archive.index.update(ocr=True)
    tools = Tools(SimpleNamespace(archive=archive.store, index=archive.index))

    (hit,) = tools.search_documents("图1字")["documents"]
    body, exact, picture = (tools.read_document(id, attachment=number) for number in range(3))

    assert [snippet["ocr"] for snippet in hit["snippets"]] == [True]
    assert [file["ocr"] for file in body["attachments"]] == [False, True]
    assert [body["ocr"], exact["ocr"], picture["ocr"], picture["text"]] == [
        False,
        False,
        True,
        "图1字",
    ]


def test_one_attachment_cannot_bring_endless_pages(archive, engine, monkeypatch):
    monkeypatch.setattr(reader, "MAX_PICTURES", 2)
    archive.add(1, files={"a.pdf": scanned_pdf(*PAGES)})
    archive.index.update(ocr=True)
    assert (unread(archive), engine.calls) == ([("a.pdf", "partial")], 2)


@pytest.mark.parametrize("installed", [True, False])
def test_a_file_that_timed_out_once_is_tried_again(archive, monkeypatch, parsed, installed):
    monkeypatch.setattr(ocr, "is_installed", lambda: installed)
    id = archive.add(1, files={"a.txt": "集采".encode()})
    with monkeypatch.context() as busy, TextReader(Limits(seconds=1)) as stalled:
        os.kill(stalled._child.start().pid, signal.SIGSTOP)
        busy.setattr(store, "TextReader", lambda *_: stalled)
        assert archive.index.coverage().unread == {"to_retry": 1}
    assert (archive.find("集采"), parsed) == ([], ["a.txt"])

    archive.index.update(ocr=True)

    assert (archive.find("集采"), unread(archive)) == ([id], [])
    with store.StoredTexts(archive.files) as stored:
        (exact,) = stored.read_exact(archive.store.get(id).document.attachments[0])
    assert (exact.text, parsed) == ("集采", ["a.txt", "a.txt"])


def test_a_verdict_that_the_last_release_stored_is_not_believed(archive):
    id = archive.add(1, files={"a.txt": "集采".encode()})
    sha256 = archive.store.get(id).document.attachments[0]["sha256"]
    verdict = [["", "damaged", "", "it crashes the reader (-14)", [], False, 0, False]]
    path = f"text/3/{sha256[:2]}/{sha256}.txt.json.gz"
    archive.files.put(path, gzip.compress(json.dumps(verdict).encode()))

    assert archive.find("集采") == [id]


def test_no_machine_copy_or_rebuild_reads_a_file_again(
    archive, file_store, engine, parsed, tmp_path, monkeypatch
):
    archive.files, book = file_store, xlsx()
    first = archive.add(1, files={"甲.xlsx": book, "扫描.png": PAGES[0]})
    second = archive.add(2, files={"乙.xlsx": book})
    with SearchIndex(archive.store, file_store, tmp_path / "one") as index:
        index.update(ocr=True)
    assert parsed == ["甲.xlsx", "扫描.png", "扫描.png"]
    parsed.clear()
    copy_files(file_store, copy := FolderFiles(tmp_path / "copy"))
    monkeypatch.setattr(ocr, "is_installed", lambda: False)

    for files, folder in ((file_store, "one"), (file_store, "two"), (copy, "copy")):
        with SearchIndex(archive.store, files, tmp_path / folder, rebuild=True) as index:
            assert index.ids("图1字") == [first]
            ((file,),) = index.texts(archive.store.get(second).document).values()
            assert (file.name, file.tables[0].rows[1][0]) == ("乙.xlsx", "阿司匹林肠溶片")
    assert (parsed, engine.calls) == ([], 1)


def test_a_better_reader_reads_every_file_again_but_runs_no_ocr_again(
    archive, engine, parsed, monkeypatch
):
    id = archive.add(1, files={"a.txt": b"text", "b.pdf": scanned_pdf(PAGES[0])})
    archive.index.update(ocr=True)
    parsed.clear()
    for module in (store, tables):
        monkeypatch.setattr(module, "READER_VERSION", 99)

    archive.index.update(ocr=True)

    assert ("a.txt" in parsed, archive.find("图1字"), engine.calls) == (True, [id], 1)


def test_the_last_releases_ocr_is_repeated_only_for_tables(archive, engine):
    for picture, text in zip(PAGES, ["旧文字", "旧\t表格"], strict=False):
        sha256 = hashlib.sha256(picture).hexdigest()
        path = f"text/ocr1/{sha256[:2]}/{sha256}.json.gz"
        archive.files.put(path, gzip.compress(json.dumps(text).encode()))
    id = archive.add(1, files={"a.png": PAGES[0], "b.png": PAGES[1]})

    archive.index.update(ocr=True)

    assert texts(archive, id) == {"a.png": ["旧文字"], "b.png": ["图1字"]}


def test_an_earlier_version_keeps_the_text_of_its_attachments(archive, engine, parsed):
    id = archive.add(1, files={"目录.txt": "旧目录".encode(), "扫描.png": PAGES[0]})
    archive.index.update(ocr=True)
    archive.add(1, files={"目录.txt": "新目录".encode()})
    parsed.clear()

    old = Library(archive.store, archive.index).read(id, version=1)

    shown = [(each.text, each.ocr) for (each,) in old.texts.values()]
    assert shown == [("旧目录", False), ("图1字", True)]
    assert parsed == ["目录.txt"]  # The new one.


def test_search_needs_neither_sound_stored_text_nor_leave_to_write_it(archive, monkeypatch):
    def refuse(path, data):
        raise StorageError("read-only")

    id = archive.add(1, files={"a.txt": "集采".encode()})
    archive.index.update()
    (path,) = archive.files.paths("text")
    sound, put = archive.files.get(path), partial(archive.files.put, path)
    monkeypatch.setattr(archive.files, "put", refuse)

    for damaged in (b"", b"junk", sound[:-9], sound[:20] + bytes(9) + sound[29:]):
        put(damaged)
        with SearchIndex(archive.store, archive.files, archive.folder, rebuild=True) as index:
            assert index.ids("集采") == [id]


@needs_ocr
def test_from_unread_to_found_exported_and_restored(archive, tmp_path, capsys):
    id = add_pictures(archive, 1, NOTICE, content="", markdown="", text_source="none")
    archive.add(2, files={"扫描.png": NOTICE})
    archive.add(3)
    here = Installation(tmp_path)

    def run(*arguments, on=here):
        assert on.command(*arguments) == 0
        return capsys.readouterr().out

    listed = run("search", "--unread")
    assert "33.3% of the documents are searchable in full (1 of 3)" in listed
    assert "2 file(s) waiting for OCR" in listed
    assert json.loads(run("search", "门诊共济", "--json")) == []

    assert "100% of the documents" in run("search", "--update")

    assert "[0.png] (OCR) 虚构示例：«门诊共济»" in run("search", "门诊共济")
    run("export", tmp_path / "all.json")
    items = {item["id"]: item for item in json.loads((tmp_path / "all.json").read_text())}
    assert (items[id]["text_source"], items["104_2"]["attachments"][0]["ocr"]) == ("ocr", True)
    assert items[id]["content"].startswith("【以下文字由 OCR")
    assert "起付线500元" in items[id]["markdown"]
    run("export", tmp_path / "all.xlsx")
    assert "OCR" in [*openpyxl.load_workbook(tmp_path / "all.xlsx")["附件"].values][1]
    assert archive.store.last_seq() == 3
    run("verify")
    run("backup", tmp_path / "backup.zip")
    there = Installation(tmp_path / "there")
    run("restore", tmp_path / "backup.zip", on=there)
    assert len(json.loads(run("search", "门诊共济", "--json", on=there))) == 2
