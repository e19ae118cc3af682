import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from scrapy_nhsa.archive.filters import Filter, FilterError
from scrapy_nhsa.archive.fold import fold, phrase, tokens
from scrapy_nhsa.archive.search import QueryError, SearchIndex, indexer
from scrapy_nhsa.archive.search.snippets import excerpt
from scrapy_nhsa.archive.store.sqlite import SqliteStore
from scrapy_nhsa.archive.text import TextReader
from scrapy_nhsa.core.errors import FormatError
from scrapy_nhsa.documents.model import FileText
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import open_files
from tests.support.annexes import docx, pdf, xls, xlsx, zipped
from tests.support.storage import made_up_document, options_of

TRICKY = st.text(
    st.sampled_from('医保aB1１ \n\u200b\0"*%(〔㎡é…𠮷´') | st.characters(), max_size=12
)


def marked(snippet):
    return "".join(f"«{text}»" if is_match else text for text, is_match in snippet.pieces())


def test_200_seeded_phrases_find_exactly_what_a_plain_scan_finds(any_archive):
    chance = random.Random(2026)
    words = [
        "医保",
        "集采",
        "药品",
        "目录",
        "基金",
        "监管",
        "的",
        "𠮷",
        "drg",
        "70%",
        "3.0",
        "、",
        "。",
    ]
    words += [chr(0x4E00 + chance.randrange(400)) for _ in range(60)]
    texts = {}
    for number in [*range(120), *range(30)]:  # The first 30 are then revised.
        title, body, annex = ("".join(chance.choices(words, k=size)) for size in (6, 80, 80))
        id = any_archive.add(number, title=title, content=body, files={"附件.txt": annex.encode()})
        texts[id] = title, body, annex
        if number == 60:
            any_archive.index.update()

    sizes = set()
    for _ in range(200):
        joined = "".join(chance.choice(list(texts.values())))  # So some run across two parts.
        at = chance.randrange(len(joined))
        sought = joined[at : at + chance.randint(1, 8)]
        scanned = {id for id, parts in texts.items() if any(sought in part for part in parts)}
        hits = any_archive.index.search(sought, limit=3)
        assert set(any_archive.index.ids(sought)) == scanned, sought
        assert hits.total == len(scanned)
        assert all(
            hit.title_highlights or f"«{sought}" in marked(hit.snippets[0]) for hit in hits.hits
        )
        sizes.add(len(scanned))
    assert {0, 1, 2, 120} <= sizes


@given(TRICKY, TRICKY, TRICKY, TRICKY)
def test_fts5_matches_just_when_the_folded_text_holds_the_phrase(before, middle, after, other):
    assume(fold(middle))
    texts = [fold(before + middle + after), fold(other), fold(before + after)]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5 (x, tokenize=ascii)")
        db.executemany("INSERT INTO t (rowid, x) VALUES (?, ?)", enumerate(map(tokens, texts)))
        found = [n for (n,) in db.execute("SELECT rowid FROM t(?)", [phrase(fold(middle))])]

    assert found == [n for n, text in enumerate(texts) if fold(middle) in text]
    assert 0 in found


@given(st.integers(985, 1005), TRICKY, TRICKY, TRICKY)
def test_a_snippet_highlights_the_phrase_wherever_it_stands(padding, before, middle, after):
    assume(sought := fold(middle))

    snippet = excerpt(FileText("", "ok", "〇" * padding + before + middle + after), [sought])

    assert "".join(text for text, _ in snippet.pieces()) == snippet.text
    assert snippet.highlights
    assert all(sought in fold(snippet.text[start:end]) for start, end in snippet.highlights)


def test_a_phrase_is_found_across_the_pieces_of_a_very_long_text(archive):
    id = archive.add(1, content="字" * 65_534 + "阿司匹林" + "字" * 100)
    assert archive.find("阿司匹林") == [id]


