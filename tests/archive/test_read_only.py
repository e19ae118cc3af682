"""A data folder that this user may read, but not write to."""

import os
import sqlite3
from contextlib import closing

import pytest

from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.storage import sqlite
from scrapy_nhsa.storage.errors import StorageError
from scrapy_nhsa.storage.files import FolderFiles
from scrapy_nhsa.storage.sqlite import Sqlite
from tests.support.servers import program
from tests.support.storage import made_up_document, options_of

SCHEMA = ["CREATE TABLE notes (text)"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("has_index", [False, True])
def test_search_export_and_changes_work_and_write_nothing(tmp_path, scrapy, has_index):
    data = tmp_path / "数据 #1?"
    options = options_of(NHSA_DATA_DIR=data)
    with open_store(options) as store:
        store.put(made_up_document(1, content="示例：长期护理"))
        if has_index:  # It is then one document behind.
            with open_index(options) as index:
                index.update()
        annex = FolderFiles(data).save("104_2", "长期护理".encode(), url="a.txt", name="a.txt")
        store.put(made_up_document(2, attachments=[annex]))
    before = contents(data)
    for path in (data, *data.rglob("*")):
        path.chmod(0o555)
    # Permissions hold for root only once it has given up the right to override them.
    wrapper = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*words):
        return scrapy("nhsa", *words, wrapper=wrapper, NHSA_DATA_DIR=data)

    search, changes = run("search", "长期护理", "--json"), run("changes", "--json")
    export, update = run("export", "out.atom", "--search", "长期护理"), run("search", "--update")
    assert {hit["id"] for hit in search.json()} == {"104_1", "104_2"}
    assert len(changes.json()) == 2
    assert "Wrote 2 documents" in export.succeed().stdout
    assert update.wait() == 1 and "read-only" in update.log
    preview, digest = run("digest", "--dry-run"), run("digest")
    assert "医保政策动态" in preview.succeed().stdout
    assert (
        digest.wait() == 1 and "Permission denied" in digest.log and "Traceback" not in digest.log
    )
    assert contents(data) == before


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file with one note, which `Sqlite` takes for read-only while others can write to it."""
    path = tmp_path / "notes.sqlite3"
    with closing(Sqlite(path, version=1, schema=SCHEMA)) as file:
        file.query("INSERT INTO notes VALUES ('first')")
    monkeypatch.setattr(sqlite, "is_read_only", lambda path: True)
    return path


def notes(file):
    return [row["text"] for row in file.query("SELECT * FROM notes")]


def test_a_reader_follows_a_writer_that_comes_and_goes(path):
    with closing(Sqlite(path, version=1, schema=SCHEMA)) as reader:
        assert notes(reader) == ["first"]
        assert (state := reader.state()) == reader.state()
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            writer.execute("INSERT INTO notes VALUES (?)", ["long" * 9999])
        assert len(notes(reader)) == 2 and reader.state() != state
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            writer.execute("INSERT INTO notes VALUES ('still in the log')")
            assert notes(reader)[2:] == ["still in the log"]


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_format_is_read_and_no_write_is_lost_in_silence(path, version):
    before = contents(path.parent)
    migrations = {2: ["ALTER TABLE notes ADD COLUMN added"]}
    with closing(Sqlite(path, version=version, schema=SCHEMA, migrations=migrations)) as file:
        assert len(file.query("SELECT * FROM notes")[0]) == version
        with pytest.raises(StorageError, match="permissions"), file.transaction():
            file.query("DELETE FROM notes")
        with pytest.raises(StorageError, match="permissions"):
            file.query("DELETE FROM notes")
    assert contents(path.parent) == before
