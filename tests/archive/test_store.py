"""One suite for the document store, on SQLite and on MongoDB."""

import multiprocessing
from dataclasses import replace
from datetime import date, timedelta

import pytest

from scrapy_nhsa.archive.diffs import diff_of
from scrapy_nhsa.archive.filters import Filter, FilterError
from scrapy_nhsa.archive.model import DocumentError, Known
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.archive.store.base import MAX_DOCUMENT_BYTES, PAGE
from scrapy_nhsa.core.clock import now
from scrapy_nhsa.storage.files import FolderFiles
from tests.support.storage import made_up_document as document
from tests.support.storage import made_up_file as file
from tests.support.storage import options_of


@pytest.fixture
def store(document_store):
    return document_store


def kinds(records):
    return [(record.id, record.change) for record in records]


def test_a_document_comes_back_whole(store):
    whole = document(
        title='"; DROP TABLE records; -- $where 𠮷',
        content="甲\0乙\r\n丙",
        attachments=[file(), file("附件2", None)],
        images=[file("图", b"picture")],
    )
    assert store.put(whole, run="1") == "new"
    record = store.get(whole.id)
    assert (record.document, record.version, record.run) == (whole, 1, "1")
    assert store.get("104_2") is None


def test_the_same_reading_again_writes_nothing(store):
    store.put(document())
    assert store.put(document(crawled_at="2026-02-01T00:00:00+08:00")) == "unchanged"
    assert store.last_seq() == 1
    assert store.get("104_1").document == document()


def test_every_version_is_kept_and_a_change_back_is_a_change(store, tmp_path):
    texts = ["比例为70%。", "比例为75%。", "比例为70%。"]
    assert [store.put(document(content=text)) for text in texts] == ["new", "revised", "revised"]
    versions = store.versions("104_1")
    assert [(v.version, v.document.content) for v in versions] == [*enumerate(texts, 1)]
    assert [diff_of(store, FolderFiles(tmp_path), version) for version in versions] == [
        [],
        ["- 比例为70%。", "+ 比例为75%。"],
        ["- 比例为75%。", "+ 比例为70%。"],
    ]


@pytest.mark.parametrize("blank", [{"content": " \u3000\u200b\n"}, {"title": ""}])
def test_a_blank_reading_never_replaces_a_good_copy(store, blank):
    store.put(document())
    for number in (1, 2):
        with pytest.raises(DocumentError, match="is blank"):
            store.put(document(number, **blank))
    assert [record.document for record in store.records()] == [document()]


def test_a_file_that_fails_on_a_later_reading_keeps_its_copy_and_its_text(store):
    good = document(text_source="attachment", attachments=[file()])
    store.put(good)
    failed = document(content="举报电话", text_source="none", attachments=[file(data=None)])
    assert store.put(failed) == "unchanged"
    assert store.put(replace(failed, attachments=[file("另一个", None)])) == "unchanged"
    assert store.get("104_1").document == good


def test_a_file_that_arrives_late_mends_the_copy_and_is_no_change(store):
    store.put(document(content="", text_source="none", attachments=[file(data=None)]))
    good = document(text_source="attachment", attachments=[file()])
    assert store.put(good, run="2") == "amended"
    assert list(store.changes(run="2")) == []
    assert kinds(store.records(after=1)) == [("104_1", "amended")]
    assert [(v.version, v.document) for v in store.versions("104_1")] == [(1, good)]


def test_a_text_in_two_files_is_never_cut_to_one(store):
    whole = document(
        content="上。下。", text_source="attachment", attachments=[file("上"), file("下")]
    )
    half = replace(whole, content="上。", attachments=[file("上"), file("下", None)])
    assert [store.put(each) for each in (half, whole, half)] == ["new", "amended", "unchanged"]
    assert store.get("104_1").document == whole


def test_a_withdrawn_document_stays_readable_and_can_come_back(store):
    store.put(document(), run="1")
    assert [store.withdraw(id, run="2") for id in ("104_1", "104_1", "104_9")] == [
        True,
        False,
        False,
    ]
    assert store.get("104_1").withdrawn and store.get("104_1").document == document()
    assert store.put(document(), run="3") == "new"
    assert [(r.change, r.version, r.run) for r in store.history("104_1")] == [
        ("new", 1, "1"),
        ("withdrawn", 1, "2"),
        ("new", 1, "3"),
    ]


