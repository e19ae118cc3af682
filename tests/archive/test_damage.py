"""A record of a SQLite archive is damaged: its document is named, and the rest works."""

import json
import random
import shutil

import pytest

from scrapy_nhsa.archive.copying import copy_documents
from scrapy_nhsa.archive.filters import EVERYTHING
from scrapy_nhsa.archive.search import open_index
from scrapy_nhsa.archive.store import open_store
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.web.dashboard.library import Library
from scrapy_nhsa.web.dashboard.model import ChangeQuery, DocumentQuery
from tests.support.checks import articles, assert_complete
from tests.support.installations import Installation
from tests.support.storage import made_up_document as document

IDS = [f"104_{number}" for number in range(1, 7)]


def zero(here, text, offset=1):
    """Zero forty bytes of the archive, from within the first character of `text`."""
    path = here.data / "archive.sqlite3"
    data = path.read_bytes()
    assert text.encode() in data
    start = -1
    with path.open("r+b") as file:
        while (start := data.find(text.encode(), start + 1)) >= 0:  # Free pages hold old copies.
            file.seek(start + offset)
            file.write(bytes(40))


@pytest.fixture
def here(tmp_path, redis_server):
    """Six documents. The second was revised, and the third withdrawn."""
    here = Installation(tmp_path, REDIS_URL=redis_server.url)
    with open_store(here.options) as store:
        store.start_run("1")
        for number in range(1, 7):
            store.put(document(number), run="1")
        store.put(document(2, content="示例正文已修订。"), run="1")
        store.withdraw("104_3", run="1")
        store.finish_run("1", "completed")
        store.set_note("digest", "8")
    return here


def test_every_reader_names_the_document_and_goes_on(here, tmp_path, capsys, caplog):
    zero(here, "示例正文第4号")
    assert here.command("verify") == 1
    assert "its record cannot be read: 104_4 version 1\n" in capsys.readouterr().out

    with pytest.raises(NhsaError, match="the export lacks 104_4"):
        here.command("export", path := tmp_path / "all.json")
    assert {each["id"] for each in json.loads(path.read_text())} == set(IDS) - {"104_4"}

    for arguments, shown in [(["changes"], "+ 示例正文已修订"), (["search", "报销比例"], "104_5")]:
        caplog.clear()
        assert here.command(*arguments) == 0
        assert shown in capsys.readouterr().out and "document 104_4 is damaged" in caplog.text

    with open_index(here.options) as index:
        library = Library(index.store, index)
        assert library.read("104_4", None).document["title"] == "[damaged record] 104_4"
        assert library.search(DocumentQuery()).total == 6
        assert library.changes(ChangeQuery()).total == 8


def test_a_backup_keeps_the_rest_in_order_and_spares_the_last_whole_one(here, tmp_path, store_url):
    here.command("backup", folder := tmp_path / "backups")
    zero(here, "示例正文第4号")
    with pytest.raises(NhsaError, match="lacks what the archive names: the text of 104_4"):
        here.command("backup", folder, "--keep", 1)
    assert len([*folder.iterdir()]) == 2

    other = Installation(tmp_path / "other", NHSA_STORE_URL=store_url)
    other.command("restore", max(folder.iterdir()), "--skip", "redis", "--skip", "tasks")
    with open_store(here.options) as source, open_store(other.options) as restored:
        assert list(restored.records()) == list(source.records())
        assert [record.id for record in restored.damaged()] == ["104_4"]
        assert restored.notes()["digest"] == "8"


def test_a_merge_leaves_out_a_damaged_record_and_mends_one(here, tmp_path):
    whole = Installation(tmp_path / "whole")
    shutil.copytree(here.data, whole.data)
    zero(here, "示例正文第4号")
    with open_store(here.options) as damaged, open_store(whole.options) as sound:
        sound.put(document(7))
        assert copy_documents(damaged, sound, until=8).records == 0
        copy_documents(sound, damaged, until=9)
        assert damaged.get("104_4").document == document(4) and not sound.damaged()


def test_a_new_reading_mends_it_and_announces_no_change(here, capsys):
    zero(here, "示例正文已修订")
    with open_store(here.options) as store:
        assert [record.id for record in store.damaged(EVERYTHING)] == ["104_2"]
        assert store.put(document(2, content="示例正文已修订。")) == "amended"
        assert (store.get("104_2").version, store.damaged()) == (2, [])
    assert here.command("verify") == here.command("backup") == here.command("changes") == 0


def test_the_next_crawl_fetches_it_again(nhsa_project, small_site):
    nhsa_project.crawl(small_site).succeed()
    hit = small_site.expected()[0]
    zero(nhsa_project, hit["phrase"])
    small_site.hits()
    nhsa_project.crawl(small_site).succeed()
    assert articles(small_site.hits()) == {hit["path"]: 1}
    assert_complete(nhsa_project, small_site)
    with nhsa_project.store() as store:
        assert [record.change for record in store.history(hit["id"])] == ["new", "amended"]


def test_an_old_version_needs_a_backup_and_its_successor_is_whole(here, tmp_path, capsys):
    zero(here, "示例正文第2号")
    assert here.command("verify", "--repair") == 1
    assert "104_2 version 1 (only a backup" in capsys.readouterr().out
    assert here.command("export", tmp_path / "all.json") == here.command("changes") == 0
    assert "[damaged record] 104_2" in capsys.readouterr().out


def test_forty_zeros_anywhere_give_no_wrong_text_and_no_traceback(here, tmp_path):
    path = here.data / "archive.sqlite3"
    with open_store(here.options) as store:
        before = {record.seq: record for record in store.records()}
    data, chance, stand_ins = path.read_bytes(), random.Random(1), 0
    used = [start for start in range(len(data) - 40) if data[start]]
    for start in chance.sample(used, 150):
        path.write_bytes(data[:start] + bytes(40) + data[start + 40 :])
        try:
            with open_store(here.options) as store:
                records = [*store.records(), *store.latest()]
                assert store.damage() or len(records) == len(before) + len(IDS), start
                for record in records:
                    assert record.damaged or record.document == before[record.seq].document, start
                    stand_ins += record.damaged
        except NhsaError as error:
            assert "damaged" in str(error), start
    assert stand_ins > 50
