import asyncio
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from scrapy import Spider
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager

from scrapy_nhsa.archive.model import DocumentError
from scrapy_nhsa.archive.pipeline import ArchivePipeline
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.archive_id import ArchiveId
from scrapy_nhsa.storage.errors import StorageError, StorageOutage
from tests.support import wait_until
from tests.support.storage import MongoServer, made_up_document, options_of


def begin(coroutine):
    """On a loop of its own: this thread's belongs to the reactor."""
    return ThreadPoolExecutor(1).submit(asyncio.run, coroutine)


def finish(coroutine):
    return begin(coroutine).result(timeout=240)


async def write_together(pipeline, *documents):
    return await asyncio.gather(*map(pipeline.process_item, documents), return_exceptions=True)


@pytest.fixture
def pipeline_for(tmp_path):
    opened = []

    def start(**settings):
        counted = []
        crawler = SimpleNamespace(
            settings=Settings({"NHSA_DATA_DIR": tmp_path, **settings}),
            spider=Spider("nhsa"),
            signals=SignalManager(),
            stats=SimpleNamespace(inc_value=counted.append, counted=counted),
        )
        opened.append(ArchivePipeline.from_crawler(crawler))
        return opened[-1], crawler

    yield start
    for pipeline in opened:
        finish(pipeline.close())


def test_a_document_is_in_the_archive_when_the_pipeline_returns(pipeline_for, store_url, tmp_path):
    pipeline, crawler = pipeline_for(NHSA_STORE_URL=store_url)
    pipeline.archive.run = "7"
    as_dict = made_up_document(2).to_dict() | {"crawled_at": None, "other": "field"}
    for item in (made_up_document(1), as_dict, as_dict, {"not": "a document"}):
        assert finish(pipeline.process_item(item)) is item
    with open_store(options_of(NHSA_DATA_DIR=tmp_path, NHSA_STORE_URL=store_url)) as store:
        first, second = store.changes(run="7")
    assert first.document == made_up_document(1)
    assert second.document.crawled_at.endswith("+08:00")
    assert crawler.stats.counted == ["archive/new", "archive/new", "archive/unchanged"]
    with pytest.raises(DocumentError, match="needs an id"):
        finish(pipeline.process_item({"column_id": 104}))


@pytest.mark.parametrize(
    "message",
    ["系统繁忙，请稍后再试！", "对不起，您访问的文章不存在。", '{"error": "404 Not Found"}'],
)
def test_an_error_message_replaces_neither_a_text_nor_a_file(pipeline_for, message):
    pipeline, _ = pipeline_for()

    def read(content="报销比例为70%。", annex=b"%PDF- made up"):
        file = pipeline.archive.files.save(
            "104_1", annex, url="http://127.0.0.1/a.pdf", name="附件"
        )
        finish(pipeline.process_item(made_up_document(content=content, attachments=[file])))

    with pytest.raises(DocumentError, match="gives an error message"):
        finish(pipeline.process_item(made_up_document(content=message)))  # Nor is it a document.
    read()
    for reading in ({"content": message}, {"annex": message.encode("gbk")}):
        with pytest.raises(DocumentError, match="gives an error message"):
            read(**reading)
    assert pipeline.archive.store.last_seq() == 1


@pytest.mark.parametrize(
    "texts",
    [
        ("报销比例为70%。", "本通知已废止。"),
        ("报销比例为70%。", "结算时如遇系统异常，可先行垫付。" * 10),
        ("平台5日升级中，请稍后再试。", "平台6日升级中，请稍后再试。"),
    ],
)
def test_a_short_text_or_one_about_errors_is_still_a_revision(pipeline_for, texts):
    pipeline, crawler = pipeline_for()
    for text in texts:
        finish(pipeline.process_item(made_up_document(content=text)))
    assert crawler.stats.counted == ["archive/new", "archive/revised"]


def test_documents_that_wait_together_share_a_commit_which_a_bad_one_leaves_whole(pipeline_for):
    pipeline, _ = pipeline_for()
    store, statements = pipeline.archive.store, []
    store._db._connection.set_trace_callback(statements.append)
    blank, half_written = made_up_document(2, title=""), made_up_document(3, category=["list"])
    first, last = made_up_document(1), made_up_document(4)

    results = finish(write_together(pipeline, first, blank, half_written, last))

    assert results[0] is first and results[3] is last
    assert isinstance(results[1], DocumentError) and isinstance(results[2], sqlite3.Error)
    assert [(record.seq, record.id) for record in store.records()] == [(1, "104_1"), (2, "104_4")]
    assert statements.count("COMMIT") == 1