def test_a_document_that_cannot_be_stored_is_refused_by_name(store):
    with pytest.raises(DocumentError, match=r"art_104_1\.html has .* the limit is"):
        store.put(document(content="字" * (MAX_DOCUMENT_BYTES // 6)))
    with pytest.raises(DocumentError, match="cannot be stored as JSON"):
        store.put(document(content="\ud800"))
    assert store.count() == 0


def test_two_sites_cannot_overwrite_each_other(store):
    store.put(document())
    with pytest.raises(DocumentError, match="belongs to a document of the spider 'nhsa'"):
        store.put(document(content="另一个网站"), spider="other")
    assert store.get("104_1").document == document()


def test_history_runs_forward_when_another_worker_has_a_fast_clock(store):
    store.put(document(), at=now() + timedelta(hours=1))
    store.put(document(content="改"))
    first, second = store.history("104_1")
    assert first.at < second.at


def test_listings_agree_with_the_filter_over_several_pages(store):
    days = ["2025-12-31", "2026-01-01", "2026-01-05", ""]
    for n in range(2 * PAGE + 7):
        made = document(n, (104, 105, 109)[n % 3], publish_date=days[n % 4])
        store.put(made, spider="other" if n % 11 == 0 else "nhsa")
    store.withdraw("105_1")
    latest = {record.id: record for record in store.records()}.values()
    ordered = sorted(latest, key=lambda r: (r.document.publish_date, r.id), reverse=True)
    for where, count in {
        Filter(): 207,
        Filter(columns=(104, "政策解读")): 138,
        Filter(since=date(2026, 1, 1)): 104,
        Filter(until=date(2025, 12, 31)): 52,
        Filter(columns=(105,), since=date(2026, 1, 1), until=date(2026, 1, 1)): 18,
        Filter(withdrawn=True): 1,
        Filter(withdrawn=False, sites=("nhsa",)): 187,
    }.items():
        expected = [record for record in ordered if where.matches(record)]
        assert list(store.documents(where)) == expected
        assert store.count(where) == len(expected) == count
        assert sorted(each.id for each in store.known(where)) == sorted(r.id for r in expected)
    url = document(1, 105).url
    assert store.known(Filter(withdrawn=True)) == [Known("105_1", url, 105, "2026-01-01", True)]
    assert store.damage() == []


def test_an_unknown_column_is_an_error_that_lists_the_known_ones(store):
    store.put(document(1, 105))
    store.put(document(1, 104))
    store.check(Filter(columns=(104, "政策解读")))
    with pytest.raises(FilterError, match="no column 14; it has: 104 政策法规, 105 政策解读"):
        store.check(Filter(columns=(14,)))


def test_a_run_keeps_its_changes_and_its_outcome(store):
    assert store.last_run() is None
    store.start_run("b")
    store.put(document(1), run="b")
    store.finish_run("b", "error", "refused by http://user:hunter2@proxy.example")
    failed = store.last_run()
    assert failed.status == "error" and failed.ended_at and "hunter2" not in failed.message

    store.start_run("b")
    assert store.last_run() == replace(failed, status="running", message="", ended_at="")
    store.finish_run("b", "completed")
    store.finish_run("b", "stopped")  # A worker that left late.
    store.start_run("a", spider="other")
    store.put(document(1, content="改"), run="a")
    store.put(document(2), run="a")
    assert [(run.id, run.status) for run in store.runs()] == [("a", "running"), ("b", "completed")]
    assert store.last_run(spider="nhsa").id == "b"
    assert store.tally("a") == {"new": 1, "revised": 1}
    assert kinds(store.changes(run="b")) == [("104_1", "new")]

    store.start_run("b")  # Taken up again, for links that were queued by hand.
    store.finish_run("b", "error", "refused")
    assert store.last_run(spider="nhsa").status == "error"


def test_notes_and_identity_outlive_the_connection(store, store_url, tmp_path):
    store.set_note("digest.$a", "1")
    store.set_note("digest.$a", "2")
    store.set_note("digest.$a", "3", overwrite=False)
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "data", NHSA_STORE_URL=store_url)) as again:
        assert again.identity == store.identity
        assert again.notes()["digest.$a"] == "2"
    with open_store(options_of(NHSA_DATA_DIR=tmp_path / "other")) as other:
        assert other.identity != store.identity


def write_the_same_documents(settings, writer, together):
    together.wait()
    with open_store(options_of(**settings)) as store:
        for number in range(30):
            store.put(document((number + 7 * writer) % 30))
            store.put(document(100, content=f"第{writer}个进程的第{number}稿"))


def test_a_reader_misses_nothing_while_several_processes_write(store_url, tmp_path):
    settings = {"NHSA_DATA_DIR": tmp_path, "NHSA_STORE_URL": store_url}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    together = context.Barrier(4, timeout=120)
    writers = [
        context.Process(target=write_the_same_documents, args=(settings, n, together))
        for n in range(3)
    ]
    for writer in writers:
        writer.start()
    together.wait()
    seen, writing = [], True
    with open_store(options_of(**settings)) as store:
        while writing:
            writers[0].join(0.01)
            writing = any(writer.is_alive() for writer in writers)
            for record in store.records(after=seen[-1].seq if seen else 0):
                assert store.get(record.id).seq >= record.seq
                seen.append(record)
        assert [writer.exitcode for writer in writers] == [0, 0, 0]
        assert [record.seq for record in seen] == [*range(1, 30 + 90 + 1)]
        assert [record.version for record in seen if record.id == "104_100"] == [*range(1, 91)]
        assert store.count() == 31


def test_a_mongodb_writer_that_dies_half_way_loses_nothing(mongo_url):
    from pymongo import MongoClient

    with open_store(options_of(NHSA_STORE_URL=mongo_url)) as store, MongoClient(mongo_url) as raw:
        store.put(document())
        half_done = replace(store.get("104_1"), seq=2, document=document(2))
        raw.get_database().records.insert_one({"_id": 2, **half_done.to_dict()})
        assert store.put(document(2)) == "unchanged"
        assert store.get("104_2") == half_done

        raw.get_database().records.delete_one({"_id": 1})
        assert store.damage() == ["1 of the 2 records of the history are gone"]