@pytest.mark.parametrize(
    "typed",
    [
        "医保发〔2024〕22号",
        "医保发[2024]22号",
        "医保发（2024）22号",
        "医保发(2024)22号",
        "医保发【2024】22号",
        "医保发﹝2024﹞22号",
        "医保发［２０２４］２２号",
        "\u200b医保发 〔2024〕 22 号",
        "医保发〔2024〕第22号",
        "医保发2024年22号",
        "医保发2024 22号",
        "医保发202422号",
    ],
)
def test_a_document_number_is_found_however_it_is_typed(archive, typed):
    citing = archive.add(1, content="按照医保发[2024] 22 号执行。" * 9)
    itself = archive.add(2, document_number="医保发〔2024〕22号", content="正文" * 5000)
    archive.add(3, document_number="医保发〔2024〕122号", content="医保发〔2023〕22号")

    assert archive.find(typed) == [itself, citing]


def test_snippets_name_the_attachment(archive):
    files = {
        "甲.pdf": pdf("目录收入阿司\n匹林。"),
        "乙.zip": zipped({"丙.xls": xls()}),
        "丁.xlsx": xlsx([["无关"]]),
        "戊.docx": docx(),
    }
    archive.add(1, files=files)

    (hit,) = archive.index.search("阿司匹林").hits

    assert [snippet.attachment for snippet in hit.snippets] == [
        "甲.pdf",
        "乙.zip/丙.xls",
        "戊.docx",
    ]
    assert marked(hit.snippets[0]) == "目录收入«阿司 匹林»。"


def test_a_body_copied_from_a_file_is_shown_once_under_its_name(archive):
    archive.add(1, content="集采", text_source="attachment", files={"正文.txt": "集采".encode()})
    assert [s.attachment for s in archive.index.search("集采").hits[0].snippets] == ["正文.txt"]


def test_all_words_must_be_there_and_quotes_join_them(archive):
    both = archive.add(1, title="集采通知", files={"a.txt": b"Insulin  Glargine 10 20"})
    apart = archive.add(2, content="集采 glargine insulin 1020")
    archive.add(3, content="集采")

    assert sorted(archive.find("集采　ＩＮＳＵＬＩＮ")) == [both, apart]
    assert archive.find('"insulin glargine"') == archive.find("“insulin glargine”") == [both]
    assert archive.find("1020") == [apart]


def test_ranking_filters_and_paging(any_archive):
    add, find = any_archive.add, any_archive.find
    once = add(1, content="集采" + "其他" * 200, publish_date="2026-03-01")
    often = add(2, 105, content="集采。" * 20, publish_date="2026-01-05")
    titled = add(3, title="集采通知", content="其他" * 9000, publish_date="")
    any_archive.store.withdraw(once)

    assert find("集采") == [titled, often, once]
    assert find("集采", newest=True) == [once, often, titled]
    assert find("集采", Filter.parse(columns=["政策解读"])) == [often]
    assert find("集采", Filter.parse(columns=["104"], current=True)) == [titled]
    assert find("集采", Filter.parse(since="2026年1月5日", until="20260228")) == [often]
    page = any_archive.index.search("集采", limit=1, offset=2)
    assert (page.total, [(hit.id, hit.withdrawn) for hit in page.hits]) == (3, [(once, True)])
    with pytest.raises(FilterError, match="no column 999"):
        find("集采", Filter(columns=(999,)))


@pytest.mark.parametrize(
    "text",
    ['"', "*", "%", "_", "NEAR", "NEAR(a b)", "OR", "a'--", "^x", "title:x", "\\", '"x', "{}"],
)
def test_syntax_is_plain_text(archive, text):
    holding = archive.add(1, title="甲", content=f"前{text}后")
    archive.add(2, title="乙", content="无关")
    assert archive.find(text) == [holding]


@pytest.mark.parametrize(
    ("text", "cause"), [("", "empty"), (" \u200b\0\udc80", "empty"), ("字" * 501, "500 characters")]
)
def test_what_cannot_be_sought_gets_a_clear_message(archive, text, cause):
    with pytest.raises(QueryError, match=cause):
        archive.find(text)


def test_the_longest_searches_work(archive):
    text = "".join(chr(0x4E00 + n) for n in range(500))
    id = archive.add(1, content=text)
    assert archive.find(text) == archive.find(" ".join(text[:250])) == [id]