def test_no_document_counts_as_written_if_a_full_disk_undoes_their_commit(pipeline_for):
    pipeline, _ = pipeline_for()
    store = pipeline.archive.store
    store._db.query(f"PRAGMA max_page_count = {store._db.query('PRAGMA page_count')[0][0]}")
    documents = made_up_document(1), made_up_document(2, content="长" * 10**5), made_up_document(3)

    results = finish(write_together(pipeline, *documents))

    assert [type(error) for error in results] == [StorageError] * 3
    assert store.last_seq() == 0
    assert finish(write_together(pipeline, documents[0])) == [documents[0]]


def test_files_that_wait_together_share_a_sync_of_their_folder(pipeline_for, tmp_path, monkeypatch):
    archive, synced = pipeline_for()[0].archive, []
    (folder := tmp_path / "served").mkdir()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))

    async def save(name):
        await archive.call(archive.files.put, f"served/{name}", b"page")
        return [*synced]

    async def save_both():
        return await asyncio.gather(save("a"), save("b"))

    in_order = [path.stat for path in (folder / "a", folder / "b", folder)]
    assert finish(save_both()) == [[stat().st_ino for stat in in_order]] * 2


def test_a_caller_that_gives_up_holds_up_no_other(pipeline_for):
    archive = pipeline_for()[0].archive

    async def give_one_up():
        loop = asyncio.get_running_loop()
        one = asyncio.create_task(archive.call(lambda: loop.call_soon_threadsafe(one.cancel)))
        return await asyncio.gather(one, archive.call(int, "7"), return_exceptions=True)

    cancelled, other = finish(give_one_up())
    assert isinstance(cancelled, asyncio.CancelledError) and other == 7


def test_the_event_loop_goes_on_while_the_store_is_locked(pipeline_for, tmp_path):
    pipeline, _ = pipeline_for()

    async def write_behind_a_lock():
        with open_store(options_of(NHSA_DATA_DIR=tmp_path)) as other, other._db.transaction():
            writing = asyncio.create_task(pipeline.process_item(made_up_document()))
            assert (await asyncio.wait([writing], timeout=0.1))[1] == {writing}
        await writing

    finish(write_behind_a_lock())
    assert pipeline.archive.store.count() == 1


def test_workers_have_one_archive_only_if_they_share_both_stores(
    pipeline_for, store_url, files_url, tmp_path
):
    def archive_of(folder):
        urls = {"NHSA_STORE_URL": store_url, "NHSA_FILES_URL": files_url}
        found = ArchiveId.of(pipeline_for(NHSA_DATA_DIR=tmp_path / folder, **urls)[1])
        return found.identity, found.place

    first = archive_of("first")
    (tmp_path / "first").mkdir(exist_ok=True)
    (tmp_path / "link").symlink_to(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "copy")

    assert archive_of("link") == first
    for folder in ("other", "copy"):
        assert (archive_of(folder) == first) == bool(store_url and files_url)


def test_a_mongodb_restart_is_ridden_out_and_a_long_outage_is_an_error(
    pipeline_for, tmp_path, caplog
):
    def write(pipeline, *numbers):
        return write_together(pipeline, *map(made_up_document, numbers))

    with MongoServer(tmp_path / "mongod") as server:
        url = f"{server.new_url()}?serverSelectionTimeoutMS=1000"
        patient, _ = pipeline_for(NHSA_STORE_URL=url, NHSA_STORE_PATIENCE=180)
        hasty, _ = pipeline_for(NHSA_STORE_URL=url, NHSA_STORE_PATIENCE=0)
        assert finish(write(patient, 1)) == [made_up_document(1)]
        server.kill()
        assert [type(error) for error in finish(write(hasty, 8, 9))] == [StorageOutage] * 2

        writing = begin(write(patient, 2, 3))
        wait_until(lambda: "trying again" in caplog.text, "a warning")
        server.start()
        writing.result(timeout=240)
        assert [record.id for record in patient.archive.store.records()] == [
            "104_1",
            "104_2",
            "104_3",
        ]