def test_the_index_follows_revisions_and_reads_each_file_once(any_archive, monkeypatch):
    read, names = TextReader.read, []
    monkeypatch.setattr(TextReader, "read", lambda *a: names.append(a[1]) or read(*a))
    files = {"a.txt": "附表".encode()}
    id = any_archive.add(1, content="旧比例", files=files)
    assert any_archive.find("旧比例") == [id]

    any_archive.add(1, content="新比例", files=files)

    assert any_archive.find("旧比例") == []
    assert any_archive.find("新比例 附表") == [id]
    assert names == ["a.txt"]


def test_files_without_text_are_listed_and_a_restored_one_is_read(archive):
    never = {"url": "http://127.0.0.1/x", "name": "x", "path": "", "sha256": "", "size": 0}
    files = {"扫描.pdf": pdf(None), "丢失.txt": "找回".encode()}
    id = archive.add(1, attachments=[{**never, "error": "HTTP 404"}], files=files)
    lost = archive.store.get(id).document.attachments[-1]["path"]
    archive.files.put(lost, b"altered")

    assert [(entry.id, file.name, file.status) for entry, file in archive.index.unread()] == [
        (id, "x", "missing"),
        (id, "扫描.pdf", "no_text"),
        (id, "丢失.txt", "missing"),
    ]
    archive.files.put(lost, files["丢失.txt"])
    with SearchIndex(archive.store, archive.files, archive.folder) as index:
        assert index.ids("找回") == [id]
        assert [file.text for file in index.attachments(id)[lost]] == ["找回"]


def test_one_document_cannot_bring_unbounded_text(archive, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_CHARACTERS", 10)
    archive.add(1, files={"a.txt": b"a" * 8, "b.txt": b"b" * 8})
    assert [(f.name, f.status) for _, f in archive.index.unread()] == [("b.txt", "too_large")]


def test_attachments_are_read_from_s3(archive, s3_url):

    with open_files(options_of(NHSA_FILES_URL=s3_url)) as archive.files:
        id = archive.add(1, files={"a.xlsx": xlsx()})
        with SearchIndex(archive.store, archive.files, archive.folder) as index:
            assert index.ids("二甲双胍") == [id]


@pytest.mark.parametrize("length", [0, 1, 3])
def test_an_index_of_another_archive_is_replaced(archive, tmp_path, length):
    archive.add(1, content="旧库")
    archive.add(2, content="旧库")
    archive.index.update()

    with SqliteStore(tmp_path / "other") as other:
        for number in range(length):
            other.put(made_up_document(number + 1, content="新库"))
        with SearchIndex(other, archive.files, archive.folder) as index:
            assert (index.search("旧库").total, index.search("新库").total) == (0, length)


def test_a_damaged_or_newer_index_says_so_and_can_be_rebuilt(archive, tmp_path):
    id, path = archive.add(1, content="集采"), tmp_path / "search.sqlite3"
    for damage, error, cause in (
        (lambda: path.write_bytes(b"x" * 9000), StorageError, "search --rebuild"),
        (lambda: sqlite3.connect(path).execute("PRAGMA user_version = 99"), FormatError, "99"),
    ):
        damage()
        with pytest.raises(error, match=cause):
            SearchIndex(archive.store, archive.files, tmp_path)
        with SearchIndex(archive.store, archive.files, tmp_path, rebuild=True) as index:
            assert index.ids("集采") == [id]


def test_several_indexers_at_once_leave_a_sound_index(archive, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH_CHARACTERS", 10)
    for number in range(60):
        archive.add(number % 20, content=f"集采第{number // 20}版")

    def count(_):
        with SearchIndex(archive.store, archive.files, archive.folder) as index:
            return [index.search(f"第{version}版").total for version in range(3)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [[0, 0, 20]] * 4


def test_an_impatient_search_says_how_far_behind_it_is(archive, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH_CHARACTERS", 0)
    for number in range(3):
        archive.add(number, content="集采")

    with SearchIndex(archive.store, archive.files, archive.folder, patience=0) as index:
        results = [index.search("集采") for _ in range(3)]

    assert [(each.total, each.behind) for each in results] == [(1, 2), (2, 1), (3, 0)]
